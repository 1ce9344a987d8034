"""The same answer whatever has happened."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.forecasts import Forecast, ScoredForecast, Time
from nextact.models.base import Forecaster, Plan, PlanEnd, Planner
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past
from nextact.utils.arrays import Floats, Ints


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
        self.presence = _tally(
            actions.encode(a for _, s in labelled for a in set(s.actions)), len(actions)
        ) / len(labelled)
        self.final = _tally(
            actions.encode(s.actions[-1] for e, s in labelled if e.complete), len(actions)
        )
        named = Counter(episode.goal for episode in data.values())
        self.goal_counts = np.array([named[goal] for goal in goals])
        self.waits = _seen_from_within(
            np.concatenate([np.diff(s.starts, prepend=0) for _, s in labelled])
        )
        self.remaining = _seen_from_within(
            np.array([e.duration for e, _ in labelled if e.complete])
        )
        self.durations = _quantiles(np.concatenate([s.ends - s.starts for _, s in labelled]))
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        return ScoredForecast(
            self.schema, past.now, ends_at=ends_at, **self.answers(past, goal, ends_at)
        )

    def answers(self, past: Past, goal: str | None, ends_at: float | None) -> dict[str, Any]:
        """The arguments of a `ScoredForecast`."""
        counts, names = self.schema.counts, self.schema.actions.names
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
            "sequences": partial(repetitions, names, counts),
            "at": partial(at_any_horizon, self.time_share),
            "timeline": ([0, limits.HORIZON.most], [longest]),
        }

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
            for a in _commonest(counts, k if steps > 2 else 1)
        ]


# A forecast holds these functions, bound by `partial`, since a lambda could not be pickled.
def at_any_horizon(scores: Floats | Ints, seconds: float) -> Floats | Ints:
    """The same `scores` however many `seconds` ahead."""
    return scores


def repetitions(names: Sequence[str], counts: Ints, steps: int, k: int) -> list[list[str]]:
    """The `k` `names` with the highest `counts`, each repeated for so many `steps`."""
    return [[names[action]] * steps for action in _commonest(counts, k)]


def _commonest(counts: Ints, k: int) -> Ints:
    return np.argsort(-counts, kind="stable")[:k]


def _occurs(presence: Floats, rate: Floats, within: float) -> Floats:
    """A Poisson process, capped by the share of episodes that hold each action at all."""
    return presence if within == math.inf else np.minimum(presence, -np.expm1(-rate * within))


def _tally(numbers: Ints, size: int) -> Floats:
    return np.bincount(numbers, minlength=size).astype(float)


def _quantiles(seconds: Floats, weights: Floats | None = None) -> Floats:
    """A hundred times that stand for the rest."""
    known = np.isfinite(seconds)
    if not known.any() or (weights is not None and not weights.any()):
        return np.array([math.inf])
    levels = np.linspace(0.005, 0.995, 100)
    return np.quantile(seconds[known], levels, weights=weights, method="inverted_cdf")


def _seen_from_within(lengths: Floats) -> Floats:
    """What is left of one of these stretches of time, at a moment picked at random."""
    shares = np.linspace(0.05, 0.95, 10)[:, None]
    left = (_quantiles(lengths, lengths) * shares).ravel()
    return _quantiles(left)
