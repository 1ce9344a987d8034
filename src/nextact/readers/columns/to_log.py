"""From a table of any origin to a log, in the order in which its columns are read."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.ends import with_paired_ends, with_stated_ends
from nextact.readers.columns.roles import assign_roles, is_own_name
from nextact.readers.columns.times import UNIT_WORDS, Times
from nextact.readers.columns.unassigned import UnassignedColumns
from nextact.readers.columns.units import are_times_of_day, check_clock, on_their_days, table_times
from nextact.readers.log import Log, factorise
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text, clean_name, names_of
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Bools

_PHASES = {
    **dict.fromkeys(("start", "started", "begin", "on"), "start"),
    **dict.fromkeys(("stop", "stopped", "end", "ended", "complete", "completed", "off"), "stop"),
    **dict.fromkeys(("point", ""), "point"),
}
_NAME_ROLES = ("subject", "tier", "goal", "group", "verb", "noun", "action")
_TOTALS = ("total", "totals", "grand total", "sum")


def table_log(table: Table, settings: ReadSettings) -> Log:
    """The labels in a table. Ends that it does not state are marked, and not yet filled in."""
    if table.parsed:
        columns = {name: table.column(i) for i, name in enumerate(table.header)}
        return Log.of(table.notes, source=table.source, row=table.rows, **columns)
    settings = replace(settings, **table.overrides)
    roles = assign_roles(table, settings.columns)
    log = _TableReader(data_rows(table, roles["start"]), roles, settings).read()
    if table.unknown_length is None:
        return log
    return replace(log, length=np.where(log.length == table.unknown_length, np.nan, log.length))


def data_rows(table: Table, start: int) -> Table:
    """Without a row of units, a row of totals, or the headers of files joined end to end."""
    starts, header, notes = table.column(start), table.header, table.notes
    dropped: set[int] = set()
    if header[start] and header[start] in starts:
        dropped.update(i for i, cell in enumerate(starts) if cell == header[start])
    if len(starts) and cell_text(starts[0]).strip("()[]").lower() in UNIT_WORDS:
        units = (cell_text(table.column(i)[0]) for i in range(len(header)))
        header = [f"{name} {unit}".strip() for name, unit in zip(header, units, strict=True)]
        dropped.add(0)
    first_column = table.column(0)
    last = next((i for i in reversed(range(len(starts))) if cell_text(first_column[i])), 0)
    name = cell_text(first_column[last]) if last else ""
    if name.lower().rstrip(":") in _TOTALS and name not in first_column[:last]:
        dropped.add(last)
        notes += (f"{table.place(last)} holds totals, and is left out.",)
    if not dropped:
        return table
    kept = table.take([i for i in range(len(starts)) if i not in dropped])
    return replace(kept, header=header, notes=notes)


@dataclass
class _TableReader:
    """Reads the column of each role in turn. `used` holds the roles that have been read."""

    table: Table
    roles: dict[str, int]
    settings: ReadSettings
    used: set[str] = field(default_factory=set)

    def read(self) -> Log:
        names = {role: self._names(role) for role in _NAME_ROLES}
        if "action" not in self.roles:
            names["action"] = names_of(list(names["verb"] + " " + names["noun"]))
        labelled = names["action"] != ""
        recording, notes = self._recordings(labelled)
        times = self._times(recording, labelled)
        start = times["start"]
        if (unnamed := ~labelled & ~np.isnan(start.seconds)).any():
            raise self._error(unnamed, "has a time but no action. Name it, or delete the row")
        log = Log.of(
            (*self.table.notes, *notes),
            source=self.table.source,
            row=self.table.rows,
            recording=recording,
            start=start.seconds,
            end=start.seconds,  # Until the starts are known to be sound.
            dated=start.kind == "date",
            utc_offset=start.utc_offsets,
            length=times["episode_duration"].seconds if "episode_duration" in times else np.nan,
            complete=self._complete(),
            **names,
        )
        unassigned = UnassignedColumns(self.table, self.roles, self.used, self.settings)
        phases = self._phases(unassigned)
        unassigned.check_action(log)
        if "episode" in self.roles:
            log = unassigned.with_outer_ids(log, times.get("end", start).seconds)
        if phases is None:
            unassigned.check_no_end(log, start.kind)
            of_starts = is_own_name(self.table.header[self.roles["start"]], "start")
            log = with_stated_ends(log, times, self.settings.fps, of_starts=of_starts)
        else:
            log = with_paired_ends(log, phases)
        log = self._without_blanks(log.checked())
        if "episode" not in self.roles:
            unassigned.check_one_recording(log)
        return log

    def _names(self, role: str) -> Array:
        if role not in self.roles:
            return np.broadcast_to(np.array("", dtype=object), len(self.table.rows))
        self.used.add(role)
        return names_of(self.table.column(self.roles[role]))

    def _complete(self) -> Array | bool:
        if "episode_complete" not in self.roles:
            return True
        answers = self._names("episode_complete")
        return np.array([answer.lower() not in ("no", "false", "0") for answer in answers])

    def _recordings(self, labelled: Bools) -> tuple[Array, list[str]]:
        """Each row's recording, and any note on them."""
        if "episode" not in self.roles:
            name = clean_name(self.table.sheet or PurePath(self.table.source).stem)
            return np.broadcast_to(np.array(name, dtype=object), len(labelled)), []
        names = self._names("episode")
        named = names != ""
        if not (blank := ~named & labelled).any():
            return names, []
        # Merged cells, or an id typed once above its rows.
        above = np.maximum.accumulate(np.where(named, np.arange(len(names)), -1))
        if above[blank].min() < 0 or len(set(names[named])) < named.sum():
            raise self._error(blank, "has no episode. Fill it in")
        note = f"{self.table.source}: a blank episode is read as the one above."
        return np.where(blank, names[above], names), [note]

    def _times(self, recording: Array, labelled: Bools) -> dict[str, Times]:
        times = table_times(self.table, self.roles, self.settings)
        self.used.update(times)
        if times["start"].kind != "clock":
            return times
        start = times["start"].seconds
        # A date that never changes within a recording may be only the day it was made.
        if "date" in self.roles and labelled.any():
            days = factorise(recording[labelled], self._names("date")[labelled])
            several = "end_date" in self.roles or days.max() > factorise(recording[labelled]).max()
            if several or are_times_of_day(self.table, self.roles, start, self.settings):
                return times | on_their_days(self.table, self.roles, self.settings)
        check_clock(self.table, self.roles, start, recording, self.settings)
        return times

    def _phases(self, unassigned: UnassignedColumns) -> Array | None:
        """Start, stop or point, if an action's start and its stop are separate rows."""
        if self.roles.keys() & {"end", "duration"}:
            return None
        if "phase" not in self.roles:
            for column in unassigned.for_role("phase"):
                words = {cell_text(cell).lower() for cell in self.table.column(column)[:100]}
                if {"start", "stop"} <= (found := set(map(_PHASES.get, words))) and all(found):
                    self.roles["phase"] = column
        if "phase" not in self.roles:
            return None
        words_of_rows = [_PHASES.get(name.lower(), "?") for name in self._names("phase")]
        if "start" not in words_of_rows:
            return None
        if (strange := (phases := np.array(words_of_rows, dtype=object)) == "?").any():
            raise self._error(strange, "is no start, stop or point. Correct or delete the row")
        return phases

    def _without_blanks(self, log: Log) -> Log:
        """A row without an action stays if it tells of an episode: its goal, or its length."""
        kept = log.action != ""
        if not kept.all():
            episode = log.episodes()
            told = np.isin(episode, episode[kept]) | np.isfinite(log.length)
            kept = told & (log.recording != "")
            recording = factorise(log.recording)
            lost = (log.recording != "") & ~np.isin(recording, recording[kept])
            log = log.with_note_on(lost, "with no action or time, left out")
        if not kept.any():
            raise InputError(f"{self.table.source} has no rows. Give one for each action.")
        return log if kept.all() else log.where(kept)

    def _error(self, wrong: Bools, fault: str) -> InputError:
        return InputError(f"{self.table.place(int(wrong.argmax()))} {fault}.")
