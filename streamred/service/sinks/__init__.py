"""Where a table's events go: standard output, or topics, exactly once."""
