import errno
import os
import shutil
import socket
import stat
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

from streamred.engine.state import State
from streamred.model.errors import ConfigError, NewerReleaseError
from streamred.service.monitoring.metrics import Metrics
from streamred.service.snapshots import folder as snapshot_folder
from streamred.service.snapshots.store import SnapshotStore, StoreError

ARRAYS = {
    "rows": np.arange(12.0).reshape(3, 4),
    "columns": np.asfortranarray(np.arange(12, dtype=np.int32).reshape(3, 4)),
    "strided": np.arange(20).reshape(4, 5)[::2, 1:3],
    "flags": np.array([True, False]),
    "special": np.array([np.nan, -0.0, np.inf]),
    "none": np.empty((0, 3)),
}


def state(arrays=ARRAYS):
    return State({"alpha": 0.8}, lambda: arrays)


def sequences(snapshots):
    return [snapshot.sequence for snapshot in snapshots.load()]


def failures(metrics):
    labels = {"table": "pumps", "stage": "snapshot"}
    return metrics.registry.get_sample_value("streamred_errors_total", labels)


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
    slow = State({}, lambda: release.wait(60) and ARRAYS)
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


@pytest.mark.slow  # the store takes a quarter of a minute to start again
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


def test_a_store_lists_files_and_identities(place):
    assert place.identities("a/b") == place.table("a/b", "first").names() == []
    for owner in ("a/b", "first"), ("a/b", "second"), ("a_b", "third"), ("a/b-c", "fourth"):
        for sequence in 3, 4:
            assert place.table(*owner).save(sequence, {}, state()).result()
    assert place.identities("a/b") == ["first", "second"]
    assert place.table("a/b", "first").names() == [f"{n:020}.snapshot" for n in (4, 3)]


def test_a_damaged_header_names_no_identity(pumps, tmp_path):
    pumps.save(1, {}, state()).result()
    [file] = tmp_path.rglob("*.snapshot")
    file.write_bytes(file.read_bytes().replace(b"journal", b"journey"))
    assert SnapshotStore(tmp_path).identities("pumps") == []


def test_a_folder_s_location_names_the_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = f"{socket.gethostname()}:{tmp_path.resolve() / 'state'}"
    assert SnapshotStore("./other/../state").location == expected


def test_a_later_format_is_refused_and_a_flipped_bit_is_damage(pumps, tmp_path):
    pumps.save(1, {}, state()).result()
    pumps.save(2, {}, state()).result()
    newest = max(tmp_path.rglob("*.snapshot"))
    sound, at = newest.read_bytes(), len(b"streamred snapshot\n")
    for bit in range(32):
        newest.write_bytes(sound[:at] + struct.pack("<I", 1 ^ 1 << bit) + sound[at + 4 :])
        assert sequences(pumps) == [1]
    _, length, checksum = struct.unpack_from("<III", sound, at)
    for prefix in (4, length, checksum), (3, length, checksum + 1):
        newest.write_bytes(sound[:at] + struct.pack("<III", *prefix) + sound[at + 12 :])
        with pytest.raises(NewerReleaseError, match=f"has format {prefix[0]}.* Upgrade"):
            sequences(pumps)


def test_on_windows_no_folder_is_opened_and_an_open_file_is_waited_for(pumps, metrics, monkeypatch):
    refusals = []

    def open_files_only(path, *arguments, real=os.open):
        if Path(path).is_dir():
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments)

    def busy_at_first(real):
        def change(path, *arguments, **options):
            if path.exists() and path not in refusals:
                refusals.append(path)
                raise PermissionError(errno.EACCES, "It is being used by another process")
            return real(path, *arguments, **options)

        return change

    monkeypatch.setattr(snapshot_folder, "_WINDOWS", True)
    monkeypatch.setattr(os, "open", open_files_only)
    monkeypatch.setattr(Path, "replace", busy_at_first(Path.replace))
    monkeypatch.setattr(Path, "unlink", busy_at_first(Path.unlink))
    assert all(pumps.save(sequence, {}, state(), keep=1).result() for sequence in (1, 2))
    assert (sequences(pumps), failures(metrics)) == ([2], 0)
    assert [path.suffix for path in refusals] == [".partial", ".partial", ".snapshot"]


def test_a_mount_that_cannot_sync_folders_still_takes_snapshots(pumps, monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", files_only)
    assert pumps.save(1, {}, state()).result()


def test_a_file_that_cannot_be_deleted_does_not_undo_a_save(pumps, metrics, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    pumps.save(1, {}, state()).result()
    monkeypatch.setattr(snapshot_folder.Folder, "delete", refuse)
    assert pumps.save(2, {}, state(), keep=1).result()
    assert (sequences(pumps), failures(metrics)) == ([2, 1], 1)


def test_probing_leaves_nothing_and_refuses_a_wrong_place(tmp_path):
    SnapshotStore(tmp_path / "state").probe()
    assert not [*(tmp_path / "state").iterdir()]
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="cannot write in"):
        SnapshotStore(tmp_path / "file" / "state").probe()


def test_a_full_disk_does_not_stop_the_start(tmp_path, monkeypatch):
    tried = []

    def full(path):
        tried.append(path.parent)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "touch", full)
    SnapshotStore(tmp_path).probe()
    assert tried == [tmp_path]
