"""Times as people type them: 90, 90min, 1h30min or 2024-03-10 18:30."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, get_origin

from cyclopts import Parameter, Token

from nextact.errors import InputError

UNITS = {
    spelling: seconds
    for spellings, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3_600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    )
    for spelling in spellings.split()
}
_AMOUNT = re.compile(rf"\s*(\d+(?:\.\d+)?|\.\d+)\s*({'|'.join(UNITS)})(?![a-z])\s*")
_EXAMPLES = "Give seconds, or a time with its unit, such as 90min, 4h or 1h30min"


def parse_duration(text: str, flag: str) -> float:
    """The seconds in the `text` that was given for `flag`."""
    if (seconds := _seconds(text)) is None:
        raise InputError(f"{flag} is {text!r}. {_EXAMPLES}.")
    return seconds


def parse_moment(text: str, flag: str) -> float | datetime:
    """The seconds since an episode's start, or the date, in the `text` given for `flag`."""
    if (seconds := _seconds(text)) is not None:
        return seconds
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    raise InputError(f'{flag} is {text!r}. {_EXAMPLES}, or a date such as "2024-03-10 18:30".')


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text):
        return None
    return sum(float(number) * UNITS[unit] for number, unit in amounts)


def _durations(kind: Any, tokens: Sequence[Token]) -> float | tuple[float, ...]:
    seconds = tuple(parse_duration(token.value, token.keyword or "The time") for token in tokens)
    return seconds if get_origin(kind) is tuple else seconds[0]


# The types of a flag that takes a length of time, and of one that may be repeated.
Seconds = Annotated[float, Parameter(converter=_durations)]
SeveralSeconds = Annotated[tuple[float, ...], Parameter(converter=_durations)]
