"""Where an episode stands: one history if its labels are known, else several with weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nextact.models.semimarkov.order import Order
from nextact.models.semimarkov.regression import Context
from nextact.models.semimarkov.timing import MOST_REPEATS, Paces, Timing
from nextact.models.semimarkov.traces import MEMORY
from nextact.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Situation:
    """One hypothesis a column. The latest action to have begun is its `anchor`.

    `end` is NaN while the anchor runs. `others` are earlier actions that are still running.
    """

    histories: Ints
    weights: Floats
    goals: Floats
    anchor: Context
    start: Floats
    end: Floats
    paces: Paces
    others: Context
    other_starts: Floats

    @property
    def goal_is_given(self) -> bool:
        """Inferred chances are never exactly zero."""
        return not self.goals.all()

    @classmethod
    def of_labels(
        cls,
        numbers: Ints,
        starts: Floats,
        ends: Floats,
        goal: int | None,
        goal_kinds: int,
        order: Order,
        timing: Timing,
    ) -> Situation:
        boundary = timing.boundary
        actions = np.append(boundary, np.where(numbers < 0, boundary + 1, numbers))
        starts, ends = np.append(0, starts), np.append(0, ends)
        known = actions[actions <= boundary][::-1]
        histories = np.append(known, boundary + 1)[:MEMORY, None]
        goals = goal_chances(order, histories, goal, goal_kinds)
        context = {
            "action": actions,
            "previous": np.append(boundary, actions[:-1]),
            "following": np.append(actions[1:], boundary + 1),
            "repeat": np.minimum(
                np.tril(actions[:, None] == actions).sum(axis=1) - 1, MOST_REPEATS
            ),
            "goal": np.full(len(actions), goals.argmax()),
        }
        others = np.flatnonzero(np.isnan(ends[:-1]))
        return cls(
            histories,
            np.ones(1),
            goals,
            {name: column[-1:] for name, column in context.items()},
            starts[-1:],
            ends[-1:],
            timing.paces(context, starts, ends),
            {name: column[others] for name, column in context.items()},
            starts[others],
        )


def goal_chances(order: Order, histories: Ints, given: int | None, goals: int) -> Floats:
    """(goals, histories). A model with no goals has the single goal 0, which is "unknown"."""
    if goals and given is None:
        return order.goals(histories).astype(float)
    chances = np.zeros((max(goals, 1), histories.shape[1]))
    chances[given or 0] = 1
    return chances
