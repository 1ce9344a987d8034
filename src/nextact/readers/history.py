"""A short past typed on the command line."""

import re

from nextact.errors import InputError
from nextact.readers.tables.cells import clock_seconds
from nextact.timeline import Segment

_TIME = r"\d[\d:.]*+|\.\d++"
_ENTRY = re.compile(
    rf"""\s*+ (?P<action>\S.*?) (?<!\s) \s++ (?P<start>{_TIME}) s?
    (?P<dash> \s*+ [-\N{{EN DASH}}] \s*+ (?: (?P<end>{_TIME}) s? )? )? \s*+ (?: [,;] | \Z )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\A(['"])(.+)\1\Z""")
_EXAMPLE = 'Write each action with its times, as in "wash 0-40, cut 40-".'


def parse_history(text: str) -> list[Segment]:
    """Read `text` such as "wash 0-40, beep 42, cut 0:45-": finished, an instant, and running."""
    segments, position, text = [], 0, text.strip()
    while position < len(text):
        entry = _ENTRY.match(text, position)
        # A comma in a name could as well hide an entry without times, unless the name is quoted.
        if entry is None or re.search("[,;]", _QUOTED.sub("", entry["action"])):
            raise InputError(f"Cannot read the history from {text[position:]!r} on. {_EXAMPLE}")
        segments.append(_segment(entry))
        position = entry.end()
    return segments


def _segment(entry: re.Match[str]) -> Segment:
    action = _QUOTED.sub(r"\2", entry["action"])
    try:
        start = clock_seconds(entry["start"])
        end = clock_seconds(entry["end"]) if entry["end"] else None if entry["dash"] else start
    except ValueError:
        raise InputError(f"Cannot read the times of {action!r}. {_EXAMPLE}") from None
    if end is not None and end < start:
        raise InputError(f"In the history, {action!r} ends before it starts. Correct its times.")
    return Segment(action, start, end)
