"""What an object costs to hold."""


def bytes_per_object(attributes: int) -> int:
    """An estimate: its values, its id, and the bands of keys and bitmaps that a low α needs."""
    return 16 * attributes + 128 * min(attributes // 4 + 1, 4) + 160
