"""What a forecast answers with: probabilities of names, and distributions of time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.timeline import Vocabulary
from nextact.timeline.clock import Duration, as_seconds, clock_after
from nextact.utils.arrays import Floats, read_only
from nextact.utils.text import date_text, span

# Given a part's name, the probability of each of its values, where that is not a plain sum.
Regroup = Callable[[str], Floats]


class Probabilities(Mapping[str, float]):
    """A read-only mapping from name to probability, which every answer about labels is.

    Two outcomes have no name, so that no label can be mistaken for them: `idle` and `over`. An
    answer that sums to 1, such as the next action, is given that there is one.

    Args:
        vocabulary: The names.
        array: Their probabilities, in that order.
        idle: The probability that nothing is under way.
        over: The probability that the episode has ended, or that no action follows.
        regroup: Gives `by` its answer, where that is not a sum over actions.

    Examples:
        >>> answer = Probabilities(Vocabulary(("cut", "wash")), [0.25, 0.75])
        >>> answer["cut"], answer.top(1)
        (0.25, [('wash', 0.75)])
    """

    __slots__ = ("_regroup", "array", "idle", "over", "vocabulary")

    def __init__(
        self,
        vocabulary: Vocabulary,
        array: ArrayLike,
        *,
        idle: float = 0.0,
        over: float = 0.0,
        regroup: Regroup | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.array: Floats = read_only(np.asarray(array, dtype=float))
        self.idle, self.over, self._regroup = float(idle), float(over), regroup
        if self.array.shape != (len(vocabulary),):
            raise InputError(
                f"Scores of shape {self.array.shape} do not match {len(vocabulary)} names. "
                "Give one score a name, in the order of the vocabulary."
            )

    def top(self, k: int = 5) -> list[tuple[str, float]]:
        """The `k` likeliest names with their probabilities; ties in vocabulary order."""
        best = np.argsort(-self.array, kind="stable")[: max(k, 0)]
        return [(self.vocabulary.names[number], float(self.array[number])) for number in best]

    def by(self, part: str) -> Probabilities:
        """The same answer for a `part` of the action, such as "verb" or a parent."""
        values, groups = self.vocabulary.part(part)
        if self._regroup:
            summed = self._regroup(part)
        else:
            summed = np.bincount(groups, self.array, len(values)).astype(float)
        return Probabilities(values, np.minimum(summed, 1), idle=self.idle, over=self.over)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # `regroup` may hold the whole forecast, so its answers are pickled in its place.
        state = {name: getattr(self, name) for name in self.__slots__}
        if regroup := self._regroup:
            state["_regroup"] = {part: regroup(part) for part in self.vocabulary.parts}.get
        return None, state

    def __getitem__(self, name: str) -> float:
        return float(self.array[self.vocabulary.index[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self.vocabulary)

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __repr__(self) -> str:
        shown = [f"{name!r}: {p:.3f}" for name, p in self.top(3)]
        shown += ["..."] * (len(self) > 3)
        unnamed = (("idle", self.idle), ("over", self.over))
        others = "".join(f", {name}={p:.3f}" for name, p in unnamed if p >= 5e-4)
        return f"Probabilities({{{', '.join(shown)}}}{others})"


class Time:
    """A distribution of seconds, which every answer about time is.

    The median, mean and intervals are given that it happens, and infinite if it cannot.

    Args:
        samples: Seconds, in which infinity means never.
        weights: How much each sample counts. The default is all alike.
        clock: The local date and time that the seconds count from, if it is known.

    Examples:
        >>> wait = Time([2.0, 3.0, 4.0, math.inf])
        >>> wait.median, wait.never, wait.within(3.0)
        (3.0, 0.25, 0.5)
    """

    def __init__(
        self, samples: ArrayLike, weights: ArrayLike | None = None, *, clock: datetime | None = None
    ) -> None:
        self.clock = clock
        self.samples: Floats = np.atleast_1d(np.asarray(samples, dtype=float))
        mass = np.ones(len(self.samples)) if weights is None else np.asarray(weights, dtype=float)
        self.weights: Floats = mass / mass.sum()

    @property
    def never(self) -> float:
        """The probability that it does not happen."""
        return min(float(self.weights[np.isinf(self.samples)].sum()), 1.0)

    @property
    def median(self) -> float:
        """The median seconds, given that it happens."""
        return self.quantile(0.5)

    @property
    def mean(self) -> float:
        """The mean seconds, given that it happens."""
        seconds, mass, below = self._finite
        return float(seconds @ mass / below[-1]) if len(mass) else math.inf

    def quantile(self, q: float) -> float:
        """The seconds within which it comes with probability `q`, given that it does."""
        if not 0 <= q <= 1:
            raise InputError(f"A quantile is a share from 0 to 1, not {q}.")
        seconds, _, below = self._finite
        return float(seconds[below.searchsorted(q * below[-1])]) if len(below) else math.inf

    def interval(self, coverage: float = 0.8) -> tuple[float, float]:
        """The central interval that holds the time with probability `coverage`."""
        if not 0 <= coverage <= 1:
            raise InputError(f"An interval's coverage is a share from 0 to 1, not {coverage}.")
        return self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)

    def date(self, q: float = 0.5) -> datetime | None:
        """The quantile `q` as a local date and time. None if the past has no clock, or if never."""
        return clock_after(self.clock, self.quantile(q))

    def within(self, seconds: Duration) -> float:
        """The probability that it happens, and within so many `seconds`."""
        times, _, below = self._finite
        count = times.searchsorted(as_seconds(seconds), side="right")
        return min(float(below[count - 1]), 1.0) if count else 0.0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()  # Another thread may cache a value while a copy is being made.

    @cached_property
    def _finite(self) -> tuple[Floats, Floats, Floats]:
        """The times that can happen, in order, with their weights and the running sum of those."""
        (rows,) = (np.isfinite(self.samples) & (self.weights > 0)).nonzero()
        rows = rows[self.samples[rows].argsort()]
        return self.samples[rows], self.weights[rows], self.weights[rows].cumsum()

    def __repr__(self) -> str:
        low, high = self.interval(0.8)
        median = span(self.median) + (f" ({date_text(date)})" if (date := self.date()) else "")
        return f"Time({median}, 80%: {span(low)} to {span(high)}, never={self.never:.3f})"


class NextActionForecast(NamedTuple):
    """The earliest action to start strictly after now.

    Attributes:
        action: Which it is, given that there is one.
        starts_in: The time until it starts, or None if the model does not forecast that.
        duration: How long it lasts, likewise.
    """

    action: Probabilities
    starts_in: Time | None = None
    duration: Time | None = None
