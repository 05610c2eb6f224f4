"""Stores one owner's snapshots of a table, and deletes what they make needless.

Snapshots take turns on two *chains* of parts. So the newest two share no file, and damage to one
file never costs both.

Owners share the folder without a lock, and a former one may still be at work. These rules keep one
sound snapshot there, whatever the order of their requests:

  1. An owner refers only to parts that it wrote itself, under names that no other can have.
  2. It deletes only its own files and those of earlier steps, which are never its successor's.
  3. It deletes a snapshot only after it has stored or read a newer one, and seen all its parts.
  4. While it deletes others' parts with no new snapshot to show, a `.sweep` file says so. A former
     owner that sees it deletes nothing, since those may be the parts that it has just written.
"""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from streamred.engine.state import State, packed
from streamred.engine.storage.store import FrozenRows
from streamred.model.arrays import NO_ROWS
from streamred.service.snapshots.files import PARALLEL_FILES, File, TableFiles
from streamred.service.snapshots.format import DamagedError, Header, Owner, encode
from streamred.service.snapshots.parts import Part, Piece, plan, remainder


class SnapshotWriter:
    """It stores one snapshot at a time."""

    def __init__(
        self, files: TableFiles, owner: Owner, on_undeleted: Callable[[str, Exception], None]
    ) -> None:
        self._files, self._owner, self._on_undeleted = files, owner, on_undeleted
        self._token, self._numbers = uuid.uuid4().hex[:16], count()
        self._newest = ""  # the name of its latest snapshot
        self._lineage: object = None  # of the rows that the chains hold
        self._latest: list[Part] = []  # that snapshot's chain
        self._next: list[Part] = []  # and the other

    def save(self, sequence: int, service: dict[str, Any], state: State, keep: int) -> int:
        """Returns the bytes written. Keeping only one also erases every row that has died."""
        rows, living = state.rows, state.rows.serials if state.rows else NO_ROWS
        if rows is None or rows.lineage is not self._lineage:
            self._lineage, self._latest, self._next = rows and rows.lineage, [], []
        stored = {file.name for file in self._make_room(sequence)}
        reusable = [
            p for p in self._next if p.name in stored and not (keep == 1 and p.dead(living))
        ]
        pieces = list(plan(reusable, living, rows.row_bytes)) if rows else []
        header = Header(self._owner, sequence, service, state.meta, erases=keep == 1)
        try:
            if rows and pieces:
                name, parts, written = self._write_in_parts(header, state, rows, pieces)
            else:
                name, parts = f"{sequence:020}.snapshot", []
                written = self._files.write(name, encode(header, state.arrays()))
            files = self._verify(name, parts)
        except Exception:
            with suppress(*self._files.errors):  # what it has written may be filling the disk
                self._make_room(sequence)
            raise
        # The other chain outlives its snapshot, so that it need not be written again whole.
        other = [part for part in self._latest if not (keep == 1 and part.dead(living))]
        fallback, self._newest, self._latest, self._next = self._newest, name, parts, other
        if not any(file.kind == "sweep" and not self._may_delete(file, sequence) for file in files):
            self._prune(files, sequence, fallback, keep)
        return written

    def finish_erasing(self, sequence: int) -> None:
        """Prune behind a former owner's snapshot of the newest step, which has been read whole."""
        for file in self._files.listed("snapshot"):
            if file.sequence < sequence:
                self._delete(file.name)
        self._make_room(sequence)

    def _write_in_parts(
        self, header: Header, state: State, rows: FrozenRows, pieces: list[Piece]
    ) -> tuple[str, list[Part], int]:
        living = rows.serials

        def write(piece: Piece) -> tuple[Part, int]:
            if piece.part:
                return piece.part, 0
            name = self._name(header.sequence, "part")
            own = Header(self._owner, header.sequence, {}, {"part": name})
            size = self._files.write(name, encode(own, packed(rows.take(piece.start, piece.stop))))
            return Part(name, living[piece.start : piece.stop].copy(), time.monotonic()), size

        with ThreadPoolExecutor(PARALLEL_FILES, thread_name_prefix="snapshot") as writers:
            parts, sizes = zip(*writers.map(write, pieces), strict=True)
        header.parts = [part.entry(living) for part in parts]
        arrays = remainder(packed(rows.take(pieces[-1].stop)), state.others())
        name = self._name(header.sequence, "snapshot")
        return name, list(parts), sum(sizes) + self._files.write(name, encode(header, arrays))

    def _verify(self, name: str, parts: list[Part]) -> list[File]:
        """Returns the folder's files. Raises if a successor has deleted one of the parts."""
        files = self._files.listed()
        try:
            for part in {part.name for part in parts} - {file.name for file in files}:
                self._files.size(part)  # the listing may only be behind
        except FileNotFoundError:
            self._delete(name)
            raise
        return files

    def _prune(self, files: list[File], sequence: int, fallback: str, keep: int) -> None:
        old = [f for f in files if self._may_delete(f, sequence) and f.name != self._newest]
        snapshots = [file.name for file in old if file.kind == "snapshot"]
        # A failed save may have left a later one, which shares its parts with the newest.
        for name in sorted(snapshots, key=fallback.__ne__)[keep - 1 :]:
            self._delete(name)
        for file in [*self._orphans(sequence), *(file for file in old if file.kind == "sweep")]:
            self._delete(file.name)

    def _make_room(self, sequence: int) -> list[File]:
        """Delete what crashes and failures have left. Returns the files from before that."""
        files = self._files.listed()
        for file in files:
            if file.kind == "partial" and file.sequence <= sequence:
                self._delete(file.name)
        orphans, notice = self._orphans(sequence, files), None
        if any(file.writer != self._token for file in orphans):
            self._files.write(notice := self._name(sequence, "sweep"), [])
            orphans = self._orphans(sequence)
        for name in filter(None, [*(file.name for file in orphans), notice]):
            self._delete(name)
        return files

    def _orphans(self, sequence: int, files: list[File] | None = None) -> list[File]:
        """The parts that no snapshot and neither chain has."""
        files = self._files.listed() if files is None else files
        needed = {part.name for part in (*self._latest, *self._next)}
        parts = [f for f in files if f.kind == "part" and self._may_delete(f, sequence)]
        writers = {file.writer for file in parts if file.name not in needed}
        for file in files:
            if file.kind == "snapshot" and file.writer in writers:
                with suppress(DamagedError, FileNotFoundError):
                    needed |= {entry.name for entry in self._files.open(file.name).header.parts}
        return [file for file in parts if file.name not in needed]

    def _may_delete(self, file: File, sequence: int) -> bool:
        is_own = file.writer == self._token
        return file.sequence <= sequence if is_own else file.sequence < sequence

    def _delete(self, name: str) -> None:
        try:
            self._files.delete(name)
        except self._files.errors as error:  # the next save tries again
            self._on_undeleted(name, error)

    def _name(self, sequence: int, kind: str) -> str:
        return f"{sequence:020}.{self._token}-{next(self._numbers)}.{kind}"
