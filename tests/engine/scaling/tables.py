"""Tables with a known cause, and a check of a reducer against the definition at its own scale."""

import numpy as np

from tests.engine.tables import similar_pairs


def mixed_table(seed, objects, noise=0.05):
    """a0 and a1 decide the class, and a4 a little. a4 and a5 are categories, and a3 is points."""
    random = np.random.default_rng(seed)
    middle = random.normal(size=(objects, 6)) * [1, 100, 0.01, 1, 1, 1]
    radius = random.random((objects, 6)) * [0.2, 3000 * (seed % 2), 0.01, 0, 0, 0]
    middle[:, 4:] = random.integers(3, size=(objects, 2)) * 1e9
    labels = np.digitize(middle[:, 0] + middle[:, 1] / 100 + (middle[:, 4] > 0), [0, 1])
    labels = np.where(random.random(objects) < noise, random.integers(3, size=objects), labels)
    middle[random.random((objects, 6)) < 0.02 * (seed % 3)] = np.nan
    return middle - radius, middle + radius, labels


def check_at_scale(reducer, *, is_stream=True):
    settings, summary, held = reducer.settings, reducer.summary(), reducer.held()
    scale, column = summary.scale, settings.attributes.index
    radius = np.array([scale.radius.get(name, 0.0) for name in settings.attributes])
    rivals = held.classes[:, None] != held.classes
    similar = {
        name: similar_pairs(held.lo - radius, held.hi + radius, [a], scale.alpha, settings.relation)
        for name in settings.attributes
        if name not in settings.exclude and (a := column(name)) >= 0
    }

    def positive(names):
        return ~np.logical_and.reduce([rivals, *(similar[name] for name in names)]).any(axis=1)

    whole = positive(similar)
    allowed, lost = scale.tolerance * whole.sum() + 1e-9, (whole & ~positive(summary.reduct)).sum()
    assert (summary.objects, summary.positive) == (len(held), whole.sum())
    assert lost <= allowed and 0 <= scale.alpha < 1 and 0 <= scale.tolerance < 1
    assert set(settings.keep) <= set(summary.reduct) <= set(similar)
    assert settings.tolerance in (None, scale.tolerance)
    assert all(scale.radius.get(name, 0) == r for name, r in settings.radius.items())
    assert not set(scale.radius) & set(settings.categories)
    # A fitted tolerance never needs the leeway that a stream has.
    least = allowed / 2 if is_stream and settings.tolerance else allowed
    for name in set(summary.reduct) - set(settings.keep):
        without = positive([other for other in summary.reduct if other != name])
        assert (whole & ~without).sum() > max(lost, least)
        assert name in summary.witnesses
