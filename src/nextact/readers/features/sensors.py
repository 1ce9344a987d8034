"""Tables of readings with a time column."""

import json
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
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import Cells, cell_text, names_of
from nextact.readers.tables.loaders import Table
from nextact.readers.text_files import parse_json
from nextact.utils.arrays import Array, Floats

_ENCODER = "the columns "
_A_NUMBER = "a finite number. Fill it in, or delete the row"
_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)
# A column of labels among the readings would give the answer away.
_NOT_READINGS = (
    "episode",
    "start",
    "end",
    "date",
    "action",
    "verb",
    "noun",
    "goal",
    "group",
    "subject",
)


class Readings(NamedTuple):
    """Rows in order of time. `encoder` lists the columns, so that a model can ask for the same."""

    times: Floats
    values: Array
    dated: bool
    encoder: str
    episodes: Array | None
    left_out: list[str]


def read_sensors(path: Path, encoder: str | None, fps: float | None) -> Readings:
    """Read the columns that `encoder` lists, or else every column of numbers."""
    table = sensor_table(path)
    found = {role: roles.candidates(table.header, role) for role in _NOT_READINGS}
    # A reading over a window is known at its end.
    ends = [i for i in found["end"] if {"end", "stop"} & {*roles.words_of(table.header[i])}]
    if not (clock := ends or found["start"]):
        raise InputError(f"{path} has no time column. Name it 'time'.")
    others = {i for role in _NOT_READINGS for i in roles.columns_for(table.header, role)}
    plain_header, table = table.header, data_rows(table, clock[0])
    if not (filled := np.flatnonzero(_filled(table))).size:
        raise InputError(f"{path} has no rows. Give one for each reading.")
    names = _column_names(replace(table, header=plain_header), others, filled, encoder)
    columns = {
        f" {name}": Column(name, table.column(plain_header.index(name)), "s", _A_NUMBER)
        for name in names
    }
    settings = ReadSettings(fps=fps if roles.unit_of(table.header[clock[0]]) else None)
    read = table_times(table, {"start": clock[0]}, settings, columns)
    for name, (numbers, _) in zip([plain_header[clock[0]], *names], read.values(), strict=True):
        if (wrong := filled[~np.isfinite(numbers[filled])]).size:
            raise InputError(f"{table.place(wrong[0])}: the cell in {name!r} is not {_A_NUMBER}.")
    times, kind = read.pop("start")
    order = filled[np.argsort(times[filled], kind="stable")]
    return Readings(
        times[order],
        np.column_stack([numbers[order] for numbers, _ in read.values()]).astype(np.float32),
        kind == "date",
        _ENCODER + json.dumps(names, ensure_ascii=False),
        names_of(table.column(found["episode"][0]))[order] if found["episode"] else None,
        [name for i, name in enumerate(plain_header) if name not in names and i not in clock],
    )


def sensor_table(path: Path) -> Table:
    return max(
        tables_in(path, ReadSettings(), _likeness), key=lambda table: _likeness(table.header)
    )


def listed_columns(encoder: str | None) -> list[str]:
    """The columns that a stream was read from; none if it came from no table."""
    if not (encoder and encoder.startswith(_ENCODER)):
        return []
    return list(parse_json(encoder.removeprefix(_ENCODER), "The model's list of columns"))


def _likeness(row: Sequence[str]) -> int:
    timed = roles.candidates(row, "start") or roles.candidates(row, "end")
    return sum(map(bool, row)) if timed else 0


def _filled(table: Table) -> Array:
    filled = np.zeros(len(table.rows), dtype=bool)
    for column in range(len(table.header)):
        cells = table.column(column)
        for position in np.flatnonzero(~filled).tolist():
            filled[position] = cells[position] not in ("", None)
    return filled


def _holds_numbers(cells: Cells, filled: Array) -> bool:
    return any(_NUMERIC.fullmatch(cell_text(cells[row])) for row in filled[:1000])


def _column_names(table: Table, others: set[int], filled: Array, encoder: str | None) -> list[str]:
    if names := listed_columns(encoder):
        if missing := [name for name in names if name not in table.header]:
            raise InputError(f"{table.source} lacks the column {missing[0]!r}. Add it.")
        return names
    names = [
        name
        for i, name in enumerate(table.header)
        if name and i not in others
        if _holds_numbers(table.column(i), filled)
    ]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{table.source} needs columns of numbers, each with a name of its own.")
    return names
