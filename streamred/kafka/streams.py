"""Plain producing to a topic and following one, for the commands `send` and `watch`."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from kafka import KafkaProducer, errors

from streamred.kafka import clients
from streamred.kafka.cluster import Cluster
from streamred.kafka.codes import translated
from streamred.kafka.errors import ExpiredError, RetriableError, TruncatedError, UnreachableError
from streamred.kafka.records import Position, fetch

# A file is sent for throughput. Each wait for confirmations lingers once, so that is kept short.
_BULK = {"batch_size": 256 << 10, "linger_ms": 5}
_UNCONFIRMED_BYTES = 2 << 20  # under a quota, a longer queue would outlast the delivery timeout
_IDLE_SECONDS = 0.2


class Sender:
    """The client's own idempotent producer. It creates the topic if that is missing."""

    def __init__(self, section: Mapping[str, Any], topic: str) -> None:
        with Cluster.connect(section) as cluster:
            cluster.create_topics({topic: {}})
        self._topic = topic
        self._producer = clients.connect(
            KafkaProducer, clients.client_settings({**_BULK, **section})
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(errors.KafkaError):  # whatever is still queued was reported as unconfirmed
            self._producer.close(timeout=0)

    def deliver(self, records: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Send these values and keys, and return once the broker has confirmed every one."""
        with translated(f"topic {self._topic}"):
            sends, size = [], 0
            for value, key in records:
                sends.append(self._producer.send(self._topic, value, key))
                if (size := size + len(value)) > _UNCONFIRMED_BYTES:
                    self._confirm(sends)
                    sends, size = [], 0
            self._confirm(sends)

    def _confirm(self, sends: list[Any]) -> None:
        """The client's `flush()` hides refused records, and waits for ever for a dead broker."""
        for confirmation in sends:
            confirmation.get(timeout=self._producer.config["delivery_timeout_ms"] / 1000)


def follow(
    cluster: Cluster, name: str, *, until_end: bool
) -> Iterator[tuple[int, bytes | None, bytes | None]]:
    """The offset, key and value of a topic's committed records, past and new.

    It waits through outages, and goes on from what is left of a log that was cut or replaced.
    With `until_end` it stops where the topic ended at first, and an outage is an error.
    """
    positions: dict[tuple[str, int], Position] = {}  # by topic id and partition
    last = cluster.ends(name) if until_end else None
    while True:
        try:
            topic = cluster.topic(name, fresh=True)
            ends = last or cluster.known_ends([topic])[name]
            known = {p: positions.get((topic.id, p), Position(0)) for p in ends}
            behind = {p: at for p, at in known.items() if not last or at.offset < last[p]}
            if last and not behind:
                return
            arrived = fetch(cluster, topic, behind)
        except (ExpiredError, TruncatedError) as error:
            positions[topic.id, error.partition] = Position(error.resume_at)
            last = last and cluster.ends(name)
            continue
        except RetriableError as error:
            if until_end:
                raise
            if isinstance(error, UnreachableError):
                with suppress(RetriableError):
                    cluster.reconnect()
            arrived = {}
        for partition, fetched in arrived.items():
            positions[topic.id, partition] = fetched.after(behind[partition])
            records = fetched.records
            yield from zip(records.offsets.tolist(), records.keys, records.values, strict=True)
        if all(fetched.next_offset == behind[p].offset for p, fetched in arrived.items()):
            time.sleep(_IDLE_SECONDS)
