"""An exact filter of the action under way and its age: a hidden semi-Markov chain.

It draws nothing, so its answers are smooth in the evidence. It knows only which action follows
which. Whole histories, for the transitions that know more, are traced back from it when needed.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from nextact.models.semimarkov.durations.log_time import LOGISTIC_SCALE, TINY
from nextact.models.semimarkov.recognition.hypotheses import UNIFORM_SHARE, Hypotheses
from nextact.models.semimarkov.transitions.base import MEMORY, PairTable
from nextact.utils.arrays import Array, Floats, Ints, read_only
from nextact.utils.storable import storable

RUNNING, PAUSED = range(2)
# Ages are counted in updates, and the last of these holds all that are older.
AGES = 48
HISTORIES = 128
# The share of episodes that are taken to be joined in the middle, at any action.
JOINING_SHARE = 0.2
# Histories reach so many updates back, or fewer in a large vocabulary.
REMEMBERED_UPDATES, REMEMBERED_VALUES = 320, 2**18


class Runs(NamedTuple):
    """Stretches of one action, or of the beginning, and what followed. Times are in updates."""

    action: Ints
    length: Floats
    pause: Floats
    following: Ints


class Filtered(NamedTuple):
    """What the filter holds after some `updates`. It is never changed.

    Attributes:
        cells: (2, actions + 1, ages): the probability of each latest action, running or paused,
            and of how long that has been so. The last action stands for the beginning.
        trail: (updates, 2, actions + 1): for the latest updates, how likely a new start was to
            follow each action, and the share of each action's probability that was new.
    """

    updates: int
    cells: Floats
    trail: Floats


@storable("Chain")
@dataclass(frozen=True, eq=False)
class Chain:
    """Actions and the pauses after them, in steps of one update.

    Attributes:
        hazard: The probability of leaving each of the filter's cells within an update.
        pauses: The probability that each action is followed by a pause.
        pairs: How often each action followed each.
    """

    hazard: Floats
    pauses: Floats
    pairs: PairTable

    @classmethod
    def fit(cls, runs: Runs, actions: int) -> Self:
        """From `runs` of so many `actions`. That number stands for the beginning, and the end."""
        action, length, pause, following = runs
        size, real, goes_on = actions + 1, action < actions, following < actions
        paused = (pause > 0.5) | ~goes_on
        hazard = np.array(
            [
                _hazard(action[real], length[real], size),
                _hazard(action[paused & goes_on], pause[paused & goes_on], size),
            ]
        )
        hazard[RUNNING, -1] = 1
        # A pause after the last action never ends.
        hazard[PAUSED] *= _rates(action[paused], goes_on[paused], size)[:, None]
        cells, counts = np.unique((action * size + following)[goes_on], return_counts=True)
        pairs = PairTable.of(*np.divmod(cells, size), counts, size)
        return cls(hazard, _rates(action, paused, size), pairs)

    def __post_init__(self) -> None:
        # Made at once, as a fitted model never changes, but not saved, as it can be large.
        vars(self)["_following"] = self._smoothed()

    @property
    def following(self) -> Floats:
        """(actions + 1, actions + 1): each row is what may follow an action."""
        return np.asarray(vars(self)["_following"])

    def _smoothed(self) -> Floats:
        """The `pairs` as probabilities, backed off to how common each action is (Witten-Bell)."""
        size = len(self.pauses)
        counts = self.pairs.add_to(np.zeros((size, size)), np.arange(size)).T
        # An action follows itself only if it did in training, or nothing else can.
        others = (np.arange(size) < size - 1) * (1 - (1 - 1e-6) * np.eye(size))
        common = _normalised(others * (counts.sum(axis=0) + 0.5))
        seen = _normalised(counts + (0.5 * (counts > 0).sum(axis=1)[:, None] + 0.1) * common)
        shares = np.append(np.full(size - 1, UNIFORM_SHARE), JOINING_SHARE)[:, None]
        return read_only((1 - shares) * seen + shares * _normalised(others))

    def initial(self) -> Filtered:
        """At time zero nothing has begun, or the first action has."""
        cells = np.zeros_like(self.hazard)
        cells[RUNNING, -1, 0] = 1
        size = len(self.pauses)
        return self.advance(Filtered(-1, cells, np.zeros((0, 2, size))), np.ones((1, size)))

    def advance(self, before: Filtered, likelihoods: Floats) -> Filtered:
        """After an update for each row of `likelihoods`, which are of the actions and of idling."""
        size = len(self.pauses)
        cells, trail = before.cells, np.empty((len(likelihoods), 2, size))
        for likelihood, (leaving, new) in zip(likelihoods, trail, strict=True):
            cells, leaving[:] = self.step(cells)
            cells = _capped(weighed(cells, likelihood))
            totals = cells.sum(axis=(0, 2))
            np.divide(cells[RUNNING, :, 0], totals + TINY, out=new)
            cells /= totals.sum()
        kept = min(REMEMBERED_UPDATES, REMEMBERED_VALUES // size)
        latest = np.concatenate([before.trail, trail])[-kept:]
        return Filtered(before.updates + len(likelihoods), cells, latest)

    def step(self, cells: Floats, share: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """`cells`, with one more age, after this `share` of an update; and what was followed.

        Both may have further axes in front.
        """
        moved = np.empty((*cells.shape[:-1], AGES + 1))
        leaves = cells * (share * self.hazard)
        np.subtract(cells, leaves, out=moved[..., 1:])
        left = leaves.sum(axis=-1)
        moved[..., PAUSED, :, 0] = pausing = left[..., RUNNING, :] * self.pauses
        followed = left[..., RUNNING, :] - pausing + left[..., PAUSED, :]
        moved[..., RUNNING, :, 0] = followed @ self.following
        return moved, followed

    def expected(self, present: Floats, horizons: tuple[int, ...]) -> list[Floats]:
        """From the cells that `step` gave: what is under way at later `horizons`, and is next."""
        found, cells = [], present
        for updates in range(1, horizons[-1] + 1):
            cells = self.step(_capped(cells))[0]
            if updates in horizons:
                found.append(under_way(cells))
        return [*found, present.sum(axis=(-3, -1)) @ self.following[:, :-1]]

    def traced(
        self, before: Filtered, present: Floats, followed: Floats, share: float
    ) -> Hypotheses:
        """Histories that lead to the `present`, a `share` of an update after `before`.

        Their times are in updates from the present.
        """
        boundary, uniforms = len(self.pauses) - 1, _uniforms()
        # Unlikely actions get more than their share of histories, with less weight.
        totals = present.sum(axis=2, keepdims=True)
        below = (present / np.sqrt(totals + TINY)).cumsum()
        drawn = below.searchsorted((np.arange(HISTORIES) + 0.5) / HISTORIES * below[-1])
        state, age = np.divmod(drawn, AGES + 1)
        weights = totals.take(state) / np.bincount(state)[state]
        paused, action = np.divmod(state, boundary + 1)

        leaving, last = np.vstack([before.trail[:, 0], followed]), len(before.trail)
        # Going back, a start is met at these rates, as in a Poisson process.
        rates = -np.log1p(-before.trail[:, 1].T.clip(max=1 - 1e-9))
        passed = np.append(0, rates.cumsum())

        def began(action: Ints, by: Ints, uniform: Floats) -> Ints:
            """The update before `by` at which each `action` began; negative if it is forgotten."""
            first = action * last
            met = passed.searchsorted(passed[first + by.clip(0)] + np.log(uniform))
            return np.asarray(met - 1 - first)

        is_exact = (paused == RUNNING) & (age < AGES - 1)
        update = np.where(is_exact, last - age, began(action, last - age, uniforms[0, 0]))
        since_start, since_end = (
            np.where(updates > 0, updates - 0.5 + share, share / 2)
            for updates in (last - update.clip(-1), age)
        )
        # The oldest cell does not say when its pause began.
        since_end = np.where(age < AGES - 1, since_end, np.maximum(since_end, since_start - AGES))

        histories = np.full((MEMORY, HISTORIES), boundary + 1)
        histories[0], live, depth = action, np.arange(HISTORIES), 1
        while depth < MEMORY and (goes_on := (action < boundary) & (update >= 0)).any():
            live, action, update = live[goes_on], action[goes_on], update[goes_on]
            draws = uniforms[depth].take(live, axis=1)
            below = (leaving[update] * self.following.T[action]).cumsum(axis=1)
            histories[depth, live] = action = (draws[0] * below[:, -1] > below.T).sum(axis=0)
            update, depth = began(action, update, draws[1]), depth + 1
        since_end = np.where(paused, since_end, np.nan)
        return Hypotheses(histories[: depth + 1], weights / weights.sum(), -since_start, -since_end)


def under_way(cells: Floats) -> Floats:
    """The probability of each action running, and last that of idling."""
    totals = cells.sum(axis=-1)
    running: Floats = totals[..., RUNNING, :]
    running[..., -1] = totals[..., PAUSED, :].sum(axis=-1)
    return running


def weighed(cells: Floats, likelihood: Floats) -> Floats:
    """`cells`, multiplied in place by the `likelihood` of each action and of idling."""
    cells[..., RUNNING, :, :] *= likelihood[..., None]
    cells[..., PAUSED, :, :] *= likelihood[..., -1:, None]
    return cells


def _normalised(rows: Floats) -> Floats:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def _capped(cells: Floats) -> Floats:
    """With the age that `step` added merged into the one before."""
    capped = cells[..., :-1].copy()
    capped[..., -1] += cells[..., -1]
    return capped


def _rates(action: Ints, happened: Array, size: int) -> Floats:
    """How often something `happened` after each action, shrunk to how often it did after any."""
    usual = (happened.sum() + 0.5) / (len(happened) + 1)
    rates: Floats = (np.bincount(action, happened, size) + usual) / (
        np.bincount(action, minlength=size) + 1
    )
    return rates


def _hazard(action: Ints, lengths: Floats, size: int) -> Floats:
    """(actions, ages), of a log-logistic distribution for the `lengths` of each action."""
    logs, counts = np.log(lengths.clip(0.1)), np.bincount(action, minlength=size)
    usual = logs.mean() if len(logs) else 0.0
    location = (np.bincount(action, logs, size) + 0.5 * usual) / (counts + 0.5)
    squares = np.square(logs - location[action])
    variance = (np.bincount(action, squares, size) + 4 * (squares.sum() + 1) / (len(logs) + 1)) / (
        counts + 4
    )
    scale = LOGISTIC_SCALE * np.sqrt(variance).clip(0.2)
    ages = np.log(np.arange(AGES + 1) + 0.5)
    survival = 1 / (1 + np.exp((ages - location[:, None]) / scale[:, None]))
    hazard: Floats = 1 - survival[:, 1:] / survival[:, :-1]
    # What usually outlasts the ages leaves the oldest in about its usual length.
    hazard[:, -1] = np.where(location > ages[-1], np.exp(-location), hazard[:, -1])
    return hazard.clip(1e-4, 0.9)


@cache
def _uniforms() -> Floats:
    """Two stratified rows for each step back. They never vary, so histories move only a little."""
    ranks = np.random.default_rng(0).random((MEMORY, 2, HISTORIES)).argsort(axis=-1)
    return read_only((ranks + 0.5) / HISTORIES)
