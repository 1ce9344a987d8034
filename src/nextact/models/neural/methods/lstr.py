"""LSTR: Xu et al., "Long Short-Term Transformer for Online Action Detection", NeurIPS 2021.

Learned queries compress a long, coarse memory in two stages, to a few tokens whatever its length.
The short memory reads those in a causal decoder, and each of its steps is classified.

The authors' code only detects. Ours anticipates as TeSTra does, with a learned query for each
offset after the short memory, and recognises the short memory with a classifier of its own.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from nextact.models.neural.blocks import Decoder, Positions, learned
from nextact.models.neural.inputs import EncodedEpisode
from nextact.models.neural.windows import Anticipation, Architecture, Layout, WindowForecaster
from nextact.utils.arrays import Floats


class LongMemory(nn.Module):
    """The first stage: queries read the long memory, and know where in it each step lies."""

    def __init__(self, width: int, queries: int, heads: int) -> None:
        super().__init__()
        self.queries = learned(queries, width)
        self.positions = Positions(width)
        self.decoder = Decoder(width, 1, heads)

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """(B, long, W) to (B, queries, W)."""
        return self.decoder.forward(self.queries, self.positions(tokens.flip(1)), present.flip(1))


class LongShort(Architecture):
    """The last `model.steps` tokens are the short memory, and `first_stage` reads those before."""

    def __init__(self, layout: Layout, first_stage: nn.Module, model: "LSTR") -> None:
        super().__init__(layout)
        width, answers = layout.width, len(layout.slots)
        self.short, self.first_stage = model.steps, first_stage
        self.summary = learned(model.summary, width)
        self.second_stage = Decoder(width, model.layers, model.heads)
        self.future = learned(answers, width)
        self.positions = Positions(width, self.short + answers)
        self.decoder = Decoder(width, model.layers, model.heads, causal=True)
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = layout.classifier()

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        long = self.first_stage(tokens[:, : -self.short], present[:, : -self.short])
        return self.anticipate(self.summarise(long), tokens[:, -self.short :])

    def summarise(self, long: Tensor) -> Tensor:
        """The second stage: (B, queries, W) to (B, summary, W)."""
        summary: Tensor = self.second_stage(self.summary, long)
        return summary

    def anticipate(self, summary: Tensor, short: Tensor) -> Anticipation:
        """From the summary and the short memory, (B, short, W)."""
        future = self.future.expand(len(short), -1, -1)
        decoded = self.decode(self.positions(torch.cat([short, future], dim=1)), summary)
        states, codes = decoded[:, : self.short], decoded[:, self.short :]
        return Anticipation(self.classifier(self.dropout(codes)), codes, states)

    def decode(self, steps: Tensor, summary: Tensor) -> Tensor:
        """The short memory and the queries, (B, short + Q, W), after reading the summary."""
        return self.decoder.forward(steps, summary)


class LSTR(WindowForecaster):
    """The Long Short-Term Transformer.

    Args:
        steps: The steps of the short memory.
        long: The steps of the long memory.
        stride: How many times as far apart those are.
        queries: The tokens that the first stage leaves of the long memory.
        summary: The tokens that the second leaves.
        layers: The number of layers in the second stage, and in the decoder.
        heads: The number of attention heads in each layer.
    """

    own_objectives: ClassVar = {"recognition": 1.0}
    positive = (*WindowForecaster.positive, "long", "stride", "summary")
    paper: ClassVar = {
        "width": 1024,
        "heads": 16,
        "layers": 2,
        "dropout": 0.2,
        "step": 0.25,
        "steps": 32,
        "long": 512,
        "queries": 16,
        "summary": 32,
        "epochs": 25,
        "warmup": 0.4,
        "learning_rate": 7e-5,
        "weight_decay": 5e-5,
        "batch_size": 16,
    }

    steps: int = 12
    long: int = 32
    stride: int = 4
    queries: int = 4
    summary: int = 4
    layers: int = 1
    heads: int = 4

    def architecture(self, layout: Layout) -> Architecture:
        return LongShort(layout, LongMemory(self.width, self.queries, self.heads), self)

    def seen_times(self, now: float, episode: EncodedEpisode) -> Floats:
        back = np.r_[np.arange(self.steps), self.steps + self.stride * np.arange(self.long)]
        times: Floats = now - self.spacing * back[::-1]
        return times
