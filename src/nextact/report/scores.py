"""The cross-validation behind a report, and the rows of the model that the page follows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nextact.evaluation.cross_validation import evaluate
from nextact.evaluation.folds import Fold
from nextact.evaluation.rows import Row
from nextact.models import Forecaster, Model
from nextact.models.factory import model_class
from nextact.tasks import Anchored, PerFrame, Protocol, protocols_for
from nextact.tasks.defaults import questions_for, round_number
from nextact.tasks.time_left import TIME_LEFT
from nextact.timeline import Dataset
from nextact.utils.arrays import Floats

# The lead times, in usual actions.
LEADS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)


class ReportScores:
    """Scores the next action, lead times of several actions, the time left and `others`.

    Attributes:
        result: Every score, with the models and their predictions kept.
        followed: The first row of the first model, which the page follows.
        next_action: That model's row for the next action, if it has one.
        time_left: Its row for the time left, likewise.
        per_frame: Whether lead times score what will be under way, or else what starts.
        lead_rows: Its `table` for the lead times.
        lead_scores: For each lead time that it answers, the name of its accuracy.
    """

    def __init__(
        self, data: Dataset, models: list[Any], others: Sequence[str | Protocol], /, **options: Any
    ) -> None:
        (next_action,), (ahead,) = (
            protocols_for(task, data, features=bool(data.schema.streams))
            for task in ("next-action", "fixed-interval")
        )
        assert isinstance(ahead, PerFrame | Anchored)
        offsets = sorted({round_number(lead * data.schema.usual_seconds) for lead in LEADS})
        ahead = replace(ahead, offsets=tuple(offsets))
        first = model_class(models[0]) if isinstance(models[0], str) else models[0]
        learned = getattr(first, "tasks", Model.tasks)
        tasks = [p for p in (next_action, ahead) if p.task().name in learned] or learned
        # A model that learns one task at a time would have to be fitted again for the time left.
        if getattr(first, "fits_all_tasks", False) and TIME_LEFT in questions_for(learned, data):
            others = [*others, TIME_LEFT]
        self.result = evaluate(data, models, task=[*tasks, *others], keep=True, **options)

        self.data, self.followed = data, next(row for row in self.result.rows if not row.baseline)
        self.next_action = next(iter(self.table(next_action)), None)
        left = (self.table(row.protocol) for row in self.result.rows if row.task == TIME_LEFT)
        self.time_left = next(iter(next(left, [])), None)
        self.per_frame, self.lead_rows = isinstance(ahead, PerFrame), self.table(ahead)
        names = {o: f"{'accuracy' if self.per_frame else 'action_top1'}@{o:g}" for o in offsets}
        scored = self.lead_rows[0].scores if self.lead_rows else {}
        self.lead_scores = {offset: name for offset, name in names.items() if name in scored}

    def table(self, protocol: Protocol) -> list[Row]:
        """The followed model's row, then its rivals' with the same inputs; empty if it has none."""
        inputs = self.followed.inputs
        rows = [r for r in self.result.rows if r.protocol is protocol and r.inputs == inputs]
        return rows if rows and rows[0].model == self.followed.model else []

    def models_by_fold(self) -> dict[Fold, list[Forecaster]]:
        """The followed model of each fold. One that learns a task at a time has several fits."""
        fitted: dict[Fold, list[Forecaster]] = {}
        rows = (row for t in self.result.by_protocol() for row in self.table(t[0].protocol)[:1])
        for part in (part for row in rows for part in row.folds):
            if isinstance(part.model, Forecaster):
                models = fitted.setdefault(part.fold, [])
                models += [part.model] * (part.model not in models)
        return {fold: [m for m in ms if not m.needs_length] or ms for fold, ms in fitted.items()}


def waits_of(row: Row) -> Floats:
    """For each forecast of the next action, the seconds until that action started."""
    return np.array([query.truth.starts_in for fold in row.folds for query in fold.queries])
