"""What is kept of scored answers: enough for the score, and for a bootstrap over videos.

A protocol tallies a batch of queries at a time, and `joined` puts the batches together. `rows`
says which query each entry came from, and `videos` says which video each query came from.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nextact.metrics.classification import average_precision_per_class
from nextact.metrics.frames import moc_of_counts
from nextact.utils.arrays import Array, Bools, Floats, Ints

# For the bootstrap alone, a precision curve is coarsened to this many thresholds a class.
THRESHOLDS = 32


class Statistic(ABC):
    """One score of one fold."""

    @abstractmethod
    def value(self) -> float:
        """The score, as a share or in its own unit. NaN if nothing was scored."""

    @abstractmethod
    def resampled(self, videos: Ints, draws: Array) -> Floats:
        """The score for each row of `draws`, which says how often each video is counted."""

    def settled(self, videos: Ints) -> Statistic:
        """The same, in the least memory."""
        return self


@dataclass(frozen=True, eq=False)
class Tally(Statistic):
    """A statistic whose array fields have one entry for each of `rows`."""

    rows: Ints

    @classmethod
    def joined(cls, batches: Sequence[tuple[int, Self]]) -> Self:
        """One tally of all batches, each given with the number of its first query."""
        first = batches[0][1]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(tally, name) for _, tally in batches])
            for name, column in vars(first).items()
            if isinstance(column, np.ndarray)
        }
        columns["rows"] = np.concatenate([start + tally.rows for start, tally in batches])
        return replace(first, **columns)


@dataclass(frozen=True, eq=False)
class Ratios(Tally):
    """Summed `values` over summed `weights` within each class, averaged over the classes."""

    values: Floats
    weights: Floats
    classes: Ints

    def value(self) -> float:
        return moc_of_counts(
            [np.bincount(self.classes, column) for column in (self.values, self.weights)]
        )

    def resampled(self, videos: Ints, draws: Array) -> Floats:
        present, classes = np.unique(self.classes, return_inverse=True)
        values, weights = (
            _table(column, classes, videos[self.rows], (len(present), draws.shape[1])) @ draws.T
            for column in (self.values, self.weights)
        )
        return known_mean(_shares(values, weights))


def mean_of(values: ArrayLike, where: ArrayLike = True, classes: Ints | None = None) -> Ratios:
    """One value a query, averaged; with `classes`, within each class first. NaN is left out."""
    numbers = np.asarray(values, dtype=float)
    rows = np.flatnonzero(np.asarray(where) & ~np.isnan(numbers))
    groups = np.zeros(len(rows), dtype=np.intp) if classes is None else classes[rows]
    return Ratios(rows, numbers[rows], np.ones(len(rows)), groups)


@dataclass(frozen=True, eq=False)
class Pooled(Tally):
    """Any metric of a truth and a prediction. A bootstrap computes it anew for each draw.

    One that is biased on few rows, as calibration error is, is taken `across_folds` at once.
    """

    truth: Array
    predicted: Array
    metric: Callable[[Array, Array], float]
    across_folds: bool = False

    def value(self) -> float:
        return self.metric(self.truth, self.predicted) if len(self.rows) else np.nan

    def resampled(self, videos: Ints, draws: Array) -> Floats:
        entries, sources = np.arange(len(self.rows)), videos[self.rows]
        picks = (entries.repeat(draw[sources]) for draw in draws)
        return np.array(
            [self.metric(self.truth[p], self.predicted[p]) if len(p) else np.nan for p in picks]
        )


@dataclass(frozen=True, eq=False)
class Ranking(Tally):
    """mAP, or cAP if `calibrated`, of (rows, classes) targets and scores."""

    targets: Bools
    scores: Floats
    calibrated: bool = False

    def value(self) -> float:
        present = self.targets.any(axis=0)
        precisions = average_precision_per_class(
            self.targets[:, present], self.scores[:, present], calibrated=self.calibrated
        )
        return float(known_mean(precisions))

    def resampled(self, videos: Ints, draws: Array) -> Floats:
        return self.settled(videos).resampled(videos, draws)

    def settled(self, videos: Ints) -> Statistic:
        sources, width = videos[self.rows], int(videos.max(initial=0)) + 1
        curves = []
        for column in np.flatnonzero(self.targets.any(axis=0)):
            positive, scores = self.targets[:, column], self.scores[:, column]
            ranked = np.sort(scores[positive])
            thresholds = np.unique(ranked[:: -(-len(ranked) // THRESHOLDS)])
            # Level 0 is the most confident. What lies below every positive changes nothing.
            passed = scores >= thresholds[0]
            levels = len(thresholds) - thresholds.searchsorted(scores[passed], side="right")
            cells = (levels + THRESHOLDS * ~positive[passed]) * width + sources[passed]
            curves.append(np.array(np.unique(cells, return_counts=True), dtype=np.int32))
        return Curves(self.value(), curves, np.bincount(sources, minlength=width), self.calibrated)


@dataclass(frozen=True, eq=False)
class Curves(Statistic):
    """A `Ranking` as counts: for each class, the filled cells of a (levels, videos) table.

    The levels of its positives come first, and those of its negatives follow.
    """

    exact: float
    curves: Sequence[Ints]
    sizes: Ints
    calibrated: bool

    def value(self) -> float:
        return self.exact

    def resampled(self, videos: Ints, draws: Array) -> Floats:
        counts = np.ascontiguousarray(draws.T, dtype=np.float32)
        precisions = np.empty((len(self.curves), len(draws)))
        everything = self.sizes @ counts
        for row, (cells, sizes) in enumerate(self.curves):
            shape = 2 * THRESHOLDS, len(counts)
            found, false = np.split(
                _table(sizes, cells // len(counts), cells % len(counts), shape) @ counts, 2
            )
            right, wrong = found.cumsum(axis=0), false.cumsum(axis=0)
            if self.calibrated:
                wrong *= right[-1] / np.maximum(everything - right[-1], 1)
            summed = (found * right / np.maximum(right + wrong, 1e-9)).sum(axis=0)
            precisions[row] = _shares(summed, right[-1])
        return known_mean(precisions)


@dataclass(frozen=True, eq=False)
class Average(Statistic):
    """The mean of those of several scores that exist, such as the eight cells of MoC."""

    parts: Sequence[Statistic]

    def value(self) -> float:
        return float(known_mean([part.value() for part in self.parts]))

    def resampled(self, videos: Ints, draws: Array) -> Floats:
        return known_mean([part.resampled(videos, draws) for part in self.parts])


def without_unanswered(scores: Mapping[str, Statistic]) -> dict[str, Statistic]:
    """Drop the scores of an optional question that was never answered, by `<name>_answered`.

    If it was answered only at times, the rest are misses, and the share that was is kept.
    """
    shares = {name: s.value() for name, s in scores.items() if name.endswith("_answered")}
    dropped = tuple(name.removesuffix("_answered") for name, share in shares.items() if not share)
    return {
        name: score
        for name, score in scores.items()
        if not name.startswith(dropped) and shares.get(name) != 1
    }


def known_mean(values: ArrayLike) -> Floats:
    """The mean over the first axis of what is not NaN; NaN where nothing is."""
    table = np.asarray(values, dtype=float)
    return _shares(np.nansum(table, axis=0), (~np.isnan(table)).sum(axis=0))


def _shares(parts: Array, wholes: Array) -> Floats:
    shares: Floats = np.divide(
        parts, wholes, out=np.full(np.shape(parts), np.nan), where=wholes > 0
    )
    return shares


def _table(values: Array, groups: Ints, videos: Ints, shape: tuple[int, int]) -> Any:
    """A sparse (groups, videos) table of sums."""
    from scipy.sparse import csr_array

    return csr_array((values.astype(np.float32), (groups, videos)), shape=shape)
