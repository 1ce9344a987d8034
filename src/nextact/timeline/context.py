"""What else is known of an episode, such as who the surgeon is or where the ball lies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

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
        # Cuts share this tuple, so it may be longer than `times`.
        self._values = tuple(value for value in listed if value is not None)

    @property
    def values(self) -> tuple[ContextValue, ...]:
        """The value that is known from each of `times`."""
        return self._values[: len(self.times)]

    def at(self, now: float) -> ContextValue | None:
        """The latest value known by `now`, or None if there is none yet."""
        known = int(self.times.searchsorted(now, side="right"))
        return self._values[known - 1] if known else None

    def until(self, now: float) -> ContextSeries:
        """The values known by `now`, as a cheap view."""
        return _unchecked(self.times[: self.times.searchsorted(now, side="right")], self._values)

    def shifted(self, zero: float) -> ContextSeries:
        """The same values, on a clock that starts at `zero`."""
        return _unchecked(read_only(self.times - zero), self._values)

    def copy(self) -> ContextSeries:
        """A series with no later value in the memory behind it."""
        return _unchecked(read_only(self.times.copy()), self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return ContextSeries, (self.times, self.values)

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"<ContextSeries of {len(self):,} values>"


Context = Mapping[str, ContextValue | ContextSeries | None]


def context_at(context: Context, now: float) -> dict[str, ContextValue]:
    """The latest value of each column that has one by `now`."""
    latest = {n: c.at(now) if isinstance(c, ContextSeries) else c for n, c in context.items()}
    return {name: value for name, value in latest.items() if value is not None}


def context_until(context: Context, now: float) -> dict[str, ContextSeries]:
    """Each column that has a value by `now`, cut there. A fixed value holds from time zero."""
    cuts = {
        name: column.until(now) if isinstance(column, ContextSeries) else _fixed(column)
        for name, column in context.items()
        if column is not None
    }
    return {name: series for name, series in cuts.items() if series}


def category_text(value: ContextValue) -> str:
    """A category as text. A column of codes may be read as numbers in one file alone."""
    return value if isinstance(value, str) else f"{value:.15g}"


def _fixed(value: ContextValue) -> ContextSeries:
    return _unchecked(read_only(np.zeros(1)), (value,))


def _unchecked(times: Floats, values: tuple[ContextValue, ...]) -> ContextSeries:
    series = ContextSeries.__new__(ContextSeries)
    series.times, series._values = times, values
    return series
