"""A particle filter over histories, under the transitions and timing that forecast the future."""

from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.draws import thinned
from nextact.models.semimarkov.durations.log_time import TINY, TimeDistribution
from nextact.models.semimarkov.durations.timing import GAP, TimingModel
from nextact.models.semimarkov.recognition.hypotheses import (
    UNIFORM_SHARE,
    Hypotheses,
    latest_covariates,
)
from nextact.models.semimarkov.transitions.base import MEMORY, TransitionModel
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

# About this many are kept.
PARTICLES = 400
# Multiples of two irrational numbers stand in for uniform draws, so the filter always repeats.
QUASI_RANDOM = np.array([0.6180339887498949, 2**0.5])


class Particles(NamedTuple):
    """Ways that the episode may have gone up to `time`, one a column. They are never changed.

    Attributes:
        updates: How many times the filter has advanced.
        weights: Each particle's probability.
        histories: Its actions, latest first.
        following: The probability of each action being next, and of the end.
        timings: The location and spread of the latest action's duration, those of the gap after
            it, and the probability of such a gap.
        start: When that action began.
        end: When it ended, or NaN while it runs.
    """

    time: float
    updates: int
    weights: Floats
    histories: Ints
    following: Floats
    timings: Floats
    start: Floats
    end: Floats

    @property
    def hypotheses(self) -> Hypotheses:
        """All that a forecast needs of them."""
        return Hypotheses(self.histories, self.weights, self.start, self.end)


class ParticleFilter:
    """Moves `Particles` through time, and weighs them by evidence of the action under way.

    `prior` is the share of the training time that each action, and idling, fills.
    """

    def __init__(self, schema: Schema, transitions: TransitionModel, timing: TimingModel) -> None:
        self.transitions, self.timing = transitions, timing
        seconds = np.append(schema.seconds.sum(axis=0), schema.idle_seconds)
        seconds += schema.usual_seconds / 10
        self.prior = seconds / seconds.sum()
        self._empty_history = np.array([[timing.boundary], [timing.boundary + 1]])
        self._usual_paces = timing.usual_paces

    def initial(self) -> Particles:
        """At time zero nothing has begun, or the first action has."""
        histories = self._empty_history
        following, timings = self._predictions(histories)
        before = Particles(0.0, 0, np.ones(1), histories, following, timings, *np.zeros((2, 1)))
        waits, no_evidence = timings[4], np.zeros(len(self.prior))
        return self._branch(before, 0.0, waits + TINY, np.zeros(1), 1 - waits, no_evidence)

    def advance(
        self, before: Particles, time: float, evidence: Floats, forgetting: float = 0.0
    ) -> Particles:
        """Move on to `time`. `evidence` is the log-likelihood of each action and of idling.

        `forgetting`, from 0 to 1, first draws the probability of each of those back to its prior.
        """
        running = np.isnan(before.end)
        moments = np.array([[before.time], [time]])
        location, spread, gap_location, gap_spread, has_gap = before.timings
        duration = TimeDistribution(location, spread, self.timing.duration.noises[0].shape)
        gap = TimeDistribution(gap_location, gap_spread, self.timing.gap.noises[0].shape)
        survival = np.where(
            running,
            duration.survival(moments - before.start),
            gap.survival(moments - np.where(running, 0, before.end)),
        )
        leaves = before.weights * np.clip(1 - survival[1] / survival[0], 1e-6, 0.999)
        # Once the last action is over, the episode idles for good.
        goes_on = 1 - before.following[-1]
        starts = leaves * goes_on * np.where(running, 1 - has_gap, 1)
        pauses = (leaves - starts) * running
        stays = before.weights - starts - pauses
        return self._branch(before, time, stays, pauses, starts, evidence, forgetting)

    def _branch(
        self,
        before: Particles,
        time: float,
        stays: Floats,
        pauses: Floats,
        starts: Floats,
        evidence: Floats,
        forgetting: float = 0.0,
    ) -> Particles:
        """Each particle stays or pauses, and each action begins, after one of them."""
        count, idle = len(stays), self.timing.boundary
        updates = before.updates + 1
        offset, parent_uniform = (updates - 0.5) * QUASI_RANDOM % 1
        onward = before.following[:-1] / before.following[:-1].sum(axis=0)
        births = ((1 - UNIFORM_SHARE) * onward + UNIFORM_SHARE / idle) * starts
        weights = np.concatenate([stays, pauses, births.sum(axis=1)])
        under_way = np.where(np.isnan(before.end), before.histories[0], idle)
        states = np.concatenate([under_way, np.full(count, idle), np.arange(idle)])
        expected = np.bincount(states, weights, idle + 1) + TINY
        boost = evidence + forgetting * np.log(self.prior / expected)
        kept, weights = thinned(weights * np.exp(boost - boost.max())[states], PARTICLES, offset)

        born = kept >= 2 * count
        actions = kept[born] - 2 * count
        below = births[actions].cumsum(axis=1)
        parents = kept % count
        parents[born] = (below < parent_uniform * below[:, -1:]).sum(axis=1)
        histories, following = before.histories[:, parents], before.following[:, parents]
        timings, start, end = before.timings[:, parents], before.start[parents], before.end[parents]
        middle = (before.time + time) / 2
        end[kept >= count] = middle
        if len(actions):
            if len(histories) < MEMORY and (histories[-1, born] <= idle).any():
                histories = np.vstack([histories, np.full(len(kept), idle + 1)])
            histories[:, born] = np.vstack([actions, histories[:-1, born]])
            following[:, born], timings[:, born] = self._predictions(histories[:, born])
            start[born], end[born] = middle, np.nan
        return Particles(time, updates, weights, histories, following, timings, start, end)

    def _predictions(self, histories: Ints) -> tuple[Floats, Floats]:
        """The `following` and `timings` of new particles."""
        latest = latest_covariates(histories, self.transitions, self.timing)
        timing = self.timing.step_timing(latest, self._usual_paces)
        timings = np.array([*timing.duration[:2], *timing.gap[:2], timing.relations[GAP]])
        return self.transitions.next_action(histories, latest["goal"]).astype(float), timings
