"""The time zone of a table's dates."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from nextact.errors import option
from nextact.readers.columns.times import Times
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.table import Table
from nextact.timeline.zones import named_zone
from nextact.utils.arrays import Floats

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STEP = 900  # Seconds. Clocks are changed on a quarter of an hour.
_YEARS = (-6e10, 2.5e11)  # The Unix times that a datetime can hold, in any zone.


def in_one_zone(
    table: Table, times: Mapping[str, Times], settings: ReadSettings
) -> dict[str, Times]:
    """The dates among `times`, in the zone that `settings` names.

    If it names none, all must state their offset or none: one without may be local, or in UTC.
    """
    dates = {role: of for role, of in times.items() if of.kind == "date"}
    if settings.timezone:
        return {role: _in_zone(of, named_zone(settings.timezone)) for role, of in dates.items()}
    zoned, bare = np.zeros((2, len(table.rows)), dtype=bool)
    for of in dates.values():
        zoned |= np.isfinite(of.utc_offsets)
        bare |= np.isfinite(of.seconds) & np.isnan(of.utc_offsets)
    if zoned.any() and bare.any():
        fault = f" has a time with no time zone, unlike one in row {table.rows[zoned.argmax()]}"
        add = "Add its offset, as in +01:00"
        named = f"{add}, or name the zone, as in {option('timezone', 'Europe/Berlin')}."
        raise table.error(bare, fault, settings.remedy(by_option=named, by_editing=f"{add}."))
    return dates


def _in_zone(dates: Times, zone: ZoneInfo) -> Times:
    as_local = _offsets(dates.seconds, lambda written: written.replace(tzinfo=zone))
    seconds = dates.seconds - np.where(np.isnan(dates.utc_offsets), np.nan_to_num(as_local), 0)
    return Times(seconds, "date", _offsets(seconds, lambda moment: moment.astimezone(zone)))


def _offsets(seconds: Floats, localised: Callable[[datetime], datetime]) -> Floats:
    finite, offsets = np.isfinite(seconds), np.full(len(seconds), np.nan)
    steps, which = np.unique(seconds[finite].clip(*_YEARS) // _STEP, return_inverse=True)
    local = (localised(_EPOCH + timedelta(seconds=step * _STEP)) for step in steps.tolist())
    offsets[finite] = np.array([(at.utcoffset() or timedelta()).total_seconds() for at in local])[
        which
    ]
    return offsets
