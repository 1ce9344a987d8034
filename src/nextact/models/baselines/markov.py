"""A first-order chain: the next action depends on the last one alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.models.semimarkov import (
    EventTable,
    PairTable,
    SemiMarkovBase,
    TimingModel,
    TransitionModel,
)
from nextact.timeline import Dataset
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable


@storable("Bigram")
@dataclass(frozen=True, eq=False)
class Bigram:
    """Counts of an outcome after each action, with Witten-Bell smoothing to its frequency."""

    counts: PairTable
    frequency: Floats

    @classmethod
    def fit(cls, events: EventTable, outcomes: Ints, size: int) -> Self:
        """Count each row's entry of `outcomes`. One of `size` or more is unknown, and skipped."""
        known = outcomes < size
        keys, counts = np.unique(events.action[known] * size + outcomes[known], return_counts=True)
        frequency = np.bincount(outcomes[known], minlength=size) + 0.5
        table = PairTable.of(keys // max(size, 1), keys % max(size, 1), counts, events.boundary + 2)
        return cls(table, (frequency / frequency.sum()).astype(np.float32))

    def __call__(self, last: Ints) -> Floats:
        """(outcomes, histories): the probabilities after each history's `last` action."""
        kinds = np.maximum(np.diff(self.counts.edges)[last], 1).astype(np.float32)
        counts = self.counts.add_to(self.frequency[:, None] * kinds, last)
        counts /= counts.sum(axis=0)
        return counts


@dataclass(frozen=True, eq=False)
class BigramTransitions(TransitionModel):
    """The next action and the goal, each from its own bigram."""

    to_next: Bigram
    to_goal: Bigram

    def next_action(self, histories: Ints, goals: Ints) -> Floats:
        return self.to_next(histories[0])

    def goal(self, histories: Ints) -> Floats:
        return self.to_goal(histories[0])


class Markov(SemiMarkovBase):
    """The next action and the goal from the last action alone, with the default model's timing.

    Args:
        seed: Seeds fitting and sampling.
        samples: The number of futures behind each forecast, as for `SemiMarkov`.
    """

    counts_whole_plans = False

    def _fit(self, data: Dataset, events: EventTable) -> None:
        self.timing = TimingModel.fit(events, self.schema, events.covariates())
        self.to_next = Bigram.fit(events, events.following, events.boundary + 1)
        self.to_goal = Bigram.fit(events, events.goal, self.schema.goal_kinds)

    def _build(self) -> None:
        self._transitions = BigramTransitions(self.schema.goal_kinds, self.to_next, self.to_goal)
