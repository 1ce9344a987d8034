"""A stream's history in a fixed size: running means at three speeds, and how much it changes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nextact.utils.arrays import Array, Floats

# Time constants of three means of the rows and two of their change,
# in units of a recogniser's `smoothing`.
SPANS = np.array([[0.4], [1.7], [17], [1], [5]], dtype=np.float32)


class Averages(NamedTuple):
    time: float
    row: Floats
    means: Floats  # (5, width)

    def features(self) -> Floats:
        """The row against its slower means cancels what is constant in a scene or a sensor."""
        features = self.means.copy()
        np.subtract(self.row, self.means[1:3], out=features[1:3])
        return features.ravel()


def averaged(before: Averages | None, time: float, row: Array, smoothing: float) -> Averages:
    """Take one more row. Only rows up to `time` have a say."""
    row = row.astype(np.float32)
    means = np.zeros((len(SPANS), len(row)), dtype=np.float32)
    means[:3] = row
    if before is not None:
        means[3:] = np.abs(row - before.row)
        means += np.exp((before.time - time) / smoothing / SPANS) * (before.means - means)
    return Averages(time, row, means)
