"""Tables of readings with a time column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns import roles
from nextact.readers.columns.times import Column
from nextact.readers.columns.to_log import data_rows
from nextact.readers.columns.units import table_times
from nextact.readers.formats import tables_in
from nextact.readers.log import factorise
from nextact.readers.settings import FixedSettings
from nextact.readers.tables.cells import Cells, cell_text, names_of
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Floats, Ints

_A_NUMBER = "a finite number. Fill it in, or delete the row"
_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)
_CLOCK_ROLES = ("start", "end", "date")
# A column of labels among the readings would give the answer away.
_LABEL_ROLES = ("episode", "action", "verb", "noun", "goal", "group", "subject")


class Readings(NamedTuple):
    """The rows of a sensor table, in order of time.

    Attributes:
        times: Seconds, or Unix times if `dated`.
        values: (rows, columns).
        dated: Whether the table gives dates.
        zoned: Whether it says where those are: False for dates written without an offset.
        local: Whether it has an offset from UTC other than zero.
        columns: The headers of the values.
        episodes: Each row's episode, if the table has a column for that.
        subjects: The same for its subject.
        left_out: The headers of the columns that were not read.
    """

    times: Floats
    values: Array
    dated: bool
    zoned: bool
    local: bool
    columns: tuple[str, ...]
    episodes: Array | None
    subjects: Array | None
    left_out: list[str]


def read_sensors(path: Path, wanted: tuple[str, ...], fps: float | None) -> Readings:
    """Read the `wanted` columns, or without any, every column of numbers."""
    table = sensor_table(path)
    found = {r: roles.candidates(table.header, r) for r in ("start", "end", "episode", "subject")}
    # A reading over a window is known at its end.
    ends = [i for i in found["end"] if {"end", "stop"} & {*roles.words_of(table.header[i])}]
    if not (clock := ends or found["start"]):
        raise InputError(f"{path} has no time column. Name it 'time'.")
    others = {i for r in _CLOCK_ROLES + _LABEL_ROLES for i in roles.columns_for(table.header, r)}
    plain_header, table = table.header, data_rows(table, clock[0])
    if not (filled := np.flatnonzero(_filled(table))).size:
        raise InputError(f"{path} has no rows. Give one for each reading.")
    if missing := [name for name in wanted if name not in plain_header]:
        raise InputError(f"{table.source} lacks the column {missing[0]!r}. Add it.")
    names = wanted or _numeric_columns(replace(table, header=plain_header), others, filled)
    columns = {
        f" {name}": Column(name, table.column(plain_header.index(name)), "s", _A_NUMBER)
        for name in names
    }
    read = table_times(table, {"start": clock[0]}, FixedSettings(fps=fps), columns)
    for name, column in zip([plain_header[clock[0]], *names], read.values(), strict=True):
        if (wrong := filled[~np.isfinite(column.seconds[filled])]).size:
            raise InputError(f"{table.place(wrong[0])}: the cell in {name!r} is not {_A_NUMBER}.")
    start = read.pop("start")
    times, unix = start.seconds, _NUMERIC.fullmatch(cell_text(table.column(clock[0])[filled[0]]))
    episodes, subjects = (
        names_of(table.column(found[role][0])) if found[role] else None
        for role in ("episode", "subject")
    )
    _check_one_clock(table, filled, times, [of for of in (episodes, subjects) if of is not None])
    order = filled[np.argsort(times[filled], kind="stable")]
    return Readings(
        times[order],
        np.column_stack([column.seconds[order] for column in read.values()]).astype(np.float32),
        start.kind == "date",
        bool(unix or np.isfinite(start.utc_offsets).any()),
        bool(np.nan_to_num(start.utc_offsets).any()),
        names,
        None if episodes is None else episodes[order],
        None if subjects is None else subjects[order],
        [name for i, name in enumerate(plain_header) if name not in names and i not in clock],
    )


def _check_one_clock(table: Table, rows: Ints, times: Floats, owners: list[Array]) -> None:
    """Refuse to shuffle recordings together because the column of their ids has an unknown name."""
    owner = factorise(*(of[rows] for of in owners)) if owners else np.zeros(len(rows), dtype=int)
    order = np.argsort(owner, kind="stable")
    steps = np.diff(times[rows[order]])
    within = np.diff(owner[order]) == 0
    if not (back := np.flatnonzero(within & (steps < 0))).size:
        return
    # Rows in no order, or newest first, go back at every other row or more.
    spread = np.ptp(times[rows[order]][owner[order] == owner[order[back[0]]]])
    if len(back) < (steps > 0).sum() / 3 and -steps[back].min() > spread / 2:
        raise InputError(
            f"{table.place(rows[order[back[steps[back].argmin()] + 1]])}: the times start afresh. "
            "If another recording begins there, name the column of ids 'episode'. If not, sort "
            "the rows by time, with dates if they pass midnight."
        )


def sensor_table(path: Path) -> Table:
    """The widest table in a file that has a time column."""
    tables = tables_in(path, FixedSettings(), _header_score)
    return max(tables, key=lambda table: _header_score(table.header))


def _header_score(row: Sequence[str]) -> int:
    timed = roles.candidates(row, "start") or roles.candidates(row, "end")
    return sum(map(bool, row)) if timed else 0


def _filled(table: Table) -> Array:
    filled = np.zeros(len(table.rows), dtype=bool)
    for column in range(len(table.header)):
        cells = table.column(column)
        for position in np.flatnonzero(~filled).tolist():
            filled[position] = cells[position] not in ("", None)
    return filled


def _numeric_columns(table: Table, others: set[int], filled: Array) -> tuple[str, ...]:
    def holds_numbers(cells: Cells) -> bool:
        return any(_NUMERIC.fullmatch(cell_text(cells[row])) for row in filled[:1000])

    names = tuple(
        name
        for i, name in enumerate(table.header)
        if name and i not in others and holds_numbers(table.column(i))
    )
    if not names or len(set(names)) < len(names):
        raise InputError(f"{table.source} needs columns of numbers, each with a name of its own.")
    return names
