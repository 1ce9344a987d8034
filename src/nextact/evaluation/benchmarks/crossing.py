"""JAAD's question, and the two constant answers that any model must beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.datasets import jaad
from nextact.evaluation.runner import Entrant
from nextact.forecasts import Forecast, ScoredForecast
from nextact.models import Forecaster
from nextact.tasks import Goal, Task
from nextact.timeline import Dataset, Episode, Past
from nextact.utils.arrays import Floats


@dataclass(frozen=True)
class Crossing(Goal):
    """Asks each window once, at its last box."""

    # For a model that makes its own cuts: this share lies between the last box and the outcome.
    observed: tuple[float, ...] = (0.35,)
    positive: str | None = jaad.CROSSING

    def cuts(self, episode: Episode) -> Floats:
        return np.array([jaad.OBSERVED_SECONDS])


class ConstantGoal(Forecaster):
    tasks = ("goal",)
    inputs = ("features",)

    def __init__(self, answer: str) -> None:
        self.answer = answer

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        return ScoredForecast(self.schema, past.now, goal={self.answer: 1.0})


CONSTANT_ANSWERS = [
    Entrant(ConstantGoal, "features", {"answer": answer}, f"always {answer}", baseline=True)
    for answer in (jaad.CROSSING, jaad.NOT_CROSSING)
]
