"""Fitting models on folds and putting each protocol's questions to them."""

from __future__ import annotations

import difflib
import inspect
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nextact import models
from nextact.errors import InputError, NextactWarning, UnanswerableError, unknown
from nextact.evaluation.folds import Fold, choose_queries, fingerprint
from nextact.evaluation.predict import answers, shown
from nextact.evaluation.result import Result
from nextact.evaluation.rows import FoldScores, Row, judge_fold
from nextact.models import Model
from nextact.models.adapter import accepted, seeded
from nextact.models.factory import model_class
from nextact.tasks import Classes, Protocol, Query, Task
from nextact.timeline import Dataset
from nextact.utils.progress import progress

# What a run may declare, and the kinds of input that a model must take for it.
INPUTS = {
    "labels": ("labels",),
    "inferred": ("labels",),
    "features": ("features",),
    "labels+features": ("labels", "features"),
}


@dataclass(frozen=True)
class Entrant:
    """A model to score, as anything that `models.create` takes, and what it is shown.

    A `baseline` sits out, without remark, whatever it cannot answer.
    """

    model: Any = models.DEFAULT_MODEL
    inputs: str = "labels"
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    baseline: bool = False

    def __post_init__(self) -> None:
        if self.inputs not in INPUTS:
            raise unknown("kind of input", self.inputs, INPUTS)


def run(
    protocols: Protocol | Sequence[Protocol],
    folds: Sequence[Fold],
    entrants: Sequence[Entrant] = (Entrant(),),
    *,
    title: str = "",
    seed: int = 0,
    cap: int | None = None,
    keep: bool = False,
) -> Result:
    """Score each entrant on each protocol. All are asked the same queries.

    `cap` limits each protocol to a seeded sample of so many cuts. `keep` holds on to the fitted
    models and their predictions, in `result.rows[i].folds`.
    """
    listed = [protocols] if isinstance(protocols, Protocol) else list(protocols)
    runs = [_Run(entrant, seed, keep) for entrant in entrants]
    result = Result(title, [], seed, fingerprint(folds))
    questions = []
    for protocol in listed:
        entered = [entry.entrant for entry in runs if entry.enters(protocol)]
        if all(entrant.baseline for entrant in entered):
            continue
        queries, sampled = choose_queries(protocol, folds, None if protocol.whole else cap, seed)
        if any(queries):
            questions.append((protocol, queries))
            result.remark(protocol, sampled)
        else:
            result.notes.append(f"{protocol.task().name} has no held-out query: too little data.")

    with warnings.catch_warnings():
        # Held-out episodes often hold an action that training lacks. It is scored as a miss.
        warnings.filterwarnings("ignore", "Never seen in training", NextactWarning)
        for number, fold in enumerate(progress(folds, "Folds")):
            classes = Classes(fold.train, fold.test)
            for entry in runs:
                entry.score(fold, classes, [(p, queries[number]) for p, queries in questions])

    _tell_apart(runs)
    for protocol, _ in questions:
        rows = [row for entry in runs if (row := entry.row(protocol))]
        if not all(row.baseline for row in rows):
            result.rows += rows
    result.notes += [note for entry in runs for note in entry.notes()]
    if not result.rows:
        raise InputError(" ".join(["Nothing could be scored.", *result.notes]))
    return result


def settings_for(
    chosen: Sequence[Any], settings: Mapping[str, Any], keywords: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """For each of the `chosen` models, those of `settings` that its constructor takes.

    A setting that none takes is refused here if it looks like one of the caller's own `keywords`.
    Otherwise it goes to the first model, which refuses it when it is made.
    """
    classes = [model_class(each) if isinstance(each, str) else each for each in chosen]
    taken = [accepted(cls, **settings) if isinstance(cls, type) else {} for cls in classes]
    left = {k: v for k, v in settings.items() if not any(k in own for own in taken)}
    keywords = list(keywords)
    for name in left:
        if difflib.get_close_matches(name, keywords):
            known = [
                p for c in classes if isinstance(c, type) for p in inspect.signature(c).parameters
            ]
            raise unknown("argument or setting", name, dict.fromkeys([*keywords, *known]))
    taken[0] |= left
    return taken


class _Run:
    """One entrant's way through the folds."""

    def __init__(self, entrant: Entrant, seed: int, keep: bool) -> None:
        self.entrant, self.seed, self.keep = entrant, seed, keep
        self.settings = seeded(entrant.model, seed, entrant.settings)
        self.unfitted = models.create(entrant.model, **self.settings)
        self.name = entrant.name or self.unfitted.name
        self.scored: dict[int, list[FoldScores]] = {}
        # By protocol: the tasks that it does not learn, and why it would not answer the others.
        self.unlearned: dict[int, str] = {}
        self.refusals: dict[int, str] = {}
        self.takes_inputs = set(INPUTS[entrant.inputs]) <= set(self.unfitted.inputs)
        if not (self.takes_inputs or entrant.baseline):
            remedy = "--features or --videos" if "features" in self.unfitted.inputs else "labels"
            raise InputError(
                f"{self.name} cannot forecast from {entrant.inputs}. Give it {remedy}."
            )

    def enters(self, protocol: Protocol) -> bool:
        """Whether it learns this protocol's task from its inputs."""
        if not (self.takes_inputs and protocol.task().name in self.unfitted.tasks):
            self.unlearned[id(protocol)] = protocol.task().name
        return id(protocol) not in self.unlearned

    def score(
        self, fold: Fold, classes: Classes, questions: Sequence[tuple[Protocol, list[Query]]]
    ) -> None:
        fitted: dict[Task | None, tuple[Model, float]] = {}
        for protocol, queries in questions:
            if not queries or self._sits_out(protocol):
                continue
            task = None if self.unfitted.fits_all_tasks else protocol.task()
            try:
                if task not in fitted:
                    fitted = {task: self._fit(fold.train, task)}
                model, seconds = fitted[task]
                said = answers(model, protocol, fold, queries, self.entrant.inputs, classes)
                counted = progress(said, f"{self.name}: {protocol.task().name}", len(queries))
                scores = judge_fold(protocol, fold, queries, counted, classes, keep=self.keep)
            except UnanswerableError as error:
                self.refusals[id(protocol)] = (
                    f"on {protocol.task().name} ({protocol.form}). {error}"
                )
                continue
            scores.fit_seconds, scores.model = seconds, model if self.keep else None
            self.scored.setdefault(id(protocol), []).append(scores)

    def row(self, protocol: Protocol) -> Row | None:
        if self._sits_out(protocol):
            return None
        entrant, folds, settings = self.entrant, self.scored[id(protocol)], self.unfitted.settings()
        row = Row(self.name, entrant.inputs, protocol, folds, self.seed, entrant.baseline, settings)
        return row if row.scores else None

    def notes(self) -> list[str]:
        if self.entrant.baseline:
            return []
        reasons = list(dict.fromkeys(self.refusals.values()))
        if self.unlearned:
            tasks = ", ".join(dict.fromkeys(self.unlearned.values()))
            reasons.append(f"on {tasks}. Its tasks are {', '.join(self.unfitted.tasks)}.")
        return [f"{self.name} from {self.entrant.inputs} is not scored {why}" for why in reasons]

    def _sits_out(self, protocol: Protocol) -> bool:
        return id(protocol) in self.unlearned or id(protocol) in self.refusals

    def _fit(self, train: Dataset, task: Task | None) -> tuple[Model, float]:
        if train.schema.streams and "features" not in INPUTS[self.entrant.inputs]:
            train = train.with_episodes(shown(episode, "labels") for episode in train.values())
        began = time.perf_counter()
        model = models.fit(train, self.entrant.model, task=task, **self.settings)
        return model, time.perf_counter() - began


def _tell_apart(runs: Sequence[_Run]) -> None:
    """Number entrants that would otherwise have the same name and inputs."""
    seen: list[tuple[str, str]] = []
    for entry in runs:
        seen.append((entry.name, entry.entrant.inputs))
        if (count := seen.count(seen[-1])) > 1:
            entry.name += f" ({count})"
