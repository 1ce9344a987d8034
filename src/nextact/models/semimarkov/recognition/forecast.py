"""A forecast whose futures are reweighted to agree with direct answers about the near future."""

from functools import cached_property
from typing import Any

import numpy as np

from nextact.models.semimarkov.context.model import Adjustment
from nextact.models.semimarkov.durations.log_time import TINY
from nextact.models.semimarkov.forecast import Present, SemiMarkovForecast
from nextact.models.semimarkov.recognition.estimator import NearFuture
from nextact.models.semimarkov.sampler import Sampler
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

SWEEPS = 8
# Validation weighs the direct answers against the filter's chain, and the sampled futures know more
# than that. So they give way only this share as far as the chain does.
TRUST = 0.6
FIRST_TRUST = 0.7
# The most by which an exact answer may differ from that of the futures.
SAMPLING_ERROR = 0.08


class PooledForecast(SemiMarkovForecast):
    """A forecast from rows. Every answer comes from the same reweighted futures, so they agree.

    Attributes:
        near: (horizons, actions + 1): the probability of each action being under way, and of none,
            at the horizons of the model's `held_out`. It rests on no samples.
    """

    def __init__(
        self, schema: Schema, now: float, ends_at: float | None, sampler: Sampler, near: NearFuture
    ) -> None:
        super().__init__(schema, now, ends_at, sampler, Adjustment())
        self._near, self.near = near, near.pooled
        self._trust = TRUST * near.direct.forgetting[:-1]
        # So soon the chain knows as much as they do, and has no sampling noise.
        self._trust[:2] = FIRST_TRUST
        self._plain = SemiMarkovForecast(schema, now, None, sampler, Adjustment())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.now, self.ends_at, self._sampler, self._near)

    def _goal_probabilities(self) -> Floats:
        # The rows have had their say on the goal, and reweighting would only add noise.
        if self.ends_at is None:
            return self._plain._goal_probabilities()
        return super()._goal_probabilities()

    def _occupancy(self, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        """Within the horizons, what reweighting missed is made up, as far as sampling explains."""
        probabilities, idle, over = super()._occupancy(offsets)
        horizons = self._near.horizons
        count = int(offsets.searchsorted(horizons[-1], side="right"))
        if self.ends_at is not None or not count:
            return probabilities, idle, over
        between = np.array([np.interp(offsets[:count], horizons, x) for x in np.eye(len(horizons))])
        trust, found = between * self._trust[:, None], probabilities[:count]
        plain, plain_idle, _ = self._plain._occupancy(offsets[:count])
        news = between.T @ self._near.direct.news[:, :-1].T
        plain = _tilted(np.column_stack([plain, plain_idle]), news)[:, :-1]
        wanted = trust.T @ self.near[:, :-1] + (1 - trust.sum(axis=0))[:, None] * plain
        # It leaves the end alone, and adds no action that no future has.
        room = found.sum(axis=1) + idle[:count]
        wanted *= np.minimum(room / (wanted.sum(axis=1) + TINY), 1)[:, None]
        change = (found > 0) * (wanted - found).clip(-SAMPLING_ERROR, SAMPLING_ERROR)
        found += change
        idle[:count] = (idle[:count] - change.sum(axis=1)).clip(0)
        return probabilities, idle, over

    @cached_property
    def _later(self) -> Sampler:
        return self._plain._later

    @cached_property
    def _pooled_next(self) -> Floats:
        """Whether there is one at all is left to the transitions, which know how episodes end."""
        exact, direct = self._plain._next_probabilities, self._near.direct
        which = exact[:-1] / exact[:-1].sum()
        # Only halfway, as the transitions know more than the chain that validation had.
        which = np.sqrt(_tilted(which, direct.news[:-1, -1]) * direct.pooled(-1, which))
        which /= which.sum()
        return np.append(which * (1 - exact[-1]), exact[-1])

    @cached_property
    def _present(self) -> Present:
        present, horizons = self._plain._present, self._near.horizons
        futures, idle = self._plain._near_futures(horizons[-1]), len(self.schema.actions)
        margins = [(self._sampler.first.sampled.actions[0], self._pooled_next)]
        for target, seconds in reversed(list(enumerate(horizons))):
            running = (
                (futures.starts <= seconds) & (futures.ends > seconds) & (futures.actions >= 0)
            )
            action = futures.first(running[:, ::-1], futures.actions[:, ::-1], idle)
            sampled = np.bincount(action, present.weights, idle + 1).astype(float)
            sampled = _tilted(sampled, self._near.direct.news[:, target])
            trust = self._trust[target]
            wanted = trust * self.near[target] + (1 - trust) * sampled
            margins.append((action, wanted))
        return present._replace(weights=_raked(present.weights, margins))

    def _next_given_wait(self) -> Floats:
        first, wanted = self._sampler.first.sampled.actions[0], self._pooled_next
        found = np.bincount(first, self._present.weights, len(wanted))
        return np.asarray(np.clip(wanted, found - SAMPLING_ERROR, found + SAMPLING_ERROR))


def _tilted(shares: Floats, evidence: Floats) -> Floats:
    """`shares` in the light of `evidence`, with the same sums along the last axis."""
    tilted = shares * np.exp(evidence)
    totals, before = (each.sum(axis=-1, keepdims=True) for each in (tilted, shares))
    return np.asarray(tilted * before / (totals + TINY))


def _raked(weights: Floats, margins: list[tuple[Ints, Floats]]) -> Floats:
    """`weights` that give the samples' classes their wanted shares, by proportional fitting."""
    # Classes with a sample or two are moved only part of the way, so that none takes over.
    slack = 1 / len(weights)
    margins = [(classes.astype(np.intp), wanted + slack) for classes, wanted in margins]
    for classes, wanted in margins * SWEEPS:
        found = np.bincount(classes, weights, len(wanted))
        weights = weights * (wanted / (found + slack)).take(classes)
    return np.asarray(weights / weights.sum())
