"""TempAgg: Sener, Singhania and Yao, "Temporal Aggregate Representations for Long-Range Video
Understanding", ECCV 2020.

The window is max-pooled into snippets at several scales, and so are a few recent stretches of it.
Non-local blocks couple each recent stretch with each scale, and each stretch has its own heads.

Ours pools features after mapping them to the network's width, and learns verbs and nouns as
marginals. The stretches share each scale's attention to itself, and their logits are averaged, not
summed. For the long term it has a head for each future step.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.training import Losses
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)

# The snippets that the whole window is cut into, and the recent stretches as shares of it.
SCALES = (5, 3, 2)
RECENT = (8 / 30, 6 / 30, 4 / 30, 2 / 30)


def snippets(tokens: Tensor, count: int) -> Tensor:
    """(B, T, W) to (B, W, count): the largest value in each of `count` stretches of time."""
    return F.adaptive_max_pool1d(tokens.transpose(1, 2), count)


class NonLocal(nn.Module):
    """Snippets act as channels, so it is the W features that attend to one another."""

    def __init__(self, own: int, other: int, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(own, channels)
        self.key_value = nn.Linear(other, 2 * channels)
        self.out = nn.Sequential(nn.LayerNorm(channels), nn.ReLU(), nn.Linear(channels, own))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        """(B, W, own) reads (B, W, other)."""
        key, value = self.key_value(context)[:, None].chunk(2, dim=-1)
        read = F.scaled_dot_product_attention(self.query(x)[:, None], key, value)[:, 0]
        coupled: Tensor = x + self.out(read)
        return coupled


class Aggregation(nn.Module):
    """Couples one recent stretch with the span at every scale."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(NonLocal(2, scale, channels) for scale in SCALES)
        self.recent_codes = nn.ModuleList(nn.Linear(4 * width, width) for _ in SCALES)
        self.span_codes = nn.ModuleList(nn.Linear((2 + scale) * width, width) for scale in SCALES)
        self.recent = nn.Linear(len(SCALES) * width, width)
        self.out = nn.Linear(2 * width, width)

    def forward(self, recent: Tensor, spans: list[Tensor]) -> Tensor:
        """(B, W, 2) and a (B, W, scale) for each scale, to (B, W)."""
        recents, spanning = [], []
        layers = zip(self.couplings, self.recent_codes, self.span_codes, strict=True)
        for span, (couple, recent_code, span_code) in zip(spans, layers, strict=True):
            coupled = couple(recent, span)
            recents.append(recent_code(torch.cat([coupled, recent], dim=-1).flatten(1)).relu())
            spanning.append(span_code(torch.cat([coupled, span], dim=-1).flatten(1)).relu())
        both = [self.recent(torch.cat(recents, dim=-1)), torch.stack(spanning).amax(dim=0)]
        return self.out.forward(torch.cat(both, dim=-1)).relu()


class TemporalAggregates(Architecture):
    """An aggregation block and heads for each recent stretch, whose logits are averaged."""

    def __init__(self, layout: Layout, channels: int) -> None:
        super().__init__(layout)
        self.spans = nn.ModuleList(NonLocal(scale, scale, channels) for scale in SCALES)
        self.blocks = nn.ModuleList(Aggregation(layout.width, channels) for _ in RECENT)
        self.dropout = nn.Dropout(layout.dropout)
        self.heads = nn.ModuleList(layout.classifier(heads=len(layout.slots)) for _ in RECENT)

    def aggregate(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For each recent stretch: its codes, (R, B, W), and its logits, (R, B, Q, C)."""
        pooled = (snippets(tokens, scale) for scale in SCALES)
        spans = [attend(span, span) for attend, span in zip(self.spans, pooled, strict=True)]
        codes, logits = [], []
        for share, block, head in zip(RECENT, self.blocks, self.heads, strict=True):
            recent = tokens[:, -max(round(share * tokens.shape[1]), 1) :]
            codes.append(block(snippets(recent, 2), spans))
            logits.append(head(self.dropout(codes[-1])).unflatten(-1, (-1, self.layout.classes)))
        return torch.stack(codes), torch.stack(logits)

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        return _together(*self.aggregate(tokens))

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        codes, logits = self.aggregate(batch.seen[0])
        return _together(codes, logits), {"action": batch.action_loss(logits)}


def _together(codes: Tensor, logits: Tensor) -> Anticipation:
    code = codes.mean(dim=0)[:, None]
    return Anticipation(logits.mean(dim=0), code.expand(-1, logits.shape[2], -1), code)


class TempAgg(WindowForecaster):
    """Temporal Aggregate Representations.

    Args:
        channels: The inner width of a non-local block.
    """

    own_objectives: ClassVar = {"parts": 1.0}
    actions_in_view = 8
    positive = (*WindowForecaster.positive, "channels")
    paper: ClassVar = {
        "width": 512,
        "channels": 512,
        "step": 0.2,
        "epochs": 15,
        "learning_rate": 1e-4,
        "batch_size": 10,
    }

    width: int = 32
    steps: int = 30
    channels: int = 8
    fusion: str = "late"

    def architecture(self, layout: Layout) -> Architecture:
        return TemporalAggregates(layout, self.channels)
