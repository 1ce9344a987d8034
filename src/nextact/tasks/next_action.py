"""Which action starts next, how soon and for how long."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact import metrics
from nextact.errors import InputError
from nextact.forecasts import Forecast, Time
from nextact.metrics.statistics import (
    Pooled,
    RowStatistics,
    Statistics,
    mean_of,
    without_unanswered,
)
from nextact.tasks import targets
from nextact.tasks.classes import Classes, hits, mask_of
from nextact.tasks.prediction_fields import Record, read_distribution, read_field
from nextact.tasks.protocol import Protocol, Query
from nextact.tasks.task import Task
from nextact.timeline import Episode
from nextact.timeline.clock import store_as_seconds
from nextact.utils.arrays import Floats, Ints

# The lower end of the 80% interval, the median and the upper end.
Quantiles = tuple[float, float, float]
NO_TIME = (np.nan, np.nan, np.nan)


class Upcoming(NamedTuple):
    """The truth of a `NextAction` query.

    Attributes:
        actions: Those that start next. Any of several that start together is right.
        starts_in: The seconds until then.
        duration: How long the first of them lasts; NaN if the recording stops before it does.
    """

    actions: tuple[str, ...]
    starts_in: float
    duration: float


class NextActionPrediction(NamedTuple):
    """The probability of each action, and the 10%, 50% and 90% points of its two times."""

    action: Floats
    starts_in: Quantiles
    duration: Quantiles


@dataclass(frozen=True)
class NextAction(Protocol):
    """Asks which action starts next, how soon and for how long, while another is to come.

    Attributes:
        every: Ask every so many seconds, rather than as each action starts.

    Examples:
        >>> from nextact import Dataset, Episode
        >>> tea = Episode("tea", [("boil", 0, 4), ("pour", 4, 6), ("stir", 8, 10)])
        >>> query = NextAction(every=1.0).queries(Dataset([tea]))[0]
        >>> query.now, query.truth.actions, query.truth.starts_in
        (1.0, ('pour',), 3.0)
    """

    every: float | None = None

    form = "next"

    def __post_init__(self) -> None:
        store_as_seconds(self, "every")
        targets.check_positive("every", self.every)

    def task(self) -> Task:
        return Task("next-action")

    def describe(self) -> str:
        when = "as each action starts" if self.every is None else f"every {self.every:g} s"
        return f"which action starts next, and when; asked {when}"

    def cuts(self, episode: Episode) -> Floats:
        return targets.before_last_start(episode, self.every)

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        segments = targets.labels_of(episode)
        starts, ends, moments = segments.starts, segments.ends, self.cuts(episode)[chosen]
        firsts = starts.searchsorted(moments, side="right")
        lasts = starts.searchsorted(starts[firsts], side="right")
        for now, first, last in zip(moments.tolist(), firsts, lasts, strict=True):
            start = float(starts[first])
            truth = Upcoming(tuple(segments.actions[first:last]), start - now, ends[first] - start)
            yield Query.at(episode, now, truth)

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> NextActionPrediction:
        action, starts_in, duration = forecast.next_action()
        return NextActionPrediction(
            classes.aligned(action), _quantiles(starts_in), _quantiles(duration)
        )

    def read(self, record: Record, query: Query, classes: Classes) -> NextActionPrediction:
        return NextActionPrediction(
            read_distribution(record, "action", classes.actions),
            _given_quantiles(record, "starts_in"),
            _given_quantiles(record, "duration"),
        )

    def score(
        self,
        queries: Sequence[Query],
        predictions: Sequence[NextActionPrediction],
        classes: Classes,
    ) -> RowStatistics:
        actions, starts, durations = zip(*(query.truth for query in queries), strict=True)
        probabilities, waits, lengths = map(np.array, zip(*predictions, strict=True))
        truth, rows = mask_of(classes.actions, actions), np.arange(len(queries))
        right = hits(truth, probabilities)
        of_truth = (probabilities * truth).sum(axis=1, keepdims=True)
        confidence, error = probabilities.max(axis=1), metrics.expected_calibration_error
        return {
            "accuracy": mean_of(right),
            "top5": mean_of(hits(truth, probabilities, 5)),
            "log_loss": mean_of(-metrics.log_likelihoods(np.zeros_like(rows), of_truth)),
            "calibration_error": Pooled(rows, right, confidence, error, across_folds=True),
            **_time_scores("start", np.array(starts), waits),
            **_time_scores("duration", np.array(durations), lengths),
        }

    def aggregate(self, scores: Statistics, queries: Sequence[Query]) -> Statistics:
        return without_unanswered(scores)

    def columns(self) -> list[str]:
        times = ["start_mae", "start_coverage", "duration_coverage"]
        return ["accuracy", "log_loss", "calibration_error", *times]

    def notes(self) -> list[str]:
        return ["Coverage is how often the 80% interval held the true time, so 80 is right."]


def _quantiles(time: Time | None) -> Quantiles:
    if time is None:
        return NO_TIME
    low, high = time.interval(0.8)
    return low, time.median, high


def _given_quantiles(record: Record, name: str) -> Quantiles:
    given: Quantiles | None = read_field(record, name, Quantiles | None)
    if given and list(given) != sorted(given):
        raise InputError(f"The times in {name!r} must ascend. Give the 10%, 50% and 90% points.")
    return given or NO_TIME


def _time_scores(name: str, truth: Floats, predicted: Floats) -> RowStatistics:
    """A forecast of "never", or none, misses its interval, and has no error in seconds."""
    low, median, high = predicted.T
    known = ~np.isnan(truth)
    timed = known & np.isfinite(median)
    given, inside = known & ~np.isnan(median), np.zeros(len(truth))
    # Times are differences of floats, so one that equals an end may fall a hair outside it.
    inside[given] = metrics.interval_hits(truth[given], low[given], high[given], tolerance=1e-9)
    return {
        f"{name}_answered": mean_of(~np.isnan(median)),
        f"{name}_coverage": mean_of(inside, known),
        f"{name}_mae": mean_of(np.abs(median - truth), timed),
        f"{name}_rmse": Pooled(
            np.flatnonzero(timed), truth[timed], median[timed], metrics.root_mean_squared_error
        ),
    }
