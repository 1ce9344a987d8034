"""Ways that an episode may have gone, as a filter gives them to the sampler."""

from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.covariates import MOST_REPEATS, Covariates
from nextact.models.semimarkov.durations.log_time import TINY
from nextact.models.semimarkov.durations.timing import TimingModel
from nextact.models.semimarkov.state import HistoryState
from nextact.models.semimarkov.transitions.base import TransitionModel
from nextact.utils.arrays import Floats, Ints

# The share of steps at which anything may follow, so that one wrong guess can be recovered from.
UNIFORM_SHARE = 0.03
# The transitions judge so many of a history's latest steps, each by so many before it.
JUDGED_STEPS, JUDGED_MEMORY = 12, 32
# The most that they add to a history's log weight, or take from it. Unbounded, one history takes
# over, and the answers jump whenever a tiny change in the rows traces another.
MOST_EVIDENCE = 1.0


class Hypotheses(NamedTuple):
    """Weighted `histories`, one a column with its latest action first, and when that was.

    Its `end` is NaN while it runs.
    """

    histories: Ints
    weights: Floats
    start: Floats
    end: Floats

    def under(self, transitions: TransitionModel, pairs: Floats) -> "Hypotheses":
        """Reweighted by what the `transitions` know of order, beyond the `pairs` that gave them.

        Each latest action keeps its probability, on which the rows have had their say.
        """
        histories, boundary = self.histories, len(pairs) - 1
        depth = min(len(histories) - 2, JUDGED_STEPS)
        lag, column = (
            (histories[:depth] < boundary) & (histories[1 : depth + 1] <= boundary)
        ).nonzero()
        if not len(lag):
            return self
        padded = np.concatenate([histories, np.full((depth, histories.shape[1]), boundary + 1)])
        before = padded[lag + 1 + np.arange(min(len(histories), JUDGED_MEMORY))[:, None], column]
        action, unknown = histories[lag, column], np.full(len(lag), transitions.goal_kinds)
        onward = transitions.next_action(before, unknown)[:-1]
        likelihood = onward[action, np.arange(len(lag))] / onward.sum(axis=0)
        likelihood = (1 - UNIFORM_SHARE) * likelihood + UNIFORM_SHARE / boundary
        logs = np.bincount(column, np.log(likelihood / pairs[before[0], action]), len(self.weights))

        def total(values: Floats) -> Floats:
            """For each history, the sum over those with the same latest action."""
            return np.asarray(np.bincount(histories[0], values)[histories[0]])

        shares = total(self.weights)
        logs = logs - total(self.weights * logs) / shares.clip(TINY)
        weights = self.weights * np.exp(MOST_EVIDENCE * np.tanh(logs / MOST_EVIDENCE))
        return self._replace(weights=weights * shares / total(weights).clip(TINY))

    def state(
        self, transitions: TransitionModel, timing: TimingModel, evidence: Floats, goal: int | None
    ) -> HistoryState:
        """The state to sample from, given log `evidence` for each goal, and the `goal` if known."""
        histories = self.histories
        goals = (
            transitions.goal_unless_given(histories, None)
            * np.exp(evidence - evidence.max())[:, None]
        )
        if goal is not None:
            goals *= np.arange(len(goals))[:, None] == goal
        fit = goals.sum(axis=0)
        weights = self.weights * fit
        latest = latest_covariates(histories, transitions, timing)
        return HistoryState(
            histories=histories,
            weights=weights / weights.sum(),
            goals=goals / fit,
            latest=latest,
            start=self.start,
            end=self.end,
            # Filters do not track their own pace.
            paces=timing.usual_paces,
            concurrent=latest.select(slice(0)),
            concurrent_starts=np.empty(0),
        )


def latest_covariates(
    histories: Ints, transitions: TransitionModel, timing: TimingModel
) -> Covariates:
    """Those of the latest step of each of `histories`, with no goal known."""
    count = histories.shape[1]
    return Covariates(
        action=histories[0],
        previous=np.minimum(histories[1], timing.boundary),
        following=np.full(count, timing.boundary + 1),
        repeat=np.minimum((histories[1:] == histories[0]).sum(axis=0), MOST_REPEATS),
        goal=np.full(count, transitions.goal_kinds),
    )
