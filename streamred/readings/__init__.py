"""Raw readings and spans of labels become objects. There is no I/O here."""
