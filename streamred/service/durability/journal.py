"""A table's journal: a one-partition topic that says who owns the table and what it has applied."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from streamred.kafka.cluster import Cluster
from streamred.kafka.records import backwards, forwards
from streamred.kafka.transactions import Message
from streamred.model.errors import ConfigError
from streamred.service.durability.entries import Claim, Entry, Gap, Permit, Setup, Step, decode
from streamred.service.names import TableNames

PERMIT_SECONDS = 24 * 3600  # longer than a rollout; a forgotten permit must not pass a later slip
NEVER_EXPIRES = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
_TRIM_OFFSETS = 100_000  # read for one trim, so that it holds the table up for seconds at most


def create_topics(cluster: Cluster, tables: Iterable[TableNames]) -> None:
    """Those that the tables write to, where they are missing."""
    names = [name for t in tables for name in (t.journal, t.output, t.dead_letters)]
    cluster.create_topics(dict.fromkeys(names, NEVER_EXPIRES), partitions=1)


class Journal:
    """Reads the journal. `JournalWriter` writes it."""

    def __init__(self, cluster: Cluster, names: TableNames) -> None:
        self.cluster, self.names = cluster, names
        self.topic = cluster.topic(names.journal, fresh=True)
        self.identity = f"{names.journal} {self.topic.id}"  # of the history that it holds

    def __str__(self) -> str:
        return f"its journal, topic {self.topic.name}"

    def check(self) -> None:
        settings = self.cluster.topic_settings(self.topic.name)
        for key, value in NEVER_EXPIRES.items():
            if settings[key] != value:
                raise ConfigError(
                    f"{self}, has {key}={settings[key]} and could lose entries. "
                    f"Set {key}={value} on that topic."
                )
        if len(self.topic.leaders) > 1:
            raise ConfigError(
                f"{self}, has several partitions and needs exactly one. Delete that topic and "
                "start again. The daemon then says how to go on from the table's snapshot."
            )

    def signature(self, claim: Claim) -> dict[str, Any]:
        writer = {"fleet": claim.fleet, "instance": claim.instance, "outage": claim.outage}
        return writer | {"term": self.topic.epochs[0]}

    def message(self, entry: Entry) -> Message:
        return Message(self.topic.name, 0, self.names.table.encode(), msgspec.json.encode(entry))

    def start(self) -> int:
        return self.cluster.starts(self.topic.name)[0]

    def end(self) -> int:
        return self.cluster.ends(self.topic.name)[0]

    def holder(self) -> Claim | None:
        """The instance that wrote last, and what became of it."""
        entry = next((e for _, e in self._newest_first() if not isinstance(e, Permit)), None)
        if not isinstance(entry, Step):
            return entry
        troubles: dict[str, Any] = {"problem": entry.problem, "outage": entry.outage}
        return Claim(fleet=entry.fleet, instance=entry.instance, state="owns", **troubles)

    def head(self, end: int | None = None) -> tuple[int, Step] | None:
        """The newest step, and its offset."""
        steps = ((at, entry) for at, entry in self._newest_first(end) if isinstance(entry, Step))
        return next(steps, None)

    def steps(self, start: int, end: int) -> Iterator[tuple[int, Step]]:
        entries = self._decoded(forwards(self.cluster, self.topic, 0, start, end))
        return ((offset, entry) for offset, entry in entries if isinstance(entry, Step))

    def operator_offset(self) -> int | None:
        """That of the newest entry, if it is a permit or a reset."""
        offset, entry = next(self._newest_first(), (None, None))
        is_reset = isinstance(entry, Claim) and entry.state == "reset"
        return offset if is_reset or isinstance(entry, Permit) else None

    def permitted_gap(self) -> Gap | None:
        """What `streamred skip` has allowed since the newest step."""
        for _, entry in self._newest_first():
            if isinstance(entry, Step):
                break
            if isinstance(entry, Permit) and entry.gap:
                return entry.gap if entry.time >= time.time() - PERMIT_SECONDS else None
        return None

    def permits(self, setup: Setup, start: int, end: int) -> bool:
        """Whether `streamred apply` has allowed this setup, at these offsets, and it is unused."""
        oldest = time.time() - PERMIT_SECONDS
        for offset, entry in self._newest_first(end):
            if isinstance(entry, Permit) and entry.setup == setup and offset >= start:
                return entry.time >= oldest
            is_too_far = isinstance(entry, Step) and (entry.setup or (entry.time or 0) < oldest)
            if is_too_far or offset < start:
                break
        return False

    def trim(self, covered: int, origin: int, input_topic: str) -> None:
        """Drop the entries that no replay can use any more, up to the offset of a snapshot's.

        Those are from before the latest reset, or before a step whose input has left the topic.
        """
        cut = start = self.start()
        inputs = self.cluster.starts(input_topic)
        for offset, step in self.steps(start, min(covered + 1, start + _TRIM_OFFSETS)):
            expired = [a < inputs.get(p, 0) for p, (a, b) in step.ranges.items() if a < b]
            if step.sequence < origin or any(expired):
                cut = offset
            elif expired:
                break
        if cut > start:
            self.cluster.delete_records(self.topic.name, 0, cut)

    def _newest_first(self, end: int | None = None) -> Iterator[tuple[int, Entry]]:
        end = self.end() if end is None else end
        return self._decoded(backwards(self.cluster, self.topic, 0, end))

    def _decoded(
        self, records: Iterable[tuple[int, bytes | None, bytes | None]]
    ) -> Iterator[tuple[int, Entry]]:
        """Records of other programs are passed over. The steps' numbers show if one is missing."""
        for offset, key, value in records:
            is_ours = key == self.names.table.encode()
            if is_ours and (entry := decode(value or b"", f"{self}, offset {offset},")):
                yield offset, entry
