"""Run as a program: reads a workbook from standard input, and writes one sheet as a pickle."""

import io
import pickle
import sys
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum


def read_sheet(content: bytes, wanted: str | None) -> tuple[list[str], list[str], list[Any]]:
    """The names of all sheets, of up to two that may be meant, and the rows if that is one."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = [name for name in book.sheet_names if name == wanted] if wanted else shown
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    # A cover or a page of notes often comes first.
    tables = (sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1)
    meant = names if len(names) < 2 else [*islice(tables, 2)] or names[:1]
    return book.sheet_names, meant, _rows(book, meant[0]) if len(meant) == 1 else []


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A merged cell gives its value to each cell that it covers."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except (CalamineError, ValueError):  # ods has no merged cells to give
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if right > left and top < len(rows) and sum(cell != "" for cell in rows[top]) == 1:
            continue  # a title or a footnote, which would pass for a row of values
        for cells in rows[top : bottom + 1]:
            if left < len(cells):
                cells[left : right + 1] = [rows[top][left]] * len(cells[left : right + 1])
    margin = sheet.start[1] if sheet.start else 0
    return [cells[margin:] for cells in rows]


if __name__ == "__main__":
    try:
        pickle.dump(read_sheet(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except CalamineError as error:
        sys.exit(str(error))
