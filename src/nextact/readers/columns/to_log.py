"""From a table of any origin to a log, in the order in which its columns are read."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.ends import with_paired_ends, with_stated_ends
from nextact.readers.columns.roles import assign_roles, choice, columns_for, is_own_name, words_of
from nextact.readers.columns.times import UNIT_WORDS, Times
from nextact.readers.columns.units import are_times_of_day, check_clock, on_their_days, table_times
from nextact.readers.log import Log, factorise, first_rows, next_starts
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text, clean_name, names_of
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Bools, Floats, Ints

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
    """Reads the column of each role in turn, and checks that no other would change the reading.

    `used` holds the roles that have been read.
    """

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
        phases = self._phases()
        self._check_action(log)
        if "episode" in self.roles:
            log = self._with_outer_ids(log, times.get("end", start).seconds)
        if phases is None:
            self._check_no_end(log, start.kind)
            of_starts = is_own_name(self.table.header[self.roles["start"]], "start")
            log = with_stated_ends(log, times, self.settings.fps, of_starts=of_starts)
        else:
            log = with_paired_ends(log, phases)
        log = self._without_blanks(log.checked())
        if "episode" not in self.roles:
            self._check_one_recording(log)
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

    def _phases(self) -> Array | None:
        """Start, stop or point, if an action's start and its stop are separate rows."""
        if self.roles.keys() & {"end", "duration"}:
            return None
        if "phase" not in self.roles:
            for column in self._unused("phase"):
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

    def _unused(self, role: str) -> list[int]:
        """The columns not yet read, which may play `role` unless the user has chosen for it."""
        taken = {self.roles[name] for name in self.used}
        columns = [i for i in range(len(self.table.header)) if i not in taken]
        return [] if role in self.settings.columns else columns

    def _check_action(self, log: Log) -> None:
        """A "step" of numbers beside a "description" may only count the rows."""
        header, chosen = self.table.header, self.roles.get("action")
        if chosen is None or is_own_name(header[chosen], "action"):
            return
        for column in sorted({*self._unused("action")} & {*columns_for(header, "action")}):
            if _are_numbers(log.action) and not _are_numbers(names_of(self.table.column(column))):
                raise InputError(
                    f"{self.table.source}: {header[chosen]!r} holds only numbers, so "
                    f"{header[column]!r} may be the action. Give {choice('action', column + 1)}, "
                    f"or {choice('action', chosen + 1, again=True)} for the numbers."
                )

    def _check_no_end(self, log: Log, kind: str) -> None:
        """Refuse to drop the ends because their column has an unknown name."""
        if self.roles.keys() & {"end", "duration"} or self.settings.until_next is not None:
            return
        if not (columns := self._unused("end")):
            return
        following = next_starts(log.start, log.episodes())
        for column in columns:
            try:
                times = table_times(self.table, {"start": column}, self.settings)["start"]
            except InputError:
                continue
            end, starts = times.seconds, np.isfinite(log.start).sum()
            fitting = ((end > log.start) & ~(end > following)).sum() > starts * 0.75
            if times.kind == kind and fitting and not (end < log.start).any():
                raise InputError(
                    f"{self.table.source} has no end column, but {self._title(column)} looks like "
                    f"one. Give {choice('end', column + 1)}, or {choice('end')} if it is not."
                )

    def _with_outer_ids(self, log: Log, end: Floats) -> Log:
        """Trial 1 of session 1 and trial 1 of session 2 become `1/1` and `2/1`."""
        header, kept = self.table.header, log.action != ""
        for column in self._unused("episode"):
            words = set(words_of(header[column]))
            if words & {"day", "date"} or column in columns_for(header, "episode"):
                names = names_of(self.table.column(column))
                if _starts_afresh(replace(log, end=end).where(kept), names[kept]):
                    log = replace(log, recording=np.where(kept, names + "/" + log.recording, ""))
                    log = log.with_note(
                        f"{self.table.source}: an id recurs with another {self._title(column)}, "
                        f"and is kept apart, as in {log.recording[kept][0]!r}."
                    )
        return log

    def _check_one_recording(self, log: Log) -> None:
        """Refuse to pile episodes on one clock because their column has an unknown name."""
        log = log.where(log.action != "")
        positions = self.table.rows.searchsorted(log.row)
        for column in self._unused("episode"):
            if _starts_afresh(log, names_of(self.table.column(column))[positions]):
                raise InputError(
                    f"{self.table.source} has no episode column, but its times start afresh "
                    f"for each value of {self._title(column)}. Give {choice('episode', column + 1)}"
                    f", or {choice('episode')} if it is one recording."
                )

    def _title(self, column: int) -> str:
        return repr(self.table.header[column] or column + 1)

    def _error(self, wrong: Bools, fault: str) -> InputError:
        return InputError(f"{self.table.place(int(wrong.argmax()))} {fault}.")


def _are_numbers(names: Array) -> bool:
    return all(name.replace(".", "").isdigit() for name in names if name)


def _starts_afresh(log: Log, names: Array) -> bool:
    """Whether the rows of each name make a timeline of their own, and together make none."""
    episode = log.episodes()
    parts = factorise(episode, names)
    if "" in names or not len(first_rows(episode)) < len(first_rows(parts)) < len(parts):
        return False
    if ((np.diff(log.start) < 0) == (np.diff(parts) != 0)).all():
        return True
    end = np.where(np.isfinite(log.end), log.end, log.start)

    def clashes(of: Ints) -> int:
        ties = len(of) - len(first_rows(factorise(of, log.start)))
        return int((next_starts(log.start, of) < end).sum()) + ties

    return clashes(episode) > max(len(parts) / 4, 2 * clashes(parts))
