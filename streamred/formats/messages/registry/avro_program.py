"""An Avro schema as a program for `avro_scanner.py`."""

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from streamred.formats.messages.logical import converter, nanoseconds_of
from streamred.formats.messages.registry import avro_scanner as ops
from streamred.formats.messages.scanner.names import path_hash
from streamred.model.arrays import Ints

Path = tuple[str, ...] | None  # None where no dotted path leads, as in an array
_KEYED: Path = ("",) * 100  # stands for the latest key of a map

# A few named types can stand for countless values, each with a long path or long symbols.
_MOST_LETTERS, _LETTERS_PER_VALUE = 2_500_000, 100
_VALUE_BYTES = 64  # in JSON, beyond six for each of its own bytes
_PLAIN = {
    "null": (ops.NULL, 0),
    "boolean": (ops.BOOLEAN, 1),
    "int": (ops.LONG, 0),
    "long": (ops.LONG, 0),
    "float": (ops.FLOAT, 4),
    "double": (ops.FLOAT, 8),
    "string": (ops.STRING, 0),
    "bytes": (ops.OPAQUE, ops.COUNTED),
}
_GIVE_UP = [ops.GIVE_UP, 0, 0, 0, 0]


def program_of(schema: Any, named: Mapping[str, Any], logical_key: str) -> Ints:
    """For a parsed schema in which no type holds itself. `logical_key` names a logical type."""
    return np.array([*_Writer(named, logical_key).value(schema, (), 0), *_step(ops.STOP)], np.int64)


def _step(operation: int, path: Path = None, argument: int = 0) -> list[int]:
    if not path or path is _KEYED:
        return [operation, ops.KEYED if path else ops.UNREACHED, 0, argument, _VALUE_BYTES]
    code = int(np.uint64(path_hash(".".join(path))).astype(np.int64))
    return [operation, len(path), code, argument, _VALUE_BYTES]


def _branches(options: Sequence[list[int]]) -> list[int]:
    """Each but the last ends in a jump past the others."""
    sizes = [len(option) + ops.STEP for option in options[:-1]] + [*map(len, options[-1:])]
    *places, end = accumulate(sizes, initial=len(options))
    steps = [*_step(ops.BRANCH, argument=len(options)), *places]
    for option, place, size in zip(options, places, sizes, strict=True):
        steps += [*option, *_step(ops.JUMP, argument=end - place - size)][:size]
    return steps


def _loop(item: list[int], depth: int) -> list[int]:
    back = _step(ops.JUMP, argument=-len(item) - 2 * ops.STEP)
    return [ops.NEXT, depth, 0, len(item) + ops.STEP, 0, *item, *back]


class _Writer:
    def __init__(self, named: Mapping[str, Any], logical_key: str) -> None:
        self._named, self._logical_key, self._letters = named, logical_key, 0

    def value(self, schema: Any, path: Path, depth: int) -> list[int]:
        if not self._affords(path, [""]):
            return _GIVE_UP
        if isinstance(schema, list):
            return _branches([self.value(option, path, depth) for option in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind, (logical, _) = schema["type"], schema.get(self._logical_key, (None, 0))
        if kind in ("record", "error") and not (logical and path == ()):
            return self._record(schema, path, depth, is_converted=bool(converter(logical)))
        if path == ():  # the message is no object
            return _GIVE_UP
        if kind == "array":
            item = self.value(schema["items"], None, depth + 1)
            return _step(ops.OPAQUE, path) + _loop(item, depth)
        if kind == "map" and path is not _KEYED:
            item = self.value(schema["values"], path and _KEYED, depth + 1)
            return _step(ops.OPAQUE, path) + _loop(_step(ops.KEY, path) + item, depth)
        if kind == "enum" and self._affords(path, schema["symbols"]):
            return _branches([_word(symbol, path) for symbol in schema["symbols"]])
        if kind == "fixed" and type(schema["size"]) is int and 0 <= schema["size"] < 2**31:
            return _step(ops.OPAQUE, path, schema["size"])
        if kind in ("int", "long") and logical:
            unit = nanoseconds_of(logical)
            is_moment = unit and unit < 10**9
            return (
                _step(ops.MOMENT, path, unit) if is_moment else _step(ops.OPAQUE, path, ops.VARINT)
            )
        if not isinstance(kind, str) or kind not in _PLAIN:
            return _GIVE_UP
        return _step(_PLAIN[kind][0], path, _PLAIN[kind][1])

    def _affords(self, path: Path, symbols: Sequence[str]) -> bool:
        each = _LETTERS_PER_VALUE + sum(map(len, path or ()))
        self._letters += each * len(symbols) + sum(map(len, symbols))
        return self._letters <= _MOST_LETTERS

    def _record(self, schema: Any, path: Path, depth: int, *, is_converted: bool) -> list[int]:
        if path is _KEYED or (is_converted and path):
            return _GIVE_UP
        steps = _step(ops.OPAQUE, path)
        for field in schema["fields"]:
            inner = None if path is None else (*path, field["name"])
            steps[ops.STEP - 1] += 6 * len(field["name"])
            steps += self.value(field["type"], inner, depth + 1)
        return steps


def _word(symbol: str, path: Path) -> list[int]:
    text = json.dumps(symbol).encode()
    *step, cost = _step(ops.WORD, path, len(text))
    return [*step, cost + len(text), *text]
