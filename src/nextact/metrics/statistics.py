"""What is kept of scored answers: enough for the score, and for a bootstrap over episodes.

A protocol scores a batch of queries at a time, and `concatenate` puts the batches together. `rows`
says which query each entry came from, and `episodes` says which episode each query came from.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nextact.metrics.classification import mean_average_precision, mean_calibrated_average_precision
from nextact.metrics.frames import moc_of_counts
from nextact.utils.arrays import Array, Bools, Floats, Ints

# For the bootstrap alone, a precision curve is coarsened to this many thresholds a class.
THRESHOLDS = 32


class Statistic(ABC):
    """One score of one fold."""

    @abstractmethod
    def value(self) -> float:
        """The score, as a fraction or in its own unit. NaN if nothing was scored."""

    @abstractmethod
    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        """The score for each row of `draws`, which says how often each episode is counted."""

    def compact(self, episodes: Ints) -> Statistic:
        """The same, in the least memory."""
        return self


# Statistics by the name of their score.
Statistics = Mapping[str, Statistic]


@dataclass(frozen=True, eq=False)
class RowStatistic(Statistic):
    """A statistic whose array fields have one entry for each of `rows`."""

    rows: Ints


def concatenate(batches: Sequence[tuple[int, RowStatistic]]) -> RowStatistic:
    """One statistic of all batches, each given with the number of its first query."""
    first = batches[0][1]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(batch, name) for _, batch in batches])
        for name, column in vars(first).items()
        if isinstance(column, np.ndarray)
    }
    columns["rows"] = np.concatenate([start + batch.rows for start, batch in batches])
    return replace(first, **columns)


RowStatistics = dict[str, RowStatistic]


@dataclass(frozen=True, eq=False)
class Ratios(RowStatistic):
    """Summed `values` over summed `weights` within each class, averaged over the classes."""

    values: Floats
    weights: Floats
    classes: Ints

    def value(self) -> float:
        return moc_of_counts(
            [np.bincount(self.classes, column) for column in (self.values, self.weights)]
        )

    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        present, classes = np.unique(self.classes, return_inverse=True)
        values, weights = (
            _sparse_sums(column, classes, episodes[self.rows], (len(present), draws.shape[1]))
            @ draws.T
            for column in (self.values, self.weights)
        )
        return nan_mean(_ratios(values, weights))


def mean_of(values: ArrayLike, where: ArrayLike = True, classes: Ints | None = None) -> Ratios:
    """One value a query, averaged; with `classes`, within each class first. NaN is left out."""
    numbers = np.asarray(values, dtype=float)
    rows = np.flatnonzero(np.asarray(where) & ~np.isnan(numbers))
    groups = np.zeros(len(rows), dtype=np.intp) if classes is None else classes[rows]
    return Ratios(rows, numbers[rows], np.ones(len(rows)), groups)


@dataclass(frozen=True, eq=False)
class Pooled(RowStatistic):
    """Any metric of a truth and a prediction. A bootstrap computes it anew for each draw.

    One that is biased on few rows, as calibration error is, is taken `across_folds` at once.
    """

    truth: Array
    predicted: Array
    metric: Callable[[Array, Array], float]
    across_folds: bool = False

    def value(self) -> float:
        return self.metric(self.truth, self.predicted) if len(self.rows) else np.nan

    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        entries, sources = np.arange(len(self.rows)), episodes[self.rows]
        picks = (entries.repeat(draw[sources]) for draw in draws)
        return np.array(
            [self.metric(self.truth[p], self.predicted[p]) if len(p) else np.nan for p in picks]
        )


@dataclass(frozen=True, eq=False)
class Ranking(RowStatistic):
    """mAP, or cAP if `calibrated`, of (rows, classes) targets and scores."""

    targets: Bools
    scores: Floats
    calibrated: bool = False

    def value(self) -> float:
        present = self.targets.any(axis=0)
        metric = mean_calibrated_average_precision if self.calibrated else mean_average_precision
        return metric(self.targets[:, present], self.scores[:, present])

    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        return self.compact(episodes).resampled(episodes, draws)

    def compact(self, episodes: Ints) -> Statistic:
        sources, width = episodes[self.rows], int(episodes.max(initial=0)) + 1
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
        return BinnedRanking(
            self.value(), curves, np.bincount(sources, minlength=width), self.calibrated
        )


@dataclass(frozen=True, eq=False)
class BinnedRanking(Statistic):
    """A `Ranking` as counts: for each class, the filled cells of a (levels, episodes) table.

    The levels of its positives come first, and those of its negatives follow.
    """

    exact: float
    curves: Sequence[Ints]
    sizes: Ints
    calibrated: bool

    def value(self) -> float:
        return self.exact

    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        counts = np.ascontiguousarray(draws.T, dtype=np.float32)
        precisions = np.empty((len(self.curves), len(draws)))
        everything = self.sizes @ counts
        for row, (cells, sizes) in enumerate(self.curves):
            shape = 2 * THRESHOLDS, len(counts)
            found, false = np.split(
                _sparse_sums(sizes, cells // len(counts), cells % len(counts), shape) @ counts, 2
            )
            right, wrong = found.cumsum(axis=0), false.cumsum(axis=0)
            if self.calibrated:
                wrong *= right[-1] / np.maximum(everything - right[-1], 1)
            summed = (found * right / np.maximum(right + wrong, 1e-9)).sum(axis=0)
            precisions[row] = _ratios(summed, right[-1])
        return nan_mean(precisions)


@dataclass(frozen=True, eq=False)
class Average(Statistic):
    """The mean of those of several scores that exist, such as the eight cells of MoC."""

    parts: Sequence[Statistic]

    def value(self) -> float:
        return float(nan_mean([part.value() for part in self.parts]))

    def resampled(self, episodes: Ints, draws: Array) -> Floats:
        return nan_mean([part.resampled(episodes, draws) for part in self.parts])


def without_unanswered(scores: Statistics) -> Statistics:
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


def nan_mean(values: ArrayLike) -> Floats:
    """The mean over the first axis of what is not NaN; NaN where nothing is."""
    table = np.asarray(values, dtype=float)
    return _ratios(np.nansum(table, axis=0), (~np.isnan(table)).sum(axis=0))


def _ratios(parts: Array, wholes: Array) -> Floats:
    ratios: Floats = np.full(np.shape(parts), np.nan)
    np.divide(parts, wholes, out=ratios, where=wholes > 0)
    return ratios


def _sparse_sums(values: Array, groups: Ints, episodes: Ints, shape: tuple[int, int]) -> Any:
    """A sparse (groups, episodes) table of sums."""
    from scipy.sparse import csr_array

    return csr_array((values.astype(np.float32), (groups, episodes)), shape=shape)
