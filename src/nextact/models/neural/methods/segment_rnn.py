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
from torch import Tensor

from nextact.models.neural.losses import UNKNOWN, cross_entropy, masked_mean
from nextact.models.neural.segments.codec import ArrayBatch, PieceTable
from nextact.models.neural.segments.rollout import AutoregressiveForecaster, PieceNetwork, Pieces
from nextact.models.neural.training import Batch, Losses
from nextact.utils.arrays import Ints


class NextSegmentNetwork(PieceNetwork):
    """From the segments so far to the rest of the current one, and the next."""

    def forward(self, state: Tensor, *running: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The remainder (B,), the next label's logits (B, classes) and the next length (B,)."""
        out = self.head(self.reader.step(state, *running)[-1])
        remainder, length = (F.softplus(out[:, :2]) * self.reader.piece).unbind(1)
        return remainder, out[:, 2:], length


class SegmentRNN(AutoregressiveForecaster):
    """Predicts one future, a segment at a time."""

    paper: ClassVar = {
        "width": 256,
        "dropout": 0.0,
        "average": 0.0,
        "epochs": 20,
        "epoch_size": None,
        "batch_size": 512,
        "learning_rate": 1e-3,
    }

    def build(self) -> NextSegmentNetwork:
        return NextSegmentNetwork(self, self.width, 2 + self.classes)

    def make_batch(self, table: PieceTable, pieces: Ints, rng: np.random.Generator) -> ArrayBatch:
        now = rng.uniform(table.starts[pieces], table.ends[pieces])
        cuts = self.cut(table, pieces, now)
        after = cuts.current + 1
        # The next segment is cut short too: once appended, it is a running one like any other.
        whole = np.nan_to_num(table.ends[after] - table.starts[after], posinf=0)
        return self.read(cuts) | {
            "remainder": (table.starts[after] - cuts.now) / cuts.unit,
            "next": table.labels[after],
            "length": whole * rng.random(len(pieces)) / cuts.unit,
        }

    def losses(self, network: NextSegmentNetwork, batch: Batch) -> Losses:
        running = batch["label"], batch["elapsed"], *batch["clock"].unbind(1)
        remainder, logits, length = network(network.reader(batch), *running)
        errors = (remainder - batch["remainder"]).abs() + (length - batch["length"]).abs()
        return {
            "label": cross_entropy(logits, batch["next"]),
            "lengths": masked_mean(errors / self.piece, batch["next"] != UNKNOWN),
        }

    def roll_out(self, network: NextSegmentNetwork, past: Batch) -> Pieces:
        state = network.reader(past)
        label, so_far, (now, pace) = past["label"], past["elapsed"], past["clock"].unbind(1)
        ahead = 0 * so_far  # the part of `so_far` that lies in the future
        while True:
            remainder, logits, length = network(state, label, so_far, now, pace)
            yield label, ahead + remainder
            state = network.reader.step(state, label, so_far + remainder, now + remainder, pace)
            label, so_far, ahead, now = logits.argmax(1), length, length, now + remainder + length
