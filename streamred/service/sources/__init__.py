"""Where a table's groups come from: a file, or a topic."""
