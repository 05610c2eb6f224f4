"""A stream of raw readings in Python: the daemon's windows and labels, without the daemon."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from streamred.engine import intake
from streamred.engine.reducer import Reducer
from streamred.formats.files.logs import read_log
from streamred.formats.files.opening import read_table
from streamred.formats.terms import in_python, worded
from streamred.model.decoded import Rejection, Rejections, skipped
from streamred.model.errors import DataError, UsageError, placed
from streamred.model.group import Group
from streamred.model.results import Change, Summary
from streamred.model.settings.declarations import refuse_unknown, settings_of, with_keywords
from streamred.model.settings.readings import Labels, Readings, Span
from streamred.model.settings.reduct import Settings
from streamred.model.settings.table import TableOptions
from streamred.readings.aggregator import MAX_KEYS, MAX_SPANS, Aggregator, Counts

_SETTINGS = {name: f for name, f in settings_of(Settings).items() if name != "upsert"}


class ReadingReducer:
    """Makes a window of each key's readings, labels it, and keeps a reduct of the windows.

    >>> stream = ReadingReducer(["flow", "heat"], every="1m", default_class="ok", alpha=0.8)
    >>> stream.label([{"start": 60, "end": 120, "fault": "leak"}])
    >>> stream.add({"time": [0, 30, 60, 80], "flow": [8, 9, 1, 2], "heat": [5, 6, 5, 6]})
    >>> stream.flush().reduct
    ['flow']

    The class comes from spans, or from the readings' own column `decision`. Each method that
    takes something in returns a change if the reduct has changed. `now` is the real time, in
    seconds since 1970; with it, the last window of a stream that has stopped closes too.
    """

    @with_keywords(_SETTINGS)
    def __init__(
        self,
        attributes: Iterable[str] | Mapping[str, str],
        *,
        every: Any,
        by: str | None = None,
        time: str | None = None,
        name: str | None = None,
        value: str | None = None,
        grace: Any = None,
        decision: str | None = None,
        default_class: Any = None,
        wait: Any = None,
        missing: Iterable[str] = (),
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, _SETTINGS)
        if decision is not None and (default_class is not None or wait is not None):
            raise UsageError("decision: each reading has its class, so no default applies.")
        self._readings, labels = Readings(every, by, grace, name, value), None
        if decision is None:
            with placed("labels."):
                labels = Labels(by=by, default=default_class, wait=wait)
        given: dict[str, Any] = {"attributes": attributes, "time": time, "decision": decision}
        given["missing"] = missing
        self._options = TableOptions(readings=self._readings, labels=labels, **given, **settings)
        self.reducer = Reducer.from_settings(self._options.settings(self._options.schema()))
        self._aggregator = Aggregator(self._readings, labels, self.reducer)

    @property
    def reduct(self) -> list[str]:
        return self.reducer.reduct

    def summary(self) -> Summary:
        return self.reducer.summary()

    def counts(self) -> Counts:
        """Of readings, keys and spans, and of the windows that the table does not hold."""
        return self._aggregator.counts()

    @worded(in_python)
    def add(self, readings: Any = None, now: float | None = None) -> Change | None:
        """Take in a frame, a mapping of columns or a list of dicts. Without any, time passes."""
        schema = self._options.schema()
        sensors = () if schema.sensor else map(schema.path, schema.attributes)
        if (columns := _columns(readings, sensors)) is None:
            return self._process(now=now)
        table = read_table(columns, self._options)
        known = self.reducer.settings.categories
        if texts := [name for name in table.layout.schema.categories if name not in known]:
            raise DataError(
                f"{texts[0]!r} holds text. Name it in `categories`, or list the text in `missing`."
            )
        if self._aggregator.excess_keys(table.group) is not None:
            raise DataError(f"by: there are over {MAX_KEYS:,} keys. Check that it names a machine.")
        _warn_of(table.rejections, "readings")
        return self._process(table.group, now=now)

    @worded(in_python)
    def label(self, spans: Any, now: float | None = None, **columns: str) -> Change | None:
        """Add or correct spans, given as readings are or as a file.

        Their columns are found by name, or named here as `by`, `start`, `end`, `decision` or `id`.
        """
        refuse_unknown(columns, ["by", "start", "end", "decision", "id"])
        if self._options.labels is None:
            raise UsageError("The class comes from `decision`, so spans do not apply.")
        if (given := _columns(spans)) is None:
            return self._process(now=now)
        log = read_log(given, Labels(**columns), self._readings.by)  # type: ignore[arg-type]
        if self._readings.by and not log.labels.by:
            raise UsageError(f"The spans have no key. Give them a column {self._readings.by!r}.")
        if self._aggregator.excess_spans(log.spans):
            raise DataError(f"There are over {MAX_SPANS:,} spans. Set a `window`, or join some.")
        _warn_of(log.rejections, "spans")
        return self._process(spans=log.spans, now=now)

    @worded(in_python)
    def withdraw(self, ids: Iterable[Any] | Any, now: float | None = None) -> Change | None:
        """Take back the spans that have these ids."""
        names = map(str, intake.as_object_names(ids).tolist())
        return self._process(spans=[Span("", 0, 0, "", n, deleted=True) for n in names], now=now)

    @worded(in_python)
    def flush(self, now: float | None = None) -> Change | None:
        """Close every window and end every wait, as the end of a file does. More may still come."""
        return self._process(now=now, final=True)

    def _process(
        self,
        readings: Group | None = None,
        spans: Sequence[Span] = (),
        now: float | None = None,
        *,
        final: bool = False,
    ) -> Change | None:
        objects = self._aggregator.process(readings, spans, intake.as_real_time(now), final=final)
        if (excess := self.reducer.excess_classes(objects)) is not None:
            warnings.warn(f"Left out {excess.sum():,} windows: too many classes.", stacklevel=4)
            objects = objects[~excess]
        return self.reducer.apply(objects, now)

    def __getstate__(self) -> dict[str, Any]:
        meta, arrays = self._aggregator.state()
        return vars(self) | {"_aggregator": (meta, arrays())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._aggregator = Aggregator(self._readings, self._options.labels, self.reducer)
        self._aggregator.restore(*state["_aggregator"])


def _columns(rows: Any, expected: Iterable[str] = ()) -> Any:
    """What the readers take, or None if there are no rows. A few dicts may lack some fields."""
    if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(chain(expected, *rows))
        return {name: [row.get(name) for row in rows] for name in names} if rows else None
    return None if getattr(rows, "shape", (1,))[0] == 0 else rows


def _warn_of(rejections: Rejections | list[Rejection], what: str) -> None:
    if rejections:
        warnings.warn(in_python(skipped(rejections, what)), stacklevel=4)
