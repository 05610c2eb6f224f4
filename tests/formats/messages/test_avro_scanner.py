"""Avro's short cut gives what fastavro's JSON gives, for random schemas, values and damage."""

import io
import json
import random

import fastavro
import numpy as np
import pytest

from streamred.formats.messages import unpacking
from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.registry import avro, avro_program, avro_scanner
from streamred.model.schema import Schema
from streamred.model.settings.inputs import RegistryConfig
from testkit.runners.registry import StandIn, record

NUMBERS = [0.0, -0.0, 1.5, -273.15, 1 / 3, 1e300, 5e-324, float("nan"), float("inf")]
WHOLES = [0, 7, -1, -10, 99, 100, 2**53 + 1, -(2**62), 1_798_761_600, 20270131]
TEXTS = ["", "a", "leak", " 1.5", "1,5", "é", "°C", "NA", "true", "{", "2027-01-02T09:30:00Z"]
ODD_TEXTS = ['say "hi"', "a\\b", "a\nb", '{"x": 1}']
UNITS = {"timestamp-millis": 10**3, "timestamp-micros": 10**6, "local-timestamp-nanos": 10**9}
TABLES = [
    Schema(("x", "y", "in.x"), decision="kind", id="name", time="at"),
    Schema(("x", "in.x", "kind"), decision="name", categories=("kind",), max_missing=1.0),
    Schema(("x", "in.y"), decision="", id="name", time="at", raw=True),
    Schema(("a", "leak"), decision="", time="at", raw=True, sensor="kind", value="x"),
    Schema(("x",), decision="kind", id="at", time="at", upsert=True),
]


@pytest.fixture(scope="module")
def registry():
    with StandIn() as server:
        yield server


class Maker:
    """Each method gives a type and a function for its values. `odd` ones defeat the short cut."""

    def __init__(self, dice, is_odd):
        self.dice, self.is_odd, self.names = dice, is_odd, 0

    def name(self):
        self.names += 1
        return f"T{self.names}"

    def one_of(self, kind, values):
        return kind, lambda: self.dice.choice(values)

    def number(self):
        floats = [value for value in NUMBERS if value != 1e300]
        plain = [("double", NUMBERS), ("float", floats), ("long", WHOLES), ("string", TEXTS)]
        return self.one_of(*self.dice.choice(plain))

    def label(self):
        symbols = ["a", "leak", "B"]
        enum = {"type": "enum", "name": self.name(), "symbols": symbols}
        texts = TEXTS + ODD_TEXTS * self.is_odd
        plain = [("string", texts), (enum, symbols), ("int", [0, -5]), ("boolean", [True, False])]
        return self.one_of(*self.dice.choice(plain))

    def moment(self):
        name, per_second = self.dice.choice([*UNITS.items()])
        counts = [1_798_761_600 * per_second + more for more in (0, 1, 123, 987_654)]
        counts += [0, -5, 2**62] * self.is_odd
        return self.one_of({"type": "long", "logicalType": name}, counts)

    def other(self):
        fixed = {"type": "fixed", "name": self.name(), "size": 2}
        decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
        day = {"type": "int", "logicalType": "date"}
        plain = [("bytes", [b"", b"\xff"]), (fixed, [b"\xff\0"]), (decimal, [b"\1"]), (day, [9])]
        if self.dice.random() < 0.5:
            return self.one_of(*self.dice.choice(plain))
        kind, item = self.dice.choice([self.number, self.other, self.nested])()
        array = {"type": "array", "items": kind}
        return array, lambda: [item() for _ in range(self.dice.choice([0, 2, 2, 3]))]

    def nested(self):
        if self.dice.random() < 0.5:
            return self.row(x=self.number, y=self.number, z=self.other)
        kind, item = self.optional(self.other if self.is_odd else self.number)
        keys = ["x", "y", "é", "x.y", ""]
        return {"type": "map", "values": kind}, lambda: {
            key: item() for key in self.dice.sample(keys, self.dice.randrange(4))
        }

    def optional(self, make):
        kind, value = make()
        if self.dice.random() < 0.5:
            return kind, value
        return self.dice.sample(["null", kind], 2), lambda: self.dice.choice(
            [None, value(), value()]
        )

    def row(self, **makers):
        if self.is_odd:
            any_kind = [self.number, self.label, self.moment, self.other]
            makers[self.dice.choice([*makers, "op", "schema"])] = self.dice.choice(any_kind)
        names = self.dice.sample([*makers], len(makers) - (self.dice.random() < 0.2))
        parts = {name: self.optional(makers[name]) for name in names}
        kind = record(self.name(), **{name: kind for name, (kind, _) in parts.items()})
        return kind, lambda: {name: value() for name, (_, value) in parts.items()}

    def frames(self, registry, count):
        labels = dict.fromkeys(["kind", "name", "deleted", "Note"], self.label)
        numbers = dict.fromkeys(["x", "y", "y_min", "y_max"], self.number)
        kind, value = self.row(
            **labels, **numbers, at=self.moment, more=self.other, **{"in": self.nested}
        )
        number, schema = (
            registry.register("s", {"schema": json.dumps(kind)}),
            fastavro.parse_schema(kind),
        )
        for _ in range(count):
            stream = io.BytesIO()
            fastavro.schemaless_writer(stream, schema, value())
            yield b"\0" + number.to_bytes(4) + stream.getvalue()


def outcome(decoded):
    arrays = {name: part for name, part in vars(decoded.group).items() if part is not None}
    rows = {name: repr(np.asarray(part).tolist()) for name, part in arrays.items()}
    return rows, decoded.records.tolist(), decoded.rejections, decoded.texts, decoded.unlisted


def takes_short_cut(registry, table, frames):
    """Both ways must agree."""
    decoder, real, taken = decoder_for(table, RegistryConfig(registry.url)), avro_scanner.split, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(avro_scanner, "split", lambda *a: taken.append(real(*a)) or taken[-1])
        found = outcome(decoder.decode(frames))
        patch.setattr(avro_scanner, "split", lambda *_: None)
        assert found == outcome(decoder.decode(frames))
    return bool(taken) and None not in taken


@pytest.mark.parametrize("table", TABLES[:4])
def test_plain_values_of_two_schemas_take_the_short_cut(registry, table):
    for seed in range(25):
        maker = Maker(random.Random(seed), is_odd=False)
        frames = [*maker.frames(registry, 12), *maker.frames(registry, 12)]
        assert takes_short_cut(registry, table, maker.dice.sample(frames, len(frames))), seed


@pytest.mark.parametrize("table", TABLES)
def test_odd_values_give_what_the_library_gives(registry, table):
    makers = (Maker(random.Random(seed), is_odd=True) for seed in range(40))
    frames = [frame for maker in makers for frame in maker.frames(registry, 2)]
    assert {takes_short_cut(registry, table, [frame]) for frame in frames} == {True, False}


def test_damage_gives_what_the_library_gives(registry):
    taken = set()
    for seed in range(30):
        maker = Maker(dice := random.Random(seed), is_odd=False)
        for frame in maker.frames(registry, 10):
            at = dice.randrange(5, len(frame))
            damaged = frame[:at] + dice.randbytes(dice.choice([0, 1, 1, 1, 2])) + frame[at + 1 :]
            taken.add(takes_short_cut(registry, TABLES[0], [damaged]))
    assert taken == {True, False}


def test_a_block_that_gives_its_size_is_read(registry):
    kind = record("Row", f={"type": "map", "values": "long"}, c="string")
    number = registry.register("s", {"schema": json.dumps(kind)})
    frame = b"\0" + number.to_bytes(4) + b"\x01\x06\x02x\x0e\x02\x02y\x01\x00\x02k"
    table = Schema(("f.x", "f.y"), decision="c")
    assert takes_short_cut(registry, table, [frame])
    assert decoder_for(table, RegistryConfig(registry.url)).decode([frame]).group.lo.tolist() == [
        [7, -1]
    ]


@pytest.mark.parametrize("long", ["symbol", "field"])
def test_a_short_schema_of_countless_long_names_makes_little_work(long, monkeypatch):
    text, hashed = "a" * 5000, []
    monkeypatch.setattr(avro_program, "path_hash", lambda path: hashed.append(len(path)) or 0)
    kind = {"type": "enum", "name": "T0", "symbols": [text]}
    kind = record("T0", **{text: "long"}) if long == "field" else kind
    for depth in range(11):
        kind = record(f"T{depth + 1}", left=kind, right=f"T{depth}")
    _, program = avro.reader([kind])
    assert len(program) + sum(hashed) < 3_000_000


def test_only_the_pieces_with_something_odd_go_to_the_library(registry, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 1000)
    frames = [*Maker(random.Random(1), is_odd=False).frames(registry, 200)]
    frames[150] = frames[150][:-1]
    assert not takes_short_cut(registry, TABLES[0], frames)

    real, unframed = unpacking.unframe, []
    monkeypatch.setattr(unpacking, "unframe", lambda f, r: unframed.append(len(f)) or real(f, r))
    decoded = decoder_for(TABLES[0], RegistryConfig(registry.url)).decode(frames)
    assert (150, "malformed") in [(r.record, r.reason) for r in decoded.rejections]
    assert 1 < max(unframed) < 50
