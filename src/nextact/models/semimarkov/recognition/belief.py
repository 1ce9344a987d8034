"""Turning rows, or recognised labels, into evidence for the filter, tick by tick."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.models.semimarkov.recognition.averages import Averages, averaged
from nextact.models.semimarkov.recognition.hypotheses import Filter, Hypotheses
from nextact.models.semimarkov.recognition.recogniser import Recogniser, under_way
from nextact.models.semimarkov.situation import Situation
from nextact.models.semimarkov.traces import MEMORY
from nextact.timeline import Past, Schema
from nextact.utils.arrays import Array, Floats

# Times are shares of a usual action's length, so that the unit of time does not matter.
TICK = 0.2
# A recogniser's mistakes last, so its rows count as one observation in this long. Recognised
# labels have had their flicker smoothed away already, so each stretch of them says more.
ROWS_LAST = 1.0
LABELS_LAST = 0.5
# The present is the filter's view pooled with the latest row's, so that a change is seen at once.
FORGETTING = 0.5
# A stream is missing once it is this many rows late.
LATE_ROWS = 4
MOST_TICKS_IN_A_GAP = 64


class Belief(NamedTuple):
    """All that is kept of the rows so far. It is never changed, so forecasts may hold on to it."""

    hypotheses: Hypotheses
    streams: Mapping[str, Averages]


@dataclass(frozen=True)
class Perception:
    schema: Schema
    filter: Filter
    recognisers: Mapping[str, Recogniser]

    def opening(self) -> Belief:
        return Belief(self.filter.opening(), {})

    def observe(self, belief: Belief, stream: str, time: float, row: Array) -> Belief:
        """Ticks before `time` are settled first, so rows of one moment may come in any order."""
        hypotheses = self._ticked(belief, time)
        averages = averaged(
            belief.streams.get(stream), time, row, self.recognisers[stream].smoothing
        )
        if not np.isfinite(averages.row).all():
            raise InputError(
                f"The row of {stream!r} at {time:g} s holds NaN or infinity. Leave it out."
            )
        return Belief(hypotheses, {**belief.streams, stream: averages})

    def situation(self, belief: Belief, now: float, goal: int | None) -> Situation:
        evidence = self._evidence(belief, now)
        goal_evidence = np.zeros(max(self.schema.goal_kinds, 1))
        for name, averages in sorted(belief.streams.items()):
            if (classifier := self.recognisers[name].goal) is not None:
                goal_evidence += classifier.evidence(averages.features())
        hypotheses = self._ticked(belief, now)
        hypotheses = self.filter.advance(
            hypotheses, max(now, hypotheses.time), evidence, FORGETTING * evidence.any()
        )
        return self.filter.situation(hypotheses, np.exp(goal_evidence), goal)

    def situation_of_recognised(self, past: Past, goal: int | None) -> Situation:
        """Each recognised label is right with the stated accuracy, and otherwise says nothing."""
        assert past.segments is not None
        idle = len(self.schema.actions)
        segments = past.segments.recent(MEMORY)
        actions = self.schema.encode(segments.actions.tolist())
        prior = self.filter.prior
        ticks = min(math.ceil(past.now / (TICK * self.schema.usual_seconds)) + 1, 20 * MEMORY)
        times = np.linspace(0, past.now, ticks + 1)[1:]
        share = min(times[0] / (LABELS_LAST * self.schema.usual_seconds), 1)
        hypotheses = self.filter.opening()
        for time, label in zip(times, under_way(segments, actions, times, idle), strict=True):
            evidence = np.zeros(idle + 1)
            if label >= 0:
                evidence[label] = math.log1p(
                    past.label_accuracy / (1 - past.label_accuracy) / prior[label]
                )
            hypotheses = self.filter.advance(
                hypotheses, time, evidence * (1 if time == past.now else share)
            )
        return self.filter.situation(hypotheses, np.ones(max(self.schema.goal_kinds, 1)), goal)

    def _ticked(self, belief: Belief, time: float) -> Hypotheses:
        """The hypotheses at the last tick before `time`."""
        fastest = max(self.schema.streams[name].rate for name in self.recognisers)
        tick = max(TICK * self.schema.usual_seconds, 1 / fastest)
        hypotheses = belief.hypotheses
        first, stop = round(hypotheses.time / tick) + 1, math.ceil(time / tick - 1e-6)
        for number in range(first, stop, max((stop - first) // MOST_TICKS_IN_A_GAP, 1)):
            share = min(tick / (ROWS_LAST * self.schema.usual_seconds), 1)
            hypotheses = self.filter.advance(
                hypotheses, number * tick, share * self._evidence(belief, number * tick)
            )
        return hypotheses

    def _evidence(self, belief: Belief, time: float) -> Floats:
        """The log-likelihood of each action and of idling, from the streams not missing."""
        evidence = np.zeros(len(self.schema.actions) + 1)
        for name, averages in sorted(belief.streams.items()):
            if time - averages.time <= LATE_ROWS / self.schema.streams[name].rate:
                evidence += self.recognisers[name].action.evidence(averages.features())
        return evidence
