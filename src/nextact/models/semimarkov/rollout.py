"""Sampling what follows a situation, only as far as questions need.

Nothing here depends on the present moment, so one rollout serves every forecast until the next
action starts or ends.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from nextact import limits
from nextact.models.semimarkov.log_time import LOGISTIC_SCALE, Law
from nextact.models.semimarkov.order import Order
from nextact.models.semimarkov.situation import Situation
from nextact.models.semimarkov.timing import MOST_REPEATS, Clocks, Timing
from nextact.models.semimarkov.traces import MEMORY
from nextact.utils.arrays import Floats, Ints

# An endless future is dropped once it is this unlikely to have gone on so long.
NEGLIGIBLE = 1e-3
# Where episodes have more steps than this, their ends are too far off to sample.
LONGEST_TO_FINISH = 500


class Dice:
    """The same evenly spread uniform numbers for every forecast.

    They make forecasts repeatable, smooth in time, and more exact than independent draws.
    """

    def __init__(self, seed: int, samples: int) -> None:
        self.samples = samples
        self._seed = seed
        self._rolled = np.empty((0, 5, samples))

    def __getitem__(self, rolls: slice) -> Floats:
        """(rolls, 5, samples)."""
        if rolls.stop > len(self._rolled):
            keys = np.random.default_rng(self._seed).random((2 * rolls.stop + 8, 6, self.samples))
            self._rolled = (keys[:, 1:].argsort(axis=2) + 0.01 + 0.98 * keys[:, :1]) / self.samples
        return self._rolled[rolls]


class Rollout:
    """Arrays are (steps, samples). `starts` count from each sample's first new action.

    The last row of `actions` is not timed yet, since a duration depends on what follows. In an
    `endless` rollout no sample ends; `endings` holds the chance that it would have, at each step.
    """

    def __init__(
        self, situation: Situation, order: Order, timing: Timing, dice: Dice, endless: bool
    ) -> None:
        self.situation, self.timing, self.dice, self.endless = situation, timing, dice, endless
        self.order, self.boundary = order, timing.boundary
        self._can_end = not endless and timing.steps_per_ending <= LONGEST_TO_FINISH
        samples = dice.samples
        setup = dice[0:1][0]
        self.luck = LOGISTIC_SCALE * np.log(1 / setup[:2] - 1)

        # Spread the samples evenly over pairs of a hypothesis and a goal.
        joint = situation.goals * situation.weights
        below = joint.ravel().cumsum()
        picks = below.searchsorted((np.arange(samples) + 0.5) / samples * below[-1])
        self.goal, self.origin = np.divmod(picks, joint.shape[1])
        pairs, first, pair = np.unique(picks, return_index=True, return_inverse=True)
        chances = order.following(situation.histories[:, self.origin[first]], self.goal[first])
        shares = np.bincount(pair) / samples if len(situation.weights) > 1 else joint.ravel()[pairs]
        # Each step's mean chances are far finer than counts of the samples.
        self.chances = [chances @ (shares / shares.sum())]
        if len(situation.goals) > 1 and not situation.goal_is_given:
            # The samples cannot hold every goal, so the order that ignores it has an equal say.
            unknown = np.full(len(situation.weights), len(situation.goals))
            self.chances[0] += order.following(situation.histories, unknown) @ situation.weights
            self.chances[0] /= 2

        self._histories = situation.histories[:, self.origin]
        self._live = np.arange(samples)
        self._going = np.ones(samples)
        self._steps: list[tuple[Ints, Ints, Floats]] = []
        self._take(chances[:, pair])
        actions, _, endings = self._steps[0]
        self.actions, self.endings = actions[None], endings[None]
        self.starts = np.zeros((1, samples))
        self.durations = np.empty((0, samples))

    @cached_property
    def anchor_clocks(self) -> Clocks:
        context = {name: column[self.origin] for name, column in self.situation.anchor.items()}
        context |= {"following": self.actions[0], "goal": self.goal}
        return self.timing.clocks(context, self.situation.paces, self.luck)

    @cached_property
    def clocks_by_follower(self) -> Clocks:
        """The first hypothesis' anchor, once for each thing that may follow it."""
        following = np.arange(self.boundary + 1)
        context = {
            name: column[:1].repeat(len(following))
            for name, column in self.situation.anchor.items()
        }
        return self.timing.clocks(context | {"following": following}, self.situation.paces)

    @cached_property
    def other_durations(self) -> Law:
        """Of each other running action in turn, for every sample."""
        others, samples = self.situation.others, self.dice.samples
        context = {name: column.repeat(samples) for name, column in others.items()}
        luck = np.tile(self.luck[0], len(others["action"]))
        return self.timing.duration.law(context, self.situation.paces.duration, luck)

    @property
    def finished(self) -> bool:
        return (
            bool((self.actions[-1] >= self.boundary).all())
            or len(self.durations) >= limits.STEPS.most
        )

    def grow(self, wanted: int = 0) -> None:
        """Add some steps: few at first, since most questions look only a little ahead."""
        timed = len(self.durations)
        limits.SAMPLED_STEPS.check(self.dice.samples * max(wanted, timed))
        for _ in range(min(max(wanted - timed, timed, 1), 16)):
            self.chances.append(np.zeros(self.boundary + 1))
            if not len(self._live):
                self._take(np.empty((self.boundary + 1, 0)))
                break
            chances = self.order.following(self._histories, self.goal[self._live])
            self.chances[-1] += chances.mean(axis=1)
            self._take(chances)
        actions, repeats, endings = (
            np.array(rows) for rows in zip(*self._steps[timed:], strict=True)
        )
        before = self.actions[-2] if timed else self.situation.anchor["action"][self.origin]
        steps, samples = cells = (actions[:-1] < self.boundary).nonzero()
        context = {
            "action": actions[cells],
            "previous": np.vstack([before, actions])[cells],
            "following": actions[1:][cells],
            "repeat": repeats[cells],
            "goal": self.goal[samples],
        }
        clocks = self.timing.clocks(context, self.situation.paces, self.luck[:, samples])
        shares = self.dice[timed + 2 : timed + len(actions) + 1][steps, 1:, samples].T
        durations, advances = np.full((2, len(actions) - 1, len(before)), np.inf)
        durations[cells], advances[cells] = clocks.draw(shares)
        self.actions = np.vstack([self.actions, actions[1:]])
        self.endings = np.vstack([self.endings, endings[1:]])
        self.durations = np.vstack([self.durations, durations])
        self.starts = np.vstack(
            [self.starts[:-1], np.vstack([self.starts[-1], advances]).cumsum(axis=0)]
        )

    def _take(self, chances: Floats) -> None:
        """Draw one more action for each live sample."""
        live, step = self._live, len(self._steps) + 2
        below = chances[: -1 if self.endless else None].cumsum(axis=0)
        drawn = (
            below < (self.dice[step : step + 1][0, 0, live] * below[-1]).astype(below.dtype)
        ).sum(axis=0)
        # A sample caught in a loop ends, once it is far longer than any episode in training.
        if self._can_end and len(self._steps) > 2 * self.timing.longest_episode + 10:
            drawn[:] = self.boundary
        actions = np.full(self.dice.samples, self.boundary + 1)
        repeats, endings = np.zeros_like(actions), np.zeros(len(actions))
        actions[live] = drawn
        repeats[live] = np.minimum((self._histories == drawn).sum(axis=0), MOST_REPEATS)
        if self.endless:
            endings[live] = self._going[live] * chances[-1]
            self._going -= endings
            goes_on = self._going[live] > NEGLIGIBLE
        else:
            goes_on = drawn < self.boundary
        self._steps.append((actions, repeats, endings))
        self._histories = np.vstack([drawn, self._histories[: MEMORY - 1]])[:, goes_on]
        self._live = live[goes_on]
