"""Extremely randomised trees, grown by scikit-learn and kept as plain arrays."""

import math
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

MOST_ROWS = 8000
DEPTH = 20
LEAF = 4
# Growing a tree takes memory for each class, so a large vocabulary shares so many between them.
MOST_CLASSES = 64


@storable("Forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves name a few training rows, so that its size does not grow with the classes.

    A node's left child is the node after it. A leaf is its own right child, and always goes there.

    Attributes:
        roots: The first node of each tree.
        column: The input that each node tests.
        threshold: The value above which it goes right.
        right: The node that it then goes to.
        examples: (nodes, `LEAF`): the rows of `labels` that fell in each leaf.
        labels: (rows, targets).
    """

    roots: Ints
    column: Ints
    threshold: Floats
    right: Ints
    examples: Ints
    labels: Ints

    @classmethod
    def fit(cls, inputs: Floats, labels: Ints, count: int) -> Self:
        """Grow `count` trees that tell `labels` from `inputs`."""
        from sklearn.ensemble import ExtraTreesClassifier

        stride = math.ceil(len(inputs) / MOST_ROWS)
        inputs, labels = inputs[::stride], labels[::stride]
        grower = ExtraTreesClassifier(count, max_depth=DEPTH, min_samples_leaf=LEAF, random_state=0)
        with warnings.catch_warnings():
            # It warns of a single target, and of labels that are nearly all different.
            warnings.simplefilter("ignore", UserWarning)
            grower.fit(inputs, labels % MOST_CLASSES)
        trees = [grown.tree_ for grown in grower.estimators_]
        examples = map(_spread_over, grower.apply(inputs).T, (tree.node_count for tree in trees))
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        right = np.concatenate([t.children_right for t in trees])
        leaf = right < 0
        right = np.where(leaf, np.arange(len(leaf)), right + roots[:-1].repeat(np.diff(roots)))
        threshold = np.where(leaf, -np.inf, np.concatenate([t.threshold for t in trees]))
        return cls(
            roots[:-1],
            _narrow(np.concatenate([t.feature for t in trees]).clip(0)),
            threshold.astype(np.float32),
            right.astype(np.int32),
            _narrow(np.vstack(list(examples))),
            _narrow(labels),
        )

    def probabilities(self, inputs: Floats, classes: int, targets: int) -> Floats:
        """(classes, targets, rows): the votes for the first `targets` of the labels."""
        roots, count = self.roots, len(inputs)
        nodes, first = np.tile(roots, count), np.arange(count).repeat(len(roots)) * inputs.shape[1]
        for _ in range(DEPTH):
            above = inputs.take(first + self.column.take(nodes)) > self.threshold.take(nodes)
            nodes = np.where(above, self.right.take(nodes), nodes + 1)
        examples = self.examples.take(nodes, axis=0).reshape(count, -1)
        cells = np.arange(count)[:, None] * classes
        votes = [
            np.bincount((cells + labels.take(examples)).ravel(), minlength=count * classes)
            for labels in self.labels.T[:targets]
        ]
        return np.reshape(votes, (targets, count, classes)).transpose(2, 0, 1) / examples.shape[1]


def _spread_over(leaves: Ints, nodes: int) -> Ints:
    """For each node, `LEAF` evenly spaced places among those that `leaves` puts in it."""
    counts = np.bincount(leaves, minlength=nodes)[:, None]
    places = counts.cumsum(axis=0) - counts + ((np.arange(LEAF) + 0.5) / LEAF * counts).astype(int)
    return np.asarray(leaves.argsort(kind="stable")[places * (counts > 0)])


def _narrow(numbers: Ints) -> Ints:
    return numbers.astype(np.min_scalar_type(numbers.max()))
