"""The files that live sessions are recorded in. Both only grow, so a kill loses nothing in them.

A log is CSV with a line for each change. Beside it, a file of the same name that ends in .rows has
any rows of features, as checksummed MessagePack entries after one that describes their streams.

An episode's lines and rows are numbered together, and may go on in a later file. A number that
comes again replaces the earlier one, which was written but never acknowledged.
"""

import csv
import io
from bisect import bisect
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from nextact.readers.tables.cells import escape_cell
from nextact.timeline import Vocabulary
from nextact.utils.arrays import Array, Bools

ROWS_SUFFIX = ".rows"
ROWS_VERSION = 1
MODEL, USER = "model", "user"


class LogLine(msgspec.Struct, array_like=True):
    """One line of a log. The fields are its columns.

    Attributes:
        episode: A session's cycle.
        number: Its place in the episode. What every cycle starts with has 0.
        time: Seconds into the episode.
        change: One of these.
            "start", "stop": of the `action`.
            "context": the `column` has a `value`.
            "goal": it is `value`.
            "finish", "abandon": the episode ends, as it should or early.
            "undo": its lines and rows from the number `value` up to here had a wrong time.
        labelled_by: "user" for an action that was reported, "model" for one that was recognised.
        episode_origin: The local date and time of the episode's zero, if it is known.
        event_id: That of the event which made it, if that has one.
    """

    episode: str
    number: int
    time: float
    change: Literal["start", "stop", "context", "goal", "finish", "abandon", "undo"]
    action: str = ""
    labelled_by: str = ""
    column: str = ""
    value: str = ""
    subject: str = ""
    episode_origin: str = ""
    event_id: str = ""


class PackedRow(msgspec.Struct, array_like=True):
    """A row as bytes: its `values` of a `dtype`, and a `mask` if some were not observed."""

    dtype: Literal["<f2", "<f4", "<f8"]
    values: bytes
    mask: bytes | None = None


class LogRow(msgspec.Struct, array_like=True):
    """A `row` of a `stream`. Its `episode`, `number` and `time` are as for a `LogLine`."""

    episode: str
    number: int
    time: float
    stream: str
    row: PackedRow


class RowsHeading(msgspec.Struct):
    """The `version` of a file of rows, and for each of its `streams` what a feature file says."""

    version: int
    streams: dict[str, tuple[str, dict[str, Any]]]


class Step(NamedTuple):
    """An `action` of an `episode`, from `start` to `end` or still running, and its first `line`."""

    episode: str
    action: str
    start: float
    end: float | None
    line: LogLine


def packed(row: ArrayLike, mask: ArrayLike | None = None) -> PackedRow:
    """A `row` and its `mask` as bytes, with no loss."""
    values = np.asarray(row)
    dtype: Any = values.dtype.str if values.dtype.str in ("<f2", "<f4") else "<f8"
    known = None if mask is None else np.asarray(mask, bool).tobytes()
    return PackedRow(dtype, values.astype(dtype).tobytes(), known)


def unpacked(row: PackedRow) -> tuple[Array, Bools | None]:
    """The values and the mask of a `row`."""
    mask = None if row.mask is None else np.frombuffer(row.mask, bool)
    return np.frombuffer(row.values, row.dtype), mask


def csv_bytes(lines: Iterable[Iterable[object]]) -> bytes:
    """These `lines` of cells as CSV, in which no text is a spreadsheet's formula."""
    writer = csv.writer(text := io.StringIO())
    writer.writerows([escape_cell(c) if isinstance(c, str) else c for c in own] for own in lines)
    return text.getvalue().encode(errors="backslashreplace")


Numbered = TypeVar("Numbered", LogLine, LogRow)


def standing(items: Iterable[Numbered], lines: Iterable[LogLine]) -> list[Numbered]:
    """In order, those `items` of one episode that its `lines` have not replaced or taken back."""
    undone = [(int(line.value), line.number) for line in lines if line.change == "undo"]
    firsts, stops = sorted(first for first, _ in undone), sorted(stop for _, stop in undone)
    kept = {i.number or (getattr(i, "change", ""), getattr(i, "column", "")): i for i in items}
    ordered = sorted(kept.values(), key=lambda item: item.number)
    return [item for item in ordered if bisect(firsts, item.number) <= bisect(stops, item.number)]


def steps_of(lines: Iterable[LogLine]) -> list[Step]:
    """The actions in the `standing` `lines` of one episode. Its end ends all that is running."""
    steps: list[Step] = []
    running: dict[tuple[str, str], int] = {}
    for line in lines:
        key = line.action, line.labelled_by
        if line.change == "stop" and key not in running:
            # A model that was swapped in may spell the action in its own way.
            begun = Vocabulary(tuple(name for name, by in running if by == line.labelled_by))
            key = begun.spelling(line.action), line.labelled_by
        for ended in list(running) if line.change in ("finish", "abandon") else [key]:
            if (at := running.pop(ended, None)) is not None:
                steps[at] = steps[at]._replace(end=max(line.time, steps[at].start))
        if line.change == "start":
            running[key] = len(steps)
            steps.append(Step(line.episode, line.action, line.time, None, line))
    return steps
