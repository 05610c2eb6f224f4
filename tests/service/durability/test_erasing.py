"""Deleted data leaves the store, even through a crash."""

import struct

import pytest

from streamred.service.snapshots import parts
from streamred.service.snapshots.writer import SnapshotWriter


@pytest.mark.parametrize("part_bytes", [parts.PART_BYTES, 1000])
@pytest.mark.parametrize("deletes", [True, False])
def test_the_next_owner_erases_what_a_crash_has_spared(rig, monkeypatch, part_bytes, deletes):
    def is_stored():
        return any(
            struct.pack("d", 0.987) in path.read_bytes() for path in (rig.folder / "i").glob("*/*")
        )

    monkeypatch.setattr(parts, "PART_BYTES", part_bytes)
    rig.broker.produce(
        b'{"id": "secret", "decision": 1, "a": 0.987, "b": 1, "c": 1, "d": 1, "e": 1}', 0, 0
    )
    rig.send(60)
    table = rig.catch_up(rig.make(every=1, upsert=True))
    with monkeypatch.context() as crash:
        crash.setattr(SnapshotWriter, "_prune", lambda *_: None)
        if deletes:
            rig.broker.produce(b'{"id": "secret", "deleted": true}', 0, 0)
        else:
            rig.send(1)
        rig.catch_up(table)
    before = rig.snapshots()
    assert is_stored() and len(before) > 1

    successor = rig.start(every=1, upsert=True)
    assert is_stored() != deletes
    assert rig.snapshots() == (before[-1:] if deletes else before)
    assert len(rig.held(successor)) == (60 if deletes else 62)
