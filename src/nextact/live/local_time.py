"""The local date and time of a moment on a source's clock."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from nextact.errors import option
from nextact.readers.events import UNIX_TIME, LiveEvent
from nextact.timeline import Schema
from nextact.timeline.zones import named_zone

# The source's clock is set by the wall clock again once they are this many seconds apart.
MOST_DRIFT = 1.0


@dataclass
class LocalTime:
    """Dates are in local time as they are written. Unix times and UTC are put in the model's zone.

    Attributes:
        schema: The model's.
        zone_name: Of a zone that all dates are put in.
    """

    schema: Schema
    zone_name: str | None = None
    # How the latest event with a time wrote it.
    _utc_offset: float | None = None
    _naive: bool = False
    _timed: bool = False
    # The Unix time of the source's zero, for a source that gives no times.
    _origin: float | None = None

    @property
    def zone(self) -> tzinfo | None:
        """The zone that was named, or else the model's, if it has one."""
        return named_zone(self.zone_name) if self.zone_name else self.schema.zone

    def take(self, event: LiveEvent, now: float) -> None:
        """Note how an `event` writes its times. Until one has any, `now` is the present."""
        if event.times():
            self._utc_offset, self._naive = event.utc_offset, event.naive
            self._timed, self._origin = True, None
        elif not self._timed:
            self.set_by_wall_clock(now)

    def set_by_wall_clock(self, now: float) -> None:
        """Take `now` on the source's clock to be the present, if the model knows dates."""
        origin = time.time() - now
        if self.schema.dated and (self._origin is None or abs(origin - self._origin) > MOST_DRIFT):
            self._origin = origin

    def at(self, seconds: float) -> datetime | None:
        """The date at so many `seconds` on the source's clock, if it is known."""
        if seconds < UNIX_TIME and self._origin is None:
            return None
        unix = seconds if seconds >= UNIX_TIME else seconds + (self._origin or 0.0)
        moment = datetime.fromtimestamp(unix, UTC)
        if self._naive:
            return moment.replace(tzinfo=None)
        return moment.astimezone(self._written_zone() or self.zone)

    def doubt(self, seconds: float) -> str | None:
        """Why the hour at so many `seconds` is not known, or may not be the model's."""
        remedy = f"If that is wrong, name the zone, as in {option('timezone', 'Europe/Berlin')}."
        if (date := self.at(seconds)) is None:
            return (
                "The model forecasts from the hour, but this source has no dates, so it does "
                "without. Give events dates or Unix times, or no times for the wall clock."
            )
        if self._naive or self._written_zone() or self.zone_name or self.schema.timezone:
            return None
        offsets, shown = {offset for _, offset in self.schema.utc_offsets}, f"UTC{date:%z}"
        if not offsets:
            return (
                "The model's dates had no time zone, so the hour is taken in this machine's, "
                f"{shown}. {remedy}"
            )
        if len(offsets) > 1:
            return f"The model's dates had several offsets. The hour is taken in {shown}. {remedy}"
        return None

    def _written_zone(self) -> tzinfo | None:
        """The offset that was written, if it shows the local time."""
        offset, seen = self._utc_offset, (offset for _, offset in self.schema.utc_offsets)
        if offset is None or self.zone_name or self.schema.timezone:
            return None
        return timezone(timedelta(seconds=offset)) if offset or 0 in seen else None
