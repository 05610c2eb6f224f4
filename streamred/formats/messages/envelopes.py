"""The envelopes of Kafka Connect and Debezium, and Telegraf's batches."""

import json
from collections.abc import Iterable
from functools import lru_cache

import msgspec
import numpy as np

from streamred.formats.messages.logical import Converter, connect_converter
from streamred.formats.messages.paths import by_path
from streamred.formats.messages.scanner.layout import LEVEL, SLOT, VALUE_END, VALUE_START
from streamred.formats.messages.values import convert_json, load_json
from streamred.model.arrays import Bytes, Ints
from streamred.model.schema import DELETED

MARKS = "schema", "op", "metrics"  # an envelope has one of these fields
_OPERATIONS = b'"c"', b'"u"', b'"r"', b'"d"'  # create, update, read in a snapshot, delete
TRUNCATION = b'"t"'
_CACHED_SCHEMA_BYTES = 100_000  # so that the cache stays small

_raw_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def marks(text: Bytes, fields: Ints, slots: Iterable[int]) -> Ints:
    """The rows of `fields` that may show an envelope. `slots` are those of `MARKS`."""
    schema, operation, metrics = slots
    rows = np.flatnonzero(fields[:, SLOT] >= min(schema, operation, metrics))  # usually the last
    if not len(rows):
        return rows
    slot, start = fields[rows, SLOT], fields[rows, VALUE_START]
    first, is_letter = text[start], fields[rows, VALUE_END] - start == len(TRUNCATION)
    fits = (slot == schema) & ((first == ord("{")) | (first == ord("n")))
    fits |= (slot == operation) & (first == ord('"')) & is_letter
    fits |= (slot == metrics) & (first == ord("["))
    return rows.compress(fits & (fields[rows, LEVEL] == 1))


class Envelopes:
    """Works on valid JSON of a sane depth.

    The envelope's own fields stay within reach of a path, such as `source.ts_ms`, if `fields` names
    them. A deletion keeps only its `id`, so that it never passes for the row that it deletes. With
    `whole_deletions` it keeps that row. An object with a class in `decision` is a row itself.
    """

    def __init__(
        self, fields: Iterable[str], id: str | None, decision: str, whole_deletions: bool
    ) -> None:
        self._roots = sorted({path.partition(".")[0] for path in fields})
        self._id, self._whole_deletions = id, whole_deletions
        self._own_fields = {decision, DELETED} - {"op"}

    def open(self, envelope: bytes, *, is_alone: bool = False) -> bytes:
        """The object within, or else `envelope`. A whole message may give an array of them."""
        members = _members(envelope)
        if is_alone and members.keys() == {"metrics"} and members["metrics"].startswith(b"["):
            return members["metrics"]
        payload = connect_payload(members)
        if payload is None:
            return self._open_change(members) or envelope
        change = self._open_change(_members(payload)) if b'"op"' in payload else None
        return self._beside(change or payload, {"payload": payload})

    def _open_change(self, members: dict[str, bytes]) -> bytes | None:
        operation, after = members.get("op"), members.get("after", b"")
        is_row = any(members.get(name, b"null")[:1] not in b"n{" for name in self._own_fields)
        if is_row or operation not in _OPERATIONS:
            return None
        if operation != b'"d"':
            return self._beside(after, members) if after.startswith(b"{") else None
        if not (before := members.get("before", b"")).startswith((b"{", b"null")):
            return None
        row = self._beside(b"{}" if before == b"null" else before, members | {"after": before})
        if not self._whole_deletions:
            name = str(self._id)
            row = json.dumps({name: by_path(load_json(row)).get(name)}).encode()
        return deletion(row)

    def _beside(self, row: bytes, members: dict[str, bytes]) -> bytes:
        """`row` after the wanted `members`. Of two fields with one name, the later counts."""
        wanted = [b'"%b":%b' % (n.encode(), members[n]) for n in self._roots if _is_at(n, members)]
        return _joined(*wanted, row[1:-1]) if wanted else row


def _is_at(name: str, members: dict[str, bytes]) -> bool:
    return name in members and name.isidentifier()  # any other would need escapes


def deletion(row: bytes) -> bytes:
    return _joined(row[1:-1], b'"%b":true' % DELETED.encode())


def _joined(*members: bytes) -> bytes:
    return b"{%b}" % b",".join(member for member in members if member.strip())


def is_truncation(envelope: bytes) -> bool:
    members = _members(envelope)
    return members.get("op") == TRUNCATION and "source" in members


def connect_payload(members: dict[str, bytes], *, of_key: bool = False) -> bytes | None:
    """With its logical types converted. Only a key's may be other than an object."""
    if members.keys() != {"schema", "payload"}:
        return None
    schema, payload = members["schema"], members["payload"]
    if not (schema.startswith((b"{", b"null")) and (of_key or payload.startswith(b"{"))):
        return None
    convert = (_cached_converter if len(schema) < _CACHED_SCHEMA_BYTES else _converter)(schema)
    return convert_json(payload, convert) if convert else payload


def key_payload(key: bytes) -> bytes:
    """What a key that is a JSON object holds."""
    return connect_payload(_members(key), of_key=True) or key


def _converter(schema: bytes) -> Converter | None:
    return connect_converter(load_json(schema))


_cached_converter = lru_cache(256)(_converter)


def _members(value: bytes) -> dict[str, bytes]:
    try:
        return {name: bytes(part) for name, part in _raw_members(value).items()}
    except (msgspec.DecodeError, UnicodeError):  # such as NaN, which the scanner lets through
        return {name: json.dumps(part).encode() for name, part in load_json(value).items()}
