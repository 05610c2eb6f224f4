"""What to use if an attribute of the reduct fails, and what that would cost.

The substitutes come from `algorithms/substitutes.py` or the engine, and are put to the test here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamred.batch.algorithms.substitutes import Substitutes, substitutes
from streamred.batch.dataset import Dataset
from streamred.batch.examination import Examination
from streamred.engine.evaluation.stand_ins import StandIn
from streamred.model.results import Extended
from streamred.model.verdicts import Substitute


@dataclass(frozen=True)
class Replacement(Extended):
    options: list[list[str]]  # any one will do; none if nothing can, an empty one if none is needed
    kept_without: float
    kept_at_best: float
    evidence: list[Substitute] = field(default_factory=list)  # of each option, if the data has any
    refused: Substitute | None = None  # where all were poor, the least so


@dataclass(frozen=True)
class Replacer:
    data: Dataset  # at the reduct's scale
    reduct: Sequence[int]
    exam: Examination

    def restoring(self) -> dict[str, Replacement]:
        """Of an exact reduct: the sets that restore the positive region, unless they are poor."""
        data, exam, found = self.data, self.exam, {}
        restorers = substitutes(data.table, self.reduct, data.costs, data.scale.tolerance)
        for failed, one in restorers.items():
            [column], tried = exam.numbered([failed]), []
            if exam.audition:
                tried = [exam.audition.measure(column, exam.numbered(o)) for o in one.options]
            found[data.names[failed]] = self._replacement(one, tried)
        return found

    def predicting(self) -> dict[str, Replacement]:
        """At a fitted scale many sets restore the positive region, so only prediction counts."""
        table, exam, found = self.data.table, self.exam, {}
        spares = sorted(set(table.attributes) - set(self.reduct))
        for failed in self.reduct:
            rest = table.cover(a for a in self.reduct if a != failed)
            one = Substitutes([], table.kept(rest), table.kept(rest.refine(spares)))
            [column], tried = exam.numbered([failed]), []
            if exam.audition and not exam.is_doubted:
                tried = exam.audition.search(column, exam.numbered(spares))
            found[self.data.names[failed]] = self._replacement(one, tried)
        return found

    def _replacement(self, one: Substitutes, tried: list[StandIn]) -> Replacement:
        kept = one.kept_without, one.kept_at_best
        if not tried:
            return Replacement([self.data.named(option) for option in one.options], *kept)
        good, refused = self.exam.substitutes(tried)
        return Replacement([option.attributes for option in good], *kept, good, refused)
