"""What is known of a registry's schemas, and when an id counts as unknown.

A producer registers a schema before it sends, but a replica of the registry may learn of it a
little later. So an unknown id is waited for, until `GRACE_SECONDS` have passed since its newest
record was written or since the id was first missed. Only then are its records rejected.
"""

import json
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from streamred.formats.messages.logical import Converter, connect_converter
from streamred.formats.messages.registry.client import (
    TIMEOUT_SECONDS,
    Client,
    RegistryError,
    UnknownSchemaError,
    UnusableSchemaError,
)
from streamred.formats.messages.values import convert_json
from streamred.formats.validation import Fault
from streamred.model.arrays import Ints
from streamred.model.errors import ConfigError, DataError
from streamred.model.settings.inputs import RegistryConfig

GRACE_SECONDS = 30.0
LOOKUPS_PER_SECOND = 50  # garbage that looks framed must not flood the registry
MAX_CACHED_SCHEMAS = 1000
_MAX_MISSES = 1_000_000  # remembered; a group has no more records than that


class Reader(NamedTuple):
    """Turns values of one schema to JSON. The digest is 0 where it rejects them all."""

    read: Callable[[bytes], bytes | Fault]
    digest: int = 0
    program: Ints | None = None  # for Avro's scanner


class _Miss(NamedTuple):
    first: float  # when the registry said that it lacks the id, in seconds since 1970
    last: float


class Schemas:
    """All the tables of a process share one. No lock is held while the registry is asked."""

    def __init__(self, config: RegistryConfig) -> None:
        self._client = Client(config)
        self._readers: dict[int, Reader] = {}
        self._misses: dict[int, _Miss] = {}
        self._lock, self._next_lookup = threading.Lock(), 0.0

    def find(self, written: Mapping[int, float]) -> dict[int, Reader]:
        """A reader for each id, given when its newest record was written."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        readers = {number: self._find(number, at, deadline) for number, at in written.items()}
        if awaited := [number for number, reader in readers.items() if reader is None]:
            patience = f"It is waited for, up to {GRACE_SECONDS:g} seconds."
            raise RegistryError(f"{self._client.name} has no schema {awaited[0]} yet. {patience}")
        return {number: reader for number, reader in readers.items() if reader}

    def recall(self, digests: Mapping[int, int]) -> dict[int, Reader]:
        """The readers that a group was decoded with, whatever has become of the ids since."""
        deadline, readers = time.monotonic() + TIMEOUT_SECONDS, {}
        for number, digest in digests.items():
            reader = self._reader(number, deadline) if digest else self._unknown(number)
            if reader is None:
                raise RegistryError(
                    f"{self._client.name} no longer has schema {number}, which the table needs "
                    "to replay its input. Import it again under that id."
                )
            if reader.digest != digest:
                self._readers.pop(number, None)  # so that a repair is noticed
                raise DataError(
                    f"schema {number} in {self._client.name} is not the one that the table's input "
                    "was read with. Restore it, or name the registry that has it."
                )
            readers[number] = reader
        return readers

    def _find(self, number: int, written: float, deadline: float) -> Reader | None:
        """None while it is still waited for."""
        now = time.time()
        if written > now + GRACE_SECONDS:  # a wrong clock must not hold the table up
            written = 0.0

        def is_settled(miss: _Miss) -> bool:
            return miss.last - min(miss.first, written) >= GRACE_SECONDS

        # An answer is kept long enough for all the missing ids to be asked at the allowed rate.
        lasts = GRACE_SECONDS + 10 * len(self._misses) / LOOKUPS_PER_SECOND
        miss = self._misses.get(number)
        if miss and is_settled(miss) and written <= miss.last > now - lasts:
            return self._unknown(number)
        if reader := self._reader(number, deadline):
            self._misses.pop(number, None)
            return reader
        miss = _Miss(miss.first if miss and miss.last > now - lasts else now, now)
        self._remember(self._misses, number, miss, _MAX_MISSES)
        return self._unknown(number) if is_settled(miss) else None

    def _unknown(self, number: int) -> Reader:
        remedy = "Check that the producer uses the same registry."
        return _rejecting(f"the registry has no schema {number}. {remedy}")

    def _reader(self, number: int, deadline: float) -> Reader | None:
        """None if the registry lacks the schema."""
        if reader := self._readers.get(number):
            return reader
        self._await_turn(deadline)
        try:
            reader = self._fetch(number)
        except UnknownSchemaError:
            return None
        except UnusableSchemaError as error:
            reader = _rejecting(f"schema {number} cannot be used: {str(error)[:200]!r}.")
        self._remember(self._readers, number, reader, MAX_CACHED_SCHEMAS)
        return reader

    def _remember(self, known: dict[int, Any], number: int, value: object, most: int) -> None:
        with self._lock:
            if len(known) >= most:
                known.clear()
            known[number] = value

    def _await_turn(self, deadline: float) -> None:
        with self._lock:
            turn = max(self._next_lookup, time.monotonic())
            if turn > deadline:
                pace = f"{self._client.name} is asked for {LOOKUPS_PER_SECOND} a second"
                raise RegistryError(f"the input has many new schema ids, and {pace}.")
            self._next_lookup = turn + 1 / LOOKUPS_PER_SECOND
        time.sleep(max(turn - time.monotonic(), 0))

    def _fetch(self, number: int) -> Reader:
        client = self._client
        root, program = client.schema(number), None
        if root.kind == "JSON":  # JSON reads without its schema, so no reference is followed
            parsed = _parsed(root.schema)
            read, canonical = partial(_json, convert=connect_converter(parsed)), _canonical(parsed)
        elif root.kind == "PROTOBUF":
            module, root = _extra("protobuf", number), client.schema(number, serialized=True)
            read, canonical = module.reader(root.schema, client.references(root, serialized=True))
        elif root.kind in (None, "AVRO"):
            parts = [*map(_parsed, [*client.references(root).values(), root.schema])]
            (read, program), canonical = _extra("avro", number).reader(parts), _canonical(parts)
        else:
            raise UnusableSchemaError(f"its type is {root.kind}")
        return Reader(read, zlib.crc32(canonical) or 1, program)


@cache
def schemas_of(config: RegistryConfig) -> Schemas:
    return Schemas(config)


def _rejecting(cause: str) -> Reader:
    fault: Fault = "unknown_schema", cause
    return Reader(lambda _: fault)


def _extra(name: str, number: int) -> Any:
    try:
        return import_module(f"streamred.formats.messages.registry.{name}")
    except ImportError:
        raise ConfigError(
            f"schema_registry: schema {number} is {name.capitalize()}, which needs an extra. "
            f"Run `pip install 'streamred[{name}]'`."
        ) from None


def _parsed(schema: str) -> Any:
    try:
        parsed = json.loads(schema)
        connect_converter(parsed)
    except (ValueError, RecursionError):
        raise UnusableSchemaError("it is not JSON, or is nested without end") from None
    return parsed


def _canonical(parsed: object) -> bytes:
    """The same however a registry lays the text out."""
    return json.dumps(parsed, sort_keys=True).encode()


def _json(value: bytes, convert: Converter | None) -> bytes:
    try:
        return convert_json(value, convert) if convert else value
    except (ValueError, RecursionError):  # the scanner will say what is wrong with it
        return value
