"""A framed message is a zero byte, a schema id of four bytes, and a value of that schema."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from streamred.formats.messages.registry.schemas import Schemas
from streamred.formats.validation import Fault
from streamred.model.arrays import Ints
from streamred.model.errors import ConfigError
from streamred.model.schema import MAX_PARSED_BYTES

HEADER_BYTES = 5
UNFRAMED: Fault = "malformed", "this looks like Schema Registry framing; set `schema_registry`."


def is_framed(message: bytes) -> bool:
    """No schema has the id 0, or a negative one."""
    return len(message) >= HEADER_BYTES and b"\0\0\0\0\1" <= message[:HEADER_BYTES] < b"\0\x80"


def unframe(
    frames: Sequence[bytes],
    timestamps: Ints | None,
    registry: Schemas | None,
    recorded: Mapping[int, int] | None,
) -> tuple[list[bytes | Fault], dict[int, int]]:
    """Each one's JSON or fault, and the digest of each schema. A replay has them `recorded`."""
    if not frames:
        return [], {}
    if registry is None:
        raise ConfigError(
            "schema_registry: missing, and the table's journal holds messages that were read "
            "through one. Set it again."
        )
    ids = np.frombuffer(b"".join(frame[1:HEADER_BYTES] for frame in frames), ">i4")
    if recorded is None:
        written = dict.fromkeys(np.unique(ids).tolist(), -inf)
        if timestamps is not None:
            order = np.argsort(timestamps)
            written |= zip(ids[order].tolist(), (timestamps[order] / 1000).tolist(), strict=True)
        readers = registry.find(written)
    else:
        readers = registry.recall({n: recorded.get(n, 0) for n in np.unique(ids).tolist()})
    results = [
        readers[number].read(frame[HEADER_BYTES:])
        if len(frame) <= MAX_PARSED_BYTES
        else _long(frame)
        for number, frame in zip(ids.tolist(), frames, strict=True)
    ]
    return results, {number: reader.digest for number, reader in readers.items()}


def _long(frame: bytes) -> Fault:
    limit = f"the limit with Schema Registry framing is {MAX_PARSED_BYTES:,}"
    return "too_large", f"the message has {len(frame):,} bytes; {limit}. Send smaller ones."
