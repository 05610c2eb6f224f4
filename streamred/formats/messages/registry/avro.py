"""Avro values as JSON, by fastavro."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from streamred.formats.messages.logical import converter
from streamred.formats.messages.registry.avro_program import program_of
from streamred.formats.messages.registry.client import UnusableSchemaError
from streamred.formats.validation import Fault
from streamred.model.arrays import Ints
from streamred.model.schema import MAX_NESTING

# The one logical type left in a schema. fastavro's own would lose a message to an odd value in a
# field that nobody reads, and do not know Debezium's.
_CONVERTED = "streamred"
_KEPT = "type", "name", "namespace", "symbols", "size", "fields", "items", "values"
_MISMATCH: Fault = (
    "malformed",
    f"it does not fit its Avro schema, or is nested over {MAX_NESTING} deep.",
)


def _convert(value: Any, schema: Any, _: Any) -> Any:
    convert = converter(*schema[_CONVERTED])
    return convert(value) if convert else value


for _type in "int", "long", "bytes", "fixed", "record":
    LOGICAL_READERS[f"{_type}-{_CONVERTED}"] = _convert


def reader(schemas: Sequence[Any]) -> tuple[Callable[[bytes], bytes | Fault], Ints]:
    """A reader and a program for the last of `schemas`, which may use the others' types."""
    named: dict[str, Any] = {}
    try:
        parsed = [fastavro.parse_schema(_prepared(schema), named) for schema in schemas]
    except Exception as error:  # the library has no one type for a bad schema
        raise UnusableSchemaError(f"{type(error).__name__}: {error}") from None
    bounded = _Bounded(named)
    # Only a record can carry the types that it uses, so the schema is put into one.
    value_field = {"name": "value", "type": bounded.copy(parsed[-1], 0)[0]}
    whole: Any = {"type": "record", "name": _CONVERTED, "fields": [value_field]}
    whole |= {"__fastavro_parsed": True, "__named_schemas": bounded.named}

    def read(value: bytes) -> bytes | Fault:
        stream = io.BytesIO(value)
        try:
            record: Any = fastavro.schemaless_reader(stream, whole)
        except (EOFError, ValueError, IndexError, OverflowError, TypeError):
            return _MISMATCH
        return msgspec.json.encode(record["value"]) if stream.tell() == len(value) else _MISMATCH

    return read, program_of(value_field["type"], bounded.named, _CONVERTED)


def _prepared(schema: Any) -> Any:
    """Only what is needed to read. A default is not, and Java allows some that fastavro refuses."""
    if isinstance(schema, list):
        return [*map(_prepared, schema)]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "enum":
        _check_names(schema["symbols"])
    elif schema.get("type") in ("record", "error"):
        _check_names([field["name"] for field in schema.get("fields", [])])
    kept = {key: _prepared(schema[key]) for key in _KEPT if key in schema}
    for name in schema.get("logicalType"), schema.get("connect.name"):
        if converter(name):
            return kept | {"logicalType": _CONVERTED, _CONVERTED: (name, schema.get("scale", 0))}
    return kept


def _check_names(names: Any) -> None:
    """Of fields or symbols. fastavro takes any value for one, and fails only on a message."""
    if names != [str(name).encode(errors="replace").decode() for name in names]:
        raise ValueError("the name of a field or a symbol is no text")
    if len(set(names)) < len(names):
        raise ValueError("it repeats the name of a field or a symbol")


class _Bounded:
    """Copies a parsed schema so that no value of it can overflow the stack or the memory.

    A record gets a name for each depth, which unrolls one that holds itself. Past the limit there
    is a union of nothing, which no value fits. A schema is refused if a few bytes of it could stand
    for countless values.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self.named: dict[str, Any] = {}
        self._parsed, self._empty = named, set[str]()

    def copy(self, schema: Any, depth: int) -> tuple[Any, bool]:
        """The copy, and whether its values take no bytes."""
        if isinstance(schema, list):
            return [self.copy(option, depth)[0] for option in schema], False
        if isinstance(schema, str):
            known = self._parsed.get(schema)
            return self.copy(known, depth) if known else (schema, schema == "null")
        if (kind := schema["type"]) not in ("record", "error", "array", "map"):
            return schema, kind == "null" or (kind == "fixed" and not schema["size"])
        if depth >= MAX_NESTING:
            return [], False
        if kind in ("record", "error"):
            return self._record(schema, depth)
        part = "items" if kind == "array" else "values"
        each, is_empty = self.copy(schema[part], depth + 1)
        if is_empty and kind == "array":
            raise UnusableSchemaError("it has an array of items that hold nothing")
        return {"type": kind, part: each}, False

    def _record(self, schema: dict[str, Any], depth: int) -> tuple[str, bool]:
        if (name := f"{schema['name']}@{depth}") not in self.named:
            parts = {f["name"]: self.copy(f["type"], depth + 1) for f in schema["fields"]}
            if all(is_empty for _, is_empty in parts.values()):
                if len(parts) > 1:
                    raise UnusableSchemaError("it has a record of fields that hold nothing")
                self._empty.add(name)
            fields = [{"name": field, "type": kind} for field, (kind, _) in parts.items()]
            self.named[name] = schema | {"name": name, "fields": fields}
        return name, name in self._empty
