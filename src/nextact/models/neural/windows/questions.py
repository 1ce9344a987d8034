"""Each task as a fixed number of answers: where to cut, what is true, and what may be asked."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from nextact.models.neural.windows.reading import Labels
from nextact.tasks import Task
from nextact.timeline import Episode
from nextact.utils.arrays import Floats


class Example(NamedTuple):
    """A cut, the (Q,) moments that its answers are about, and their (Q, C) targets.

    A target of zeros is unknown, and teaches nothing.
    """

    now: float
    moments: Floats
    targets: Floats


class Question(ABC):
    """`count` answers about `classes`: the actions, then "none"."""

    count: int
    # The seconds ahead, if the answers are about fixed times.
    offsets: tuple[float, ...] = ()

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def size(self, episode: Episode) -> float:
        """In proportion to how many examples the episode should give."""
        return episode.duration

    @abstractmethod
    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        """An example from this `place` in the episode, from 0 to below 1."""

    @abstractmethod
    def answers(self, chances: Floats) -> dict[str, Any]:
        """The arguments of a `ScoredForecast`, from (Q, actions) probabilities."""

    def _unknown(self) -> Floats:
        return np.zeros((self.count, self.classes), np.float32)


class UnderWay(Question):
    """What is under way at each offset."""

    def __init__(self, classes: int, offsets: tuple[float, ...]) -> None:
        super().__init__(classes)
        self.offsets, self.count = offsets, len(offsets)

    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        now = place * episode.duration
        moments = now + np.array(self.offsets)
        targets = labels.under_way(moments, self.classes)
        targets[moments >= episode.duration] = 0
        return Example(now, moments, targets)

    def answers(self, chances: Floats) -> dict[str, Any]:
        return {"at": dict(zip(self.offsets, chances, strict=True))}


class Starting(UnderWay):
    """Which action starts at an offset, given that one does. An example teaches one offset."""

    def size(self, episode: Episode) -> float:
        return len(episode.segments or ())

    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        segment, asked = int(place * len(labels.starts)), rng.integers(self.count)
        now = labels.starts[segment] - self.offsets[asked]
        targets = self._unknown()
        targets[asked, labels.actions[segment]] = 1
        return Example(now, now + np.array(self.offsets), targets)

    def answers(self, chances: Floats) -> dict[str, Any]:
        return {"starting_at": dict(zip(self.offsets, chances, strict=True))}


class Upcoming(Question):
    """The next `count` actions to start; "none" once the episode is over.

    A model that reads labels is often asked just as an action starts or ends, so `at_events` puts
    half the cuts there. Without labels, such cuts would bias the times that it learns.
    """

    def __init__(self, classes: int, count: int, at_events: bool) -> None:
        super().__init__(classes)
        self.count, self.at_events = count, at_events

    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        now = place * episode.duration
        if self.at_events and len(labels.starts) and rng.random() < 0.5:
            events = labels.starts if rng.random() < 0.5 else labels.ends
            now = min(events[int(place * len(events))], episode.duration)
        first = labels.begun(now)
        coming = slice(first, first + self.count)
        actions, starts, ends = labels.actions[coming], labels.starts[coming], labels.ends[coming]
        targets = self._unknown()
        targets[np.arange(len(actions)), actions] = 1
        targets[len(actions) :, -1] = episode.complete
        moments = np.full(self.count, episode.duration)
        moments[: len(actions)] = (starts + np.minimum(ends, episode.duration)) / 2
        return Example(now, moments, targets)

    def answers(self, chances: Floats) -> dict[str, Any]:
        return {"next_action": chances[0], "sequences": chances}


class Occurring(Question):
    """Each action's own chance of starting within the horizon."""

    count = 1

    def __init__(self, classes: int, horizon: float) -> None:
        super().__init__(classes)
        self.horizon = horizon

    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        now = place * episode.duration
        stop = now + self.horizon
        targets = self._unknown()
        # With no horizon, the question is about the rest of the recording.
        if episode.complete or not episode.duration < stop < math.inf:
            coming = labels.actions[labels.begun(now) : labels.begun(stop)]
            targets[0, coming if len(coming) else -1] = 1
        return Example(now, np.array([(now + min(stop, episode.duration)) / 2]), targets)

    def answers(self, chances: Floats) -> dict[str, Any]:
        return {"occurs": {self.horizon: chances[0]}}


class Final(Question):
    """The final action, after what is under way a third and two thirds of the way to it."""

    count = 3

    def example(
        self, episode: Episode, labels: Labels, place: float, rng: np.random.Generator
    ) -> Example:
        now = place * episode.duration
        middle = (labels.starts[-1] + min(labels.ends[-1], episode.duration)) / 2
        moments = np.linspace(now, max(middle, now), self.count + 1)[1:]
        targets = self._unknown()
        if episode.complete:
            targets[:-1] = labels.under_way(moments[:-1], self.classes)
            targets[-1, labels.actions[-1]] = 1
        return Example(now, moments, targets)

    def size(self, episode: Episode) -> float:
        return float(bool(episode.segments))

    def answers(self, chances: Floats) -> dict[str, Any]:
        return {"final_action": chances[-1]}


def question_of(task: Task, classes: int, reads_labels: bool) -> Question:
    if task.name in ("short-term", "fixed-interval"):
        return (Starting if task.anchored else UnderWay)(classes, task.offsets)
    if task.name == "goal":
        return Final(classes)
    if task.name == "next-action":
        return Upcoming(classes, 1, reads_labels)
    if task.steps:
        return Upcoming(classes, task.steps, reads_labels)
    return Occurring(classes, task.horizon or math.inf)
