"""Spans of labels from a log's entries, whether those are messages or the rows of a file."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf, isnan

from streamred.formats.times import seconds
from streamred.formats.validation import TEXT_RULE, TIME_RULE, quoted
from streamred.model.decoded import Entry, Rejection
from streamred.model.labels import id_text, label_text
from streamred.model.schema import MAX_TEXT_LENGTH
from streamred.model.settings.readings import Labels, Span


def _with_defaults(labels: Labels) -> Labels:
    unset = [name for name in ("start", "end", "decision") if getattr(labels, name) is None]
    return replace(labels, **{name: name for name in unset})  # type: ignore[arg-type]


def span_fields(labels: Labels) -> list[str]:
    """The fields that an entry must be read for."""
    named = _with_defaults(labels)
    fields = named.by, named.start, named.end, named.decision, named.id
    return list(dict.fromkeys(filter(None, fields)))


def spans_of(labels: Labels, entries: Iterable[Entry]) -> tuple[list[Span], list[Rejection]]:
    named = _with_defaults(labels)
    found = [_span(named, entry) for entry in entries]
    return [s for s in found if isinstance(s, Span)], [r for r in found if isinstance(r, Rejection)]


def _span(labels: Labels, entry: Entry) -> Span | Rejection:
    by, start_field, end_field, class_field, id_field = (
        field or "" for field in (labels.by, labels.start, labels.end, labels.decision, labels.id)
    )
    for field in by, class_field, id_field:
        value = entry.values.get(field)
        if isinstance(value, list | dict) or len(str(value)) > MAX_TEXT_LENGTH:
            return entry.reject("bad_value", f"{field!r} is {quoted(value)}. {TEXT_RULE}")
    key, name = (id_text(entry.values.get(field)) for field in (by, id_field))
    if entry.deleted and name:
        return Span(key, 0.0, 0.0, "", name, deleted=True)

    decision, given_end = label_text(entry.values.get(class_field)), entry.values.get(end_field, "")
    start = seconds(entry.values.get(start_field))
    end = inf if given_end == "" else seconds(given_end)
    if id_field and not name:
        return entry.reject("no_id", f"the span has no id in {id_field!r}.", id_field)
    if by and not key:
        return entry.reject("no_id", f"the span has no key in {by!r}.", by)
    if not decision:
        return entry.reject("no_class", f"the span has no class in {class_field!r}.", class_field)
    if start_field not in entry.values:
        return entry.reject("bad_time", f"the span has no start in {start_field!r}.", start_field)
    for field, time in (start_field, start), (end_field, end):
        if isnan(time):
            cause = f"{field!r} is {quoted(entry.values[field])}, which is no time."
            return entry.reject("bad_time", f"{cause} {TIME_RULE}")
    if end < start:
        return entry.reject("reversed", f"the span's {end_field!r} is before its {start_field!r}.")
    # A misspelt `end` would leave every span open for ever.
    if end == inf and entry.hints.get(end_field):
        return entry.reject("bad_time", f"the span has no {end_field!r}.", end_field)
    return Span(key, start, end, decision, name, entry.deleted)
