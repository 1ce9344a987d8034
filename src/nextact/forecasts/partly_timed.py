"""A forecast that knows the order of all actions, and the lengths of only some."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nextact.errors import UnknownTimeError
from nextact.forecasts.answers import NextActionForecast, Probabilities, Time
from nextact.forecasts.forecast import Departure, Forecast, check_seconds, check_within
from nextact.forecasts.futures import Futures
from nextact.forecasts.sampled import SampledForecast
from nextact.forecasts.summary import FullSummary, Summary, unknown_time
from nextact.timeline import Segment
from nextact.timeline.clock import Duration
from nextact.utils.arrays import Bools, Floats

# A time is known unless this share of the futures pass through an untimed action on the way to it.
TOLERANCE = 0.2
PAUSE = "a procedure says nothing of pauses"


class PartlyTimedForecast(Forecast):
    """The answers of `sampled`, but for those that rest on the length of an `untimed` action.

    Such a question raises `UnknownTimeError`, and in `next_action` such a time is None. A time that
    is given comes from the futures that need no such length.

    Args:
        sampled: Futures in which those actions have lengths that mean nothing.
        untimed: Their names.
    """

    def __init__(self, sampled: SampledForecast, untimed: Sequence[str]) -> None:
        super().__init__(sampled.schema, sampled.now, sampled.ends_at)
        self.sampled = sampled
        self._has_logs = bool(self.schema.counts.any())
        self._rounding = 1e-6 * self.schema.usual_seconds
        # The last is for an action that the model does not know at all.
        self._untimed = np.append(np.isin(self.schema.actions.names, untimed), not self._has_logs)

    @property
    def near(self) -> Floats | None:
        """That of `sampled`, if it comes from features."""
        return getattr(self.sampled, "near", None)

    def is_timed(self, action: str) -> bool:
        """Whether the length of `action` is known."""
        return not self._untimed[self.schema.actions.encode([action])[0]]

    def next_action(self) -> NextActionForecast:
        action, *times = self._next
        return NextActionForecast(action, *(t if isinstance(t, Time) else None for t in times))

    def which_next(self) -> Probabilities:
        return self.sampled.which_next()

    def time_until(self, action: str) -> Time:
        futures = self.sampled.futures()
        hits = futures.ahead & (futures.actions == self.schema.actions.number(action))
        starts = futures.first(hits, futures.starts, math.inf)
        if self._has_logs and not self._guessed(futures).any():
            return self.sampled.time_until(action)
        return _known(self._time_until(futures, starts))

    def remaining(self) -> Time:
        self.sampled.remaining()  # It refuses if episodes do not end.
        futures = self.sampled.futures()
        return _known(self._time_until(futures, futures.over))

    def goal(self) -> Probabilities:
        return self.sampled.goal()

    def final_action(self) -> Probabilities:
        return self.sampled.final_action()

    def sequences(self, steps: int, k: int = 5) -> list[list[str]]:
        return self.sampled.sequences(steps, k)

    def departure(self, action: str) -> Departure | None:
        return self.sampled.departure(action)

    def at_each(self, offsets: Sequence[Duration] | Floats) -> list[Probabilities]:
        self._check_reach(max(map(check_seconds, offsets), default=0))
        return self.sampled.at_each(offsets)

    def starting_at(self, seconds: Duration) -> Probabilities:
        self._check_reach(check_seconds(seconds))
        return self.sampled.starting_at(seconds)

    def occurs(self, within: Duration = math.inf) -> Probabilities:
        if check_within(within) < math.inf:
            self._check_reach(check_seconds(within))
        return self.sampled.occurs(within)

    def sampled_segments(self, horizon: Duration, k: int) -> list[list[Segment]]:
        self._check_reach(check_seconds(horizon))
        return self.sampled.sampled_segments(horizon, k)

    def natural_horizon(self) -> float:
        """No further than the times are known, which may be 0."""
        futures = self.sampled.futures(0, 6)
        if (reach := _lower_quantile(self._known_until(futures), futures.weights)) == math.inf:
            lasts = np.where(np.isfinite(futures.ends), futures.ends, 0).max(axis=1, initial=0)
            return self.sampled.natural_horizon() if Time(lasts, futures.weights).median else 0.0
        # Two figures, rounded down.
        unit = 10 ** (math.floor(math.log10(reach)) - 1) if reach else 1
        return float(f"{math.floor(reach / unit) * unit:.2g}")

    def summary(self, k: int = 3, current: Probabilities | None = None) -> Summary:
        summary, (action, starts_in, duration) = super().summary(k, current), self._next
        if isinstance(starts_in, str):
            summary["starts_in"] = unknown_time(action.over)
        if isinstance(duration, str):
            summary["duration"] = unknown_time(action.over)
        return summary

    def full_summary(self, k: int = 3, horizon: Duration | None = None) -> FullSummary:
        summary = super().full_summary(k, horizon)
        futures, (_, starts_in, duration) = self.sampled.futures(), self._next
        remaining = self._time_until(futures, futures.over)
        if isinstance(remaining, str):
            summary["remaining"] = unknown_time(0.0)
        times = {"starts_in": starts_in, "duration": duration, "remaining": remaining}
        summary["in_words"] |= {n: f"unknown: {t}" for n, t in times.items() if isinstance(t, str)}
        return summary

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()  # Another thread may cache a value while a copy is being made.

    @cached_property
    def _next(self) -> tuple[Probabilities, Time | str, Time | str]:
        """The next action, and its two times or why each is unknown."""
        action, futures = self.sampled.next_action().action, self.sampled.futures(0, 1)
        is_next = futures.ahead & (futures.ahead.cumsum(axis=1) == 1)
        starts = futures.first(is_next, futures.starts, math.inf)
        lengths = futures.first(is_next, futures.ends, math.inf)
        np.subtract(lengths, starts, out=lengths, where=np.isfinite(starts))
        duration = self._time(futures, lengths, self._guessed(futures) & is_next)
        starts_in = PAUSE if self._is_pausing(futures) else self._time_until(futures, starts)
        return action, starts_in, duration

    def _guessed(self, futures: Futures) -> Bools:
        """The cells whose ends mean nothing."""
        is_to_end = (futures.ends > 0) & np.isfinite(futures.ends)
        return np.asarray(self._untimed[futures.actions] & is_to_end)

    def _is_pausing(self, futures: Futures) -> bool:
        return not (self._has_logs or ((futures.starts <= 0) & (futures.ends > 0)).any())

    def _time_until(self, futures: Futures, moments: Floats) -> Time | str:
        guessed = self._guessed(futures) & (futures.starts < moments[:, None])
        if self._is_pausing(futures):
            # The time counts from when the work goes on.
            moments = moments - self._waits(futures)
        return self._time(futures, moments, guessed)

    def _waits(self, futures: Futures) -> Floats:
        waits: Floats = futures.first(futures.ahead, futures.starts, math.inf)
        return np.nan_to_num(np.minimum(waits, futures.over), posinf=0)

    def _time(self, futures: Futures, seconds: Floats, guessed: Bools) -> Time | str:
        """`seconds` without the futures that have a `guessed` cell, or why they are too many."""
        happens = np.isfinite(seconds)
        unknown = guessed.any(axis=1) & happens
        share = float(futures.weights @ unknown) / (float(futures.weights @ happens) or 1)
        if share > TOLERANCE:
            return self._reason(futures, guessed)
        weights = futures.weights * np.where(happens, ~unknown / (1 - share), 1)
        return Time(seconds[~unknown], weights[~unknown], clock=self.clock)

    def _reason(self, futures: Futures, guessed: Bools) -> str:
        first = futures.first(guessed, futures.actions, -1) + 1
        number = np.bincount(first, futures.weights * guessed.any(axis=1)).argmax() - 1
        name = self.schema.actions.names[number] if number >= 0 else "the action under way"
        return f"no time is given for {name}"

    def _known_until(self, futures: Futures) -> Floats:
        known: Floats = futures.first(self._guessed(futures), futures.starts, math.inf).clip(0)
        return np.where(self._is_late(futures) | (known < self._rounding), 0, known)

    def _is_late(self, futures: Futures) -> Bools:
        """At the moment of an end the next step may start at once. Later, nothing says when."""
        return (self._waits(futures) > self._rounding) & self._is_pausing(futures)

    def _check_reach(self, seconds: float) -> None:
        if not seconds:
            return
        futures = self.sampled.futures(seconds)
        if futures.weights @ (self._known_until(futures) < seconds) > TOLERANCE:
            guessed = self._guessed(futures) & (futures.starts < seconds)
            is_pause = futures.weights @ self._is_late(futures) > TOLERANCE
            raise _unknown(PAUSE if is_pause else self._reason(futures, guessed))

    def _grid(self, horizon: float) -> tuple[Floats, Floats, Floats, Floats]:
        self._check_reach(horizon)
        if not horizon:
            raise _unknown("no step ahead has one")
        return self.sampled._grid(horizon)

    def _answers(self) -> str:
        return "every question about order, and those about times that the procedure gives"


def _known(time: Time | str) -> Time:
    if isinstance(time, str):
        raise _unknown(time)
    return time


def _unknown(reason: str) -> UnknownTimeError:
    return UnknownTimeError(
        f"That time is unknown, as {reason}. Write times in the procedure, as in (30 s), or fit "
        "with logs too."
    )


def _lower_quantile(values: Floats, weights: Floats) -> float:
    """The value that all but `TOLERANCE` of the weight reaches."""
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(TOLERANCE * 0.99)])
