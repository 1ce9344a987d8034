"""Surís, Liu and Vondrick, "Learning the Predictability of the Future", CVPR 2021.

A GRU rolls the future out, and its predictions are compared with what came in the Poincaré ball.
There the best guess between two futures lies nearer the origin, as a parent does in a hierarchy.
Hyperbolic hyperplanes then classify it at every level: the action, and each of its parts.

Ours trains the classifier beside the predictor rather than on a frozen one. Every weight is
Euclidean, and points keep away from the rim, so that AdamW and float32 suffice.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.losses import soft_cross_entropy
from nextact.models.neural.training import Losses
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)
from nextact.models.neural.windows.architecture import sum_by

# No point is further from the origin than twice this.
LONGEST = 2.5


def to_ball(vectors: Tensor) -> Tensor:
    """The exponential map at the origin, of vectors that are softly cut to `LONGEST`."""
    lengths = vectors.float().norm(dim=-1, keepdim=True).clamp(min=1e-6)
    return vectors * torch.tanh(LONGEST * torch.tanh(lengths / LONGEST)) / lengths  # type: ignore[no-any-return]


def distances(x: Tensor, y: Tensor) -> Tensor:
    """(N, M): the Poincaré distance between each of (N, W) and each of (M, W), at curvature -1."""
    xx, yy = x.square().sum(dim=-1)[:, None], y.square().sum(dim=-1)
    with torch.autocast(x.device.type, enabled=False):
        apart = (xx + yy - 2 * x @ y.T).clamp(min=1e-9)
    return 2 * torch.asinh((apart / ((1 - xx) * (1 - yy))).sqrt())


class Hyperplanes(nn.Module):
    """A logit for each class: the signed distance of a point in the ball from its hyperplane."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.normals = nn.Parameter(torch.randn(classes, width) / width**0.5)
        self.shifts = nn.Parameter(torch.zeros(classes))

    def forward(self, x: Tensor) -> Tensor:
        stretch = 2 / (1 - x.square().sum(dim=-1, keepdim=True))
        along = stretch * (x @ F.normalize(self.normals, dim=-1).T)
        signed = torch.asinh(along * self.shifts.cosh() - (stretch - 1) * self.shifts.sinh())
        return signed * self.normals.norm(dim=-1)  # type: ignore[no-any-return]


class HyperbolicPredictor(Architecture):
    """Predicts later steps with a GRU, and classifies them in the Poincaré ball."""

    ancestors: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        width = layout.width
        self.gru = nn.GRU(width, width, batch_first=True)
        self.predict = mlp(width, width, width)
        self.to_now = nn.Linear(width, width)
        self.tangent = nn.Linear(width, width)
        # The nodes of the hierarchy are the classes, then the values of their parts.
        values, size = layout.part_values()
        ancestors = torch.cat([torch.arange(layout.classes)[None], layout.classes + values])
        self.register_buffer("ancestors", ancestors, persistent=False)
        self.classifier = Hyperplanes(width, layout.classes + size)

    def embed(self, x: Tensor) -> Tensor:
        """(..., W) states as points in the ball."""
        return to_ball(self.tangent(x))

    def roll_out(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, T, W) states, and (B, 1 + ahead, W) predictions for now and each later step."""
        states, hidden = self.gru(tokens)
        future = [self.to_now(hidden[0]), self.predict(hidden[0])]
        for _ in range(self.layout.ahead - 1):
            _, hidden = self.gru(future[-1].relu()[:, None], hidden)
            future.append(self.predict(hidden[0]))
        return states, torch.stack(future, dim=1)

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        return self._answer(*self.roll_out(tokens))[0]

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        seen, targets = self.layout.seen, batch["targets"]
        states, future = self.roll_out(batch.seen[0])
        anticipation, every_level = self._answer(states, future)
        # Each prediction has to pick what came from among other times and other episodes.
        predicted, came = (
            self.embed(x).flatten(0, 1) for x in (future[:, 1:], batch.tokens[:, seen:])
        )
        there = batch.present[:, seen:].flatten()
        closeness = -distances(predicted, came).square()
        contrast = soft_cross_entropy(closeness.masked_fill(~there, -1e4), there.float().diag())
        levels = sum_by(targets, self.ancestors, every_level.shape[-1])
        hierarchy = soft_cross_entropy(every_level, levels.clamp(max=1), self.layout.exclusive)
        return anticipation, {"contrast": contrast, "hierarchy": hierarchy}

    def _answer(self, states: Tensor, future: Tensor) -> tuple[Anticipation, Tensor]:
        codes = future[:, self.layout.slots]
        every_level = self.classifier(self.embed(codes))  # (B, Q, nodes)
        return Anticipation(every_level[..., : self.layout.classes], codes, states), every_level


class Hyperbolic(WindowForecaster):
    """Predicts the future in hyperbolic space, at each level of a hierarchy of actions."""

    own_objectives: ClassVar = {"goal": 1.0}
    fewest_slots = 3
    actions_in_view = 8
    paper: ClassVar = {
        "steps": 5,
        "epochs": 200,
        "learning_rate": 1e-3,
        "weight_decay": 1e-5,
    }

    dropout: float = 0.1
    steps: int = 8

    def architecture(self, layout: Layout) -> Architecture:
        return HyperbolicPredictor(layout)
