"""What one stream's rows say about the current action, the goal, and the ends of a plan."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.models.semimarkov.events import VALIDATION_FOLDS
from nextact.models.semimarkov.recognition.classifier import Classifier, LabelledRows
from nextact.timeline import Dataset, Episode, Segments, Stream
from nextact.utils.arrays import Array, Floats, Ints
from nextact.utils.progress import progress
from nextact.utils.storable import storable

# Of three averages of the rows and two of their change, in units of a recogniser's `smoothing`.
TIME_CONSTANTS = np.array([[0.4], [1.7], [17], [1], [5]], dtype=np.float32)
# Neighbouring rows are much alike, so training takes evenly spaced ones, up to these many.
MOST_ROWS = 100_000
MOST_VALUES = 60_000_000


class MovingAverages(NamedTuple):
    """A stream's history in a fixed size: exponential moving averages of its rows and their change.

    It holds the latest `row`, its `time`, and the `means` up to it, one for each time constant.
    """

    time: float
    row: Floats
    means: Floats

    def features(self) -> Floats:
        """A classifier's input. The row less its slower means cancels what is constant."""
        features = self.means.copy()
        np.subtract(self.row, self.means[1:3], out=features[1:3])
        return features.ravel()


def updated_averages(
    old: MovingAverages | None, time: float, row: Array, smoothing: float
) -> MovingAverages:
    """The averages after one more `row`; `old` is None before the first."""
    row = row.astype(np.float32)
    means = np.zeros((len(TIME_CONSTANTS), len(row)), dtype=np.float32)
    means[:3] = row
    if old is not None:
        means[3:] = np.abs(row - old.row)
        means += np.exp((old.time - time) / smoothing / TIME_CONSTANTS) * (old.means - means)
    return MovingAverages(time, row, means)


def moving_averages(stream: Stream, smoothing: float) -> Iterator[MovingAverages]:
    """The averages after each row of `stream`."""
    averages = None
    for time, row in zip(stream.times.tolist(), stream.values, strict=True):
        averages = updated_averages(averages, time, row, smoothing)
        yield averages


@storable("Recogniser")
@dataclass(frozen=True, eq=False)
class Recogniser:
    """The classifiers of one stream.

    Attributes:
        smoothing: The unit of its moving averages' time constants, in seconds.
        action: Tells the action under way. Its last class is idling.
        goal: Tells the goal, if there are goals.
        plan_ends: Tell the action that starts, and the one that ends, amid a few rows.
    """

    smoothing: float
    action: Classifier
    goal: Classifier | None
    plan_ends: tuple[Classifier, ...] = ()

    @property
    def window(self) -> float:
        """The seconds after which a row has faded from even the slowest average."""
        return 3 * float(TIME_CONSTANTS.max()) * self.smoothing

    def action_evidence(self, stream: Stream, now: float) -> Floats | None:
        """The evidence for each action from the `window` before `now`; None if it has no rows."""
        recent = stream[int(stream.times.searchsorted(now - self.window)) :]
        latest = deque(moving_averages(recent, self.smoothing), maxlen=1)
        return self.action.evidence(latest[0].features()) if latest else None

    def plan_end(self, which: int, rows: Array) -> Floats:
        """The evidence for each action starting (0) or ending (1) where these rows were seen."""
        picks = np.linspace(0, len(rows) - 1, 3).round().astype(int)
        return self.plan_ends[which].evidence(rows[picks].astype(np.float32))


def fit_recognisers(
    data: Dataset, seed: int, *, actions_only: bool = False
) -> dict[str, Recogniser]:
    """A recogniser for each stream, by its name.

    Args:
        data: The episodes. Those with both labels and the stream are used.
        seed: Seeds the fitting.
        actions_only: Leave out the classifiers of the goal and of the ends of plans.
    """
    recognisers = {}
    schema = data.schema
    for stream, spec in schema.streams.items():
        training = _TrainingSet(data, stream, seed)
        smoothing = max(2 / spec.rate, 0.1 * schema.usual_seconds)
        actions, goals = training.rows(smoothing)
        action = Classifier.fit(actions, len(schema.actions) + 1, seed)
        goal, ends = None, []
        if not actions_only:
            goal = Classifier.fit(goals, schema.goal_kinds, seed) if schema.goals else None
            ends = [Classifier.fit(end, len(schema.actions), seed) for end in training.plan_ends()]
        recognisers[stream] = Recogniser(smoothing, action, goal, tuple(ends))
    return recognisers


def labels_of_rows(segments: Segments, actions: Ints, times: Floats, idle: int) -> Ints:
    """At each of `times`, the latest of the `actions` under way to have begun, or else `idle`."""
    labels = np.full(len(times), idle)
    firsts, lasts = times.searchsorted(segments.starts), times.searchsorted(segments.ends)
    for action, first, last in zip(actions, firsts, lasts, strict=True):
        # An action shorter than a row still has the row that it falls in.
        labels[first : max(last, first + 1)] = action
    return labels


class _TrainingSet:
    """Training examples from the episodes that have both labels and this stream."""

    def __init__(self, data: Dataset, stream: str, seed: int) -> None:
        self.schema = data.schema
        self.stream, self.spec = stream, data.schema.streams[stream]
        self.episodes = [
            (episode, episode.segments)
            for episode in data.values()
            if episode.segments is not None and len(episode.streams.get(stream, ()))
        ]
        self.segments = sum(len(segments) for _, segments in self.episodes)
        if not self.segments:
            raise InputError(
                f"No episode has both labels and the stream {stream!r}. Give some both."
            )
        usable = data.subset(episode.id for episode, _ in self.episodes)
        self._held = set(usable.folds(VALIDATION_FOLDS, seed)[-1])

    def rows(self, smoothing: float) -> tuple[LabelledRows, LabelledRows]:
        """Examples of the action under way, and of the goal."""
        actions, width = self.schema.actions, len(TIME_CONSTANTS) * self.spec.width
        total = sum(len(episode.streams[self.stream]) for episode, _ in self.episodes)
        stride = math.ceil(total / min(MOST_ROWS, MOST_VALUES / width))
        rows = np.empty((math.ceil(total / stride), width), dtype=np.float32)
        goals, columns, seen = self.schema.goals, [], 0
        for episode, segments in progress(self.episodes, f"Reading {self.stream}"):
            stream = episode.streams[self.stream]
            times = stream.times[-seen % stride :: stride]
            for averages in moving_averages(stream, smoothing):
                if seen % stride == 0:
                    rows[seen // stride] = averages.features()
                seen += 1
            if not np.isfinite(averages.means).all():
                raise InputError(
                    f"The stream {self.stream!r} of {episode.id!r} holds NaN or infinity. "
                    "Leave out those rows."
                )
            # A row tells of the stretch that ends at its time.
            middles = times - 0.5 / self.spec.rate
            numbers = actions.encode(segments.actions)
            labels = labels_of_rows(segments, numbers, middles, len(actions))
            goal = len(goals) if episode.goal is None else goals.index[episode.goal]
            columns.append([labels, np.full(len(times), goal), times > self._held_from(episode)])
        labels, goal_labels, held = np.concatenate(columns, axis=1)
        # Windows cut from one recording share a group, and are no separate cases.
        cases = {(e.goal, e.group or e.id) for e, _ in self.episodes}
        return (
            LabelledRows(rows, labels, held > 0, self.segments),
            LabelledRows(rows, goal_labels, held > 0, len(cases)),
        )

    def plan_ends(self) -> list[LabelledRows]:
        """Examples of the action that starts, and of the one that ends, amid a few rows."""
        stride = math.ceil(self.segments * 3 * self.spec.width / MOST_VALUES)
        steps = [(e, segment) for e, segments in self.episodes for segment in segments][::stride]
        labels = self.schema.actions.encode(segment.action for _, segment in steps)
        held = np.array([segment.start > self._held_from(e) for e, segment in steps])
        starts = [e.around(segment.start) for e, segment in steps]
        ends = [e.around(e.duration if s.end is None else s.end) for e, s in steps]
        rows = ([o.rows[self.stream].ravel() for o in seen] for seen in (starts, ends))
        return [LabelledRows(np.array(r, np.float32), labels, held, len(steps)) for r in rows]

    def _held_from(self, episode: Episode) -> float:
        """When this episode's validation part begins. A single recording holds out its end."""
        if len(self.episodes) == 1:
            return 0.8 * episode.duration
        return -1 if episode.id in self._held else math.inf
