"""Many byte strings in one buffer, so that a message costs no Python object."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from streamred.jit.kernels import kernel
from streamred.jit.simd import copy_bytes
from streamred.model.arrays import Bools, Bytes, Ints


class Blobs(Sequence[bytes | None]):
    """Item `n` starts at `text[starts[n]]` and is followed by a zero byte. A null one is empty.

    It never changes. A slice shares its buffer, and any other selection is a copy.
    """

    def __init__(self, text: Bytes, starts: Ints, nulls: Bools) -> None:
        text.flags.writeable = False  # as that of `bytes` is, or kernels would be compiled twice
        self.text, self.starts, self.nulls = text, starts, nulls

    @staticmethod
    def of(items: Sequence[bytes | None]) -> "Blobs":
        if isinstance(items, Blobs):
            return items
        filled = [item or b"" for item in items]
        starts = _starts(np.fromiter(map(len, filled), np.int64, len(filled)))
        nulls = np.zeros(len(filled), np.bool_)
        for row in np.flatnonzero(np.diff(starts) == 1).tolist():
            nulls[row] = items[row] is None
        return Blobs(np.frombuffer(b"\0".join([*filled, b""]), np.uint8), starts, nulls)

    @staticmethod
    def nothing(count: int) -> "Blobs":
        return Blobs(np.zeros(count, np.uint8), np.arange(count + 1), np.ones(count, np.bool_))

    @staticmethod
    def cut(data: Bytes, firsts: Ints, sizes: Ints) -> "Blobs":
        """Copies of so many bytes from each of these places. A negative size gives a null."""
        starts = _starts(sizes.clip(0))
        text = np.empty(starts[-1], np.uint8)
        _copy(data, np.ascontiguousarray(firsts), sizes.clip(0), text, starts)
        return Blobs(text, starts, sizes < 0)

    @staticmethod
    def join(parts: Sequence["Blobs"], order: Ints | None = None) -> "Blobs":
        """`order` has, for each place in the result, an item's place among those of all parts."""
        sizes = np.concatenate([part.sizes for part in parts])
        nulls = np.concatenate([part.nulls for part in parts])
        if order is None:
            return Blobs(np.concatenate([part.text for part in parts]), _starts(sizes), nulls)
        starts, places = _starts(sizes[order]), np.empty_like(sizes)
        text, places[order] = np.empty(starts[-1], np.uint8), starts[:-1]
        edges = pairwise(np.cumsum([0, *map(len, parts)]).tolist())
        for part, (first, last) in zip(parts, edges, strict=True):
            _copy(part.text, part.starts, sizes[first:last], text, places[first:last])
        return Blobs(text, starts, nulls[order])

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts) - 1

    def __len__(self) -> int:
        return len(self.nulls)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            first, last, _ = rows.indices(len(self))
            starts = self.starts[first : max(first, last) + 1]
            return Blobs(self.text[starts[0] : starts[-1]], starts - starts[0], self.nulls[rows])
        if isinstance(rows, np.ndarray):
            sizes = np.where(self.nulls, -1, self.sizes)
            return Blobs.cut(self.text, self.starts[:-1][rows], sizes[rows])
        return None if self.nulls[rows] else self.item(rows % len(self))

    def __iter__(self) -> Iterator[bytes | None]:
        items = zip(self.items(), self.nulls.tolist(), strict=True)
        return (None if is_null else item for item, is_null in items)

    def item(self, row: int) -> bytes:
        """Empty for a null."""
        return self.text[self.starts[row] : self.starts[row + 1] - 1].tobytes()

    def items(self) -> list[bytes]:
        text = self.text.tobytes()
        return [text[start : end - 1] for start, end in pairwise(self.starts.tolist())]

    def bytes_at(self, place: int) -> Bytes:
        """Each item's byte at this place, or zero if it is shorter."""
        return self.text[np.minimum(self.starts[:-1] + place, self.starts[1:] - 1)]

    def replaced(self, changes: Mapping[int, bytes]) -> "Blobs":
        if not changes:
            return self
        sources = np.arange(len(self))
        sources[list(changes)] = len(self) + np.arange(len(changes))
        replaced: Blobs = Blobs.join([self, Blobs.of(list(changes.values()))])[sources]
        return replaced


def _starts(sizes: Ints) -> Ints:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes + 1, out=starts[1:])
    return starts


@kernel
def _copy(source: Bytes, firsts: Ints, sizes: Ints, target: Bytes, places: Ints) -> None:
    for row in range(len(sizes)):
        copy_bytes(target, places[row], source, firsts[row], sizes[row])
        target[places[row] + sizes[row]] = 0
