"""What a history of actions leaves behind: for each action and part, how recent and how often."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

# The latest actions that the model reads. A fixed number keeps each forecast's cost constant.
MEMORY = 128
# Weighted counts over lags: of the last action, the last few, the last dozens, and all.
_LAG_WEIGHTS = [
    decay ** np.arange(lags, dtype=np.float32)
    for decay, lags in ((1, 1), (0.5, 6), (0.9, 32), (1, MEMORY))
]
# Those four, whether it was done at all, and how often it followed the last action before.
TRACES = len(_LAG_WEIGHTS) + 2
COUNT = 3
MOST_READ = 512


class Traces(NamedTuple):
    """One entry for each distinct item in each history. `values` is (traces, entries)."""

    item: Ints
    history: Ints
    values: Floats


class Items:
    """Numbers the actions, then the boundary, then the values of each part, such as each verb."""

    def __init__(self, schema: Schema) -> None:
        actions = schema.actions
        parts = [actions.part(part) for part in actions.parts]
        # Each part has one more value, for the boundary.
        edges = np.cumsum([0, len(actions) + 1, *(len(values) + 1 for values, _ in parts)])
        self.count = int(edges[-1])
        self.level = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        values = [np.arange(len(actions)), *(numbers for _, numbers in parts)]
        # (levels, actions + 1): the items of each action, and of the boundary.
        self.of_action = np.array(
            [
                np.append(first + numbers, stop - 1)
                for (first, stop), numbers in zip(pairwise(edges), values, strict=True)
            ]
        )
        # Only common items get weights of their own as inputs. Where verbs and nouns say what an
        # action is, theirs are enough, and far fewer.
        by_parts = len({tuple(parts) for parts in self.of_action[1:].T}) > 0.9 * (len(actions) + 1)
        readable = self.of_action[int(by_parts) :]
        counts = np.tile(np.append(schema.counts, schema.counts.max()), len(readable))
        counts = np.bincount(readable.ravel(), counts, self.count)
        self.read = min(int(np.count_nonzero(counts)), MOST_READ)
        order = np.argsort(-counts, kind="stable")
        self.commonest, self.rank = order[: self.read], np.minimum(order.argsort(), self.read)

    def traces(self, histories: Ints) -> Traces:
        """`histories` is (lags, count), with the latest action first."""
        count = histories.shape[1]
        lag, history = (histories < self.of_action.shape[1]).nonzero()
        items = self.of_action[:, histories[lag, history]].T  # (steps, levels), in order of lag
        cells = items * count + history[:, None]
        # Number the distinct cells without sorting: whichever step writes last speaks for its cell.
        slots, steps = np.empty(self.count * count, dtype=np.int32), np.arange(cells.size)
        slots[cells.ravel()] = steps
        distinct = cells.ravel()[slots[cells.ravel()] == steps]
        slots[distinct] = np.arange(len(distinct))
        entries = slots[cells]

        values = np.ones((TRACES, len(distinct)), dtype=np.float32)
        for trace, weights in zip(values, _LAG_WEIGHTS, strict=False):
            recent = lag.searchsorted(len(weights))
            mass = weights[lag[:recent]].repeat(items.shape[1])
            trace[:] = np.bincount(entries[:recent].ravel(), mass, len(distinct))
        earlier = np.vstack([histories[1:], histories[-1:] + self.count])[lag, history]
        echoes = items[history] == self.of_action.take(earlier, axis=1, mode="clip").T
        echoes &= (earlier < self.of_action.shape[1])[:, None]
        values[5] = np.bincount(entries[echoes], minlength=len(distinct))
        # Roots keep a long run of one action from drowning the rest.
        np.sqrt(values, out=values)
        values[COUNT] = (values[COUNT] - 1) / 2
        return Traces(distinct // count, distinct % count, values)
