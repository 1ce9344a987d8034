"""Audacity's label tracks: start, end and text between tabs."""

import re
from pathlib import PurePath

from nextact.errors import InputError
from nextact.readers.log import Entry, Log
from nextact.readers.settings import ReadSettings
from nextact.readers.tables import loaders

UNNAMED = "unnamed"

_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


def read_headerless(text: str, source: str, settings: ReadSettings) -> Log | None:
    """None if the text is not a label track."""
    if not _is_label(loaders.first_tabbed_row(text)):
        return None
    recording, entries = PurePath(source).stem.removesuffix(".audacity"), []
    for row, written in enumerate(loaders.tabbed_rows(text, source), start=1):
        cells = [cell.strip() for cell in written]
        if not any(cells) or cells[0].startswith("\\"):  # A backslash marks a range of frequencies.
            continue
        if not _is_label(cells):
            raise InputError(f"{source}, row {row}: write start, end and label, between tabs.")
        start, end = (float(cell.replace(",", ".")) for cell in cells[:2])
        entries.append(Entry(row, recording, "".join(cells[2:]) or UNNAMED, start, end))
    return Log.of_entries(source, entries)


def _is_label(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(_NUMBER.fullmatch, cells[:2])) and not any(cells[3:])
