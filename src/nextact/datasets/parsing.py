"""Reading published files, so that a damaged one is named with its row."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from nextact.errors import InputError
from nextact.readers.text_files import read_text

Item = TypeVar("Item")

_MISREAD = (AttributeError, LookupError, SyntaxError, TypeError, ValueError, csv.Error)


@contextmanager
def published_layout(path: Path) -> Iterator[None]:
    """Blame `path` for whatever the block fails to find in it."""
    try:
        yield
    except InputError:
        raise
    except (*_MISREAD, RecursionError) as error:
        raise _damaged(path, error) from error


def parse_json(path: Path, parse: Callable[[Any], Item]) -> Item:
    with published_layout(path):
        return parse(json.loads(read_text(path)))


def parse_lines(path: Path, parse: Callable[[str], Item]) -> list[Item]:
    """`parse` each line that is not blank."""
    return _each(path, map(str.strip, read_text(path).splitlines()), parse, first_row=1)


def parse_table(path: Path, parse: Callable[[dict[str, str]], Item]) -> list[Item]:
    """`parse` each row of a CSV file that has a header."""
    rows = csv.DictReader(io.StringIO(read_text(path), newline=None))
    with published_layout(path):
        if not (items := _each(path, rows, parse, first_row=2)):
            raise ValueError("it has no rows")
    return items


def in_order(path: Path, numbered: Iterable[tuple[int, str]], first: int = 0) -> list[str]:
    """Class names by their ids, which must count up from `first` with none missing."""
    classes = sorted(numbered)
    if [number for number, _ in classes] != list(range(first, first + len(classes))):
        raise _damaged(path, ValueError(f"its ids do not count up from {first}"))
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
        except _MISREAD as error:
            raise _damaged(f"{path}, row {number}", error) from error
    return items


def _damaged(place: object, error: Exception) -> InputError:
    cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
    return InputError(f"{place} is not as its authors publish it: {cause}. Download it again.")
