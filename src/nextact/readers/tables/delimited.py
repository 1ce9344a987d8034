"""Text whose cells stand between commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from nextact import limits
from nextact.errors import InputError
from nextact.readers.tables.table import (
    EMPTY,
    Fault,
    FaultyRow,
    Table,
    grid_table,
    head_of,
    header_row,
)
from nextact.readers.text_files import InputFile

_DELIMITERS = ",;\t| "
_STRAY_QUOTE = Fault(
    ": a quotation mark does not enclose a whole cell",
    'Close it, and write "" for one inside a quoted cell.',
)


def refuse_empty_or_xml(file: InputFile) -> list[Table]:
    """Stop at text that no later format reads, with a better error than theirs."""
    if not file.text or file.text.isspace():
        raise InputError(f"{file.source} {EMPTY}")
    if file.text.startswith(("<?xml", "<annotations>")):
        raise InputError(
            f"{file.source} is XML, of which only ELAN's .eaf and .xes can be read. "
            "Export a table with the columns episode, start, end and action."
        )
    return []


def read_table(file: InputFile) -> list[Table]:
    """The header is the row, and the delimiter the one, that score best."""
    text, source, score = file.text, file.source, file.header_score
    limits.ROWS.check(max(text.count("\n"), text.count("\r")) - 1, source)
    top = text[:200_000]
    heads = {d: head_of(_lenient_rows(top, d)) for d in _DELIMITERS if d in top or d == ","}

    def fit(delimiter: str) -> tuple[bool, int, int]:
        best = max(map(score, heads[delimiter]), default=0)
        # Spaces also split titles and headers into words, so they are the last resort.
        return best > 1 and delimiter != " ", best, max(map(len, heads[delimiter]), default=0)

    delimiter = max(heads, key=fit)
    if delimiter == " " and fit(delimiter)[1] < 2:
        delimiter = max((d for d in heads if d != " "), key=fit)
    rows, head = _marked_rows(text, delimiter), heads[delimiter]
    if delimiter == "\t" and (at := header_row(head, score)) is not None and _is_aligned(head[at:]):
        rows = _without_padding(rows, at)
    return [replace(grid_table(rows, source, score), delimiter=delimiter)]


def _is_aligned(rows: Sequence[Sequence[str]]) -> bool:
    """Whether runs of tabs line up the columns under the first row, and mark no blank cells."""
    header, body = rows[0], [row for row in rows[1:] if any(row)]
    named = [column for column, name in enumerate(header) if name]
    filled = [[column for column, cell in enumerate(row) if cell] for row in body]
    if not header[0] and any(row[0] for row in body):  # Row numbers, under no name.
        return False
    full = [columns for columns in filled if len(columns) == len(named)]
    ragged = any(len(row) != len(header) for row in body)
    return ragged and 2 * len(full) > len(body) and any(columns != named for columns in full)


def _without_padding(rows: Iterable[list[str]], header_at: int) -> Iterator[list[str]]:
    width = 0
    for at, row in enumerate(rows):
        cells = [cell for cell in row if cell.strip()]
        width = len(cells) if at == header_at else width
        if isinstance(row, FaultyRow):
            yield row
        elif 0 < len(cells) < width:
            fault = f" has {len(cells)} cells between its tabs, but the header has {width}"
            yield FaultyRow([], Fault(fault, "Write - for a blank time, and fill in other cells."))
        else:
            yield cells


def text_rows(text: str, delimiter: str, source: str) -> Iterator[list[str]]:
    """The cells of each row. A stray quotation mark is an error."""
    for row, cells in enumerate(_marked_rows(text, delimiter), start=1):
        if isinstance(cells, FaultyRow):
            raise InputError(f"{source}, row {row}{cells.fault.text}. {cells.fault.remedy}")
        yield cells


def _marked_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The cells of each row. A stray quotation mark spoils only the line that it is on."""
    lines, begin = io.StringIO(text, newline=""), 0
    while True:
        try:
            for cells in _rows(lines, delimiter, strict=True):
                begin = lines.tell()
                yield cells
        except csv.Error:
            lines.seek(begin)
            yield FaultyRow(lines.readline().split('"')[0].split(delimiter), _STRAY_QUOTE)
            begin = lines.tell()
        else:
            return


def tabbed_rows(text: str, source: str) -> Iterator[list[str]]:
    """A tool's export, whose quotation marks are text, or the same saved again by a spreadsheet."""
    if text.lstrip().startswith('"') or '""' in text:
        return text_rows(text, "\t", source)
    return (line.rstrip("\r\n").split("\t") for line in io.StringIO(text, newline=""))


def first_tabbed_row(text: str) -> list[str]:
    """The first row that is not empty, by which an export without a header is known."""
    rows = _lenient_rows(text[:10_000], "\t")
    return next(([cell.strip() for cell in row] for row in rows if "".join(row).strip()), [])


def _lenient_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from _rows(io.StringIO(text, newline=""), delimiter, strict=False)


def _rows(lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
