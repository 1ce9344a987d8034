"""What the tools' readers share: times in an export, and notes on what is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nextact.readers.log import listed_rows
from nextact.readers.tables.cells import clock_seconds
from nextact.readers.tables.table import Table

UNNAMED = "unnamed"
OTHER = "other:"  # Before the header of a file's own column, which may serve as context.


def seconds(text: str) -> float:
    """A number or a clock's time, as a tool writes it or a spreadsheet saves it again.

    Tools write no mark for thousands, so a lone comma is a decimal one. Raises ValueError.
    """
    if "," in text and "." in text:
        text = text.replace(min(",", ".", key=text.rfind), "")
    return clock_seconds(text.replace(",", "."))


def is_totals(first_cell: str) -> bool:
    """Whether the last row of a table is one of totals, as is added in a spreadsheet."""
    return first_cell.lower().rstrip(":") in ("total", "totals", "grand total", "sum")


def note_on(source: str, rows: Sequence[int], text: str) -> list[str]:
    """A note of how these rows were handled, if there are any."""
    return [f"{listed_rows([(source, row) for row in rows], 3)}: {text}."] if rows else []


def with_columns(table: Table, **more: Sequence[Any]) -> Table:
    """A table of entries with further fields of a `Log`, such as each row's `length`."""
    columns = {name: table.column(i) for i, name in enumerate(table.header)} | more
    return replace(table, header=[*columns], column=[*columns.values()].__getitem__)
