"""Drawing the steps of many futures, as pure functions that carry each future's state forward."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextact import limits
from nextact.models.semimarkov.boosting.tilt import Tilt
from nextact.models.semimarkov.context.routine import Routine
from nextact.models.semimarkov.covariates import CLOCK, MOST_REPEATS, TIMES, Covariates
from nextact.models.semimarkov.draws import FIRST_STEP_BLOCK, picked, stratified_uniforms
from nextact.models.semimarkov.durations.timing import Paces, StepTiming, TimingModel
from nextact.models.semimarkov.transitions.base import Histories, TransitionModel
from nextact.utils.arrays import Floats, Ints, distinct

# An endless future is dropped once it is this unlikely to have gone on so long.
NEGLIGIBLE = 1e-3
# Where episodes have more steps than this, their ends are too far off to sample.
LONGEST_TO_FINISH = 500
# Futures with the same beginning share their work, until this share of them differ.
MOST_BRANCHES = 0.6


@dataclass(frozen=True, eq=False)
class Process:
    """What steps are drawn from: the `transitions` as `order` tilts them, and their `timing`.

    The `routine` corrects what they add up to at each hour.
    """

    transitions: TransitionModel
    timing: TimingModel
    order: Tilt | None = None
    routine: Routine | None = None

    @cached_property
    def reads_times(self) -> bool:
        """Whether a step depends on when it comes, so that each must be timed before the next."""
        read = self.timing.columns.union(self.order.columns if self.order else ())
        return not read.isdisjoint((*TIMES, *CLOCK, "week"))

    def tilted(self, probabilities: Floats, steps: Covariates) -> Floats:
        """The `probabilities` of what follows each of these `steps`, given its context."""
        return self.order(probabilities, steps) if self.order else probabilities


class Conditions(NamedTuple):
    """What holds throughout the futures.

    Attributes:
        seed: Picks their random numbers.
        endless: No episode ends. Each only notes how likely it was to.
        paces: The episode's so far.
        pace_noise: (2, samples): standard draws of how fast each one's actions and gaps pass.
        held: The covariates that do not change, for each sample: its goal, and lasting context.
        zero: For each sample, the episode's time and the moment of the week (if that is known)
            at which the state's own clock reads zero.
        until: Where steps are timed in turn, a future is left off at its first start after this.
    """

    seed: int
    endless: bool
    paces: Paces
    pace_noise: Floats
    held: Covariates
    zero: Covariates
    until: float = math.inf

    def uniforms(self, block: int) -> Floats:
        """(5, samples). In a step's block, row 0 draws the action and the others its times."""
        return stratified_uniforms(self.seed, self.pace_noise.shape[1], block)

    def can_end(self, timing: TimingModel) -> bool:
        """Whether the futures are followed to their ends."""
        return not self.endless and timing.steps_per_ending <= LONGEST_TO_FINISH


class Frontier(NamedTuple):
    """The state of the futures that go on, which are the samples numbered `live`.

    Attributes:
        histories: Their actions, up to but not with the latest.
        step: The covariates of the latest.
        survival: In endless futures, the probability that the episode has not ended.
        branch: Each one's column of `histories`, which futures share while they have the same goal
            and actions. None once each has its own.
    """

    live: Ints
    histories: Histories
    step: Covariates
    survival: Floats
    branch: Ints | None

    def select(self, kept: Ints) -> "Frontier":
        """Just the futures at these places."""
        if len(kept) == len(self.live):
            return self
        live, step, survival = self.live[kept], self.step.select(kept), self.survival[kept]
        if self.branch is None:
            return Frontier(live, self.histories.select(kept), step, survival, None)
        return Frontier(live, self.histories, step, survival, self.branch[kept])

    def carried(self, transitions: TransitionModel) -> tuple["Frontier", Floats]:
        """With the latest actions in its histories, and for each future what may follow them."""
        histories, branch = self.histories, self.branch
        actions, goals = self.step["action"], self.step["goal"]
        if branch is not None:
            keys = actions.astype(int) * histories.actions.shape[1] + branch
            first, shared = distinct(keys, keys.max(initial=0) + 1)
            if len(first) < MOST_BRANCHES * len(keys):
                histories = histories.select(branch[first]).after(actions[first])
                following = transitions.next_after(histories, goals[first]).take(shared, axis=1)
                return self._replace(histories=histories, branch=shared), following
            histories = histories.select(branch)
        histories = histories.after(actions)
        following = transitions.next_after(histories, goals)
        return self._replace(histories=histories, branch=None), following


class Order(NamedTuple):
    """The actions drawn so far, without their times. Each array has a value for every sample.

    Attributes:
        actions: Those of each step.
        endings: In endless futures, the probability of having ended in place of each step.
        marginals: The mean probabilities of each step after the first, far finer than counts.
        steps: For each step but the last, the samples that take it and their covariates.
    """

    actions: tuple[Ints, ...]
    endings: tuple[Floats, ...]
    marginals: tuple[Floats, ...]
    steps: tuple[tuple[Ints, Covariates], ...]
    frontier: Frontier


class SampledSteps(NamedTuple):
    """The first steps of an `order` with their times. Arrays are (steps, samples).

    The last row of `actions` has no duration yet, since that depends on what follows it.
    """

    actions: Ints
    starts: Floats  # From each sample's first new action.
    durations: Floats
    order: Order

    @property
    def finished(self) -> bool:
        """Whether every future has ended, or holds as many steps as a future may."""
        done, order = len(self.durations), self.order
        return done >= limits.STEPS.most or (
            done == len(order.steps) and not len(order.frontier.live)
        )


def first_step(
    process: Process, conditions: Conditions, before: Frontier, probabilities: Floats
) -> SampledSteps:
    """One action for every sample, from its column of `probabilities`."""
    actions, endings, frontier = _drawn(process, conditions, before, probabilities, 0)
    starts, order = np.zeros((1, len(actions))), Order((actions,), (endings,), (), (), frontier)
    return SampledSteps(actions[None], starts, starts[:0], order)


def placed(
    sampled: SampledSteps,
    conditions: Conditions,
    start: Floats,
    last_start: Floats,
    last_end: Floats,
) -> SampledSteps:
    """The first step, with each sample's `start` and the times of the step before it."""
    times = (each[sampled.order.frontier.live] for each in (start, last_start, last_end))
    return sampled._replace(order=_at_times(sampled.order, conditions, *times))


def extended(
    process: Process, conditions: Conditions, before: SampledSteps, count: int
) -> SampledSteps:
    """With `count` more steps, unless every future ends sooner."""
    order, first, times = before.order, len(before.durations), []
    while (number := len(order.steps)) < first + count and len(order.frontier.live):
        order = _longer(process, conditions, order)
        if process.reads_times:
            times.append(_timed(process.timing, conditions, order, range(number, number + 1)))
            (takers, step), live = order.steps[-1], order.frontier.live
            start = step["start"][takers.searchsorted(live)] - conditions.zero["start"][live]
            duration, advance = times[-1][:, 0, live]
            order = _at_times(order, conditions, start + advance, start, start + duration)
    new = range(first, min(first + count, len(order.steps)))
    durations, advances = (
        np.concatenate(times, axis=1) if times else _timed(process.timing, conditions, order, new)
    )
    starts = np.concatenate([before.starts[-1:], advances]).cumsum(axis=0)
    return SampledSteps(
        np.concatenate([before.actions, order.actions[first + 1 : new.stop + 1]]),
        np.concatenate([before.starts[:-1], starts]),
        np.concatenate([before.durations, durations]),
        order,
    )


def due_within(sampled: SampledSteps, seconds: Floats) -> SampledSteps:
    """With only the futures going on whose latest step starts within their own `seconds`."""
    order = sampled.order
    (due,) = (sampled.starts[-1] <= seconds)[order.frontier.live].nonzero()
    return sampled._replace(order=order._replace(frontier=order.frontier.select(due)))


def _longer(process: Process, conditions: Conditions, order: Order) -> Order:
    """With one more step."""
    live, step = order.frontier.live, order.frontier.step
    carried, probabilities = order.frontier.carried(process.transitions)
    probabilities = process.tilted(probabilities, step)
    drawn, ending, frontier = _drawn(
        process, conditions, carried, probabilities, len(order.actions)
    )
    return Order(
        (*order.actions, drawn),
        (*order.endings, ending),
        (*order.marginals, probabilities.sum(axis=1) / len(live)),
        (*order.steps, (live, Covariates(step, following=drawn[live]))),
        frontier,
    )


def _drawn(
    process: Process, conditions: Conditions, before: Frontier, probabilities: Floats, number: int
) -> tuple[Ints, Floats, Frontier]:
    """Step `number` of every sample and its ending, and the futures that go on."""
    live, histories, step, survival, branch = before
    boundary, uniforms = process.timing.boundary, conditions.uniforms(FIRST_STEP_BLOCK + number)[0]
    drawn = picked(probabilities[: -1 if conditions.endless else None], uniforms[live])
    # A sample caught in a loop ends, once it is far longer than any episode in training.
    if conditions.can_end(process.timing) and number > 2 * process.timing.longest_episode + 10:
        drawn[:] = boundary
    actions, endings = np.full(len(uniforms), boundary + 1), np.zeros(len(uniforms))
    actions[live] = drawn
    if conditions.endless:
        endings[live] = survival * probabilities[-1]
        survival = survival - endings[live]
    earlier = histories.actions if branch is None else histories.actions.take(branch, axis=1)
    repeats = (earlier == drawn).sum(axis=0, dtype=np.uint8)
    step = Covariates(
        conditions.held.select(live),
        action=drawn,
        previous=step["action"],
        earlier=step["previous"],
        repeat=np.minimum(repeats, MOST_REPEATS),
    )
    (kept,) = ((drawn < boundary) & (survival > NEGLIGIBLE)).nonzero()
    return actions, endings, Frontier(live, histories, step, survival, branch).select(kept)


def _timed(timing: TimingModel, conditions: Conditions, order: Order, numbers: range) -> Floats:
    """(2, steps, samples): of these steps, each duration and the time to the next start."""
    lives, covariates = zip(*order.steps[numbers.start : numbers.stop], strict=True)
    samples, rows = np.concatenate(lives), np.arange(len(numbers)).repeat(list(map(len, lives)))
    joined = Covariates(
        {n: np.concatenate([each[n] for each in covariates]) for n in covariates[0]}
    )
    uniforms = np.concatenate([conditions.uniforms(FIRST_STEP_BLOCK + n)[1:] for n in numbers], 1)
    cells = rows * conditions.pace_noise.shape[1] + samples
    step = StepTiming(timing, joined, conditions.paces, conditions.pace_noise.take(samples, axis=1))
    times = np.full((2, uniforms.shape[1]), np.inf)
    times[0, cells], times[1, cells] = step.draw(uniforms.take(cells, axis=1))
    return times.reshape(2, len(numbers), -1)


def _at_times(
    order: Order, conditions: Conditions, start: Floats, last_start: Floats, last_end: Floats
) -> Order:
    """With the times of its latest step, in the futures that go on."""
    frontier = order.frontier
    step = Covariates(frontier.step)
    zero = conditions.zero.select(frontier.live)
    step.set_times(start, last_start, last_end)
    if "week" in zero:
        step.set_clock(zero["week"] + start)
    step["start"] = start + zero["start"]
    (due,) = (start <= conditions.until).nonzero()
    return order._replace(frontier=frontier._replace(step=step).select(due))
