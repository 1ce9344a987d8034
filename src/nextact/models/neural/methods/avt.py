"""AVT: Girdhar and Grauman, "Anticipative Video Transformer", ICCV 2021; its head, AVT-h.

A causal transformer predicts, at every step, the next step's features and action. Further offsets
are reached by feeding its output back in.

Ours starts from extracted features, and classifies the transformer's output before it is mapped
back to them. It trains on the rollout that it is asked for, not only on single steps.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from nextact.models.neural.blocks import Encoder, causal_mask, learned
from nextact.models.neural.training import Losses
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)


class CausalTransformer(Architecture):
    """Predicts each next step, and reads its own predictions to go further."""

    def __init__(self, layout: Layout, layers: int, heads: int) -> None:
        super().__init__(layout)
        self.positions = learned(layout.seen + layout.ahead - 1, layout.width)
        self.encoder = Encoder(layout.width, layers, heads, causal=True)
        self.to_features = nn.Linear(layout.width, layout.features)
        self.to_now = nn.Linear(layout.width, layout.width)
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = layout.classifier()

    def predict(self, tokens: Tensor) -> Tensor:
        """(B, T + ahead - 1, W), in which output t is about step t + 1."""
        earlier = [tokens[:, :0]] * len(self.encoder.layers)
        outputs = [self._advance(tokens, earlier)]
        for _ in range(self.layout.ahead - 1):
            outputs.append(self._advance(outputs[-1][:, -1:], earlier))
        return torch.cat(outputs, dim=1)

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        return self._answer(self.predict(tokens))

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        outputs = self.predict(batch.seen[0])
        anticipation = self._answer(outputs)
        steps = self.classifier(self.dropout(outputs[:, : self.layout.seen - 1]))
        return anticipation, {
            "action": batch.action_loss(anticipation.logits),
            "next features": batch.errors(self.to_features(outputs), slice(1, None)).mean(),
            "next labels": batch.label_loss(steps, first=1),
        }

    def _answer(self, outputs: Tensor) -> Anticipation:
        seen = self.layout.seen
        future = outputs[:, seen - 1 :]
        codes = torch.cat([self.to_now(future[:, :1]), future], dim=1)[:, self.layout.slots]
        return Anticipation(self.classifier(self.dropout(codes)), codes, outputs[:, :seen])

    def _advance(self, x: Tensor, earlier: list[Tensor]) -> Tensor:
        """Encode further steps, (B, n, W). `earlier` keeps what each layer has read so far."""
        first = earlier[0].shape[1]
        last = first + x.shape[1]
        x = x + self.positions[first:last]
        visible = causal_mask(last, x.device)[first:]
        layers: Any = self.encoder.layers
        for number, layer in enumerate(layers):
            normed = layer.norms[0](x)
            earlier[number] = torch.cat([earlier[number], normed], dim=1)
            x = x + layer.own(normed, earlier[number], visible)
            x = x + layer.mlp(layer.norms[1](x))
        return self.encoder.norm.forward(x)


class AVT(WindowForecaster):
    """The Anticipative Video Transformer's head.

    Args:
        layers: The number of layers in the transformer.
        heads: The number of attention heads in each layer.
    """

    fewest_slots = 1
    paper: ClassVar = {
        "width": 2048,
        "layers": 6,
        "heads": 4,
        "dropout": 0.2,
        "step": 1.0,
        "epochs": 50,
        "warmup": 0.4,
        "optimiser": "sgd",
        "learning_rate": 1e-3,
        "weight_decay": 1e-6,
    }

    steps: int = 10
    layers: int = 2
    heads: int = 4

    def architecture(self, layout: Layout) -> Architecture:
        return CausalTransformer(layout, self.layers, self.heads)
