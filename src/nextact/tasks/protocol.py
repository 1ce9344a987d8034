"""What every protocol does: cut episodes, ask a question at each cut, and judge the answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from nextact.forecasts import Forecast
from nextact.metrics.tallies import Average, Statistic, Tally
from nextact.tasks.classes import Classes
from nextact.tasks.task import Task
from nextact.timeline import Dataset, Episode, Past, Segments
from nextact.utils.arrays import Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Query:
    """One question about one episode at one moment, with its true answer.

    Attributes:
        now: The cut. Below zero, nothing has been seen yet.
        truth: The right answer, in the form that the protocol describes.
        asks: What is particular to this question, as JSON values. A model is told `ends_at` and
            `goal` if they are here.
        seen: Labels are shown only up to this time, if it is earlier than `now`.
        labels: The true segments to show, if not all those begun by then.
    """

    id: str
    episode: str
    now: float
    truth: Any
    asks: Mapping[str, Any] = field(default_factory=dict)
    seen: float | None = None
    labels: Segments | None = None


class Protocol(ABC):
    """One task's cuts, question and scores. Subclasses are frozen dataclasses of settings.

    A prediction is a plain value between `ask` and `judge`, so that one read from a file by
    `read` is judged by the same code as a model's.
    """

    # Tells apart the forms of one task, in results and query files.
    form: ClassVar[str]
    # What follows the settings in the names of its scores when they are shown, such as " s".
    setting_unit: ClassVar[str] = ""
    # Whether its scores need every cut, so that no sample of them will do.
    whole: ClassVar[bool] = False

    @abstractmethod
    def task(self) -> Task:
        """What a model is asked to learn."""

    @abstractmethod
    def describe(self) -> str:
        """The question in a line, for the top of a table."""

    @abstractmethod
    def cuts(self, episode: Episode) -> Floats:
        """The moments at which a labelled episode can be asked about."""

    @abstractmethod
    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        """The queries at those of `cuts` whose numbers are chosen."""

    @abstractmethod
    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> Any:
        """A forecast's prediction."""

    @abstractmethod
    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> Any:
        """The prediction in a line of a predictions file."""

    @abstractmethod
    def judge(
        self, queries: Sequence[Query], predictions: Sequence[Any], classes: Classes
    ) -> Mapping[str, Tally]:
        """The scores of a batch, by name."""

    @abstractmethod
    def columns(self) -> list[str]:
        """The names of the scores that a table shows. The first that exists is the headline."""

    def conclude(
        self, scores: Mapping[str, Statistic], queries: Sequence[Query]
    ) -> Mapping[str, Statistic]:
        """Add the scores that are made of others: "moc" is the mean of every "moc@..."."""
        settings: dict[str, list[Statistic]] = {}
        for name, score in scores.items():
            if "@" in name:
                settings.setdefault(name.partition("@")[0], []).append(score)
        return {**{name: Average(parts) for name, parts in settings.items()}, **scores}

    def most_cuts(self, classes: int) -> int | None:
        """How many cuts can be scored in bounded memory, if that is limited."""
        return None

    def notes(self) -> list[str]:
        """What a reader must know to take the scores rightly."""
        return []

    def decoding(self) -> list[str]:
        """How a model's probabilities become answers, where that is chosen to suit the score."""
        return []

    def unsuited(self, data: Dataset) -> str | None:
        """Why the question has no meaning on this data, if it has none."""
        if not any(len(self.cuts(episode)) for episode in data.values() if episode.segments):
            return "no episode is long enough to ask it"
        return None

    def queries(self, data: Dataset) -> list[Query]:
        """Every query of the labelled episodes. On training data, these are examples to learn."""
        return [
            query
            for episode in data.values()
            if episode.segments is not None
            for query in self.build(episode, np.arange(len(self.cuts(episode))))
        ]

    def question(self, query: Query, inputs: str) -> dict[str, Any]:
        """A query's line in a query file: what may be seen and what is asked, but no answer."""
        line = {"now": query.now, **query.asks}
        if query.seen is not None:
            line["labels_until"] = query.seen
        if query.labels is not None and "labels" in inputs:
            line["labels"] = list(query.labels.until(query.now))
        return line

    def past(self, episode: Episode, query: Query) -> Past:
        """What a model is shown of an episode."""
        past = episode.until(max(query.now, 0.0))
        if (segments := episode.segments) is not None:
            if query.labels is not None and episode.label_accuracy == 1:
                segments = query.labels
            segments = segments.until(query.now if query.seen is None else query.seen)
        if query.now < 0:
            streams = {name: stream[:0] for name, stream in past.streams.items()}
            past = past.replace(streams=streams, context=None, others=None)
        return past.replace(segments=segments)
