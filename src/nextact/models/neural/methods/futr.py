"""Gong et al., "Future transformer for long-term action anticipation", CVPR 2022.

An encoder reads the observed features and labels each row. A decoder starts from zeros, with
learned queries as its positions, and query n gives the label and the length of future segment n.
All are decoded at once, and the first to say stop ends the list.

Ours reads a fixed number of rows rather than every third frame, is told the time into the episode
and its pace, and cuts each training episode afresh every time. Its timeline holds probabilities,
with each boundary spread by `blur`, and is a fourth loss. Training pasts are blended in pairs,
and the timeline is averaged with a skip path's. The preset turns these four off.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from nextact.models.neural.blocks import learned
from nextact.models.neural.losses import cross_entropy
from nextact.models.neural.segments.feature_forecaster import (
    FeatureForecaster,
    PastEncoder,
    coverage,
    share_error,
    shares_until_stop,
    timeline_error,
)
from nextact.models.neural.segments.forecaster import TIMELINE_CELLS
from nextact.models.neural.segments.skip import TimelineSkipPath
from nextact.models.neural.training import Batch, Losses
from nextact.utils.storable import SavedFormat


def _without_skip_path(settings: dict[str, Any], state: dict[str, Any]) -> None:
    settings["skip_path"] = False


class FutureTransformer(nn.Module):
    """An encoder of the past, and a decoder with a query for each future segment."""

    def __init__(self, model: "FUTR") -> None:
        super().__init__()
        width = model.width
        self.past = PastEncoder(model)
        self.queries = learned(model.slots, width)
        self.decoder = model.new_decoder()
        self.label, self.length = nn.Linear(width, model.stop + 1), nn.Linear(width, 1)
        features = sum(self.past.fusion.widths)
        self.skip = TimelineSkipPath(features, model.classes) if model.skip_path else None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Logits of rows (B, rows, classes) and of labels (B, Q, classes + 1); lengths (B, Q)."""
        memory = self.past(batch)
        out = self.decoder(torch.zeros_like(self.queries), memory, positions=self.queries)
        return self.past.recognise(memory), self.label(out), self.length(out)[..., 0]


class FUTR(FeatureForecaster):
    """The Future Transformer.

    Args:
        blur: The spread of the log of each boundary; 0 for sharp ones.
        timeline_weight: The weight of the loss on the whole timeline.
        skip_path: Average the timeline with one that rests only on the recognised labels.
    """

    saved_format = SavedFormat("futr", [_without_skip_path])

    blur: float = 0.2
    timeline_weight: float = 1.0
    skip_path: bool = True
    epochs: int = 14

    paper: ClassVar = {
        "rows": 512,
        "width": 128,
        "heads": 8,
        "decoder_layers": 1,
        "queries": 8,
        "blur": 0.0,
        "epochs": 60,
        "batch_size": 16,
        "learning_rate": 1e-3,
        "weight_decay": 5e-3,
        "warmup": 1 / 6,
        "average": 0.0,
        "timeline_weight": 0.0,
        "blending": 0.0,
        "skip_path": False,
    }

    def build(self) -> FutureTransformer:
        return FutureTransformer(self)

    def losses(self, network: FutureTransformer, batch: Batch) -> Losses:
        seen, labels, lengths = network(batch)
        future = batch["future"]
        timeline = self.probabilities(labels, lengths, future.shape[1])
        losses = {
            "recognition": cross_entropy(seen, batch["seen"]),
            "labels": cross_entropy(labels, batch["labels"]),
            "lengths": share_error(lengths, batch["shares"]),
            "timeline": self.timeline_weight * timeline_error(timeline, future),
        }
        return losses | ({"skip": network.skip.loss(batch)} if network.skip else {})

    def predict(self, network: FutureTransformer, batch: Batch) -> Tensor:
        _, labels, lengths = network(batch)
        timeline = self.probabilities(labels, lengths, TIMELINE_CELLS)
        return network.skip.pool(timeline, batch) if network.skip else timeline

    def probabilities(self, labels: Tensor, lengths: Tensor, cells: int) -> Tensor:
        """(B, cells, classes): the queries before the first stop, laid end to end."""
        ends = shares_until_stop(labels, lengths).cumsum(1)
        covers = coverage(nn.functional.pad(ends[:, :-1], (1, 0)), ends, self.blur, cells)
        return covers @ labels[..., : self.stop].float().softmax(-1)
