"""Objects as messages, the reverse of decoding."""

from collections.abc import Mapping

import numpy as np

from streamred.model.group import Group
from streamred.model.schema import DELETED, KEY, Schema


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
    columns[schema.decision] = pl.Series(group.classes.tolist(), dtype=pl.String)
    if group.times is not None and schema.time:
        columns[schema.time] = pl.Series(group.times, nan_to_null=True)
    if group.deleted is not None and group.deleted.any():
        columns[DELETED] = pl.Series(group.deleted)
    for column, name in enumerate(schema.attributes):
        path, lo, hi = schema.path(name), group.lo[:, column], group.hi[:, column]
        if name in schema.categories:
            columns[path] = pl.Series([*map(texts.get, lo.tolist())], dtype=pl.String)
        elif np.array_equal(lo, hi, equal_nan=True):
            columns[path] = pl.Series(lo, nan_to_null=True)
        else:
            pairs = pl.Series(np.column_stack([lo, hi]))
            columns[path] = pl.select(pl.when(pl.Series(~np.isnan(lo))).then(pairs)).to_series()

    objects = pl.DataFrame(columns).write_ndjson().encode().splitlines()
    if per_message == 1:
        return objects
    starts = range(0, len(objects), per_message)
    return [b"[%b]" % b",".join(objects[start : start + per_message]) for start in starts]
