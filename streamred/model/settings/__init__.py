"""A table's settings: how each is declared, what it means, and how it is stored."""
