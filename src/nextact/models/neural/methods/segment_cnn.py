"""Abu Farha, Richard and Gall, "When will you do what? - Anticipating temporal occurrences of
activities", CVPR 2018: the CNN.

The past is a matrix of one-hot rows in which each segment has its share of the time. Convolutions
along time and a dense layer turn it into the same matrix for the future, all at once.

Ours gives the dense layer the time into the episode and the episode's pace, which the matrix
hides. Its rows are softmaxes fitted by cross-entropy, not unit vectors fitted by squared error, so
that they are probabilities.
"""

import math
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.losses import cross_entropy
from nextact.models.neural.methods.segment_rnn import SegmentRNN
from nextact.models.neural.segments.codec import ArrayBatch, Cuts, PieceTable, midpoints
from nextact.models.neural.segments.forecaster import SegmentForecaster
from nextact.models.neural.training import Batch, Losses
from nextact.utils.arrays import Ints

# The Gaussian that smooths the output has a spread of 3 rows in 128.
SMOOTHING = 3 / 128


class MatrixNetwork(nn.Module):
    """From the past's matrix of labels to the future's."""

    def __init__(self, classes: int, rows: int, maps: int, width: int, dropout: float) -> None:
        super().__init__()
        self.shape = rows, classes
        self.convolutions = nn.Sequential(
            nn.Conv1d(classes, maps, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool1d(2, ceil_mode=True),
            nn.Conv1d(maps, 2 * maps, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool1d(2, ceil_mode=True),
            nn.Flatten(),
        )
        self.dense = mlp(2 * maps * math.ceil(rows / 4) + 2, width, rows * classes, dropout=dropout)

    def forward(self, past: Tensor, clock: Tensor) -> Tensor:
        """Labels, (B, rows), to logits, (B, rows, classes)."""
        matrix = F.one_hot(past, self.shape[1]).float().transpose(1, 2)  # (B, classes, rows)
        code = torch.cat([self.convolutions(matrix), 4 * clock], dim=1)
        logits: Tensor = self.dense(code).unflatten(1, self.shape)
        return logits


class SegmentCNN(SegmentForecaster):
    """Predicts the whole future as one matrix.

    Args:
        rows: The number of rows in the past's matrix, and in the future's.
        maps: The channels of the first convolution. The second has twice as many.
        width: The width of the dense layer.
    """

    positive = (*SegmentForecaster.positive, "maps")

    rows: int = 32
    maps: int = 48
    width: int = 256
    dropout: float = 0.2
    learning_rate: float = 3e-3

    # The paper trains its two networks alike.
    paper: ClassVar = SegmentRNN.paper | {"rows": 128, "maps": 8, "width": 1024}

    def build(self) -> MatrixNetwork:
        return MatrixNetwork(self.classes, self.rows, self.maps, self.width, self.dropout)

    def read(self, cuts: Cuts) -> ArrayBatch:
        past = cuts.labels_at(cuts.looking_back(self.rows, math.inf))
        return {"past": past, "clock": cuts.clock()}

    def make_batch(self, table: PieceTable, pieces: Ints, rng: np.random.Generator) -> ArrayBatch:
        cuts = self.cut_anywhere(table, pieces, rng)
        return self.read(cuts) | {"future": cuts.labels_ahead(midpoints(self.rows) * self.reach)}

    def losses(self, network: MatrixNetwork, batch: Batch) -> Losses:
        return {"rows": cross_entropy(network(batch["past"], batch["clock"]), batch["future"])}

    def predict(self, network: MatrixNetwork, batch: Batch) -> Tensor:
        probabilities: Tensor = network(**batch).softmax(-1)
        places = torch.arange(self.rows, device=probabilities.device) / self.rows
        return (-(((places[:, None] - places) / SMOOTHING) ** 2) / 2).softmax(1) @ probabilities
