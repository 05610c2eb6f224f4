"""What an object costs to hold."""


def bytes_per_object(attributes: int) -> int:
    """A generous estimate: its values, up to four bands of keys and bitmaps, and its id."""
    return 16 * attributes + 128 * min(attributes // 4 + 1, 4) + 160
