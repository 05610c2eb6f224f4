"""The option `widen`: each plain number v becomes the interval v ± W·σ."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamred.formats.schema import Layout
from streamred.model.group import Group


def widening_radii(layout: Layout, groups: Iterable[Group], widen: float) -> dict[str, float]:
    """W·σ for each attribute that is a plain number, where σ is over all the groups' rows."""
    if not layout.numbers:
        return {}
    count = mean = squares = np.zeros(len(layout.schema.attributes))
    for group in groups:  # merged by Chan's formula, which loses no precision to a large mean
        values = group.lo if group.deleted is None else group.lo[~group.deleted]
        added = np.count_nonzero(~np.isnan(values), axis=0)
        own_mean = np.nansum(values, axis=0) / np.maximum(added, 1)
        share, shift = added / np.maximum(count + added, 1), own_mean - mean
        squares = squares + np.nansum((values - own_mean) ** 2, axis=0) + shift**2 * count * share
        count, mean = count + added, mean + shift * share
    radii = widen * np.sqrt(squares / np.maximum(count, 1))
    by_name = dict(zip(layout.schema.attributes, radii.tolist(), strict=True))
    return {name: by_name[name] for name in layout.numbers}


def widened(layout: Layout, group: Group) -> Group:
    """With the radii in the values themselves, for a reader that knows nothing of them."""
    if not layout.radii:
        return group
    radii = np.array([layout.radii.get(name, 0.0) for name in layout.schema.attributes])
    return replace(group, lo=group.lo - radii, hi=group.hi + radii)
