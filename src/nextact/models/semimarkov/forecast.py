"""A rollout seen from one moment: what is left of the running action, then the sampled steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts import Futures, NextActionForecast, Probabilities, SampledForecast, Time
from nextact.forecasts.forecast import check_seconds
from nextact.forecasts.sampled import nearness
from nextact.models.semimarkov.log_time import TINY
from nextact.models.semimarkov.rollout import LONGEST_TO_FINISH, Rollout
from nextact.models.semimarkov.timing import Clocks
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

# A future counts as ending at a known time if it ends within about this share of the time left.
ENDING_TOLERANCE = 0.3
# How far a question with no horizon looks, where the end is too far off to sample.
STEPS_WITHOUT_HORIZON = 100


class Present(NamedTuple):
    """For each sample: the segments already begun, (segments, samples), and the next start."""

    actions: Ints
    starts: Floats
    ends: Floats
    wait: Floats
    weights: Floats


class RolloutForecast(SampledForecast):
    """Shares the sampled views, and refines those that need exact chances of rare actions."""

    def __init__(
        self, schema: Schema, now: float, ends_at: float | None, roll: Callable[[], Rollout]
    ) -> None:
        super().__init__(schema, now, None, ends_at=ends_at)
        self._roll = roll
        self._drawn: dict[int, Futures] = {}

    def next_action(self) -> NextActionForecast:
        sampled = super().next_action()
        chances = self._next_chances
        over = chances[-1] if self.ends_at is None else sampled.action.over
        action = Probabilities(self.schema.actions, chances[:-1] / chances[:-1].sum(), over=over)
        return sampled._replace(action=action)

    def starting_at(self, seconds: float) -> Probabilities:
        if self.ends_at is not None:
            return super().starting_at(seconds)
        rollout, present = self._rollout, self._present
        # The few samples with many steps in this time are not worth waiting for.
        depth = self._depth(check_seconds(seconds), share=0.1) + 1
        actions = rollout.actions[:depth]
        starts = np.where(actions < rollout.boundary, present.wait + rollout.starts[:depth], np.inf)
        weights = present.weights * nearness(starts, seconds)
        total = weights.sum()
        if not total:
            return Probabilities(self.schema.actions, self.next_action().action.array)
        steps = np.array([self._next_chances, *rollout.chances[1:depth]])[:, :-1] + TINY
        smooth = weights.sum(axis=1) / steps.sum(axis=1) @ steps / total
        counted = np.bincount(actions.ravel(), weights.ravel(), len(smooth))[: len(smooth)] / total
        # Counts know which action suits this very moment, but are coarse in a large vocabulary.
        effective = total**2 / np.square(weights).sum()
        trust = effective**2 / (effective**2 + len(smooth) ** 2)
        return Probabilities(self.schema.actions, trust * counted + (1 - trust) * smooth)

    def occurs(self, within: float = math.inf) -> Probabilities:
        rollout, situation = self._rollout, self._rollout.situation
        # The direct answer knows nothing of a horizon, or of a goal or end that was given.
        plain = within == math.inf and self.ends_at is None and not situation.goal_is_given
        levels = rollout.order.still_to_come(situation.histories) if plain else None
        if levels is None:
            return super().occurs(within)
        goes_on = 1 - self._next_chances[-1]
        actions, *parts = (np.minimum(level @ situation.weights, goes_on) for level in levels)
        by_part = dict(zip(self.schema.actions.parts, parts, strict=True))
        return Probabilities(self.schema.actions, actions, over=1, regroup=by_part.__getitem__)

    def final_action(self) -> Probabilities:
        self._check_it_ends()
        return super().final_action()

    def remaining(self) -> Time:
        self._check_it_ends()
        return super().remaining()

    @property
    def _open_ended(self) -> bool:
        return self.ends_at is None and self._rollout.timing.steps_per_ending > LONGEST_TO_FINISH

    def _check_it_ends(self) -> None:
        if self._open_ended:
            raise UnanswerableError(
                f"This model saw less than one ending in {LONGEST_TO_FINISH} actions, so it "
                "cannot say how an episode ends. Give ends_at, or fit on shorter, whole episodes."
            )

    def _goal_chances(self) -> Floats:
        rollout = self._rollout
        prior = rollout.situation.goals @ rollout.situation.weights
        weights = self._present.weights if self.ends_at is None else self._ending.weights
        named = _reweighted(prior, rollout.goal, weights)[: len(self.schema.goals)]
        return np.asarray(named / named.sum())

    def sample(self, seconds: float, steps: int) -> Futures:
        if self.ends_at is not None:
            return self._ending
        rollout = self._rollout
        if seconds == math.inf and self._open_ended:
            seconds, steps = 0, max(steps, STEPS_WITHOUT_HORIZON)
        while len(rollout.durations) < steps and not rollout.finished:
            rollout.grow(steps)
        depth = min(max(self._depth(seconds), steps), len(rollout.durations))
        if depth not in self._drawn:
            starts = self._present.wait + rollout.starts[: depth + 1]
            over = np.where(rollout.actions[: depth + 1] == rollout.boundary, starts, np.inf).min(0)
            self._drawn[depth] = self._futures(
                rollout.actions[:depth], starts[:-1], rollout.durations[:depth], over
            )
            if depth >= limits.STEPS.most and np.isinf(over).mean() > 0.1:
                reach = float(np.median(starts[-1, np.isinf(over)]))
                self._drawn[depth] = replace(self._drawn[depth], reach=reach)
        return self._drawn[depth]

    @cached_property
    def _rollout(self) -> Rollout:
        return self._roll()

    def _depth(self, seconds: float, share: float = 0.0) -> int:
        """Grow until no more than `share` of the samples start their next step by `seconds`."""
        rollout, wait = self._rollout, self._present.wait
        while True:
            due = (wait + rollout.starts <= seconds) & (rollout.actions < rollout.boundary)
            depth = int((due.sum(axis=1) > share * len(wait)).sum())
            if depth < len(due) or rollout.finished:
                return min(depth, len(rollout.durations))
            rollout.grow()

    @cached_property
    def _present(self) -> Present:
        rollout, situation = self._rollout, self._rollout.situation
        origin, samples = rollout.origin, rollout.dice.samples
        start, end = situation.start[origin] - self.now, situation.end[origin] - self.now
        end, wait, likelihood = _resume(rollout.anchor_clocks, start, end, rollout.dice[1:2][0])
        # The hypotheses' own weights already allow for their waits.
        weights = (
            likelihood * (np.bincount(origin) / np.bincount(origin, likelihood).clip(TINY))[origin]
        )
        actions = situation.anchor["action"][origin]
        others = len(situation.other_starts)
        if others:
            starts = np.repeat(situation.other_starts - self.now, samples)
            shares = rollout.dice[1 : others + 1][:, 4].ravel()
            ends = rollout.other_durations.left_after(-starts, shares)[0]
            actions = np.append(situation.others["action"].repeat(samples), actions)
            start, end = np.append(starts, start), np.append(ends, end)
        actions = np.where(actions < rollout.boundary, actions, -1)
        shape = others + 1, samples
        return Present(
            actions.reshape(shape),
            start.reshape(shape),
            end.reshape(shape),
            wait,
            weights / samples,
        )

    @cached_property
    def _next_chances(self) -> Floats:
        """The exact chances of the first step, given how long the wait for it has been."""
        rollout, situation = self._rollout, self._rollout.situation
        chances = rollout.chances[0]
        if len(situation.weights) == 1:
            start, end = (
                np.repeat(t - self.now, len(chances)) for t in (situation.start, situation.end)
            )
            middling = np.full((3, len(chances)), 0.5)
            chances = chances * _resume(rollout.clocks_by_follower, start, end, middling)[2]
        if self.ends_at is not None:
            boost = self._ending.weights / self._present.weights
            chances = _reweighted(chances, rollout.actions[0], boost)
        return np.asarray(chances / chances.sum())

    @cached_property
    def _ending(self) -> Futures:
        """Cut each endless sample where it could well end on time, and stretch it to fit."""
        assert self.ends_at is not None
        rollout, present = self._rollout, self._present
        left = max(self.ends_at - self.now, 1e-9)
        depth = self._depth(left * (1 + 1.5 * ENDING_TOLERANCE), share=0.1)
        starts = present.wait + rollout.starts[: depth + 1]
        miss = np.log(np.maximum(starts, TINY) / left) / ENDING_TOLERANCE
        below = (rollout.endings[: depth + 1] / (1 + miss**2 / 5) ** 3).cumsum(axis=0)
        steps = (below < rollout.dice[0:1][0, 2] * below[-1]).sum(axis=0)
        stretch = left / np.maximum(starts[steps, np.arange(len(steps))], left * 1e-9)
        kept = np.arange(depth)[:, None] < steps
        futures = self._futures(
            np.where(kept, rollout.actions[:depth], rollout.boundary),
            starts[:-1],
            rollout.durations[:depth],
            np.zeros(len(steps)),
        )
        weights = present.weights * (below[-1] + TINY)
        starts = np.where(futures.starts > 0, futures.starts * stretch[:, None], futures.starts)
        ends = np.where(futures.ends > 0, futures.ends * stretch[:, None], futures.ends)
        ends = np.where(np.isinf(starts), np.inf, np.minimum(ends, left))
        return Futures(
            futures.actions, starts, ends, weights / weights.sum(), np.full(len(steps), left)
        )

    def _futures(self, actions: Ints, starts: Floats, durations: Floats, over: Floats) -> Futures:
        present = self._present
        real = actions < self._rollout.boundary
        starts = np.where(real, starts, np.inf)
        ends = np.vstack([present.ends, starts + durations])
        return Futures(
            np.vstack([present.actions, np.where(real, actions, -1)]).T,
            np.vstack([present.starts, starts]).T,
            ends.T,
            present.weights,
            np.maximum(over, np.where(np.isinf(ends), 0, ends).max(axis=0)),
        )


def _resume(
    clocks: Clocks, start: Floats, end: Floats, shares: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each anchor's end, the next start, and the likelihood of the wait so far. Now is zero."""
    running = np.isnan(end)
    if running.all():
        return clocks.while_running(-start, shares)
    idle = (end, *clocks.while_idle(np.where(running, 0, -end), shares))
    if not running.any():
        return idle
    end, wait, likelihood = np.where(running, clocks.while_running(-start, shares), idle)
    return end, wait, likelihood


def _reweighted(prior: Floats, drawn: Ints, weights: Floats) -> Floats:
    """Scale each outcome's chance by the mean weight of its samples, or of all if it has few."""
    totals = np.bincount(drawn, weights, len(prior)) + 2 * weights.mean()
    chances: Floats = prior * totals / (np.bincount(drawn, minlength=len(prior)) + 2)
    return np.asarray(chances / chances.sum())
