"""What an object costs to hold."""

WIDEST_INDEX = 24  # attributes; more would hardly filter better


def bytes_per_object(attributes: int) -> int:
    """An upper estimate: its values, its keys and bitmaps (twice while merging), its id."""
    return 16 * attributes + 48 * min(attributes, WIDEST_INDEX) + 128
