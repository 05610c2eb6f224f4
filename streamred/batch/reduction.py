"""A reduct of a whole table, in the user's names."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.algorithms.searches import Action
from streamred.batch.algorithms.substitutes import substitutes
from streamred.batch.dataset import Dataset
from streamred.engine.evaluation.evidence import Verdict, held_out
from streamred.model.results import Evidence


@dataclass(frozen=True)
class Round:
    action: Action
    attributes: list[str]
    objects: int  # seen so far; fewer than all only for siar and giar
    positive: int  # after the round
    score: float  # the algorithm's measure after the round
    significances: dict[str, float]  # of every candidate, before the round


@dataclass(frozen=True)
class Replacement:
    options: list[list[str]]  # any one will do; none if nothing can, an empty one if none is needed
    kept_without: float
    kept_at_best: float


@dataclass(frozen=True)
class Optimality:
    cost: float
    bound: float  # no reduct costs less
    proven: bool


class Reduction:
    """The reduct is found at once. What costs more time is worked out when first read."""

    def __init__(self, data: Dataset, algorithm: Algorithm) -> None:
        self._data, self._algorithm = data, algorithm
        self._solution = solution = algorithm.solve(data)
        self.algorithm, self.measure = algorithm.name, algorithm.measure.name
        self.reduct = data.named(solution.reduct)
        self.status = data.status(solution.positive)
        self.objects, self.positive, self.kept = len(data.table), solution.positive, solution.kept
        self.dependency = self.positive / self.objects
        self.witnesses = data.witnesses(solution.witnesses)
        self.attributes, self.settings = data.names, data.settings
        self.layout, self.rejections = data.source.layout, data.source.rejections
        proof = solution.proof
        self.optimality = Optimality(proof.cost, proof.bound, proof.proven) if proof else None

    def __repr__(self) -> str:
        shown = "reduct", "status", "algorithm", "objects", "positive"
        return f"Reduction({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @cached_property
    def core(self) -> list[str]:
        """The attributes that every reduct has, for the same measure and settings."""
        data = self._data
        return data.named(sorted([*data.keep, *self._algorithm.search(data).core()]))

    @cached_property
    def trace(self) -> list[Round]:
        """The rounds. auto and smallest have none, so theirs add the reduct's best first."""
        data, steps = self._data, self._solution.steps
        if steps is None:
            steps = self._algorithm.search(data).add_best(self._solution.reduct).steps
        return [
            Round(
                step.action,
                data.named(step.attributes),
                step.objects,
                step.positive,
                step.score,
                {data.names[column]: gain for column, gain in step.significances.items()},
            )
            for step in steps
        ]

    @cached_property
    def substitutes(self) -> dict[str, Replacement]:
        """What would restore the positive region if an attribute of the reduct were lost."""
        data = self._data
        found = substitutes(data.table, self._solution.reduct, data.costs, data.scale.tolerance)
        return {
            data.names[column]: Replacement(
                [data.named(option) for option in one.options], one.kept_without, one.kept_at_best
            )
            for column, one in found.items()
        }

    @property
    def evidence(self) -> Evidence | None:
        """How well the reduct predicts rows that were held out."""
        return self._verdict.evidence

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the reduct."""
        return self._verdict.warnings

    @cached_property
    def _verdict(self) -> Verdict:
        table = self._data.table
        return held_out(*table.intervals, table.labels, self._solution.reduct, self.attributes)

    def as_dict(
        self, *, core: bool = False, trace: bool = False, substitutes: bool = False
    ) -> dict[str, Any]:
        """What `streamred reduce --json` prints."""
        plain = "reduct status algorithm objects positive dependency kept witnesses"
        result = {name: getattr(self, name) for name in plain.split()}
        result["evidence"] = self.evidence and asdict(self.evidence)
        result["warnings"] = self.warnings
        if self.optimality:
            result["optimality"] = asdict(self.optimality)
        if core:
            result["core"] = self.core
        if trace:
            result["trace"] = [asdict(step) for step in self.trace]
        if substitutes:
            result["substitutes"] = {name: asdict(one) for name, one in self.substitutes.items()}
        return result | self._data.reading()
