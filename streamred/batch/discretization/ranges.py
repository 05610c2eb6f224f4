"""From numbers to the ranges between their cuts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamred.batch.discretization.mdl import mdl_cuts
from streamred.formats.schema import LoadedTable
from streamred.formats.validation import category_codes
from streamred.jit.threads import spread
from streamred.model.arrays import Floats, Ints
from streamred.model.settings.whole import AttributeCuts, Cuts


def fit_cuts(table: LoadedTable, labels: Ints, names: Sequence[str]) -> Cuts:
    """Each bound of an interval is cut by itself, since its width may be what tells the class."""
    columns = {name: column for column, name in enumerate(table.layout.schema.attributes)}

    def fit(name: str) -> AttributeCuts:
        lo, hi = _bounds(table, columns[name])
        if not (lo < hi).any():
            return mdl_cuts(lo, labels)
        return {"lo": mdl_cuts(lo, labels), "hi": mdl_cuts(hi, labels)}

    return dict(zip(names, spread(fit, names), strict=True))


def cut_table(table: LoadedTable, cuts: Cuts) -> LoadedTable:
    """With each attribute that has an entry in `cuts` made a category."""
    layout, group, schema = table.layout, table.group, table.layout.schema
    texts, names = dict(table.texts), [name for name in schema.attributes if name in cuts]
    lo = np.array(group.lo, np.float64, order="F")
    intervals = tuple(name for name in layout.intervals if name not in cuts)
    hi = lo if group.hi is group.lo else np.array(group.hi, np.float64, order="F")
    for column, name in enumerate(schema.attributes):
        if name in cuts:
            lo[:, column] = hi[:, column] = cut_column(*_bounds(table, column), cuts[name], texts)
    layout = replace(
        layout,
        schema=replace(schema, categories=(*dict.fromkeys([*schema.categories, *names]),)),
        intervals=intervals,
        continuous=tuple(name for name in layout.continuous if name not in cuts),
    )
    return replace(table, layout=layout, group=replace(group, lo=lo, hi=hi), texts=texts)


def cut_column(lo: Floats, hi: Floats, cuts: AttributeCuts, texts: dict[float, str]) -> Floats:
    """Each value's code as a category, or NaN if it is missing. `texts` gains the way back.

    An interval that has a single list of cuts goes by its midpoint.
    """
    if isinstance(cuts, dict):
        width = len(cuts["hi"]) + 1
        pairs = _places(cuts["lo"], lo) * width + _places(cuts["hi"], hi)
        present, places = np.unique(pairs, return_inverse=True)
        lows, highs = range_texts(cuts["lo"]), range_texts(cuts["hi"])
        ranges = [f"lo {lows[pair // width]}, hi {highs[pair % width]}" for pair in present]
    else:
        ranges, places = range_texts(cuts), _places(cuts, np.where(lo < hi, lo / 2 + hi / 2, lo))
    return np.where(np.isnan(lo), np.nan, np.array(category_codes(ranges, texts))[places])


def range_texts(cuts: Sequence[float]) -> list[str]:
    """In words, since a reader of files would take brackets for an interval."""
    if not (ends := [*map(cut_text, cuts)]):
        return ["any"]
    inner = (f"{low} to under {high}" for low, high in pairwise(ends))
    return [f"under {ends[0]}", *inner, f"{ends[-1]} and over"]


def cuts_text(cuts: AttributeCuts) -> str:
    if isinstance(cuts, dict):
        return "; ".join(f"{side} {cuts_text(own)}" for side, own in cuts.items())
    return ", ".join(map(cut_text, cuts)) or "no cut"


def cut_text(cut: float) -> str:
    return repr(cut + 0.0).removesuffix(".0")


def _places(cuts: Sequence[float], values: Floats) -> Ints:
    return np.searchsorted(np.array(cuts, np.float64), values, side="right")


def _bounds(table: LoadedTable, column: int) -> tuple[Floats, Floats]:
    lo, hi = table.group.lo[:, column], table.group.hi[:, column]
    return np.ascontiguousarray(lo, np.float64), np.ascontiguousarray(hi, np.float64)
