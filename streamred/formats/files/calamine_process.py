"""Run as a program: reads a workbook from standard input, and writes one sheet as a pickle."""

import io
import pickle
import sys
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook


def read_sheet(content: bytes, wanted: str | None) -> tuple[list[str], str | None, list[Any]]:
    """The names of all sheets, and the name and rows of the chosen one, if there is one."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [name for name in book.sheet_names if wanted in (None, name)]
    if not names:
        return book.sheet_names, None, []
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    # A cover or a page of notes often comes first.
    sheet = next((sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1), None)
    sheet = sheet or book.get_sheet_by_name(names[0], load_merged_cells=False)
    margin = sheet.start[1] if sheet.start else 0
    return (
        book.sheet_names,
        sheet.name,
        [r[margin:] for r in sheet.to_python(skip_empty_area=False)],
    )


if __name__ == "__main__":
    try:
        pickle.dump(read_sheet(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except CalamineError as error:
        sys.exit(str(error))
