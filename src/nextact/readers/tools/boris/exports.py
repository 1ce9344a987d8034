"""BORIS's tabular and aggregated exports, old and new."""

import math
import re
from collections.abc import Iterator, Mapping

from nextact.errors import InputError, option
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text, header_key
from nextact.readers.tables.delimited import first_tabbed_row, tabbed_rows
from nextact.readers.tables.table import Entry, Table, body_table
from nextact.readers.text_files import InputFile
from nextact.readers.tools.boris.events import (
    POINT,
    START,
    STOP,
    WHOLE,
    Event,
    events_table,
    picture_time,
    without_offset,
)
from nextact.readers.tools.exports import seconds, with_columns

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
    length = "Total length" if re.fullmatch(r"[\d.]+", first[3]) else ""
    header = ["Observation id", "", "", length, *[""] * variables, *_LAST_COLUMNS]
    return [body_table(header, tabbed_rows(file.text, file.source), file.source)]


def tidied(table: Table, settings: ReadSettings) -> Table:
    """The events of a BORIS export, or any other table as it is."""
    keys = [header_key(name) for name in table.header]
    if not {"subject", "behavior"} <= set(keys) or _SIGNS.isdisjoint(keys):
        return table
    # The user's variables may have any name, and come before the columns of the event.
    last = {key: i for i, key in enumerate(keys)}
    found = {
        role: [last[key] for key in map(header_key, names) if key in last]
        for role, names in _COLUMNS.items()
    }
    columns = {role: positions[0] for role, positions in found.items() if positions}
    modifiers = [i for i, key in enumerate(keys) if re.fullmatch(r"modifier(s|\d+)", key)]
    state = [last["subject"], last["behavior"], *modifiers]
    columns = {role: i for role, i in columns.items() if role not in settings.columns}
    columns |= {role: table.find(name) for role, name in settings.columns.items() if name}
    if "start" not in columns or columns.keys().isdisjoint(("end", "phase")):
        return table

    events, rows = [], dict(_rows(table, columns))
    # An old export's total is the time of the last event, offset and all, if the media end sooner.
    last_event = any(row["offset"] and _is_at_total(row) for row in rows.values())
    rows = {i: {**row, "total": ""} for i, row in rows.items()} if last_event else rows
    for position, row in rows.items():
        key = (row["episode"], *(cell_text(table.column(i)[position]) for i in state))
        events.append(_event(row, int(table.rows[position]), key, table.source, settings))
    notes = [*table.notes, *[f"{table.source} has no events."] * (not events)]
    if unread := [table.header[i] for i in modifiers if i not in columns.values()]:
        remedy = option("columns", {"action": "", "verb": "Behavior", "noun": unread[0]})
        if any(any(event.state[3:]) for event in events):
            notes.append(f"{table.source}: modifiers are not read. To add one, give {remedy}.")
    parsed = events_table(table.source, events, *notes)
    numbered = {int(table.rows[position]): row for position, row in rows.items()}
    named = (role for role in _NAME_ROLES if role in columns)
    return with_columns(parsed, **{r: [numbered[n][r] for n in parsed.rows] for r in named})


def _rows(table: Table, columns: Mapping[str, int]) -> Iterator[tuple[int, Row]]:
    """Each event's position and cells by role, with what an old export states above its header."""
    above = {row[0]: row[1] for row in reversed(table.above) if len(row) > 1}
    stem = re.split(r"[/\\]", table.source)[-1].rpartition(".")[0]
    shared = dict.fromkeys([*_COLUMNS, "tier", "episode_duration", *_NAME_ROLES], "")
    shared["episode"] = above.get("Observation id") or table.sheet or stem or table.source
    shared["offset"] = above.get("Time offset (s)", "")
    heading = table.header[columns["start"]]
    for position, cells in enumerate(zip(*map(table.column, columns.values()), strict=True)):
        row = dict(zip(columns, map(cell_text, cells), strict=True))
        if any(row.values()) and row["start"] != heading:  # Files may be joined end to end.
            yield position, shared | row


def _event(
    row: Row, number: int, state: tuple[str, ...], source: str, settings: ReadSettings
) -> Event:
    place = f"{source}, row {number}"
    action = row["action"] or f"{row['verb']} {row['noun']}".strip()
    if not (action and row["episode"]):
        raise InputError(f"{place} lacks its behavior or observation. Fill it in, or delete it.")
    kind = row["phase"].upper()
    if (row["end"] and kind != POINT) or not kind:
        kind = WHOLE
    if kind not in (POINT, START, STOP, WHOLE):
        raise InputError(
            f"{place}: {row['phase']!r} is no START, STOP, POINT or STATE. Correct it."
        )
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
        raise InputError(f"{place} has a time that cannot be read: {error}. Correct it.") from None
    subject = "" if row["subject"] == _NO_SUBJECT else row["subject"]
    entry = Entry(number, row["episode"], action, start, end, subject, row["tier"])
    return Event(entry, kind, state, length)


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
