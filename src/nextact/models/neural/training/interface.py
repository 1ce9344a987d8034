"""What a method hands the trainer: examples to learn from, and stages of losses to minimise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from nextact.utils.arrays import Array, Ints

# Tensors by name, each with a row for each example.
Batch = dict[str, Tensor]
# Weighted scalars by name. The trainer minimises their sum and logs each.
Losses = dict[str, Tensor]


class Examples(Protocol):
    """Numbered examples, gathered a batch at a time so that their rows can stay on disk."""

    def __len__(self) -> int: ...

    def batch(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, Array]:
        """Named arrays, which reach the losses as tensors.

        Args:
            rows: The numbers of the examples to gather.
            rng: The source of whatever is random in them.
        """


class Arrays:
    """`Examples` that are held in memory.

    Args:
        arrays: Arrays of one length, by name. An example is one row of each.

    Examples:
        >>> examples = Arrays(last=np.array([0, 1, 2]), following=np.array([1, 2, 0]))
        >>> examples.batch(np.array([2]), np.random.default_rng(0))
        {'last': array([2]), 'following': array([0])}
    """

    def __init__(self, **arrays: Array) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def batch(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """These `rows` of each array. It draws nothing from `rng`."""
        return {name: array[rows] for name, array in self.arrays.items()}


@dataclass(frozen=True)
class Stage:
    """One phase of training, with a fresh optimiser and schedule. Most methods have only one.

    Attributes:
        name: What the progress bar and the log call it.
        losses: A function of the network and a batch.
        share: This stage's epochs, as a multiple of the model's.
        trains: The parts of the network that learn, by name; all if empty. The rest is frozen.
        stops_early: If false, every epoch is run and the last is kept.
        after_epoch: Called with the network and the epoch, from 0. What it changes must be in the
            network's buffers, so that a checkpoint holds it.
    """

    name: str
    losses: Callable[[Any, Batch], Losses]
    share: float = 1.0
    trains: tuple[str, ...] = ()
    stops_early: bool = True
    after_epoch: Callable[[Any, int], None] | None = None


def to_tensors(arrays: Mapping[str, Array], device: torch.device) -> Batch:
    """Arrays on a device: floats as float32, integers as int64, and booleans as they are."""
    kinds = {"f": np.float32, "b": np.bool_}
    batch = {}
    for name, array in arrays.items():
        plain = np.require(array, kinds.get(array.dtype.kind, np.int64), ["C", "W"])
        batch[name] = torch.from_numpy(plain).to(device)
    return batch
