"""What else is known of an episode, such as who the surgeon is or where the ball lies."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.utils.arrays import Floats, read_only

# A category or a number.
ContextValue = str | float


class ContextSeries:
    """A column of context that changes within an episode.

    Args:
        times: The seconds from which each value is known, in order.
        values: A category or a number for each time. None is missing, and the one before holds.

    Examples:
        >>> team = ContextSeries([0.0, 7.5], ["Home", "Away"])
        >>> team.at(7.0), team.at(7.5)
        ('Home', 'Away')
    """

    def __init__(self, times: ArrayLike, values: Iterable[ContextValue | None]) -> None:
        moments, listed = np.asarray(times, dtype=float), list(values)
        if moments.shape != (len(listed),):
            raise InputError("Context needs one value for each time. Give as many of each.")
        if not np.isfinite(moments).all() or (np.diff(moments) < 0).any():
            raise InputError("The times of context must be finite and in order. Sort them.")
        self.times: Floats = read_only(moments[[value is not None for value in listed]])
        self.values = tuple(value for value in listed if value is not None)

    def at(self, now: float) -> ContextValue | None:
        """The latest value known by `now`, or None if there is none yet."""
        known = int(self.times.searchsorted(now, side="right"))
        return self.values[known - 1] if known else None

    def until(self, now: float) -> "ContextSeries":
        """The values known by `now`."""
        known = int(self.times.searchsorted(now, side="right"))
        return ContextSeries(self.times[:known], self.values[:known])

    def __repr__(self) -> str:
        return f"<ContextSeries of {len(self.values):,} values>"


Context = Mapping[str, ContextValue | ContextSeries | None]


def context_at(context: Context, now: float) -> dict[str, ContextValue]:
    """The latest value of each column that has one by `now`."""
    latest = {n: c.at(now) if isinstance(c, ContextSeries) else c for n, c in context.items()}
    return {name: value for name, value in latest.items() if value is not None}
