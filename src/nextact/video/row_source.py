"""What a row is made of: motion values, and views that the encoder turns into tokens."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.utils.arrays import Array, Floats

# A map with less weight than this, counted in whole patches, is empty.
LEAST_WEIGHT = 0.005
# A patch's rarity is its distance from so many others.
NEIGHBOURS = 4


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
        weights: A map of any size that says which patches count most.
        is_crop: Whether its values are only the mean of the patches by `weights`. Otherwise they
            are its detail, if it has weights, then the network's summary and the plain mean. The
            detail is how the salient patches differ from the plain mean: half of it those within
            the map, unless that is empty, and half the most salient anywhere.
    """

    pictures: Array
    weights: Floats | None = None
    is_crop: bool = False

    def values(self, tokens: Tokens) -> Floats:
        """Its share of a row."""
        summary, patches = tokens
        mean = patches.mean(0)
        if self.weights is None:
            return np.concatenate([summary, mean])
        import cv2

        height, width = self.pictures.shape[1:3]
        rows = round(math.sqrt(len(patches) * height / width))
        grid = len(patches) // rows, rows
        weights = cv2.resize(self.weights, grid, interpolation=cv2.INTER_AREA).ravel()
        if not self.is_crop:
            salience = _contrast(self.pictures[-1], grid) * _rarity(patches)
            # The most salient always count, so a row before any change is like the later ones.
            changed = _shares(salience * weights) if weights.sum() >= LEAST_WEIGHT else 0
            weights = _shares(salience**2) + changed
        pooled: Floats = (weights + 1e-6) @ patches / (weights + 1e-6).sum()
        return pooled if self.is_crop else np.concatenate([pooled - mean, summary, mean])


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / (weights.sum(dtype=float) + 1e-300))


def _contrast(picture: Array, grid: tuple[int, int]) -> Floats:
    """For each patch of a `grid`, how far things smaller than a patch stand out from around them.

    Rarity alone often settles on a plain patch, in which a network keeps something of the whole.
    """
    import cv2

    picture = picture.astype(np.uint8)
    around = cv2.medianBlur(picture, min(len(picture) // grid[1], 254) | 1)
    squares = np.square(cv2.absdiff(picture, around).max(axis=2), dtype=np.float32)
    return np.asarray(cv2.resize(squares, grid, interpolation=cv2.INTER_AREA).ravel() + 1e-3)


def _rarity(patches: Floats) -> Floats:
    """How unlike its nearest neighbours each patch is."""
    units = patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-12)
    rarity: Floats = np.sort(np.abs(1 - units @ units.T))[:, 1 : NEIGHBOURS + 1].sum(1) ** 2
    return rarity + 1e-12


class RowSource(NamedTuple):
    """What one row is made of: the `motion` values, then those of each of the `views`.

    The row's `time` is on a tick, and its newest frame was first `seen` then or before.
    """

    time: float
    seen: float
    motion: Floats
    views: tuple[View, ...]
