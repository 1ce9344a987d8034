"""What an episode is for, and how it ends. No protocol is published for this; it is our own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextact import metrics
from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import if_answerable
from nextact.metrics.tallies import Pooled, Statistic, Tally, mean_of, without_unanswered
from nextact.tasks import prediction_fields, targets
from nextact.tasks.classes import Classes, hits, mask_of
from nextact.tasks.protocol import Protocol, Query
from nextact.tasks.task import Task
from nextact.timeline import Dataset, Episode
from nextact.utils.arrays import Array, Floats, Ints


class Outcome(NamedTuple):
    """The truth: the goal, and the actions that start last. Either is empty if not known."""

    goal: tuple[str, ...]
    final_action: tuple[str, ...]


class OutcomeGuess(NamedTuple):
    goal: Floats | None
    final_action: Floats | None


@dataclass(frozen=True)
class Goal(Protocol):
    """Asks for the goal and the final action after each `observed` fraction of an episode.

    With a `positive` goal, the question is only whether it is that one, and all cuts are pooled.
    """

    observed: tuple[float, ...] = (0.1, 0.25, 0.5, 0.75)
    positive: str | None = None

    form = "outcome"
    setting_unit = "%"

    def __post_init__(self) -> None:
        targets.check_positive("A fraction of an episode", *self.observed, most=1)

    def task(self) -> Task:
        return Task("goal", observed=self.observed)

    def describe(self) -> str:
        if self.positive:
            return f"whether the goal is {self.positive}"
        return "the goal and the final action, after a share of the episode"

    def unsuited(self, data: Dataset) -> str | None:
        if sum(any(outcome_of(episode)) for episode in data.values()) < 2:
            return "it needs several episodes that have a goal or run to their end"
        return None

    def cuts(self, episode: Episode) -> Floats:
        if not any(outcome_of(episode)):
            return targets.NO_CUTS
        return np.array([share * episode.duration for share in self.observed])

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        truth = outcome_of(episode)
        for number, now in zip(chosen.tolist(), self.cuts(episode)[chosen].tolist(), strict=True):
            if self.positive:
                yield Query(targets.query_id(episode, now), episode.id, now, truth)
            else:
                name = f"{self.observed[number] * 100:g}"
                yield Query(f"{episode.id}@{name}%", episode.id, now, truth, {"observed": name})

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> OutcomeGuess:
        goal = forecast.goal() if self.positive else if_answerable(forecast.goal)
        final = None
        # Where episodes are never seen to end, sampling to the end is slow as well as needless.
        if query.truth.final_action and not self.positive:
            # A model that answers neither is left to say why.
            final = (
                forecast.final_action() if goal is None else if_answerable(forecast.final_action)
            )
        return OutcomeGuess(
            None if goal is None else classes.aligned(goal, classes.goals),
            None if final is None else classes.aligned(final),
        )

    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> OutcomeGuess:
        answers = []
        for name, vocabulary in (("goal", classes.goals), ("final_action", classes.actions)):
            scores = prediction_fields.field_of(record, name, prediction_fields.Scores | None)
            answers.append(
                None
                if scores is None
                else prediction_fields.probabilities(scores, vocabulary, exclusive=True)
            )
        if all(answer is None for answer in answers):
            raise InputError("Neither 'goal' nor 'final_action' is given. Give one or both.")
        return OutcomeGuess(*answers)

    def judge(
        self, queries: Sequence[Query], predictions: Sequence[OutcomeGuess], classes: Classes
    ) -> dict[str, Tally]:
        if self.positive:
            return self._judge_binary(queries, predictions, classes)
        scores: dict[str, Tally] = {}
        shares = np.array([query.asks["observed"] for query in queries])
        for name, vocabulary in (("goal", classes.goals), ("final_action", classes.actions)):
            answers = [getattr(prediction, name) for prediction in predictions]
            if not vocabulary:
                continue
            scores[f"{name}_answered"] = mean_of([answer is not None for answer in answers])
            truth = mask_of(vocabulary, [getattr(query.truth, name) for query in queries])
            right = hits(truth, _table(answers, len(vocabulary)))
            for share in dict.fromkeys(shares.tolist()):
                scores[f"{name}@{share}"] = mean_of(right, truth.any(axis=1) & (shares == share))
        return scores

    def conclude(
        self, scores: Mapping[str, Statistic], queries: Sequence[Query]
    ) -> Mapping[str, Statistic]:
        return super().conclude(without_unanswered(scores), queries)

    def columns(self) -> list[str]:
        if self.positive:
            return ["accuracy", "auc", "balanced_accuracy", "f1", "precision", "recall"]
        cuts = ["", *(f"@{share * 100:g}" for share in self.observed)]
        return [name + cut for name in Outcome._fields for cut in cuts]

    def notes(self) -> list[str]:
        return [] if self.positive else ["No protocol is published for goals; this is nextact's."]

    def _judge_binary(
        self, queries: Sequence[Query], predictions: Sequence[OutcomeGuess], classes: Classes
    ) -> dict[str, Tally]:
        table = _table([prediction.goal for prediction in predictions], len(classes.goals))
        chances = table[:, classes.goals.number(str(self.positive), "goal")]
        truth = np.array([self.positive in query.truth.goal for query in queries])
        said, rows = chances > 0.5, np.arange(len(queries))
        scores: dict[str, Tally] = {
            "accuracy": mean_of(said == truth),
            "auc": Pooled(rows, truth, chances, metrics.mean_auc),
            "balanced_accuracy": mean_of(said == truth, classes=truth.astype(np.intp)),
            "recall": mean_of(said, truth),
            "precision": mean_of(truth, said),
        }
        return scores | {"f1": Pooled(rows, truth, said, _f1)}


def outcome_of(episode: Episode) -> Outcome:
    segments = targets.labels_of(episode)
    final: tuple[str, ...] = ()
    if episode.complete and segments:
        final = tuple(segments.actions[segments.starts.searchsorted(segments.starts[-1]) :])
    return Outcome(() if episode.goal is None else (episode.goal,), final)


def _table(answers: Sequence[Floats | None], width: int) -> Floats:
    """An answer that is left out among others that are given is wrong."""
    return np.array([np.zeros(width) if answer is None else answer for answer in answers])


def _f1(truth: Array, said: Array) -> float:
    return metrics.binary_precision_recall_f1(truth, said).f1
