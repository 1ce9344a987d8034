"""After Ke, Fritz and Schiele, "Time-conditioned action anticipation in one shot", CVPR 2019.

The horizon is an input, so any moment is forecast in one pass, with no recursion. Convolutions of
several sizes read the observed labels, a code of the horizon attends to them, and a copy of the
last observation is added through a gate that the horizon opens.

Ours convolves the past once for all horizons, samples it more densely near the present, and also
reads the time into the episode, the episode's pace and how long the current action has run.
"""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from nextact.forecasts import Forecast, ScoredForecast
from nextact.models.neural.blocks import Attention, Positions, mlp, sinusoid
from nextact.models.neural.losses import UNKNOWN, cross_entropy
from nextact.models.neural.segments.codec import ArrayBatch, Cuts, PieceTable, midpoints
from nextact.models.neural.segments.forecaster import TIMELINE_CELLS, CutTime, SegmentForecaster
from nextact.models.neural.task_defaults import with_defaults
from nextact.models.neural.training import Batch, Losses
from nextact.tasks import Task
from nextact.timeline import Dataset
from nextact.utils.arrays import Ints

KERNELS = (1, 3, 7, 15)
HORIZONS_PER_CUT = 12
# For a task with fixed offsets, the past that is read is this many times the furthest.
LOOK_BACK = 64


class HorizonNetwork(nn.Module):
    """From the labels so far and a horizon to the label at that horizon."""

    def __init__(self, classes: int, rows: int, width: int, dropout: float) -> None:
        super().__init__()
        maps = math.ceil(width / len(KERNELS))
        self.embed = nn.Embedding(classes, width)
        self.scales = nn.ModuleList(nn.Conv1d(width, maps, k, padding=k // 2) for k in KERNELS)
        self.mix = nn.Linear(maps * len(KERNELS), width)
        self.positions = Positions(width, rows)
        self.time = mlp(width, width, width)
        self.situation = mlp(2 * width + 3, width, width, dropout=dropout)
        self.attention = Attention(width, 1)
        self.classify = mlp(2 * width, 2 * width, classes, dropout=dropout)
        self.gate = mlp(width, width, 1)

    def forward(self, past: Tensor, clock: Tensor, horizons: Tensor) -> Tensor:
        """Labels (B, rows), and (B, H) horizons from 0 to 1, to logits (B, H, classes)."""
        labels = self.embed(past)  # (B, rows, W)
        scales = torch.cat([scale(labels.transpose(1, 2)) for scale in self.scales], 1).relu()
        memory = self.positions(self.mix(scales.transpose(1, 2)))  # (B, rows, W)
        situation = self.situation(torch.cat([labels[:, -1], labels.amax(1), clock], 1))
        time = self.time(sinusoid(10 * horizons, labels.shape[-1])) + situation[:, None]
        logits = self.classify(torch.cat([self.attention(time, memory), time], -1))
        last = past[:, None, -1:].expand(-1, horizons.shape[1], -1)  # (B, H, 1)
        skipped: Tensor = logits.scatter_add(-1, last, 8 * self.gate(time).sigmoid())
        return skipped


class TimeConditioned(SegmentForecaster):
    """Takes the horizon as an input, and so forecasts any moment in one pass.

    Args:
        rows: The moments at which the past is read.
    """

    rows: int = 24
    width: int = 64
    dropout: float = 0.2
    epochs: int = 20
    learning_rate: float = 3e-3

    paper: ClassVar = {"rows": 128, "width": 256, "learning_rate": 1e-3}

    @property
    def anchors(self) -> tuple[float, ...]:
        """The offsets at which it is told that an action starts, if its task is of that kind."""
        return self.task.offsets if self.task and self.task.anchored else ()

    @property
    def furthest(self) -> float:
        """The seconds ahead that it answers for, in a typical episode."""
        return self.reach * self.typical

    def prepare(self, data: Dataset) -> None:
        self.task = with_defaults(self.task or Task("segments"), data)
        super().prepare(data)

    def build(self) -> HorizonNetwork:
        return HorizonNetwork(self.classes, self.rows, self.width, self.dropout)

    def read(self, cuts: Cuts) -> ArrayBatch:
        seconds = LOOK_BACK * self.furthest
        past = cuts.labels_at(cuts.looking_back(self.rows, seconds, warp=2))
        lasted = np.log(cuts.running()["elapsed"] / self.piece + 0.01)
        return {"past": past, "clock": np.column_stack([4 * cuts.clock(), lasted])}

    def make_batch(self, table: PieceTable, pieces: Ints, rng: np.random.Generator) -> ArrayBatch:
        if self.anchors:
            offsets = rng.choice(self.anchors, len(pieces))
            cuts = self.cut(table, pieces, table.starts[pieces] - offsets)
            horizons, labels = offsets[:, None] / self.furthest, table.labels[pieces, None]
            future = np.where(labels < len(self.schema.actions), labels, UNKNOWN)
        else:
            cuts = self.cut_anywhere(table, pieces, rng)
            horizons = rng.random((len(pieces), HORIZONS_PER_CUT))
            future = cuts.labels_ahead(horizons * self.reach)
        return self.read(cuts) | {"horizons": horizons, "future": future}

    def losses(self, network: HorizonNetwork, batch: Batch) -> Losses:
        logits = network(batch["past"], batch["clock"], batch["horizons"])
        return {"label": cross_entropy(logits, batch["future"])}

    def predict(self, network: HorizonNetwork, batch: Batch) -> Tensor:
        asked = [offset / self.furthest for offset in self.anchors] or midpoints(TIMELINE_CELLS)
        horizons = batch["clock"].new_tensor(asked).expand(len(batch["clock"]), -1)
        return network.forward(**batch, horizons=horizons).softmax(-1)

    def answer(self, network: HorizonNetwork, batch: Batch, times: list[CutTime]) -> list[Forecast]:
        if not self.anchors:
            return super().answer(network, batch, times)
        forecasts: list[Forecast] = []
        for time, rows in zip(times, self.predict(network, batch).cpu().numpy(), strict=True):
            scores = dict(zip(self.anchors, rows[:, :-2], strict=True))
            forecasts.append(ScoredForecast(self.schema, time.now, starting_at=scores))
        return forecasts
