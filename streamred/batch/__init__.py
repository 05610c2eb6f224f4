"""Whole-table work: the published algorithms, rules and verification."""

from streamred.released import add_former_names

# These modules still exist, and stored results look in them for classes that have left.
add_former_names(
    *(f"streamred.batch.{name}" for name in ("algorithms", "covers", "rules")),
    *(f"streamred.engine.{name}" for name in ("index", "relation")),
)
