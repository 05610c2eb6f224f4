"""Snapshots that earlier releases wrote. Add a folder for each new format; never remake one."""

from pathlib import Path

import pytest

from streamred import Reducer
from streamred.formats.files.opening import read_table
from streamred.sample import WEATHER
from streamred.service.snapshots.store import FORMAT, SnapshotStore
from tests.support import naive

RELEASED = Path(__file__).parent


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_it_opens_and_goes_on(version):
    """It holds a window of 100 after the sample's first 150 days, with upserts and times."""
    [snapshot] = SnapshotStore(RELEASED / f"format-{version}").table("weather", "sample").load()
    reducer, days = Reducer.restore(snapshot.meta, snapshot.arrays), read_table(WEATHER).group
    assert (reducer.reduct, reducer.seen) == (snapshot.service["reduct"], 150)

    for end in 150, 200:
        new, kept = days[reducer.seen : end], days[end - 100 : end]
        reducer.add(new.lo, new.hi, new.classes, new.ids, [1000.0] * len(new))
        held = reducer.held()
        for column in "ids", "classes", "lo", "hi":
            assert getattr(held, column).tolist() == getattr(kept, column).tolist()
        rows = zip(kept.lo.tolist(), kept.hi.tolist(), kept.classes, strict=True)
        table = [(list(zip(lo, hi, strict=True)), label) for lo, hi, label in rows]
        columns = [reducer.settings.attributes.index(name) for name in reducer.reduct]
        assert naive.is_reduct(table, columns, 0.7, "jaccard")
