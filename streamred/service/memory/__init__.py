"""How much memory the process has, and each table may use."""
