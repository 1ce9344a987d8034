"""Labelled rows as every reader yields them, each still knowing where it came from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from nextact import limits
from nextact.errors import InputError
from nextact.readers.tables.cells import clean_name
from nextact.utils.arrays import Array, Bools, Floats, Ints

LATEST = 1e12  # Seconds: past the year 9999, and still exact to the millisecond.


class Entry(NamedTuple):
    """One row of a log. An `end` of infinity marks an action that is still running."""

    row: int
    recording: str
    action: str
    start: float
    end: float
    subject: str = ""
    tier: str = ""
    length: float = math.nan


@dataclass(frozen=True)
class Log:
    """Columns of equal length. A name that is not given is empty, and a time NaN.

    `length` is that of the row's recording. A row without an action only declares its recording.
    Where `dated`, times count from 1970, until they are counted from their recording's `origin`.
    `endless` says why a row has no end yet, as `ends.Endless` does.
    """

    source: Array
    row: Ints
    recording: Array
    subject: Array
    tier: Array
    action: Array
    verb: Array
    noun: Array
    goal: Array
    group: Array
    start: Floats
    end: Floats
    length: Floats
    origin: Floats
    complete: Bools
    dated: Bools
    endless: Ints
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: str, row: Any, notes: Iterable[str] = (), **columns: Any) -> Log:
        """Build from columns or single values, and check the times."""
        limits.ROWS.check(len(row), source)
        given = {"source": source, "row": row, **columns}
        log = cls(
            **{
                name: np.broadcast_to(np.asarray(given.get(name, blank), dtype=kind), len(row))
                for name, (kind, blank) in _COLUMNS.items()
            },
            notes=list(notes),
        )
        log.check_times()
        return log

    @classmethod
    def of_entries(cls, source: str, entries: Sequence[Entry], notes: Iterable[str] = ()) -> Log:
        columns = {name: [entry[i] for entry in entries] for i, name in enumerate(Entry._fields)}
        for name in ("recording", "action", "subject", "tier"):
            columns[name] = [clean_name(str(text)) for text in columns[name]]
        return cls.of(source, notes=notes, **columns)

    @classmethod
    def joined(cls, logs: Sequence[Log]) -> Log:
        if len(logs) == 1:
            return logs[0]
        limits.ROWS.check(sum(map(len, logs)), "The files together")
        columns = {n: np.concatenate([getattr(log, n) for log in logs]) for n in _COLUMNS}
        return cls(**columns, notes=[note for log in logs for note in log.notes])

    def where(self, kept: Array) -> Log:
        return replace(self, **{name: getattr(self, name)[kept] for name in _COLUMNS})

    def place(self, position: int | np.integer[Any]) -> str:
        return f"{self.source[position]}, row {self.row[position]}"

    def rows_at(self, positions: Ints) -> list[tuple[str, int]]:
        return list(zip(self.source[positions].tolist(), self.row[positions].tolist(), strict=True))

    def places(self, positions: Ints, most: int = 8) -> str:
        return listed_rows(self.rows_at(positions), most)

    def remark(self, rows: Bools, text: str) -> None:
        """Note how these rows were handled, if there are any."""
        if rows.any():
            self.notes.append(f"{self.places(np.flatnonzero(rows), 3)}: {text}.")

    def __len__(self) -> int:
        return len(self.row)

    def check_times(self) -> None:
        blank = self.action == ""
        latest = np.where(np.isinf(self.end), self.start, self.end)
        for wrong, fault in (
            (~(np.isfinite(self.start) | blank), "has no start that is a finite time"),
            (np.isnan(self.end) & ~blank, "has an end that is not a number"),
            ((self.start < 0) & ~self.dated, "starts before zero, where a recording begins"),
            (latest > LATEST, f"has a time beyond the limit of {LATEST:,.0f} s"),
            (self.end < self.start, "ends before it starts"),
            ((self.length < 0) | (self.length > LATEST), "is in a recording of impossible length"),
        ):
            if (positions := np.flatnonzero(wrong)).size:
                raise InputError(
                    f"{self.places(positions)}: {self.action[positions[0]]!r} {fault}. "
                    "Correct the times."
                )


_COLUMNS: dict[str, tuple[type, object]] = {
    **{column.name: (object, "") for column in fields(Log) if column.name != "notes"},
    **dict.fromkeys(("start", "end", "length", "origin"), (float, math.nan)),
    **dict.fromkeys(("row", "endless"), (int, 0)),
    "complete": (bool, True),
    "dated": (bool, False),
}


def listed_rows(rows: Sequence[tuple[str, int]], most: int = 8) -> str:
    """Such as `a.csv, rows 2, 5 and 9 more`."""
    files: dict[str, list[str]] = {}
    for source, row in rows[:most]:
        files.setdefault(source, []).append(str(row))
    shown = (f"{name}, row{'s' * (len(of) > 1)} {', '.join(of)}" for name, of in files.items())
    return "; ".join(shown) + f" and {len(rows) - most:,} more" * (len(rows) > most)


def numbered(*columns: Array) -> Ints:
    """A number for each distinct combination of values, counting up in order of appearance."""
    # A column that was not given is one value, broadcast.
    varying = [column for column in columns if any(column.strides)] or columns[:1]
    values = (varying[0] if len(varying) == 1 else _combined(varying)).tolist()
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(numbers.__getitem__, values), dtype=np.int64, count=len(values))


def _combined(columns: Sequence[Array]) -> Ints:
    first, rest = numbered(columns[0]), numbered(*columns[1:])
    return first * (int(rest.max(initial=0)) + 1) + rest


def firsts(numbers: Ints) -> Ints:
    """The position at which each of `numbered`'s numbers first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def grouped(column: Array) -> dict[Any, Ints]:
    """The positions of each distinct value."""
    numbers = numbered(column)
    parts = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers)))
    return dict(zip(column[firsts(numbers)].tolist(), parts, strict=False))
