"""A topic of labels, behind the same interface as a topic of objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from streamred.formats.messages.decoder import Decoder, decoder_for
from streamred.formats.messages.entries import EntryDecoder
from streamred.formats.messages.unpacking import estimate_objects
from streamred.formats.spans import span_fields, spans_of
from streamred.model.arrays import Bools, Ints
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.schema import Schema
from streamred.model.settings.inputs import RegistryConfig
from streamred.model.settings.readings import Labels, Span
from streamred.service.tables.interfaces import InputFormat, Role


@dataclass(frozen=True)
class DecodedSpans(Decoded):
    spans: list[Span] = field(default_factory=list)  # one for each entry


class SpanDecoder:
    def __init__(self, labels: Labels, registry: RegistryConfig | None) -> None:
        self._labels, self._entries = labels, EntryDecoder(span_fields(labels), registry)
        # A repeated id replaces its span, so a reader must watch for lost tombstones here too.
        self.schema = Schema((), id=labels.id, upsert=labels.id is not None)

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        timestamps: Sequence[int] | Ints | None = None,
        schemas: Mapping[int, int] | None = None,
    ) -> DecodedSpans:
        decoded = self._entries.decode(values, keys, timestamps, schemas)
        spans, refused = spans_of(self._labels, decoded.entries)
        places = {*map(_place, refused)}
        entries = [e for e in decoded.entries if (e.record, e.position or 0) not in places]
        rejections = sorted(decoded.rejections + refused, key=_place)
        kept = replace(decoded, rejections=rejections, entries=entries)
        return DecodedSpans(**vars(kept), spans=spans)

    def estimate_objects(self, values: Sequence[bytes | None]) -> Ints:
        return estimate_objects(values)

    def reject(
        self,
        values: Sequence[bytes | None],
        decoded: Decoded,
        rows: Bools,
        reason: Reason,
        message: str,
    ) -> Decoded:
        if not isinstance(decoded, DecodedSpans):
            raise TypeError("these are not this decoder's")
        refused = [entry.reject(reason, message) for entry in compress(decoded.entries, rows)]
        return replace(
            decoded,
            rejections=sorted(decoded.rejections + refused, key=_place),
            entries=[*compress(decoded.entries, ~rows)],
            spans=[*compress(decoded.spans, ~rows)],
        )


def decoder_of(
    role: Role, form: InputFormat, registry: RegistryConfig | None, *, flat: bool = False
) -> Decoder:
    """`flat` is as in `decoder_for`."""
    if role == "labels" and form.labels:
        return SpanDecoder(form.labels, registry)
    return decoder_for(form.schema, registry, flat=flat)


def _place(rejection: Rejection) -> tuple[int, int]:
    return rejection.record, rejection.position or 0
