"""The pipeline's last stage: raw readings and spans of labels become objects."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.reducer import Reducer
from streamred.engine.state import State
from streamred.model.arrays import Floats
from streamred.model.group import Group
from streamred.model.settings.readings import Span
from streamred.model.settings.reduct import MAX_CLASSES
from streamred.readings import aggregator
from streamred.readings.aggregator import Aggregator, Counts
from streamred.service.tables.interfaces import Input, InputFormat

log = logging.getLogger(__name__)


class Aggregation:
    """Where the input is objects already, it passes them on and holds nothing."""

    def __init__(self, reducer: Reducer, form: InputFormat) -> None:
        self._reducer = reducer
        self._windows = Aggregator(form.readings, form.labels, reducer) if form.readings else None

    @property
    def due_at(self) -> float:
        """The real time from which even an empty group would change the table."""
        return self._windows.due_at if self._windows else inf

    @property
    def nbytes(self) -> int:
        return self._windows.nbytes if self._windows else 0

    def counts(self) -> Counts | None:
        return self._windows.counts() if self._windows else None

    def spans(self) -> list[Span]:
        return self._windows.spans() if self._windows else []

    def category_codes(self) -> Floats:
        return self._windows.category_codes() if self._windows else np.empty(0)

    def key_texts(self, readings: Group) -> dict[float, str]:
        return self._windows.key_texts(readings) if self._windows else {}

    def process(self, group: Input) -> tuple[Input, Group]:
        """The group with any further rejections, and the objects that the reducer is to apply."""
        if (windows := self._windows) is None:
            return group, group.objects
        if excess := windows.excess_spans(group.spans):
            limit = f"the table holds the limit of {aggregator.MAX_SPANS:,} spans"
            rows = np.isin(np.arange(len(group.spans)), excess)
            group = group.reject(rows, "too_many_spans", f"{limit}. Set a `window`.")
        if (strangers := windows.excess_keys(group.objects)) is not None:
            group = group.reject(
                strangers,
                "too_many_keys",
                f"its key is new, and the table holds the limit of {aggregator.MAX_KEYS:,}. "
                "Check that `readings.by` names the machine, not an id or a measurement.",
            )
        objects = windows.process(group.objects, group.spans, group.read_at, final=group.is_last)
        return group, self._within_class_limit(objects)

    def reconfigure(self, form: InputFormat) -> None:
        """After the reducer has its new settings."""
        if self._windows and form.readings:
            self._windows.reconfigure(form.readings, form.labels)

    def state(self) -> State | None:
        return State(*self._windows.state()) if self._windows else None

    def restore(self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        if self._windows is None:
            raise RuntimeError("The state has windows of readings, and its settings have none.")
        self._windows.restore(meta, arrays)

    def _within_class_limit(self, objects: Group) -> Group:
        """A window has no message to reject. It is deleted, or it might keep an outdated class."""
        if objects.deleted is None or (rows := self._reducer.excess_classes(objects)) is None:
            return objects
        details = {"windows": int(rows.sum()), "limit": MAX_CLASSES}
        log.warning("windows left out, since their classes are too many", extra=details)
        return replace(objects, deleted=objects.deleted | rows)
