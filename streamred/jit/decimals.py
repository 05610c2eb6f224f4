"""The plain decimals of JSON and of CSV."""

import numpy as np

from streamred.jit.kernels import inlined
from streamred.model.arrays import Bytes

_MINUS, _ZERO = b"-0"
_ONE, _MOST_DIGITS, _EXACT = np.uint64(1), np.uint64(19), np.uint64(1 << 53)
_POWERS = np.array([float(10**power) for power in range(int(_MOST_DIGITS))])
_FIVES = 5 ** np.arange(int(_MOST_DIGITS), dtype=np.int64)
_UNIT, _BIAS = 1 << 52, 1075  # of a float's mantissa and exponent, where the former is whole
_SCALES = np.stack([_POWERS, -_POWERS], axis=1)  # a sign by a branch would often be mispredicted


@inlined
def _digits(text: Bytes, at: np.uint64, number: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The number with the digits that come next, and where they end."""
    while _ZERO <= text[at] <= _ZERO + 9:
        number, at = np.uint64(10) * number + np.uint64(text[at] - _ZERO), at + _ONE
    return number, at


@inlined
def _corrected(value: float, digits: np.uint64, places: np.uint64) -> float:
    """The float nearest to `digits / 10**places`, from one that is a few steps off; or NaN.

    With value = mantissa / 2**(shift + places), it is off by `excess / 5**places` steps. The
    excess is small, so it comes out exact although its two terms overflow.
    """
    bits, five = np.float64(value).view(np.int64), _FIVES[places]
    fraction, shift = bits & _UNIT - 1, _BIAS - (bits >> 52) - np.int64(places)
    if not (0 <= shift < 64 and fraction > 3):  # below a power of two the steps are finer
        return np.nan
    excess = (np.int64(digits) << shift) - (_UNIT + fraction) * five
    steps, rest = divmod(2 * excess + five, 2 * five)
    if not rest or fraction + steps >= _UNIT:  # a tie, or coarser steps
        return np.nan
    return np.int64(bits + steps).view(np.float64)


@inlined
def decimal(text: Bytes, at: int, mark: int) -> tuple[float, int]:
    """The value and the end of digits, perhaps with a minus before and the mark between them.

    It ends at `at` if there are none. Some other byte must follow, within the text.
    Digits below 2**53 and their power of ten are exact, so one division rounds rightly. Over 19
    digits give NaN, as do a few rare numbers that are hard to round.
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
    if count + places > _MOST_DIGITS:
        return np.nan, np.int64(end)  # type: ignore[return-value]
    if digits >= _EXACT:
        value = _corrected(np.float64(digits) / _POWERS[places], digits, places)
        return value * _SCALES[0, is_negative], np.int64(end)  # type: ignore[return-value]
    return np.int64(digits) / _SCALES[places, is_negative], np.int64(end)  # type: ignore[return-value]
