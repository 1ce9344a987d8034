"""Which action starts next, how soon and for how long."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextact import metrics
from nextact.errors import InputError
from nextact.forecasts import Forecast, Time
from nextact.metrics.tallies import Pooled, Statistic, Tally, mean_of, without_unanswered
from nextact.tasks import prediction_fields, targets
from nextact.tasks.classes import Classes, hits, mask_of
from nextact.tasks.protocol import Protocol, Query
from nextact.tasks.task import Task
from nextact.timeline import Episode
from nextact.utils.arrays import Floats, Ints

# The lower end of the 80% interval, the median and the upper end.
Quantiles = tuple[float, float, float]
NO_TIME = (np.nan, np.nan, np.nan)


class Upcoming(NamedTuple):
    """The truth. Actions that start together are all right. `duration` is NaN if not known."""

    actions: tuple[str, ...]
    starts_in: float
    duration: float


class NextGuess(NamedTuple):
    action: Floats
    starts_in: Quantiles
    duration: Quantiles


@dataclass(frozen=True)
class NextAction(Protocol):
    """Asks as each action starts, or else `every` so many seconds, while another is to come."""

    every: float | None = None

    form = "next"

    def __post_init__(self) -> None:
        targets.check_positive("every", self.every)

    def task(self) -> Task:
        return Task("next-action")

    def describe(self) -> str:
        when = "as each action starts" if self.every is None else f"every {self.every:g} s"
        return f"which action starts next, and when; asked {when}"

    def cuts(self, episode: Episode) -> Floats:
        last_start = targets.labels_of(episode).starts.max(initial=0.0)
        return targets.starts_or_grid(episode, self.every, last_start)

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        segments = targets.labels_of(episode)
        starts, ends, moments = segments.starts, segments.ends, self.cuts(episode)[chosen]
        firsts = starts.searchsorted(moments, side="right")
        lasts = starts.searchsorted(starts[firsts], side="right")
        for now, first, last in zip(moments.tolist(), firsts, lasts, strict=True):
            start = float(starts[first])
            truth = Upcoming(tuple(segments.actions[first:last]), start - now, ends[first] - start)
            yield Query(targets.query_id(episode, now), episode.id, now, truth)

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> NextGuess:
        action, starts_in, duration = forecast.next_action()
        return NextGuess(classes.aligned(action), _quantiles(starts_in), _quantiles(duration))

    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> NextGuess:
        scores = prediction_fields.field_of(record, "action", prediction_fields.Scores)
        return NextGuess(
            prediction_fields.probabilities(scores, classes.actions, exclusive=True),
            _given_quantiles(record, "starts_in"),
            _given_quantiles(record, "duration"),
        )

    def judge(
        self, queries: Sequence[Query], predictions: Sequence[NextGuess], classes: Classes
    ) -> dict[str, Tally]:
        actions, starts, durations = zip(*(query.truth for query in queries), strict=True)
        chances, said_starts, said_durations = map(np.array, zip(*predictions, strict=True))
        truth, rows = mask_of(classes.actions, actions), np.arange(len(queries))
        right = hits(truth, chances)
        chance_of_truth = (chances * truth).sum(axis=1, keepdims=True)
        return {
            "accuracy": mean_of(right),
            "top5": mean_of(hits(truth, chances, 5)),
            "log_loss": mean_of(-metrics.log_likelihoods(np.zeros_like(rows), chance_of_truth)),
            "calibration_error": Pooled(
                rows,
                right,
                chances.max(axis=1),
                metrics.expected_calibration_error,
                across_folds=True,
            ),
            **_time_scores("start", np.array(starts), said_starts),
            **_time_scores("duration", np.array(durations), said_durations),
        }

    def conclude(
        self, scores: Mapping[str, Statistic], queries: Sequence[Query]
    ) -> Mapping[str, Statistic]:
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


def _given_quantiles(record: Mapping[str, Any], name: str) -> Quantiles:
    given: Quantiles | None = prediction_fields.field_of(record, name, Quantiles | None)
    if given and list(given) != sorted(given):
        raise InputError(f"The times in {name!r} must ascend. Give the 10%, 50% and 90% points.")
    return given or NO_TIME


def _time_scores(name: str, truth: Floats, said: Floats) -> dict[str, Tally]:
    """A forecast of "never", or none, misses its interval, and has no error in seconds."""
    low, median, high = said.T
    known = ~np.isnan(truth)
    timed = known & np.isfinite(median)
    # Times are differences of floats, so one that equals an end may fall a hair outside it.
    inside = (low <= truth * (1 + 1e-9)) & (truth * (1 - 1e-9) <= high)
    return {
        f"{name}_answered": mean_of(~np.isnan(median)),
        f"{name}_coverage": mean_of(inside, known),
        f"{name}_mae": mean_of(np.abs(median - truth), timed),
        f"{name}_rmse": Pooled(
            np.flatnonzero(timed), truth[timed], median[timed], metrics.root_mean_squared_error
        ),
    }
