"""Which column of a table plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from nextact.errors import InputError, unknown
from nextact.readers.columns.times import UNIT_WORDS

# For each role, the names that it goes by, in tiers. A higher tier hides those below it.
ROLES = {
    "episode": (
        "episode",
        "case, case concept, video, recording, observation, clip, take, trial, trace",
        "session, file, filename, media, run, cycle",
    ),
    "start": (
        "start, begin, beginning, onset, started, starts, first frame",
        "from, time, timestamp, datetime, t, frame",
        "date",
    ),
    "end": (
        "end, stop, offset, finish, ended, stopped, finished, ends, completed, last frame",
        "to, until, complete time, complete timestamp",
    ),
    "duration": ("duration, dur", "length"),
    "action": (
        "action",
        "label, activity, step, behavior, behaviour, concept",
        "event, task, operation, class, annotation, state",
        "name, narration, description, text, sentence, category",
    ),
    "verb": ("verb",),
    "noun": ("noun", "object"),
    "goal": ("goal", "recipe, outcome"),
    "group": ("group",),
    "subject": ("subject", "person, participant, actor"),
    "tier": ("tier",),
    "phase": ("lifecycle transition, lifecycle, transition, behavior type", "status, event type"),
    "date": ("date, start date",),
    "end_date": ("end date, stop date",),
    "episode_duration": ("episode duration, video duration, video length",),
    "episode_complete": ("episode complete",),
}
TIME_ROLES = ("start", "end", "duration", "episode_duration")

_TIERS = {
    role: {
        name.replace(" ", ""): rank for rank, tier in enumerate(tiers) for name in tier.split(",")
    }
    for role, tiers in ROLES.items()
}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "at", "in", "t", "ts", "utc", "timecode"}
_FORMAT_WORDS = {"hh", "mm", "ss", "fff", "ff", "pal", "ntsc", "elapsed"}
_NUMBER_WORDS = {"id", "no", "nr", "number", "index", "idx"}
_NAME_WORDS = {"name", "label", "title", "type", "file", "path"}
_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")


def words_of(header: str) -> list[str]:
    """`startTime (ms)` is start, time, ms."""
    return [word.lower() for word in _WORD.findall(header)]


def unit_of(header: str) -> str | None:
    if re.search(r"\w:\w|ss\.m", header):  # A format such as min:sec or ss.msec.
        return None
    return next((UNIT_WORDS[word] for word in words_of(header) if word in UNIT_WORDS), None)


@lru_cache(maxsize=4096)
def _rank(header: str, role: str) -> tuple[int, ...] | None:
    """How well a header names a role; lower is better. Names beat numbers, and seconds frames."""
    words, tiers = words_of(header), _TIERS[role]
    extra = _TIME_WORDS | _FORMAT_WORDS | set(UNIT_WORDS) if role in TIME_ROLES else _NAME_WORDS
    unadorned = [word for word in words if word not in extra and word not in _NUMBER_WORDS]
    unmeasured = [w for w in words if w not in UNIT_WORDS and w not in _FORMAT_WORDS]
    spellings = [words, unadorned]
    if role in TIME_ROLES:
        spellings += [unmeasured, words[:1] if not unadorned else []]
    for looseness, spelling in enumerate(spellings):
        if (tier := tiers.get("".join(spelling))) is not None:
            numbered = role == "action" and not _NUMBER_WORDS.isdisjoint(words)
            last_resort = unit_of(header) == "frames" or ("date" in words and "time" not in words)
            return numbered, tier, last_resort, looseness > 0 and role not in TIME_ROLES
    return None


def candidates(header: Sequence[str], role: str, taken: Iterable[int] = ()) -> list[int]:
    """The columns that name a role best."""
    ranks = {i: rank for i, name in enumerate(header) if (rank := _rank(name, role)) is not None}
    for column in taken:
        ranks.pop(column, None)
    best = min(ranks.values(), default=None)
    return [column for column, rank in ranks.items() if rank == best]


def columns_for(header: Sequence[str], role: str) -> list[int]:
    """Every column that could play a role."""
    return [column for column, name in enumerate(header) if _rank(name, role) is not None]


def is_own_name(header: str, role: str) -> bool:
    """Whether a header is among the role's first names, as "begin" is for a start."""
    return (_rank(header, role) or (0, 1))[1] == 0


def likeness(header: Sequence[str], chosen: Mapping[str, str]) -> int:
    """How much a row looks like a header: its columns that have a role."""
    named = {_key(name) for name in chosen.values() if name and not name.isdigit()}
    return sum(
        _has_role(cell) or bool(named and _key(cell) in named)
        for cell in header
        if 0 < len(cell) < 80
    )


@lru_cache(maxsize=4096)
def _has_role(cell: str) -> bool:
    """No role's name has a digit, which rules out most cells of data at once."""
    return not _DIGIT.search(cell) and any(_rank(cell, role) for role in ROLES)


def names_a_log(header: Sequence[str], chosen: Mapping[str, str]) -> bool:
    """Whether a header has a start, and an action or a verb."""

    def has(role: str) -> bool:
        name = chosen.get(role, "")
        return bool(
            name.isdigit() or (name and _key(name) in map(_key, header)) or candidates(header, role)
        )

    return has("start") and (has("action") or has("verb"))


def assign_roles(header: Sequence[str], chosen: Mapping[str, str], source: str) -> dict[str, int]:
    """Each role's column. `chosen` holds the user's choices; an empty one leaves a role out."""
    roles = {role: column_named(header, name, source) for role, name in chosen.items() if name}
    for role in ROLES:
        if role in chosen:
            continue
        found = candidates(header, role, roles.values())
        if role == "action" and _has_verb_and_noun(header, chosen):
            found = [column for column in found if (_rank(header[column], role) or ()) < (0, 2)]
        if role == "duration" and "end" in roles:  # Then a "length" may be anything's.
            found = [column for column in found if "length" not in words_of(header[column])]
        # One time in several formats is no dilemma.
        if len(found) > 1 and not (role in TIME_ROLES and _differ_in_format(header, found)):
            first, second = (header[column] for column in found[:2])
            raise InputError(
                f"{source}: both {first!r} and {second!r} could be the {role}. "
                f"Choose with --columns {role}=NAME, or by number, as in {role}={found[1] + 1}."
            )
        if found:
            roles[role] = found[0]
    return roles


def check_roles(chosen: Iterable[str]) -> None:
    for role in chosen:
        if role not in ROLES:
            hint = unknown("role", role, ROLES)
            raise InputError(f"--columns takes role=header, as in action=Task. {hint}")


def _differ_in_format(header: Sequence[str], columns: Sequence[int]) -> bool:
    formats = _FORMAT_WORDS | UNIT_WORDS.keys()
    return len({tuple(w for w in words_of(header[i]) if w in formats) for i in columns}) > 1


def _has_verb_and_noun(header: Sequence[str], chosen: Mapping[str, str]) -> bool:
    return all(chosen.get(part, candidates(header, part)) for part in ("verb", "noun"))


def column_named(header: Sequence[str], name: str, source: str) -> int:
    """The column that a user named, or numbered from 1."""
    keys = [_key(cell) for cell in header]
    if name in header:
        return header.index(name)
    if re.fullmatch(r"\d{1,5}", name) and 1 <= int(name) <= len(header):
        return int(name) - 1
    if _key(name) and _key(name) in keys:
        return keys.index(_key(name))
    raise InputError(f"{source}: {unknown('column', name, header)}")


def _key(header: str) -> str:
    return "".join(filter(str.isalnum, header.casefold()))
