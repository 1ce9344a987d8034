"""BORIS: projects, and tabular and aggregated exports, old and new."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nextact.readers.columns.roles import column_named
from nextact.readers.columns.to_log import read_table
from nextact.readers.log import Entry, Log
from nextact.readers.settings import ReadSettings
from nextact.readers.tables import loaders
from nextact.readers.tables.cells import Cells, cell_text
from nextact.readers.tables.loaders import Table
from nextact.readers.text_files import expecting

_NO_SUBJECT = "No focal subject"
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


def is_export(table: Table) -> bool:
    names = {name.capitalize() for name in table.header}
    return {"Subject", "Behavior"} <= names and not names.isdisjoint(_SIGNS)


def read_export(table: Table, settings: ReadSettings) -> Log:
    """Only BORIS's own columns are read, since the user's variables may have any name."""
    table = replace(table, header=[name.capitalize() for name in table.header])
    columns: dict[str, Cells] = {}
    for role, names in _COLUMNS.items():
        if name := next((name for name in names if name in table.header), None):
            columns[role] = table.named(name)
    for role, name in settings.columns.items():
        columns.pop(role, None)
        if name:
            columns[role] = table.column(column_named(table.header, name, table.source))
    if "subject" in columns:
        columns["subject"] = ["" if cell == _NO_SUBJECT else cell for cell in columns["subject"]]
    if "episode_duration" not in columns and "Media duration (s)" in table.header:
        columns["episode_duration"] = list(map(_total, table.named("Media duration (s)")))
    preamble = {row[0]: row[1] for row in table.above if len(row) > 1}
    if "episode" not in columns and "Observation id" in preamble:
        columns["episode"] = [preamble["Observation id"]] * len(table.rows)
    own = replace(table, header=list(columns), column=list(columns.values()).__getitem__)
    named = {role: role for role in columns}
    log = read_table(own, replace(settings, columns=named, fps=None))
    # A live observation has no length, which BORIS writes as zero.
    return replace(log, length=np.where(log.length > 0, log.length, np.nan))


def _total(lengths: object) -> float | None:
    """Times run on across the media of an observation."""
    try:
        return round(sum(float(length) for length in cell_text(lengths).split(";")), 3)
    except ValueError:
        return None


def read_headerless(text: str, source: str, settings: ReadSettings) -> Log | None:
    """An aggregated export without its header; None if the text is not one."""
    first = loaders.first_tabbed_row(text)
    kind = max((i for i, cell in enumerate(first[:-3]) if cell in ("STATE", "POINT")), default=0)
    variables = kind - _LAST_COLUMNS.index("Behavior type") - 4
    if variables < 1:
        return None
    header = ["Observation id", "", "", "Total length", *[""] * variables, *_LAST_COLUMNS]
    if not re.fullmatch(r"[\d.]+", first[3]):
        header[3] = ""
    table = loaders.body_table(header, loaders.tabbed_rows(text, source), source)
    return read_export(table, settings)


def is_project(document: Any) -> bool:
    return isinstance(document, dict) and {"observations", "behaviors_conf"} <= document.keys()


def read_project(project: Mapping[str, Any], source: str) -> Log:
    """Rows count each observation's events."""
    with expecting("a BORIS project", source):
        states = {b["code"] for b in project["behaviors_conf"].values() if "State" in b["type"]}
        entries = [
            entry
            for name, observation in project["observations"].items()
            for entry in _events(name, observation["events"], states)
        ]
        return Log.of_entries(source, entries)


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
        yield Entry(1, name, "", math.nan, math.nan)
