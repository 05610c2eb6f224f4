import json
import random
from dataclasses import replace

import numpy as np
import pytest

from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.encoding import encode
from streamred.formats.messages.json import JsonDecoder
from streamred.formats.messages.pieces import split
from streamred.formats.messages.scanner import field_table
from streamred.model.schema import (
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    MAX_OBJECTS_PER_MESSAGE,
    MAX_TEXT_LENGTH,
    Schema,
)
from tests.formats import reference
from tests.formats.reference import values_of

SCHEMA = Schema(("a", "b"), id="id")
GOOD = b'{"id": "g", "decision": "x", "a": [1, 2], "b": 3}'


def decode(*messages, keys=None, timestamps=None, **schema):
    values = [json.dumps(m).encode() if isinstance(m, dict | list) else m for m in messages]
    return JsonDecoder(replace(SCHEMA, **schema)).decode(values, keys, timestamps)


def reasons(decoded):
    return [rejection.reason for rejection in decoded.rejections]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"a": [1, 2.5]}, (1, 2.5)),
        ({"a_lo": -1, "a_hi": 1}, (-1, 1)),
        ({"a_max": 4, "a_min": 3}, (3, 4)),
        ({"a_min": 3, "a": 3.5, "a_max": 4}, (3, 4)),
        ({"a": 7}, (7, 7)),
        ({"a": "7.5"}, (7.5, 7.5)),
        ({"a": ["1e2", " 200 "]}, (100, 200)),
        ({"a": [5e-324, 1.7976931348623157e308]}, (5e-324, 1.7976931348623157e308)),
        ({"a": None}, None),
        ({"a": [None, 3]}, None),
        ({"a_lo": 3}, None),
        ({"other": {"a": 5}}, None),
    ],
)
def test_forms_of_a_value(fields, expected):
    assert values_of(decode({"decision": "x", "b": 0, **fields}).group) == [[expected, (0, 0)]]


def test_spellings_of_one_class():
    decoded = decode(*({"decision": value, "a": 1} for value in (1, 1.0, "1", True, "true")))
    assert decoded.group.classes.tolist() == ["1", "1", "1", "true", "true"]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"a": 1}', "no_class"),
        (b'{"decision": "", "a": 1}', "no_class"),
        (b'{"decision": NaN, "a": 1}', "no_class"),
        (b'{"decision": [1], "a": 1}', "bad_value"),
        (b'{"decision": "\\ud800", "a": 1}', "bad_value"),
        (b'{"decision": "%s", "a": 1}' % (b"x" * (MAX_TEXT_LENGTH + 1)), "bad_value"),
        (b'{"decision": 1, "a": [2, 1]}', "reversed"),
        (b'{"decision": 1, "a": [1, 1e999]}', "not_finite"),
        (b'{"decision": 1, "a": Infinity, "b": 1}', "not_finite"),
        (b'{"decision": 1, "a": %s}' % (b"9" * 5000), "not_finite"),
        (b'{"decision": 1, "a": "hot", "b": 1}', "bad_value"),
        (b'{"decision": 1, "a": true, "b": 1}', "bad_value"),
        (b'{"decision": 1, "a": [1, 2, 3], "b": 1}', "bad_value"),
        (b'{"decision": 1}', "too_many_missing"),
        (b"17", "malformed"),
        (b'{"decision": 1, "a": 1, "c": %s}' % (b"[" * 50_000 + b"]" * 50_000), "too_large"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_object_costs_only_itself(bad, reason):
    decoded = decode(GOOD, b"[%s, %s, %s]" % (GOOD, bad, GOOD))
    assert decoded.records.tolist() == [0, 1, 1]
    [rejection] = decoded.rejections
    assert (rejection.reason, rejection.record, rejection.position) == (reason, 1, 1)
    assert rejection.raw == bad
    assert rejection.message.isprintable() and len(rejection.message) < 250


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "malformed"),
        (b" ", "malformed"),
        (b'{"decision": "\xff", "a": 1}', "malformed"),
        (b"[" * 100_000, "malformed"),
        (GOOD + GOOD, "malformed"),
        (GOOD + b"\0", "malformed"),
        (b"[" + GOOD + b",]", "malformed"),
        (None, "tombstone"),
        (GOOD + b" " * MAX_MESSAGE_BYTES, "too_large"),
        (b"[" + b"1," * MAX_OBJECTS_PER_MESSAGE + b"1]", "too_large"),
    ],
    ids=lambda value: repr(value[:20] if value else value),
)
def test_a_bad_message_costs_only_itself(bad, reason):
    decoded = decode(GOOD, bad, GOOD)
    assert decoded.records.tolist() == [0, 2]
    assert [(r.reason, r.record, r.raw) for r in decoded.rejections] == [(reason, 1, bad or b"")]


def test_a_rejection_names_its_object_where_it_can():
    decoded = decode(GOOD, {"id": "p7", "decision": "x", "a": "hot"}, {"a": 1}, b"{")
    assert [rejection.id for rejection in decoded.rejections] == ["p7", "", ""]


def test_what_is_at_a_limit_passes():
    deep = b"[" * (MAX_NESTING - 1) + b"]" * (MAX_NESTING - 1)
    assert not decode(b'{"decision": "%s", "a": 1, "c": %s}' % (b"x" * 1024, deep)).rejections
    assert len(decode([{"decision": 1, "a": 1}] * MAX_OBJECTS_PER_MESSAGE).group) == 100_000


def test_nothing_to_decode():
    assert decode().group.lo.shape == (0, 2)
    assert decode([]).rejections == []


@pytest.mark.parametrize("escaped", [True, False])
def test_names_beyond_ascii(escaped):
    names = "größe", "温度", "🌡", 'a"/\\\n'
    message = json.dumps({"decision": "é", **dict.fromkeys(names, 1)}, ensure_ascii=escaped)
    assert values_of(decode(message.encode(), attributes=names).group) == [[(1, 1)] * 4]


def test_a_category_has_one_code_in_any_company():
    def codes(*values):
        messages = ({"decision": 1, "a": value, "b": 1} for value in values)
        return decode(*messages, categories=("a",)).group.lo[:, 0].tolist()

    red, one, text_one, blue, absent = codes("red", 1.0, "1", "blue", None)
    assert codes("blue", "red") == [blue, red]
    assert one == text_one and len({red, one, blue}) == 3 and np.isnan(absent)


def test_an_excluded_attribute_rejects_nothing():
    messages = ({"decision": 1, "a": 1, "b": value} for value in ("hot", [2, 1], None))
    decoded = decode(*messages, exclude=("b",), max_missing=0)
    assert values_of(decoded.group) == [[(1, 1), None]] * 3


def test_deletions_need_upsert_and_an_id():
    messages = {"id": 5, "deleted": True}, {"deleted": True}, {"decision": 1, "a": 1}, GOOD
    decoded = decode(*messages, upsert=True)
    assert decoded.group.ids.tolist() == ["5", "g"]
    assert decoded.group.deleted.tolist() == [True, False]
    assert reasons(decoded) == ["no_id", "no_id"]
    assert "upsert" in decode(messages[0]).rejections[0].message


def test_the_key_is_an_id_only_on_request():
    keys = [b"k", b"\xff\x01", None]
    decoded = decode(GOOD, None, None, keys=keys, id="@key", upsert=True)
    assert decoded.group.ids.tolist() == ["k", "0xff01"]
    assert decoded.group.deleted.tolist() == [False, True]
    assert reasons(decoded) == ["no_id"]
    assert decode(GOOD, keys=[b"k"]).group.ids.tolist() == ["g"]


def test_times():
    moment = 1_700_000_000
    forms = moment, moment * 1000, str(moment), "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00"
    times = *forms, "2023-11-14T22:13:20", "soon", None, 1e300
    decoded = decode(*({"decision": 1, "a": 1, "at": time} for time in times), time="at")
    assert decoded.group.times.tolist() == [moment] * 6
    assert reasons(decoded) == ["bad_time"] * 3
    assert decode(GOOD, [], GOOD, timestamps=[1500, 0, -1]).group.times.tolist() == [1.5, 0]
    deletion = decode({"id": 1, "deleted": True}, timestamps=[2000], time="at", upsert=True)
    assert deletion.group.times.tolist() == [2]


@pytest.mark.parametrize("per_message", [1, 2])
def test_encoding_is_undone_by_decoding(per_message):
    schema = Schema(("a", "b", "c"), ("c",), id="id")
    objects = [
        {"id": "a\n\u2028b", "decision": "x", "a": [0.1, 1 / 3], "b": 1e-9, "c": "é"},
        {"id": "2", "decision": "y", "a": None, "b": 5, "c": "f"},
        {"id": "3", "decision": "y", "a": [1, 1], "b": 5, "c": None},
    ]
    decoded = JsonDecoder(schema).decode([json.dumps(objects).encode()])
    messages = [*map(json.loads, encode(schema, decoded.group, decoded.texts, per_message))]
    assert messages == (objects if per_message == 1 else [objects[:2], objects[2:]])


def random_value(rng, depth=0):
    number = rng.choice([rng.randint(-3, 3), round(rng.uniform(-9, 9), rng.randint(0, 17))])
    number *= rng.choice([1, 1, 1, 10 ** rng.randint(-25, 25)])
    odd = None, True, "", "x", 'é\\"', "\ud83d", "1.", "-", "nan", float("nan"), -float("inf")
    choices = [number, number, str(number), [number, abs(number) * 2], rng.choice(odd)]
    if depth < 3 and rng.random() < 0.3:
        parts = [random_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
        choices = [parts, dict(zip("abc", parts, strict=False))]
    return rng.choice(choices)


def random_message(rng):
    def one():
        names = rng.sample(["a", "b", "c", "a_lo", "a_hi", "b_min", "b_max"], rng.randint(0, 3))
        found = {"id": rng.choice(["i", 7, None]), "decision": rng.choice(["x", 1, 2.0, False])}
        return found | {"a": [1, 2]} | {name: random_value(rng) for name in names}

    value = one() if rng.random() < 0.6 else [one() for _ in range(rng.randint(0, 3))]
    text = json.dumps(value, indent=rng.choice([None, 1]), separators=rng.choice([",:", None]))
    message = bytearray(text.encode())
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(message) + 1)
        new = rng.choices(b'{}[]",:\\ \n\0\xff.eE-+01nu', k=rng.randint(0, 1))
        message[at : at + rng.randint(0, 2)] = new
    return bytes(message)


def is_plain(message):
    try:
        return bool(reference.decode([message], SCHEMA.attributes))
    except reference.OddTextError:
        return False


@pytest.mark.parametrize("seed", range(10))
def test_damaged_messages_agree_with_the_reference(seed):
    rng = random.Random(seed)
    messages = [random_message(rng) for _ in range(2000)]
    if seed < 2:  # as a journal of format 1 is replayed
        released = JsonDecoder(replace(SCHEMA, counts_silent=True), flat=True).decode(messages)
        accepted, rejected = reference.decode(messages, SCHEMA.attributes, released=True)
        assert values_of(released.group) == [values for *_, values in accepted]
        assert [(r.record, r.position) for r in released.rejections] == rejected
    messages = [*filter(is_plain, messages)]
    accepted, rejected = reference.decode(messages, SCHEMA.attributes)
    assert min(len(accepted), len(rejected)) > 300

    decoded = decode(*messages)
    group = decoded.group
    rows = zip(decoded.records, group.ids, group.classes, values_of(group), strict=True)
    assert list(rows) == accepted
    assert [(r.record, r.position) for r in decoded.rejections] == rejected

    # A replay reads other batches, and must come to the same.
    apart = [decode(message) for message in messages[:200]]
    assert [v for d in apart for v in values_of(d.group)] == [a[3] for a in accepted if a[0] < 200]
    together = [r.message for r in decoded.rejections if r.record < 200]
    assert [r.message for d in apart for r in d.rejections] == together


def test_accepted_rows_can_be_rejected_later_with_their_places():
    good = [b'{"a": %d, "decision": "x"}' % n for n in range(5)]
    values = [good[0], b"[%b, 7, %b,%b]" % (*good[1:4],), b"{", b"\xef\xbb\xbf" + good[4], None]
    decoder = decoder_for(Schema(("a",)))
    decoded = decoder.reject(
        values, decoder.decode(values), np.array([0, 0, 1, 0, 1], bool), "too_many_classes", "no"
    )
    assert (decoded.group.lo[:, 0].tolist(), decoded.records.tolist()) == ([0, 1, 3], [0, 1, 1])
    assert [(r.reason, r.record, r.position, r.raw) for r in decoded.rejections] == [
        ("malformed", 1, 1, b"7"),
        ("too_many_classes", 1, 2, good[2]),
        ("malformed", 2, None, b"{"),
        ("too_many_classes", 3, None, good[4]),
        ("tombstone", 4, None, b""),
    ]
    same = decoder.reject(values, decoded, np.zeros(3, bool), "too_many_classes", "no")
    assert (same.rejections, len(same.group)) == (decoded.rejections, 3)


def test_objects_are_estimated_whatever_an_array_holds():
    one = b'{"a": [1, 2], "b": 3, "decision": "x"}'
    values = [
        None,
        b"",
        one,
        b"[%b]" % b",".join([one] * 50),
        b"[1,2,3]",
        b"[{}" + b",0" * 99 + b"]",
    ]
    estimates = decoder_for(Schema(("a", "b"))).estimate_objects(values)
    assert estimates.tolist() == [1, 1, 1, 50, 3, 100]


VALUES = [
    *("1", "-0", "2.5", "-12.625", "0.1", "1e2", "1.5E-3", "0.30000000000000004", "9" * 25, "null"),
    *("true", "NaN", '"3.5"', '"x"', '""', '"{}"', '"[{"', '"a\\"b"', "{}", '{"a": 1}', "[]"),
    *("[1,2]", "[-1.5, 2e1]", "[ 1,2]", "[1,2,3]", "[3,2]", "[null,2]", '["1","2"]', "[[1,2],3]"),
    *("01", "-", "1.", ".5", "-01.5", "1.2.3", "1e", "[1,]", "[1,02]", "nul", '"x'),
]
FORMS = [
    '{"id":"i","decision":"x","a":%s,"b":%s}',
    '{"a_lo": %s, "a_hi": %s, "b": 1, "decision": 1, "a name of some length": 2}',
    '{ "n": {"a": %s, "m": {}}, "a": 1, "a" : %s,\n "decision": "x" }',
    '{"id": %s, "decision": %s, "a": [1, 2], "b": 3}',
    '{"decision": "x", "A": %s, "B": %s}',
]


@pytest.mark.parametrize("form", FORMS)
def test_a_message_means_the_same_after_others_of_its_form(form):
    """Such messages take the scanner's short cut, and one that comes alone does not."""
    rng, usual = random.Random(1), (form % (1, 2)).encode()
    odd = [(form % rng.choice([(v, 5), (-5, v), (v, v)])).encode() for v in VALUES * 3]
    odd += [usual[:at] + new + usual[at + 1 :] for at in range(len(usual)) for new in (b"", b"0")]
    odd += [b"[%b,%b]" % (usual, message) for message in odd[: len(VALUES)]]

    def outcomes(decoded, record):
        group = decoded.group[decoded.records == record]
        faults = [(r.position, r.message, r.raw) for r in decoded.rejections if r.record == record]
        return [*group.ids], [*group.classes], values_of(group), faults

    together = decode(*(each for message in odd for each in (usual, usual, message)), usual)
    for number, message in enumerate(odd):
        assert outcomes(together, 3 * number + 2) == outcomes(decode(message), 0), message


def test_objects_of_one_form_have_their_numbers_read_as_they_are_scanned():
    piece = split([GOOD] * 5, field_table(["a", "b"]))
    assert piece.numbers[4:8].tolist() == [[1, 2], [3, 3]] * 2
