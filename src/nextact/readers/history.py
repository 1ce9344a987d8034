"""A short past typed on the command line."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from nextact.errors import InputError, unknown
from nextact.readers.given import given_subject
from nextact.readers.tables.cells import clean_name, clock_seconds
from nextact.timeline import Episode, Schema, Segment, Vocabulary

_TIME = r"(?:\d{4}-\d\d-\d\d[ T])?+\d[\d:.]*+|\.\d++"
_DATED = re.compile(r"(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?)")
_DAY = timedelta(days=1)
_ENTRY = re.compile(
    rf"""\s*+ (?P<action>\S.*?) (?<!\s) \s++ (?P<start>{_TIME}) s?
    (?P<dash> \s*+ [-\N{{EN DASH}}] \s*+ (?: (?P<end>{_TIME}) s? )? )? \s*+ (?: [,;] | \Z )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\A(['"])(.+)\1\Z""")
# A name that holds times and then more words is two entries, unless it is known or quoted.
_INNER_TIMES = re.compile(rf"\s(?:{_TIME})s?\s*+[-\N{{EN DASH}}]\s*+(?:(?:{_TIME})s?)?(?=\D)")
_EXAMPLE = 'Write each action with its times, as in "wash 0-40, cut 40-".'
_DATED_EXAMPLE = 'Write it like "sleep 2024-03-10 23:00-7:10, wash 7:15-".'


class _Entry(NamedTuple):
    """An action with its times as they were typed."""

    action: str
    start: str
    end: str | None


def parse_history(
    text: str, actions: Vocabulary | None = None, *, allow_new: bool = False
) -> list[Segment]:
    """Read `text` such as "wash 0-40, beep 42, cut 0:45-": finished, an instant, and running.

    Given a model's `actions`, names are spelled as they are there. Any other name is refused,
    unless `allow_new` is set for a model that reads the words themselves.
    """
    return [_segment(entry) for entry in _entries(text, actions, allow_new)]


def history_episode(
    text: str,
    schema: Schema,
    *,
    subject: str | None = None,
    others: Mapping[str, str] | None = None,
    now: datetime | None = None,
    zone: tzinfo | None = None,
    allow_new: bool = False,
) -> Episode:
    """The episode of a typed history, which may have dates, for a model with this `schema`.

    Args:
        text: As for `parse_history`. If its first time has a date, as in "sleep 2024-03-10
            23:00-7:10", or `now` is given, its times are local times of day, in order.
        schema: The model's.
        subject: Who acts.
        others: The history of each other subject, by name.
        now: The date of the present, which times of day lead up to.
        zone: Of the local times. The default is the model's, or else that of `now`.
        allow_new: As for `parse_history`.
    """
    subject = subject and given_subject(schema, subject)
    texts = {given_subject(schema, name): of for name, of in (others or {}).items()}
    if subject in texts:
        raise InputError(f"{subject!r} has two histories. Give each subject one.")
    everyone = [(subject, text), *texts.items()]
    typed = {name: _entries(of, schema.actions, allow_new) for name, of in everyone}
    zone, origin = zone or schema.zone or (now.tzinfo if now else None), None
    if now or any("-" in entry.start + (entry.end or "") for of in typed.values() for entry in of):
        local = now and (now.astimezone(zone) if now.tzinfo else now).replace(tzinfo=None)
        origin, segments = _on_one_clock(typed, local, zone)
    else:
        segments = {name: list(map(_segment, entries)) for name, entries in typed.items()}
    last = max((s.end or s.start for of in segments.values() for s in of), default=0.0)
    episodes = {
        name: Episode(
            "history", of, last, complete=False, origin=origin, timezone=zone, subject=name
        )
        for name, of in segments.items()
    }
    return episodes[subject].replace(participants={name: episodes[name] for name in texts})


def _on_one_clock(
    typed: Mapping[str | None, list[_Entry]], now: datetime | None, zone: tzinfo | None
) -> tuple[float, dict[str | None, list[Segment]]]:
    """The Unix time of the first start of all, and everyone's segments in seconds from it."""

    def unix(date: datetime) -> float:
        return date.replace(tzinfo=zone or UTC).timestamp()

    dated, latest = {}, now
    for name, entries in typed.items():
        dated[name] = _dates(entries, latest)
        if latest is None and entries:
            # Others' times of day are taken on the day that puts them nearest to the subject's.
            latest = dated[name][-1][1] + _DAY / 2
    starts = [start for of in dated.values() for _, start, _ in of]
    origin = unix(min([*starts, now] if now else starts))

    def segment(action: str, start: datetime, end: datetime | None) -> Segment:
        return Segment(action, unix(start) - origin, unix(end) - origin if end else None)

    return origin, {name: [segment(*entry) for entry in of] for name, of in dated.items()}


def _dates(
    entries: list[_Entry], latest: datetime | None
) -> list[tuple[str, datetime, datetime | None]]:
    """Each entry's dates. With none typed, the last start is in the day up to `latest`."""
    if not entries:
        return []
    floats = "-" not in entries[0].start
    if floats and (latest is None or any("-" in e.start + (e.end or "") for e in entries)):
        raise InputError(f"The start of {entries[0].action!r} has no date. {_DATED_EXAMPLE}")
    dated, start = [], datetime(2000, 1, 1)
    for entry in entries:
        start = _date(entry.action, entry.start, start)
        end = None if entry.end is None else _date(entry.action, entry.end, start)
        if end and end < start:
            raise _ends_early(entry.action)
        dated.append((entry.action, start, end))
    days = (latest - start) // _DAY * _DAY if floats and latest else timedelta()
    return [(action, start + days, end and end + days) for action, start, end in dated]


def _date(action: str, text: str, earliest: datetime) -> datetime:
    """A time of day with no date is the first such from `earliest` on."""
    with suppress(ValueError, OverflowError):
        if parts := _DATED.fullmatch(text):
            day, hour, rest = parts.groups()
            date = datetime.fromisoformat(f"{day or earliest.date()} {hour:0>2}:{rest}")
            return date if day or date >= earliest else date + _DAY
    raise InputError(
        f"Beside a date, {text!r} of {action!r} must be a time of day. {_DATED_EXAMPLE}"
    )


def _entries(text: str, actions: Vocabulary | None, allow_new: bool) -> list[_Entry]:
    entries, position, text = [], 0, text.strip()
    while position < len(text):
        entry = _ENTRY.match(text, position)
        # A comma in a name could as well hide an entry without times, unless the name is quoted.
        if entry is None or re.search("[,;]", _QUOTED.sub("", entry["action"])):
            raise InputError(f"Cannot read the history from {text[position:]!r} on. {_EXAMPLE}")
        end = entry["end"] if entry["dash"] else entry["start"]
        entries.append(_Entry(_action(entry["action"], actions, allow_new), entry["start"], end))
        position = entry.end()
    return entries


def _action(typed: str, actions: Vocabulary | None, allow_new: bool) -> str:
    name = clean_name(_QUOTED.sub(r"\2", typed))
    if actions is not None and actions.spelling(name) in actions:
        return actions.spelling(name)
    if not _QUOTED.match(typed) and (times := _INNER_TIMES.search(name)):
        before = name[: times.end()].strip()
        raise InputError(f"The history lacks a comma after {before!r}. {_EXAMPLE}")
    if actions is None or allow_new:
        return name
    error = unknown("action", name, actions)
    if re.search(r"\s\d", name):
        raise InputError(f"{error} Put a dash between times, and a comma between actions.")
    raise error


def _segment(entry: _Entry) -> Segment:
    try:
        start = clock_seconds(entry.start)
        end = None if entry.end is None else clock_seconds(entry.end)
    except ValueError:
        raise InputError(f"Cannot read the times of {entry.action!r}. {_EXAMPLE}") from None
    if end is not None and end < start:
        raise _ends_early(entry.action)
    return Segment(entry.action, start, end)


def _ends_early(action: str) -> InputError:
    return InputError(f"In the history, {action!r} ends before it starts. Correct its times.")
