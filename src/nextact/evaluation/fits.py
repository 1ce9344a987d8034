"""Fitting each model on each fold and asking it that fold's queries, in series or in parallel."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import groupby
from typing import Any

from nextact import models
from nextact.errors import InputError, UnanswerableError, by_interface, unknown
from nextact.evaluation.alerts import Alerts, AlertScores, parts_of, recommend, replay_fold
from nextact.evaluation.drafts import AtAnswers
from nextact.evaluation.folds import Fold
from nextact.evaluation.predict import Question, predict
from nextact.evaluation.rows import FoldScorer, FoldScores, Row
from nextact.live.alerts import Alert
from nextact.models import Model
from nextact.models.adapter import seeded
from nextact.models.registry import is_listed
from nextact.tasks import Classes, Planning, Protocol, Task
from nextact.tasks.inputs import INPUTS, context_sources, ignoring_unseen_actions, with_only
from nextact.utils.parallel import in_parallel
from nextact.utils.progress import progress
from nextact.utils.threads import one_thread

# A protocol's scores, once given their fold, queries and classes; or why the model refused it.
Answered = Callable[..., FoldScores] | str


@dataclass(frozen=True)
class Entrant:
    """A model to score with `run`, and what it is shown.

    Attributes:
        model: A name, `package.module:Class`, class, instance or function, as for `nextact.fit`.
        inputs: What it forecasts from: "labels" (the true past), "inferred" (recognised labels),
            "features" or "labels+features".
        settings: Go to the model's constructor.
        name: What its rows are called, if not by the model's name.
        baseline: It is there only for comparison, so what it cannot answer is left out with no
            note.

    Examples:
        >>> Entrant("semimarkov", "features", {"samples": 64}).inputs
        'features'
    """

    model: Any = models.DEFAULT_MODEL
    inputs: str = "labels"
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    baseline: bool = False

    def __post_init__(self) -> None:
        if self.inputs not in INPUTS:
            raise unknown("kind of input", self.inputs, INPUTS)


class ModelRun:
    """One `entrant`'s scores on the `protocols`, gathered fold after fold.

    It has a default `seed`, and may `keep` its fitted models and their predictions.
    """

    def __init__(self, entrant: Entrant, protocols: list[Protocol], seed: int, keep: bool) -> None:
        self.entrant, self.seed, self.keep = entrant, seed, keep
        self.settings = seeded(entrant.model, seed, entrant.settings)
        self.unfitted = models.create(entrant.model, **self.settings)
        self.name = entrant.name or self.unfitted.name
        takes_inputs = set(INPUTS[entrant.inputs]) <= set(self.unfitted.inputs)
        if not (takes_inputs or entrant.baseline):
            features = by_interface(python="features", command="--features or --videos")
            remedy = f"Give it {features if 'features' in self.unfitted.inputs else 'labels'}."
            raise InputError(f"{self.name} cannot forecast from {entrant.inputs}. {remedy}")
        tasks = self.unfitted.tasks if takes_inputs else ()
        protocols = [
            p for p in protocols if not isinstance(p, Alerts) or p.inputs == entrant.inputs
        ]
        if entrant.inputs != "features":
            protocols = [p for p in protocols if not isinstance(p, AtAnswers)]
        self.unlearned = [p.task_name for p in protocols if p.task().name not in tasks]
        # By the id of each protocol that it learns, until it refuses a query of it.
        self.scores = {id(p): list[FoldScores]() for p in protocols if p.task().name in tasks}
        self.refusals: list[str] = []
        self.context: dict[str, None] = {}
        self.streams: dict[str, None] = {}

    def fit_on(
        self, fold: Fold, classes: Classes, questions: Sequence[Question], shown: Fold | None = None
    ) -> "FoldFit":
        """The work of one `fold`. The model gets the episodes of `shown`, if not all of those."""
        shown = shown or fold
        # What a user's model reads is not known, so it counts as having had all that was there.
        if self.unfitted.reads_context or not is_listed(self.unfitted):
            self.context |= dict.fromkeys(context_sources(shown.train))
        if "features" in INPUTS[self.entrant.inputs]:
            self.streams |= dict.fromkeys(shown.train.schema.streams)
        return FoldFit(
            replace(self.entrant, settings=self.settings, name=self.name),
            self.unfitted.fits_all_tasks,
            self.keep,
            fold,
            shown,
            classes,
            questions,
        )

    def still_asked(self, fit: "FoldFit") -> "FoldFit":
        """A `fit` with only the questions that the model learns, and has not yet refused."""
        asked = [(p, queries) for p, queries in fit.questions if queries and id(p) in self.scores]
        return replace(fit, questions=asked)

    def record(self, fit: "FoldFit", answered: Sequence[Answered]) -> None:
        """Keep what a `fit` has `answered`."""
        for (protocol, queries), answer in zip(fit.questions, answered, strict=True):
            if id(protocol) not in self.scores:
                continue
            if isinstance(answer, str):
                self.refusals.append(f"on {protocol.task_name} ({protocol.form}). {answer}")
                del self.scores[id(protocol)]
            else:
                scores = answer(fold=fit.fold, queries=queries, classes=fit.classes)
                self.scores[id(protocol)].append(scores)

    def row(self, protocol: Protocol, sample_note: str | None) -> Row:
        """It has no scores if the model did not answer the protocol in every fold."""
        folds, settings = self.scores.get(id(protocol), []), self.unfitted.settings()
        about = self.name, self.entrant.inputs, protocol
        baseline, context = self.entrant.baseline, tuple(self.context)
        row = Row(*about, folds, self.seed, baseline, settings, sample_note, context=context)
        row.streams = tuple(self.streams)
        if parts := parts_of(row):
            row.recommended = recommend(parts, row.inputs)
        return row

    def reseeded(self, seeds: int) -> list[Entrant]:
        """The entrant with each of its seeds but the first, if it takes one."""
        settings, own = self.unfitted.settings(), getattr(self.unfitted, "own", self.unfitted)
        if self.entrant.baseline or "seed" not in settings:
            return []
        first = settings["seed"] or 0
        return [
            replace(self.entrant, model=type(own), settings=settings | {"seed": seed})
            for seed in range(first + 1, first + seeds)
        ]

    def notes(self) -> list[str]:
        if self.entrant.baseline:
            return []
        reasons = list(dict.fromkeys(self.refusals))
        if self.unlearned:
            tasks = ", ".join(dict.fromkeys(self.unlearned))
            reasons.append(f"on {tasks}. Its tasks are {', '.join(self.unfitted.tasks)}.")
        return [f"{self.name} from {self.entrant.inputs} is not scored {why}" for why in reasons]


@dataclass(frozen=True)
class FoldFit:
    """One model on one fold, which can be sent to another process. See `ModelRun.fit_on`."""

    entrant: Entrant
    fits_all_tasks: bool
    keep: bool
    fold: Fold
    shown: Fold
    classes: Classes
    questions: Sequence[Question]

    # Sums round differently on more threads, and scores must not depend on the number of jobs.
    @one_thread()
    def __call__(self) -> list[Answered]:
        def task_of(question: Question) -> Task | None:
            return None if self.fits_all_tasks else question[0].task()

        with ignoring_unseen_actions():
            by_task = groupby(self.questions, task_of)
            return [each for task, asked in by_task for each in self._answered(task, list(asked))]

    def _answered(self, task: Task | None, questions: list[Question]) -> list[Answered]:
        """From one fit."""
        try:
            model, seconds = self._fit(task)
        except UnanswerableError as error:
            return [str(error)] * len(questions)
        answered: dict[int, Answered] = {}
        replayed: dict[tuple[Alert, ...], dict[Alert, AlertScores]] = {}
        for lot in _lots(model, questions):
            try:
                found = self._score(model, [questions[number] for number in lot], replayed)
            except UnanswerableError as error:
                found = [str(error)] * len(lot)
            for number, scores in zip(lot, found, strict=True):
                if isinstance(scores, str):
                    answered[number] = scores
                    continue
                scores.fit_seconds, scores.model = seconds, model if self.keep else None
                # The caller has the rest, so a worker need not send whole datasets back.
                own = {each.name for each in fields(scores)} - {"fold", "queries", "classes"}
                answered[number] = partial(type(scores), **{n: getattr(scores, n) for n in own})
        return [answered[number] for number in range(len(questions))]

    def _fit(self, task: Task | None) -> tuple[Model, float]:
        train = self.shown.train
        if "features" not in INPUTS[self.entrant.inputs]:
            train = with_only(train, "labels")
        began = time.perf_counter()
        model = models.fit(train, self.entrant.model, task=task, **self.entrant.settings)
        return model, time.perf_counter() - began

    def _score(
        self,
        model: Model,
        questions: list[Question],
        replayed: dict[tuple[Alert, ...], dict[Alert, AlertScores]],
    ) -> Sequence[FoldScores | str]:
        """For each of a lot of `questions`, its scores or why the model refused it."""
        shown, classes, (protocol, queries) = self.shown, self.classes, questions[0]
        if isinstance(protocol, Alerts):
            if protocol.together not in replayed:
                replayed[protocol.together] = replay_fold(model, protocol, shown, queries, classes)
            return [replayed[protocol.together][protocol.alert]]
        scorers = [FoldScorer(p, self.fold, asked, classes, self.keep) for p, asked in questions]
        answers, refusals = predict(model, questions, shown, self.entrant.inputs, classes), {}
        topic = protocol.task_name if len(questions) == 1 else "queries"
        total = sum(len(asked) for _, asked in questions)
        for number, answer in progress(answers, f"{self.entrant.name}: {topic}", total):
            if isinstance(answer, UnanswerableError):
                refusals[number] = str(answer)
            else:
                scorers[number].add(answer)
        return [refusals[n] if n in refusals else each.finish() for n, each in enumerate(scorers)]


def _lots(model: Model, questions: Sequence[Question]) -> Iterable[list[int]]:
    """The numbers of the `questions` that are put to the `model` together, to share forecasts.

    A user's model may keep state of its own, so it gets one question at a time.
    """
    lots: dict[int | str, list[int]] = {}
    for number, (protocol, queries) in enumerate(questions):
        alone = isinstance(protocol, Alerts | Planning) or not is_listed(model)
        end = "known" if all("ends_at" in query.asks for query in queries) else "unknown"
        lots.setdefault(number if alone else end, []).append(number)
    return lots.values()


def fit_all(fits: Sequence[tuple[ModelRun, FoldFit]], jobs: int | None, description: str) -> None:
    """Do the `fits` in so many `jobs`, under this `description`, and record each in its run."""
    sent: list[FoldFit] = []

    def calls() -> Iterator[FoldFit]:
        for run, fit in fits:
            sent.append(run.still_asked(fit))
            yield sent[-1]

    for number, answered in enumerate(progress(in_parallel(calls(), jobs), description, len(fits))):
        fits[number][0].record(sent[number], answered)
