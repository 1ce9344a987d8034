"""A forecast that answers every question from weighted sampled futures."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts.answers import NextActionForecast, Probabilities, Time
from nextact.forecasts.decoding import representative_sequences
from nextact.forecasts.forecast import Forecast, check_count, check_seconds, check_within
from nextact.forecasts.futures import Futures
from nextact.timeline import Schema, Segment
from nextact.timeline.clock import Duration, as_seconds
from nextact.utils.arrays import Bools, Floats, Ints

SEGMENT_CELLS = 400


class SampledForecast(Forecast):
    """A forecast that answers every question from weighted sampled futures.

    Args:
        schema: The model's actions and goals.
        now: The present, in seconds on the episode's clock.
        futures: The samples. A subclass that draws only as far as each question needs gives None,
            and overrides `sample`.
        goal: The probability of each of the schema's goals.
        ends_at: When the episode ends, if the model was told.
    """

    def __init__(
        self,
        schema: Schema,
        now: float,
        futures: Futures | None,
        *,
        goal: ArrayLike | None = None,
        ends_at: float | None = None,
    ) -> None:
        super().__init__(schema, now, ends_at)
        self._fixed = futures
        self._goal = goal

    def futures(self, seconds: Duration = math.inf, steps: int = 0) -> Futures:
        """The sampled futures themselves, as far as `seconds` and `steps`, or to their end."""
        seconds = as_seconds(seconds)
        futures = self.sample(seconds, steps)
        if futures.reach < seconds * (1 - 1e-9) < math.inf:
            raise UnanswerableError(
                f"This forecast reaches {futures.reach:g} s ahead, not {seconds:g} s. "
                "Ask about a shorter horizon."
            )
        return futures

    def next_action(self) -> NextActionForecast:
        futures = self.futures(0, 1)
        starts = futures.first(futures.ahead, futures.starts, math.inf)
        durations = futures.first(futures.ahead, futures.ends, math.inf)
        np.subtract(durations, starts, out=durations, where=np.isfinite(starts))
        starts_in = Time(starts, futures.weights, clock=self.clock)
        actions = futures.first(futures.ahead, futures.actions, -1)
        action = self._distribution(actions, futures.weights, over=starts_in.never)
        return NextActionForecast(action, starts_in, Time(durations, futures.weights))

    def time_until(self, action: str) -> Time:
        number = self.schema.actions.number(action)
        futures = self.futures()
        hits = futures.ahead & (futures.actions == number)
        return Time(
            futures.first(hits, futures.starts, math.inf), futures.weights, clock=self.clock
        )

    def goal(self) -> Probabilities:
        probabilities = self._goal_probabilities() if self.schema.goals else None
        if probabilities is None:
            raise UnanswerableError(
                "This model knows no goals. Fit one on data with a goal for each episode, "
                "or ask for final_action()."
            )
        return Probabilities(self.schema.goals, probabilities)

    def final_action(self) -> Probabilities:
        futures = self._futures_to_the_end("final_action()")
        backwards = futures.actions[:, ::-1]
        return self._distribution(futures.first(backwards >= 0, backwards, -1), futures.weights)

    def remaining(self) -> Time:
        futures = self._futures_to_the_end("remaining()")
        return Time(futures.over, futures.weights, clock=self.clock)

    def at_each(self, offsets: Sequence[Duration] | Floats) -> list[Probabilities]:
        if not len(offsets):
            return []
        seconds = list(map(check_seconds, offsets))
        moments = sorted(set(seconds))
        probabilities, idle, over = self._occupancy(np.array(moments))
        answers = {
            moment: Probabilities(
                self.schema.actions,
                probabilities[row],
                idle=idle[row],
                over=over[row],
                regroup=partial(self._parts_at, moment),
            )
            for row, moment in enumerate(moments)
        }
        return [answers[moment] for moment in seconds]

    def starting_at(self, seconds: Duration) -> Probabilities:
        futures = self.futures(seconds := check_seconds(seconds), 1)
        # Only starts that were sure to be sampled, so that earlier questions change nothing.
        earlier = np.pad(futures.starts[:, :-1], ((0, 0), (1, 0)))
        rows, columns = (futures.ahead & (earlier <= seconds)).nonzero()
        weights = futures.weights[rows] * nearness(futures.starts[rows, columns], seconds)
        return self._distribution(futures.actions[rows, columns], weights)

    def sequences(self, steps: int, k: int = 5) -> list[list[str]]:
        futures = self.futures(0, check_count(steps, "steps"))
        return representative_sequences(
            self.schema.actions,
            futures.upcoming(steps),
            futures.weights,
            check_count(k, "k", limits.SAMPLES),
        )

    def occurs(self, within: Duration = math.inf) -> Probabilities:
        futures = self.futures(within := check_within(within))
        cells = futures.ahead & (futures.starts <= within)
        actions = self.schema.actions
        return Probabilities(
            actions,
            futures.probability_of_any(cells, futures.actions, len(actions)),
            over=Time(futures.over, futures.weights).within(within),
            regroup=partial(self._any_by_part, futures, cells),
        )

    def sampled_segments(self, horizon: Duration, k: int) -> list[list[Segment]]:
        futures = self.futures(horizon := check_seconds(horizon))
        picks = (np.arange(check_count(k, "k", limits.SAMPLES)) + 0.5) / k
        names, now = self.schema.actions.names, self.now
        return [
            [
                Segment(names[action], now + max(start, 0), now + min(end, horizon))
                for action, start, end in zip(
                    *(a[row].tolist() for a in (futures.actions, futures.starts, futures.ends)),
                    strict=True,
                )
                if action >= 0 and start < horizon and end > 0
            ]
            for row in futures.weights.cumsum().searchsorted(picks)
        ]

    def natural_horizon(self) -> float:
        futures = self.futures(0, 6)
        ahead = futures.ahead & (futures.ahead.cumsum(axis=1) <= 6)
        last = np.where(ahead | (futures.starts <= 0), futures.ends, 0).max(axis=1, initial=0)
        seconds = min(float(f"{Time(last, futures.weights).median:.2g}"), futures.reach)
        return seconds if 0 < seconds <= limits.HORIZON.most else super().natural_horizon()

    def sample(self, seconds: float, steps: int) -> Futures:
        """Futures that hold at least so many `seconds` and further `steps`, or else end."""
        assert self._fixed is not None
        return self._fixed

    def _futures_to_the_end(self, question: str) -> Futures:
        futures = self.futures()
        if futures.reach < math.inf and futures.weights @ np.isinf(futures.over) > 0.5:
            raise UnanswerableError(
                f"This forecast reaches {futures.reach:g} s ahead, and the episode lasts longer, "
                f"so it cannot answer {question}."
            )
        return futures

    def _goal_probabilities(self) -> ArrayLike | None:
        return self._goal

    def _grid(self, horizon: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Blurs each cell by a share of its lead time, so that sampling noise does not flicker."""
        edges = np.linspace(0, horizon, SEGMENT_CELLS + 1)
        probabilities, idle, over = self._occupancy((edges[:-1] + edges[1:]) / 2)
        cells = np.arange(SEGMENT_CELLS)
        blur = np.minimum(cells // 25, cells[::-1])
        totals = np.zeros((len(cells) + 1, probabilities.shape[1] + 1))
        np.cumsum(np.column_stack([probabilities, idle]), axis=0, out=totals[1:])
        means = (totals[cells + blur + 1] - totals[cells - blur]) / (2 * blur[:, None] + 1)
        return edges, means[:, :-1], means[:, -1], over

    def _occupancy(self, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        futures = self.futures(check_seconds(offsets[-1])).merge_running()
        return futures.occupancy(offsets, len(self.schema.actions))

    def _parts_at(self, offset: float, part: str) -> Floats:
        futures = self.futures(offset)
        cells = (futures.starts <= offset) & (futures.ends > offset) & (futures.actions >= 0)
        return self._any_by_part(futures, cells, part)

    def _any_by_part(self, futures: Futures, cells: Bools, part: str) -> Floats:
        values, numbers = self.schema.actions.part(part)
        return futures.probability_of_any(cells, numbers[futures.actions], len(values))

    def _distribution(self, actions: Ints, weights: Floats, over: float = 0.0) -> Probabilities:
        """Sums to 1, even where no future has an action."""
        known = actions >= 0
        mass = np.bincount(actions[known], weights[known], len(self.schema.actions))
        if not mass.sum() > 0:
            mass = self._fallback().astype(mass.dtype)
        return Probabilities(self.schema.actions, mass / mass.sum(), over=over)

    def _fallback(self) -> Ints:
        """The weight of each action where no future has one: how common it is."""
        return self.schema.counts + (not self.schema.counts.any())

    def _answers(self) -> str:
        return "every question about actions and times"


def nearness(starts: Floats, seconds: float) -> Floats:
    """How far each start counts as being at `seconds`: 1 for the nearest, 0 if infinite."""
    distance = np.log(starts / max(seconds, 1e-9)) ** 2 / (2 * 0.25**2)
    weights: Floats = np.exp(distance.min(initial=1e9) - distance)
    return weights
