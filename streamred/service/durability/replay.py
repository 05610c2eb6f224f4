"""The groups that a journal's steps applied, read again."""

from streamred.formats.messages.decoder import Decoder
from streamred.kafka.cluster import Cluster
from streamred.kafka.errors import LostRecordsError
from streamred.kafka.records import Position, fetch_next
from streamred.model.settings.inputs import RegistryConfig
from streamred.service.durability.entries import Mark, Step
from streamred.service.errors import InputLostError
from streamred.service.sources.grouping import Buffer, TopicGroup, is_overfull
from streamred.service.sources.input_topic import find_input
from streamred.service.sources.plain import PlainGroup
from streamred.service.sources.spans import decoder_of
from streamred.service.tables.interfaces import Cursor, InputGroup, Role


class ReplayedInput:
    """Ask it for one step after another, from the one after `mark`."""

    def __init__(self, cluster: Cluster, mark: Mark, registry: RegistryConfig | None) -> None:
        self._form, self._registry = mark.setup.form(), registry
        self._topics = {role: _Topic(cluster, cursor) for role, cursor in mark.cursors().items()}
        self._decoders: dict[tuple[Role, bool], Decoder] = {}

    def groups(self, step: Step, *, verify: bool) -> list[InputGroup]:
        """One, unless the step stands in for lost ones. After an error, ask again."""
        groups: dict[Role, TopicGroup] = {}
        for role, ends in step.offsets().items():
            if self._topics[role].is_before(ends):
                groups[role] = self._topics[role].group(
                    ends, step, self._decoder(role, step), verify
                )
        for role, group in groups.items():
            self._topics[role].advance(group.offsets)
        if step.spans or not groups:
            return [PlainGroup(step.time, spans=[s.live() for s in step.spans]), *groups.values()]
        return [*groups.values()]

    def _decoder(self, role: Role, step: Step) -> Decoder:
        """What was rejected for want of paths and envelopes, in format 1, must be so again."""
        flat = step.format == 1
        if (role, flat) not in self._decoders:
            self._decoders[role, flat] = decoder_of(role, self._form, self._registry, flat=flat)
        return self._decoders[role, flat]


class _Topic:
    """Each record is fetched once."""

    def __init__(self, cluster: Cluster, cursor: Cursor) -> None:
        self._cluster = cluster
        self._topic = find_input(cluster, cursor.topic, cursor.topic_id)
        self._ends = cluster.ends(cursor.topic)
        self._buffers = {partition: Buffer(at) for partition, at in cursor.offsets.items()}

    def is_before(self, ends: dict[int, int]) -> bool:
        return any(self._buffers.setdefault(p, Buffer(0)).start < end for p, end in ends.items())

    def group(self, ends: dict[int, int], step: Step, decoder: Decoder, verify: bool) -> TopicGroup:
        buffers = {partition: self._buffers.setdefault(partition, Buffer(0)) for partition in ends}
        for partition, buffer in buffers.items():
            while buffer.fetched < min(ends[partition], self._ends.get(partition, 0)):
                try:
                    position = Position(buffer.fetched)
                    buffer.extend(fetch_next(self._cluster, self._topic, partition, position))
                except LostRecordsError as error:
                    raise InputLostError(f"{error} No snapshot covers that input.") from None
        group = TopicGroup.of(ends, buffers, decoder, step.time, step.schemas if verify else None)
        is_short = any(buffers[partition].fetched < end for partition, end in ends.items())
        if is_short or (verify and group.checksum != step.checksum):
            used = (
                f"partition {p}, offsets {a} to {b - 1}"
                for p, (a, b) in group.ranges.items()
                if a < b
            )
            raise InputLostError(
                f"topic {self._topic.name}, {'; '.join(used)}: these records are not the ones that "
                "were applied, as after compaction or an unclean election, and no snapshot covers "
                "them."
            )
        return group

    def advance(self, ends: dict[int, int]) -> None:
        for partition, end in ends.items():
            self._buffers[partition].advance(end)
        if is_overfull(self._buffers.values()):
            self._buffers = {partition: Buffer(end) for partition, end in ends.items()}
