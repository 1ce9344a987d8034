"""The `Table` that every format is read into, and the ways to make one from rows."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from nextact.errors import InputError, unknown
from nextact.limits import Limit
from nextact.readers.tables.cells import Cells, cell_text, clean_name, header_key
from nextact.readers.text_files import HeaderScore
from nextact.utils.arrays import Ints

UNPACKED_BYTES = Limit(2**31, "bytes in an unpacked table")
COLUMNS = Limit(16_384, "columns")
EMPTY = "is empty. Give a header and one row for each action."

_NUMERIC = re.compile(r"\d[\d.,:]*")
_TITLE_ROWS = 200
_CHUNK = 256  # Few enough rows that they die young, and cost the garbage collector nothing.


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of cells.

    Attributes:
        source: What messages call it.
        header: The name of each column.
        column: Gives the cells of the column at a position.
        rows: The number of each row, as the user's program shows it.
        notes: The choices that were made in reading it.
        above: The rows before the header, such as a title.
        delimiter: Of delimited text.
        sheet: Its name, if it is one of several sheets.
        in_workbook: Whether a spreadsheet may have converted what was typed.
        parsed: Whether its format leaves nothing to interpret: the headers are fields of `Entry`,
            and the cells are names and seconds.
        overrides: The options of reading that its format decides, whatever the user gave.
        unknown_length: What its format writes for a recording whose length is not known.
    """

    source: str
    header: list[str]
    column: Callable[[int], Cells]
    rows: Ints
    notes: tuple[str, ...] = ()
    above: Sequence[Sequence[str]] = ()
    delimiter: str | None = None
    sheet: str | None = None
    in_workbook: bool = False
    parsed: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    unknown_length: float | None = None

    def place(self, position: int) -> str:
        """The file and row of a position in the columns, for a message."""
        return f"{self.source}, row {self.rows[position]}"

    def find(self, name: str) -> int:
        """The position of the column that a user named, or numbered from 1."""
        keys = [header_key(cell) for cell in self.header]
        if name in self.header:
            return self.header.index(name)
        if re.fullmatch(r"\d{1,5}", name) and 1 <= int(name) <= len(keys):
            return int(name) - 1
        if header_key(name) and header_key(name) in keys:
            return keys.index(header_key(name))
        raise InputError(f"{self.source}: {unknown('column', name, self.header)}")

    def take(self, positions: list[int]) -> Table:
        """The rows at these positions."""
        column = cache(lambda number: list(map(self.column(number).__getitem__, positions)))
        return replace(self, column=column, rows=self.rows[positions])


class Entry(NamedTuple):
    """One annotation in a tool's file.

    An `end` of infinity marks an action that is still running. An entry without an action only
    declares its recording.
    """

    row: int
    recording: str
    action: str = ""
    start: float = math.nan
    end: float = math.nan
    subject: str = ""
    tier: str = ""


def entries_table(source: str, entries: Sequence[Entry], *notes: str) -> Table:
    """The table of a format that states what each value means."""
    columns = {name: [entry[i] for entry in entries] for i, name in enumerate(Entry._fields)}
    for name in ("recording", "action", "subject", "tier"):
        columns[name] = [clean_name(str(text)) for text in columns[name]]
    rows = np.array(columns.pop("row"), dtype=int)
    return Table(source, [*columns], [*columns.values()].__getitem__, rows, notes, parsed=True)


def head_of(rows: Iterable[Cells]) -> list[list[str]]:
    """The text of the first rows, among which the header is."""
    return [[cell_text(cell) for cell in row] for row in islice(rows, _TITLE_ROWS)]


def grid_table(grid: Iterable[Cells], source: str, score: HeaderScore) -> Table:
    """The table of rows whose header is somewhere near the top."""
    rows = iter(grid)
    first = list(islice(rows, _TITLE_ROWS))
    head = head_of(first)
    if not any(map(any, head)):
        raise InputError(f"{source} {EMPTY}")
    at = max(range(len(head)), key=lambda i: _header_rank(head[i], score))
    if score(head[at]) < 2 and any(map(_NUMERIC.fullmatch, head[at])):
        return body_table([""] * max(map(len, head)), chain(first, rows), source)
    table = body_table(head[at], chain(first[at + 1 :], rows), source, first_row=at + 2)
    return replace(table, above=head[:at])


def _header_rank(row: Sequence[str], score: HeaderScore) -> tuple[int, int, bool]:
    """Failing two known names, the header is the first of the fullest rows of words."""
    known = score(row)
    return known * (known > 1), sum(map(bool, row)), not any(map(_NUMERIC.fullmatch, row))


def body_table(header: list[str], body: Iterable[Cells], source: str, first_row: int = 1) -> Table:
    """The table of the rows below a known header."""
    COLUMNS.check(len(header), source)
    width, rows, count = len(header), iter(body), 0
    columns: list[list[Any]] = [[] for _ in header]
    while chunk := list(islice(rows, _CHUNK)):
        if set(map(len, chunk)) != {width}:
            numbered = enumerate(chunk, start=first_row + count)
            chunk = [_fitted(cells, width, f"{source}, row {row}") for row, cells in numbered]
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            column.extend(cells)
        count += len(chunk)
    return Table(source, header, columns.__getitem__, first_row + np.arange(count))


def _fitted(cells: Cells, width: int, place: str) -> Cells:
    comment = len(cells) not in (0, width) and cell_text(cells[0]).startswith("#")
    if comment and not any(_NUMERIC.match(cell_text(cell)) for cell in cells):
        return [""] * width
    if any(map(cell_text, cells[width:])):
        raise InputError(
            f"{place} has {len(cells)} cells, but the header has {width}. "
            "Put quotes around any cell that holds the delimiter, such as a decimal comma."
        )
    return [*cells[:width], *[""] * (width - len(cells))]
