"""Journals written by any release must stay readable, so these entries never change."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from streamred.formats.messages.decoder import decoder_for
from streamred.kafka.batches import Records
from streamred.kafka.records import Fetched
from streamred.model.schema import Schema
from streamred.model.settings.reduct import Settings, Window
from streamred.service.durability.entries import Claim, Setup, Step, TopicName
from streamred.service.sources.grouping import Buffer, TopicGroup
from streamred.service.tables.interfaces import InputFormat
from tests.support.judge import stream
from tests.support.rig import Rig, shown

RELEASED = Path(__file__).with_name("journal-1")
CLAIM = b"""{"entry": "claim", "format": 1, "fleet": "plant", "instance": "node-1",
"state": "owns", "problem": null}"""
STEP = b"""{"entry": "step", "format": 1, "kind": "settings", "sequence": 8, "id": "c3",
"fleet": "plant", "instance": "node-1", "origin": 0, "ranges": {"0": [70, 70]}, "checksum": 0,
"setup": {"topic": "in", "topic_id": "9d",
 "schema": {"attributes": ["a", "b"], "categories": ["b"], "decision": "fault", "id": "@key",
  "time": null, "upsert": true, "max_missing": 0.5, "exclude": []},
 "settings": {"attributes": ["a", "b"], "alpha": 0.6, "relation": "jaccard",
  "window": {"objects": 50, "age": null, "per_class": true}, "upsert": true, "radius": {"a": 0.5},
  "tolerance": 0.0, "keep": [], "exclude": [], "cost": {}}},
"version": 3, "announced": true, "reduct": ["a"], "witnesses": {"a": ["m-1", 7]},
"seen": 70, "objects": 50}"""


def test_entries_of_format_1():
    claim, step = (msgspec.json.decode(entry, type=Claim | Step) for entry in (CLAIM, STEP))
    assert claim == Claim(format=1, fleet="plant", instance="node-1", state="owns")
    assert (step.ranges, step.witnesses) == ({0: (70, 70)}, {"a": ("m-1", 7)})
    schema = Schema(
        ("a", "b"), ("b",), "fault", "@key", upsert=True, max_missing=0.5, counts_silent=True
    )
    schema = replace(schema, verbatim=True)
    window = Window(50, per_class=True)
    settings = Settings(("a", "b"), 0.6, window=window, upsert=True, radius={"a": 0.5})
    assert step.setup == Setup.of({"input": TopicName("in", "9d")}, InputFormat(schema), settings)


def test_the_order_and_checksum_of_format_1():
    def records(*timestamps):
        values = [b'{"a": %d, "decision": 1}' % timestamp for timestamp in timestamps]
        keys = [b"key", *[None] * (len(values) - 1)]
        buffer = Buffer(0)
        for row in zip(range(len(values)), timestamps, keys, values, strict=True):
            buffer.extend(Fetched(Records.of([row]), row[0] + 1, [], None))
        return buffer

    parts = {0: records(10, 99, 30), 1: records(10, 20, 40)}
    group = TopicGroup.of({0: 3, 1: 3}, parts, decoder_for(Schema(("a",))))
    assert group.partitions.tolist() == [0, 1, 1, 0, 0, 1]
    assert group.decoded.group.lo[:, 0].tolist() == [10, 10, 20, 99, 30, 40]
    assert group.checksum == 871574815


def released_table(tmp_path, monkeypatch, has_snapshot):
    """It has upserts and an age window. After its snapshot, α changed and the daemon was killed."""
    rig, frozen = Rig(tmp_path, monkeypatch), json.loads((RELEASED / "topics.json").read_text())
    for place, records in frozen["topics"].items():
        topic, partition = place.split(":")
        for timestamp, value in records:
            key = None if topic == "in" else b"t"
            rig.broker.produce(value.encode(), timestamp, int(partition), key, topic=topic)
    if has_snapshot:
        shutil.copytree(RELEASED, tmp_path / "i")
    return rig, frozen


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_table_whose_settings_name_no_alpha_goes_on_whole(tmp_path, monkeypatch, has_snapshot):
    rig, frozen = released_table(tmp_path, monkeypatch, has_snapshot)
    events, settings = rig.read("out"), {"upsert": True, "window": Window(age=45)}
    settings["alpha"] = Settings(("a",)).alpha
    table = rig.start(**settings)
    assert shown(table)["state"] == "running" and rig.read("out")[: len(events)] == events
    assert rig.steps()[-1]["setup"]["settings"]["alpha"] == "auto"
    assert rig.held(table) == rig.held(rig.start(**settings)) == frozen["held"]
    assert [event["version"] for event in rig.read("out")] == [*range(1, len(rig.read("out")) + 1)]


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_table_of_format_1_is_recovered_whole_and_goes_on(tmp_path, monkeypatch, has_snapshot):
    rig, frozen = released_table(tmp_path, monkeypatch, has_snapshot)
    events, settings = rig.read("out"), {"upsert": True, "alpha": 0.2, "window": Window(age=45)}
    table = rig.start(**settings)
    assert (shown(table)["version"], rig.read("out")) == (len(events), events)
    assert rig.held(table) == frozen["held"]

    ids = rig.send(30)
    rig.lose_snapshots()  # so that one replay crosses both formats
    assert sorted(rig.held(rig.start(**settings))) == sorted(ids)
    assert rig.read("out")[len(events)]["version"] == len(events) + 1


def test_a_table_of_the_release_goes_on_comparing_text_as_written(tmp_path, monkeypatch):
    """It may hold "p ", which a deletion must still find. A reset starts with the usual rule."""
    rig, _ = released_table(tmp_path, monkeypatch, has_snapshot=True)
    settings = {"upsert": True, "alpha": 0.2, "window": Window(age=45)}
    rig.start(**settings)
    message = json.loads(next(stream(5, bad=0))) | {"id": "p "}
    rig.broker.produce(json.dumps(message).encode(), int(1000 * time.time()), 0)
    assert "p " in rig.held(rig.start(**settings))
    rig.lose_snapshots()
    table = rig.start(**settings)
    assert "p " in rig.held(table)

    rig.stop(table)
    rig.reset("earliest", **settings)
    held = rig.held(rig.start(**settings))
    assert "p" in held and "p " not in held


def test_format_1_rejects_what_later_formats_read():
    schema = Schema(("a", "b"), id="id", time="at", upsert=True, counts_silent=True, verbatim=True)
    good = {"id": "p ", "a": 1, "b": 1, "at": "20270102", "decision": "?", "deleted": "yes"}
    changes = {}, {"a": float("nan")}, {"a": "NA"}, {"at": "2027-01-02 UTC"}, {"decision": 1.5}
    messages = [json.dumps(good | change).encode() for change in changes]
    decoded = decoder_for(schema, flat=True).decode(messages)
    group = decoded.group
    assert [*group.ids, *group.classes, *group.times, *group.deleted] == [
        "p ",
        "?",
        20270102,
        False,
    ]
    assert [r.reason for r in decoded.rejections] == [
        "not_finite",
        "bad_value",
        "bad_time",
        "bad_value",
    ]
