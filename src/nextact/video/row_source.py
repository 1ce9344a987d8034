"""What a row is made of: motion values, and views that the encoder turns into tokens."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.utils.arrays import Array, Floats


class Tokens(NamedTuple):
    """What a network makes of one view.

    Attributes:
        summary: Its class token or pooled output, (width,); or (0,) if it has neither.
        patches: (patches, width), row by row of the picture.
    """

    summary: Floats
    patches: Floats


@dataclass(frozen=True, eq=False)
class View:
    """What the encoder is shown at once. Rows share a view for as long as it is up to date.

    Attributes:
        pictures: (length, height, width, 3) bytes. An image model takes one.
        weights: A map of any size that says which patches count. Without it, the view's values
            are the network's summary and then the plain mean of the patches.
    """

    pictures: Array
    weights: Floats | None = None

    def values(self, tokens: Tokens) -> Floats:
        """Its share of a row."""
        summary, patches = tokens
        if self.weights is None:
            return np.concatenate([summary, patches.mean(0)])
        import cv2

        height, width = self.pictures.shape[1:3]
        rows = round(math.sqrt(len(patches) * height / width))
        grid = len(patches) // rows, rows
        weights = cv2.resize(self.weights, grid, interpolation=cv2.INTER_AREA).ravel() + 1e-6
        pooled: Floats = weights @ patches / weights.sum()
        return pooled


class RowSource(NamedTuple):
    """What one row is made of: the `motion` values, then those of each of the `views`.

    The row's `time` is on a tick, and its newest frame was first `seen` then or before.
    """

    time: float
    seen: float
    motion: Floats
    views: tuple[View, ...]
