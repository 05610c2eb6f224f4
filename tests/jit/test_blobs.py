"""A column of byte strings behaves as the list of them."""

import random
from itertools import chain

import numpy as np

from streamred.jit.blobs import Blobs


def some(dice):
    kinds = [None, b"", b"\0", b"a\0b", dice.randbytes(dice.randrange(70))]
    return dice.choices(kinds, k=dice.randrange(8))


def test_every_operation_agrees_with_a_list():
    for seed in range(300):
        dice = random.Random(seed)
        lists = [some(dice) for _ in range(3)]
        parts, items = [Blobs.of([b"x", *part])[1:] for part in lists], [*chain(*lists)]
        blobs, rows = Blobs.join(parts), range(len(items))
        assert list(blobs) == items == [blobs[row - len(items)] for row in rows]
        assert blobs.text.tobytes() == b"".join((item or b"") + b"\0" for item in items)
        assert blobs.bytes_at(2).tolist() == [(item or b"").ljust(3, b"\0")[2] for item in items]

        order = np.array(dice.sample(rows, len(items)), np.int64)
        assert list(Blobs.join(parts, order)) == [items[row] for row in order]
        assert list(blobs[order[:3]]) == [items[row] for row in order[:3]]
        first, last = dice.randrange(9), dice.randrange(30)
        assert list(blobs[first:last]) == items[first:last]
        changes = {int(row): dice.randbytes(3) for row in order[:2]}
        assert list(blobs.replaced(changes)) == [changes.get(row, items[row]) for row in rows]
