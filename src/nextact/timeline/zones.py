"""Time zones: by name, or as the offsets that a log's dates were written with."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from nextact.errors import unknown


def named_zone(name: str) -> ZoneInfo:
    """The zone with a `name` such as "Europe/Berlin"."""
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise unknown("time zone", name, sorted(available_timezones())) from None


@dataclass(frozen=True)
class ChangingZone(tzinfo):
    """A zone whose offset changes, as with summer time.

    Attributes:
        changes: The Unix times at which each offset but the first comes into force.
        zones: The offsets, in order.
    """

    changes: tuple[float, ...] = ()
    zones: tuple[timezone, ...] = (UTC,)

    @classmethod
    def of(cls, offsets: Sequence[tuple[float, float]]) -> Self:
        """From `offsets`: pairs of a Unix time and the seconds ahead of UTC from then on."""
        zones = tuple(timezone(timedelta(seconds=seconds)) for _, seconds in offsets)
        return cls(tuple(time for time, _ in offsets[1:]), zones)

    def fromutc(self, dt: datetime) -> datetime:
        moment = dt.replace(tzinfo=UTC)
        return moment.astimezone(self.zones[bisect(self.changes, moment.timestamp())])

    def utcoffset(self, dt: datetime | None) -> timedelta | None:
        later = zip(self.changes, self.zones[1:], strict=True)
        passed = sum(dt is not None and dt.replace(tzinfo=z).timestamp() >= at for at, z in later)
        return self.zones[passed].utcoffset(None)

    def dst(self, dt: datetime | None) -> None:
        """An offset does not say whether it is summer time."""

    def tzname(self, dt: datetime | None) -> None:
        """An offset has no name."""
