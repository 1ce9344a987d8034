"""RU-LSTM: Furnari and Farinella, "What Would You Expect? Anticipating Egocentric Actions with
Rolling-Unrolling LSTMs and Modality Attention", ICCV 2019.

A rolling LSTM sums up the past. An unrolling LSTM takes over its state and rereads the latest
feature, once for each step of the time left and once more.

The paper unrolls from each of a window's last 8 steps towards one action. Ours cuts a window for
each offset and unrolls once, which learns the same and also serves `at`. Features are first mapped
to the LSTM's width, and the modality attention learns beside the branches, not after them.
"""

from typing import ClassVar

from torch import Tensor, nn

from nextact.models.neural.training import Losses, Stage
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)


class RollingUnrolling(Architecture):
    """One LSTM sums up the window, and another unrolls from its state."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.rolling = nn.LSTM(layout.width, layout.width, batch_first=True)
        self.unrolling = nn.LSTM(layout.width, layout.width, batch_first=True)
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = layout.classifier()

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        # A longer unrolling begins with every shorter one, so one serves all the offsets.
        return self.unroll(tokens, tokens[:, -1:].expand(-1, self.layout.ahead + 1, -1))

    def unroll(self, tokens: Tensor, reads: Tensor) -> Anticipation:
        """Roll over the (B, T, W) tokens, then unroll over (B, ahead + 1, W) reads."""
        states, hidden_and_cell = self.rolling(tokens)
        unrolled, _ = self.unrolling(reads, hidden_and_cell)
        codes = unrolled[:, self.layout.slots]  # (B, Q, W)
        return Anticipation(self.classifier(self.dropout(codes)), codes, states)

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        if not batch.pretraining:
            return super().learn(batch)
        # Sequence completion: the unroller reads the features that really followed.
        seen = self.layout.seen
        anticipation = self.unroll(batch.tokens[:, :seen], batch.tokens[:, seen - 1 :])
        return anticipation, {"completion": batch.action_loss(anticipation.logits)}


class RULSTM(WindowForecaster):
    """Rolling-Unrolling LSTMs.

    Args:
        pretraining: The epochs of sequence completion, as a multiple of `epochs`.
    """

    paper: ClassVar = {
        "width": 1024,
        "dropout": 0.8,
        "step": 0.25,
        "epochs": 100,
        "optimiser": "sgd",
        "learning_rate": 0.01,
        "weight_decay": 0.0,
        "batch_size": 128,
    }

    width: int = 128
    dropout: float = 0.5
    steps: int = 14
    fusion: str = "late-attention"
    epochs: int = 8
    pretraining: float = 1.0

    def architecture(self, layout: Layout) -> Architecture:
        return RollingUnrolling(layout)

    def stages(self) -> list[Stage]:
        return self.with_pretraining("sequence completion", self.pretraining)
