"""Telling that a row is unlike any in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

LANDMARKS = 256
# The limit lies so many times beyond this quantile of the held-out rows' distances.
MARGIN, QUANTILE = 1.1, 0.99
# Values are kept as bytes, in steps of this many standard deviations.
STEP = 0.05


@storable("Familiarity")
@dataclass(frozen=True, eq=False)
class Familiarity:
    """Some standardised training rows, and the distance from them that is the `limit` of usual."""

    landmarks: Ints
    limit: float

    @classmethod
    def fit(cls, rows: Floats, folds: Ints) -> Self:
        """From standardised `rows`. Each is measured against the landmarks of other `folds`."""
        chosen = np.unique(np.linspace(0, len(rows) - 1, LANDMARKS).astype(int))
        landmarks = (rows[chosen] / STEP).round().astype(np.int8)
        distances = np.where(folds[:, None] == folds[chosen], np.inf, _distances(rows, landmarks))
        nearest = distances.min(axis=1)
        if not np.isfinite(nearest).all():
            return cls(landmarks, np.inf)
        return cls(landmarks, MARGIN * float(np.quantile(nearest, QUANTILE)) + STEP)

    def __call__(self, rows: Floats) -> Floats:
        """The distance of each standardised row from the nearest landmark, over the limit."""
        return np.asarray(_distances(rows, self.landmarks).min(axis=1) / self.limit)


def _distances(rows: Floats, landmarks: Ints) -> Floats:
    """(rows, landmarks): the root of the mean squared difference."""
    rows, points = rows.astype(np.float32), landmarks * np.float32(STEP)
    squares = np.square(rows).sum(axis=1)[:, None] - 2 * rows @ points.T + np.square(points).sum(1)
    return np.asarray(np.sqrt(squares.clip(0) / rows.shape[1]))
