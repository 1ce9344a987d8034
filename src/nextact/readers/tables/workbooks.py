"""The sheets of a spreadsheet."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from nextact.errors import InputError, unknown
from nextact.limits import Limit
from nextact.readers.tables.table import EMPTY, UNPACKED_BYTES, Table, grid_table, head_of
from nextact.readers.text_files import InputFile

CELLS = Limit(50_000_000, "cells between the corners of a sheet")

_FILLED_CELL = re.compile(rb'[<:]c [^<>]*?r="([A-Z]{1,7})(\d{1,10})"[^<>/]*>')


def read_sheets(file: InputFile) -> list[Table]:
    """Each sheet that is not empty."""
    import zlib
    from zipfile import BadZipFile

    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    path = file.path
    damage = CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError
    try:
        _check_size(file)
        with file.open() as content, CalamineWorkbook.from_filelike(content) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except damage as error:
        raise InputError(f"{path} is not a readable workbook: {error}. Save it again.") from None
    if not (filled := [name for name, grid in grids.items() if any(map(any, head_of(grid)))]):
        raise InputError(f"{path} {EMPTY}")
    sources = {name: f"{path}[{name}]" if len(filled) > 1 else str(path) for name in filled}
    tables = {name: grid_table(grids[name], sources[name], file.header_score) for name in filled}
    return [replace(table, sheet=name, in_workbook=True) for name, table in tables.items()]


def chosen_sheets(
    tables: list[Table], path: Path, sheet: str | None, has_labels: Callable[[Sequence[str]], bool]
) -> list[Table]:
    """The named `sheet`, or else those that have labels. Tables that are no sheets are all kept.

    A sheet keeps its name only if several have labels, and then lends it to rows with no episode.
    """
    if not tables[0].in_workbook:
        return tables
    labelled = [table for table in tables if has_labels(table.header)]
    if sheet is None:
        chosen = labelled or tables[:1]
        if others := ", ".join(repr(table.sheet) for table in tables if table not in chosen):
            note = f"{path}: no labels were found in {others}."
            chosen[0] = replace(chosen[0], notes=(*chosen[0].notes, note))
    elif not (chosen := [table for table in tables if table.sheet == sheet]):
        raise InputError(f"{path}: {unknown('sheet', sheet, (str(t.sheet) for t in tables))}")
    return chosen if len(labelled) > 1 else [replace(chosen[0], source=str(path), sheet=None)]


def _check_size(file: InputFile) -> None:
    import zipfile

    with file.open() as content:
        if not zipfile.is_zipfile(content):
            return
        with zipfile.ZipFile(content) as archive:
            UNPACKED_BYTES.check(sum(part.file_size for part in archive.infolist()), file.path)
            for name in archive.namelist():
                if "worksheets/" in name:
                    CELLS.check(_cells_spanned(archive.read(name)), file.path)


def _cells_spanned(sheet: bytes) -> int:
    """A sheet is held as a full rectangle, so one stray cell far out can cost all memory."""
    if not re.search(rb' r="(?:[A-Z]{2}|[A-Z]\d{7})', sheet):
        return 0
    width = height = 0
    for cell in _FILLED_CELL.finditer(sheet):
        column = sum(26**i * (letter - 64) for i, letter in enumerate(reversed(cell[1])))
        width, height = max(width, column), max(height, int(cell[2]))
    return width * height
