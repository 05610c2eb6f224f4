"""Random tables, and a check of a reducer against the definitions."""

import json
from itertools import product

import numpy as np

from streamred import Reducer
from tests.support import naive


def names(count):
    return [f"a{number}" for number in range(count)]


def random_table(seed, objects, attributes, bound=5, classes=3, missing=0.08):
    """Small whole bounds, so that ties, points and twins are common."""
    random = np.random.default_rng(seed)
    bounds = np.sort(random.integers(bound, size=(objects, attributes, 2)), axis=2).astype(float)
    bounds[random.random((objects, attributes)) < missing] = np.nan
    twins = random.random(objects) < 0.2
    bounds[twins] = bounds[random.integers(objects, size=twins.sum())]
    return bounds[..., 0], bounds[..., 1], random.integers(classes, size=objects)


def add_at(reducer, times, ids=None, label="x", now=None):
    points = np.zeros((len(times), 1))
    labels = [label] * len(times) if isinstance(label, str) else label
    return reducer.add(points, points, labels, ids, times, now)


def reopened(reducer):
    state = reducer.state()
    arrays = {name: array.copy() for name, array in state.arrays().items()}
    assert all(array.dtype.kind in "iuf" for array in arrays.values())
    return Reducer.restore(json.loads(json.dumps(state.meta, allow_nan=False)), arrays)


def as_objects(lo, hi, classes):
    return [
        (
            [None if low != low else (low, high) for low, high in zip(lows, highs, strict=True)],
            label,
        )
        for lows, highs, label in zip(lo.tolist(), hi.tolist(), list(classes), strict=True)
    ]


def check(reducer, held):
    """`held` maps each object's id or number to the object."""
    settings, summary, table = reducer.settings, reducer.summary(), list(held.values())
    relation = type(naive.TIE)(settings.alpha), settings.relation  # a test may make both exact
    column = settings.attributes.index
    usable = [column(name) for name in settings.attributes if name not in settings.exclude]
    reduct = [column(name) for name in summary.reduct]
    whole = naive.positive(table, usable, *relation)

    def lost(attributes):
        return len(whole - naive.positive(table, attributes, *relation))

    assert (summary.objects, summary.positive) == (len(table), len(whole))
    assert set(map(column, settings.keep)) <= set(reduct) <= set(usable)
    assert lost(reduct) <= settings.tolerance * len(whole)
    assert round((1 - summary.kept) * len(whole)) == lost(reduct)
    for name in set(summary.reduct) - set(settings.keep):
        assert lost([a for a in reduct if a != column(name)]) > settings.tolerance / 2 * len(whole)
        assert name in summary.witnesses
    for name, pair in summary.witnesses.items():
        x, y = (held[one] for one in pair)
        assert x[1] != y[1]
        assert naive.apart(x, y, reduct, *relation) == [column(name)]
        assert whole & {list(held).index(one) for one in pair}


def similar_pairs(lo, hi, attributes, alpha, relation):
    """The whole relation as a matrix, for tables too large for the naive loops."""
    similar = np.ones((len(lo), len(lo)), bool)
    blocks = [slice(start, start + 8) for start in range(0, len(lo), 8)]  # they stay in the cache
    lo, hi = np.asfortranarray(lo), np.asfortranarray(hi)
    for a, rows in product(attributes, blocks):
        lo_x, hi_x, lo_y, hi_y = lo[rows, a, None], hi[rows, a, None], lo[:, a], hi[:, a]
        if relation == "jaccard":
            overlap = np.minimum(hi_x, hi_y) - np.maximum(lo_x, lo_y)
            near = overlap > (alpha + naive.TIE) * (np.maximum(hi_x, hi_y) - np.minimum(lo_x, lo_y))
        else:
            shift = abs((lo_x - lo_y) + (hi_x - hi_y))
            near = shift <= (alpha + naive.TIE) * ((hi_x - lo_x) + (hi_y - lo_y))
        similar[rows] &= near | ((lo_x == lo_y) & (hi_x == hi_y)) | np.isnan(lo_x) | np.isnan(lo_y)
    return similar
