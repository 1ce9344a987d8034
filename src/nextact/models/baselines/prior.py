"""The same answer whatever has happened."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.forecasts import Forecast, ScoredForecast, Time
from nextact.forecasts.scored import at_any_horizon
from nextact.models.base import Forecaster, Plan, PlanEnd, Planner
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past, Schema, Vocabulary
from nextact.utils.arrays import Floats, Ints

# The share of times that lie beyond the quantiles that are kept, on either side.
TAIL = 0.005


class Prior(Forecaster, Planner):
    """How common each action, goal and time is in the training data. It ignores its input."""

    fits_all_tasks = True
    memory, window = 0, 0.0

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        actions, goals = self.schema.actions, self.schema.goals
        labelled = [(e, e.segments) for e in data.values() if e.segments]
        seconds = max(sum(episode.duration for episode, _ in labelled), 1e-9)
        self.time_share = np.minimum(self.schema.seconds.sum(axis=0) / seconds, 1)
        self.rate = self.schema.counts / seconds
        present = (action for _, s in labelled for action in set(s.actions))
        self.presence = _tally(actions, present) / len(labelled)
        self.final = _tally(actions, (s.actions[-1] for e, s in labelled if e.complete))
        self.goal_counts = _tally(goals, (episode.goal for episode in data.values()))
        intervals = np.concatenate([np.diff(s.starts, prepend=0) for _, s in labelled])
        self.waits = _residual_times(intervals)
        self.remaining = _residual_times(np.array([e.duration for e, _ in labelled if e.complete]))
        self.durations = _quantiles(np.concatenate([s.ends - s.starts for _, s in labelled]))
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        answers = self._reconciled(self.answers(past, goal, ends_at), past.now, ends_at)
        return ScoredForecast(self.schema, past.now, ends_at=ends_at, **answers)

    def answers(self, past: Past, goal: str | None, ends_at: float | None) -> dict[str, Any]:
        """The arguments of a `ScoredForecast`."""
        counts = self.schema.counts
        longest = (np.arange(len(counts)) == self.time_share.argmax()) & (self.time_share > 0)
        return {
            "next_action": counts,
            "starts_in": Time(self.waits),
            "duration": Time(self.durations),
            "goal": {goal: 1.0} if goal else self.goal_counts if len(self.goal_counts) else None,
            "final_action": self.final,
            "remaining": Time(self.remaining if ends_at is None else ends_at - past.now),
            "starting_at": partial(at_any_horizon, counts),
            "occurs": partial(_occurs, self.presence, self.rate),
            "sequences": partial(_commonest_repeated, self.schema),
            "at": partial(at_any_horizon, self.time_share),
            "timeline": ([0, limits.HORIZON.most], [longest]),
        }

    def _reconciled(
        self, answers: dict[str, Any], now: float, ends_at: float | None
    ) -> dict[str, Any]:
        """Each answer is counted on its own. This makes them agree with the next start and end."""
        answers["at"] = partial(_unless_over, answers["at"], answers["remaining"])
        if ends_at is not None:
            answers["starts_in"] = Time(np.where(self.waits <= ends_at - now, self.waits, np.inf))
            if answers["starts_in"].never > 0.5:
                answers["sequences"] = _nothing_more
        following = answers["next_action"] / answers["next_action"].sum()
        answers["occurs"] = partial(
            _once_started, answers["occurs"], following, answers["starts_in"]
        )
        return answers

    def plan(
        self, first: PlanEnd, last: PlanEnd, steps: int, *, goal: str | None = None, k: int = 5
    ) -> list[Plan]:
        """The commonest actions, between the ends where those are labels."""
        self.check_plan(steps, goal, k)
        names, counts = self.schema.actions.names, self.schema.counts
        share = counts / counts.sum()
        start, stop = (
            names[(share if isinstance(end, Observation) else self.end_probabilities(end)).argmax()]
            for end in (first, last)
        )
        return [
            Plan((start, *[names[a]] * (steps - 2), stop), float(share[a] ** (steps - 2)))
            for a in _commonest(self.schema, k if steps > 2 else 1)
        ]


def _unless_over(at: Callable[[float], Floats], remaining: Time, seconds: float) -> Floats:
    return at(seconds) * max(1 - remaining.within(seconds), TAIL)


def _once_started(
    occurs: Callable[[float], Floats], following: Floats, starts_in: Time, within: float
) -> Floats:
    """Nothing occurs before the next action starts, and then at least that one has."""
    started = starts_in.within(within)
    return np.clip(occurs(within), started * following, started)


def _nothing_more(steps: int, k: int) -> list[list[str]]:
    return [[]]


def _commonest_repeated(schema: Schema, steps: int, k: int) -> list[list[str]]:
    return [[schema.actions.names[action]] * steps for action in _commonest(schema, k)]


def _commonest(schema: Schema, k: int) -> Ints:
    return np.argsort(-schema.counts, kind="stable")[:k]


def _occurs(presence: Floats, rate: Floats, within: float) -> Floats:
    """A Poisson process, capped by the share of episodes that hold each action at all."""
    return presence if within == math.inf else np.minimum(presence, -np.expm1(-rate * within))


def _tally(vocabulary: Vocabulary, names: Iterable[str | None]) -> Floats:
    counts = Counter(names)
    return np.array([counts[name] for name in vocabulary], dtype=float)


def _quantiles(seconds: Floats, weights: Floats | None = None) -> Floats:
    """A hundred times that stand for the rest."""
    known = np.isfinite(seconds)
    if not known.any() or (weights is not None and not weights.any()):
        return np.array([math.inf])
    levels = np.linspace(TAIL, 1 - TAIL, 100)
    return np.quantile(seconds[known], levels, weights=weights, method="inverted_cdf")


def _residual_times(lengths: Floats) -> Floats:
    """What is left of one of these stretches at a random moment, which favours the long ones."""
    shares = np.linspace(0.05, 0.95, 10)[:, None]
    left = (_quantiles(lengths, lengths) * shares).ravel()
    return _quantiles(left)
