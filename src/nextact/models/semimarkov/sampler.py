"""Sampling the actions that follow a history, and their times, only as far as questions need.

Nothing here depends on the present moment, so one sampler serves every forecast until the next
action starts or ends.
"""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from nextact import limits
from nextact.models.semimarkov.durations.log_time import LOGISTIC_SCALE, TimeDistribution
from nextact.models.semimarkov.durations.regression import Covariates
from nextact.models.semimarkov.durations.timing import MOST_REPEATS, StepTiming, TimingModel
from nextact.models.semimarkov.state import HistoryState
from nextact.models.semimarkov.transitions.base import MEMORY, TransitionModel
from nextact.utils.arrays import Floats, Ints, read_only

# An endless future is dropped once it is this unlikely to have gone on so long.
NEGLIGIBLE = 1e-3
# Where episodes have more steps than this, their ends are too far off to sample.
LONGEST_TO_FINISH = 500
# The blocks of uniform numbers: one for what holds throughout a future, one for what is left of
# the actions under way, and from then on one for each new action.
EPISODE_BLOCK, PRESENT_BLOCK, FIRST_STEP_BLOCK = range(3)

# Each step makes and frees a few megabytes of arrays. glibc would hand them back to the system
# every time, and faulting them in again makes sampling a quarter slower. Once it has freed one
# block this large, it keeps that much for reuse (the dynamic mmap threshold of mallopt(3)).
np.empty(2**23, np.uint8)


@lru_cache(maxsize=512)
def stratified_uniforms(seed: int, samples: int, block: int) -> Floats:
    """(5, samples): a Latin hypercube, whose every row has one number in each equal part of 0 to 1.

    All forecasts use the same ones (common random numbers), which makes them repeatable, smooth in
    time, and more exact than independent draws.
    """
    bits = np.random.PCG64(seed).advance(block * 6 * samples)
    keys = np.random.Generator(bits).random((6, samples))
    return read_only((keys[1:].argsort(axis=1) + 0.01 + 0.98 * keys[0]) / samples)


class _Frontier(NamedTuple):
    """What the next draw needs. `histories` has a column for each of the `live` samples."""

    drawn: int
    live: Ints
    histories: Ints
    survival: Floats  # For every sample, the probability that its episode has not ended.


class _Step(NamedTuple):
    """One action for every sample."""

    actions: Ints
    repeats: Ints
    endings: Floats


class SampledSteps(NamedTuple):
    """The steps sampled so far, which never change. Arrays are (steps, samples).

    The last row of `actions` has no duration yet, since that depends on what follows it.
    """

    actions: Ints
    starts: Floats  # From each sample's first new action.
    durations: Floats
    endings: Floats  # In endless futures, the probability of having ended in place of each step.
    marginals: tuple[Floats, ...]  # Each step's mean probabilities, far finer than counts.
    last: _Step
    frontier: _Frontier

    def finished(self, boundary: int) -> bool:
        """Whether every future has ended, or holds as many steps as a future may."""
        return self.last.actions.min() >= boundary or len(self.durations) >= limits.STEPS.most


class Sampler:
    """Draws `samples` futures from `state`. Where they are `endless`, no episode ends.

    Threads may share it without a lock: all that it keeps is a function of its arguments, and is
    replaced whole. A race can only repeat work.

    Attributes:
        goal: Each sample's goal.
        particle: The column of `state` that each sample continues.
        pace_noise: (2, samples): standard draws of how fast each one's actions and gaps pass.
    """

    def __init__(
        self,
        state: HistoryState,
        transitions: TransitionModel,
        timing: TimingModel,
        seed: int,
        samples: int,
        endless: bool,
    ) -> None:
        self.state, self.transitions, self.timing = state, transitions, timing
        self.seed, self.samples, self.endless = seed, samples, endless
        self.boundary = timing.boundary
        self.can_end = not endless and timing.steps_per_ending <= LONGEST_TO_FINISH
        self.pace_noise = LOGISTIC_SCALE * np.log(1 / self.uniforms(EPISODE_BLOCK)[:2] - 1)
        # Systematic sampling spreads the futures evenly over pairs of a goal and a particle.
        below = (state.goals * state.weights).ravel().cumsum()
        self._pairs = below.searchsorted((np.arange(samples) + 0.5) / samples * below[-1])
        self.goal, self.particle = np.divmod(self._pairs, len(state.weights))
        self._sampled: SampledSteps | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy samples again, so it is small and can be made while another thread samples."""
        models = self.state, self.transitions, self.timing
        return type(self), (*models, self.seed, self.samples, self.endless)

    def uniforms(self, block: int) -> Floats:
        """(5, samples). In a step's block, row 0 draws the action and the others its times."""
        return stratified_uniforms(self.seed, self.samples, block)

    def steps(self, count: int = 0) -> SampledSteps:
        """At least `count` steps with their durations, unless sampling finishes sooner."""
        sampled = self._sampled
        if sampled is None:
            sampled = self._sampled = self._first_step()
        while len(sampled.durations) < count and not sampled.finished(self.boundary):
            sampled = self._sampled = self._extended(sampled, count)
        return sampled

    @cached_property
    def latest_timing(self) -> StepTiming:
        """The timing of the latest action to have begun, in each sample."""
        covariates = self.state.latest.select(self.particle)
        covariates.update(following=self.steps().actions[0], goal=self.goal)
        return self.timing.step_timing(covariates, self.state.paces, self.pace_noise)

    @cached_property
    def latest_timing_by_next_action(self) -> StepTiming:
        """The timing of the first particle's latest action, for each thing that may follow it."""
        following = np.arange(self.boundary + 1)
        covariates = self.state.latest.select(np.zeros_like(following))
        covariates["following"] = following
        return self.timing.step_timing(covariates, self.state.paces)

    @cached_property
    def concurrent_durations(self) -> TimeDistribution:
        """The duration of each earlier action that is still running, in turn, for every sample."""
        count = len(self.state.concurrent_starts)
        covariates = self.state.concurrent.select(np.arange(count).repeat(self.samples))
        noise = np.tile(self.pace_noise[0], count)
        return self.timing.duration.distribution(covariates, self.state.paces.duration, noise)

    def _first_step(self) -> SampledSteps:
        state, samples = self.state, self.samples
        histories = state.histories[:, self.particle]
        _, first, pair = np.unique(self._pairs, return_index=True, return_inverse=True)
        probabilities = self.transitions.next_action(histories[:, first], self.goal[first])
        weights = np.bincount(pair) / samples
        if len(state.weights) == 1:
            weights = state.goals[self.goal[first], 0]
        marginal = probabilities @ (weights / weights.sum())
        if len(state.goals) > 1 and not state.goal_is_given:
            # The samples cannot hold every goal, so the answer that ignores it has an equal say.
            unknown = np.full(len(state.weights), len(state.goals))
            marginal += self.transitions.next_action(state.histories, unknown) @ state.weights
            marginal /= 2
        frontier = _Frontier(0, np.arange(samples), histories, np.ones(samples))
        step, frontier = self._draw(frontier, probabilities[:, pair])
        starts = np.zeros((1, samples))
        return SampledSteps(
            step.actions[None], starts, starts[:0], step.endings[None], (marginal,), step, frontier
        )

    def _extended(self, before: SampledSteps, wanted: int) -> SampledSteps:
        """With more steps: few at first, since most questions look only a little ahead."""
        timed = len(before.durations)
        limits.SAMPLED_STEPS.check(self.samples * wanted)
        steps, marginals, frontier = [before.last], before.marginals, before.frontier
        for _ in range(min(max(wanted - timed, timed), 16, int(limits.STEPS.most) - timed)):
            probabilities: Floats = np.empty((self.boundary + 1, 0))
            if len(frontier.live):
                goals = self.goal[frontier.live]
                probabilities = self.transitions.next_action(frontier.histories, goals)
                marginals += (probabilities.mean(axis=1),)
            step, frontier = self._draw(frontier, probabilities)
            steps.append(step)
            if step.actions.min() >= self.boundary:
                break

        actions, repeats, endings = map(np.array, zip(*steps, strict=True))
        previous = before.actions[-2] if timed else self.state.latest["action"][self.particle]
        rows, samples = cells = (actions[:-1] < self.boundary).nonzero()
        covariates = Covariates(
            action=actions[cells],
            previous=np.vstack([previous, actions])[cells],
            following=actions[1:][cells],
            repeat=repeats[cells],
            goal=self.goal[samples],
        )
        timing = self.timing.step_timing(covariates, self.state.paces, self.pace_noise[:, samples])
        blocks = range(FIRST_STEP_BLOCK + timed, FIRST_STEP_BLOCK + timed + len(steps) - 1)
        uniforms = np.array([self.uniforms(block) for block in blocks])[rows, 1:, samples].T
        durations, advances = np.full((2, len(blocks), self.samples), np.inf)
        durations[cells], advances[cells] = timing.draw(uniforms)
        starts = np.vstack([before.starts[-1], advances]).cumsum(axis=0)
        return SampledSteps(
            actions=np.vstack([before.actions, actions[1:]]),
            starts=np.vstack([before.starts, starts[1:]]),
            durations=np.vstack([before.durations, durations]),
            endings=np.vstack([before.endings, endings[1:]]),
            marginals=marginals,
            last=step,
            frontier=frontier,
        )

    def _draw(self, frontier: _Frontier, probabilities: Floats) -> tuple[_Step, _Frontier]:
        """One more action for each live sample, from its column of `probabilities`."""
        step, live, histories, survival = frontier
        below = probabilities[: -1 if self.endless else None].cumsum(axis=0)
        uniforms = self.uniforms(FIRST_STEP_BLOCK + step)[0, live]
        drawn = (below < (uniforms * below[-1]).astype(below.dtype)).sum(axis=0)
        # A sample caught in a loop ends, once it is far longer than any episode in training.
        if self.can_end and step > 2 * self.timing.longest_episode + 10:
            drawn[:] = self.boundary
        actions = np.full(self.samples, self.boundary + 1)
        repeats, endings = np.zeros_like(actions), np.zeros(self.samples)
        actions[live] = drawn
        repeats[live] = np.minimum((histories == drawn).sum(axis=0), MOST_REPEATS)
        if self.endless:
            endings[live] = survival[live] * probabilities[-1]
            survival = survival - endings
            goes_on = survival[live] > NEGLIGIBLE
        else:
            goes_on = drawn < self.boundary
        histories = np.vstack([drawn, histories[: MEMORY - 1]])[:, goes_on]
        frontier = _Frontier(step + 1, live[goes_on], histories, survival)
        return _Step(actions, repeats, endings), frontier
