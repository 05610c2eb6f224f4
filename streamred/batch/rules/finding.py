"""Which kind of rules the options ask for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.rules.certain import CertainRules
from streamred.batch.rules.learning.covering import MAX_RULES
from streamred.batch.rules.ranges import RangeRules
from streamred.batch.rules.reading import Reading
from streamred.batch.rules.ruleset import FoundRules
from streamred.model.errors import UsageError
from streamred.model.settings.reduct import AUTO, Settings

FEWEST_OBJECTS = 10  # a smaller table is a worked example, with nothing to generalise from
# The settings that say when values are similar, which only certain rules ask, with their defaults.
SIMILARITY: dict[str, Any] = {
    "alpha": AUTO,
    "relation": Settings.relation,
    "tolerance": None,
    "widen": None,
    "radius": {},
}


@dataclass(frozen=True)
class Method:
    """Read the table for `algorithm`, and then call `find`."""

    algorithm: Algorithm
    certain: bool
    max_rules: int | None

    @classmethod
    def of(
        cls,
        stated: Mapping[str, Any],
        algorithm: str | None,
        time_limit: float | None,
        max_rules: int | None,
        *,
        core_values: bool = False,
    ) -> "Method":
        """`stated` has the table's settings, where None is unset."""
        causes = [name for name, usual in SIMILARITY.items() if _differs(stated.get(name), usual)]
        causes += ["algorithm"] * (algorithm is not None) + ["core values"] * core_values
        if max_rules is not None:
            if not isinstance(max_rules, Integral) or not 1 <= int(max_rules) <= MAX_RULES:
                raise UsageError(f"max rules: {max_rules!r} will not do. Use 1 to {MAX_RULES:,}.")
            if causes:
                raise UsageError(
                    f"max rules: with {causes[0]} the rules are certain ones, which must decide "
                    "every object that they can. Leave out one of the two."
                )
        if not causes:
            return cls(Algorithm(time_limit=time_limit), False, max_rules)
        return cls(Algorithm.for_rules(algorithm, bool(stated.get("cost")), time_limit), True, None)

    def find(
        self,
        data: Dataset,
        stated: Mapping[str, Any],
        on_progress: Callable[[int, int], None] | None = None,
    ) -> FoundRules:
        reading = Reading.of(data, stated)
        if self.certain:
            return CertainRules(data, reading, self.algorithm, on_progress)
        if len(data.table) < FEWEST_OBJECTS and not (self.max_rules or data.settings.size):
            exact = Algorithm.for_rules(None, bool(data.settings.cost), None)
            return replace(self, algorithm=exact, certain=True).find(data, stated, on_progress)
        return RangeRules(data, reading, self.max_rules, on_progress)


def _differs(value: Any, usual: Any) -> bool:
    if hasattr(value, "items"):  # a pandas Series has no truth value
        return len(value) > 0
    return value is not None and bool(value != usual)
