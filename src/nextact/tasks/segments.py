"""The timeline of the future: which actions, from when to when."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextact import metrics
from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.metrics.tallies import Ratios, Tally
from nextact.tasks import prediction_fields, targets
from nextact.tasks.classes import Classes
from nextact.tasks.protocol import Protocol, Query
from nextact.tasks.task import Task
from nextact.timeline import Dataset, Episode, Segment, Segments, Vocabulary
from nextact.utils.arrays import Floats, Ints

# Without a frame rate, a window is scored at this many evenly spaced moments.
MOMENTS = 500
OVERLAPS = (0.1, 0.25, 0.5)

Timeline = Sequence[tuple[str, float, float | None]]


class Timelines(NamedTuple):
    """One timeline for each horizon, and any sampled futures."""

    best: Sequence[Timeline]
    samples: Sequence[Timeline]


@dataclass(frozen=True)
class FutureSegments(Protocol):
    """Observes a share of each episode and scores the next shares by MoC and F1@k.

    A query's truth is the `Segments` that reach into its longest window.

    Attributes:
        observed: The fractions of an episode at which it is cut.
        predicted: The lengths of the scored windows, as fractions of the episode.
        fps: Cut and score in whole frames, with the published arithmetic.
        length: Tell the model when the episode ends, as the published protocol does.
        samples: Also score this many sampled futures, by their mean and their best.
        horizon: For long recordings: cut every so many seconds instead, and score that far ahead.
    """

    observed: tuple[float, ...] = (0.2, 0.3)
    predicted: tuple[float, ...] = (0.1, 0.2, 0.3, 0.5)
    fps: float | None = None
    length: bool = True
    samples: int = 0
    horizon: float | None = None

    form = "timeline"

    def __post_init__(self) -> None:
        targets.check_positive("A fraction of an episode", *self.observed, *self.predicted, most=1)
        targets.check_positive("A frame rate or horizon", self.fps, self.horizon)

    def task(self) -> Task:
        if self.horizon:
            return Task("segments", horizon=self.horizon)
        predicted = max(self.predicted) if self.length else None
        return Task("segments", observed=self.observed, predicted=predicted)

    def describe(self) -> str:
        if self.horizon:
            return f"the timeline of the next {self.horizon:g} s"
        told = "given" if self.length else "without"
        return f"the timeline ahead (% observed / % predicted), {told} the episode's length"

    def unsuited(self, data: Dataset) -> str | None:
        return super().unsuited(data) or (
            targets.ONLY_POINTS if targets.only_points(data) else None
        )

    def cuts(self, episode: Episode) -> Floats:
        if self.horizon:
            return targets.grid(self.horizon, episode.duration - self.horizon * (1 - 1e-9))
        if not episode.duration:
            return targets.NO_CUTS
        return np.array([targets.share_of(episode, share, self.fps) for share in self.observed])

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        actions, (starts, ends) = targets.labels_of(episode).actions, targets.spans(episode)
        for number, now in zip(chosen.tolist(), self.cuts(episode)[chosen].tolist(), strict=True):
            stops = self._stops(episode, number, now)
            rows = (ends > now) & (starts < max(stops.values()))
            truth = Segments.from_columns(actions[rows], starts[rows], ends[rows])
            asks: dict[str, Any] = {"until": stops}
            # A recording that was cut short does not show when the activity ended.
            if self.length and not self.horizon and episode.complete:
                asks["ends_at"] = episode.duration
            # The frame that begins at the cut is the first to predict, so its label is hidden.
            seen = now - 0.5 / self.fps if self.fps else None
            name = now if self.horizon else f"{self.observed[number]:.0%}"
            yield Query(f"{episode.id}@{name}", episode.id, now, truth, asks, seen)

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> Timelines:
        horizons = [stop - query.now for stop in query.asks["until"].values()]
        # Whole frames can reach a little beyond the share that a model learned to predict.
        reach = max(self.predicted) * query.asks.get("ends_at", math.inf)
        horizons = [min(horizon, reach) for horizon in horizons]
        last = max(horizons)
        best = [forecast.segments(horizon, balanced=True) for horizon in horizons]
        drawn = forecast.sampled_segments(last, self.samples) if self.samples else []
        return Timelines(
            [_held(line, query.now + ahead) for line, ahead in zip(best, horizons, strict=True)],
            [_held(line, query.now + last) for line in drawn],
        )

    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> Timelines:
        line = list[tuple[str, float, float]]
        given = prediction_fields.field_of(record, "segments", line | dict[str, line])
        windows = query.asks["until"]
        if isinstance(given, dict) and given.keys() != windows.keys():
            raise InputError(f"Give one timeline for each of {', '.join(windows)}, or one for all.")
        best = [given[name] if isinstance(given, dict) else given for name in windows]
        drawn = prediction_fields.field_of(record, "samples", list[line]) if self.samples else []
        if len(drawn) != self.samples:
            raise InputError(f"{len(drawn)} samples are given. Give {self.samples}.")
        for timeline in (*best, *drawn):
            prediction_fields.check_actions([action for action, _, _ in timeline], classes.actions)
        return Timelines([Segments(t) for t in best], [Segments(t) for t in drawn])

    def judge(
        self, queries: Sequence[Query], predictions: Sequence[Timelines], classes: Classes
    ) -> dict[str, Tally]:
        entries: dict[str, list[tuple[int, float, float, int]]] = defaultdict(list)
        for row, (query, said) in enumerate(zip(queries, predictions, strict=True)):
            for (cell, stop), best in zip(query.asks["until"].items(), said.best, strict=True):
                times, seconds = self._moments(query.now, stop)
                truth, frames, *drawn = (
                    _frames(line, times, classes.actions)
                    for line in (query.truth, best, *said.samples)
                )
                for name, counts in _frame_counts(truth, frames, drawn, len(classes.actions)):
                    entries[f"{name}@{cell}"] += [
                        (row, counts[0, action] * seconds, counts[1, action] * seconds, action)
                        for action in np.flatnonzero(counts[1]).tolist()
                    ]
                if (truth >= 0).any() or (frames >= 0).any():
                    f1s = metrics.segment_f1s(truth, frames, OVERLAPS)
                    for overlap, f1 in zip(OVERLAPS, f1s, strict=True):
                        entries[f"f1_{overlap * 100:.0f}@{cell}"].append((row, f1, 1.0, 0))
        return {
            name: Ratios(*map(np.array, zip(*rows, strict=True)))
            for name, rows in entries.items()
            if rows
        }

    def columns(self) -> list[str]:
        cells = [f"moc@{_cell(seen, ahead)}" for seen in self.observed for ahead in self.predicted]
        return ["moc", *cells, "f1_25", "mean_moc", "best_moc"]

    def notes(self) -> list[str]:
        oracle = f"The best of {self.samples} samples is an oracle: the labels choose it."
        return [oracle] if self.samples else []

    def decoding(self) -> list[str]:
        return ["Every model's timeline is decoded alike, favouring rare actions as MoC does."]

    def _stops(self, episode: Episode, number: int, now: float) -> dict[str, float]:
        """Where each scored window ends, by the name of its cell."""
        if self.horizon:
            return {f"{self.horizon:g}": now + self.horizon}
        seen = self.observed[number]
        return {
            _cell(seen, ahead): targets.share_of(episode, min(seen + ahead, 1), self.fps)
            for ahead in self.predicted
        }

    def _moments(self, now: float, stop: float) -> tuple[Floats, float]:
        """The middle of each frame of a window, and the weight of one."""
        if self.fps:
            frames = np.arange(round(now * self.fps), round(stop * self.fps))
            return (frames + 0.5) / self.fps, 1.0
        seconds = (stop - now) / MOMENTS
        return now + (np.arange(MOMENTS) + 0.5) * seconds, seconds


def _cell(observed: float, predicted: float) -> str:
    return f"{observed * 100:g}/{predicted * 100:g}"


def _held(timeline: Sequence[Segment], stop: float) -> Timeline:
    """What still runs where the question stops is taken to fill the last frame."""
    edge = stop * (1 - 1e-12)
    return [(a, start, None if end is None or end >= edge else end) for a, start, end in timeline]


def _frames(timeline: Timeline, times: Floats, actions: Vocabulary) -> Ints:
    names, starts, ends = zip(*timeline, strict=True) if len(timeline) else ((), (), ())
    stops = np.array([math.inf if end is None else end for end in ends])
    return targets.one_label_each(times, actions.encode(names), np.array(starts), stops)


def _frame_counts(
    truth: Ints, best: Ints, drawn: Sequence[Ints], size: int
) -> Iterable[tuple[str, Floats | Ints]]:
    yield "moc", metrics.frame_counts(truth, best, size)
    if drawn:
        counts = [metrics.frame_counts(truth, sample, size) for sample in drawn]
        yield "mean_moc", np.mean(counts, axis=0)
        yield "best_moc", max(counts, key=metrics.moc_of_counts)
