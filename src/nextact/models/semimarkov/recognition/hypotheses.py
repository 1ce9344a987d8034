"""A particle filter over histories, under the same order and timing that forecast the future."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.log_time import TINY, Law
from nextact.models.semimarkov.order import Order
from nextact.models.semimarkov.situation import Situation, goal_chances
from nextact.models.semimarkov.timing import GAP, MOST_REPEATS, Timing
from nextact.models.semimarkov.traces import MEMORY
from nextact.utils.arrays import Floats, Ints

KEPT = 400
# The share of steps at which anything may follow, so that one wrong guess can be recovered from.
SLIP = 0.03
GOLDEN = 0.6180339887498949


class Hypotheses(NamedTuple):
    """Ways that the episode may have gone up to `time`, one a column. They are never changed.

    `start` and `end` are the latest action's, and `end` is NaN while it runs. `laws` has the
    location and spread of its duration and of the gap after it, and the chance of such a gap.
    """

    time: float
    ticks: int
    weights: Floats
    histories: Ints
    following: Floats
    laws: Floats
    start: Floats
    end: Floats

    def states(self, idle: int) -> Ints:
        """The action under way in each."""
        return np.where(np.isnan(self.end), self.histories[0], idle)


@dataclass(frozen=True)
class Filter:
    order: Order
    timing: Timing
    goals: int
    prior: Floats  # The share of time of each action and of idling.

    def opening(self) -> Hypotheses:
        """At time zero nothing has begun, or the first action has."""
        boundary = self.timing.boundary
        histories = np.array([[boundary], [boundary + 1]])
        following, laws = self._prospects(histories)
        before = Hypotheses(0.0, 0, np.ones(1), histories, following, laws, *np.zeros((2, 1)))
        return self._branch(
            before, 0.0, laws[4] + TINY, np.zeros(1), 1 - laws[4], np.zeros(boundary + 1)
        )

    def advance(
        self, before: Hypotheses, time: float, evidence: Floats, forgetting: float = 0.0
    ) -> Hypotheses:
        """Move on to `time`. `evidence` is the log-likelihood of each action and of idling.

        `forgetting`, from 0 to 1, first draws the chance of each of those back to its prior.
        """
        running = np.isnan(before.end)
        moments = np.array([[before.time], [time]])
        duration = Law(before.laws[0], before.laws[1], self.timing.duration.shape)
        gap = Law(before.laws[2], before.laws[3], self.timing.gap.shape)
        survival = np.where(
            running,
            duration.survival(moments - before.start),
            gap.survival(moments - np.where(running, 0, before.end)),
        )
        leaves = before.weights * np.clip(1 - survival[1] / survival[0], 1e-6, 0.999)
        # Once the last action is over, the episode idles for good.
        goes_on = 1 - before.following[-1]
        starts = leaves * goes_on * np.where(running, 1 - before.laws[4], 1)
        pauses = (leaves - starts) * running
        return self._branch(
            before, time, before.weights - starts - pauses, pauses, starts, evidence, forgetting
        )

    def situation(
        self, hypotheses: Hypotheses, goal_evidence: Floats, goal: int | None
    ) -> Situation:
        histories = hypotheses.histories
        goals = goal_chances(self.order, histories, None, self.goals) * goal_evidence[:, None]
        if goal is not None:
            goals *= np.arange(self.goals)[:, None] == goal
        fit = goals.sum(axis=0)
        weights = hypotheses.weights * fit
        anchor = self._anchor(histories)
        return Situation(
            histories,
            weights / weights.sum(),
            goals / fit,
            anchor,
            hypotheses.start,
            hypotheses.end,
            self.timing.usual_paces,
            {name: column[:0] for name, column in anchor.items()},
            np.empty(0),
        )

    def _branch(
        self,
        before: Hypotheses,
        time: float,
        stays: Floats,
        pauses: Floats,
        starts: Floats,
        evidence: Floats,
        forgetting: float = 0.0,
    ) -> Hypotheses:
        """Each hypothesis stays or pauses, and each action begins, after one of them."""
        count, idle = len(stays), self.timing.boundary
        chance = (before.ticks + 0.5) * GOLDEN % 1
        onward = before.following[:-1] / before.following[:-1].sum(axis=0)
        births = ((1 - SLIP) * onward + SLIP / idle) * starts
        weights = np.concatenate([stays, pauses, births.sum(axis=1)])
        states = np.concatenate([before.states(idle), np.full(count, idle), np.arange(idle)])
        expected = np.bincount(states, weights, idle + 1) + TINY
        boost = evidence + forgetting * np.log(self.prior / expected)
        kept, weights = _thinned(weights * np.exp(boost - boost.max())[states], chance)

        born = kept >= 2 * count
        actions = kept[born] - 2 * count
        below = births[actions].cumsum(axis=1)
        parents = kept % count
        parents[born] = (below < ((before.ticks + 0.5) * 2**0.5 % 1) * below[:, -1:]).sum(axis=1)
        histories, following = before.histories[:, parents], before.following[:, parents]
        laws, start, end = before.laws[:, parents], before.start[parents], before.end[parents]
        middle = (before.time + time) / 2
        end[kept >= count] = middle
        if len(actions):
            if len(histories) < MEMORY and (histories[-1, born] <= idle).any():
                histories = np.vstack([histories, np.full(len(kept), idle + 1)])
            histories[:, born] = np.vstack([actions, histories[:-1, born]])
            following[:, born], laws[:, born] = self._prospects(histories[:, born])
            start[born], end[born] = middle, np.nan
        return Hypotheses(time, before.ticks + 1, weights, histories, following, laws, start, end)

    def _prospects(self, histories: Ints) -> tuple[Floats, Floats]:
        anchor = self._anchor(histories)
        clocks = self.timing.clocks(anchor, self.timing.usual_paces)
        laws = np.array([*clocks.duration[:2], *clocks.gap[:2], clocks.links[GAP]])
        return self.order.following(histories, anchor["goal"]).astype(float), laws

    def _anchor(self, histories: Ints) -> dict[str, Ints]:
        count = histories.shape[1]
        return {
            "action": histories[0],
            "previous": np.minimum(histories[1], self.timing.boundary),
            "following": np.full(count, self.timing.boundary + 1),
            "repeat": np.minimum((histories[1:] == histories[0]).sum(axis=0), MOST_REPEATS),
            "goal": np.full(count, self.goals),
        }


def _thinned(weights: Floats, chance: float) -> tuple[Ints, Floats]:
    """Keep about `KEPT`, by the root of their weight so that long shots live on, without bias."""
    roots = np.sqrt(weights)
    odds = np.minimum(roots * (KEPT / roots.sum()), 1)
    kept = np.flatnonzero(np.diff(np.floor(odds.cumsum() + chance), prepend=0))
    weights = weights[kept] / odds[kept]
    return kept, weights / weights.sum()
