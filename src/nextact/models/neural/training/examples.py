"""What a network learns from, and which episodes are held out to judge it."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from nextact.timeline import Dataset
from nextact.utils.arrays import Array, Ints

Batch = dict[str, Tensor]


class Examples(Protocol):
    """Numbered examples, gathered a batch at a time so that their rows can stay on disk."""

    def __len__(self) -> int: ...

    def batch(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, Array]:
        """Named arrays for these examples. Whatever is random in them comes from `rng`."""


class Arrays:
    """Examples that are the rows of arrays of one length."""

    def __init__(self, **arrays: Array) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def batch(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        return {name: array[rows] for name, array in self.arrays.items()}


def tensors(arrays: Mapping[str, Array], device: torch.device) -> Batch:
    """Arrays on a device: floats as float32, integers as int64, and booleans as they are."""
    kinds = {"f": np.float32, "b": np.bool_}
    batch = {}
    for name, array in arrays.items():
        plain = np.require(array, kinds.get(array.dtype.kind, np.int64), ["C", "W"])
        batch[name] = torch.from_numpy(plain).to(device)
    return batch


def hold_out(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """The episodes to learn from, and about `share` of them kept apart, whole groups at a time."""
    if not share or len(data) < 2:
        return data, None
    count = max(round(1 / share), 2)
    held = set(data.folds(count, seed)[-1])
    if len(held) > 2 * len(data) / count:
        # A whole group would cost too much of the data.
        singly = data.with_episodes(episode.replace(group=None) for episode in data.values())
        held = set(singly.folds(count, seed)[-1])
    return data.subset(i for i in data if i not in held), data.subset(sorted(held))
