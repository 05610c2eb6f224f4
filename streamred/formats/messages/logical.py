"""The logical types of Kafka Connect, Debezium and Avro, as the plain values that they stand for.

A time becomes ISO 8601 text and a decimal a number. A value of another type than its schema says
is left as it is, to be rejected if the table reads it.
"""

import base64
import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

Converter = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_NANOSECONDS = {
    **dict.fromkeys([f"{_CONNECT}Date", f"{_DEBEZIUM}Date", "date"], 86400 * 10**9),
    **dict.fromkeys([f"{_CONNECT}Timestamp", f"{_DEBEZIUM}Timestamp", "timestamp-millis"], 10**6),
    **dict.fromkeys([f"{_DEBEZIUM}MicroTimestamp", "timestamp-micros"], 10**3),
    **dict.fromkeys([f"{_DEBEZIUM}NanoTimestamp", "timestamp-nanos"], 1),
}
_LONGEST_DECIMAL_BYTES = 500  # far beyond float64, and still quick to convert


def converter(name: object, scale: Any = 0) -> Converter | None:
    """For the logical type of this name, if its values need converting."""
    if name in (f"{_CONNECT}Decimal", "decimal"):
        return partial(decimal, scale=scale)
    if name == "io.debezium.data.VariableScaleDecimal":
        return _scaled_decimal
    unit = nanoseconds_of(name)
    return partial(moment, nanoseconds=unit) if unit else None


def nanoseconds_of(name: object) -> int:
    """The unit of the logical type of this name; 0 if it is no time."""
    return _NANOSECONDS.get(str(name).removeprefix("local-"), 0)


def moment(count: Any, nanoseconds: int) -> Any:
    """So many units since 1970. Beyond the calendar, as a database's infinity is, it is missing."""
    if type(count) is not int:
        return count
    try:
        text = (_EPOCH + timedelta(microseconds=count * nanoseconds // 1000)).isoformat()
    except OverflowError:
        return None
    return text[:10] if nanoseconds > 10**9 else text.replace("+00:00", "Z")


def decimal(unscaled: Any, scale: Any) -> Any:
    """From the bytes of a big-endian integer, which JSON holds in base64."""
    try:
        digits = base64.b64decode(unscaled, validate=True) if type(unscaled) is str else unscaled
        if type(digits) is not bytes:
            return unscaled
        if len(digits) > _LONGEST_DECIMAL_BYTES:
            return math.inf
        whole = int.from_bytes(digits, signed=True)
        return float(f"{whole}e{-int(scale)}") if int(scale) else whole
    except (TypeError, ValueError, OverflowError):
        return unscaled


def _scaled_decimal(value: Any) -> Any:
    return decimal(value.get("value"), value.get("scale")) if isinstance(value, dict) else value


def connect_converter(schema: Any) -> Converter | None:
    """For the values of a schema that Kafka Connect wrote, in its own form or as JSON Schema."""
    if not isinstance(schema, dict):
        return None
    parameters = schema.get("parameters") or schema.get("connect.parameters")
    scale = parameters.get("scale", 0) if isinstance(parameters, dict) else 0
    if own := converter(schema.get("name") or schema.get("title"), scale):
        return own
    if each := connect_converter(schema.get("items")):
        return lambda value: [*map(each, value)] if isinstance(value, list) else value
    parts = schema.get("properties")
    if isinstance(listed := schema.get("fields"), list):
        parts = {str(part.get("field")): part for part in listed if isinstance(part, dict)}
    if isinstance(parts, dict):
        needed = {name: own for name, part in parts.items() if (own := connect_converter(part))}
        return partial(_struct, converters=needed) if needed else None
    options = schema.get("oneOf")  # how an optional field is written
    return (
        next(filter(None, map(connect_converter, options)), None) if type(options) is list else None
    )


def _struct(value: Any, converters: dict[str, Converter]) -> Any:
    if not isinstance(value, dict):
        return value
    return value | {
        name: convert(value[name]) for name, convert in converters.items() if name in value
    }
