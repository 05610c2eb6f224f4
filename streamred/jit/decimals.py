"""The short decimals of JSON and of CSV."""

import numpy as np

from streamred.jit.kernels import inlined
from streamred.model.arrays import Bytes

_MINUS, _ZERO = b"-0"
_ONE, _MOST_DIGITS, _EXACT = np.uint64(1), np.uint64(19), np.uint64(1 << 53)
_POWERS = np.array([float(10**power) for power in range(int(_MOST_DIGITS))])
_SCALES = np.stack([_POWERS, -_POWERS], axis=1)  # a sign by a branch would often be mispredicted


@inlined
def _digits(text: Bytes, at: np.uint64, number: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The number with the digits that come next, and where they end."""
    while _ZERO <= text[at] <= _ZERO + 9:
        number, at = np.uint64(10) * number + np.uint64(text[at] - _ZERO), at + _ONE
    return number, at


@inlined
def decimal(text: Bytes, at: int, mark: int) -> tuple[float, int]:
    """The value and the end of digits, perhaps with a minus before and the mark between them.

    It ends at `at` if there are none. Some other byte must follow, within the text.
    Digits below 2**53 and their power of ten are exact, so one division rounds rightly. A longer
    number gives NaN.
    """
    is_negative = np.uint64(text[np.uint64(at)] == _MINUS)
    first, places = np.uint64(at) + is_negative, np.uint64(0)
    digits, end = _digits(text, first, places)
    if end == first:
        return np.nan, at
    count = end - first
    if text[end] == mark:
        digits, last = _digits(text, end + _ONE, digits)
        places = last - end - _ONE
        end = last if places else end
    if (count + places > _MOST_DIGITS) | (digits >= _EXACT):
        return np.nan, np.int64(end)  # type: ignore[return-value]
    return np.int64(digits) / _SCALES[places, is_negative], np.int64(end)  # type: ignore[return-value]
