"""Which action comes next, and what the episode is for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nextact.models.semimarkov.adam import Weights
from nextact.models.semimarkov.network import Network, softmax
from nextact.models.semimarkov.prospects import Prospects
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable


class Order(Protocol):
    """Histories are (lags, count), latest action first. Answers hold one history a column."""

    def following(self, histories: Ints, goals: Ints) -> Floats:
        """The chance of each action being next; the last row is the episode's end."""

    def goals(self, histories: Ints) -> Floats:
        """The chance of each goal."""

    def still_to_come(self, histories: Ints) -> list[Floats] | None:
        """For actions, then each part, the chance of starting before the end; None to sample it."""


@storable("PairTable")
@dataclass(frozen=True, eq=False)
class PairTable:
    """Values for some pairs of a last action and an outcome. Action a has `edges[a : a + 2]`."""

    edges: Ints
    outcomes: Ints
    values: Floats

    @classmethod
    def of(cls, actions: Ints, outcomes: Ints, values: Floats | Ints, size: int) -> PairTable:
        """`actions` are in order, and below `size`."""
        return cls(actions.searchsorted(np.arange(size + 1)), outcomes, values.astype(np.float32))

    def add_to(self, scores: Floats, last: Ints) -> Floats:
        """`scores` is (outcomes, histories), and `last` each history's last action."""
        sizes = self.edges[last + 1] - self.edges[last]
        pairs = np.arange(sizes.sum()) + (self.edges[last + 1] - sizes.cumsum()).repeat(sizes)
        cells = self.outcomes[pairs] * len(last) + np.arange(len(last)).repeat(sizes)
        np.add.at(scores.reshape(-1), cells, self.values[pairs])
        return scores


@dataclass(frozen=True, eq=False)
class LearnedOrder:
    """The network, with a correction for pairs of actions that it gets wrong on the whole."""

    network: Network
    weights: Weights
    corrections: PairTable
    prospects: Prospects | None

    def following(self, histories: Ints, goals: Ints) -> Floats:
        logits = self.network.run(self.weights, histories, goals).logits
        return softmax(self.corrections.add_to(logits, histories[0]))

    def goals(self, histories: Ints) -> Floats:
        unknown = np.full(histories.shape[1], self.network.goals)
        return softmax(self.network.run(self.weights, histories, unknown).goal_logits)

    def still_to_come(self, histories: Ints) -> list[Floats] | None:
        if self.prospects is None:
            return None
        items = self.network.items
        chances = self.prospects(items, histories)
        return [chances[items.level == level][:-1] for level in range(len(items.of_action))]
