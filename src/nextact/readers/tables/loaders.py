"""Rows of cells, whichever kind of table they come from."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from nextact import limits
from nextact.errors import InputError, needs_extra
from nextact.readers.tables.cells import Cells, cell_text
from nextact.readers.text_files import parse_json
from nextact.utils.arrays import Ints

UNPACKED_BYTES = limits.Limit(2**31, "bytes in an unpacked table")
COLUMNS = limits.Limit(16_384, "columns")

_DELIMITERS = ",;\t| "
_NUMERIC = re.compile(r"\d[\d.,:]*")
_TITLE_ROWS = 200
_CHUNK = 256  # Few enough rows that they die young, and cost the garbage collector nothing.

Score = Callable[[Sequence[str]], int]


@dataclass(eq=False)
class Table:
    """Named columns. `rows` numbers their cells as the user's program shows them."""

    source: str
    header: list[str]
    column: Callable[[int], Cells]
    rows: Ints
    above: Sequence[Sequence[str]] = ()
    delimiter: str | None = None
    sheet: str | None = None
    in_workbook: bool = False
    notes: list[str] = field(default_factory=list)

    def place(self, position: int) -> str:
        return f"{self.source}, row {self.rows[position]}"

    def named(self, name: str) -> Cells:
        return self.column(self.header.index(name))


def text_table(text: str, source: str, score: Score) -> Table:
    """Delimited text. The header is the row, and the delimiter the one, that `score` likes best."""
    limits.ROWS.check(max(text.count("\n"), text.count("\r")) - 1, source)
    heads = {d: _head(_lenient_rows(text[:200_000], d)) for d in _DELIMITERS}

    def fit(delimiter: str) -> tuple[bool, int, int]:
        best = max(map(score, heads[delimiter]), default=0)
        # Spaces also split titles and headers into words, so they are the last resort.
        return best > 1 and delimiter != " ", best, max(map(len, heads[delimiter]), default=0)

    delimiter = max(_DELIMITERS, key=fit)
    if delimiter == " " and fit(delimiter)[1] < 2:
        delimiter = max(_DELIMITERS[:-1], key=fit)
    table = grid_table(text_rows(text, delimiter, source), source, score)
    table.delimiter = delimiter
    return table


def text_rows(text: str, delimiter: str, source: str) -> Iterator[list[str]]:
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    row = 0
    try:
        for row, cells in enumerate(reader, start=1):  # noqa: B007
            yield cells
    except csv.Error as error:
        raise InputError(
            f"{source}, row {row + 1}: a quotation mark does not enclose a whole cell ({error}). "
            'Close it, and write "" for one inside a quoted cell.'
        ) from None


def tabbed_rows(text: str, source: str) -> Iterator[list[str]]:
    """A tool's export, whose quotation marks are text, or the same saved again by a spreadsheet."""
    if text.lstrip().startswith('"') or '""' in text:
        return text_rows(text, "\t", source)
    return (line.rstrip("\r\n").split("\t") for line in _lines(text))


def first_tabbed_row(text: str) -> list[str]:
    """The first row that is not empty, by which an export without a header is known."""
    rows = _lenient_rows(text[:10_000], "\t")
    return next(([cell.strip() for cell in row] for row in rows if "".join(row).strip()), [])


def _lenient_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return


def _lines(text: str) -> Iterable[str]:
    return io.StringIO(text, newline="")


def _head(rows: Iterable[Cells]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in islice(rows, _TITLE_ROWS)]


def grid_table(grid: Iterable[Cells], source: str, score: Score) -> Table:
    """Rows with a header somewhere near the top."""
    rows = iter(grid)
    first = list(islice(rows, _TITLE_ROWS))
    head = _head(first)
    if not any(map(any, head)):
        raise InputError(f"{source} is empty. Give a header and one row for each action.")
    at = max(range(len(head)), key=lambda i: _header_rank(head[i], score))
    if score(head[at]) < 2 and any(map(_NUMERIC.fullmatch, head[at])):
        return body_table([""] * max(map(len, head)), chain(first, rows), source)
    table = body_table(head[at], chain(first[at + 1 :], rows), source, first_row=at + 2)
    table.above = head[:at]
    return table


def _header_rank(row: Sequence[str], score: Score) -> tuple[int, int, bool]:
    """Failing two known names, the header is the first of the fullest rows of words."""
    known = score(row)
    return known * (known > 1), sum(map(bool, row)), not any(map(_NUMERIC.fullmatch, row))


def body_table(header: list[str], body: Iterable[Cells], source: str, first_row: int = 1) -> Table:
    """Turn rows into columns."""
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


def parquet_table(path: Path) -> Table:
    with needs_extra("formats", "Reading Parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            limits.ROWS.check(file.metadata.num_rows, path)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), path)
            table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not readable as Parquet: {error} Save it again.") from None
    rows = np.arange(1, table.num_rows + 1)
    return Table(str(path), table.column_names, cache(lambda i: table.column(i).to_pylist()), rows)


def frame_table(frame: Any) -> Table:
    """A pandas or polars frame. Rows count from 0, as they do there."""
    limits.ROWS.check(len(frame), "The data frame")
    if hasattr(frame, "iloc") and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    @cache
    def column(number: int) -> Cells:
        if not hasattr(frame, "iloc"):
            return list(frame.to_series(number).to_list())
        series = frame.iloc[:, number]
        return list(series.astype(object).where(series.notna(), None).to_list())

    return Table("The data frame", list(map(str, frame.columns)), column, np.arange(len(frame)))


def json_lines_table(text: str, source: str) -> Table:
    limits.ROWS.check(text.count("\n"), source)
    lines = {row: line for row, line in enumerate(_lines(text), start=1) if not line.isspace()}
    records = [parse_json(line, f"{source}, row {row}") for row, line in lines.items()]
    return records_table(records, source, np.array(list(lines), dtype=int))


def records_table(records: Sequence[Any], source: str, rows: Ints) -> Table:
    """One JSON object a row."""
    if not records:
        raise InputError(f"{source} is empty. Give one object for each action.")
    for row, record in zip(rows, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{source}, row {row} is not a JSON object. Give one for each action.")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    COLUMNS.check(len(keys), source)

    @cache
    def column(number: int) -> Cells:
        # JSON has null for a blank, so a NaN is a fault and must not pass for one.
        cells = (record.get(keys[number]) for record in records)
        return ["" if cell is None else "NaN" if cell != cell else cell for cell in cells]

    return Table(source, keys, column, rows)
