"""Avro values as JSON, by fastavro."""

import io
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import fastavro
import msgspec
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from streamred.formats.messages.logical import converter
from streamred.formats.messages.registry.client import UnusableSchemaError
from streamred.formats.validation import Fault
from streamred.model.schema import MAX_NESTING

# The one logical type left in a schema. fastavro's own would lose a message to an odd value in a
# field that nobody reads, and do not know Debezium's.
_CONVERTED = "streamred"
_KEPT = "type", "name", "namespace", "symbols", "size", "fields", "items", "values"
_MISMATCH: Fault = "malformed", "it does not fit its Avro schema. Check the producer."


def _convert(value: Any, schema: Any, _: Any) -> Any:
    convert = converter(*schema[_CONVERTED])
    return convert(value) if convert else value


for _type in "int", "long", "bytes", "fixed", "record":
    LOGICAL_READERS[f"{_type}-{_CONVERTED}"] = _convert


def reader(schemas: Sequence[Any]) -> Callable[[bytes], bytes | Fault]:
    """For the last of `schemas`, which may use the types that those before it define."""
    named: dict[str, Any] = {}
    try:
        for schema in schemas[:-1]:
            fastavro.parse_schema(_prepared(schema), named)
        root = fastavro.parse_schema(_prepared(schemas[-1]), named)
        depth = _Measures(named).of(root)[1]
        # A record carries the types that it uses. Any other schema is put into one.
        whole: Any = {
            "type": "record",
            "name": _CONVERTED,
            "fields": [{"name": "value", "type": root}],
        }
        whole |= {"__fastavro_parsed": True, "__named_schemas": named}
    except UnusableSchemaError:
        raise
    except Exception as error:  # the library has no one type for a bad schema
        raise UnusableSchemaError(f"{type(error).__name__}: {error}") from None
    # The compiled reader would overflow the stack on a value that is nested without end.
    library: Any = fastavro if depth <= 2 * MAX_NESTING else _read_py

    def read(value: bytes) -> bytes | Fault:
        stream = io.BytesIO(value)
        try:
            text = msgspec.json.encode(library.schemaless_reader(stream, whole)["value"])
        except RecursionError:
            return "too_large", f"it is nested over {MAX_NESTING} deep. Send flat objects."
        except (EOFError, ValueError, IndexError, OverflowError, TypeError):
            return _MISMATCH
        return text if stream.tell() == len(value) else _MISMATCH

    return read


def _prepared(schema: Any) -> Any:
    """Only what is needed to read. A default is not, and Java allows some that fastavro refuses."""
    if isinstance(schema, list):
        return [*map(_prepared, schema)]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _prepared(schema[key]) for key in _KEPT if key in schema}
    for name in schema.get("logicalType"), schema.get("connect.name"):
        if converter(name):
            return kept | {"logicalType": _CONVERTED, _CONVERTED: (name, schema.get("scale", 0))}
    return kept


class _Measures:
    """Whether a type's values take no bytes, and how deep they can be.

    It refuses a schema by which a few bytes could stand for countless values.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._known: dict[str, tuple[bool, float]] = {}

    def of(self, schema: Any) -> tuple[bool, float]:
        if isinstance(schema, list):
            return False, max((self.of(option)[1] for option in schema), default=0)
        if isinstance(schema, str):
            return self.of(self._named[schema]) if schema in self._named else (schema == "null", 0)
        if schema["type"] in ("record", "error"):
            return self._record(schema)
        if schema["type"] in ("array", "map"):
            is_empty, depth = self.of(schema.get("items") or schema["values"])
            if is_empty and schema["type"] == "array":
                raise UnusableSchemaError("it has an array of items that hold nothing")
            return False, depth + 1
        return schema["type"] == "null" or schema.get("size", 1) <= 0, 0

    def _record(self, schema: dict[str, Any]) -> tuple[bool, float]:
        if (name := schema["name"]) not in self._known:
            self._known[name] = False, inf  # what it is to a part of itself
            parts = [self.of(field["type"]) for field in schema["fields"]]
            is_empty = all(empty for empty, _ in parts)
            if is_empty and len(parts) > 1:
                raise UnusableSchemaError("it has a record of fields that hold nothing")
            self._known[name] = is_empty, 1 + max((depth for _, depth in parts), default=0)
        return self._known[name]
