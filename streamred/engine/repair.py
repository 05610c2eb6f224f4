"""Makes B a reduct again: it grows until it loses no more than allowed, then sheds what it can."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from streamred.engine.regions import Regions
from streamred.engine.relation import TIE, apart
from streamred.engine.selection.choice import PAIRS_PER_CHOICE, choose, dropping_order, merits
from streamred.engine.silence import Silence
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_PAIRS, Attributes, Floats, Ints
from streamred.model.results import ObjectName, Scale

# Pairs are kept in case they prove an attribute's need later, which saves a search.
SPARES_PER_CHOICE = 64
MOST_SPARES = 2048
ROWS_PER_ATTRIBUTE = 4  # a search for several attributes' witnesses stops at so many for each
SPARE_WITNESSES = 64  # sought beyond those needed for a margin, so that it outlasts some change


def allowed_loss(tolerance: float, positive: int) -> int:
    return int(tolerance * positive + TIE)


class _Check(NamedTuple):
    """The last time that all of a proof's pairs were found to stand."""

    departures: int  # as `Regions` counts them
    most_shared: int  # how many of the pairs one departure can void


class Repair:
    """Keeps pairs that prove each attribute's need, and searches only when too few are left."""

    def __init__(self, store: Store, regions: Regions, spares: Ints, silence: Silence) -> None:
        settings = store.settings
        self._store, self._regions, self._silence = store, regions, silence
        self._grown_for = NO_PAIRS
        self._costs = np.array([settings.cost.get(name, 1.0) for name in settings.attributes])
        self._merits = self._costs
        self._merits_stale_at: tuple[float, int] = 0, 0
        self._kept = {settings.attributes.index(name) for name in settings.keep}
        self._hints: list[Sequence[ObjectName]] = []
        self._proofs: dict[int, Ints] = {}  # objects that only this attribute keeps, with rivals
        self._checks: dict[int, _Check] = {}
        self._spares = spares  # rival pairs that may prove something for another B
        self._proven_for: tuple[Attributes, int, int] | None = None
        self._sorted_for: Attributes | None = None

    def pairs(self) -> Ints:
        """Every pair that is kept."""
        return np.concatenate([*self._proofs.values(), self._spares])

    def take_grounds(self) -> Ints:
        """The first lost pairs for which it has grown since it was last asked."""
        pairs, self._grown_for = self._grown_for, NO_PAIRS
        return pairs

    def hint(self, pairs: Iterable[Sequence[ObjectName]]) -> None:
        """Pairs by name that may be witnesses. They are looked up and checked only if needed."""
        self._hints = list(pairs)

    def _add_spares(self, pairs: Ints) -> None:
        self._spares, self._sorted_for = np.concatenate([pairs, self._spares]), None

    def renumber(self, renumbered: Ints) -> None:
        self._spares, self._proofs, self._sorted_for = moved(self.pairs(), renumbered), {}, None

    def prefer(self, ranking: Attributes) -> None:
        """Choose by this order, best first, and no longer by relevance."""
        self._merits = np.zeros(len(self._costs))
        self._merits[list(ranking)] = np.arange(len(ranking), 0, -1)
        self._merits_stale_at = inf, 2  # never

    def start_from(self, reduct: Attributes, scale: Scale) -> None:
        """Take another B and another scale, under which all is still to be proven."""
        self._store.rescale(scale)
        self._regions.restart(reduct)
        self._sorted_for = None

    def restore(self, tolerance: float) -> None:
        """Take in the pending objects. It drops only within half the tolerance, not to flap."""
        regions = self._regions
        if len(regions.reduct) == len(self._kept):
            # With nothing chosen yet every object would be lost, so choose on the first few.
            for stop in regions.warm_up_sizes():
                regions.catch_up(stop)
                self.grow(allowed_loss(tolerance, stop))
        regions.catch_up(self._store.size)
        self.grow(allowed_loss(tolerance, regions.positive))
        self.shrink(allowed_loss(tolerance / 2, regions.positive))

    def margin(self, needed: int) -> int:
        """How many more objects any smaller set loses, at least. It is exact below `needed`."""
        droppable = [a for a in self._regions.reduct if a not in self._kept]
        proofs = (self._prove(a, needed, needed // 4 + SPARE_WITNESSES) for a in droppable)
        return min(map(len, proofs), default=max(self._regions.positive, needed))

    def grow(self, allowed: int) -> None:
        """Add attributes until at most `allowed` objects are lost, or only silent ones help."""
        regions = self._regions
        while regions.lost > allowed:
            pairs = regions.lost_pairs(PAIRS_PER_CHOICE)
            self._add_spares(pairs[:SPARES_PER_CHOICE])
            self._grown_for = self._grown_for if len(self._grown_for) else pairs
            if not (added := self._choose(pairs, allowed * len(pairs) // regions.lost)):
                return
            regions.extend(added)

    def _choose(self, pairs: Ints, allowed: int) -> Attributes:
        """The best attributes that between them tell all but `allowed` of the pairs apart."""
        attributes, silence = np.array(self._regions.attributes), self._silence
        separated = apart(self._store.table, pairs, attributes)
        if silence.barred or silence.faltering:
            count = len(pairs)
            separated[:, np.isin(attributes, silence.barred)] = False
            if (steady := separated & ~np.isin(attributes, silence.faltering)).any():
                separated = steady
            separated = separated[separated.any(axis=1)]
            allowed = max(allowed - (count - len(separated)), 0)
        chosen = choose(separated, self._current_merits()[attributes], allowed)
        return tuple(attributes[chosen].tolist())

    def _current_merits(self) -> Floats:
        """Estimated again once as many new objects have come as were held, or a second class."""
        store, (seen, classes) = self._store, self._merits_stale_at
        if store.seen >= seen or (classes < 2 <= store.class_count):
            self._merits = merits(store.table, store.size, self._costs)
            self._merits_stale_at = store.seen + store.held, store.class_count
        return self._merits

    def shrink(self, allowed: int) -> None:
        """Drop attributes, the worst first, while at most `allowed` objects are lost.

        One whose absence loses no further object always goes.
        """
        regions = self._regions
        if self._proven_for == (regions.reduct, regions.revision, allowed):
            return

        def affordable() -> int:
            return max(allowed - regions.lost, 0)

        droppable = [a for a in regions.reduct if a not in self._kept]
        if not all(self._has_proof(a, affordable() + 1) for a in droppable):
            order = dropping_order(droppable, self._current_merits())
            suspects: dict[int, Ints | None] = {}
            for place, attribute in enumerate(order):
                if not (most := affordable()) and attribute not in suspects:
                    suspects |= self._search_together(
                        [a for a in order[place:] if a not in suspects]
                    )
                # A quarter to spare, so that the proof outlasts some growth of the table.
                losses = self._prove(attribute, most + 1, most // 4, suspects.get(attribute))
                if len(losses) <= most:
                    regions.drop(attribute, losses)
                    suspects = {}
        self._proven_for = regions.reduct, regions.revision, allowed

    def _search_together(self, attributes: list[int]) -> dict[int, Ints | None]:
        """If the first has no witness, seek some for it and for others that have none.

        Gives for each of those the rows that might be lost without it, or None if it stopped early.
        """
        if self._hints or len(self._proof(attributes[0])):
            return {}
        unproven = [a for a in attributes if not len(self._proof(a))]
        if len(together := self._regions.searched_together(unproven)) < 2:
            return {}
        enough = ROWS_PER_ATTRIBUTE * len(together)
        pairs, is_whole = self._regions.search_losses_without_any(together, enough)
        self._add_spares(pairs)
        return dict.fromkeys(together, pairs[:, 0].copy() if is_whole else None)

    def witnesses(self) -> dict[int, tuple[int, int]]:
        """A pair of rows for each attribute that has one, apart from those in `keep`."""
        pairs = {a: self._witness(a) for a in self._regions.reduct if a not in self._kept}
        return {a: (min(pair), max(pair)) for a, pair in pairs.items() if pair}

    def _witness(self, attribute: int) -> list[int]:
        """Under a tolerance a proof is long, so only its first pair is checked if that stands."""
        if len(pairs := self._pairs_of(attribute)):
            x, y = pairs[0]
            if self._store.alive[x] and self._store.alive[y] and self._regions.in_reduct_region(x):
                return [int(x), int(y)]
        return list(self._prove(attribute, 1)[:1].ravel().tolist())

    def _prove(
        self, attribute: int, needed: int, extra: int = 0, among: Ints | None = None
    ) -> Ints:
        """At least `needed` objects that would be lost without the attribute, or else all."""
        if self._hints and len(self._proof(attribute)) < needed:
            self._take_hints()
        proof = self._proof(attribute)
        if len(proof) < needed:
            proof = self._regions.search_losses_without(attribute, proof, needed + extra, among)
            self._proofs[attribute] = proof
            self._checks.pop(attribute, None)
        return proof

    def _take_hints(self) -> None:
        store, hints, self._hints = self._store, self._hints, []
        living, names = store.living(), {name for pair in hints for name in pair}
        rows = {store.name(row): row for row in living[store.is_named(living, names)]}
        pairs = [[rows[name] for name in pair] for pair in hints if set(pair) <= set(rows)]
        rivals = [[x, y] for x, y in pairs if store.labels[x] != store.labels[y]]
        self._add_spares(np.array(rivals, np.int32).reshape(-1, 2))

    def _pairs_of(self, attribute: int) -> Ints:
        if self._sorted_for != self._regions.reduct:
            self._sort_pairs()
        return self._proofs[attribute]

    def _has_proof(self, attribute: int, needed: int) -> bool:
        """It checks no pair while too few objects have departed to matter."""
        count, check = len(self._pairs_of(attribute)), self._checks.get(attribute)
        if (
            check
            and count - check.most_shared * (self._regions.departures - check.departures) >= needed
        ):
            return True
        return len(self._proof(attribute)) >= needed

    def _proof(self, attribute: int) -> Ints:
        """What still stands of the attribute's pairs."""
        pairs, check = self._pairs_of(attribute), self._checks.get(attribute)
        if check and check.departures == self._regions.departures:
            return pairs
        alive = self._store.alive[pairs].all(axis=1)
        standing = alive & self._regions.in_reduct_region(pairs[:, 0])
        if not standing.all():
            pairs = self._proofs[attribute] = pairs[standing]
        shared = (
            check.most_shared if check else np.unique(pairs, return_counts=True)[1].max(initial=0)
        )
        self._checks[attribute] = _Check(self._regions.departures, int(shared))
        return pairs

    def _sort_pairs(self) -> None:
        """Give each pair to the attribute of B that alone tells it apart, if there is one."""
        store, reduct, pairs = self._store, self._regions.reduct, self.pairs()
        pairs = pairs[store.alive[pairs].all(axis=1)]
        separated = apart(store.table, pairs, np.array(reduct, np.int64))
        alone = separated.sum(axis=1) == 1
        self._proofs, self._checks, self._spares = {}, {}, pairs[~alone][:MOST_SPARES]
        for column, attribute in enumerate(reduct):
            own = pairs[alone & separated[:, column]]
            own = np.concatenate([own, own[:, ::-1]])
            self._proofs[attribute] = own[np.unique(own[:, 0], return_index=True)[1]]
        self._sorted_for = reduct


def moved(pairs: Ints, renumbered: Ints) -> Ints:
    """The pairs under new row numbers, less those of dead rows."""
    pairs = renumbered[pairs]
    return pairs[(pairs >= 0).all(axis=1)]
