"""Keeps the attributes that predict as the reduct: it reviews the choice, and refits the scale.

Between reviews and refits, the incremental theorems maintain the regions as at any stated scale.
A table of only categories, or one too small to measure, has nothing to fit. It keeps an exact
reduct, for which the choice only says which attributes to prefer.
"""

import numpy as np

from streamred.engine.evaluation.objects import task_of
from streamred.engine.regions import Regions
from streamred.engine.repair import Repair
from streamred.engine.scaling.fitting import ScaleFitter
from streamred.engine.scaling.sample import RIVALS
from streamred.engine.scaling.schedule import MOST_FOCUS, ReviewSchedule
from streamred.engine.scaling.stored import StoredSteering
from streamred.engine.selection.search import is_measurable, review, select
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Attributes, Floats, Ints

# The scale is refitted once it confuses so much more of the table than it did when fitted, but
# not before that share of the table is new: a refit costs as much as taking in all of it.
DRIFT = 0.1


class Steering:
    def __init__(
        self, store: Store, regions: Regions, repair: Repair, stored: StoredSteering
    ) -> None:
        self._store, self._regions, self._repair = store, regions, repair
        settings = store.settings
        self._fitter = ScaleFitter(store, regions, repair)
        self._schedule = ReviewSchedule(store, regions, stored.schedule)
        columns = {name: column for column, name in enumerate(settings.attributes)}
        self._categories = frozenset(columns[name] for name in settings.categories)
        self._keep = tuple(sorted({columns[name] for name in settings.keep}))
        self._chosen = tuple(columns[name] for name in stored.chosen)
        self._prefer(tuple(columns[name] for name in stored.ranking))
        self._focus = stored.focus  # the numbers of objects for whose sake an attribute came in
        self._fitted_at, self._confused = stored.fitted_at, stored.confused
        self._is_fitted = store.scale != settings.stated_scale()
        self.resolution = stored.resolution
        self.scores: Floats | None = None  # by column, from the latest review

    def save(self) -> StoredSteering:
        names = self._store.settings.attributes
        chosen, ranking = ([names[a] for a in part] for part in (self._chosen, self._ranking))
        fit = self._fitted_at, self._confused, self.resolution
        return StoredSteering(chosen, ranking, self._focus, *fit, self._schedule.save())

    def restore_reduct(self, new_rows: Ints) -> None:
        store, schedule = self._store, self._schedule
        if store.class_count < 2:  # nothing needs telling apart, at any scale
            self._repair.restore(0.0)
            self.resolution = {a: r for a, r in self.resolution.items() if a in store.settings.keep}
            return
        alarm = NO_ROWS
        if self._is_fitted:
            self._regions.catch_up(store.size)
            alarm = schedule.alarm(new_rows)
        can_measure = self._can_measure()
        begins = can_measure and not self._is_fitted and self._has_measurements()
        is_renewed = schedule.is_renewed()
        is_due = begins or is_renewed or len(alarm) > 0 or schedule.has_grown_class()
        is_changed = False
        if not self._ranking or (is_due and (can_measure or not self._is_fitted)):
            is_changed = self._review(alarm)
            schedule.note_review()

        if not (self._is_fitted or begins):
            if is_changed and can_measure:
                self._repair.start_from(self._keep, store.scale)
            self._repair.restore(store.scale.tolerance)
            if len(self._regions.reduct) > (store.settings.size or len(self._ranking)):
                self._fit()
        elif begins or is_changed or self._is_stale(is_renewed) or not self._fitter.holds():
            self._fit()
        elif is_due:
            schedule.note_usual_rates()

    def adopt(self, *, is_changed: bool) -> None:
        """Follow a reduct and a scale that were proven elsewhere."""
        store = self._store
        self._is_fitted = store.scale != store.settings.stated_scale()
        if is_changed and self._is_fitted:
            self._chosen, self._fitted_at = self._regions.reduct, store.seen
            self.resolution = self._fitter.resolution()

    def _can_measure(self) -> bool:
        store = self._store
        sizes = store.counts[: len(store.classes.names)]
        return is_measurable(sizes[sizes > 0])

    def _has_measurements(self) -> bool:
        return not self._categories.issuperset(self._regions.attributes)

    def _is_stale(self, is_renewed: bool) -> bool:
        store = self._store
        if is_renewed and store.held <= RIVALS:  # cheap, and the spreads may have changed
            return True
        is_worth_it = store.seen - self._fitted_at >= DRIFT * store.held
        return is_worth_it and self._fitter.confused() > self._confused + DRIFT

    def _review(self, alarm: Ints) -> bool:
        """Returns whether the choice has changed."""
        store, settings, before = self._store, self._store.settings, self._chosen
        task = task_of(store.values, store.labels, store.living(), settings)
        focus = alarm if len(alarm) else self._focus_rows()
        selection = review(task, before, focus, store.seen) if before else select(task)
        self._prefer(selection.ranking)
        self.scores = selection.scores
        # What was chosen on too few objects has no claim to stay.
        is_sound = settings.size or self._can_measure()
        self._chosen = selection.chosen if is_sound else before
        if len(alarm) and not set(self._chosen) <= set(before):
            self._focus = [*self._focus, *store.numbers[alarm].tolist()][-2 * MOST_FOCUS :]
        return set(self._chosen) != set(before)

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
        # Attributes that fill in for the proof's sake keep their places, so that none flaps.
        ranking = tuple(dict.fromkeys([*self._chosen, *self._regions.reduct, *self._ranking]))
        self._prefer(ranking)
        self._fitter.fit(self._chosen or ranking[:1], ranking, self._focus_rows())
        if self._can_measure():  # what the proof has no use for must wait for a review
            self._chosen = tuple(a for a in self._chosen if a in self._regions.reduct)
        self._is_fitted, self.resolution = True, self._fitter.resolution()
        self._fitted_at, self._confused = self._store.seen, self._fitter.confused()
        self._schedule.note_usual_rates()
