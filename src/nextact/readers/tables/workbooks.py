"""The sheets of a spreadsheet."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from nextact.errors import InputError
from nextact.limits import Limit
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.loaders import UNPACKED_BYTES, Score, Table, grid_table

CELLS = Limit(50_000_000, "cells between the corners of a sheet")

_FILLED_CELL = re.compile(rb'[<:]c [^<>]*?r="([A-Z]{1,7})(\d{1,10})"[^<>/]*>')
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    UnicodeError,
)


def sheet_tables(path: Path, score: Score) -> list[Table]:
    """Each sheet that is not empty."""
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except _DAMAGE as error:
        raise InputError(f"{path} is not a readable workbook: {error}. Save it again.") from None
    filled = [
        name for name, grid in grids.items() if any(any(map(cell_text, r)) for r in grid[:200])
    ]
    if not filled:
        raise InputError(f"{path} is empty. Give a header and one row for each action.")
    sources = {name: f"{path}[{name}]" if len(filled) > 1 else str(path) for name in filled}
    tables = {name: grid_table(grids[name], sources[name], score) for name in filled}
    return [replace(table, sheet=name, in_workbook=True) for name, table in tables.items()]


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            UNPACKED_BYTES.check(sum(part.file_size for part in archive.infolist()), path)
            for name in archive.namelist():
                if "worksheets/" in name:
                    CELLS.check(_cells_spanned(archive.read(name)), path)


def _cells_spanned(sheet: bytes) -> int:
    """A sheet is held as a full rectangle, so one stray cell far out can cost all memory."""
    if not re.search(rb' r="(?:[A-Z]{2}|[A-Z]\d{7})', sheet):
        return 0
    width = height = 0
    for cell in _FILLED_CELL.finditer(sheet):
        column = sum(26**i * (letter - 64) for i, letter in enumerate(reversed(cell[1])))
        width, height = max(width, column), max(height, int(cell[2]))
    return width * height
