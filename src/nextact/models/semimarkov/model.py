"""The default model."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import repeat
from operator import itemgetter
from typing import Self

import numpy as np

from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.models.base import PlanEnd
from nextact.models.semimarkov.base import RolloutModel
from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.forecast import RolloutForecast
from nextact.models.semimarkov.learning import fit_network
from nextact.models.semimarkov.network import Network
from nextact.models.semimarkov.order import LearnedOrder, Order
from nextact.models.semimarkov.prospects import Prospects
from nextact.models.semimarkov.recognition.belief import Belief, Perception
from nextact.models.semimarkov.recognition.hypotheses import Filter
from nextact.models.semimarkov.recognition.recogniser import fit_recognisers
from nextact.models.semimarkov.situation import Situation
from nextact.models.tracker import Tracker
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past, Stream
from nextact.utils.arrays import Array, Floats
from nextact.utils.threads import one_thread


class SemiMarkov(RolloutModel):
    """Order, gaps, durations, pace, goal and the episode's end. It needs no settings.

    It forecasts from a past's labels if there are any, and otherwise recognises the past from its
    streams.
    """

    # The streams last filtered, and what came of it, for a later cut of them to go on from.
    _filtered: tuple[Mapping[str, Stream], Belief] | None = None

    @one_thread()
    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        self.recognisers = fit_recognisers(data, self.seed)
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        if past.segments is None:
            return self._forecast_from(self._belief(past), past.now, goal, ends_at)
        if past.recognised:
            situation = partial(
                self._perception.situation_of_recognised, past, self._goal_number(goal)
            )
            return self._forecast(situation, past.now, ends_at)
        return super().forecast(past, goal=goal, ends_at=ends_at)

    def track(self) -> Tracker:
        self.check_fitted()
        return FilterTracker(self)

    def _forecast_from(
        self, belief: Belief, now: float, goal: str | None, ends_at: float | None
    ) -> Forecast:
        situation = partial(self._perception.situation, belief, now, self._goal_number(goal))
        return self._forecast(situation, now, ends_at)

    @cached_property
    def _perception(self) -> Perception:
        seconds = np.append(self.schema.seconds.sum(axis=0), self.schema.idle_seconds)
        seconds += self.schema.usual_seconds / 10
        hypotheses = Filter(
            self._order, self.timing, self.schema.goal_kinds, seconds / seconds.sum()
        )
        return Perception(self.schema, hypotheses, self.recognisers)

    def _forecast(
        self, situation: Callable[[], Situation], now: float, ends_at: float | None
    ) -> Forecast:
        return RolloutForecast(
            self.schema, now, ends_at, self._roll_later(situation, ends_at is not None)
        )

    def _belief(self, past: Past) -> Belief:
        perception = self._perception
        streams = {name: s for name, s in past.streams.items() if name in self.recognisers}
        done, belief = self._filtered or ({}, None)
        if (
            belief is None
            or done.keys() != streams.keys()
            or not all(streams[name].extends(done[name]) for name in done)
        ):
            done, belief = {}, perception.opening()
        new = {name: stream[len(done.get(name, ())) :] for name, stream in streams.items()}
        rows = (zip(s.times.tolist(), repeat(name), s.values) for name, s in new.items())
        for time, name, row in heapq.merge(*rows, key=itemgetter(0)):
            belief = perception.observe(belief, name, time, row)
        self._filtered = streams, belief
        return belief

    def _end_chances(self, end: PlanEnd, which: int) -> Floats:
        if not (isinstance(end, Observation) and self.recognisers):
            return super()._end_chances(end, which)
        seen = {
            name: np.atleast_2d(rows) for name, rows in end.rows.items() if name in self.recognisers
        }
        if not seen:
            raise InputError(f"An observation needs rows of {' or '.join(self.recognisers)}.")
        for name, rows in seen.items():
            self.schema.streams[name].check(name, Stream(np.zeros(len(rows)), rows))
        evidence = sum(self.recognisers[name].plan_end(which, rows) for name, rows in seen.items())
        return np.asarray(np.exp(evidence) * (self.schema.counts + 0.1))

    def _fit_order(self, events: Events) -> None:
        network = Network(self.schema)
        self.weights, self.corrections = fit_network(network, events, self.seed)
        self.prospects = Prospects.fit(network.items, events, self.seed)

    @cached_property
    def _order(self) -> Order:
        return LearnedOrder(Network(self.schema), self.weights, self.corrections, self.prospects)


class FilterTracker(Tracker):
    """Folds each row into the belief as it comes, at constant cost."""

    model: SemiMarkov

    def reset(self) -> None:
        super().reset()
        self._belief: Belief | None = None

    def add_row(self, name: str, time: float, row: Array) -> None:
        perception = self.model._perception
        self._belief = perception.observe(self._belief or perception.opening(), name, time, row)

    def forecast_from(self, past: Past, goal: str | None, ends_at: float | None) -> Forecast:
        if past.segments is not None or self._belief is None:
            return super().forecast_from(past, goal, ends_at)
        self.model.check(past, goal, ends_at)
        return self.model._forecast_from(self._belief, past.now, goal, ends_at)
