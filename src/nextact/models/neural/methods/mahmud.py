"""After Mahmud, Hasan and Roy-Chowdhury, "Joint Prediction of Activity Labels and Starting Times
in Untrimmed Videos", ICCV 2017.

Three streams are joined: an LSTM over the latest actions, a network for the last one, and one for
what is in the scene. One code then gives both the next label and the time until it.

The sizes are unverified. The paper's scene is a vector of objects; ours is the largest value of
each feature in the window. Times are log-normal rather than fitted by squared error, so that they
have intervals, and the next action's duration is given too.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.windows import Anticipation, Architecture, Layout, WindowForecaster


class ThreeStreams(Architecture):
    """Joins the history, the last step and the scene into one code."""

    def __init__(self, layout: Layout, layers: int) -> None:
        super().__init__(layout)
        width = layout.width
        self.history = nn.LSTM(width, width, layers, batch_first=True)
        self.last = mlp(width, width, width)
        self.scene = mlp(width, width, width)
        self.join = nn.Sequential(
            nn.Dropout(layout.dropout), nn.Linear(3 * width, width), nn.ReLU()
        )
        self.classifier = layout.classifier()

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        states, _ = self.history(tokens)
        streams = [states[:, -1], self.last(tokens[:, -1]), self.scene(tokens.amax(dim=1))]
        code = self.join(torch.cat(streams, dim=-1))[:, None]  # (B, 1, W)
        return Anticipation(self.classifier(code), code, states)


class Mahmud(WindowForecaster):
    """Predicts the next action and its start together.

    Args:
        layers: The number of layers in the LSTM.
    """

    own_objectives: ClassVar = {"timing": 1.0}
    actions_in_view = 3
    paper: ClassVar = {"width": 256, "steps": 3, "learning_rate": 1e-3}

    steps: int = 12
    layers: int = 2

    def architecture(self, layout: Layout) -> Architecture:
        return ThreeStreams(layout, self.layers)
