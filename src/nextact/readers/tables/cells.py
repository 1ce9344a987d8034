"""What a table's cell says: a name, a time on a clock, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from nextact.readers.text_files import finite
from nextact.utils.arrays import Array

Cells = Sequence[Any]

_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]?\d(?:[.,]\d+)?)(?: ?([ap])\.?m\.?)?")


def escape_cell(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula. Reading the table undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: object) -> str:
    """A cell as a name. A spreadsheet stores 7 as 7.0, and a data frame a blank as NaN."""
    if isinstance(cell, str):
        text = cell.strip()
        return clean_name(text[1:] if text.startswith("'") and _FORMULA.match(text) else text)
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def clean_name(text: str) -> str:
    """Without differences that cannot be seen: outer and special spaces, decomposed accents."""
    if text.isascii():
        return text.strip()
    # JSON and file names can hold halves of surrogate pairs, which no file can be written with.
    text = text.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text.translate(_UNSEEN).strip())


def names_of(cells: Cells) -> Array:
    """A column as names, with one string for each distinct name."""
    try:
        names = {cell: cell_text(cell) for cell in set(cells)}
    except TypeError:  # Lists and the like, from JSON or Parquet.
        return names_of([cell_text(cell) for cell in cells])
    return np.fromiter(map(names.__getitem__, cells), dtype=object, count=len(cells))


def header_key(header: str) -> str:
    """What is left of a header when case, spacing and punctuation do not matter."""
    return "".join(filter(str.isalnum, header.casefold()))


def clock_seconds(text: str) -> float:
    """`75.5`, `1:15.5`, `0:01:15.5` or `1:15 pm`. Raises ValueError for anything else."""
    if ":" not in text:
        return finite(text)
    clock = _CLOCK.fullmatch(text)
    if clock is None or (clock[1] and int(clock[2]) >= 60):
        raise ValueError(f"{text!r} is not a time")
    hours, minutes, seconds = int(clock[1] or 0), int(clock[2]), float(clock[3].replace(",", "."))
    if clock[4]:
        if not clock[1]:
            hours, minutes, seconds = minutes, int(seconds), 0.0
        hours = hours % 12 + 12 * (clock[4] == "p")
    return round(hours * 3600 + minutes * 60 + seconds, 9)
