"""The command line: one thin module per family of commands."""
