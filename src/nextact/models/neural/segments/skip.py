"""A second, plain timeline, from nothing but the labels that are recognised in the past.

On a few episodes a decoder learns each one's future by heart, and then gives a new episode the
future of whichever it happens to resemble. Labels say too little of an episode's looks for that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.losses import cross_entropy
from nextact.models.neural.training import Batch

# It predicts so many moments of the future, and the cells between them are interpolated.
MOMENTS = 10
# The latest rows that stand for what is under way, and for what has just been.
LATEST = (2, 6)
# Its share of the timeline.
SHARE = 2 / 3
# Of its squared weights. It wears the first ones away, so that seeds end closer together.
PENALTY = 1.5e-3


class TimelineSkipPath(nn.Module):
    """An MLP on the clock, what is under way, and what has been done."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.probe = nn.Linear(features, classes)
        # From zero, it ends much the same whatever the seed.
        nn.init.zeros_(self.probe.weight)
        self.dropout = nn.Dropout(0.2)
        self.mlp = mlp((len(LATEST) + 2) * classes + 2, 128, classes * MOMENTS, dropout=0.2)

    def forward(self, batch: Batch, cells: int) -> tuple[Tensor, Tensor]:
        """Its probe's (B, rows, classes) logits of the past, and those of the future's `cells`."""
        seen = self.probe(batch["rows"])
        labels = seen.detach().float().softmax(dim=-1)
        latest = [labels[:, -count:].mean(dim=1) for count in LATEST]
        summary = torch.cat([*latest, labels.mean(dim=1).sqrt(), labels.amax(dim=1)], dim=1)
        moments = self.mlp(4 * torch.cat([self.dropout(summary), batch["clock"]], dim=1))
        moments = moments.unflatten(-1, (-1, MOMENTS))
        return seen, F.interpolate(moments, cells, mode="linear", align_corners=True).mT

    def loss(self, batch: Batch) -> Tensor:
        """Of the probe and of the timeline, together."""
        seen, future = self(batch, batch["future"].shape[1])
        penalty = PENALTY * sum(w.square().sum() for w in self.parameters() if w.ndim > 1)
        return cross_entropy(seen, batch["seen"]) + cross_entropy(future, batch["future"]) + penalty

    def pool(self, timeline: Tensor, batch: Batch) -> Tensor:
        """Another network's (B, cells, classes) probabilities, averaged with its own."""
        return timeline.lerp(self(batch, timeline.shape[1])[1].softmax(dim=-1), SHARE)
