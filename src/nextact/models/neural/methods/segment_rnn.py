"""Abu Farha, Richard and Gall, "When will you do what? - Anticipating temporal occurrences of
activities", CVPR 2018: the RNN.

A GRU reads the segments so far, and says how long the current one has left, which comes next and
how long that lasts. Its answer is appended and it reads on, which gives one future.

Ours also reads the time into the episode and the episode's pace, counts lengths in mean segments
rather than sixths of the video, and can say that the episode is over. Its lengths come from a
softplus, and are fitted by absolute error, whose median is what per-frame accuracy rewards.
"""

from typing import ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.segments.codec import UNKNOWN, Tracks
from nextact.models.neural.segments.forecaster import cross_entropy
from nextact.models.neural.segments.rollout import PieceReader, Pieces, RolloutForecaster
from nextact.models.neural.training import Batch, Losses
from nextact.models.neural.windows.architecture import average
from nextact.utils.arrays import Array, Ints


class Network(nn.Module):
    def __init__(self, classes: int, width: int, layers: int, dropout: float, piece: float) -> None:
        super().__init__()
        self.reader = PieceReader(classes, width, layers, dropout, piece)
        self.head = mlp(width, width, classes + 2, dropout=dropout)

    def forward(self, state: Tensor, *running: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The remainder (B,), the next label's logits (B, classes) and the next length (B,)."""
        out = self.head(self.reader.step(state, *running)[-1])
        remainder, length = (F.softplus(out[:, :2]) * self.reader.piece).unbind(1)
        return remainder, out[:, 2:], length


class SegmentRNN(RolloutForecaster):
    paper: ClassVar = {
        "width": 256,
        "dropout": 0.0,
        "average": 0.0,
        "epochs": 20,
        "epoch_size": None,
        "batch_size": 512,
        "learning_rate": 1e-3,
    }

    def build(self) -> Network:
        return Network(self.classes, self.width, self.layers, self.dropout, self.piece)

    def teach(self, tracks: Tracks, pieces: Ints, rng: np.random.Generator) -> dict[str, Array]:
        now = rng.uniform(tracks.starts[pieces], tracks.ends[pieces])
        cuts = self.cut(tracks, tracks.episodes[pieces], now)
        after = cuts.current + 1
        # The next segment is cut short too: once appended, it is a running one like any other.
        whole = np.nan_to_num(tracks.ends[after] - tracks.starts[after], posinf=0)
        return self.read(cuts) | {
            "remainder": (tracks.starts[after] - cuts.now) / cuts.unit,
            "next": tracks.labels[after],
            "length": whole * rng.random(len(pieces)) / cuts.unit,
        }

    def losses(self, network: Network, batch: Batch) -> Losses:
        running = batch["label"], batch["elapsed"], *batch["clock"].unbind(1)
        remainder, logits, length = network(network.reader(batch), *running)
        errors = (remainder - batch["remainder"]).abs() + (length - batch["length"]).abs()
        return {
            "label": cross_entropy(logits, batch["next"]),
            "lengths": average(errors / self.piece, batch["next"] != UNKNOWN),
        }

    def roll(self, network: Network, past: Batch) -> Pieces:
        state = network.reader(past)
        label, so_far, (now, pace) = past["label"], past["elapsed"], past["clock"].unbind(1)
        ahead = 0 * so_far  # the part of `so_far` that lies in the future
        while True:
            remainder, logits, length = network(state, label, so_far, now, pace)
            yield label, ahead + remainder
            state = network.reader.step(state, label, so_far + remainder, now + remainder, pace)
            label, so_far, ahead, now = logits.argmax(1), length, length, now + remainder + length
