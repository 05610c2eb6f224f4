"""The real cause of a field's absence, for a rejection's message."""

import numpy as np

from streamred.formats.messages.envelopes import is_truncation
from streamred.formats.messages.paths import hint
from streamred.formats.messages.pieces import Piece
from streamred.formats.messages.scanner.layout import END, SHAPE, START
from streamred.formats.validation import Fault
from streamred.model.arrays import Bools
from streamred.model.decoded import Reason
from streamred.model.schema import KEY, MAX_PARSED_BYTES, Schema


class Causes:
    """For the objects of one piece. Those of one shape are looked into once."""

    def __init__(self, schema: Schema, piece: Piece) -> None:
        self._schema, self._piece = schema, piece
        self._hints: dict[tuple[int, Reason], str] = {}

    def explain(self, row: int, fault: Fault, is_deletion: bool) -> Fault:
        reason, message = fault
        if is_deletion and not self._schema.upsert:
            return reason, f"{message} To delete, set `upsert: true`."
        return reason, f"{message} {self._hint(row, reason)}".rstrip()

    def misnamed(self, others: Bools) -> dict[int, Fault]:
        """Of readings with no listed sensor, those that seem to have one under another name."""
        rows = np.flatnonzero(others)
        if self._schema.sensor or not len(rows):
            return {}
        shapes, firsts = np.unique(self._piece.objects[rows, SHAPE], return_index=True)
        hinted = [bool(self._hint(row, "too_many_missing")) for row in rows[firsts].tolist()]
        rows = rows[np.isin(self._piece.objects[rows, SHAPE], shapes[hinted])]
        return dict.fromkeys(rows.tolist(), ("too_many_missing", "it has none of the attributes."))

    def _hint(self, row: int, reason: Reason) -> str:
        place = self._piece.objects[row]
        key = int(place[SHAPE]), reason
        if key not in self._hints:
            self._hints[key] = self._look(row, reason, int(place[END] - place[START]))
        return self._hints[key]

    def _look(self, row: int, reason: Reason, size: int) -> str:
        schema = self._schema
        roles: dict[Reason, str | None] = {
            "no_class": schema.decision,
            "no_id": None if schema.id == KEY else schema.id,
            "no_sensor": schema.sensor,
            "bad_time": schema.time,
        }
        paths = [*map(schema.path, schema.attributes)]
        wanted = paths if reason == "too_many_missing" else [*filter(None, [roles.get(reason)])]
        if not wanted:
            return ""
        source = self._piece.source(row)
        if size > MAX_PARSED_BYTES:
            return f"If it is an envelope, it is over the limit of {MAX_PARSED_BYTES:,} bytes."
        if b'"op"' in source and is_truncation(source):
            return "It is Debezium's truncation, which deletes nothing here; see `streamred reset`."
        return hint(source, wanted, [*paths, *filter(None, roles.values())])
