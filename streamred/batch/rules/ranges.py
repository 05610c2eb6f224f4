"""The default rules: nearly certain ones, on ranges and sets of categories."""

from collections.abc import Callable

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.rules.certain import CertainRules
from streamred.batch.rules.conditions import Test
from streamred.batch.rules.learning.covering import MAX_RULES, learn
from streamred.batch.rules.learning.features import features_of, sample_of
from streamred.batch.rules.reading import Reading
from streamred.batch.rules.rule import Rule, conditions_of
from streamred.batch.rules.ruleset import FoundRules, classes_of, commonest_first, values_of
from streamred.batch.rules.voting import Voter, matching
from streamred.model.arrays import Bools

LEARNING_ROWS = 200_000  # of a longer table, a sample. Support and confidence count every row


class RangeRules(FoundRules):
    def __init__(
        self,
        data: Dataset,
        reading: Reading,
        most: int | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        values, labels, classes = values_of(data.source), data.table.labels, classes_of(data)
        rows = sample_of(labels, LEARNING_ROWS)
        sample = values.only(_usable(data))
        sample = sample if len(rows) == len(labels) else sample[rows]
        categories = data.source.layout.schema.categories
        features = features_of(sample, labels[rows], categories, data.source.texts)
        found = learn(features, labels[rows], data.settings.keep, most or MAX_RULES, on_progress)
        votes: list[tuple[list[Test], int, float]] = [(f.tests, f.label, f.weight) for f in found]

        rules, covered = [], np.zeros(len(labels), bool)
        for tests, label, weight in votes or [([], int(np.bincount(labels).argmax()), 1.0)]:
            matches = matching(tests, values)
            covered[right := matches[labels[matches] == label]] = True
            example, confidence = data.object_name(right[0]), len(right) / len(matches)
            said = conditions_of(tests), classes[label], len(matches), example
            rules.append(Rule(*said, confidence, round(weight, 2), tuple(tests)))
        rules.sort(key=lambda rule: -rule.support * rule.confidence)
        spreads = values.spreads(test for rule in rules for test in rule.tests)
        super().__init__(Voter(rules, commonest_first(data), spreads, certain=False), reading)
        self._data, self.objects, self.decided = data, len(labels), int(covered.sum())
        self.reduct = [a for a in data.names if a in self.tested or a in data.settings.keep]
        self.status = data.status(len(found))

    def to_csv(self, *, core_values: bool = False) -> str:
        """The table of `core_values` is that of the certain rules, as with the command."""
        if not core_values:
            return super().to_csv()
        exact = Algorithm.for_rules(None, bool(self._data.settings.cost), None)
        return CertainRules(self._data, self.reading, exact).to_csv(core_values=True)

    def _core_marks(self) -> Bools:
        """Without such a value, no rule gives the object its class."""
        data, values = self._data, values_of(self._data.source)
        labels = {name: label for label, name in enumerate(classes_of(data))}
        cores, covered = np.ones((len(self.reduct), len(values)), bool), np.zeros(len(values), bool)
        for rule in self.rules:
            rows = matching(rule.tests, values)
            covered[rows := rows[data.table.labels[rows] == labels[rule.decision]]] = True
            needed = {t.attribute for t in rule.tests if not getattr(t, "or_missing", False)}
            for name, column in zip(self.reduct, cores, strict=True):
                if name not in needed:
                    column[rows] = False
        return (cores & covered).T


def _usable(data: Dataset) -> list[str]:
    """Every attribute, since rules on the default reduct alone are less accurate."""
    if data.settings.size is None and not data.settings.cost:
        return data.names
    return data.named(Algorithm().solve(data).reduct)
