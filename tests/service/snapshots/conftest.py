import pytest

from streamred.service.snapshots import parts
from streamred.service.snapshots.store import SnapshotStore
from tests.service.snapshots.tables import PART_BYTES


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "folder":
        return SnapshotStore(tmp_path / "state")
    store = request.getfixturevalue("store")
    return SnapshotStore(store.url(), store.options)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", PART_BYTES)
