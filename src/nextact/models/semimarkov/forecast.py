"""Sampled steps seen from one moment: what is left of the running actions, then those steps."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts import Futures, NextActionForecast, Probabilities, SampledForecast, Time
from nextact.forecasts.forecast import check_seconds
from nextact.forecasts.sampled import nearness
from nextact.models.semimarkov.durations.log_time import TINY
from nextact.models.semimarkov.sampler import (
    EPISODE_BLOCK,
    LONGEST_TO_FINISH,
    PRESENT_BLOCK,
    SampledSteps,
    Sampler,
)
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

# A future counts as ending at a known time if it ends within about this share of the time left.
ENDING_TOLERANCE = 0.3
# How far a question with no horizon looks, where the end is too far off to sample.
STEPS_WITHOUT_HORIZON = 100


class _Present(NamedTuple):
    """For each sample: the segments already begun, (segments, samples), and the next start."""

    actions: Ints
    starts: Floats
    ends: Floats
    wait: Floats
    weights: Floats


class SemiMarkovForecast(SampledForecast):
    """Answers from a sampler's futures, and more exactly where rare actions need it.

    Like the sampler, it keeps only values that never change, so threads may share it.
    """

    def __init__(self, schema: Schema, now: float, ends_at: float | None, sampler: Sampler) -> None:
        super().__init__(schema, now, None, ends_at=ends_at)
        self._sampler, self._state = sampler, sampler.state
        self._futures_by_depth: dict[int, Futures] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves behind what was computed for earlier questions."""
        return type(self), (self.schema, self.now, self.ends_at, self._sampler)

    def next_action(self) -> NextActionForecast:
        sampled = super().next_action()
        exact = self._next_probabilities
        over = exact[-1] if self.ends_at is None else sampled.action.over
        action = Probabilities(self.schema.actions, exact[:-1] / exact[:-1].sum(), over=over)
        return sampled._replace(action=action)

    def starting_at(self, seconds: float) -> Probabilities:
        if self.ends_at is not None:
            return super().starting_at(seconds)
        # The few samples with many steps in this time are not worth waiting for.
        sampled, depth = self._steps_until(check_seconds(seconds), but_for=0.1)
        actions, starts = sampled.actions[: depth + 1], sampled.starts[: depth + 1]
        starts = np.where(actions < self._sampler.boundary, self._present.wait + starts, np.inf)
        weights = self._present.weights * nearness(starts, seconds)
        total = weights.sum()
        if not total:
            return Probabilities(self.schema.actions, self.next_action().action.array)
        steps = np.array([self._next_probabilities, *sampled.marginals[1 : depth + 1]])
        steps = steps[:, :-1] + TINY
        smooth = weights.sum(axis=1) / steps.sum(axis=1) @ steps / total
        counted = np.bincount(actions.ravel(), weights.ravel(), len(smooth))[: len(smooth)] / total
        # Counts know which action suits this very moment, but are coarse in a large vocabulary.
        effective = total**2 / np.square(weights).sum()
        trust = effective**2 / (effective**2 + len(smooth) ** 2)
        return Probabilities(self.schema.actions, trust * counted + (1 - trust) * smooth)

    def occurs(self, within: float = math.inf) -> Probabilities:
        state = self._state
        # The direct answer knows nothing of a horizon, or of a goal or end that was given.
        plain = within == math.inf and self.ends_at is None and not state.goal_is_given
        levels = self._sampler.transitions.occurrence(state.histories) if plain else None
        if levels is None:
            return super().occurs(within)
        goes_on = 1 - self._next_probabilities[-1]
        actions, *parts = (np.minimum(level @ state.weights, goes_on) for level in levels)
        by_part = dict(zip(self.schema.actions.parts, parts, strict=True))
        return Probabilities(self.schema.actions, actions, over=1, regroup=by_part.__getitem__)

    def final_action(self) -> Probabilities:
        self._check_it_ends()
        return super().final_action()

    def remaining(self) -> Time:
        self._check_it_ends()
        return super().remaining()

    def sample(self, seconds: float, steps: int) -> Futures:
        if self.ends_at is not None:
            return self._futures_to_known_end
        if seconds == math.inf and not self._sampler.can_end:
            seconds, steps = 0, max(steps, STEPS_WITHOUT_HORIZON)
        sampled, depth = self._steps_until(seconds, at_least=steps)
        if depth not in self._futures_by_depth:
            actions = sampled.actions[: depth + 1]
            starts = self._present.wait + sampled.starts[: depth + 1]
            over = np.where(actions == self._sampler.boundary, starts, np.inf).min(axis=0)
            futures = self._futures(actions[:-1], starts[:-1], sampled.durations[:depth], over)
            if depth >= limits.STEPS.most and np.isinf(over).mean() > 0.1:
                futures = replace(futures, reach=float(np.median(starts[-1, np.isinf(over)])))
            self._futures_by_depth[depth] = futures
        return self._futures_by_depth[depth]

    def _check_it_ends(self) -> None:
        if self.ends_at is None and not self._sampler.can_end:
            raise UnanswerableError(
                f"This model saw less than one ending in {LONGEST_TO_FINISH} actions, so it "
                "cannot say how an episode ends. Give ends_at, or fit on shorter, whole episodes."
            )

    def _goal_probabilities(self) -> Floats:
        prior = self._state.goals @ self._state.weights
        weighted = self._present if self.ends_at is None else self._futures_to_known_end
        named = _reweighted(prior, self._sampler.goal, weighted.weights)[: len(self.schema.goals)]
        return np.asarray(named / named.sum())

    def _steps_until(
        self, seconds: float, *, but_for: float = 0.0, at_least: int = 0
    ) -> tuple[SampledSteps, int]:
        """The steps, and how many of them cover `seconds` in all samples `but_for` a share."""
        sampler, wait = self._sampler, self._present.wait
        sampled = sampler.steps(at_least)
        while True:
            due = (wait + sampled.starts <= seconds) & (sampled.actions < sampler.boundary)
            depth = int((due.sum(axis=1) > but_for * len(wait)).sum())
            if depth < len(due) or sampled.finished(sampler.boundary):
                return sampled, min(max(depth, at_least), len(sampled.durations))
            sampled = sampler.steps(depth)

    @cached_property
    def _present(self) -> _Present:
        sampler, state = self._sampler, self._state
        particle, samples = sampler.particle, sampler.samples
        start, end = state.start[particle] - self.now, state.end[particle] - self.now
        uniforms = sampler.uniforms(PRESENT_BLOCK)
        end, wait, likelihood = sampler.latest_timing.given_wait(start, end, uniforms)
        # The particles' own weights already allow for their waits.
        scale = np.bincount(particle) / np.bincount(particle, likelihood).clip(TINY)
        actions = state.latest["action"][particle]
        if concurrent := len(state.concurrent_starts):
            starts = np.repeat(state.concurrent_starts - self.now, samples)
            rows = [sampler.uniforms(PRESENT_BLOCK + n)[4] for n in range(concurrent)]
            ends = sampler.concurrent_durations.draw_remaining(-starts, np.concatenate(rows))[0]
            actions = np.append(state.concurrent["action"].repeat(samples), actions)
            start, end = np.append(starts, start), np.append(ends, end)
        actions = np.where(actions < sampler.boundary, actions, -1)
        weights, shape = likelihood * scale[particle] / samples, (concurrent + 1, samples)
        return _Present(
            actions.reshape(shape), start.reshape(shape), end.reshape(shape), wait, weights
        )

    @cached_property
    def _next_probabilities(self) -> Floats:
        """The exact distribution of the first step, given how long the wait for it has been."""
        state, sampled = self._state, self._sampler.steps()
        exact = sampled.marginals[0]
        if len(state.weights) == 1:
            start, end = (np.repeat(t - self.now, len(exact)) for t in (state.start, state.end))
            timing = self._sampler.latest_timing_by_next_action
            exact = exact * timing.given_wait(start, end, np.full((3, len(exact)), 0.5))[2]
        if self.ends_at is not None:
            ratio = self._futures_to_known_end.weights / self._present.weights
            exact = _reweighted(exact, sampled.actions[0], ratio)
        return np.asarray(exact / exact.sum())

    @cached_property
    def _futures_to_known_end(self) -> Futures:
        """Cut each endless sample where it could well end on time, and stretch it to fit."""
        assert self.ends_at is not None
        sampler, present = self._sampler, self._present
        left = max(self.ends_at - self.now, 1e-9)
        sampled, depth = self._steps_until(left * (1 + 1.5 * ENDING_TOLERANCE), but_for=0.1)
        starts = present.wait + sampled.starts[: depth + 1]
        miss = np.log(np.maximum(starts, TINY) / left) / ENDING_TOLERANCE
        # The kernel is Student's t with 5 degrees of freedom.
        below = (sampled.endings[: depth + 1] / (1 + miss**2 / 5) ** 3).cumsum(axis=0)
        steps = (below < sampler.uniforms(EPISODE_BLOCK)[2] * below[-1]).sum(axis=0)
        stretch = left / np.maximum(starts[steps, np.arange(len(steps))], left * 1e-9)
        kept = np.arange(depth)[:, None] < steps
        actions = np.where(kept, sampled.actions[:depth], sampler.boundary)
        over = np.full(len(steps), left)
        futures = self._futures(actions, starts[:-1], sampled.durations[:depth], over)
        weights = present.weights * (below[-1] + TINY)
        starts = np.where(futures.starts > 0, futures.starts * stretch[:, None], futures.starts)
        ends = np.where(futures.ends > 0, futures.ends * stretch[:, None], futures.ends)
        ends = np.where(np.isinf(starts), np.inf, np.minimum(ends, left))
        return Futures(futures.actions, starts, ends, weights / weights.sum(), over)

    def _futures(self, actions: Ints, starts: Floats, durations: Floats, over: Floats) -> Futures:
        """The segments already begun, followed by these steps."""
        present = self._present
        real = actions < self._sampler.boundary
        starts = np.where(real, starts, np.inf)
        ends = np.vstack([present.ends, starts + durations])
        return Futures(
            np.vstack([present.actions, np.where(real, actions, -1)]).T,
            np.vstack([present.starts, starts]).T,
            ends.T,
            present.weights,
            np.maximum(over, np.where(np.isinf(ends), 0, ends).max(axis=0)),
        )


def _reweighted(prior: Floats, drawn: Ints, weights: Floats) -> Floats:
    """Scale each outcome's prior by the mean weight of its samples, or of all if it has few."""
    totals = np.bincount(drawn, weights, len(prior)) + 2 * weights.mean()
    posterior: Floats = prior * totals / (np.bincount(drawn, minlength=len(prior)) + 2)
    return np.asarray(posterior / posterior.sum())
