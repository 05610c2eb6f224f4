"""What `init` studies: a file, or a copy of standard input or of a topic's newest records."""

import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from streamred.cli import terminal
from streamred.config.loader import load_servers
from streamred.config.model import Servers
from streamred.config.proposal import sample_for
from streamred.formats.files.sampling import SAMPLED_ROWS, sample_of_messages
from streamred.formats.inference.shapes import RECORD_KEY, RECORD_TIME, Sample
from streamred.model.errors import DataError, StreamredError, placed
from streamred.model.schema import STANDARD_INPUT
from streamred.model.settings.inputs import RegistryConfig

if TYPE_CHECKING:
    from streamred.formats.messages.unpacking import Unpacked
    from streamred.kafka.batches import Records

_LOCAL_BROKER = "localhost:9092"
_SAMPLED_BYTES = 64 << 20  # of a topic


def servers(
    config: Path | None, bootstrap_servers: str | None, registry: str | None
) -> tuple[Servers, dict[str, Any]]:
    """To connect to, and to write down. A secret that is written as ${NAME} stays so."""
    found, written = load_servers(config) if config else (Servers(), {})
    if bootstrap_servers or not found.kafka.get("bootstrap_servers"):
        address = {"bootstrap_servers": bootstrap_servers or _LOCAL_BROKER}
        found = replace(found, kafka=found.kafka | address)
        written["kafka"] = (written.get("kafka") or {}) | address
    if registry:  # the login of another registry must not go to this one
        with placed("--schema-registry: "):
            found = replace(found, schema_registry=RegistryConfig(registry))
        written["schema_registry"] = {"url": registry}
    return found, written


class Scratch:
    """Holds copies, which can be read more than once. An error names what was copied."""

    def __enter__(self) -> Self:
        self._folder, self._names = tempfile.TemporaryDirectory(), dict[str, str]()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._folder.cleanup()
        if isinstance(error, StreamredError):
            for path, name in self._names.items():
                error.args = (str(error).replace(path, name),)

    def name_of(self, path: str) -> str:
        return self._names.get(path, path)

    def of_file(self, file: str, given: Mapping[str, Any]) -> tuple[str, Sample]:
        if file == STANDARD_INPUT or Path(file).is_fifo():
            copy = self._new("standard input" if file == STANDARD_INPUT else file)
            with Path(copy).open("wb") as target:
                stream = sys.stdin.buffer if file == STANDARD_INPUT else Path(file).open("rb")  # noqa: SIM115
                shutil.copyfileobj(stream, target)
            file = copy
        return file, sample_for(file, given)

    def of_topic(self, servers: Servers, topic: str) -> tuple[str, Sample]:
        records = _newest(servers, topic)
        if records is None or not len(records):
            state = "does not exist" if records is None else "is empty"
            raise DataError(f"Topic {topic} {state}, so there is nothing to sample.")
        unpacked = _unpacked(servers, topic, records)
        keys = [] if unpacked.keys is None else unpacked.keys.tolist()
        extras = [
            {RECORD_TIME: time} | ({RECORD_KEY: key} if key else {})
            for time, key in zip(records.timestamps.tolist(), keys, strict=True)
        ]
        sample, objects = sample_of_messages(unpacked.messages.items(), extras)
        return self._written(f"topic {topic}", (json.dumps(o).encode() for o in objects)), sample

    def of_log(self, servers: Servers, topic: str) -> str | None:
        """None while the topic has no record."""
        if (records := _newest(servers, topic)) is None or not len(records):
            return None
        # Whole, since a sample of objects has no deletions, and those withdraw spans.
        messages = _unpacked(servers, topic, records).messages.items()
        return self._written(f"topic {topic}", (b" ".join(m.splitlines()) for m in messages))

    def _written(self, name: str, lines: Iterable[bytes]) -> str:
        path = self._new(name)
        Path(path).write_bytes(b"\n".join(lines))
        return path

    def _new(self, name: str) -> str:
        path = str(Path(self._folder.name, str(len(self._names))))
        self._names[path] = name
        return path


def _newest(servers: Servers, name: str) -> "Records | None":
    """The last records of each partition, by time. None if the topic does not exist."""
    from streamred.kafka.batches import Records
    from streamred.kafka.cluster import Cluster
    from streamred.kafka.records import Position, fetch_next

    parts = [Records.of()]
    with Cluster.connect(servers.kafka) as cluster:
        if (topic := cluster.find(name)) is None:
            return None
        starts, ends = cluster.starts(name), cluster.ends(name)
        filled = [partition for partition, end in ends.items() if starts[partition] < end]
        for partition in filled:
            position = Position(
                max(starts[partition], ends[partition] - SAMPLED_ROWS // len(filled) - 1)
            )
            size = 0
            while position.offset < ends[partition] and size <= _SAMPLED_BYTES // len(filled):
                fetched = fetch_next(cluster, topic, partition, position)
                parts.append(fetched.records)
                position, size = fetched.after(position), size + fetched.records.nbytes
    records = Records.join(parts)
    return records[records.timestamps.argsort(kind="stable")]


def _unpacked(servers: Servers, topic: str, records: "Records") -> "Unpacked":
    """Out of their framing, but not of their envelopes. It is an error if most cannot be read."""
    from streamred.formats.messages.registry.framing import UNFRAMED
    from streamred.formats.messages.unpacking import Unpacker

    unpacker = Unpacker(
        [], None, servers.schema_registry, deletes=True, machine_keys=True, reads_key=True
    )
    unpacked = unpacker.unpack(records.values, records.keys)
    for piece in unpacker.scan(unpacked):
        for row, fault in piece.shape_faults().items():
            unpacked.refused.setdefault(piece.place(row)[0], fault)
    for fault, count in Counter(unpacked.refused.values()).most_common(1):
        cause = f"Topic {topic}, {count:,} of its newest {len(records):,} messages: {fault[1]}"
        if 2 * len(unpacked.refused) > len(records):
            raise DataError(cause + " Here, give --schema-registry URL." * (fault == UNFRAMED))
        terminal.print_note(cause)
    return unpacked
