"""xlsx, xls and ods.

calamine holds a whole sheet, and a few kilobytes can describe gigabytes: one stray cell far away,
or one long text used many times. It cannot be interrupted, so it runs in a process of its own.
"""

import os
import pickle
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from streamred.formats.cells import cell_text
from streamred.formats.columns import Source
from streamred.formats.files.streams import Input
from streamred.formats.inference.header import SAMPLE_ROWS, find_header
from streamred.formats.rows import has_decimal_commas
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.settings.table import ReadOptions

_PROGRAM = Path(__file__).with_name("calamine_process.py")
_WATCH_SECONDS = 0.01


def open_workbook(file: Input, options: ReadOptions) -> Source:
    sheets, meant, grid = _read_sheet(file, options.sheet)
    if len(meant) > 1:
        raise UsageError(
            f"{file.name} has tables on several sheets, such as {meant[0]!r} and {meant[1]!r}. "
            f"Choose one, as --sheet {shlex.quote(meant[0])} does."
        )
    if not meant:
        hint = suggestion(options.sheet or "", sheets)
        raise UsageError(f"sheet: {file.name} has no {options.sheet!r}. {hint}")
    [sheet] = meant
    has_fractions = any(isinstance(cell, float) and cell % 1 for cells in grid for cell in cells)
    for cells in grid:
        cells[:] = map(cell_text, cells)
    rows = list(enumerate(grid, 1))
    sample = rows[: 2 * SAMPLE_ROWS + (options.header or 0)]
    header = find_header(file.name, sample, options.header, "row")
    chunk, notes = header.chunk(rows, "row"), header.notes
    if len(sheets) > 1 and not options.sheet:
        notes.append(f"Of {len(sheets)} sheets, {sheet!r} was read. For another, use --sheet.")
    kind = f"a workbook (sheet {sheet!r})"
    source = Source(file.name, kind, header.names, lambda _: iter([chunk]), "row", notes=notes)
    # A cell that is a true number has a point here, whatever the cells of text beside it have.
    return replace(source, comma_is_likely=not has_fractions and has_decimal_commas(sample))


def _read_sheet(file: Input, sheet: str | None) -> Any:
    request = pickle.dumps((file.read("Unpack it."), sheet))
    command = [sys.executable, "-P", str(_PROGRAM)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    pipes: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=environment, **pipes) as child, ThreadPoolExecutor() as pool:
        exchange = pool.submit(child.communicate, request)
        try:
            while not wait([exchange], _WATCH_SECONDS).done:
                remedy = "Delete any stray cell far from the table, or save the sheet as CSV."
                file.check_expansion(_memory_of(child.pid), remedy)
        finally:
            child.kill()
    output, errors = exchange.result()
    if child.returncode:
        cause = (errors.decode(errors="replace").splitlines() or ["its reader stopped"])[-1]
        remedy = "If it is an archive, unpack it; if it has a password, save it without."
        raise DataError(f"{file.name} cannot be read as a workbook: {cause}. {remedy}")
    return pickle.loads(output)


def _memory_of(pid: int) -> int:
    with suppress(psutil.Error):  # it has just ended
        process = psutil.Process(pid)
        # On Windows, a virtual environment's Python only launches the real one.
        family = [process, *process.children()] if os.name == "nt" else [process]
        return sum(member.memory_info().rss for member in family)
    return 0
