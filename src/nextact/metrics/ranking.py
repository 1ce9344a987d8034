"""Whether the true class is among the best scored.

A tie earns what a random tie-break would earn on average, so no order of rows or classes matters.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError, unknown
from nextact.metrics.checks import MISSING, as_array, as_classes, as_numbers, mean, same_rows
from nextact.utils.arrays import Bools, Floats, Ints


def top_k_hits(labels: ArrayLike, scores: ArrayLike, k: int = 1) -> Floats:
    """For each row of (rows, classes) scores, 1 if its label is among the `k` best, else 0.

    `labels` holds class numbers, or is a (rows, classes) mask if several classes are right. A
    label of -1, for a class that has no score, is a miss, and so is a score of minus infinity.
    """
    table, truth = as_numbers(scores, "scores", 2), as_array(labels, "labels")
    same_rows(labels=truth, scores=table)
    if k < 1:
        raise InputError(f"k is {k}. Give a whole number from 1 on.")
    if truth.ndim == 2:
        return _any_hits(truth, table, k)
    own = true_scores(as_classes(truth, "labels", 1), table)[:, None]
    above, tied = (table > own).sum(axis=1), (table == own).sum(axis=1)
    return np.where(own[:, 0] > -np.inf, np.clip((k - above) / np.maximum(tied, 1), 0, 1), 0.0)


def top_k_accuracy(labels: ArrayLike, scores: ArrayLike, k: int = 1) -> float:
    """`top_k_hits`, averaged over rows."""
    return mean(top_k_hits(labels, scores, k))


def mean_top_k_recall(
    labels: ArrayLike, scores: ArrayLike, k: int = 5, classes: Iterable[int] | None = None
) -> float:
    """`top_k_hits`, averaged within each class that occurs and then over those classes.

    `classes` limits the average, such as to the many-shot classes. All classes are still ranked.
    """
    return class_mean(labels, top_k_hits(labels, scores, k), classes)


def class_mean(labels: ArrayLike, values: ArrayLike, classes: Iterable[Any] | None = None) -> float:
    """Average `values` within each label that occurs, a number or a name, and then over labels."""
    truth, numbers = as_array(labels, "labels", 1), as_numbers(values, "values", 1)
    same_rows(labels=truth, values=numbers)
    present, groups = np.unique(truth, return_inverse=True)
    means = np.bincount(groups, numbers) / np.bincount(groups)
    return mean(means if classes is None else means[np.isin(present, list(classes))])


def times_to_action(labels: ArrayLike, scores: ArrayLike, offsets: ArrayLike, k: int = 5) -> Floats:
    """For each row of (rows, offsets, classes) scores, the largest offset with a hit, else 0."""
    table, seconds = as_numbers(scores, "scores", 3), as_numbers(offsets, "offsets", 1)
    same_rows(offsets=seconds, steps_of_scores=table.swapaxes(0, 1))
    expected = np.zeros(len(table))
    for step in seconds.argsort():
        expected += top_k_hits(labels, table[:, step], k) * (seconds[step] - expected)
    return expected


def mean_time_to_action(
    labels: ArrayLike, scores: ArrayLike, offsets: ArrayLike, k: int = 5
) -> float:
    """`times_to_action`, averaged over rows."""
    return mean(times_to_action(labels, scores, offsets, k))


def hierarchical_accuracy(
    labels: ArrayLike,
    scores: Sequence[ArrayLike],
    order: Literal["top-down", "bottom-up"] = "top-down",
    *,
    one_answer: bool = False,
) -> float:
    """Each level's accuracy, averaged with weights 1, 1/2, 1/4 from the root or from the leaves.

    `labels` is (rows, levels) and `scores` holds a (rows, classes) array a level, leaves first.
    With `one_answer`, a row answers only with its best class of all levels. Rows labelled -1 are
    left out.
    """
    if order not in ("top-down", "bottom-up"):
        raise unknown("order", order, ("top-down", "bottom-up"))
    paths, levels = as_classes(labels, "labels", 2), [as_numbers(s, "scores", 2) for s in scores]
    same_rows(levels_of_labels=paths.T, levels_of_scores=levels)
    labelled = (paths != MISSING).all(axis=1)
    if one_answer:
        paths = paths + np.cumsum([0] + [level.shape[1] for level in levels[:-1]])
        levels = [np.hstack(levels)] * len(levels)
    accuracies = [mean(top_k_hits(paths[:, i], level)[labelled]) for i, level in enumerate(levels)]
    weights = 0.5 ** np.arange(len(levels))
    return float(np.average(accuracies, weights=weights[:: -1 if order == "top-down" else 1]))


def true_scores(labels: Ints, scores: Floats) -> Floats:
    """Each row's score for its label; minus infinity for the label -1."""
    if ((labels < MISSING) | (labels >= scores.shape[1])).any():
        raise InputError(
            f"Labels run from {labels.min()} to {labels.max()}, but there are {scores.shape[1]} "
            "scores a row. Number classes from 0, and give -1 for one that has no score."
        )
    return np.where(labels == MISSING, -np.inf, scores[np.arange(len(labels)), labels])


def _any_hits(truth: Bools, scores: Floats, k: int) -> Floats:
    if truth.shape != scores.shape:
        raise InputError(f"A mask of shape {truth.shape} does not match scores of {scores.shape}.")
    truth = truth.astype(bool)
    own = np.where(truth, scores, -np.inf).max(axis=1, keepdims=True)
    places, level = k - (scores > own).sum(axis=1), scores == own
    tied, wrong = level.sum(axis=1), (level & ~truth).sum(axis=1)
    # The chance that every place left is drawn from the wrong classes in the tie.
    missed = np.ones(len(scores))
    for drawn in range(min(k, scores.shape[1])):
        share = np.maximum(wrong - drawn, 0) / np.maximum(tied - drawn, 1)
        missed *= np.where(drawn < places, share, 1)
    return np.where(own[:, 0] > -np.inf, 1 - missed, 0.0)
