"""A table's reduct at each of several α, and the α to recommend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamred.batch.covers.table import sampled_rows
from streamred.engine.evaluation.evidence import RECENT, WHOLE_TABLE, score
from streamred.engine.evaluation.nearest import KnnSample, balanced_sample
from streamred.engine.reducer import Reducer
from streamred.model.arrays import Ints
from streamred.model.group import Group
from streamred.model.results import Evidence, Summary
from streamred.model.settings import Settings

ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SAMPLE = 8000  # objects; each α takes several reducts, and `init` should answer in seconds
FOLDS = 4  # of the cross-validation
ATTRIBUTE_PRICE = 0.005  # the accuracy that one more attribute has to earn
ENOUGH_POSITIVE = 0.9  # of the highest dependency; below it a reduct speaks for too few objects


@dataclass(frozen=True)
class Trial:
    alpha: float
    dependency: float
    size: int
    evidence: Evidence | None  # on objects that had no part in choosing the reduct
    at_chance: bool


@dataclass(frozen=True)
class Recommendation:
    alpha: float
    reason: str


def recommend_alpha(group: Group, settings: Settings) -> Recommendation:
    """The α that suits these objects, judged on a sample of them."""
    trials: list[Trial] = []
    for trial in sweep(group, settings):
        if trials and trial.dependency < ENOUGH_POSITIVE * trials[0].dependency:
            break  # a looser α can only lower the dependency further
        trials.append(trial)
    return recommend(trials, settings.stated_scale().alpha)


def recommend(trials: Sequence[Trial], default: float) -> Recommendation:
    """The α whose reduct predicts best, once each of its attributes is paid for."""
    if not trials:
        reason = "No attribute has a width, so values are similar only when equal, whatever α is."
        return Recommendation(default, reason)
    enough = ENOUGH_POSITIVE * max(trial.dependency for trial in trials)
    scored = {t: t.evidence for t in trials if t.evidence and t.dependency >= enough}
    if not scored:
        return Recommendation(default, "No α gave a reduct that could be tested on unseen objects.")
    if all(trial.at_chance for trial in scored):
        return Recommendation(default, "At no α did the reduct predict better than chance.")
    chosen = max(
        scored,
        key=lambda t: (scored[t].accuracy - ATTRIBUTE_PRICE * t.size, -abs(t.alpha - default)),
    )
    return Recommendation(
        chosen.alpha,
        "Its reduct predicts best for its size: "
        f"{scored[chosen].accuracy:.0%} right on unseen objects, against "
        f"{scored[chosen].chance:.0%} by chance, at a dependency of {chosen.dependency:.0%}.",
    )


def sweep(group: Group, settings: Settings) -> Iterator[Trial]:
    """A trial for each α, the strictest first; none if α cannot matter."""
    group = group[sampled_rows(len(group), SAMPLE)]
    active = [a for a, name in enumerate(settings.attributes) if name not in settings.exclude]
    if not (group.lo < group.hi)[:, active].any() and not any(settings.radius.values()):
        return
    labels = np.unique(group.classes.astype(str), return_inverse=True)[1]
    lo, hi = np.asarray(group.lo, np.float64), np.asarray(group.hi, np.float64)
    objects = Group(lo, hi, labels)
    folds = [_Fold(objects, rows, active) for rows in _held_out_rows(labels)]
    for alpha in ALPHAS if settings.relation == "dominance" else ALPHAS[::-1]:
        tried = replace(settings, alpha=alpha, window=None, upsert=False)
        summary = _reduce(objects, tried)
        outcomes = [np.empty((0, 3), np.int64), *(fold.outcomes(tried) for fold in folds)]
        yield Trial(alpha, summary.dependency, len(summary.reduct), *score(np.vstack(outcomes)))


def _held_out_rows(labels: Ints) -> list[Ints]:
    """Each quarter of a small table in turn; of a large one, a quarter is enough."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    count = min(FOLDS, SAMPLE // len(labels)) if len(labels) >= FOLDS else 0
    return [by_class[fold::FOLDS] for fold in range(count)]


class _Fold:
    """Some objects set aside, to be predicted by a reduct of the others."""

    def __init__(self, objects: Group, held_out: Ints, attributes: list[int]) -> None:
        random, self._objects = np.random.default_rng(0), objects
        self._values, labels = (objects.lo, objects.hi), objects.classes
        self._others = np.setdiff1d(np.arange(len(objects)), held_out)
        self._asked = balanced_sample(labels, held_out, RECENT, random)
        size = WHOLE_TABLE.sample_size
        self._neighbours = KnnSample(self._values, labels, self._others, attributes, size, random)

    def outcomes(self, settings: Settings) -> Ints:
        reduct = _reduce(self._objects[self._others], settings).reduct
        columns = [settings.attributes.index(name) for name in reduct]
        asked = self._asked if columns else self._asked[:0]
        return self._neighbours.vote(self._values, self._objects.classes, asked, columns)


def _reduce(objects: Group, settings: Settings) -> Summary:
    reducer = Reducer.from_settings(settings)
    reducer.apply(objects)
    reducer.trim()
    return reducer.summary()
