"""Which sensors have stopped arriving.

An attribute's *gap* is the number of objects in a row that have lacked it. It *falters* once that
is twice its longest recent gap, and is *silent* once it is four times that, and no accident of one
group. So a sparse sensor earns patience, and so does one that keeps falling silent.
"""

from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.storage.store import Store
from streamred.jit.kernels import kernel
from streamred.model.arrays import Attributes, Bools, Floats, Ints
from streamred.model.group import Group
from streamred.model.missing import LONG_GAP, in_gaps, too_sparse
from streamred.model.settings.reduct import Settings

FALTERING, PATIENCE = 2, 4  # times the longest recent gap
FORGETTING = 1 / 80  # of that gap for each value, so one is remembered for 80 times its length
GROUPS = 2  # that must lack it throughout
# Unless one group alone, as of a backlog, lacks it in so many objects and this share of the table.
ONE_GROUP_GAP, ONE_GROUP_SHARE = 1000, 1 / 3
RETURN = 10  # values that end a silence; a dead sensor may still send a stray one

# An attribute's counts. `_WANTED` is the values that it has yet to send, and 0 unless it is silent.
_GAP, _LONGEST, _GROUPS, _WANTED = range(4)
_MISSING, _REPEATED, _ARRIVED = range(3)

StoredSilence = dict[Any, list[float]]  # by name, the counts that are not all 0
Signs = NDArray[np.int8]  # (objects, attributes), each one of the three above


class Silence:
    def __init__(self, settings: Settings, stored: Mapping[Any, list[float]]) -> None:
        names = self._names = settings.attributes
        excluded, kept = set(settings.exclude), set(settings.keep)
        self._usable = np.array([name not in excluded for name in names])
        self._kept = np.array([name in kept for name in names])
        self._counts = np.array([stored.get(name, [0] * 4) for name in names], np.float64)
        self._judge()

    def save(self) -> StoredSilence:
        rows = np.flatnonzero(self._counts.any(axis=1))
        return {self._names[row]: self._counts[row].tolist() for row in rows}

    def is_moved_by(self, group: Group) -> bool:
        """A quick look, which spares complete streams all the rest."""
        if not group.lo.size:
            return False
        return not self._is_calm or isnan(group.lo.min()) or isnan(group.hi.min())

    def signs(self, group: Group, values: Floats, replaced: Ints | None) -> Signs:
        """What the group says of each sensor. `replaced` are its ids' rows in `values`, or -1.

        An upsert may only relabel an old object, so what it repeats says nothing.
        """
        known = ~(np.isnan(group.lo) | np.isnan(group.hi))
        signs = np.where(known, np.int8(_ARRIVED), np.int8(_MISSING))
        counts = (known & self._usable).any(axis=1) & group.adds()
        if replaced is not None and len(rows := np.flatnonzero(replaced >= 0)):
            old = values[replaced[rows]]
            same = (old[..., 0] == group.lo[rows]) & (old[..., 1] == group.hi[rows])
            signs[rows] = np.where(same, _REPEATED, signs[rows])
            counts[rows] &= ~(same | (np.isnan(old[..., 0]) & ~known[rows])).all(axis=1)
        return np.ascontiguousarray(signs[counts])

    def observe(self, signs: Signs, held: int) -> None:
        """Count a group's objects, which join so many that were `held`."""
        if not len(signs):
            return
        counts, gaps = self._counts, self._counts[:, _GAP]
        _count(counts, signs)
        counts[:, _GROUPS] = np.where(gaps >= len(signs), counts[:, _GROUPS] + 1, 0)
        is_vast = gaps > max(ONE_GROUP_GAP, ONE_GROUP_SHARE * (held + len(signs)))
        is_long = gaps > np.maximum(LONG_GAP, PATIENCE * counts[:, _LONGEST])
        counts[is_long & (is_vast | (counts[:, _GROUPS] >= GROUPS)), _WANTED] = RETURN
        self._judge()

    def screen(
        self,
        group: Group,
        signs: Signs,
        held: int,
        reduct: Attributes,
        max_missing: float | None,
    ) -> Bools:
        """`observe`, and return the rows that lack too many of the attributes that still arrive.

        Unless a limit is stated, an object that has the whole reduct can lack anything else. It
        does the reduct no harm, and may be the first since the spare sensors were unplugged.
        """
        gaps, silent = self._counts[:, _GAP].astype(np.int64), self._is_silent
        self.observe(signs, held)
        usable, silent, adds = self._usable, silent | self._is_silent, group.adds()
        absent = (np.isnan(group.lo) | np.isnan(group.hi))[adds]
        some, excused = absent[:, usable], silent[usable]
        refused = too_sparse(some, excused, max_missing)
        if refused.any() and not (needed := [a for a in reduct if not silent[a]]):
            excused = excused | in_gaps(some, max_missing, held, gaps[usable])
            refused = too_sparse(some, excused, max_missing)
        elif refused.any() and max_missing is None:
            refused &= absent[:, needed].any(axis=1)
        adds[adds] = refused
        return adds

    def _judge(self) -> None:
        counts, usable = self._counts, self._usable
        silent = usable & (counts[:, _WANTED] > 0)
        if not (usable & ~silent).any():  # as when new settings exclude all that still arrive
            silent[:] = False
        faltering = usable & ~silent & (counts[:, _GAP] > FALTERING * counts[:, _LONGEST])
        self._is_silent = silent
        self.silent = _columns(silent)
        self.barred = _columns(silent & ~self._kept)  # no reduct may have them
        self.faltering = _columns(faltering & ~self._kept)  # none should gain them
        # Whether a complete group would leave the counts as they are.
        self._is_calm = not (counts[:, [_GAP, _WANTED]].any() or (counts[:, _LONGEST] > 1).any())


def lacking_warnings(store: Store, silent: list[str]) -> list[str]:
    settings, found = store.settings, []
    valueless = (settings.attributes[column] for column in store.valueless)
    if store.held and (names := [name for name in valueless if name not in settings.exclude]):
        advice = "Check the spelling against the data."
        found.append(f"No object has a value for {_some(names)}. {advice}")
    if names := [name for name in silent if name in settings.keep]:
        found.append(f"Only `keep` holds in the reduct what has stopped arriving: {_some(names)}.")
    return found


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def _columns(marked: Bools) -> Attributes:
    return tuple(np.flatnonzero(marked).tolist())


@kernel
def _count(counts: Floats, signs: Signs) -> None:
    for row in range(len(signs)):
        for a in range(len(counts)):
            if signs[row, a] == _MISSING:
                counts[a, _GAP] += 1
            elif signs[row, a] == _ARRIVED:
                longest = counts[a, _LONGEST]
                # A gap counts for no more than the patience that it met, so that grows in steps.
                gap = min(counts[a, _GAP], max(LONG_GAP, PATIENCE * longest))
                counts[a, _LONGEST] = max(gap, longest - FORGETTING, min(longest, 1.0))
                counts[a, _GAP], counts[a, _WANTED] = 0, max(counts[a, _WANTED] - 1, 0.0)
