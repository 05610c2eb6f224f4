"""A framed message is a zero byte, a schema id of four bytes, and a value of that schema."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from streamred.formats.messages.registry.schemas import Reader, Schemas
from streamred.formats.validation import Fault
from streamred.jit.blobs import Blobs
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bytes, Ints
from streamred.model.errors import ConfigError
from streamred.model.schema import MAX_PARSED_BYTES

HEADER_BYTES = 5
UNFRAMED: Fault = "malformed", "this looks like Schema Registry framing; set `schema_registry`."


def is_framed(message: bytes) -> bool:
    return message.startswith(b"\0") and bool(schema_ids(Blobs.of([message]))[0])


def schema_ids(messages: Blobs) -> Ints:
    """0 for a message that is not framed. No schema has the id 0, or a negative one."""
    ids = np.empty(len(messages), np.int64)
    _read_ids(messages.text, messages.starts, ids)
    return ids


@kernel
def _read_ids(text: Bytes, starts: Ints, ids: Ints) -> None:
    for row in range(len(ids)):
        at, header = starts[row], 0
        if starts[row + 1] - at > HEADER_BYTES:
            for place in range(at, at + HEADER_BYTES):
                header = header << 8 | int(text[place])
        ids[row] = header if header < 1 << 31 else 0


def readers_of(
    ids: Ints,
    timestamps: Ints | None,
    registry: Schemas | None,
    recorded: Mapping[int, int] | None,
) -> dict[int, Reader]:
    """For each id but 0. A replay has their digests `recorded`."""
    if not len(framed := np.flatnonzero(ids)):
        return {}
    if registry is None:
        raise ConfigError(
            "schema_registry: missing, and the table's journal holds messages that were read "
            "through one. Set it again."
        )
    framed = framed[np.argsort(ids[framed], kind="stable")]
    firsts = np.flatnonzero(np.diff(ids[framed], prepend=0))
    numbers = ids[framed[firsts]].tolist()
    if recorded is not None:
        return registry.recall({number: recorded.get(number, 0) for number in numbers})
    if timestamps is None:
        return registry.find(dict.fromkeys(numbers, -inf))
    newest = np.maximum.reduceat(timestamps[framed], firsts) / 1000
    return registry.find(dict(zip(numbers, newest.tolist(), strict=True)))


def unframe(frames: Sequence[bytes], readers: Mapping[int, Reader]) -> list[bytes | Fault]:
    """Each one's JSON or fault."""
    return [
        readers[int.from_bytes(frame[1:HEADER_BYTES])].read(frame[HEADER_BYTES:])
        if len(frame) <= MAX_PARSED_BYTES
        else _long(frame)
        for frame in frames
    ]


def _long(frame: bytes) -> Fault:
    limit = f"the limit with Schema Registry framing is {MAX_PARSED_BYTES:,}"
    return "too_large", f"the message has {len(frame):,} bytes; {limit}. Send smaller ones."
