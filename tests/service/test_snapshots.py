import os
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from streamred.model.errors import ConfigError
from streamred.service.durability.snapshots import SnapshotStore, StoreError
from streamred.service.telemetry.metrics import Metrics

ARRAYS = {
    "rows": np.arange(12.0).reshape(3, 4),
    "columns": np.asfortranarray(np.arange(12, dtype=np.int32).reshape(3, 4)),
    "strided": np.arange(20).reshape(4, 5)[::2, 1:3],
    "flags": np.array([True, False]),
    "gaps": np.array([np.nan, -0.0, np.inf]),
    "none": np.empty((0, 3)),
}


def state(arrays=ARRAYS):
    return SimpleNamespace(meta={"alpha": 0.8}, arrays=lambda: arrays)


def sequences(snapshots):
    return [snapshot.sequence for snapshot in snapshots.load()]


def failures(metrics):
    labels = {"table": "pumps", "stage": "snapshot"}
    return metrics.registry.get_sample_value("streamred_errors_total", labels)


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "folder":
        return SnapshotStore(tmp_path / "state")
    store = request.getfixturevalue("store")
    return SnapshotStore(store.url(), store.options)


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
def pumps(tmp_path, metrics):
    return SnapshotStore(tmp_path).table("pumps", "journal", metrics.table("pumps", [], 1))


def test_what_is_saved_comes_back(place):
    arrays = ARRAYS | {"large": np.random.default_rng(1).random(2_500_001)}  # several parts
    assert place.table("pumps", "j").save(7, {"version": 3}, state(arrays)).result()
    [loaded] = place.table("pumps", "j").load()
    assert (loaded.sequence, loaded.service, loaded.meta) == (7, {"version": 3}, {"alpha": 0.8})
    assert loaded.arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)
        assert loaded.arrays[name].flags.writeable


def test_the_newest_two_stay_and_a_former_owner_deletes_no_later_one(place):
    snapshots = place.table("pumps", "j")
    assert sequences(snapshots) == []
    for sequence in 8, 9, 10, 11:
        assert snapshots.save(sequence, {}, state()).result()
    assert sequences(snapshots) == [11, 10]
    snapshots.save(5, {}, state(), keep=1).result()
    assert sequences(snapshots) == [11, 10, 5]
    snapshots.save(12, {}, state(), keep=1).result()
    assert sequences(snapshots) == [12]
    snapshots.clear()
    assert sequences(snapshots) == []


def test_tables_with_awkward_names_stay_apart_and_inside_the_folder(tmp_path):
    store = SnapshotStore(tmp_path / "state")
    owners = [(name, "j") for name in ("../up", "/", ".", "a/b", "a_b", "A_B", "泵" * 100)]
    owners.append(("a_b", "another journal"))
    for number, owner in enumerate(owners):
        assert store.table(*owner).save(number, {}, state()).result()
    assert [sequences(store.table(*owner)) for owner in owners] == [[n] for n in range(len(owners))]
    assert {path.parent.parent for path in tmp_path.rglob("*.snapshot")} == {tmp_path / "state"}


def test_any_cut_or_changed_byte_falls_back_to_the_older_snapshot(pumps, metrics, tmp_path):
    pumps.save(1, {}, state()).result()
    pumps.save(2, {}, state()).result()
    newest = max(tmp_path.rglob("*.snapshot"))
    sound = newest.read_bytes()
    for at, byte in enumerate(sound):
        for damaged in sound[:at], sound[:at] + bytes([byte ^ 0x10]) + sound[at + 1 :]:
            newest.write_bytes(damaged)
            assert sequences(pumps) == [1], f"at byte {at}"
    assert failures(metrics) == 2 * len(sound)


def test_foreign_and_renamed_files_are_skipped(pumps, tmp_path):
    SnapshotStore(tmp_path / "other").table("fans", "journal").save(3, {}, state()).result()
    pumps.save(1, {}, state()).result()
    folder = tmp_path / pumps.folder
    shutil.copy(next((tmp_path / "other").rglob("*.snapshot")), folder)
    shutil.copy(folder / f"{1:020}.snapshot", folder / f"{2:020}.snapshot")
    (folder / "notes.txt").write_text("mine")
    assert sequences(pumps) == [1]
    pumps.clear()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_saving_does_not_wait_for_the_write(pumps):
    release = threading.Event()
    slow = SimpleNamespace(meta={}, arrays=lambda: release.wait(60) and ARRAYS)
    saved = pumps.save(1, {}, slow)
    assert not saved.done()
    release.set()
    assert saved.result()


def test_a_full_disk_keeps_the_last_snapshot_and_leaves_no_litter(
    pumps, metrics, tmp_path, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    pumps.save(1, {}, state()).result()
    (tmp_path / pumps.folder / f"{2:020}.abc.partial").write_bytes(b"left by a crash")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert not pumps.save(2, {}, state(), keep=1).result()
    assert failures(metrics) == 1
    assert [path.name for path in (tmp_path / pumps.folder).iterdir()] == [f"{1:020}.snapshot"]
    assert pumps.save(3, {}, state()).result()


def test_an_outage_of_the_store_is_not_mistaken_for_a_missing_snapshot(store):
    snapshots = SnapshotStore(store.url(), store.options).table("pumps", "j")
    assert snapshots.save(1, {}, state()).result()
    store.kill()
    try:
        assert not snapshots.save(2, {}, state()).result()
        with pytest.raises(StoreError, match="pumps"):
            sequences(snapshots)
    finally:
        store.start()
    assert snapshots.save(3, {}, state()).result()
    assert sequences(snapshots) == [3, 1]


def test_a_wrong_key_is_an_error_that_does_not_show_it(store):
    options = store.options | {"secret_access_key": "mistyped-secret"}
    with pytest.raises(StoreError) as raised:
        sequences(SnapshotStore(store.url(), options).table("pumps", "j"))
    assert "mistyped-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("path", "options", "remedy"),
    [
        ("s3://bucket", {"endpoint": "http://127.0.0.1:1"}, "machine_credentials: true"),
        ("s3://bucket", {"endpiont": "http://127.0.0.1:1"}, "Did you mean 'endpoint'"),
        ("s3://bucket", {"endpoint": "127.0.0.1:1"}, "give a URL"),
        ("s3://key:secret@bucket", {}, "s3://bucket/prefix"),
        ("ftp://127.0.0.1/state", {}, "s3://bucket/prefix"),
        ("state", {"region": "eu-west-1"}, "a folder takes none"),
    ],
)
def test_bad_settings_are_refused_before_any_client_exists(path, options, remedy, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    monkeypatch.setattr("obstore.store.S3Store", None)
    with pytest.raises(ConfigError, match=remedy):
        SnapshotStore(path, options)
