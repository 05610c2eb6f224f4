"""Keeps the attributes that predict as the reduct: it reviews the choice, and refits the scale.

Between reviews and refits, the incremental theorems maintain the regions as at any stated scale.
A table of only categories, or one too small to measure, keeps an exact reduct, for which the
choice only says which attributes to prefer. A small table's α and radii are fitted to suit it.
"""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from streamred.engine.evaluation.objects import task_of
from streamred.engine.regions import Regions
from streamred.engine.repair import Repair, allowed_loss
from streamred.engine.scaling.fitting import ScaleFitter
from streamred.engine.scaling.sample import RIVALS
from streamred.engine.scaling.schedule import MOST_FOCUS, ReviewSchedule
from streamred.engine.scaling.stored import StoredSteering
from streamred.engine.selection.search import (
    FEWEST_FOR_GUESS,
    is_measurable,
    is_outgrown,
    reconsider,
    review,
    select,
)
from streamred.engine.silence import Silence
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Attributes, Floats, Ints
from streamred.model.missing import gaps_of
from streamred.model.results import Cause

# The scale is refitted once it confuses so much more of the table than it did when fitted, but
# not before that share of the table is new: a refit costs as much as taking in all of it.
DRIFT = 0.1
# A table of such a size that cannot be measured has its scale fitted to a guess. A larger one only
# waits for a second class to fill.
SMALL = range(FEWEST_FOR_GUESS, 80)
OUTAGE = 10  # objects in a row without a value; a sensor that is worth choosing is seldom so sparse


class Phase(Enum):
    """Where the table's scale comes from."""

    STATED = auto()  # from its settings, and the reduct is exact
    GUESSED = auto()  # from a table too small to measure, and the reduct is still exact
    FITTED = auto()  # from the chosen attributes, which are the reduct


class Steering:
    def __init__(
        self,
        store: Store,
        regions: Regions,
        repair: Repair,
        silence: Silence,
        stored: StoredSteering,
    ) -> None:
        self._store, self._regions, self._repair = store, regions, repair
        self._silence, self._barred = silence, silence.barred  # as of the last group
        settings = store.settings
        self._fitter = ScaleFitter(store, regions, repair, settings.tolerance)
        self._schedule = ReviewSchedule(store, regions, stored.schedule)
        columns = {name: column for column, name in enumerate(settings.attributes)}
        self._categories = frozenset(columns[name] for name in settings.categories)
        self._keep = tuple(sorted({columns[name] for name in settings.keep}))
        self._chosen = tuple(columns[name] for name in stored.chosen)
        self._chosen_among = stored.chosen_among or store.held
        self._prefer(tuple(columns[name] for name in stored.ranking))
        self._focus = stored.focus  # the numbers of objects for whose sake an attribute came in
        self._fitted_at, self._confused = stored.fitted_at, stored.confused
        self._phase = self._phase_of_scale(is_guessed=stored.is_guessed)
        self.resolution = stored.resolution
        self.scores: Floats | None = None  # by column, from the latest review

    def save(self) -> StoredSteering:
        names = self._store.settings.attributes
        chosen, ranking = ([names[a] for a in part] for part in (self._chosen, self._ranking))
        fit = self._fitted_at, self._confused, self.resolution
        doubts = self._chosen_among, self._phase is Phase.GUESSED
        return StoredSteering(chosen, ranking, self._focus, *fit, self._schedule.save(), *doubts)

    def restore_reduct(self, new_rows: Ints) -> Cause | None:
        """Returns what a change of the reduct is down to, if a review has moved it."""
        store, schedule = self._store, self._schedule
        has_lost, has_regained = self._follow_silence()
        if store.class_count < 2:  # nothing needs telling apart, at any scale
            self._repair.restore(0.0)
            self.resolution = {a: r for a, r in self.resolution.items() if a in store.settings.keep}
            return None
        # Until a gap has ended, or has become a silence, a review could only make the reduct flap.
        waits = not (has_lost or set(self._silence.faltering).isdisjoint(self._regions.reduct))
        alarm, is_fitted = NO_ROWS, self._phase is Phase.FITTED
        if is_fitted:
            self._regions.catch_up(store.size)
            alarm = NO_ROWS if waits else schedule.alarm(new_rows)
        can_measure = self._can_measure()
        begins = can_measure and not is_fitted and self._has_measurements()
        is_renewed = not waits and schedule.is_renewed()
        is_for_class = len(alarm) > 0 or (not waits and schedule.has_grown_class())
        guesses = not (is_fitted or begins) and self._is_time_to_guess(len(new_rows), is_renewed)
        is_due = begins or guesses or is_renewed or is_for_class or has_lost or has_regained
        before, best = set(self._chosen), self._regions.reduct
        if not self._ranking or (is_due and (can_measure or not is_fitted)):
            best = self._review(alarm)
            schedule.note_review()
        is_changed = set(self._chosen) != before

        if not (is_fitted or begins):
            if is_changed and can_measure:
                self._repair.start_from(self._keep, store.scale)
            self._restore_exactly(best if guesses else ())
        elif begins or is_changed or has_lost or self._is_stale(is_renewed, waits):
            self._fit()
        elif is_due:
            schedule.note_usual_rates()
        return ("objects" if is_for_class and not begins else "review") if is_changed else None

    def _follow_silence(self) -> tuple[bool, bool]:
        """Returns whether an attribute in use has fallen silent, and whether any has come back."""
        before, self._barred = self._barred, self._silence.barred
        if not (before or self._barred):
            return False, False
        barred, reduct = set(self._barred), self._regions.reduct
        has_lost = not barred.isdisjoint((*self._chosen, *reduct))
        self._chosen = tuple(a for a in self._chosen if a not in barred)
        if not barred.isdisjoint(reduct):
            self._regions.replace(tuple(a for a in reduct if a not in barred))
        return has_lost, not barred.issuperset(before)

    def _is_time_to_guess(self, new: int, is_renewed: bool) -> bool:
        """A table that grows by a few objects can soon be measured, and guesses would only flap."""
        store = self._store
        if store.held not in SMALL or not self._has_measurements():
            return False
        has_turned_over = is_renewed and store.seen >= 2 * store.held
        return not self._ranking or new >= SMALL.start or has_turned_over

    def _restore_exactly(self, guess: Attributes) -> None:
        """An exact reduct may be larger than `size`, or impossible without a silent attribute."""
        store, regions = self._store, self._regions
        tolerance = store.settings.tolerance or 0.0
        if guess or (self._phase is Phase.GUESSED and store.held in SMALL):
            regions.catch_up(store.size)
            fitter = ScaleFitter(store, regions, self._repair, tolerance)
            if guess or not fitter.holds():
                self._fit_to(fitter, guess or regions.reduct)
            self._phase = self._phase_of_scale(is_guessed=True)
        self._repair.restore(tolerance)
        is_too_large = len(regions.reduct) > (store.settings.size or len(regions.attributes))
        if is_too_large or regions.lost > allowed_loss(tolerance, regions.positive):
            self._fit()
        elif self._phase is Phase.GUESSED:
            self.resolution = self._fitter.resolution()

    def adopt(self, *, is_changed: bool) -> None:
        """Follow a reduct and a scale that were proven elsewhere."""
        store = self._store
        is_exact = store.scale.tolerance == (store.settings.tolerance or 0.0)
        is_guessed = is_exact and not (self._phase is Phase.FITTED or self._can_measure())
        self._phase = self._phase_of_scale(is_guessed=is_guessed)
        self._barred = self._silence.barred
        self._chosen = tuple(a for a in self._chosen if a not in self._barred)
        if is_changed and self._phase is Phase.FITTED:
            self._chosen, self._fitted_at = self._regions.reduct, store.seen
            self._chosen_among = store.held  # or each recovery would doubt a settled choice
        if is_changed and self._phase is not Phase.STATED:
            self.resolution = self._fitter.resolution()

    def _phase_of_scale(self, *, is_guessed: bool) -> Phase:
        """For one that was stored, adopted or guessed, and so may be the stated one."""
        if self._store.scale == self._store.settings.stated_scale():
            return Phase.STATED
        return Phase.GUESSED if is_guessed else Phase.FITTED

    def _can_measure(self) -> bool:
        store = self._store
        sizes = store.counts[: len(store.classes.names)]
        return is_measurable(sizes[sizes > 0])

    def _has_measurements(self) -> bool:
        return not self._categories.issuperset(self._regions.attributes)

    def _is_stale(self, is_renewed: bool, waits: bool) -> bool:
        store = self._store
        if is_renewed and store.held <= RIVALS:  # cheap, and the spreads may have changed
            return True
        is_worth_it = not waits and store.seen - self._fitted_at >= DRIFT * store.held
        has_drifted = is_worth_it and self._fitter.confused() > self._confused + DRIFT
        return (has_drifted and self._fitter.avoidable() > DRIFT) or not self._fitter.holds()

    def _review(self, alarm: Ints) -> Attributes:
        """Returns the best set, even if that is only a guess."""
        store, settings, before = self._store, self._store.settings, self._chosen
        task = task_of(store.values, store.labels, self._fair_rows(), settings)
        task = replace(task, attributes=self._candidates())
        focus = alarm if len(alarm) else self._focus_rows()
        if not before:
            selection, self._chosen_among = select(task), store.held
        elif is_outgrown(self._chosen_among, store.held) and not len(focus):
            selection, self._chosen_among = reconsider(task, before, store.seen), store.held
        else:
            selection = review(task, before, focus, store.seen)
        self._prefer(selection.ranking)
        self.scores = selection.scores
        # What was chosen on too few objects has no claim to stay.
        is_sound = settings.size or self._can_measure()
        self._chosen = selection.chosen if is_sound else before
        if len(alarm) and not set(self._chosen) <= set(before):
            self._focus = [*self._focus, *store.numbers[alarm].tolist()][-2 * MOST_FOCUS :]
        return selection.chosen

    def _fair_rows(self) -> Ints:
        """The living rows, less those from an outage of a chosen attribute, which has ended.

        They would have it replaced for a fault that it no longer has. A class that lies mostly
        in such outages keeps them, since the attribute may be lacking because of the class.
        """
        store, rows = self._store, self._store.living()
        is_out = np.zeros(len(rows), np.bool_)
        for column in self._chosen:
            starts, stops = gaps_of(absent := np.isnan(store.values[rows, column, 0]))
            is_out[absent] |= np.repeat(stops - starts >= OUTAGE, stops - starts)
        labels = store.labels[rows]
        is_mostly_out = 2 * np.bincount(labels[is_out], minlength=len(store.counts)) > store.counts
        return np.compress(~is_out | is_mostly_out[labels], rows)

    def _candidates(self) -> Attributes:
        """Silent attributes still count towards the positive region, but cannot be chosen."""
        arriving = set(self._regions.attributes) - set(self._barred)
        doubtful = set(self._silence.faltering) - set(self._chosen)
        return tuple(sorted(arriving - doubtful or arriving))

    def _focus_rows(self) -> Ints:
        if not self._focus:
            return NO_ROWS
        rows = self._store.living()
        rows = rows[np.isin(self._store.numbers[rows], self._focus)]
        self._focus = self._store.numbers[rows].tolist()
        return rows

    def _prefer(self, ranking: Attributes) -> None:
        self._ranking = ranking
        if ranking:
            self._repair.prefer(ranking)

    def _fit(self) -> None:
        self._fit_to(self._fitter, self._chosen)
        if self._can_measure():  # what the proof has no use for must wait for a review
            self._chosen = tuple(a for a in self._chosen if a in self._regions.reduct)
        self._phase, self.resolution = Phase.FITTED, self._fitter.resolution()
        self._fitted_at, self._confused = self._store.seen, self._fitter.confused()
        self._schedule.note_usual_rates()

    def _fit_to(self, fitter: ScaleFitter, wanted: Attributes) -> None:
        # Attributes that fill in for the proof's sake keep their places, so that none flaps.
        candidates = {*self._candidates(), *self._regions.reduct}
        order = dict.fromkeys([*wanted, *self._regions.reduct, *self._ranking, *sorted(candidates)])
        ranking = tuple(a for a in order if a in candidates)
        self._prefer(ranking)
        fitter.fit(wanted or ranking[:1], ranking, self._focus_rows())
