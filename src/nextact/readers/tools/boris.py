"""BORIS: projects, and tabular and aggregated exports, old and new."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.delimited import first_tabbed_row, tabbed_rows
from nextact.readers.tables.table import Entry, Table, body_table, entries_table
from nextact.readers.text_files import InputFile, expecting

_NO_SUBJECT = "No focal subject"
_MEDIA_DURATION = "Media duration (s)"
_SIGNS = ("Behavior type", "Behavioral category", "Media file path")
_COLUMNS = {
    "episode": ("Observation id",),
    "subject": ("Subject",),
    "action": ("Behavior",),
    "start": ("Start (s)", "Time"),
    "end": ("Stop (s)",),
    "phase": ("Status", "Behavior type"),
    "episode_duration": ("Total length", "Total duration", "Observation duration"),
}
# What an aggregated export without a header ends with; user variables come before it.
_LAST_COLUMNS = [
    *("Subject", "Behavior", "Behavioral category", "Modifiers", "Behavior type"),
    *("Start (s)", "Stop (s)", "Duration (s)", "Comment start", "Comment stop"),
]


def tidied(table: Table, settings: ReadSettings) -> Table:
    """A BORIS export with its columns named by role, or any other table as it is.

    Only BORIS's own columns are kept, since the user's variables may have any name.
    """
    header = [name.capitalize() for name in table.header]
    if not {"Subject", "Behavior"} <= set(header) or set(header).isdisjoint(_SIGNS):
        return table
    table = replace(table, header=header)
    usual = {role: names for role, names in _COLUMNS.items() if role not in settings.columns}
    found = {role: next((n for n in names if n in header), "") for role, names in usual.items()}
    found |= settings.columns
    columns = {role: table.column(table.find(name)) for role, name in found.items() if name}
    if "subject" in columns:
        columns["subject"] = ["" if cell == _NO_SUBJECT else cell for cell in columns["subject"]]
    if "episode_duration" not in columns and _MEDIA_DURATION in header:
        columns["episode_duration"] = list(map(_total, table.column(table.find(_MEDIA_DURATION))))
    preamble = {row[0]: row[1] for row in table.above if len(row) > 1}
    if "episode" not in columns and "Observation id" in preamble:
        columns["episode"] = [preamble["Observation id"]] * len(table.rows)
    table = replace(table, header=list(columns), column=list(columns.values()).__getitem__)
    overrides = {"columns": {role: role for role in columns}, "fps": None}
    # A live observation has no length, which BORIS writes as zero.
    return replace(table, overrides=overrides, unknown_length=0)


def _total(lengths: object) -> float | None:
    """Times run on across the media of an observation."""
    try:
        return round(sum(float(length) for length in cell_text(lengths).split(";")), 3)
    except ValueError:
        return None


def read_headerless(file: InputFile) -> list[Table]:
    """An aggregated export that lacks its header, with that header."""
    first = first_tabbed_row(file.text)
    kind = max((i for i, cell in enumerate(first[:-3]) if cell in ("STATE", "POINT")), default=0)
    variables = kind - _LAST_COLUMNS.index("Behavior type") - 4
    if variables < 1:
        return []
    header = ["Observation id", "", "", "Total length", *[""] * variables, *_LAST_COLUMNS]
    if not re.fullmatch(r"[\d.]+", first[3]):
        header[3] = ""
    return [body_table(header, tabbed_rows(file.text, file.source), file.source)]


def read_project(file: InputFile) -> list[Table]:
    """A project. Rows count each observation's events."""
    project = file.json
    if not (isinstance(project, dict) and {"observations", "behaviors_conf"} <= project.keys()):
        return []
    entries: list[Entry] = []
    with expecting("a BORIS project", file.source):
        states = {b["code"] for b in project["behaviors_conf"].values() if "State" in b["type"]}
        for name, observation in project["observations"].items():
            entries += _events(name, observation["events"], states)
    return [entries_table(file.source, entries)]


def _events(name: str, events: list[list[Any]], states: set[str]) -> Iterator[Entry]:
    """A state's events switch it on and off in turn."""
    begun: dict[tuple[str, str, str], Entry] = {}
    for row, event in sorted(enumerate(events, start=1), key=lambda pair: float(pair[1][0])):
        time, subject, action, modifiers = float(event[0]), *event[1:4]
        if action not in states:
            yield Entry(row, name, action, time, time, subject)
        elif opened := begun.pop((subject, action, modifiers), None):
            yield opened._replace(end=time)
        else:
            begun[subject, action, modifiers] = Entry(row, name, action, time, math.inf, subject)
    yield from begun.values()
    if not events:
        yield Entry(1, name)
