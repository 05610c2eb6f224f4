"""The commands that work on a whole table: a file, or the objects of a stored table."""
