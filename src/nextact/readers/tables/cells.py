"""What a table's cell says: a name, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from nextact.utils.arrays import Array

Cells = Sequence[Any]

_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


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
