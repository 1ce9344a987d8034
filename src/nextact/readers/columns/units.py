"""A table's columns of times, and what their numbers count."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import time, timedelta

import numpy as np

from nextact.errors import InputError, option
from nextact.readers.columns.roles import TIME_ROLES, Roles, choice, unit_of
from nextact.readers.columns.times import DAY, Column, Columns, Times, counts_hours, read_times
from nextact.readers.log import factorise
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import Cells, cell_text
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Floats

# No recording lasts 30 years, so larger numbers count from 1970, in s, ms, µs or ns.
_UNIX_FROM = 1e9
# Spreadsheets count days from 1900. These are the years 1970, 2000 and 2100.
_SERIAL_EPOCH, _SERIAL_FROM, _SERIAL_UNTIL = 25_569, 36_526, 73_051
# A clock that starts this late shows the time of day, and not the time since a recording began.
_DAWN = 4 * 3600
_RESAVED = re.compile(r"(?P<short>\d\d?:\d\d)|(?P<long>(?:2[4-9]|[3-9]\d|\d{3}):\d\d:00)")


def table_times(
    table: Table, roles: Roles, settings: ReadSettings, others: Columns | None = None
) -> dict[str, Times]:
    """The columns of `roles` that hold times, and `others` that share their conventions."""
    columns = {
        role: Column(table.header[i], table.column(i), unit_of(table.header[i]))
        for role, i in roles.items()
        if role in TIME_ROLES
    }
    # "start (ms), end" counts both in milliseconds.
    edges = [role for role in ("start", "end") if role in columns]
    shared = None if settings.unit else next(filter(None, (columns[r].unit for r in edges)), None)
    columns |= {role: columns[role]._replace(unit=columns[role].unit or shared) for role in edges}
    times = read_times(table, {**columns, **(others or {})}, settings)
    unstated = [role for role, column in columns.items() if not (column.unit or settings.unit)]
    if any(_has_fractional_frames(times[role], settings) for role in unstated):
        return table_times(table, roles, replace(settings, unit="s"), others)
    unclear = shared not in (None, "s", "frames") and "duration" in unstated
    if unclear and times["duration"].kind == "number":
        raise InputError(
            f"{table.source}: {columns['duration'].header!r} does not say what it counts. "
            f"Add the unit to its header, or give it with {option('unit')}."
        )

    start, kind = times["start"].seconds, times["start"].kind
    given = start[np.isfinite(start)]
    if kind == "clock" and not counts_hours(columns["start"].header, settings):
        times |= _hours_as_minutes(table, columns, times, settings)
    if kind != "number" or not given.size:
        return times
    serial = _are_serial_dates(given) and not np.allclose(given, given.round(3), 0)
    if serial and "start" in unstated:
        days, plain = option("unit", "days"), option("unit", "s")
        remedy = settings.remedy(
            by_option=f"Give {days} if it is, or {plain} if it counts seconds.",
            by_editing="Add '(days)' to its header if it is, or '(s)' if it counts seconds.",
        )
        raise InputError(
            f"{table.source}: {given[0]} looks like a spreadsheet's number for a date. {remedy}"
        )
    for role in times.keys() & {"start", "end"}:
        seconds = times[role].seconds
        if (columns["start"].unit or settings.unit) == "days" and _are_serial_dates(given / DAY):
            times[role] = Times(np.round(seconds - _SERIAL_EPOCH * DAY, 3), "date")
        elif _UNIX_FROM <= given.min() < _UNIX_FROM * 1e10:
            times[role] = Times(seconds / 1000 ** (np.log10(given.min() / _UNIX_FROM) // 3), "date")
    return times


def on_their_days(table: Table, roles: Roles, settings: ReadSettings) -> dict[str, Times]:
    """Times of day, completed by the columns of dates.

    An end that has no date of its own, and is before its start, is a day later.
    """
    dates = {
        role: Column(table.header[roles[role]], table.column(roles[role]), expected="a date")
        for role in ("date", "end_date")
        if role in roles
    }
    edges = {role: roles[role] for role in ("start", "end") if role in roles}
    times = table_times(table, edges, replace(settings, unit="min"), dates)
    if times["date"].kind != "date":
        raise InputError(
            f"{table.source}: an episode has several values of {dates['date'].header!r}, which "
            f"are not dates. Write dates, or leave the column out with {choice('date')}."
        )
    start, day = times["start"].seconds, _midnight(times["date"].seconds)
    completed = {"start": Times(day + start, "date")}
    if "end" in times:
        end = times["end"].seconds
        last_day = day + DAY * (end < start)
        if "end_date" in times:
            stated = _midnight(times["end_date"].seconds)
            last_day = np.where(np.isnan(stated), last_day, stated)
        completed["end"] = Times(last_day + end, "date")
    return completed


def are_times_of_day(table: Table, roles: Roles, start: Floats, settings: ReadSettings) -> bool:
    """Whether the starts beside a column of dates are on the wall's clock."""
    cells = [cell for cell in map(cell_text, table.column(roles["start"])) if cell]
    earliest, latest = np.nanmin(start), np.nanmax(start)
    short = all(re.fullmatch(r"\d\d?:\d\d", cell) for cell in cells)
    if short and not settings.unit and _DAWN <= earliest * 60 <= latest * 60 < DAY:
        hours, minutes = option("unit", "min"), option("unit", "s")
        raise InputError(
            f"{table.source}: beside its dates, a time such as 9:15 can be read in two ways. "
            f"Give {hours} for hours and minutes, or {minutes} for minutes and seconds."
        )
    return bool(_DAWN <= earliest <= latest < DAY) and settings.unit != "s"


def check_clock(
    table: Table, roles: Roles, start: Floats, recording: Array, settings: ReadSettings
) -> None:
    """Refuse clock times that a spreadsheet may have misread, or that pass midnight."""
    cells = (cell for role in roles.keys() & {"start", "end"} for cell in table.column(roles[role]))
    hours = counts_hours(table.header[roles["start"]], settings)
    ambiguous = table.in_workbook and not (settings.unit or hours) and np.nanmin(start) < _DAWN
    if ambiguous and _are_whole_minutes(cells):
        raise InputError(
            f"{table.source}: its times are whole minutes, and a spreadsheet takes 1:30 for an "
            f"hour and a half. If that is meant, give {option('unit', 'min')}; for 90 seconds, "
            f"{option('unit', 's')}."
        )
    steps = np.where(np.diff(factorise(recording)) == 0, np.diff(start), np.nan)
    back = steps < -DAY / 2
    in_order = back.sum() == (steps < 0).sum() and (steps > 0).any()
    if back.any() and in_order and np.nanmax(start) < DAY:
        raise InputError(
            f"{table.place(int(back.argmax()) + 1)}: the times seem to pass midnight. "
            "Add a column of dates, or sort the rows by time if they do not."
        )


def _hours_as_minutes(
    table: Table, columns: Columns, times: Mapping[str, Times], settings: ReadSettings
) -> dict[str, Times]:
    """Undo a spreadsheet's taking mm:ss for hours and minutes.

    It stores every such cell so. In a CSV it writes 23:45 as typed, but 25:30 as 25:30:00.
    """
    clocks = {role: times[role].seconds for role in columns if times[role].kind == "clock"}
    cells = [cell for role in clocks for cell in columns[role].cells]
    if table.in_workbook and settings.unit == "s" and _are_whole_minutes(cells):
        least = 0
    elif any((seconds >= DAY).any() for seconds in clocks.values()) and _are_resaved(cells):
        least = DAY
    else:
        return {}
    return {role: Times(np.where(s >= least, s / 60, s), "clock") for role, s in clocks.items()}


def _are_whole_minutes(cells: Iterable[object]) -> bool:
    """Whether all are a spreadsheet's time cells, and none has seconds."""
    return all(
        isinstance(cell, time | timedelta) and str(cell).endswith(":00") for cell in cells if cell
    )


def _are_resaved(cells: Cells) -> bool:
    texts = (text for text in map(cell_text, cells) if ":" in text)
    forms = {match and match.lastgroup for match in map(_RESAVED.fullmatch, texts)}
    return forms == {"short", "long"}


def _midnight(moments: Floats) -> Floats:
    return np.asarray(np.where(np.isinf(moments), np.nan, moments) // DAY * DAY)


def _has_fractional_frames(times: Times, settings: ReadSettings) -> bool:
    """Frames are whole, so numbers with decimals are seconds even beside a frame rate."""
    if times.kind != "frames":
        return False
    frames = times.seconds[np.isfinite(times.seconds)] * (settings.fps or 1)
    return not np.allclose(frames, frames.round(), rtol=0, atol=1e-4)


def _are_serial_dates(days: Floats) -> bool:
    """Whether these are whole seconds of this century."""
    in_range = bool(days.min() >= _SERIAL_FROM and days.max() < _SERIAL_UNTIL)
    return in_range and np.allclose(days * DAY, (days * DAY).round(), rtol=0, atol=0.05)
