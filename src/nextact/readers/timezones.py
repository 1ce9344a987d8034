"""The time zone of an episode, from the offsets that its timestamps were written with."""

from bisect import bisect
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby

import numpy as np

from nextact.readers.log import Log, largest_each
from nextact.utils.arrays import Ints


@dataclass(frozen=True)
class ChangingZone(tzinfo):
    """A zone whose offset changes, as with summer time.

    Attributes:
        changes: The Unix times at which each offset but the first comes into force.
        zones: The offsets, in order.
    """

    changes: tuple[float, ...] = ()
    zones: tuple[timezone, ...] = (UTC,)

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


def episode_zones(log: Log, number: Ints, order: Ints) -> list[tzinfo | None]:
    """The zone of each episode; None if none of its starts has an offset.

    `number` holds each row's episode, and `order` the rows by episode and start. An offset holds
    from its row's start until a row has another. Beside rows that have one, none is UTC.
    """
    offsets, episode = np.nan_to_num(log.utc_offset[order]), number[order]
    fixed = {offset: timezone(timedelta(seconds=offset)) for offset in np.unique(offsets).tolist()}
    stated = largest_each(log.utc_offset, number, number.max() + 1).tolist()
    zones: list[tzinfo | None] = list(map(fixed.get, stated))
    changes = np.flatnonzero((np.diff(offsets) != 0) & (np.diff(episode) == 0)) + 1
    for i, group in groupby(changes.tolist(), episode.__getitem__):
        rows = list(group)
        times = tuple(round(float(log.origin[r] + log.start[r]), 6) for r in order[rows])
        zones[i] = ChangingZone(times, tuple(map(fixed.__getitem__, offsets[[rows[0] - 1, *rows]])))
    return zones
