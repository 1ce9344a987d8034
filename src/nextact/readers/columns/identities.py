"""Which episode and subject each row belongs to, where the usual headers do not say it all."""

from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.roles import (
    NAME_WORDS,
    NUMBER_WORDS,
    TIME_ROLES,
    Roles,
    choice,
    columns_for,
    words_of,
)
from nextact.readers.log import Log, factorise, first_rows, next_starts
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.table import Table
from nextact.utils.arrays import Array, Ints

# Work passes from hand to hand, so one of these never splits an episode.
_RESOURCES = {"resource", "orgresource"}
_WORKERS = _RESOURCES | {"operator", "employee", "worker", "agent", "nurse"}
# These act among one another, and so share a recording.
_TOGETHER = {"speaker", "player", "resident"}
_PEOPLE = {"user", "customer", "client", "patient", "visitor", "student", "member", "respondent"}
_ANYONE = _WORKERS | _TOGETHER | _PEOPLE
_CASES = {"case", "trace", "ticket", "incident", "claim", "order", "instance", "admission"}
_ID_WORDS = {"id", "uid", "uuid", "guid", "serial"}


def _bare(header: str) -> str:
    return "".join(w for w in words_of(header) if w not in NUMBER_WORDS | NAME_WORDS)


def is_identifier(header: str) -> bool:
    """Whether a header says that its numbers are names."""
    words = set(words_of(header))
    return bool(words & (NUMBER_WORDS - {"number", "index"}) or _bare(header) in _ANYONE)


def person_roles(table: Table, roles: Roles, free: Iterable[int], *, dated: bool) -> dict[str, int]:
    """The roles of a `free` column that says who acts, in a table that names no subject."""
    found = [i for i in free if _bare(table.header[i]) in _ANYONE]
    found.sort(key=lambda i: _bare(table.header[i]) in _WORKERS)
    if "subject" in roles or not found:
        return {}
    column, name = found[0], _bare(table.header[found[0]])
    if "episode" not in roles:
        # Dates need no common zero, but the seconds of one video do.
        apart = dated and name not in _TOGETHER and len(set(table.names(column)) - {""}) > 1
        return {"subject": column, "episode": column} if apart else {"subject": column}
    if name in _RESOURCES:
        return {}
    is_case = _CASES & {*words_of(table.header[roles["episode"]])}
    if is_case or name in _WORKERS:
        person: dict[str, str] = {}
        pairs = zip(
            *(map(cell_text, table.column(i)) for i in (roles["episode"], column)), strict=True
        )
        if any(episode and person.setdefault(episode, who) != who for episode, who in pairs):
            return {}
    return {"subject": column}


def episode_column(
    table: Table, log: Log, free: Iterable[int], context: Container[int]
) -> int | None:
    """The `free` column that tells episodes apart, in a table whose headers name none.

    `log` has the table's rows. Where the signs are not enough to be sure, this asks, though
    not for the header alone of a column that is named as `context`.
    """
    labelled = np.flatnonzero(log.action != "")
    log, episode = log.where(labelled), log.episodes()[labelled]
    timed = {column for role in TIME_ROLES for column in columns_for(table.header, role)}
    sure, doubts = [], []
    for column in (column for column in free if column not in timed):
        names = table.names(column)[labelled]
        parts = factorise(episode, names)
        if "" in names or not _count(episode) < _count(parts) < len(parts):
            continue
        identifies = bool(_ID_WORDS & {*words_of(table.header[column])})
        # An action's own number, or that of its verb, identifies no episode.
        identifies = identifies and _count(log.action, names) > max(
            map(_count, (log.action, names))
        )
        afresh, alike = _starts_afresh(log, episode, parts), _begin_alike(log, parts)
        if identifies and (afresh or alike):
            sure.append(column)
        if afresh or (identifies and column not in context) or (alike and _count(parts) > 2):
            sign = "has its own first and last steps" if alike else "may be an episode"
            doubts.append((not afresh, not alike, column, "starts afresh" if afresh else sign))
    if len(sure) == 1 or not doubts:
        return sure[0] if sure else None
    *_, column, sign = min(doubts)
    raise InputError(
        f"{table.source} has no episode column, but each value of {table.title(column)} {sign}. "
        f"Give {choice('episode', column + 1)}, or {choice('episode')} if it is one recording."
    )


def with_outer_ids(table: Table, log: Log, free: Iterable[int]) -> tuple[Log, list[int]]:
    """Trial 1 of session 1 and of session 2 as `1/1` and `2/1`, and the columns that say so."""
    kept, used = log.action != "", []
    for column in free:
        words = set(words_of(table.header[column]))
        if words & {"day", "date"} or column in columns_for(table.header, "episode"):
            names, rows = table.names(column), log.where(kept)
            episode = rows.episodes()
            parts = factorise(episode, names[kept])
            divides = "" not in names[kept] and _count(episode) < _count(parts) < len(parts)
            if divides and _starts_afresh(rows, episode, parts):
                used.append(column)
                log = replace(log, recording=np.where(kept, names + "/" + log.recording, ""))
                log = log.with_note(
                    f"{table.source}: an id recurs with another {table.title(column)}, "
                    f"and is kept apart, as in {log.recording[kept][0]!r}."
                )
    return log, used


def _count(*columns: Array) -> int:
    """Of distinct combinations of values."""
    return int(factorise(*columns).max(initial=-1)) + 1


def _starts_afresh(log: Log, episode: Ints, parts: Ints) -> bool:
    """Whether the rows of each part make a timeline of their own, and together make none."""
    if ((np.diff(log.start) < 0) == (np.diff(parts) != 0)).all():
        return True
    end = np.where(np.isfinite(log.end), log.end, log.start)

    def clashes(of: Ints) -> int:
        ties = len(of) - _count(of, log.start)
        return int((next_starts(log.start, of) < end).sum()) + ties

    # Sides or players of one game clash now and then too, and their rows come in order of time.
    in_order = (np.diff(log.start) >= 0).all()
    return clashes(episode) > max(len(parts) / (2.5 if in_order else 4), 2 * clashes(parts))


def _begin_alike(log: Log, parts: Ints) -> bool:
    """Whether nearly all of several parts begin with one action, and go on with others."""
    order = np.argsort(log.start, kind="stable")
    action = factorise(log.action)[order]
    firsts = np.bincount(action[first_rows(factorise(parts[order]))])
    begun = firsts.sum()
    chance = (action == firsts.argmax()).mean()
    varied = _count(parts, log.action) >= 2 * begun
    return bool(
        varied and firsts.max() >= 0.8 * begun and chance ** firsts.max() < 0.02 and chance < 0.6
    )
