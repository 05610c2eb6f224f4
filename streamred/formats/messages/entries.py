"""Messages as plain values by field, for a topic of label spans."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamred.formats.cells import is_true, tidy
from streamred.formats.messages.paths import by_path, hint
from streamred.formats.messages.pieces import Piece
from streamred.formats.messages.unpacking import (
    Timestamps,
    Unpacker,
    Values,
)
from streamred.formats.messages.values import load_json
from streamred.formats.validation import Fault, Texts
from streamred.model.arrays import NO_ROWS
from streamred.model.decoded import Decoded, Entry
from streamred.model.group import Group
from streamred.model.schema import DELETED, KEY, MAX_PARSED_BYTES
from streamred.model.settings.inputs import RegistryConfig

_TOO_LARGE: Fault = "too_large", f"it has over {MAX_PARSED_BYTES:,} bytes. Send a smaller one."


class EntryDecoder:
    """Gives `Decoded.entries`, and no rows."""

    def __init__(self, fields: Sequence[str], registry: RegistryConfig | None = None) -> None:
        self._fields = fields
        self._paths = [path for path in fields if path != KEY]
        self._unpacker = Unpacker(
            self._paths, None, registry, deletes=True, machine_keys=True, reads_key=KEY in fields
        )

    def decode(
        self,
        values: Values,
        keys: Values | None = None,
        timestamps: Timestamps | None = None,
        schemas: Mapping[int, int] | None = None,
    ) -> Decoded:
        unpacked = self._unpacker.unpack(values, keys, timestamps, schemas)
        entries, rejections = [], []
        for piece in self._unpacker.scan(unpacked):
            faults = piece.shape_faults()
            for row in range(len(piece.objects)):
                if row in faults or len(piece.source(row)) > MAX_PARSED_BYTES:
                    rejections.append(piece.rejection(row, faults.get(row, _TOO_LARGE)))
                else:
                    entries.append(self._entry(piece, row, unpacked.keys))
        rejections = sorted(rejections + unpacked.rejections(), key=lambda r: r.record)
        nothing = Group(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, object))
        return Decoded(nothing, rejections, NO_ROWS, schemas=unpacked.schemas, entries=entries)

    def _entry(self, piece: Piece, row: int, keys: Texts | None) -> Entry:
        source, (record, position) = piece.source(row), piece.place(row)
        present = by_path(load_json(source))
        present |= {path: tidy(text) for path, text in present.items() if isinstance(text, str)}
        if keys is not None:
            present[KEY] = keys[record] or None
        values = {path: present[path] for path in self._fields if present.get(path) is not None}
        hints = {
            path: hint(source, [path], self._paths) for path in self._paths if path not in present
        }
        deleted = is_true(present.get(DELETED))
        return Entry(values, deleted, record, position, source, hints)
