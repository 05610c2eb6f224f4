"""The searches for a reduct of a whole table."""
