"""Everything that the page shows, worked out and in the user's names."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm, Solution
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.covers.table import sampled_rows
from streamred.batch.dataset import Dataset, Value
from streamred.engine.evaluation.evidence import Verdict, held_out
from streamred.model.results import ObjectName, Status
from streamred.report.sweep import SAMPLE, Recommendation, Trial, recommend, sweep

WITNESS_ROWS = 12  # attributes drawn for one pair; the page would else grow with their square


@dataclass(frozen=True)
class Gain:
    """One more attribute, and what it and those before it keep of the positive region."""

    attribute: str
    kept: float


@dataclass(frozen=True)
class Comparison:
    attribute: str
    values: tuple[Value, Value]


@dataclass(frozen=True)
class Witness:
    objects: list[tuple[ObjectName, str]]  # each one's name and class
    apart: Comparison
    similar: list[Comparison]


@dataclass(frozen=True)
class Findings:
    data: Dataset
    trials: list[Trial]
    recommendation: Recommendation
    solution: Solution
    status: Status
    verdict: Verdict
    gains: list[Gain]
    witnesses: list[Witness]

    def as_dict(self) -> dict[str, Any]:
        """What `streamred report --json` prints."""
        return {
            "recommended": asdict(self.recommendation),
            "trials": [asdict(trial) for trial in self.trials],
            "alpha": self.data.scale.alpha,
            "reduct": self.data.named(self.solution.reduct),
            "status": self.status,
            "gains": [asdict(gain) for gain in self.gains],
            **asdict(self.verdict),
            **self.data.reading(),
        }


def investigate(
    data: Dataset, *, choose_alpha: bool, advance: Callable[[int], None] = lambda trials: None
) -> Findings:
    """Try each α, and then look closely at the recommended one, or else at the table's own."""
    trials = []
    for trial in sweep(data.source.group, data.settings):
        trials.append(trial)
        advance(len(trials))
    recommendation = recommend(trials, data.scale.alpha)
    if choose_alpha:
        data = replace(data, settings=replace(data.settings, alpha=recommendation.alpha))
    solution = Algorithm().solve(data)
    return Findings(
        data,
        sorted(trials, key=lambda trial: trial.alpha),
        recommendation,
        solution,
        data.status(solution.positive),
        held_out(*data.table.intervals, data.table.labels, solution.reduct, data.names),
        _gains(data, solution.reduct),
        [_witness(data, solution, column) for column in solution.witnesses],
    )


def _gains(data: Dataset, reduct: list[int]) -> list[Gain]:
    """Kept attributes first, then the best next one. A sample ranks them; all objects count."""
    table, gains = data.table, []
    ranking = table.take(sampled_rows(len(table), SAMPLE)).cover(data.keep)
    order = list(data.keep)
    while candidates := [column for column in reduct if column not in order]:
        order.append(candidates[ranking.scores(POSITIVE_REGION, candidates).argmin()])
        ranking = ranking.refine(order[-1:])
    cover = table.cover()
    for column in order:
        cover = cover.refine([column])
        gains.append(Gain(data.names[column], table.kept(cover)))
    return gains


def _witness(data: Dataset, solution: Solution, column: int) -> Witness:
    first, second = rows = solution.witnesses[column]
    others = [other for other in solution.reduct if other != column]
    apart, *similar = (
        Comparison(data.names[shown], (data.value(first, shown), data.value(second, shown)))
        for shown in [column, *others][:WITNESS_ROWS]
    )
    return Witness([(data.object_name(row), data.class_of(row)) for row in rows], apart, similar)
