"""A forecast whose futures are reweighted to agree with direct answers about the near future."""

from functools import cached_property
from typing import Any

import numpy as np

from nextact.models.semimarkov.context.model import Adjustment
from nextact.models.semimarkov.forecast import Present, SemiMarkovForecast
from nextact.models.semimarkov.recognition.estimator import NearFuture
from nextact.models.semimarkov.sampler import Sampler
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

SWEEPS = 8
# The most by which the next action's exact probabilities may differ from those of the futures.
SAMPLING_ERROR = 0.04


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
        self._plain = SemiMarkovForecast(schema, now, None, sampler, Adjustment())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.now, self.ends_at, self._sampler, self._near)

    def _goal_probabilities(self) -> Floats:
        # The rows have had their say on the goal, and reweighting would only add noise.
        if self.ends_at is None:
            return self._plain._goal_probabilities()
        return super()._goal_probabilities()

    @cached_property
    def _later(self) -> Sampler:
        return self._plain._later

    @cached_property
    def _pooled_next(self) -> Floats:
        """Whether there is one at all is left to the transitions, which know how episodes end."""
        exact = self._plain._next_probabilities
        which = self._near.direct.pooled(-1, exact[:-1] / exact[:-1].sum())
        return np.append(which * (1 - exact[-1]), exact[-1])

    @cached_property
    def _present(self) -> Present:
        present, (horizons, direct, pooled) = self._plain._present, self._near
        futures, idle = self._plain.sample(horizons[-1], 0), len(self.schema.actions)
        margins = [(self._sampler.first.sampled.actions[0], self._pooled_next)]
        for target, seconds in reversed(list(enumerate(horizons))):
            running = (
                (futures.starts <= seconds) & (futures.ends > seconds) & (futures.actions >= 0)
            )
            action = futures.first(running[:, ::-1], futures.actions[:, ::-1], idle)
            wanted = pooled[target]
            if target:
                expected = np.bincount(action, present.weights, idle + 1).astype(float)
                wanted = direct.pooled(target, expected)
            margins.append((action, wanted))
        return present._replace(weights=_raked(present.weights, margins))

    def _next_given_wait(self) -> Floats:
        first, wanted = self._sampler.first.sampled.actions[0], self._pooled_next
        found = np.bincount(first, self._present.weights, len(wanted))
        return np.asarray(np.clip(wanted, found - SAMPLING_ERROR, found + SAMPLING_ERROR))


def _raked(weights: Floats, margins: list[tuple[Ints, Floats]]) -> Floats:
    """`weights` that give the samples' classes their wanted shares, by proportional fitting."""
    # Classes with a sample or two are moved only part of the way, so that none takes over.
    slack = 0.5 / len(weights)
    for _ in range(SWEEPS):
        for classes, wanted in margins:
            found = np.bincount(classes, weights, len(wanted))
            weights = weights * ((wanted + slack) / (found + slack))[classes]
    return np.asarray(weights / weights.sum())
