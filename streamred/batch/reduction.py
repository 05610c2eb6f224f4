"""A reduct of a whole table, in the user's names."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.algorithms.searches import Action
from streamred.batch.dataset import Dataset
from streamred.batch.examination import Examination
from streamred.batch.replacements import Replacement as Replacement  # stored pickles look here
from streamred.batch.replacements import Replacer
from streamred.engine.evaluation.evidence import Verdict
from streamred.model.results import Evidence, Scale
from streamred.model.settings.whole import Cuts


@dataclass(frozen=True)
class Round:
    action: Action
    attributes: list[str]
    objects: int  # seen so far; fewer than all only for siar and giar
    positive: int  # after the round
    score: float  # the algorithm's measure after the round
    significances: dict[str, float]  # of every candidate, before the round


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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what is only a means to the answers, and is made again if needed."""
        means = "scaled", "examination"
        return {name: value for name, value in vars(self).items() if name not in means}

    @property
    def scale(self) -> Scale:
        """The settings under which it is a reduct."""
        return self._solution.scale or self._data.scale

    @property
    def cuts(self) -> Cuts:
        """Where numbers were cut into ranges, if they were."""
        return self._data.cuts

    @property
    def resolution(self) -> dict[str, float]:
        """Under a fitted scale, how far apart two values of a measurement still count as one."""
        return self._solution.resolution

    @property
    def scores(self) -> dict[str, float]:
        """How much each attribute helps to predict, where they were chosen for that."""
        return self._solution.scores

    @property
    def is_fitted(self) -> bool:
        """Whether the scale was fitted to the reduct. If not, the reduct is an exact one."""
        return self.scale != self._data.scale

    @property
    def spare(self) -> list[str]:
        """The attributes that are not in the reduct."""
        return [name for name in self.attributes if name not in self.reduct]

    @property
    def witness_rows(self) -> dict[int, tuple[int, int]]:
        """`witnesses`, in the numbers of the table's columns and rows."""
        return self._solution.witnesses

    @cached_property
    def scaled(self) -> Dataset:
        """The table at the reduct's scale."""
        return self._data.at(self.scale) if self.is_fitted else self._data

    @cached_property
    def core(self) -> list[str]:
        """The attributes that every reduct has, for the same measure and scale."""
        data = self.scaled
        return data.named(sorted([*data.keep, *self._algorithm.search(data).core()]))

    @cached_property
    def trace(self) -> list[Round]:
        """The rounds. auto and smallest have none, so theirs add the reduct's best first."""
        data, steps = self.scaled, self._solution.steps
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
        """What would serve in place of each attribute of the reduct. None is a poor one."""
        replacer = Replacer(self.scaled, self._solution.reduct, self.examination)
        return replacer.predicting() if self.is_fitted else replacer.restoring()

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
        return self.examination.verdict

    @cached_property
    def examination(self) -> Examination:
        data = self._data
        stated = data if self._algorithm.fits_scale(data) else data.at(data.scale)
        return Examination(stated, self._solution.reduct)

    def as_dict(
        self, *, core: bool = False, trace: bool = False, substitutes: bool = False
    ) -> dict[str, Any]:
        """What `streamred reduce --json` prints."""
        plain = "reduct status algorithm objects positive dependency kept witnesses"
        result = {name: getattr(self, name) for name in plain.split()}
        result["scale"], result["resolution"] = asdict(self.scale), self.resolution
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
