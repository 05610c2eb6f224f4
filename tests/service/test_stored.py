"""The objects that a stored table holds, seen from another process."""

import json

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from streamred import Reducer
from streamred.cli.main import app
from streamred.config.model import Grouping
from streamred.model.errors import DataError, UsageError
from streamred.model.settings.reduct import Window
from streamred.service import stored
from streamred.service.errors import InputLostError, NoMemoryError
from streamred.service.tables.categories import CategoryTexts
from tests.support.rig import JOURNAL, shown

SETTINGS = {"attributes": ("a", "kind"), "categories": ("kind",), "upsert": True}


def send(rig, **kinds):
    for name, kind in kinds.items():
        item = {"id": name, "a": [1, 2], "kind": kind, "decision": "x", "deleted": kind is None}
        rig.broker.produce(json.dumps(item).encode(), 1000, 0)


def kinds(rig):
    held = rig.objects(**SETTINGS)
    return dict(zip(held.names, map(held.texts.get, held.group.lo[:, 1].tolist()), strict=True))


@pytest.mark.parametrize("owner", ["running", "stopped", "with snapshots"])
def test_they_are_the_judges_and_nothing_is_written(rig, owner):
    settings = {"window": Window(objects=25)}
    rig.send(60)
    table = rig.start(**settings, every=3 if owner == "with snapshots" else 1e9)
    if owner == "stopped":
        rig.stop(table)
    before = rig.read(JOURNAL), rig.broker.epoch, rig.snapshots()
    held, items = rig.objects(), rig.judge().held
    assert held.names == [item["id"] for item in items] and held.settings.window.objects == 25
    assert held.group.hi.tolist() == [[i[a][1] for a in held.schema.attributes] for i in items]
    assert (rig.read(JOURNAL), rig.broker.epoch, rig.snapshots()) == before


def test_objects_without_an_id_have_the_numbers_that_witnesses_use(rig):
    rig.send(30, partition=0)
    table = rig.start(id=None, window=Window(objects=20))
    names = rig.objects().names
    assert names == list(range(11, 31))
    assert {name for pair in shown(table)["witnesses"].values() for name in pair} < set(names)


def test_it_says_why_it_cannot_have_them(rig, monkeypatch):
    with pytest.raises(DataError, match="has not run yet"):
        rig.objects()
    rig.send(20, partition=0)
    rig.stop(rig.start())
    rig.broker.expired["in", 0] = 20
    with pytest.raises(InputLostError, match=f"snapshots can be read: .*{rig.folder.name}/i"):
        rig.objects(instance="laptop")
    monkeypatch.setattr(stored, "spare_memory", lambda: 1000)
    with pytest.raises(NoMemoryError, match="20 objects need"):
        rig.objects()


def test_a_snapshot_has_the_texts_of_held_categories_and_of_no_others(rig):
    send(rig, p="red", q="a secret", r="blue")
    table = rig.start(**SETTINGS)
    send(rig, q=None, r="grün")
    rig.stop(rig.run(table))
    rig.broker.expired["in", 0] = 5
    [snapshot] = rig.snapshots()
    assert b"secret" not in snapshot.read_bytes() and b"blue" not in snapshot.read_bytes()
    assert kinds(rig) == {"p": "red", "r": "grün"}


def test_a_snapshot_looks_for_unused_texts_only_once_an_object_has_left(rig, monkeypatch):
    scans, values_of = [], Reducer.values_of
    monkeypatch.setattr(Reducer, "values_of", lambda *a: scans.append(a) or values_of(*a))
    for kind, is_scanned in ("red", False), ("blue", True):
        send(rig, p=kind)
        rig.stop(rig.start(**SETTINGS))
        assert kind.encode() in rig.snapshots()[-1].read_bytes()
        assert bool(scans) == is_scanned


def test_texts_that_no_object_has_do_not_pile_up(rig):
    settings = SETTINGS | {"group": Grouping(size=500, wait=0)}
    for first in range(0, 5000, 500):
        items = [{"id": 1, "a": 1, "kind": f"k{first + n}", "decision": 0} for n in range(500)]
        rig.broker.produce(json.dumps(items).encode(), 1000, 0)
    rig.start(**settings)
    assert kinds(rig) == {"1": "k4999"} and len(rig.objects(**SETTINGS).texts) < 2000


def test_texts_that_an_earlier_release_did_not_store_are_sought_in_the_input(rig, monkeypatch):
    send(rig, p="red", q="green", r="blue", s="green")
    with monkeypatch.context() as released:
        released.setattr(CategoryTexts, "state", lambda _: None)
        rig.stop(rig.start(**SETTINGS))
    rig.broker.expired["in", 0] = 2
    found = kinds(rig)
    assert found.pop("p").startswith("unknown-") and rig.objects(**SETTINGS).unknown_texts == 1
    assert found == {"q": "green", "r": "blue", "s": "green"}


def test_the_command_writes_them(rig, tmp_path):
    def export(out):
        arguments = "export", "--config", config, "--table", "t", "--out", tmp_path / out
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output

    send(rig, p="red", q="blue")
    rig.start(**SETTINGS)
    table = {"input": {"topic": "in"}, "output": {"topic": "out"}, "attributes": ["a"]}
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"kafka": {"bootstrap_servers": "-"}, "tables": {"t": table}}))
    said = export("t.csv")
    assert "2 objects" in said and "--categories kind" in said
    rows = [["p", 1, 2, "red", "x"], ["q", 1, 2, "blue", "x"]]
    assert pd.read_csv(tmp_path / "t.csv").to_numpy().tolist() == rows
    for out in "t.txt", "missing/t.csv":
        with pytest.raises(UsageError, match="--out"):
            export(out)
