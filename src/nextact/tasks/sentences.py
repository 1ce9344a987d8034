"""The next step as a free sentence, for data whose labels are descriptions and not classes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextact import metrics
from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count, if_answerable
from nextact.metrics.tallies import Pooled, Tally, mean_of
from nextact.tasks import prediction_fields, targets
from nextact.tasks.classes import Classes
from nextact.tasks.protocol import Protocol, Query
from nextact.tasks.task import Task
from nextact.timeline import Episode
from nextact.utils.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class Sentences(Protocol):
    """As each step starts, asks for `k` candidates for the next. A query's truth is its sentence.

    A model that writes no sentences answers with the names of its likeliest next actions.
    """

    k: int = 5

    form = "sentences"

    def __post_init__(self) -> None:
        check_count(self.k, "k")

    def task(self) -> Task:
        return Task("next-action")

    def describe(self) -> str:
        return f"the next step in words, by the first and by the best of {self.k} candidates"

    def cuts(self, episode: Episode) -> Floats:
        last_start = targets.labels_of(episode).starts.max(initial=0.0)
        return targets.starts_or_grid(episode, None, last_start)

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        segments = targets.labels_of(episode)
        for now in self.cuts(episode)[chosen].tolist():
            truth = segments.actions[segments.starts.searchsorted(now, side="right")]
            yield Query(targets.query_id(episode, now), episode.id, now, truth)

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> list[str]:
        written: list[str] | None = if_answerable(lambda: forecast.sentences(self.k)[: self.k])
        if written is None:
            return [name for name, _ in forecast.next_action().action.top(self.k)]
        return written

    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> list[str]:
        sentences: list[str] = prediction_fields.field_of(record, "sentences", list[str])
        if len(sentences) > self.k:
            raise InputError(f"{len(sentences)} sentences are given. Give at most {self.k}.")
        return sentences

    def judge(
        self, queries: Sequence[Query], predictions: Sequence[list[str]], classes: Classes
    ) -> dict[str, Tally]:
        truth = np.array([query.truth for query in queries], dtype=object)
        said = np.array([[*p, *[""] * (self.k - len(p))] for p in predictions], dtype=object)
        # Without synonyms, a score does not depend on whether a machine has WordNet.
        meteor = np.array(
            [metrics.meteor_scores(list(truth), list(rank), synonyms=False) for rank in said.T]
        )
        rows = np.arange(len(queries))
        return {
            "meteor": mean_of(meteor[0]),
            "bleu1": Pooled(rows, truth, said[:, 0], _bleu1),
            "bleu4": Pooled(rows, truth, said[:, 0], _bleu4),
            "best_meteor": mean_of(meteor.max(axis=0)),
            "best_bleu4": Pooled(rows, truth, said[rows, meteor.argmax(axis=0)], _bleu4),
        }

    def columns(self) -> list[str]:
        return ["meteor", "bleu1", "bleu4", "best_meteor", "best_bleu4"]

    def notes(self) -> list[str]:
        return [
            "METEOR matches words and stems, without synonyms. BLEU is pooled over all sentences. "
            "The best candidate is the one with the highest METEOR."
        ]


def _bleu1(truth: Array, said: Array) -> float:
    return metrics.corpus_bleu(list(truth), list(said), 1)


def _bleu4(truth: Array, said: Array) -> float:
    return metrics.corpus_bleu(list(truth), list(said), 4)
