"""The sets of one length that no known counter-example refutes, and that hold no shorter reduct.

It is a depth-first walk. A node has some attributes chosen, some free, and the rest ruled out. It
branches on the free attributes of a demand, and rules each out for the branches after it, so no set
comes twice. Counter-examples only ever prune, so they may change between any two steps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamred.batch.algorithms.counterexamples import BITS, Bitmaps, Counterexamples, as_bitmaps
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Ints

CHOSEN, RULED_OUT, FREE, BRANCH = range(4)  # an attribute's role at a node; a branch is free too
DEPTH, GOES_DEEPER = range(2)  # the fields of `cursor`
FINISHED, PAUSED = -1, -2  # what `_advance` returns, if not the last attribute of a set

BLOCK = 512  # words that are tested together
DEMANDS_COMPARED = 24  # for the one with the fewest branches
WORK_PER_PAUSE = 1 << 28  # in words, roughly; the caller looks at the clock in a pause


class _Walk(NamedTuple):
    roles: Ints  # (depth, attributes); at the last depth, one attribute is left to choose
    cursor: Ints
    order: Ints  # of the branches
    shorter: Bitmaps  # which reducts have each attribute
    # Scratch space.
    possible: Ints
    branches: Ints
    lost: Ints
    words: Bitmaps


class Candidates:
    """Iterating gives each set in the order of its choices, and None now and then.

    `length` must exceed that of `keep`.
    """

    def __init__(
        self, known: Counterexamples, keep: Sequence[int], length: int, shorter: Bools
    ) -> None:
        width, reducts = len(known.together), as_bitmaps(shorter)
        roles = np.full((length - len(keep), width), FREE, np.int64)
        roles[0, list(keep)] = CHOSEN
        cursor, order = np.zeros(2, np.int64), known.best_first
        possible, branches, lost = np.zeros((3, width + 1), np.int64)
        self._known = known
        self._walk = _Walk(roles, cursor, order, reducts, possible, branches, lost, reducts[:0])

    def __iter__(self) -> Iterator[list[int] | None]:
        walk, known = self._walk, self._known
        while True:
            size = max(known.together.shape[1], walk.shorter.shape[1])
            if size >= walk.words.size // 2:
                walk = walk._replace(words=np.zeros((2, 2 * size + 1), np.uint32))
            last = _advance(walk, known.together, known.allowed)
            if last == FINISHED:
                return
            depths = (walk.roles == CHOSEN).sum(axis=0)
            chosen = np.argsort(-depths, kind="stable")[: np.count_nonzero(depths)].tolist()
            yield None if last == PAUSED else [*chosen, last]

    @property
    def goes_deeper(self) -> bool:
        """After the walk: whether it left out a longer set that may be a reduct."""
        return bool(self._walk.cursor[GOES_DEEPER])


@inlined
def _narrow(words: Bitmaps, together: Bitmaps, attributes: Ints, start: int) -> None:
    """Leave in `words` the pairs that these attributes confuse too."""
    for attribute in attributes:
        own = together[attribute, start:]
        for word in range(len(words)):
            words[word] &= own[word]


@inlined
def _fill_confused(words: Bitmaps, together: Bitmaps, attributes: Ints, start: int) -> None:
    for word in range(len(words)):
        words[word] = 2**BITS - 1
    _narrow(words, together, attributes, start)


@inlined
def _count(words: Bitmaps, others: Bitmaps) -> int:
    """The words in which both have a bit. In 32 bits, twice as many fit a vector."""
    count = np.int32(0)
    for word in range(len(words)):
        count = np.int32(count + (np.uint32(words[word] & others[word]) != 0))
    return int(count)


@inlined
def _rule_out_completions(walk: _Walk, roles: Ints) -> None:
    """Rule out each attribute that is all that a shorter reduct lacks, and clear the branches."""
    size = walk.shorter.shape[1]
    lacks, lacks_one = walk.words[0, :size], walk.words[1, :size]
    for word in range(size):
        lacks[word] = lacks_one[word] = 0
    for attribute in range(len(roles)):
        own = walk.shorter[attribute]
        for word in range(0 if roles[attribute] == CHOSEN else size):
            lacks_one[word] = (lacks_one[word] & ~own[word]) | (own[word] & ~lacks[word])
            lacks[word] |= own[word]
    for attribute in range(len(roles)):
        if roles[attribute] >= FREE:
            roles[attribute] = RULED_OUT if _count(lacks_one, walk.shorter[attribute]) else FREE


@inlined
def _unrefuted(walk: _Walk, together: Bitmaps, allowed: int, chosen: Ints, free: Ints) -> int:
    """List in `walk.branches` those of `free` that may complete the chosen ones, and count them."""
    left, start, size = len(free), 0, together.shape[1]
    for place in range(left):
        walk.branches[place], walk.lost[free[place]] = free[place], 0
    while left and start < size:
        words = walk.words[0, : min(BLOCK, size - start)]
        _fill_confused(words, together, chosen, start)
        tested, left = walk.branches[:left], 0
        for attribute in tested:
            walk.lost[attribute] += _count(words, together[attribute, start:])
            tested[left] = attribute
            left += walk.lost[attribute] <= allowed
        start += BLOCK
    return left


@inlined
def _is_hopeless(walk: _Walk, together: Bitmaps, allowed: int, possible: Ints) -> bool:
    """Whether even all these attributes fall short. It gives up where that looks unlikely."""
    lost, start, size = 0, 0, together.shape[1]
    while start < size and lost <= allowed and lost * size >= allowed * start:
        words = walk.words[0, : min(BLOCK, size - start)]
        _fill_confused(words, together, possible, start)
        lost, start = lost + _count(words, words), start + BLOCK
    return lost > allowed


@inlined
def _tightest(words: Bitmaps, together: Bitmaps, free: Ints, out: Ints) -> int:
    """List the free attributes of a small one of the demands in `words`, and count them."""
    fewest, compared = len(free), 0
    for place in range(len(free)):
        out[place] = free[place]
    for word in range(len(words)):
        left = np.int64(words[word])
        while left and compared < DEMANDS_COMPARED:
            bit, count = left & -left, 0
            for attribute in free:
                count += not together[attribute, word] & bit
            if count < fewest:
                fewest = 0
                for attribute in free:
                    out[fewest] = attribute
                    fewest += not together[attribute, word] & bit
            left, compared = left ^ bit, compared + 1
    return fewest


@inlined
def _plan(walk: _Walk, together: Bitmaps, allowed: int, roles: Ints, room: int) -> int:
    """List free attributes of which every reduct with `room` more has one, and count them."""
    _rule_out_completions(walk, roles)
    held = count = 0
    for role in CHOSEN, FREE:
        held = count
        for attribute in range(len(roles)):
            walk.possible[count] = attribute
            count += roles[attribute] == role
    chosen, free = walk.possible[:held], walk.possible[held:count]
    if room == 1:
        walk.cursor[GOES_DEEPER] |= len(free) > 1
        return _unrefuted(walk, together, allowed, chosen, free)
    if len(free) < room or _is_hopeless(walk, together, allowed, walk.possible[:count]):
        return 0
    # Under a tolerance no one pair is a demand, so every free attribute is a branch.
    words = walk.words[0, : 0 if allowed else together.shape[1]]
    _fill_confused(words, together, chosen, 0)
    branches = 0
    for number in range(room):  # demands that share no attribute need one each
        demand = walk.lost if number else walk.branches
        size = _tightest(words, together, free, demand)
        branches = branches if number else size
        _narrow(words, together, demand[:size], 0)
        if not _count(words, words):
            return branches
    walk.cursor[GOES_DEEPER] = True
    return 0


@kernel
def _advance(walk: _Walk, together: Bitmaps, allowed: int) -> int:
    """Go on to the next set. The node in hand is planned anew, for what has been learnt since."""
    roles, depth, last = walk.roles, walk.cursor[DEPTH], len(walk.roles) - 1
    words = BLOCK + together.shape[1] + walk.shorter.shape[1]
    for _ in range(WORK_PER_PAUSE // (words * len(together)) + 1):
        for place in range(_plan(walk, together, allowed, roles[depth], last + 1 - depth)):
            roles[depth, walk.branches[place]] = BRANCH
        place = 0
        while roles[depth, walk.order[place]] != BRANCH:
            place += 1
            if place == len(walk.order):
                depth, place = depth - 1, 0
                if depth < 0:
                    return FINISHED
        taken, walk.cursor[DEPTH] = walk.order[place], min(depth + 1, last)
        roles[depth, taken] = RULED_OUT
        if depth == last:
            return int(taken)
        depth += 1
        for attribute in range(len(walk.order)):
            roles[depth, attribute] = min(roles[depth - 1, attribute], FREE)
        roles[depth, taken] = CHOSEN
    return PAUSED
