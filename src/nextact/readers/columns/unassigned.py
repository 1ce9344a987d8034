"""The columns that no header gave a role, and that would change the reading if they had one."""

from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.roles import Roles, choice, columns_for, is_own_name, words_of
from nextact.readers.columns.units import table_times
from nextact.readers.log import Log, factorise, first_rows, next_starts
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import names_of
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Floats, Ints


@dataclass
class UnassignedColumns:
    """Checks on a table's other columns. `used` holds those of the `roles` that have been read."""

    table: Table
    roles: Roles
    used: Set[str]
    settings: ReadSettings

    def for_role(self, role: str) -> list[int]:
        """The columns that are not in use; none if the user has chosen for this role."""
        taken = {self.roles[name] for name in self.used}
        columns = [i for i in range(len(self.table.header)) if i not in taken]
        return [] if role in self.settings.columns else columns

    def check_action(self, log: Log) -> None:
        """A "step" of numbers beside a "description" may only count the rows."""
        header, chosen = self.table.header, self.roles.get("action")
        if chosen is None or is_own_name(header[chosen], "action"):
            return
        for column in sorted({*self.for_role("action")} & {*columns_for(header, "action")}):
            if _are_numbers(log.action) and not _are_numbers(self._names(column)):
                raise InputError(
                    f"{self.table.source}: {header[chosen]!r} holds only numbers, so "
                    f"{header[column]!r} may be the action. Give {choice('action', column + 1)}, "
                    f"or {choice('action', chosen + 1, again=True)} for the numbers."
                )

    def check_no_end(self, log: Log, kind: str) -> None:
        """Refuse to drop the ends because their column has an unknown name."""
        if self.roles.keys() & {"end", "duration"} or self.settings.until_next is not None:
            return
        if not (columns := self.for_role("end")):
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

    def with_outer_ids(self, log: Log, end: Floats) -> Log:
        """Trial 1 of session 1 and trial 1 of session 2 become `1/1` and `2/1`."""
        header, kept = self.table.header, log.action != ""
        for column in self.for_role("episode"):
            words = set(words_of(header[column]))
            if words & {"day", "date"} or column in columns_for(header, "episode"):
                names = self._names(column)
                if _starts_afresh(replace(log, end=end).where(kept), names[kept]):
                    log = replace(log, recording=np.where(kept, names + "/" + log.recording, ""))
                    log = log.with_note(
                        f"{self.table.source}: an id recurs with another {self._title(column)}, "
                        f"and is kept apart, as in {log.recording[kept][0]!r}."
                    )
        return log

    def check_one_recording(self, log: Log) -> None:
        """Refuse to pile episodes on one clock because their column has an unknown name."""
        log = log.where(log.action != "")
        positions = self.table.rows.searchsorted(log.row)
        for column in self.for_role("episode"):
            if _starts_afresh(log, self._names(column)[positions]):
                raise InputError(
                    f"{self.table.source} has no episode column, but its times start afresh "
                    f"for each value of {self._title(column)}. Give {choice('episode', column + 1)}"
                    f", or {choice('episode')} if it is one recording."
                )

    def _names(self, column: int) -> Array:
        return names_of(self.table.column(column))

    def _title(self, column: int) -> str:
        return repr(self.table.header[column] or column + 1)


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
