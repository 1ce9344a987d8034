"""`nextact.read`: find the files, tell their formats apart, and build the dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nextact.errors import InputError
from nextact.readers import formats
from nextact.readers.columns import roles
from nextact.readers.columns.to_log import read_table
from nextact.readers.episodes import Episodes
from nextact.readers.log import Log
from nextact.readers.settings import DateOrder, Decimal, ReadSettings, Unit
from nextact.readers.tables import loaders
from nextact.timeline import Dataset
from nextact.utils.files import PathLike
from nextact.utils.progress import progress

Source = PathLike | Sequence[PathLike] | Any


def read(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    fps: float | None = None,
    unit: Unit | None = None,
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
    until_next: bool | None = None,
    tier: str | Sequence[str] = (),
    subject: str | Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read labels from a file, several files, a folder, or a pandas or polars frame.

    Args:
        source: A table, an annotation tool's file, or per-frame labels.
        columns: The header, or number from 1, of any role: `{"action": "Task"}`. An empty
            header leaves the role out.
        fps: The frame rate, where times count frames.
        unit: What plain numbers count, where their header does not say.
        decimal: The decimal mark, for numbers such as `1,234`.
        date_order: The order of day and month, for dates such as `01/02/2024`.
        until_next: Whether an action with no end lasts until the next starts, or is an instant.
            By default the table's headers and other rows say.
        tier: The tiers to read; all by default.
        subject: The people to read; all by default.
        sheet: The sheet of a workbook; by default, each one that holds labels.
        encoding: For text that does not show its own, as in `cp1250`.
    """
    settings = ReadSettings(
        columns or {}, fps, unit, decimal, date_order, until_next, tier, subject, sheet, encoding
    )
    return read_episodes(source, settings).dataset()


def read_episodes(source: Source, settings: ReadSettings) -> Episodes:
    """The rows of a source, dealt into episodes but still knowing their files and rows."""
    roles.check_roles(settings.columns)
    if hasattr(source, "columns"):
        logs = [read_table(loaders.frame_table(source), settings)]
    elif isinstance(source, str | os.PathLike):
        logs = list(_read_path(Path(source), settings))
    elif isinstance(source, Iterable):
        logs = [log for path in source for log in _read_path(Path(path), settings)]
    else:
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a data frame.")
    if not any(map(len, logs)):
        raise InputError(f"{source} holds no labels. Give a file with at least one action.")
    return Episodes(Log.joined(logs), settings)


def _read_path(path: Path, settings: ReadSettings) -> Iterator[Log]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the name.")
    if not path.is_dir():
        yield from formats.read_file(path, settings)
        return
    folder = path / "groundTruth" if (path / "groundTruth").is_dir() else path
    files = sorted(filter(_holds_labels, folder.iterdir()))
    if not files:
        raise InputError(f"{folder} holds no file of labels ({', '.join(formats.SUFFIXES)}).")
    for file in progress(files, "Reading labels"):
        yield from formats.read_file(file, settings)


def _holds_labels(path: Path) -> bool:
    hidden = path.name.startswith((".", "~$")) or path.stem.lower() in ("readme", "mapping")
    return path.suffix.lower() in formats.SUFFIXES and not hidden and path.is_file()
