"""From a table of any origin to a log."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePath

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns import missing_ends, roles
from nextact.readers.columns.roles import assign_roles
from nextact.readers.columns.times import UNIT_WORDS, Times
from nextact.readers.columns.unassigned import SpareColumns
from nextact.readers.columns.units import are_times_of_day, check_clock, on_their_days, table_times
from nextact.readers.log import Log, numbered
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text, clean_name, names_of
from nextact.readers.tables.loaders import Table
from nextact.utils.arrays import Array, Bools

_PHASES = {
    **dict.fromkeys(("start", "started", "begin", "on"), "start"),
    **dict.fromkeys(("stop", "stopped", "end", "ended", "complete", "completed", "off"), "stop"),
    **dict.fromkeys(("point", ""), "point"),
}
_TOTALS = ("total", "totals", "grand total", "sum")


def read_table(table: Table, settings: ReadSettings) -> Log:
    roles = assign_roles(table.header, settings.columns, table.source)
    for role, alternative in (("start", "start"), ("action", "verb")):
        if role not in roles and alternative not in roles:
            listed = ", ".join(repr(name[:40]) for name in table.header[:30])
            found = f"its header is {listed}" if any(table.header) else "it has no header"
            raise InputError(
                f"{table.source} has no {role} column: {found}. Name the columns episode, start, "
                f"end and action, or give each one's name or number, as in --columns {role}=2."
            )
    return _TableReader(data_rows(table, roles["start"]), roles, settings).read()


def data_rows(table: Table, start: int) -> Table:
    """Without a row of units, a row of totals, or the headers of files joined end to end."""
    starts, header = table.column(start), table.header
    dropped: set[int] = set()
    if header[start] and header[start] in starts:
        dropped.update(i for i, cell in enumerate(starts) if cell == header[start])
    if len(starts) and cell_text(starts[0]).strip("()[]").lower() in UNIT_WORDS:
        header = [
            f"{name} {cell_text(table.column(i)[0])}".strip() for i, name in enumerate(header)
        ]
        dropped.add(0)
    first_column = table.column(0)
    last = next((i for i in reversed(range(len(starts))) if cell_text(first_column[i])), 0)
    name = cell_text(first_column[last]) if last else ""
    if name.lower().rstrip(":") in _TOTALS and name not in first_column[:last]:
        dropped.add(last)
        table.notes.append(f"{table.place(last)} holds totals, and is left out.")
    if not dropped:
        return table
    kept = [i for i in range(len(starts)) if i not in dropped]
    return replace(
        table,
        header=header,
        column=cache(lambda number: list(map(table.column(number).__getitem__, kept))),
        rows=table.rows[kept],
    )


@dataclass
class _TableReader:
    table: Table
    roles: dict[str, int]
    settings: ReadSettings
    used: set[str] = field(default_factory=set)

    def read(self) -> Log:
        names = {role: self._names(role) for role in ("subject", "tier", "goal", "group")}
        verb, noun = self._names("verb"), self._names("noun")
        action = (
            self._names("action") if "action" in self.roles else names_of(list(verb + " " + noun))
        )
        recording = self._recordings(action != "")
        times = self._times(recording, action != "")
        start, kind = times["start"]
        if (unnamed := (action == "") & ~np.isnan(start)).any():
            raise self._error(unnamed, "has a time but no action. Name it, or delete the row")
        log = Log.of(
            self.table.source,
            self.table.rows,
            self.table.notes,
            recording=recording,
            action=action,
            verb=verb,
            noun=noun,
            start=start,
            end=start,  # Until the starts are known to be sound.
            dated=kind == "date",
            length=times["episode_duration"].seconds if "episode_duration" in times else np.nan,
            complete=self._complete(),
            **names,
        )
        spare = SpareColumns(self.table, self.roles, self.used, self.settings)
        phases = self._phases(spare)
        spare.check_action(log)
        if "episode" in self.roles:
            log = spare.with_outer_ids(log, times.get("end", times["start"]).seconds)
        if phases is None:
            spare.check_no_end(log, kind)
            of_starts = roles.is_own_name(self.table.header[self.roles["start"]], "start")
            log = missing_ends.with_stated_ends(log, times, self.settings, of_starts=of_starts)
        else:
            log = missing_ends.with_paired_ends(log, phases)
        log.check_times()
        log = self._without_blanks(log)
        if "episode" not in self.roles:
            spare.check_one_recording(log)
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

    def _recordings(self, labelled: Bools) -> Array:
        if "episode" not in self.roles:
            name = clean_name(self.table.sheet or PurePath(self.table.source).stem)
            return np.broadcast_to(np.array(name, dtype=object), len(labelled))
        names = self._names("episode")
        named = names != ""
        if not (blank := ~named & labelled).any():
            return names
        # Merged cells, or an id typed once above its rows.
        above = np.maximum.accumulate(np.where(named, np.arange(len(names)), -1))
        if above[blank].min() < 0 or len(set(names[named])) < named.sum():
            raise self._error(blank, "has no episode. Fill it in")
        self.table.notes.append(f"{self.table.source}: a blank episode is read as the one above.")
        return np.where(blank, names[above], names)

    def _times(self, recording: Array, labelled: Bools) -> dict[str, Times]:
        times = table_times(self.table, self.roles, self.settings)
        self.used.update(times)
        if times["start"].kind != "clock":
            return times
        # A date that never changes within a recording may be only the day it was made.
        if "date" in self.roles and labelled.any():
            days = numbered(recording[labelled], self._names("date")[labelled])
            if (
                "end_date" in self.roles
                or days.max() > numbered(recording[labelled]).max()
                or are_times_of_day(self.table, self.roles["start"], times["start"], self.settings)
            ):
                return times | on_their_days(self.table, self.roles, self.settings)
        check_clock(self.table, self.roles, times, recording, self.settings)
        return times

    def _phases(self, spare: SpareColumns) -> Array | None:
        """Start, stop or point, if an action's start and its stop are separate rows."""
        if self.roles.keys() & {"end", "duration"}:
            return None
        if "phase" not in self.roles:
            for column in spare.for_role("phase"):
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
            episode = numbered(log.recording, log.subject)
            told = np.isin(episode, episode[kept]) | np.isfinite(log.length)
            kept = told & (log.recording != "")
            recording = numbered(log.recording)
            lost = (log.recording != "") & ~np.isin(recording, recording[kept])
            log.remark(lost, "with no action or time, left out")
        if not kept.any():
            raise InputError(f"{self.table.source} has no rows. Give one for each action.")
        return log if kept.all() else log.where(kept)

    def _error(self, wrong: Bools, fault: str) -> InputError:
        return InputError(f"{self.table.place(int(wrong.argmax()))} {fault}.")
