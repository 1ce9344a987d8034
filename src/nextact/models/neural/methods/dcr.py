"""DCR: Xu, Li and Lu, "Learning to Anticipate Future with Dynamic Context Removal", CVPR 2022.

A bidirectional encoder rebuilds hidden features: those of the gap, and of the action after it,
which are then classified. Training at first shows the gap, and takes it away from each example as
quickly as that example's error falls. Before that, the encoder learns to put frames in order.

Ours classifies the encoder's output before it is mapped back to features, and learns verbs and
nouns as marginals. The paper's fastest removal, 5% an epoch for 100 epochs, is spread over the
epochs that there are.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import Encoder, Positions, learned
from nextact.models.neural.losses import soft_cross_entropy
from nextact.models.neural.training import Losses, Stage
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)
from nextact.models.neural.windows.network import WindowNetwork
from nextact.models.neural.windows.targets import Example
from nextact.utils.arrays import Floats

# The examples are dealt into this many groups, each with its own curriculum.
CURRICULA = 4096
# An example is judged by its error this many steps after the last one that it was shown.
PROBE = 4


class Curriculum(nn.Module):
    """Each example's probability of being shown a frame of the gap."""

    ease: Tensor
    errors: Tensor  # (2, CURRICULA): in the last epoch and in this one; 0 if not yet known

    def __init__(self, fastest: float) -> None:
        super().__init__()
        self.fastest = fastest
        self.register_buffer("ease", torch.ones(CURRICULA))
        self.register_buffer("errors", torch.zeros(2, CURRICULA))

    def advance(self) -> None:
        """End an epoch: lower each ease by as much as its error fell, by `fastest` at most."""
        old, new = self.errors
        change = torch.where((old > 0) & (new > 0), new / old, 1.0)
        self.ease *= change.clamp(self.fastest, 1)
        self.errors[0] = new


class Reconstruction(Architecture):
    """Rebuilds the hidden steps of the gap and of the `span` after it, and classifies them."""

    def __init__(self, layout: Layout, layers: int, heads: int, span: int, fastest: float) -> None:
        super().__init__(layout)
        self.span, self.length = span, layout.seen + layout.ahead + span
        self.positions = Positions(layout.width, self.length)
        self.encoder = Encoder(layout.width, layers, heads)
        self.places = learned(self.length, layout.width)
        self.to_features = nn.Linear(layout.width, layout.features)
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = layout.classifier()
        self.curriculum = Curriculum(fastest)

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        hidden = F.pad(tokens, (0, 0, 0, self.length - self.layout.seen))
        return self._answer(self.encoder(self.positions(hidden)))

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        if batch.pretraining:
            return self._learn_order(batch.tokens)
        layout, tokens = self.layout, batch.tokens  # (B, length, W)
        examples = batch["numbers"] % CURRICULA
        steps = torch.arange(self.length, device=tokens.device)
        draws = torch.rand(tokens.shape[:2], device=tokens.device)
        kept = draws < self.curriculum.ease[examples, None]
        shown = (steps < layout.seen) | (kept & (steps < layout.seen + layout.ahead))
        rebuilt = self.encoder(self.positions(tokens * shown[..., None]))
        errors = batch.errors(self.to_features(rebuilt), slice(None))  # (B, length)
        probe = ((steps * shown).amax(dim=1, keepdim=True) + PROBE).clamp(max=self.length - 1)
        self.curriculum.errors[1, examples] = errors.detach().gather(1, probe)[:, 0].float()
        anticipation = self._answer(rebuilt)
        return anticipation, {
            "action": batch.action_loss(anticipation.logits),
            "hidden features": errors[~shown].mean(),
        }

    def _learn_order(self, tokens: Tensor) -> tuple[Anticipation, Losses]:
        """With no positions to read, guess each frame's place; a near miss is partly right."""
        encoded = self.encoder(tokens)
        guesses = 10 * F.normalize(encoded, dim=-1) @ F.normalize(self.places, dim=-1).T
        steps = torch.arange(self.length, device=tokens.device)
        nearness = (-(((steps[:, None] - steps) / 5) ** 2)).softmax(dim=-1)
        return self._answer(encoded), {"order": soft_cross_entropy(guesses, nearness)}

    def _answer(self, rebuilt: Tensor) -> Anticipation:
        """An answer is read from the `span` steps that follow its moment."""
        seen = self.layout.seen
        codes = rebuilt[:, seen:].unfold(1, self.span, 1).mean(dim=-1)[:, self.layout.slots]
        return Anticipation(self.classifier(self.dropout(codes)), codes, rebuilt[:, :seen])


class DCR(WindowForecaster):
    """Dynamic Context Removal.

    Args:
        span: The steps of an action that are rebuilt and classified.
        layers: The number of layers in the transformer.
        heads: The number of attention heads in each layer.
        pretraining: The epochs spent on the order of frames, as a multiple of `epochs`.
    """

    own_objectives: ClassVar = {"parts": 0.5}
    positive = (*WindowForecaster.positive, "span")
    paper: ClassVar = {
        "width": 1024,
        "layers": 6,
        "heads": 16,
        "step": 0.25,
        "steps": 40,
        "span": 4,
        "pretraining": 0.5,
        "epochs": 100,
        "learning_rate": 1e-4,
        "objectives": "smooth:0.2",
    }

    steps: int = 12
    span: int = 2
    layers: int = 2
    heads: int = 4
    pretraining: float = 0.1

    def architecture(self, layout: Layout) -> Architecture:
        fastest = 0.95 ** (100 / self.epochs)
        return Reconstruction(layout, self.layers, self.heads, self.span, fastest)

    def later_times(self, example: Example) -> Floats:
        gap = super().later_times(example)
        return np.concatenate([gap, gap[-1] + self.spacing * np.arange(1, self.span + 1)])

    def stages(self) -> list[Stage]:
        *order, main = self.with_pretraining("order", self.pretraining)
        return [*order, replace(main, after_epoch=_remove_context)]


def _remove_context(network: WindowNetwork, epoch: int) -> None:
    for branch in network.branches:
        branch.curriculum.advance()
