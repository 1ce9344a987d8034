"""BORIS's tabular and aggregated exports, old and new."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath

from nextact.errors import InputError, option
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text, header_key
from nextact.readers.tables.delimited import first_tabbed_row, tabbed_rows
from nextact.readers.tables.table import Entry, Fault, Table, body_table
from nextact.readers.text_files import InputFile, unpacked_name
from nextact.readers.tools.boris.events import (
    POINT,
    START,
    STOP,
    WHOLE,
    CodedEvent,
    events_table,
    picture_time,
    without_offset,
)
from nextact.readers.tools.exports import OTHER, is_totals, note_on, seconds, with_columns

_NO_SUBJECT = "No focal subject"
_BLANK = ("", "NA", "nan", "NaN")
_SIGNS = {"behaviortype", "behavioralcategory", "mediafilepath"}
# BORIS's headers for what is read, the preferred first.
_COLUMNS = {
    "episode": ("Observation id",),
    "subject": ("Subject",),
    "action": ("Behavior",),
    "start": ("Start (s)", "Time"),
    "end": ("Stop (s)",),
    "phase": ("Behavior type", "Status"),
    "offset": ("Time offset (s)",),
    "media": ("Media duration (s)",),
    "total": ("Total length",),
    "type": ("Observation type",),
    "first picture": ("Image index start", "Image index"),
    "last picture": ("Image index stop",),
}
# These restate how long things last, which no forecast may be told.
_OF_THE_END = re.compile(r"^Duration \(s\)|^(?:Observation|Coding|Total) duration| stop$")
_NAME_ROLES = ("goal", "group", "verb", "noun")
# What an aggregated export without a header ends with; user variables come before it.
_LAST_COLUMNS = [
    *("Subject", "Behavior", "Behavioral category", "Modifiers", "Behavior type"),
    *("Start (s)", "Stop (s)", "Duration (s)", "Comment start", "Comment stop"),
]

Row = Mapping[str, str]


def read_headerless(file: InputFile) -> list[Table]:
    """An aggregated export that lacks its header, with that header."""
    first = first_tabbed_row(file.text)
    kind = max((i for i, cell in enumerate(first[:-3]) if cell in (WHOLE, POINT)), default=0)
    variables = kind - _LAST_COLUMNS.index("Behavior type") - 4
    if variables < 1:
        return []
    length = "Total length" if re.fullmatch(r"\d[\d.,E+]*", first[3]) else ""
    header = ["Observation id", "", "", length, *[""] * variables, *_LAST_COLUMNS]
    return [body_table(header, tabbed_rows(file.text, file.source), file.source)]


def tidied(table: Table, settings: ReadSettings) -> Table:
    """The events of a BORIS export, or any other table as it is."""
    keys = [header_key(name) for name in table.header]
    if not {"subject", "behavior"} <= set(keys) or _SIGNS.isdisjoint(keys):
        return table
    columns = _columns(table, keys, settings)
    if "start" not in columns or columns.keys().isdisjoint(("end", "phase")):
        return table

    modifiers = [i for i, key in enumerate(keys) if re.fullmatch(r"modifier(s|\d+)", key)]
    state = [*(i for i, key in enumerate(keys) if key in ("subject", "behavior"))][-2:] + modifiers
    rows, notes = dict(_rows(table, columns)), list(table.notes)
    if rows and is_totals(cell_text(table.column(0)[final := max(rows)])):
        del rows[final]
        notes += note_on(table.source, [table.rows[final]], "totals, left out")
    # An old export's total is the time of the last event, offset and all, if the media end sooner.
    if any(row["offset"] and _is_at_total(row) for row in rows.values()):
        rows = {position: {**row, "total": ""} for position, row in rows.items()}
    events, faults = [], dict(table.faults)
    for position, row in rows.items():
        key = (row["episode"], *(cell_text(table.column(i)[position]) for i in state))
        number = int(table.rows[position])
        event = faults.get(number) or _event(row, number, key, table.source, settings)
        if isinstance(event, Fault):
            faults[number], event = event, CodedEvent(Entry(number, ""), POINT)
        events.append(event)
    notes += [f"{table.source} has no events."] * (not events)
    unread = [table.header[i] for i in modifiers if i not in columns.values()]
    if unread and any(any(event.state[3:]) for event in events):
        remedy = option("columns", {"action": "", "verb": "Behavior", "noun": unread[0]})
        notes.append(
            f"{table.source}: modifiers are no part of an action. To add one, give {remedy}."
        )
    parsed = replace(events_table(table.source, events, *notes), faults=faults)
    kept = table.take(table.rows.searchsorted(parsed.rows).tolist())
    named = {role: list(kept.names(columns[role])) for role in _NAME_ROLES if role in columns}
    others = {
        f"{OTHER}{name}": kept.column(i)
        for i, name in enumerate(table.header)
        if name and i not in columns.values() and not _OF_THE_END.search(name)
    }
    return with_columns(parsed, **named, **others)


def _columns(table: Table, keys: list[str], settings: ReadSettings) -> dict[str, int]:
    """The user's variables may have any name, and come before the columns of the event."""
    last = {key: i for i, key in enumerate(keys)}
    usual = {
        role: last[key]
        for role, names in _COLUMNS.items()
        for key in map(header_key, reversed(names))
        if key in last and role not in settings.columns
    }
    return usual | {role: table.find(name) for role, name in settings.columns.items() if name}


def _rows(table: Table, columns: Mapping[str, int]) -> Iterator[tuple[int, Row]]:
    """Each event's position and cells by role, with what an old export states above its header."""
    above = {row[0]: row[1] for row in reversed(table.above) if len(row) > 1}
    stem = unpacked_name(PurePath(table.source)).stem
    shared = dict.fromkeys([*_COLUMNS, "tier", "episode_duration", *_NAME_ROLES], "")
    shared["episode"] = above.get("Observation id") or table.sheet or stem
    shared["offset"] = above.get("Time offset (s)", "")
    heading = table.header[columns["start"]]
    for position, cells in enumerate(zip(*map(table.column, columns.values()), strict=True)):
        row = dict(zip(columns, map(cell_text, cells), strict=True))
        filled = any(row.values()) or table.rows[position] in table.faults
        if filled and row["start"] != heading:  # Files may be joined end to end.
            yield position, shared | row


def _event(
    row: Row, number: int, state: tuple[str, ...], source: str, settings: ReadSettings
) -> CodedEvent | Fault:
    place = f"{source}, row {number}"
    action = row["action"] or f"{row['verb']} {row['noun']}".strip()
    if not (action and row["episode"]):
        return Fault(" lacks its behavior or observation", "Fill it in.")
    kind = row["phase"].upper()
    if (row["end"] and kind != POINT) or not kind:
        kind = WHOLE
    if kind not in (POINT, START, STOP, WHOLE):
        return Fault(f": {row['phase']!r} is no START, STOP, POINT or STATE", "Correct it.")
    try:
        pictures = bool(re.search("pictures|images", row["type"]))
        offset = 0.0 if pictures or row["offset"] in (*_BLANK, "None") else seconds(row["offset"])

        def time(cell: str, picture: str) -> float:
            if pictures and cell in _BLANK:
                return picture_time(seconds(picture), place, settings)
            return without_offset(seconds(cell), offset, place)

        start = end = time(row["start"], row["first picture"])
        if kind == WHOLE:
            unpaired = row["end"] in (*_BLANK, "UNPAIRED") and not pictures
            end = math.inf if unpaired else time(row["end"], row["last picture"])
        length = _length(row)
    except InputError:
        raise
    except ValueError as error:
        return Fault(f" has a time that cannot be read: {error}", "Correct the times.")
    subject = "" if row["subject"] == _NO_SUBJECT else row["subject"]
    entry = Entry(number, row["episode"], action, start, end, subject, row["tier"])
    return CodedEvent(entry, kind, state, length)


def _is_at_total(row: Row) -> bool:
    try:
        return seconds(row["start"]) == seconds(row["total"])
    except ValueError:
        return False


def _length(row: Row) -> float:
    """Of the first player's media together; NaN for a live observation.

    BORIS's other durations are those of the stretch that was exported.
    """
    lengths = (row["episode_duration"] or row["media"] or row["total"]).partition("|")[0].split(";")
    if any(length in _BLANK for length in lengths):
        return math.nan
    length = round(sum(map(seconds, lengths)), 3)
    return length if length > 0 else math.nan
