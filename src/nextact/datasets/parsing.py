"""Reading published files, so that a damaged one is named with its row."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nextact.readers import text_files
from nextact.readers.settings import FixedSettings

Item = TypeVar("Item")
Folder = Path | zipfile.Path
_REMEDY = "Download it again."

# Blames a file or row for whatever a `with` block fails to find in it.
published_layout = partial(text_files.expecting, "its authors publish it", remedy=_REMEDY)
read_text = partial(text_files.read_text, settings=FixedSettings(), remedy=_REMEDY)


def parse_json(path: Path, parse: Callable[[Any], Item]) -> Item:
    """`parse` the value that a JSON file holds."""
    with published_layout(path):
        return parse(text_files.parse_json(read_text(path), path, _REMEDY))


def parse_mat(path: Path, parse: Callable[[dict[str, Any]], Item]) -> Item:
    """`parse` the variables of a MATLAB file, whose structs are dicts and cells are lists."""
    from scipy.io.matlab import MatReadError, loadmat

    with published_layout(path), path.open("rb") as file:
        try:
            variables = loadmat(file, simplify_cells=True)
        except (MatReadError, OSError, NotImplementedError, zlib.error) as error:
            raise ValueError(error) from error
        return parse(variables)


def parse_lines(
    path: Path, parse: Callable[[str], Item], *, may_be_empty: bool = False
) -> list[Item]:
    """`parse` each line that is not blank. There must be one, unless the file `may_be_empty`."""
    items = _each(path, map(str.strip, read_text(path).splitlines()), parse, first_row=1)
    if not (items or may_be_empty):
        with published_layout(path):
            raise ValueError("it is empty")
    return items


def parse_table(path: Path, parse: Callable[[dict[str, str]], Item]) -> list[Item]:
    """`parse` each row of a CSV file that has a header."""
    rows = csv.DictReader(io.StringIO(read_text(path), newline=None))
    with published_layout(path):
        if not (items := _each(path, rows, parse, first_row=2)):
            raise ValueError("it has no rows")
    return items


def folder_or_archive(path: Path) -> Folder:
    """A folder, or the folder that a zip file of its name holds."""
    if path.suffix != ".zip":
        return path
    with published_layout(path):
        try:
            return zipfile.Path(path, f"{path.stem}/")
        except zipfile.BadZipFile as error:
            raise ValueError(error) from error


def matched(pattern: re.Pattern[str], line: str) -> tuple[Any, ...]:
    """The groups of `pattern`, which the whole line must match."""
    if not (match := pattern.fullmatch(line)):
        raise ValueError(f"cannot read {line[:60]!r}")
    return match.groups()


def in_order(path: Path, numbered: Iterable[tuple[int, str]], first: int = 0) -> list[str]:
    """Class names by their ids, which must count up from `first` with none missing."""
    classes = sorted(numbered)
    with published_layout(path):
        if [number for number, _ in classes] != list(range(first, first + len(classes))):
            raise ValueError(f"its ids do not count up from {first}")
    return distinct([name for _, name in classes])


def distinct(names: list[str]) -> list[str]:
    """Tell apart classes that share a name, by adding each one's position in the list."""
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} #{at}" for at, name in enumerate(names)]


def _each(
    path: Path, rows: Iterable[Any], parse: Callable[[Any], Item], first_row: int
) -> list[Item]:
    items = []
    for number, row in enumerate(rows, start=first_row):
        try:
            if row:
                items.append(parse(row))
        except Exception:
            # Entered only here, since entering it for every row would slow the reading.
            with published_layout(f"{path}, row {number}"):
                raise
    return items
