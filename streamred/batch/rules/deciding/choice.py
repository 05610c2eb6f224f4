"""The choice of one object's values.

Sets of rows are bit sets. `values` has, for each attribute, the rows that are similar to the
object, and `own` those of its class. `left` and `words` are scratch space.
"""

from math import inf, log

import numpy as np

from streamred.jit.kernels import inlined
from streamred.jit.simd import Words, bit_count
from streamred.model.arrays import Bools, Ints


@inlined
def narrow(values: Words, chosen: Bools, size: int, left: Words, words: Ints) -> int:
    """Leave in `left` the rows that have every chosen value, and list the words that hold any."""
    for word in range(len(left)):
        left[word] = ~np.uint64(0)
    left[-1] >>= np.uint64(-size % 64)
    for place in range(len(chosen)):
        if chosen[place]:
            alike = values[place]
            for word in range(len(left)):
                left[word] &= alike[word]
    count = 0
    for word in range(len(left)):
        words[count] = word
        count += left[word] != 0
    return count


@inlined
def tally(left: Words, alike: Words, own: Words, words: Ints, count: int) -> tuple[int, int]:
    """How many of the rows in both sets have the class, and how many have another."""
    right = wrong = 0
    for at in range(count):
        word = np.uint64(words[at])
        both = left[word] & alike[word]
        right, wrong = right + bit_count(both & own[word]), wrong + bit_count(both & ~own[word])
    return right, wrong


@inlined
def gain(right: int, wrong: int, still_right: int, still_wrong: int) -> float:
    """Of information, by a value that leaves so many rows. It favours rules of wide support."""
    if still_wrong == wrong:
        return -inf
    return still_right * (log(1 + wrong / right) - log(1 + still_wrong / still_right))


@inlined
def add(values: Words, own: Words, left: Words, words: Ints, chosen: Bools, size: int) -> None:
    """Choose the value of highest gain, until no other class matches."""
    while True:
        count = narrow(values, chosen, size, left, words)
        right, wrong = tally(left, left, own, words, count)
        if not wrong:
            return
        best, best_gain = 0, -inf
        for place in range(len(chosen)):
            if not chosen[place]:
                still_right, still_wrong = tally(left, values[place], own, words, count)
                its_gain = gain(right, wrong, still_right, still_wrong)
                if its_gain > best_gain:
                    best, best_gain = place, its_gain
        chosen[best] = True


@inlined
def drop(
    values: Words,
    own: Words,
    left: Words,
    words: Ints,
    chosen: Bools,
    size: int,
    first: int,
    stop: int,
) -> None:
    """Of the chosen values from `first` to `stop`, drop in turn each that is spare."""
    for place in range(first, stop):
        if chosen[place]:
            chosen[place] = False
            count = narrow(values, chosen, size, left, words)
            chosen[place] = tally(left, left, own, words, count)[1] > 0
