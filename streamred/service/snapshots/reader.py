"""Reads one snapshot, with its parts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from streamred.engine.storage.store import Columns
from streamred.model.errors import NewerReleaseError
from streamred.service.snapshots.files import PARALLEL_FILES, File, TableFiles, is_part
from streamred.service.snapshots.format import DamagedError, Owner, PartEntry, Snapshot
from streamred.service.snapshots.parts import joined

_PARTS_AHEAD = 4 * PARALLEL_FILES  # or they could pile up in memory, beside the table


def read_snapshot(files: TableFiles, file: File, owner: Owner) -> Snapshot:
    """Raises `DamagedError`, `NewerReleaseError` or one of the store's errors."""
    opened = files.open(file.name)
    if (opened.header.owner, opened.header.sequence) != (owner, file.sequence):
        raise DamagedError("it belongs to another table or moment")
    snapshot, entries = opened.load(), opened.header.parts
    if not entries:
        return snapshot
    with ThreadPoolExecutor(PARALLEL_FILES) as readers:
        batches = (entries[at : at + _PARTS_AHEAD] for at in range(0, len(entries), _PARTS_AHEAD))
        parts = (p for batch in batches for p in readers.map(partial(_read_part, files), batch))
        return replace(snapshot, arrays=joined(snapshot.arrays, entries, parts))


def _read_part(files: TableFiles, entry: PartEntry) -> Columns:
    if not is_part(entry.name):  # it might lead out of the folder
        raise DamagedError("it lists a file that is no part")
    try:
        part = files.open(entry.name, whole=True).load()
        if part.meta != {"part": entry.name}:
            raise DamagedError("it is another file")
    except FileNotFoundError:
        raise DamagedError(f"its part {entry.name} is missing") from None
    except (DamagedError, NewerReleaseError) as fault:  # no part is newer than its snapshot
        raise DamagedError(f"its part {entry.name} is damaged: {fault}") from None
    return part.arrays
