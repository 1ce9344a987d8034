"""One model's scores on one protocol, fold by fold, and how sure they are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from nextact.errors import InputError, unknown
from nextact.evaluation.folds import Fold
from nextact.evaluation.measures import measure
from nextact.live.alerts.trigger import Thresholds
from nextact.metrics import bootstrap
from nextact.metrics.bootstrap import Interval
from nextact.metrics.statistics import Pooled, RowStatistic, Statistics, concatenate, nan_mean
from nextact.models import Model
from nextact.tasks import Classes, Protocol, Query
from nextact.utils.arrays import Floats, Ints

BATCH = 128


@dataclass(eq=False)
class FoldScores:
    """One fold's part of a `Row`.

    Attributes:
        fold: Its training and held-out episodes.
        queries: What was asked.
        classes: The order of the actions and goals in `predictions`.
        statistics: For each score, what the bootstrap needs.
        units: For each query, the number of what the bootstrap draws: its recording or group.
        predictions: One for each query, if they were to be kept.
        model: The fitted model, likewise.
        fit_seconds: How long fitting took.
    """

    fold: Fold
    queries: Sequence[Query]
    classes: Classes
    statistics: Statistics
    units: Ints
    predictions: list[Any] | None = None
    model: Model | None = None
    fit_seconds: float = 0.0

    @cached_property
    def scores(self) -> dict[str, float]:
        """This fold's scores by name. Fractions are in percent."""
        values = ((name, statistic.value()) for name, statistic in self.statistics.items())
        return {name: v * measure(name).scale for name, v in values if not math.isnan(v)}


class FoldScorer:
    """Scores a fold's predictions a batch at a time, so that they need not all be held.

    The arguments are those of `score_fold`.
    """

    def __init__(
        self, protocol: Protocol, fold: Fold, queries: Sequence[Query], classes: Classes, keep: bool
    ) -> None:
        self._protocol, self._fold, self._queries, self._classes = protocol, fold, queries, classes
        self._batches: dict[str, list[tuple[int, RowStatistic]]] = defaultdict(list)
        self._waiting: list[Any] = []
        self._kept: list[Any] | None = [] if keep else None
        self._scored = 0

    def add(self, prediction: Any) -> None:
        """Take the `prediction` for the next query."""
        self._waiting.append(prediction)
        if self._kept is not None:
            self._kept.append(prediction)
        first, stop = self._scored, self._scored + len(self._waiting)
        if len(self._waiting) == BATCH or stop == len(self._queries):
            scores = self._protocol.score(self._queries[first:stop], self._waiting, self._classes)
            for name, statistic in scores.items():
                self._batches[name].append((first, statistic))
            self._waiting, self._scored = [], stop

    def finish(self) -> FoldScores:
        """The scores, once every query has its prediction."""
        assert self._scored == len(self._queries)
        batches, units = self._batches, self._fold.bootstrap_units(self._queries)
        # Popping frees each score's batches before the next is joined.
        statistics = {name: concatenate(batches.pop(name)).compact(units) for name in list(batches)}
        aggregated = self._protocol.aggregate(statistics, self._queries)
        return FoldScores(self._fold, self._queries, self._classes, aggregated, units, self._kept)


def score_fold(
    protocol: Protocol,
    fold: Fold,
    queries: Sequence[Query],
    predictions: Iterable[Any],
    classes: Classes,
    *,
    keep: bool = False,
) -> FoldScores:
    """Score a `protocol`'s `predictions`, one for each of the `queries` of a `fold`."""
    scorer = FoldScorer(protocol, fold, queries, classes, keep)
    for prediction in predictions:
        scorer.add(prediction)
    return scorer.finish()


@dataclass(eq=False)
class Row:
    """The scores of one model, from one kind of input, on one protocol.

    Attributes:
        model: The model's name.
        inputs: What it was shown: "labels", "inferred", "features" or "labels+features".
        protocol: What it was asked.
        folds: Each fold's `scores` and `queries`, and if kept its `model` and `predictions`.
        seed: Draws the bootstrap.
        baseline: Whether it is there only for comparison.
        settings: The arguments of the model's constructor.
        sample_note: If only a sample of the cuts was asked about, a sentence that says so.
        from_file: Whether the predictions were read from a file.
        context: What else it had: "clock", "subject", "column NAME" and "others".
        recommended: For an alert, the thresholds that suit all of the held-out episodes.
        by_seed: If it was fitted with several seeds, a row for each. Its scores are then their
            means, and its `folds` those of the first.
        streams: The names of the streams that it was given, if those are known.

    Examples:
        >>> import nextact
        >>> result = nextact.evaluate(nextact.datasets.simulate(10), "markov", task="next-action")
        >>> row = result.row(model="markov")
        >>> low, high = row.interval("accuracy")
        >>> low < row.scores["accuracy"] < high
        True
        >>> lead, interval = row.lead_over(result.row(model="prior"))
        >>> lead > 0
        True
    """

    model: str
    inputs: str
    protocol: Protocol
    folds: list[FoldScores]
    seed: int = 0
    baseline: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    sample_note: str | None = None
    from_file: bool = False
    context: tuple[str, ...] = ()
    recommended: Thresholds | None = None
    by_seed: Sequence[Row] = ()
    streams: tuple[str, ...] = ()
    _draws: dict[str, Floats] = field(default_factory=dict, init=False)

    @staticmethod
    def over_seeds(rows: Sequence[Row]) -> Row:
        """One row for the `rows` of one model that differ only in its seed."""
        return replace(rows[0], by_seed=rows) if len(rows) > 1 else rows[0]

    @property
    def task(self) -> str:
        """The name of the protocol's task."""
        return self.protocol.task_name

    @property
    def inputs_text(self) -> str:
        """`inputs`, and whether it had context too."""
        return self.inputs + "+context" * bool(self.context)

    @property
    def plain_settings(self) -> dict[str, Any]:
        """`settings` as JSON values, or else in words."""
        return {name: _plain(value) for name, value in self.settings.items()}

    @cached_property
    def scores(self) -> dict[str, float]:
        """Every score by name, as its mean over the folds. Fractions are in percent."""
        if self.by_seed:
            return {name: float(np.mean(each)) for name, each in self._seeds_scores.items()}
        names = dict.fromkeys(name for fold in self.folds for name in fold.scores)
        return {
            name: float(nan_mean([f.scores.get(name, np.nan) for f in self._averaged_over(name)]))
            for name in names
        }

    @property
    def spread(self) -> dict[str, float]:
        """Each score's standard deviation over the seeds, if there were several."""
        return {name: float(np.std(each, ddof=1)) for name, each in self._seeds_scores.items()}

    @property
    def _seeds_scores(self) -> dict[str, list[float]]:
        """Each seed's value of the scores that all of them have."""
        seeds = [row.scores for row in self.by_seed]
        shared = (name for first in seeds[:1] for name in first if all(name in s for s in seeds))
        return {name: [scores[name] for scores in seeds] for name in shared}

    @property
    def measure(self) -> str:
        """The name of the headline score."""
        return next(n for n in (*self.protocol.columns(), *self.scores) if n in self.scores)

    @property
    def headline(self) -> float:
        """The score that stands for the rest, whose name is `measure`."""
        return self.scores[self.measure]

    @property
    def notes(self) -> list[str]:
        """What the protocol says of its scores."""
        return self.protocol.notes() + ([] if self.from_file else self.protocol.decoding())

    @property
    def queries(self) -> int:
        """How many queries were asked, in all folds."""
        return sum(len(fold.queries) for fold in self.folds)

    @property
    def fit_seconds(self) -> float:
        """The time that fitting took, summed over the folds."""
        return sum(fold.fit_seconds for fold in self.folds)

    def interval(self, name: str | None = None) -> Interval | None:
        """The 95% interval of a score, from a bootstrap over the held-out episodes and seeds.

        Args:
            name: One of `scores`. The default is the headline.

        Returns:
            Its lower and upper end, or None if there is only one episode.
        """
        name = name or self.measure
        bounds = _interval(self._resampled(name), self.scores[name], name)
        return bounds and (max(bounds[0], 0.0), bounds[1])

    def lead_over(self, other: Row, name: str | None = None) -> tuple[float, Interval | None]:
        """This row's score minus another's, with a paired 95% interval.

        Args:
            other: A row of the same run, so that it has the same queries and draws of episodes.
            name: One of `scores`. The default is the headline.

        Returns:
            The difference, and its interval as `interval` gives one.

        Raises:
            InputError: The rows were not asked the same queries.
        """
        ids = ([query.id for fold in row.folds for query in fold.queries] for row in (self, other))
        if next(ids) != next(ids) or self.seed != other.seed:
            raise InputError("A paired interval needs the same queries. Score both in one run.")
        name = name or self.measure
        draws = self._resampled(name) - other._resampled(name)
        lead = self.scores[name] - other.scores[name]
        return lead, _interval(draws, lead, name)

    def _averaged_over(self, name: str) -> list[FoldScores]:
        """The folds that a score is averaged over, or all as one if it is taken across them."""
        statistics = [fold.statistics.get(name) for fold in self.folds]
        pooled = [each for each in statistics if isinstance(each, Pooled) and each.across_folds]
        if len(pooled) < len(self.folds):
            return self.folds
        rows = accumulate((len(fold.units) for fold in self.folds), initial=0)
        firsts = accumulate((fold.units.max() + 1 for fold in self.folds), initial=0)
        units = [fold.units + first for fold, first in zip(self.folds, firsts, strict=False)]
        whole = {name: concatenate(list(zip(rows, pooled, strict=False)))}
        return [replace(self.folds[0], statistics=whole, units=np.concatenate(units))]

    def _resampled(self, name: str) -> Floats:
        if name not in self.scores:
            raise unknown("score", name, self.scores)
        if self.by_seed:
            draws = [row._resampled(name) for row in self.by_seed]
            return bootstrap.over_seeds(draws, self._seeds_scores[name], self.seed)
        if name not in self._draws:
            folds = [
                (f.statistics[name] if name in f.scores else None, f.units)
                for f in self._averaged_over(name)
            ]
            self._draws[name] = bootstrap.deviations(folds, self.seed) * measure(name).scale
        return self._draws[name]

    def __repr__(self) -> str:
        return f"<Row of {self.model} on {self.task}: {self.measure} {self.headline:.4g}>"


def numbered(rows: Sequence[tuple[str, str]]) -> list[str]:
    """The names of `rows`, given with their inputs. A number tells apart those that are alike."""
    counts = (rows[: place + 1].count(row) for place, row in enumerate(rows))
    return [name + f" ({n})" * (n > 1) for (name, _), n in zip(rows, counts, strict=True)]


def _plain(setting: object) -> object:
    if isinstance(setting, float) and math.isfinite(setting):
        return setting
    return setting if isinstance(setting, str | int | None) else repr(setting)


def _interval(deviations: Floats, score: float, name: str) -> Interval | None:
    return bootstrap.interval(deviations, score, 100 if measure(name).unit == "%" else math.inf)
