"""A line fitted to each episode's durations. As a script, it fits one and saves it."""

import os
import signal
import sys

import numpy as np
from torch import nn

from nextact.models.neural.base import Neural
from nextact.models.neural.training import Arrays, Stage
from nextact.timeline import Dataset, Episode, Segment


def episodes(count=12, slope=2.0):
    """In each, the second action lasts `slope` times as long as the first."""
    firsts = np.linspace(0.2, 1, count)
    return Dataset(
        Episode(f"e{n}", [Segment("a", 0, x), Segment("b", x, x + slope * x)])
        for n, x in enumerate(firsts)
    )


class Line(Neural):
    width: int = 4
    dropout: float = 0.0
    epochs: int = 6
    batch_size: int = 4
    learning_rate: float = 0.05
    device: str = "cpu"

    paper = {"width": 16, "epochs": 2}  # noqa: RUF012

    def build(self):
        first, last = nn.Linear(1, self.width), nn.Linear(self.width, 1)
        return nn.Sequential(first, nn.Dropout(self.dropout), last)

    def examples(self, data):
        x, y = np.array([[s.duration for s in e.segments] for e in data.values()]).T
        return Arrays(x=x[:, None], y=y[:, None])

    def losses(self, network, batch):
        return {"error": (network(batch["x"]) - batch["y"]).square().mean()}


class Staged(Line):
    """Is killed in the epoch of its second stage that KILL_IN names."""

    def stages(self):
        def maybe_die(network, epoch):
            if os.environ.get("KILL_IN") == str(epoch):
                os.kill(os.getpid(), signal.SIGKILL)

        return [
            Stage("first", self.losses, share=0.5, trains=("0",)),
            Stage("last", self.losses, after_epoch=maybe_die),
        ]


if __name__ == "__main__":
    folder, dropout = sys.argv[1], float(sys.argv[2])
    model = Staged(dropout=dropout, average=0.9, checkpoints=folder, log=f"{folder}/log.jsonl")
    model.fit(episodes(count=13)).save(f"{folder}/{os.environ.get('RANK', 0)}.nextact")
