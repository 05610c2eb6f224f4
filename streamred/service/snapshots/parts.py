"""A large table's rows, cut into parts that never change, so that later snapshots can share them.

A part holds consecutive rows. A snapshot lists its parts in order, with the rows of each that have
since died, and itself holds the newest rows, which do not fill a part yet.

A part is written at least half full, and replaced once a quarter of it is dead. That bounds both
the number of parts and their dead weight.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from streamred.engine.state import packed, unpacked
from streamred.engine.storage.store import NOBODY, Columns
from streamred.model.arrays import Bools, Bytes, Ints
from streamred.service.snapshots.format import DamagedError, PartEntry

PART_BYTES = 4 << 20
MOST_DEAD = 1 / 4
LIFE_SECONDS = 24 * 3600  # nothing else would mend a part that has rotted in the store
LIFE_WITH_DEAD_SECONDS = 3600

_TAIL = "rows/"  # before the names of a snapshot's own rows
_PARTNERS = "blockers", "confusers"  # any row's may change, but most are NOBODY


@dataclass(frozen=True)
class Part:
    """What the writer remembers of a file."""

    name: str
    serials: Ints
    written_at: float  # on the monotonic clock

    def locate(self, living: Ints) -> tuple[int, int]:
        """Where its rows are among the serials of the living."""
        start, stop = living.searchsorted([self.serials[0], self.serials[-1] + 1]).tolist()
        return start, stop

    def dead(self, living: Ints) -> int:
        start, stop = self.locate(living)
        return len(self.serials) - (stop - start)

    def is_worth_keeping(self, living: Ints) -> bool:
        dead, age = self.dead(living), time.monotonic() - self.written_at
        life = LIFE_WITH_DEAD_SECONDS if dead else LIFE_SECONDS
        return dead <= MOST_DEAD * len(self.serials) and age < life

    def entry(self, living: Ints) -> PartEntry:
        start, stop = self.locate(living)
        if stop - start == len(self.serials):
            return PartEntry(self.name, stop - start)
        alive = np.isin(self.serials, living[start:stop], assume_unique=True)
        return PartEntry(self.name, stop - start, np.packbits(alive).tobytes())


class Piece(NamedTuple):
    """Some of the living rows, and the part that has them already, if any."""

    start: int
    stop: int
    part: Part | None = None


def plan(stored: Sequence[Part], living: Ints, row_bytes: int) -> Iterator[Piece]:
    """Cover the living rows in order, with the stored parts where they serve, up to the tail."""
    full, done = max(PART_BYTES // row_bytes, 1), 0
    for part in stored:
        start, stop = part.locate(living)
        # A few rows before it would make too small a part, so its own rows join them.
        if part.is_worth_keeping(living) and not 0 < start - done < full / 2:
            count = -((done - start) // full)
            edges = [done + (start - done) * number // count for number in range(count)]
            yield from (Piece(*pair) for pair in pairwise([*edges, start]))
            yield Piece(start, done := stop, part)
    yield from (Piece(start, start + full) for start in range(done, len(living) - full + 1, full))


def remainder(tail: Columns, others: Columns) -> Columns:
    """The arrays of a snapshot that has parts."""
    arrays = others | {_TAIL + name: column for name, column in tail.items()}
    for name in _PARTNERS:
        present = arrays[name] != NOBODY
        arrays[name], arrays[f"has_{name}"] = arrays[name].compress(present), np.packbits(present)
    return arrays


def joined(own: Columns, entries: Sequence[PartEntry], parts: Iterable[Columns]) -> Columns:
    """The whole state, from a `remainder` and its parts. Raises `DamagedError`."""
    arrays = dict(own)
    tail = {n.removeprefix(_TAIL): arrays.pop(n) for n in own if n.startswith(_TAIL)}
    try:
        count, ids, start = sum(entry.rows for entry in entries) + len(tail["labels"]), [], 0
        names = tail.keys() - {"ids"}  # those are text, and so of no known size
        arrays |= {n: np.empty((count, *tail[n].shape[1:]), tail[n].dtype) for n in names}
        for rows in chain(map(_living, entries, parts), [tail]):
            place = slice(start, start := start + len(rows["labels"]))
            for name in names:
                arrays[name][place] = rows[name]
            ids += [rows["ids"]] if "ids" in tail else []
        for name in _PARTNERS:
            present, partners = _flags(arrays.pop(f"has_{name}"), count), arrays[name]
            arrays[name] = np.full(count, NOBODY, np.int32)
            arrays[name][present] = partners
    except (KeyError, IndexError, ValueError) as error:
        raise DamagedError(f"its parts do not fit together: {error}") from None
    return arrays | {"ids": np.concatenate(ids)} if ids else arrays


def _living(entry: PartEntry, rows: Columns) -> Columns:
    if entry.alive:
        alive = _flags(np.frombuffer(entry.alive, np.uint8), len(rows["labels"]))
        rows = packed({name: column[alive] for name, column in unpacked(rows).items()})
    if len(rows["labels"]) != entry.rows:
        raise ValueError(f"{entry.name} has other rows")
    return rows


def _flags(bits: Bytes, count: int) -> Bools:
    return np.unpackbits(bits, count=count).view(np.bool_)
