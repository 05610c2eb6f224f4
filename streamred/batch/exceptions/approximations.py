"""The upper approximations of the classes, beyond their own members."""

from collections.abc import Iterator

import numpy as np

from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Bools, Ints


def outsiders(boundary: DecisionTable) -> Iterator[tuple[int, Ints]]:
    """For each label, the rows with another label that are similar to one of its own.

    Both rows of such a pair are in the boundary, so no other row is needed. To count each row's
    neighbours by class would visit every similar pair. Instead the classes are halved, and a row
    is asked about a half only if it has a neighbour among both.
    """
    labels = boundary.labels
    waiting = [(np.unique(labels), np.arange(len(labels)))] if len(labels) else []
    while waiting:
        classes, rows = waiting.pop()  # the members of the classes, and the rows similar to one
        if len(classes) == 1:
            yield int(classes[0]), rows[labels[rows] != classes[0]]
            continue
        for half in np.array_split(classes, 2):
            inside = np.isin(labels[rows], half)
            waiting.append((half, rows[inside | _is_confused(boundary.take(rows), inside)]))


def _is_confused(table: DecisionTable, inside: Bools) -> Bools:
    """Which rows are similar to one on the other side."""
    sides = DecisionTable(table.lo, table.hi, inside.astype(np.int32), table.relation, table.alpha)
    return ~sides.positive
