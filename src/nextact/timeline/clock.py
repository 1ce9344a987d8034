"""Dates and `timedelta`s at the edge. Within, time is seconds."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from nextact.errors import InputError

# A length of time. A number is seconds.
Duration = float | timedelta
# A date and time, or how long it is since the episode's start.
Moment = Duration | datetime


def as_seconds(duration: Duration) -> float:
    """A `timedelta` in seconds. A number stays as it is."""
    if isinstance(duration, datetime):
        raise InputError(f"{duration} is a date. Give a length of time, in seconds or a timedelta.")
    if isinstance(duration, np.timedelta64):
        return float(duration / np.timedelta64(1, "s"))
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def store_as_seconds(settings: object, *names: str) -> None:
    """Put seconds in place of each `timedelta` in these fields of a frozen dataclass."""
    for name in names:
        value = getattr(settings, name)
        converted = tuple(map(as_seconds, value)) if np.ndim(value) else as_seconds(value)
        object.__setattr__(settings, name, converted)


def on_episode_clock(moment: Moment, now: float, clock: datetime | None) -> float:
    """A `moment` in seconds from the episode's start, given that `clock` is the date of `now`.

    A date with no time zone is in the local time of `clock`.
    """
    if not isinstance(moment, datetime):
        return as_seconds(moment)
    if clock is None:
        raise InputError(
            f"Cannot place {moment}, since the episode has no dates. "
            "Give the time since its start instead."
        )
    if clock.tzinfo is None and moment.utcoffset():
        raise InputError(
            f"Cannot place {moment}, since the episode's dates have no time zone. "
            "Give its local time, with no zone."
        )
    zone = clock.tzinfo or UTC
    # Python subtracts two dates of one zone as if the clocks never changed.
    first, last = (d.replace(tzinfo=d.tzinfo or zone).astimezone(UTC) for d in (clock, moment))
    return now + (last - first).total_seconds()


def clock_after(clock: datetime | None, seconds: float) -> datetime | None:
    """The local date and time so many `seconds` after `clock`, if there is such a date."""
    if clock is not None:
        with suppress(OverflowError, ValueError):
            if clock.tzinfo is None:
                return clock + timedelta(seconds=seconds)
            return (clock.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(clock.tzinfo)
    return None
