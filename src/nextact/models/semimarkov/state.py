"""Where an episode stands: all that sampling needs to know of the past."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextact.models.semimarkov.covariates import Covariates, earlier_totals
from nextact.models.semimarkov.durations.timing import Paces, TimingModel
from nextact.models.semimarkov.transitions.base import MEMORY, TransitionModel
from nextact.utils.arrays import Floats, Ints

# Of many copies of one action that run at once, so many of the first and of the last are followed.
RUNNING_COPIES = 2


@dataclass(frozen=True, eq=False)
class HistoryState:
    """Weighted histories, one particle a column. Known labels make a single particle.

    Attributes:
        histories: (lags, particles): actions, latest first.
        weights: Each particle's probability.
        goals: (goals, particles): the probability of each goal.
        latest: The covariates of the latest action to have begun.
        start: When that began.
        end: When it ended, or NaN while it runs.
        paces: How fast this episode has gone so far.
        concurrent: The covariates of earlier actions that are still running.
        concurrent_starts: When those began.
        goal_is_informed: Whether `goals` knows more than the actions say.
        end_evidence: For each particle, how many times likelier the wait so far is if the episode
            ends than if an action follows. None leaves the wait to the forecast.
    """

    histories: Ints
    weights: Floats
    goals: Floats
    latest: Covariates
    start: Floats
    end: Floats
    paces: Paces
    concurrent: Covariates
    concurrent_starts: Floats
    goal_is_informed: bool = False
    end_evidence: Floats | None = None

    @property
    def goal_is_given(self) -> bool:
        """Whether the goal is certain. An inferred probability is never exactly zero."""
        return not self.goals.all()

    def waited_until(self, now: float, timing: TimingModel) -> Self:
        """With the `end_evidence` of no action having started by `now`."""
        count = len(self.weights)
        twice = np.tile(np.arange(count), 2)
        steps = self.latest.select(twice)
        steps["following"] = timing.boundary + np.arange(2).repeat(count)
        wait = self.start[twice] - now, self.end[twice] - now, np.full((3, 2 * count), 0.5)
        likelihood = timing.step_timing(steps, self.paces).given_wait(*wait)[2]
        return replace(self, end_evidence=likelihood[:count] / likelihood[count:])


def state_of_labels(
    steps: Covariates, ends: Floats, goal: int | None, model: TransitionModel, timing: TimingModel
) -> HistoryState:
    """The state after the `steps` of one episode, which have these `ends`."""
    actions, starts, boundary = steps["action"], steps["start"], timing.boundary
    known = actions[actions <= boundary][::-1]
    histories = np.append(known, boundary + 1)[:MEMORY, None]
    goals = model.goal_unless_given(histories, goal)
    following, goal_column = (
        np.append(actions[1:], boundary + 1),
        np.full(len(ends), goals.argmax()),
    )
    steps = Covariates(steps, following=following, goal=goal_column)
    running = np.flatnonzero(np.isnan(ends[:-1]) & (actions[:-1] < boundary))
    if len(running) > 2 * RUNNING_COPIES:
        (before,) = earlier_totals(actions[running], np.ones(len(running)))
        after = np.bincount(actions[running])[actions[running]] - 1 - before
        running = running[np.minimum(before, after) < RUNNING_COPIES]
    return HistoryState(
        histories=histories,
        weights=np.ones(1),
        goals=goals,
        latest=steps.select(slice(-1, None)),
        start=starts[-1:],
        end=ends[-1:],
        paces=timing.paces(steps, starts, ends),
        concurrent=steps.select(running),
        concurrent_starts=starts[running],
    )
