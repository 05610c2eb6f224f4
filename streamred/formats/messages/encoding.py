"""Objects, readings and spans as messages, the reverse of decoding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf

import msgspec
import numpy as np

from streamred.model.arrays import Floats
from streamred.model.group import Group
from streamred.model.schema import DELETED, KEY, Schema
from streamred.model.settings.readings import Labels, Span


def encode(
    schema: Schema, group: Group, texts: Mapping[float, str], per_message: int = 1
) -> list[bytes]:
    """One message for each object, or arrays of `per_message`. `texts` names the categories."""
    import polars as pl  # the daemon decodes without it

    if not len(group):
        return []
    columns = {}
    if group.ids is not None and schema.id not in (None, KEY):
        columns[schema.id] = pl.Series(group.ids.tolist(), dtype=pl.String)
    if schema.decision:
        columns[schema.decision] = pl.Series(group.classes.tolist(), dtype=pl.String)
    if group.times is not None and schema.time:
        columns[schema.time] = pl.Series(group.times, nan_to_null=True)
    if group.deleted is not None and group.deleted.any():
        columns[DELETED] = pl.Series(group.deleted)

    def values(name: str, lo: Floats, hi: Floats) -> pl.Series:
        if name in schema.categories:
            return pl.Series([*map(texts.get, lo.tolist())], dtype=pl.String)
        if np.array_equal(lo, hi, equal_nan=True):
            return pl.Series(lo, nan_to_null=True)
        pairs = pl.Series(np.column_stack([lo, hi]))
        return pl.select(pl.when(pl.Series(~np.isnan(lo))).then(pairs)).to_series()

    def lines(columns: Mapping[str, pl.Series]) -> list[bytes]:
        return pl.DataFrame(columns).write_ndjson().encode().splitlines()

    if group.sensors is None:
        for column, name in enumerate(schema.attributes):
            columns[schema.path(name)] = values(name, group.lo[:, column], group.hi[:, column])
        return arrays(lines(columns), per_message)
    objects = np.empty(len(group), object)  # the sensors' values differ in type
    for sensor in np.unique(group.sensors).tolist():
        rows, name = np.flatnonzero(group.sensors == sensor), schema.attributes[sensor]
        own = {field: column[rows] for field, column in columns.items()}
        own[str(schema.sensor)] = pl.Series([schema.path(name)] * len(rows))
        own[str(schema.value)] = values(name, group.lo[rows, 0], group.hi[rows, 0])
        objects[rows] = np.array(lines(own), object)
    return arrays(objects.tolist(), per_message)


def encode_spans(labels: Labels, spans: Iterable[Span]) -> Iterator[tuple[bytes, bytes]]:
    """Each one's value and key. A span and its corrections share a key, and so stay in order."""
    for span in spans:
        fields: dict[str | None, object] = {labels.by: span.key, labels.id: span.id}
        if not (span.deleted and span.id):
            fields[labels.start or "start"] = span.start
            fields[labels.end or "end"] = None if span.end == inf else span.end
            fields[labels.decision or "decision"] = span.decision
        fields |= {DELETED: True} if span.deleted else {}
        value = msgspec.json.encode({k: v for k, v in fields.items() if k not in (None, KEY)})
        yield value, (span.key if labels.by == KEY else span.id or span.key).encode()


def arrays(objects: Sequence[bytes], per_message: int) -> list[bytes]:
    if per_message == 1:
        return list(objects)
    starts = range(0, len(objects), per_message)
    return [b"[%b]" % b",".join(objects[start : start + per_message]) for start in starts]
