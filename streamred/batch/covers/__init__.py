"""A whole table's tolerance classes, and the measures taken of them."""
