"""Where an episode stands: all that sampling needs to know of the past."""

from dataclasses import dataclass

import numpy as np

from nextact.models.semimarkov.durations.regression import Covariates
from nextact.models.semimarkov.durations.timing import MOST_REPEATS, Paces, TimingModel
from nextact.models.semimarkov.transitions.base import MEMORY, TransitionModel
from nextact.timeline import Segments
from nextact.utils.arrays import Floats, Ints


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

    @property
    def goal_is_given(self) -> bool:
        """Whether the goal is certain. An inferred probability is never exactly zero."""
        return not self.goals.all()


def state_of_labels(
    segments: Segments, numbers: Ints, goal: int | None, model: TransitionModel, timing: TimingModel
) -> HistoryState:
    """The state after `segments`, whose actions have these `numbers`, or -1 if never seen."""
    boundary = timing.boundary
    actions = np.append(boundary, np.where(numbers < 0, boundary + 1, numbers))
    starts, ends = np.append(0, segments.starts), np.append(0, segments.ends)
    known = actions[actions <= boundary][::-1]
    histories = np.append(known, boundary + 1)[:MEMORY, None]
    goals = model.goal_unless_given(histories, goal)
    repeats = np.tril(actions[:, None] == actions).sum(axis=1) - 1
    covariates = Covariates(
        action=actions,
        previous=np.append(boundary, actions[:-1]),
        following=np.append(actions[1:], boundary + 1),
        repeat=np.minimum(repeats, MOST_REPEATS),
        goal=np.full(len(actions), goals.argmax()),
    )
    running = np.flatnonzero(np.isnan(ends[:-1]))
    return HistoryState(
        histories=histories,
        weights=np.ones(1),
        goals=goals,
        latest=covariates.select(slice(-1, None)),
        start=starts[-1:],
        end=ends[-1:],
        paces=timing.paces(covariates, starts, ends),
        concurrent=covariates.select(running),
        concurrent_starts=starts[running],
    )
