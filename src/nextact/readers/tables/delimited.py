"""Text whose cells stand between commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from nextact import limits
from nextact.errors import InputError
from nextact.readers.tables.table import EMPTY, Table, grid_table, head_of
from nextact.readers.text_files import InputFile

_DELIMITERS = ",;\t| "


def refuse_empty_or_xml(file: InputFile) -> list[Table]:
    """Stop at text that no later format reads, with a better error than theirs."""
    if not file.text or file.text.isspace():
        raise InputError(f"{file.source} {EMPTY}")
    if file.text.startswith(("<?xml", "<annotations>")):
        raise InputError(
            f"{file.source} is XML, of which only ELAN's .eaf files can be read. "
            "Export a table with the columns episode, start, end and action."
        )
    return []


def read_table(file: InputFile) -> list[Table]:
    """The header is the row, and the delimiter the one, that score best."""
    text, source, score = file.text, file.source, file.header_score
    limits.ROWS.check(max(text.count("\n"), text.count("\r")) - 1, source)
    heads = {d: head_of(_lenient_rows(text[:200_000], d)) for d in _DELIMITERS}

    def fit(delimiter: str) -> tuple[bool, int, int]:
        best = max(map(score, heads[delimiter]), default=0)
        # Spaces also split titles and headers into words, so they are the last resort.
        return best > 1 and delimiter != " ", best, max(map(len, heads[delimiter]), default=0)

    delimiter = max(_DELIMITERS, key=fit)
    if delimiter == " " and fit(delimiter)[1] < 2:
        delimiter = max(_DELIMITERS[:-1], key=fit)
    table = grid_table(text_rows(text, delimiter, source), source, score)
    return [replace(table, delimiter=delimiter)]


def text_rows(text: str, delimiter: str, source: str) -> Iterator[list[str]]:
    """The cells of each row. A stray quotation mark is an error."""
    row = 0
    try:
        for row, cells in enumerate(_rows(text, delimiter, strict=True), start=1):  # noqa: B007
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
    return (line.rstrip("\r\n").split("\t") for line in io.StringIO(text, newline=""))


def first_tabbed_row(text: str) -> list[str]:
    """The first row that is not empty, by which an export without a header is known."""
    rows = _lenient_rows(text[:10_000], "\t")
    return next(([cell.strip() for cell in row] for row in rows if "".join(row).strip()), [])


def _lenient_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from _rows(text, delimiter, strict=False)


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
