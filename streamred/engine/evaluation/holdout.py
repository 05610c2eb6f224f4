"""A table's rows, each predicted by others that cannot give its class away."""

from dataclasses import dataclass, replace
from math import lgamma, sqrt

import numpy as np

from streamred.engine.evaluation.blocks import (
    Blocks,
    blocks_of_groups,
    blocks_of_runs,
    drifting_slowly,
    drifts,
)
from streamred.engine.evaluation.nearest import (
    LOOKED_AT,
    NO_GUESS,
    NOTHING,
    Columns,
    KnnSample,
    balanced_sample,
    bounds_of,
    thinned,
)
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.scoring import Score, outcomes_of
from streamred.engine.selection.search import FEWEST_FOR_GUESS
from streamred.model.arrays import Ints
from streamred.model.results import HeldOut
from streamred.model.settings.reduct import AUTO

FOLDS = 4  # in which the attributes are chosen again
FLATTERY = 0.05  # the accuracy that choosing could add by luck, from which it is worth that work
LONG_TABLE = 8192  # objects; luck is rare among so many, and each fold's choice is slow
SLIDES = (-2.6, -1.9, -1.2, 1.2, 1.9, 2.6)  # in gaps; uneven, so that few match a regular cycle
NO_CLOCK = 0.5  # true labels that make less than this share of wrong ones' errors rest on no clock
SPANS_PER_RUN = 8  # values that forget within such a part of a run do not drift slowly


@dataclass(frozen=True)
class Effort:
    predictions: int
    sample_size: int
    folds: int = FOLDS  # after so many it stops choosing again, unless they have shown luck


WHOLE_TABLE = Effort(predictions=1000, sample_size=1536)


class HoldOut:
    """One sample of rows to predict, so that any two sets of attributes can be compared."""

    def __init__(
        self, objects: Objects, blocks: Blocks, kind: HeldOut, effort: Effort, every: Columns
    ) -> None:
        """`every` are the attributes that stand for all."""
        self._objects, self._blocks, self._kind, self._every = objects, blocks, kind, every
        self._least_folds = effort.folds
        self.is_cleared = False  # whether choosing again has shown that luck added little
        self._classes = classes = objects.labels[objects.rows]
        places, random = np.arange(len(classes)), np.random.default_rng(0)
        self._voters = balanced_sample(classes, places, effort.sample_size, random)
        asked = balanced_sample(classes, places[~blocks.lone[classes]], effort.predictions, random)
        self._asked = random.permutation(asked)  # so that the first few are a fair sample
        self._truth, self._positions = classes[self._asked], blocks.positions(self._asked)
        self._sample = self._sample_of(objects.rows)
        self._scaled = self._sample.scaled(bounds_of(objects.values, objects.rows[self._asked]))

    def score(self, columns: Columns) -> Score:
        """Of these attributes as they are. It knows no chance."""
        return self.scores(columns, [NOTHING])[0]

    def scores(self, columns: Columns, extras: Columns, most: int | None = None) -> list[Score]:
        """As `score`, with each extra attribute in turn, on `most` rows or all."""
        asked, truth, positions = self._scaled[:most], self._truth[:most], self._positions[:most]
        guesses = self._sample.guess_with_each(asked, truth, columns, extras, positions)
        return [Score(outcomes_of(truth, each, each)) for each in guesses]

    def judge(self, reduct: Columns) -> Score:
        """Where luck could flatter the choice, each row is predicted by one made without it."""
        guesses, by_all, objects = self._guess(reduct), self._guess(self._every), self._objects
        table = objects.values, objects.labels, objects.rows
        score = self._scored(guesses, by_all, 0.0)
        if self._kind == "runs" and drifts(*table, reduct):
            score = replace(score, slid=self.slid(reduct, self._blocks.gap, score))
        if not (self._least_folds and self._may_be_flattered(score, reduct)):
            return score
        slid = score.slid and self.slid(reduct, self._blocks.gap)  # a fair score may be lower
        folds, fair = self._folds(), score
        for done, fold in enumerate(np.unique(folds[self._asked])):
            loss = score.accuracy - fair.accuracy  # only the folds that are done add to it
            if done >= self._least_folds and loss < FLATTERY / 2 * done / FOLDS:
                break
            part = np.flatnonzero(folds[self._asked] == fold)
            chosen = replace(objects, rows=objects.rows[folds != fold]).choice()
            guesses[part] = self._guess(chosen, part)
            fair = self._scored(guesses, by_all, slid)
        is_close = score.accuracy - fair.accuracy < FLATTERY
        self.is_cleared = bool(is_close and fair.finding == "no_doubt")
        # Other sets that do better are no credit to this one.
        return min(score, fair, key=lambda one: one.accuracy)

    def _sample_of(self, rows: Ints, columns: Columns | None = None) -> KnnSample:
        """The voters, with the values of the rows that stand in their places."""
        objects, voters = self._objects, self._voters
        return KnnSample(
            bounds_of(objects.values, rows[voters], columns),
            self._classes[voters],
            objects.nominal if columns is None else objects.nominal[np.array(columns)],
            np.random.default_rng(0),
            self._blocks.positions(voters),
        )

    def _guess(self, columns: Columns, part: Ints | slice = slice(None)) -> Ints:
        asked, truth, positions = self._scaled[part], self._truth[part], self._positions[part]
        return self._sample.guess(asked, truth, columns, positions)

    def slid(self, reduct: Columns, gap: int, true: Score | None = None) -> float:
        """What wrong labels score that come and go as these do: the true ones, slid along.

        It stops once they would not match the `true` score even if every other slide equalled it.
        """
        accuracies = []
        for slide in SLIDES:
            rows = np.roll(self._objects.rows, round(slide * gap))
            sample = self._sample_of(rows, reduct)
            asked = sample.scaled(bounds_of(self._objects.values, rows[self._asked], reduct))
            guesses = sample.guess(asked, self._truth, range(len(reduct)), self._positions)
            accuracies.append(Score(outcomes_of(self._truth, guesses, guesses)).accuracy)
            if true is not None and true.accuracy > true.matched_above:
                shortfall = (len(accuracies) * true.accuracy - sum(accuracies)) / len(SLIDES)
                if true.accuracy - shortfall <= true.matched_above:
                    break
        return float(np.mean(accuracies))

    def _scored(self, guesses: Ints, by_all: Ints, slid: float) -> Score:
        outcomes, tested = outcomes_of(self._truth, guesses, by_all), guesses != NO_GUESS
        untested = np.union1d(np.flatnonzero(self._blocks.lone), self._truth)
        untested = np.setdiff1d(untested, outcomes[:, 0])
        score = Score(outcomes, self._kind, slid, untested=untested.tolist())
        if self._kind == "rows" or not len(outcomes):
            return score
        asked = self._asked[tested]
        return score.in_blocks(self._blocks.stretches()[asked], self._runs()[asked])

    def _runs(self) -> Ints:
        """Each row's run of a class within its block."""
        block = self._blocks.block
        order = np.argsort(block, kind="stable")
        changes = (np.diff(block[order]) != 0) | (np.diff(self._classes[order]) != 0)
        runs = np.zeros(len(block), np.int64)
        runs[order[1:]] = changes.cumsum()
        return runs

    def _may_be_flattered(self, score: Score, reduct: Columns) -> bool:
        lift = score.accuracy - score.chance
        if score.classes < 2 or lift <= 0 or score.finding == "cannot_show":
            return False
        if len(self._classes) < FEWEST_FOR_GUESS:
            return False
        flattery = self._flattery(score, reduct)
        if self._objects.settings.alpha == AUTO:
            return flattery > FLATTERY
        # An exact reduct was not chosen to predict, so only luck that could be all of it counts.
        # Where the alarm is raised already, a lower figure is not worth a slow choice.
        is_settled = score.finding == "chance" and len(self._classes) >= LONG_TABLE
        return not is_settled and flattery > max(2 * FLATTERY, lift)

    def _flattery(self, score: Score, reduct: Columns) -> float:
        """About how far the luckiest of all sets of this size would score above its worth."""
        width, size = len(self._objects.attributes), len(reduct)
        log_sets = lgamma(width + 1) - lgamma(size + 1) - lgamma(width - size + 1)
        rows = score.classes**2 / (1 / np.bincount(self._classes)[score.counts.nonzero()]).sum()
        right = (score.accuracy * rows + 1) / (rows + 2)
        error = max(sqrt(right * (1 - right) / rows), score.spread, score.doubt)
        return error * sqrt(2 * max(log_sets, 0))

    def _folds(self) -> Ints:
        """Each row's. Stretches are dealt out class by class, so that no fold has all of one."""
        stretches = self._blocks.stretches()
        order = np.argsort(self._classes[np.unique(stretches, return_index=True)[1]], kind="stable")
        return np.asarray(np.argsort(order) % FOLDS)[stretches]


def cross_validate(
    objects: Objects, reduct: Columns, effort: Effort = WHOLE_TABLE
) -> tuple[HoldOut | None, Score]:
    """Hold out what the table calls for. Without a reduct or two classes there is no test."""
    rows = thinned(objects.rows, LOOKED_AT * effort.sample_size, np.random.default_rng(0))
    some, classes, every = replace(objects, rows=rows), objects.labels[rows], objects.attributes
    if not len(reduct) or np.count_nonzero(np.bincount(classes)) < 2:
        return None, Score()

    def judged(blocks: Blocks, kind: HeldOut, every: Columns) -> tuple[HoldOut, Score]:
        test = HoldOut(some, blocks, kind, effort, every)
        return test, test.judge(reduct)

    if (groups := some.groups()) is not None:
        return judged(blocks_of_groups(classes, groups), "groups", every)
    single = Blocks(np.arange(len(rows)), 0, np.bincount(classes) == 1)
    if not objects.in_time_order(reduct):
        return judged(single, "rows", every)
    runs = blocks_of_runs(classes)
    if objects.are_discrete(reduct):
        # A list of cases is often in order too. It is no clock if wrong labels do far worse.
        test, score = judged(single, "rows", every)
        if 1 - score.accuracy < (1 - test.slid(reduct, runs.gap)) * NO_CLOCK:
            return test, score
    test, score = judged(runs, "runs", every)
    if score.finding != "cannot_show" and not score.untested:
        return test, score
    # Too few runs. But values that soon forget cannot tell one part of a run from another.
    lengths = np.bincount(runs.block)
    span = max(1, int(lengths @ lengths / len(rows)) // SPANS_PER_RUN)
    table = objects.values, objects.labels, rows
    if drifting_slowly(*table, reduct, span).any():
        return test, score
    steady = np.union1d(every[~drifting_slowly(*table, every, span)], reduct)
    return judged(replace(single, gap=span), "blocks", steady)
