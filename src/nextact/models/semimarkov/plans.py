"""Planning from counts of whole plans, backed off to a chain of actions within each goal."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nextact.models.semimarkov.events import Events
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# The chain counts for this many whole plans seen between the same ends.
CHAIN_WEIGHT = 4.0
# The chance of a jump to any action at all, which makes every pair of ends reachable.
LEAP = 1e-4
BEAM = 32


@storable("Procedures")
@dataclass(frozen=True, eq=False)
class Procedures:
    """The training episodes as one run of states, with -1 between them.

    A state is an action under a goal. Every action has at least one.
    """

    run: Ints
    action: Ints
    goal: Ints

    @classmethod
    def of(cls, events: Events, goals: int) -> Procedures:
        real = events.position > 0
        unseen = np.setdiff1d(np.arange(events.boundary), events.action)
        keys = np.append(
            events.goal[real] * events.boundary + events.action[real],
            goals * events.boundary + unseen,
        )
        keys, states = np.unique(keys, return_inverse=True)
        run = np.full(len(real), -1, dtype=np.int32)
        run[real] = states[: real.sum()]
        goal, action = np.divmod(keys, events.boundary)
        return cls(run, action, goal)

    def plans(
        self, first: Floats, last: Floats, steps: int, goal: int | None, k: int, whole: bool = True
    ) -> list[tuple[tuple[int, ...], float]]:
        """The `k` likeliest plans, given each action's chance of being either end."""
        # An end's chance over its frequency is how well each action fits the evidence.
        frequency = np.bincount(self.action, self._counts)
        first, last = (end / frequency / (end / frequency).max() for end in (first, last))
        first, last = first[self.action], last[self.action]
        if goal is not None:
            first = first * np.where(self.goal == goal, 1, LEAP)
        scores: dict[tuple[int, ...], float] = defaultdict(float)
        for plan, chance in self._search(first, last, steps, max(BEAM, 2 * k)):
            scores[plan] += CHAIN_WEIGHT * chance
        total = CHAIN_WEIGHT
        if whole:
            windows, counts = self._windows(steps)
            weights = counts * first[windows[:, 0]] * last[windows[:, -1]]
            total += weights.sum()
            seen = np.flatnonzero(weights)
            for row in seen[np.argsort(-weights[seen], kind="stable")[: max(256, k)]]:
                scores[tuple(self.action[windows[row]].tolist())] += weights[row]
        ranked = sorted(scores.items(), key=lambda item: (-item[1], item[0]))
        return [(plan, float(score / total)) for plan, score in ranked[:k]]

    def _search(
        self, first: Floats, last: Floats, steps: int, width: int
    ) -> list[tuple[tuple[int, ...], float]]:
        """Beam search, guided by each state's exact chance of reaching the last end in time."""
        source, target, chance, stray = self._chain
        share = self._counts / np.bincount(self.goal, self._counts)[self.goal]
        anywhere = LEAP * self._counts / self._counts.sum()
        reaching = [last]
        for _ in range(steps - 1):
            ahead = reaching[-1]
            within_goal = np.bincount(self.goal, share * ahead)[self.goal]
            reaching.append(
                np.bincount(source, chance * ahead[target], len(last))
                + stray * within_goal
                + anywhere @ ahead
            )
        paths = np.empty((1, 0), dtype=int)
        weights = (self._counts * first / (self._counts * first @ reaching[-1]))[None]
        while True:
            promise = (weights * reaching.pop()).ravel()
            best = np.flatnonzero(promise)
            if len(best) > width:
                best = best[np.argpartition(-promise[best], width)[:width]]
            parent, state = np.divmod(best, len(last))
            paths = np.column_stack([paths[parent], state])
            if not reaching:
                return list(
                    zip(map(tuple, self.action[paths].tolist()), promise[best], strict=True)
                )
            onward = stray[state, None] * share * (self.goal[state, None] == self.goal) + anywhere
            for row, edges in enumerate(
                map(slice, source.searchsorted(state), source.searchsorted(state + 1))
            ):
                onward[row, target[edges]] += chance[edges]
            weights = weights.ravel()[best, None] * onward

    @cached_property
    def _counts(self) -> Floats:
        return np.bincount(self.run[self.run >= 0], minlength=len(self.action)) + 0.1

    @cached_property
    def _chain(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Each transition seen, with its chance, and each state's chance of one not seen."""
        pairs, counts = self._windows(2)
        source, target = pairs.T
        unseen = 0.25 * np.bincount(source, minlength=len(self.action)) + 0.1
        totals = np.bincount(source, counts, len(self.action)) + unseen
        return source, target, counts / totals[source], unseen / totals

    def _windows(self, steps: int) -> tuple[Ints, Ints]:
        """The distinct runs of this many states, in order, and how often each occurs."""
        if steps not in self._known_windows:
            windows = sliding_window_view(np.pad(self.run, (0, steps), constant_values=-1), steps)
            inside = windows[(windows >= 0).all(axis=1)]
            self._known_windows[steps] = np.unique(inside, axis=0, return_counts=True)
        return self._known_windows[steps]

    @cached_property
    def _known_windows(self) -> dict[int, tuple[Ints, Ints]]:
        return {}
