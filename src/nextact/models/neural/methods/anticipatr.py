"""Nawhal et al., "Rethinking learning approaches for long-term action anticipation", ECCV 2022.

A segment encoder first learns, from a short stretch of rows, which actions are still to come. It is
then frozen, and a decoder reads it beside an encoder of the whole past. Each query, joined with the
horizon, gives a label with a start and an end. The queries are a set: in training the longest true
segment takes the one that overlaps it best, then the next longest, and so on.

Ours reads a fixed number of rows, blends training pasts in pairs, and has one attention over both
encoders. Each instant's probabilities mix the queries that cover it, with boundaries spread by
`blur`. That timeline is a loss too, and so is the recognition of the past.
"""

from copy import copy
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.forecasts import Forecast, ScoredForecast
from nextact.models.neural.blocks import learned, mlp
from nextact.models.neural.losses import UNKNOWN, cross_entropy, masked_mean
from nextact.models.neural.segments.codec import ArrayBatch, PieceTable
from nextact.models.neural.segments.feature_forecaster import (
    FeatureForecaster,
    PastEncoder,
    coverage,
    timeline_error,
)
from nextact.models.neural.segments.forecaster import TIMELINE_CELLS, CutTime
from nextact.models.neural.training import Batch, Losses, Stage
from nextact.utils.arrays import Floats, Ints

STRETCHES = 4
# The nearest horizon that is learnt, as a share of the furthest.
NEAREST = 0.1
NO_ACTION_WEIGHT, L1_WEIGHT, IOU_WEIGHT = 0.1, 5.0, 3.0


class SegmentEncoder(PastEncoder):
    """Encodes short stretches of the past, each without the others."""

    def forward(self, batch: Batch) -> Tensor:
        """(B, STRETCHES, W): each stretch of the rows, encoded alone."""
        tokens = self.tokens(batch)
        count, rows, width = tokens.shape
        stretches = F.pad(tokens, (0, 0, -rows % STRETCHES, 0)).view(count * STRETCHES, -1, width)
        codes: Tensor = self.encoder(self.positions(stretches)).mean(1)
        return codes.view(count, STRETCHES, width)


class SetDecoder(nn.Module):
    """An encoder of the whole past, and a decoder whose queries are an unordered set."""

    def __init__(self, model: "Anticipatr") -> None:
        super().__init__()
        width = model.width
        self.past = PastEncoder(model)
        self.queries, self.places = learned(model.slots, width), learned(STRETCHES, width)
        self.horizon = nn.Linear(1, width)
        self.decoder = model.new_decoder()
        self.label, self.span = nn.Linear(width, model.stop + 1), mlp(width, width, 2)
        # The queries start spread over the horizon, each as long as its share of it.
        middles = (torch.arange(model.slots) + 0.5) / model.slots
        lengths = torch.full_like(middles, 1 / (model.slots + 1))
        self.first = nn.Parameter(torch.stack([middles, lengths], 1).logit())

    def forward(self, memory: Tensor, segments: Tensor, horizon: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, Q, classes + 1), and (B, Q, 2) starts and ends as shares of the horizon."""
        conditioned = self.queries + self.horizon(horizon[:, None, None])
        out = self.decoder(conditioned, torch.cat([memory, segments + self.places], 1))
        middle, length = (self.span(out).float() + self.first).sigmoid().unbind(-1)
        return self.label(out), torch.stack([middle - length / 2, middle + length / 2], -1)


def overlap(one: Tensor, other: Tensor) -> Tensor:
    """The generalised IoU of (..., 2) spans, which is below zero where they are apart."""
    inner = torch.minimum(one[..., 1], other[..., 1]) - torch.maximum(one[..., 0], other[..., 0])
    outer = torch.maximum(one[..., 1], other[..., 1]) - torch.minimum(one[..., 0], other[..., 0])
    return inner / outer.clamp(min=1e-6)


def match(overlaps: Floats, order: Ints) -> Ints:
    """(B, true): in `order`, each true segment takes the free query that overlaps it best."""
    rows, matched = np.arange(len(order)), np.zeros_like(order)
    for target in order.T:
        matched[rows, target] = query = overlaps[rows, target].argmax(1)
        overlaps[rows, :, query] = -np.inf
    return matched


def set_losses(logits: Tensor, spans: Tensor, labels: Tensor, true: Tensor) -> Losses:
    """The losses of (B, Q) queries, greedily matched with as many true segments in any order."""
    stop = logits.shape[-1] - 1
    overlaps = overlap(true[:, :, None], spans[:, None]).detach()  # (B, true, Q)
    order = (true[..., 1] - true[..., 0]).argsort(dim=1, descending=True)
    matched = torch.from_numpy(match(overlaps.cpu().numpy(), order.cpu().numpy())).to(true.device)
    logits, spans = (x.take_along_dim(matched[..., None], 1) for x in (logits, spans))
    errors = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
    real = (labels != stop) & (labels != UNKNOWN)
    return {
        "labels": masked_mean(errors, real + NO_ACTION_WEIGHT * (labels == stop)),
        "spans": L1_WEIGHT * masked_mean((spans - true).abs().sum(-1), real),
        "overlap": IOU_WEIGHT * masked_mean(1 - overlap(spans, true), real),
    }


class Anticipatr(FeatureForecaster):
    """Predicts the future as a set of timed segments.

    Args:
        pretraining: The epochs of the segment encoder, as a multiple of `epochs`.
        blur: The spread of the log of each boundary; 0 for sharp ones.
        timeline_weight: The weight of the loss on the whole timeline.
    """

    post_norm = False

    pretraining: float = 0.2
    blur: float = 0.2
    timeline_weight: float = 1.0

    paper: ClassVar = {
        "rows": 512,
        "width": 256,
        "heads": 8,
        "queries": 10,
        "blur": 0.0,
        "epochs": 100,
        "learning_rate": 1e-4,
        "average": 0.0,
        "timeline_weight": 0.0,
        "blending": 0.0,
    }

    def build(self) -> nn.ModuleDict:
        segments = SegmentEncoder(self)
        return nn.ModuleDict({"segments": segments, "decoder": SetDecoder(self)})

    def make_batch(self, table: PieceTable, pieces: Ints, rng: np.random.Generator) -> ArrayBatch:
        cuts, horizon = self.cut_anywhere(table, pieces, rng), rng.uniform(NEAREST, 1, len(pieces))
        later = np.zeros((len(pieces), self.classes), dtype=bool)
        for row, last in enumerate(table.last[cuts.episodes]):
            later[row, table.labels[cuts.current[row] : last]] = True
        return self.with_targets(cuts, horizon * self.reach) | {"horizon": horizon, "later": later}

    def stages(self) -> list[Stage]:
        return [
            Stage("segments", self.pretraining_losses, self.pretraining, trains=("segments",)),
            Stage("set", self.losses, trains=("decoder",)),
        ]

    def pretraining_losses(self, network: Any, batch: Batch) -> Losses:
        """Each stretch says which labels are still to come in its episode."""
        logits = network.segments.recognise(network.segments(batch))  # (B, STRETCHES, classes)
        later = batch["later"][:, None].expand_as(logits).float()
        return {"later": F.binary_cross_entropy_with_logits(logits, later)}

    def losses(self, network: Any, batch: Batch) -> Losses:
        memory, ends = network.decoder.past(batch), batch["shares"].cumsum(1)
        logits, spans = network.decoder(memory, network.segments(batch), batch["horizon"])
        true = torch.stack([ends - batch["shares"], ends], -1)
        recognition = cross_entropy(network.decoder.past.recognise(memory), batch["seen"])
        timeline = self.probabilities(logits, spans, batch["future"].shape[1])
        return set_losses(logits, spans, batch["labels"], true) | {
            "recognition": recognition,
            "timeline": self.timeline_weight * timeline_error(timeline, batch["future"]),
        }

    def answer(self, network: Any, batch: Batch, times: list[CutTime]) -> list[Forecast]:
        model = copy(self)  # Fitting again must not change these forecasts.
        encoded = zip(network.decoder.past(batch), network.segments(batch), times, strict=True)
        return [PerHorizonForecast(model, *cut) for cut in encoded]

    def probabilities(self, logits: Tensor, spans: Tensor, cells: int) -> Tensor:
        """(B, cells, classes): the real labels of the queries that cover each cell."""
        starts, ends = spans.unbind(-1)
        # An end at the horizon only says that the segment goes on, so it is not blurred.
        ends = ends.masked_fill(ends > 0.95, torch.inf)
        covers = coverage(starts, ends, self.blur, cells) + 1e-6
        return F.normalize(covers @ logits.float().softmax(-1)[..., : self.stop], p=1, dim=-1)


class PerHorizonForecast(ScoredForecast):
    """Decodes again for each horizon that `segments` is asked for."""

    def __init__(self, model: Anticipatr, memory: Tensor, segments: Tensor, time: CutTime) -> None:
        self._model, self._encoded, self._time = model, (memory[None], segments[None]), time
        super().__init__(model.schema, time.now, timeline=self._decode(1.0), ends_at=time.ends_at)

    def _decode(self, share: float) -> tuple[Floats, Floats]:
        """The timeline for a horizon that is this share of the furthest."""
        with self._model.inferring() as network:
            logits, spans = network.decoder(*self._encoded, self._encoded[0].new_tensor([share]))
        cells = self._model.probabilities(logits, spans, TIMELINE_CELLS)[0]
        return self._model.timeline(self._time, cells, share)

    def _grid(self, horizon: float) -> tuple[Floats, Floats, Floats, Floats]:
        share = horizon / self.natural_horizon()
        if share >= 1:
            return super()._grid(horizon)
        nearer = self._decode(max(share, NEAREST))
        return ScoredForecast(self.schema, self.now, timeline=nearer, ends_at=self.ends_at)._grid(
            horizon
        )
