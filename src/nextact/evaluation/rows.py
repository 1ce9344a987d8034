"""One model's scores on one protocol, fold by fold, and how sure they are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from nextact.errors import InputError, unknown
from nextact.evaluation.folds import Fold
from nextact.evaluation.measures import measure
from nextact.metrics.tallies import Pooled, Statistic, Tally, known_mean
from nextact.tasks import Classes, Protocol, Query
from nextact.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from nextact.models import Model

BATCH = 128
DRAWS = 1000


@dataclass(eq=False)
class FoldScores:
    """One fold's part of a row. `model` and `predictions` are there if they were to be kept.

    `videos` numbers each query's episode, and `predictions` are in the order of `classes`.
    """

    fold: Fold
    queries: Sequence[Query]
    classes: Classes
    statistics: Mapping[str, Statistic]
    videos: Ints
    predictions: list[Any] | None = None
    model: Model | None = None
    fit_seconds: float = 0.0

    @cached_property
    def scores(self) -> dict[str, float]:
        values = ((name, statistic.value()) for name, statistic in self.statistics.items())
        return {name: v * measure(name).scale for name, v in values if not math.isnan(v)}


def judge_fold(
    protocol: Protocol,
    fold: Fold,
    queries: Sequence[Query],
    predictions: Iterable[Any],
    classes: Classes,
    *,
    keep: bool = False,
) -> FoldScores:
    """Judge predictions a batch at a time, so that they need not all be held."""
    batches: dict[str, list[tuple[int, Tally]]] = defaultdict(list)
    answers, kept = iter(predictions), []
    for first in range(0, len(queries), BATCH):
        batch = list(islice(answers, BATCH))
        for name, tally in protocol.judge(queries[first : first + BATCH], batch, classes).items():
            batches[name].append((first, tally))
        kept += batch if keep else []
    next(answers, None)  # Lets a progress bar close.
    videos = fold.videos_of(queries)
    statistics = {}
    for name in list(batches):
        parts = batches.pop(name)
        statistics[name] = parts[0][1].joined(parts).settled(videos)
    concluded = protocol.conclude(statistics, queries)
    return FoldScores(fold, queries, classes, concluded, videos, kept if keep else None)


@dataclass(eq=False)
class Row:
    """A model on a protocol. Each score is its mean over the folds; shares are in percent."""

    model: str
    inputs: str
    protocol: Protocol
    folds: list[FoldScores]
    seed: int = 0
    baseline: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    from_file: bool = False

    def __post_init__(self) -> None:
        self._draws: dict[str, Floats] = {}

    @property
    def task(self) -> str:
        return self.protocol.task().name

    @cached_property
    def scores(self) -> dict[str, float]:
        names = dict.fromkeys(name for fold in self.folds for name in fold.scores)
        return {
            name: float(known_mean([fold.scores.get(name, np.nan) for fold in self._parts(name)]))
            for name in names
        }

    @property
    def measure(self) -> str:
        """The name of the headline score."""
        return next(
            name for name in (*self.protocol.columns(), *self.scores) if name in self.scores
        )

    @property
    def headline(self) -> float:
        return self.scores[self.measure]

    @property
    def notes(self) -> list[str]:
        """What the protocol says of its scores."""
        return self.protocol.notes() + ([] if self.from_file else self.protocol.decoding())

    @property
    def queries(self) -> int:
        return sum(len(fold.queries) for fold in self.folds)

    @property
    def fit_seconds(self) -> float:
        """The time that fitting took, summed over the folds."""
        return sum(fold.fit_seconds for fold in self.folds)

    def interval(self, name: str | None = None) -> tuple[float, float] | None:
        """The 95% bootstrap interval over videos of a score, or of the headline.

        It is None if there is only one video.
        """
        name = name or self.measure
        bounds = _interval(self._resampled(name), self.scores[name], name)
        return bounds and (max(bounds[0], 0.0), bounds[1])

    def lead_over(
        self, other: Row, name: str | None = None
    ) -> tuple[float, tuple[float, float] | None]:
        """This row's score minus another's, with its 95% interval from the same draws of videos."""
        ids = ([query.id for fold in row.folds for query in fold.queries] for row in (self, other))
        if next(ids) != next(ids) or self.seed != other.seed:
            raise InputError("A paired interval needs the same queries. Score both in one run.")
        name = name or self.measure
        draws = self._resampled(name) - other._resampled(name)
        lead = self.scores[name] - other.scores[name]
        return lead, _interval(draws, lead, name)

    def _parts(self, name: str) -> list[FoldScores]:
        """The folds that a score is averaged over, or all as one if it is taken across them."""
        tallies = [fold.statistics.get(name) for fold in self.folds]
        pooled = [tally for tally in tallies if isinstance(tally, Pooled) and tally.across_folds]
        if len(pooled) < len(self.folds):
            return self.folds
        rows = accumulate((len(fold.videos) for fold in self.folds), initial=0)
        firsts = accumulate((fold.videos.max() + 1 for fold in self.folds), initial=0)
        videos = [fold.videos + first for fold, first in zip(self.folds, firsts, strict=False)]
        whole = {name: Pooled.joined(list(zip(rows, pooled, strict=False)))}
        return [replace(self.folds[0], statistics=whole, videos=np.concatenate(videos))]

    def _resampled(self, name: str) -> Floats:
        if name not in self.scores:
            raise unknown("score", name, self.scores)
        if name not in self._draws:
            self._draws[name] = _bootstrap(self._parts(name), name, self.seed) * measure(name).scale
        return self._draws[name]

    def __repr__(self) -> str:
        return f"<Row of {self.model} on {self.task}: {self.measure} {self.headline:.4g}>"


def _bootstrap(folds: Sequence[FoldScores], name: str, seed: int) -> Floats:
    """How far the mean over folds strays in each draw of videos. Empty if there is only one.

    The draws are centred, since each lacks some rare classes, which shifts a mean over classes.
    They are widened as Student's t is, since a bootstrap over a few videos is too narrow.
    """
    from scipy.special import stdtrit

    edges = np.cumsum([0, *(fold.videos.max() + 1 for fold in folds)]).tolist()
    videos = edges[-1]
    if videos < 2:
        return np.empty(0)
    rng = np.random.default_rng(seed)
    draws = (np.bincount(rng.integers(videos, size=videos), minlength=videos) for _ in range(DRAWS))
    counts = np.fromiter(draws, dtype=np.dtype((np.int16, (videos,))))
    summed, weights = np.zeros((2, DRAWS))
    for fold, (first, last) in zip(folds, pairwise(edges), strict=True):
        if name in fold.scores:
            scores = fold.statistics[name].resampled(fold.videos, counts[:, first:last])
            # A fold counts as often as it was drawn from, which matters if it has one video.
            drawn = counts[:, first:last].mean(axis=1) * ~np.isnan(scores)
            summed, weights = summed + drawn * np.nan_to_num(scores), weights + drawn
    means = summed / np.where(weights > 0, weights, np.nan)
    widening = math.sqrt(videos / (videos - 1)) * stdtrit(videos - 1, 0.975) / 1.96
    strays: Floats = (means - known_mean(means)) * widening
    return strays


def _interval(strays: Floats, score: float, name: str) -> tuple[float, float] | None:
    known = strays[~np.isnan(strays)]
    if not len(known):
        return None
    most = 100 if measure(name).unit == "%" else math.inf
    low, high = np.clip(score + np.quantile(known, [0.025, 0.975]), -most, most).tolist()
    return low, high
