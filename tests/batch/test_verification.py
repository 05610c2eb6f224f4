"""`verify` at a fitted scale."""

import json
from contextlib import nullcontext
from dataclasses import asdict

import numpy as np
import pytest

from streamred import Reducer, StreamredError, reduce, verify

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(500, 5))
CLASSES = (TABLE[:, 0] + TABLE[:, 3] > 0) ^ (RANDOM.random(500) < 0.05)


@pytest.mark.parametrize("options", [{}, {"widen": 0.5}, {"size": 1}, {"relation": "dominance"}])
def test_it_uses_the_scale_that_reduce_would_fit(options):
    found = reduce(TABLE, CLASSES, **options)
    checked = verify(TABLE, CLASSES, reduct=found.reduct, **options)
    assert checked and checked.scale == found.scale
    assert not verify(TABLE, CLASSES, reduct=found.reduct[1:], **options).sufficient
    assert verify(TABLE, CLASSES, reduct=[f"x{a}" for a in range(5)], **options).redundant


@pytest.mark.parametrize("options", [{}, {"widen": 0.5, "alpha": 0.6}, {"algorithm": "cear"}])
def test_a_result_is_checked_at_its_own_scale(options, tmp_path):
    with pytest.warns(match="no width") if "algorithm" in options else nullcontext():
        found = reduce(TABLE, CLASSES, **options)
    said, path = found.as_dict(), tmp_path / "result.json"
    path.write_text(json.dumps(said, indent=2))
    assert all(verify(TABLE, CLASSES, result=result) for result in (found, said, path))
    assert not verify(TABLE, CLASSES, result=said | {"reduct": found.reduct[1:]})


def test_an_event_may_keep_what_costs_half_the_tolerance(tmp_path):
    points = np.array([[0, 0]] * 8 + [[1, 0]] * 2 + [[1, 1]] * 2, float)
    classes = [0] * 8 + [1] * 2 + [2] * 2
    reducer = Reducer(["x0", "x1"], alpha=0.8, tolerance=0.4)
    reducer.add(points[8:], points[8:], classes[8:])
    change = reducer.add(points[:8], points[:8], classes[:8])
    said = {"reduct": change.reduct, "scale": asdict(change.scale)}
    assert verify(points, classes, result=said).redundant == ["x1"]
    lines = [{"version": 1, **said, "reduct": []}, {"version": 2, **said}]
    (tmp_path / "events").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert verify(points, classes, result=change)
    assert verify(points, classes, result=tmp_path / "events")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "either `reduct`"),
        ({"result": {"scale": None}}, "missing required field `reduct`"),
        ({"result": "no such file"}, "no such file.*reduce --json"),
        (
            {"result": {"reduct": [], "scale": {"alpha": 2, "radius": {}, "tolerance": 0}}},
            "result: alpha: 2.0 is out of range",
        ),
    ],
)
def test_what_is_no_result_is_refused(given, message):
    with pytest.raises(StreamredError, match=message):
        verify(TABLE, CLASSES, **given)
