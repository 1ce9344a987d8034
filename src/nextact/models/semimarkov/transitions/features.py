"""The features of a history: for each action and part, how recently and how often it was done.

A label is an action, or one value of a part, such as a verb. Its level says which: 0 for actions,
then one for each part.
"""

from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.transitions.base import MEMORY
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints, distinct

# Exponentially decayed counts: of the last action, the last few, the last dozens, and all.
# Each has its decay, and the number of lags that it reaches.
DECAYS = ((1, 1), (0.5, 6), (0.9, 32), (1, MEMORY))
_LAG_WEIGHTS = [
    (decay ** np.arange(lags, dtype=np.float32)).astype(float) for decay, lags in DECAYS
]
# Those four, whether it was done at all, and how often it followed the last action before.
FEATURES = len(_LAG_WEIGHTS) + 2
# The feature that counts over all lags.
COUNT = 3
# At most this many labels are inputs of a network.
MOST_INPUTS = 512


class HistoryFeatures(NamedTuple):
    """Sparse: an entry for each distinct `label` in each `history`. `values` is (6, entries)."""

    label: Ints
    history: Ints
    values: Floats


class HistoryEncoder:
    """Numbers the labels (actions, the boundary, then each part's values), and finds features.

    Attributes:
        count: The number of labels.
        level: Each label's level.
        of_action: (levels, actions + 1): the labels of each action, and of the boundary.
        padded: (actions + 2, levels): the same, and last a label for what pads a history.
        inputs: How many labels a network takes as inputs.
        commonest: Those labels.
        rank: Each label's place among them, or `inputs` if it has none.
    """

    def __init__(self, schema: Schema) -> None:
        actions = schema.actions
        parts = [actions.part(part) for part in actions.parts]
        # Each part has one more value, for the boundary.
        edges = np.cumsum([0, len(actions) + 1, *(len(values) + 1 for values, _ in parts)])
        self.count = int(edges[-1])
        self.level = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        values = np.array([np.arange(len(actions)), *(numbers for _, numbers in parts)])
        self.of_action = np.column_stack([edges[:-1, None] + values, edges[1:] - 1])
        # Padding has a label past the last, which is left out of the features.
        self.padded = np.vstack([self.of_action.T, np.full(len(values), self.count)])
        # Only common labels get weights of their own as inputs. Where verbs and nouns say what an
        # action is, theirs are enough, and far fewer.
        by_parts = len({tuple(parts) for parts in self.of_action[1:].T}) > 0.9 * (len(actions) + 1)
        candidates = self.of_action[int(by_parts) :]
        counts = np.tile(np.append(schema.counts, schema.counts.max()), len(candidates))
        counts = np.bincount(candidates.ravel(), counts, self.count)
        self.inputs = min(int(np.count_nonzero(counts)), MOST_INPUTS)
        order = np.argsort(-counts, kind="stable")
        self.commonest, self.rank = order[: self.inputs], np.minimum(order.argsort(), self.inputs)

    def features(self, histories: Ints) -> HistoryFeatures:
        """The features of `histories`, which is (lags, count) with the latest action first."""
        count = histories.shape[1]
        labels = self.padded.take(histories, axis=0)  # (lags, count, levels)
        cells = (labels * count + np.arange(count)[:, None]).ravel()
        chosen, entries = distinct(cells, (self.count + 1) * count)

        values = np.ones((FEATURES, len(chosen)), dtype=np.float32)
        for feature, weights in zip(values, _LAG_WEIGHTS, strict=False):
            mass = weights[: len(labels)].repeat(labels[0].size)
            feature[:] = np.bincount(entries[: len(mass)], mass, len(chosen))
        (seen_after,) = (labels[1:] == labels[0]).ravel().nonzero()
        values[5] = np.bincount(entries[seen_after], minlength=len(chosen))
        (real,) = (cells[chosen] < self.count * count).nonzero()
        chosen, values = chosen[real], values.take(real, axis=1)
        # Roots keep a long run of one action from drowning the rest.
        np.sqrt(values, out=values)
        values[COUNT] = (values[COUNT] - 1) / 2
        label, history = np.divmod(cells[chosen], count)
        return HistoryFeatures(label, history, values)
