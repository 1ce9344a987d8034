"""Losses that can be added to any architecture. Each has its own head."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from statistics import NormalDist
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.forecasts import Time
from nextact.models.neural.windows.architecture import Anticipation, Layout, Lesson, average, sum_by
from nextact.timeline import Schema
from nextact.utils.arrays import Floats


class Objective(nn.Module, ABC):
    # Whether its head also answers a question, and so helps to choose the best epoch.
    answers: ClassVar[bool] = False
    # The weight if none is given, and the largest that makes sense.
    usual, most = 1.0, math.inf

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    @staticmethod
    def lacks(schema: Schema) -> str | None:
        """What it needs and this data does not have."""
        return None

    def forward(self, anticipation: Anticipation) -> Tensor:
        """What its head predicts."""
        return anticipation.logits

    @abstractmethod
    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor: ...


class FeatureForecasting(Objective):
    """The state behind each answer also predicts the features of that moment."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.head = nn.Linear(layout.width, layout.features)

    def forward(self, anticipation: Anticipation) -> Tensor:
        return self.head.forward(anticipation.codes)

    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor:
        steps = [lesson.layout.seen - 1 + slot for slot in lesson.layout.slots]
        return lesson.errors(predicted, steps).mean()


class Recognition(Objective):
    """The state at each step seen says what was under way then."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.head = layout.classifier()

    def forward(self, anticipation: Anticipation) -> Tensor:
        return self.head.forward(anticipation.states)

    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor:
        return lesson.label_loss(predicted, first=self.layout.seen - predicted.shape[1])


class Goal(Objective):
    """The latest state says what the episode is for, which also answers `goal()`."""

    answers = True

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.head = nn.Linear(layout.width, len(layout.schema.goals))

    @staticmethod
    def lacks(schema: Schema) -> str | None:
        return None if schema.goals else "a goal for each episode"

    def forward(self, anticipation: Anticipation) -> Tensor:
        return self.head.forward(anticipation.states[:, -1])

    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor:
        goals = lesson.batch["goals"]
        return average(F.cross_entropy(predicted, goals.clamp(min=0), reduction="none"), goals >= 0)


class Marginals(Objective):
    """Cross-entropy on the summed probability of the true verb, noun or other part.

    Furnari, Battiato and Farinella, ECCV Workshops 2018.
    """

    values: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        values, self.size = layout.part_values()
        self.register_buffer("values", values, persistent=False)

    @staticmethod
    def lacks(schema: Schema) -> str | None:
        return None if schema.actions.parts else "actions with parts, such as a verb and a noun"

    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor:
        chances, targets = predicted.float().softmax(dim=-1), lesson.batch["targets"]
        logs = sum_by(chances, self.values, self.size).clamp(min=1e-30).log()
        return -(sum_by(targets, self.values, self.size) * logs).sum() / targets.sum().clamp(min=1)


class Timing(Objective):
    """Log-normal times until the next action and of it, which `next_action()` then gives."""

    answers = True
    # Shorter times count as this share of the usual one, since the log of zero is not finite.
    SHORTEST = 0.01
    # A prime count, so that no round share falls between two, where rounding would choose.
    QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 199) for rank in range(199)])

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.head = nn.Linear(layout.width, 4)

    def forward(self, anticipation: Anticipation) -> Tensor:
        """(B, 2 times, 2): the mean and the spread of log(seconds / usual seconds)."""
        means, spreads = self.head(anticipation.codes[:, 0]).float().chunk(2, dim=-1)
        return torch.stack([means, 0.05 + F.softplus(spreads + 1)], dim=-1)

    def loss(self, predicted: Tensor, lesson: Lesson) -> Tensor:
        seconds = lesson.batch["timing"]
        means, spreads = predicted.unbind(dim=-1)
        logs = (seconds / self.layout.schema.usual_seconds).clamp(min=self.SHORTEST).log()
        return average(((logs - means) / spreads).square() / 2 + spreads.log(), seconds >= 0)

    @classmethod
    def time(cls, mean_and_spread: Floats, usual: float, never: float) -> Time:
        mean, spread = mean_and_spread
        seconds = usual * np.exp(mean + spread * cls.QUANTILES)
        weights = np.full(len(seconds), max(1 - never, 0) / len(seconds))
        return Time(np.r_[seconds, np.inf], np.r_[weights, never])


OBJECTIVES: Mapping[str, type[Objective]] = {
    "features": FeatureForecasting,
    "recognition": Recognition,
    "goal": Goal,
    "parts": Marginals,
    "timing": Timing,
}
