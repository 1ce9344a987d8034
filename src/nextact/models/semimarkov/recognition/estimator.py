"""Turning rows, or recognised labels, into evidence for the particle filter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.models.semimarkov.recognition.particle_filter import ParticleFilter, Particles
from nextact.models.semimarkov.recognition.recogniser import (
    MovingAverages,
    Recogniser,
    labels_of_rows,
    updated_averages,
)
from nextact.models.semimarkov.state import HistoryState
from nextact.models.semimarkov.transitions.base import MEMORY
from nextact.timeline import Past, Schema
from nextact.utils.arrays import Array, Floats

# Times are shares of a usual action's length, so that the unit of time does not matter.
UPDATE_INTERVAL = 0.2
# A recogniser's mistakes last, so its rows count as one observation in this long. Recognised
# labels have had their flicker smoothed away already, so each stretch of them says more.
ROW_CORRELATION_TIME = 1.0
LABEL_CORRELATION_TIME = 0.5
# The present is the filter's view pooled with the latest row's, so that a change is seen at once.
FORGETTING = 0.5
# A stream is missing once it is this many rows late.
LATE_ROWS = 4
# A long silence is crossed in about this many longer strides.
MOST_UPDATES_IN_A_GAP = 64


class Belief(NamedTuple):
    """All that is kept of the rows so far. It is never changed, so it can be shared."""

    particles: Particles
    streams: Mapping[str, MovingAverages]


@dataclass(frozen=True)
class StateEstimator:
    """Runs the particle `filter` at regular intervals, on evidence from the `recognisers`."""

    schema: Schema
    filter: ParticleFilter
    recognisers: Mapping[str, Recogniser]

    def initial(self) -> Belief:
        """The belief before any row."""
        return Belief(self.filter.initial(), {})

    def observe(self, belief: Belief, stream: str, time: float, row: Array) -> Belief:
        """The belief after one more row. Rows of one moment may come in any order."""
        particles = self._particles_before(belief, time)
        smoothing = self.recognisers[stream].smoothing
        averages = updated_averages(belief.streams.get(stream), time, row, smoothing)
        if not np.isfinite(averages.row).all():
            raise InputError(
                f"The row of {stream!r} at {time:g} s holds NaN or infinity. Leave it out."
            )
        return Belief(particles, {**belief.streams, stream: averages})

    def state(self, belief: Belief, now: float, goal: int | None) -> HistoryState:
        """The state at `now`, given the number of the `goal` if that is known."""
        evidence = self._evidence(belief, now)
        goal_evidence = np.zeros(max(self.schema.goal_kinds, 1))
        for name, averages in sorted(belief.streams.items()):
            if (classifier := self.recognisers[name].goal) is not None:
                goal_evidence += classifier.evidence(averages.features())
        particles = self._particles_before(belief, now)
        now = max(now, particles.time)
        particles = self.filter.advance(particles, now, evidence, FORGETTING * evidence.any())
        return self.filter.state(particles, goal_evidence, goal)

    def state_of_recognised(self, past: Past, goal: int | None) -> HistoryState:
        """Each recognised label is right with the stated accuracy, and otherwise says nothing."""
        assert past.segments is not None
        idle = len(self.schema.actions)
        segments = past.segments.recent(MEMORY)
        actions = self.schema.encode(segments.actions.tolist())
        usual, odds = self.schema.usual_seconds, past.label_accuracy / (1 - past.label_accuracy)
        updates = min(math.ceil(past.now / (UPDATE_INTERVAL * usual)) + 1, 20 * MEMORY)
        times = np.linspace(0, past.now, updates + 1)[1:]
        tempering = min(times[0] / (LABEL_CORRELATION_TIME * usual), 1)
        particles = self.filter.initial()
        for time, label in zip(times, labels_of_rows(segments, actions, times, idle), strict=True):
            evidence = np.zeros(idle + 1)
            if label >= 0:
                evidence[label] = math.log1p(odds / self.filter.prior[label])
            evidence *= 1 if time == past.now else tempering
            particles = self.filter.advance(particles, time, evidence)
        return self.filter.state(particles, np.zeros(1), goal)

    def _particles_before(self, belief: Belief, time: float) -> Particles:
        """The particles at the last update before `time`."""
        fastest = max(self.schema.streams[name].rate for name in self.recognisers)
        interval = max(UPDATE_INTERVAL * self.schema.usual_seconds, 1 / fastest)
        particles = belief.particles
        first, stop = round(particles.time / interval) + 1, math.ceil(time / interval - 1e-6)
        tempering = min(interval / (ROW_CORRELATION_TIME * self.schema.usual_seconds), 1)
        for number in range(first, stop, max((stop - first) // MOST_UPDATES_IN_A_GAP, 1)):
            evidence = tempering * self._evidence(belief, number * interval)
            particles = self.filter.advance(particles, number * interval, evidence)
        return particles

    def _evidence(self, belief: Belief, time: float) -> Floats:
        """The log-likelihood of each action and of idling, from the streams not missing."""
        evidence = np.zeros(len(self.schema.actions) + 1)
        for name, averages in sorted(belief.streams.items()):
            if time - averages.time <= LATE_ROWS / self.schema.streams[name].rate:
                evidence += self.recognisers[name].action.evidence(averages.features())
        return evidence
