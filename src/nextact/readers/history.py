"""A short past typed on the command line."""

import re

from nextact.errors import InputError, unknown
from nextact.readers.tables.cells import clean_name, clock_seconds
from nextact.timeline import Segment, Vocabulary

_TIME = r"\d[\d:.]*+|\.\d++"
_ENTRY = re.compile(
    rf"""\s*+ (?P<action>\S.*?) (?<!\s) \s++ (?P<start>{_TIME}) s?
    (?P<dash> \s*+ [-\N{{EN DASH}}] \s*+ (?: (?P<end>{_TIME}) s? )? )? \s*+ (?: [,;] | \Z )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\A(['"])(.+)\1\Z""")
# A name that holds times and then more words is two entries, unless it is known or quoted.
_INNER_TIMES = re.compile(rf"\s(?:{_TIME})s?\s*+[-\N{{EN DASH}}]\s*+(?:(?:{_TIME})s?)?(?=\D)")
_EXAMPLE = 'Write each action with its times, as in "wash 0-40, cut 40-".'


def parse_history(
    text: str, actions: Vocabulary | None = None, *, allow_new: bool = False
) -> list[Segment]:
    """Read `text` such as "wash 0-40, beep 42, cut 0:45-": finished, an instant, and running.

    Given a model's `actions`, names are spelled as they are there. Any other name is refused,
    unless `allow_new` is set for a model that reads the words themselves.
    """
    segments, position, text = [], 0, text.strip()
    while position < len(text):
        entry = _ENTRY.match(text, position)
        # A comma in a name could as well hide an entry without times, unless the name is quoted.
        if entry is None or re.search("[,;]", _QUOTED.sub("", entry["action"])):
            raise InputError(f"Cannot read the history from {text[position:]!r} on. {_EXAMPLE}")
        segments.append(_segment(_action(entry["action"], actions, allow_new), entry))
        position = entry.end()
    return segments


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


def _segment(action: str, entry: re.Match[str]) -> Segment:
    try:
        start = clock_seconds(entry["start"])
        end = clock_seconds(entry["end"]) if entry["end"] else None if entry["dash"] else start
    except ValueError:
        raise InputError(f"Cannot read the times of {action!r}. {_EXAMPLE}") from None
    if end is not None and end < start:
        raise InputError(f"In the history, {action!r} ends before it starts. Correct its times.")
    return Segment(action, start, end)
