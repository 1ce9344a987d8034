"""How far predicted lists of actions are from the true ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.metrics.checks import MISSING, as_classes, fitted_to, mean, same_rows
from nextact.utils.arrays import Floats, Ints


def pad(sequences: Sequence[ArrayLike], steps: int) -> Ints:
    """(sequences, steps): lists of class numbers, cut to that length or padded with -1."""
    rows = [fitted_to(as_classes(sequence, "a sequence", 1), steps) for sequence in sequences]
    return np.array(rows, dtype=np.intp).reshape(len(rows), steps)


def edit_distances(truth: ArrayLike, candidates: ArrayLike, *, damerau: bool = False) -> Floats:
    """(rows, Z): for each prefix length z, the distance to the nearest candidate, over z.

    `truth` is (rows, Z) and `candidates` is (rows, K, Z). A candidate is wrong where it is -1 or
    has stopped. A truth that ends early is padded with -1, and keeps its last value from there.
    The distance is Levenshtein's; with `damerau`, swapping two neighbours costs one edit, not two.
    """
    true, said = as_classes(truth, "truth", 2), as_classes(candidates, "candidates", 3)
    same_rows(truth=true, candidates=said)
    steps = true.shape[1]
    lengths = (true != MISSING).sum(axis=1, keepdims=True)
    if not (lengths.all() and ((true != MISSING) == (np.arange(steps) < lengths)).all()):
        raise InputError("Each true sequence needs an action, and may hold -1 only at its end.")
    if not said.shape[1]:
        raise InputError("There is no candidate. Give at least one a row.")
    edits = (_damerau if damerau else _levenshtein)(true, fitted_to(said, steps))
    prefixes = np.minimum(np.arange(1, steps + 1), lengths)
    distances: Floats = np.take_along_axis(edits, prefixes - 1, axis=1) / prefixes
    return distances


def mean_edit_distance(truth: ArrayLike, candidates: ArrayLike, *, damerau: bool = False) -> float:
    """ED@Z: the best of K at full length, averaged over rows. Lower is better."""
    return mean(edit_distances(truth, candidates, damerau=damerau)[:, -1])


def area_under_edit_distance(distances: ArrayLike) -> float:
    """AUED: the trapezoid area under the mean of `edit_distances`, over Z - 1."""
    curves = np.atleast_2d(np.asarray(distances, dtype=float))
    steps = curves.shape[1]
    return mean(np.trapezoid(curves) / (steps - 1) if steps > 1 else curves)


def _levenshtein(truth: Ints, candidates: Ints) -> Ints:
    """The usual table, filled for all pairs at once. Its diagonal holds every prefix."""
    steps = truth.shape[1]
    true, said = np.ascontiguousarray(truth.T), np.ascontiguousarray(candidates.T)
    edits = np.empty(said.shape, np.min_scalar_type(steps + 1))  # (Z, K, rows)
    above = np.empty((steps + 1, *said.shape[1:]), edits.dtype)
    above[:] = np.arange(steps + 1)[:, None, None]
    for i in range(steps):
        above[1:] = np.minimum(above[1:] + 1, above[:-1] + (said != true[i]))
        above[0] = i + 1
        for j in range(steps):
            np.minimum(above[j + 1], above[j] + 1, out=above[j + 1])
        edits[i] = above[i + 1]
    nearest: Ints = edits.min(axis=1).T
    return nearest


def _damerau(truth: Ints, candidates: Ints) -> Ints:
    from rapidfuzz.distance import DamerauLevenshtein
    from rapidfuzz.process import cpdist

    rows, k, steps = candidates.shape
    true, said = truth.repeat(k, axis=0), candidates.reshape(-1, steps)
    edits = [
        cpdist(true[:, :z].tolist(), said[:, :z].tolist(), scorer=DamerauLevenshtein.distance)
        for z in range(1, steps + 1)
    ]
    nearest: Ints = np.reshape(edits, (steps, rows, k)).min(axis=2).T
    return nearest
