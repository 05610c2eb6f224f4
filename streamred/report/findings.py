"""Everything that the page shows, worked out and in the user's names."""

from dataclasses import asdict, dataclass
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.covers.table import sampled_rows
from streamred.batch.dataset import Dataset, Value
from streamred.batch.reduction import Reduction
from streamred.model.results import ObjectName

RANKING_ROWS = 8000  # enough to put a reduct's attributes in order
WITNESS_ROWS = 12  # attributes drawn for one pair; the page would else grow with their square


@dataclass(frozen=True)
class Gain:
    """One more attribute, and how it does together with those before it."""

    attribute: str
    kept: float  # of the positive region
    accuracy: float | None


@dataclass(frozen=True)
class Witness:
    objects: list[tuple[ObjectName, str]]  # each one's name and class
    values: dict[str, tuple[Value, Value]]  # first the attribute that tells them apart


@dataclass(frozen=True)
class Findings:
    data: Dataset
    found: Reduction
    gains: list[Gain]
    witnesses: dict[str, Witness]

    def as_dict(self) -> dict[str, Any]:
        """What `streamred report --json` prints."""
        return {
            **self.found.as_dict(substitutes=True),
            "alpha": self.found.scale.alpha,
            "spare": self.found.spare,
            "gains": [asdict(gain) for gain in self.gains],
        }


def investigate(data: Dataset) -> Findings:
    found = Reduction(data, Algorithm())
    witnesses = {data.names[column]: _witness(data, found, column) for column in found.witness_rows}
    return Findings(data, found, _gains(found), witnesses)


def _gains(found: Reduction) -> list[Gain]:
    data, exam, order = found.scaled, found.examination, _best_first(found)
    cover, gains = data.table.cover(), []
    for count, column in enumerate(order, 1):
        cover, accuracy = cover.refine([column]), None
        if exam.audition:
            accuracy = exam.accuracy_after(exam.audition.loss(exam.numbered(order[:count])))
        gains.append(Gain(data.names[column], data.table.kept(cover), accuracy))
    return gains


def _best_first(found: Reduction) -> list[int]:
    """Kept attributes, then the best next one, by what the reduct was chosen for."""
    data, exam = found.scaled, found.examination
    reduct, order = data.columns(found.reduct, "reduct"), list(data.keep)
    sample = data.table.take(sampled_rows(len(data.table), RANKING_ROWS))
    while candidates := [column for column in reduct if column not in order]:
        if found.is_fitted and exam.audition:
            losses = [exam.audition.loss(exam.numbered([*order, a])) for a in candidates]
        else:
            losses = sample.cover(order).scores(POSITIVE_REGION, candidates).tolist()
        order.append(candidates[losses.index(min(losses))])
    return order


def _witness(data: Dataset, found: Reduction, column: int) -> Witness:
    """With the values as they were read, which a fitted radius would make hard to recognise."""
    first, second = rows = found.witness_rows[column]
    others = [other for other in data.columns(found.reduct, "reduct") if other != column]
    values = {
        data.names[shown]: (data.value(first, shown), data.value(second, shown))
        for shown in [column, *others][:WITNESS_ROWS]
    }
    return Witness([(data.object_name(row), data.class_of(row)) for row in rows], values)
