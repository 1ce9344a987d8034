"""Reading rows with the classifiers that model files of version 0.1 hold. None is fitted so."""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.recognition.classifier import Classifier
from nextact.models.semimarkov.recognition.estimator import Estimate
from nextact.models.semimarkov.recognition.particle_filter import ParticleFilter, Particles
from nextact.models.semimarkov.recognition.recogniser import observed_rows
from nextact.timeline import Schema, Stream
from nextact.utils.arrays import Array, Floats
from nextact.utils.storable import storable

# These are fixed by what the stored classifiers were fitted on and used with.
TIME_CONSTANTS = np.array([[0.4], [1.7], [17], [1], [5]], dtype=np.float32)
UPDATE_INTERVAL, FORGETTING, LATE_ROWS, MOST_UPDATES_IN_A_GAP = 0.2, 0.5, 4, 64


class MovingAverages(NamedTuple):
    """A stream's history in a fixed size: exponential moving averages of its rows and their change.

    It holds the latest `row`, its `time`, and the `means` up to it, one for each time constant.
    """

    time: float
    row: Floats
    means: Floats

    def features(self) -> Floats:
        """A classifier's input. The row less its slower means cancels what is constant."""
        features = self.means.copy()
        np.subtract(self.row, self.means[1:3], out=features[1:3])
        return features.ravel()


def updated_averages(
    old: MovingAverages | None, time: float, row: Array, smoothing: float
) -> MovingAverages:
    """The averages after one more `row`; `old` is None before the first."""
    row = row.astype(np.float32)
    means = np.zeros((len(TIME_CONSTANTS), len(row)), dtype=np.float32)
    means[:3] = row
    if old is not None:
        means[3:] = np.abs(row - old.row)
        means += np.exp((old.time - time) / smoothing / TIME_CONSTANTS) * (old.means - means)
    return MovingAverages(time, row, means)


def moving_averages(stream: Stream, smoothing: float) -> Iterator[MovingAverages]:
    """The averages after each row of `stream`."""
    averages = None
    for time, row in zip(stream.times.tolist(), stream.values, strict=True):
        averages = updated_averages(averages, time, row, smoothing)
        yield averages


@storable("Recogniser")
@dataclass(frozen=True, eq=False)
class PlainRecogniser:
    """The classifiers of one stream.

    Attributes:
        smoothing: The unit of its moving averages' time constants, in seconds.
        action: Tells the action under way. Its last class is idling.
        goal: Tells the goal, if there are goals.
        plan_ends: Tell the action that starts, and the one that ends, amid a few rows.
    """

    smoothing: float
    action: Classifier
    goal: Classifier | None
    plan_ends: tuple[Classifier, ...] = ()

    @property
    def window(self) -> float:
        """The seconds after which a row has faded from even the slowest average."""
        return 3 * float(TIME_CONSTANTS.max()) * self.smoothing

    def action_evidence(self, stream: Stream, now: float) -> Floats | None:
        """The evidence for each action from the `window` before `now`; None if it has no rows."""
        recent = stream[int(stream.times.searchsorted(now - self.window)) :]
        latest = deque(moving_averages(recent, self.smoothing), maxlen=1)
        return self.action.evidence(latest[0].features()) if latest else None


class ParticleBelief(NamedTuple):
    """All that is kept of the rows so far. It is never changed, so it can be shared."""

    particles: Particles
    streams: Mapping[str, MovingAverages]


@dataclass(frozen=True)
class ParticleEstimator:
    """Runs the particle `filter` at regular intervals, on evidence from the `recognisers`."""

    schema: Schema
    filter: ParticleFilter
    recognisers: Mapping[str, PlainRecogniser]

    def initial(self) -> ParticleBelief:
        """The belief before any row."""
        return ParticleBelief(self.filter.initial(), {})

    def observe(self, belief: ParticleBelief, streams: Mapping[str, Stream]) -> ParticleBelief:
        """The belief after the further rows of these `streams`."""
        for name, stream in streams.items():
            observed_rows(repr(name), stream)
        rows = (zip(s.times.tolist(), repeat(name), s.values) for name, s in streams.items())
        for time, name, row in heapq.merge(*rows, key=itemgetter(0)):
            smoothing = self.recognisers[name].smoothing
            averages = updated_averages(belief.streams.get(name), time, row, smoothing)
            belief = ParticleBelief(
                self._particles_before(belief, time), {**belief.streams, name: averages}
            )
        return belief

    def estimate(self, belief: ParticleBelief, now: float) -> Estimate:
        """Where the episode stands at `now`."""
        evidence = self._evidence(belief, now)
        goal_evidence = np.zeros(max(self.schema.goal_kinds, 1))
        for name, averages in sorted(belief.streams.items()):
            if (classifier := self.recognisers[name].goal) is not None:
                goal_evidence += classifier.evidence(averages.features())
        particles = self._particles_before(belief, now)
        now = max(now, particles.time)
        particles = self.filter.advance(particles, now, evidence, FORGETTING * evidence.any())
        return Estimate(particles.hypotheses, goal_evidence)

    def _particles_before(self, belief: ParticleBelief, time: float) -> Particles:
        """The particles at the last update before `time`."""
        fastest = max(self.schema.streams[name].rate for name in self.recognisers)
        interval = max(UPDATE_INTERVAL * self.schema.usual_seconds, 1 / fastest)
        particles = belief.particles
        first, stop = round(particles.time / interval) + 1, math.ceil(time / interval - 1e-6)
        tempering = min(interval / self.schema.usual_seconds, 1)
        for number in range(first, stop, max((stop - first) // MOST_UPDATES_IN_A_GAP, 1)):
            evidence = tempering * self._evidence(belief, number * interval)
            particles = self.filter.advance(particles, number * interval, evidence)
        return particles

    def _evidence(self, belief: ParticleBelief, time: float) -> Floats:
        """The log-likelihood of each action and of idling, from the streams not missing."""
        evidence = np.zeros(len(self.schema.actions) + 1)
        for name, averages in sorted(belief.streams.items()):
            if time - averages.time <= LATE_ROWS / self.schema.streams[name].rate:
                evidence += self.recognisers[name].action.evidence(averages.features())
        return evidence
