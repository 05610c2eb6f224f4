"""The last version of each id that has left, so that an older one cannot take its place.

An id is kept as a 64-bit hash, since it may itself be data that has to go.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamred.model.arrays import Ints

Version = tuple[float, float]  # its time and its partition; NaN where unknown

REMEMBERED = 100_000  # deletions at least, and as many objects that a window evicted
MOST_ENTRIES = 3 * REMEMBERED  # some to spare, so that it is trimmed seldom
_ENTRY = np.dtype([("digests", np.int64), ("versions", np.float64, 2), ("evicted", np.uint8)])
MOST_BYTES = MOST_ENTRIES * _ENTRY.itemsize


def _digests(names: Sequence[str]) -> Ints:
    texts = (name.encode("utf-8", "surrogatepass") for name in names)
    digests = [blake2b(text, digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)


class Departures:
    """A log, and no dict: a window writes an entry for every object, and few are ever read."""

    def __init__(self, saved: Mapping[str, NDArray[Any]]) -> None:
        self._log = bytearray()
        self.newest = -np.inf  # no version in the log is later
        if digests := len(saved.get("deleted_digests", ())):
            evicted = saved.get("deleted_evicted", np.zeros(digests))
            self._append(saved["deleted_digests"], saved["deleted_versions"], evicted)

    @property
    def nbytes(self) -> int:
        return len(self._log)

    def save(self) -> dict[str, NDArray[Any]]:
        entries = np.frombuffer(self._log, _ENTRY)
        return {f"deleted_{field}": entries[field].copy() for field in _ENTRY.names or ()}

    def add(self, names: Sequence[str], versions: ArrayLike, *, evicted: bool) -> None:
        if len(names):
            self._append(_digests(names), versions, evicted)

    def rewind(self, time: float) -> None:
        """The clock has gone back, so the evicted versions that are ahead of it block nothing."""
        entries = np.frombuffer(self._log, _ENTRY)
        times = entries["versions"][:, 0]
        times[(entries["evicted"] == 1) & (times > time)] = -np.inf

    def find(self, names: Sequence[str]) -> dict[str, Version]:
        """The versions in which these ids last left, for those that it remembers."""
        if not names:
            return {}
        digests, entries = _digests(names), np.frombuffer(self._log, _ENTRY)
        wanted = np.zeros(1 << 16, np.bool_)  # a filter on the hashes' low bits
        wanted[digests.astype(np.uint16)] = True
        entries = entries[np.flatnonzero(wanted.take(entries["digests"].astype(np.uint16)))]
        known = dict(zip(entries["digests"].tolist(), entries["versions"].tolist(), strict=True))
        pairs = zip(names, digests.tolist(), strict=True)
        return {name: tuple(known[digest]) for name, digest in pairs if digest in known}

    def _append(self, digests: Ints, versions: ArrayLike, evicted: ArrayLike) -> None:
        entries = np.empty(len(digests), _ENTRY)
        entries["digests"], entries["versions"], entries["evicted"] = digests, versions, evicted
        self.newest = max(self.newest, entries["versions"][:, 0].max())
        self._log += entries.tobytes()
        if len(self._log) > MOST_BYTES:
            entries = np.frombuffer(self._log, _ENTRY)
            kept = [np.flatnonzero(entries["evicted"] == kind)[-REMEMBERED:] for kind in (0, 1)]
            self._log = bytearray(entries[np.sort(np.concatenate(kept))].tobytes())
