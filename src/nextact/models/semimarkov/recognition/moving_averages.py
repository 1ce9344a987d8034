"""A stream's history in a fixed size: exponential moving averages of its rows and their change."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nextact.timeline import Stream
from nextact.utils.arrays import Array, Floats

# Of three averages of the rows and two of their change, in units of a recogniser's `smoothing`.
TIME_CONSTANTS = np.array([[0.4], [1.7], [17], [1], [5]], dtype=np.float32)


class MovingAverages(NamedTuple):
    """The latest `row`, its `time`, and the `means` up to it, one for each time constant."""

    time: float
    row: Floats
    means: Floats

    def features(self) -> Floats:
        """A classifier's input. The row less its slower means cancels what is constant."""
        features = self.means.copy()
        np.subtract(self.row, self.means[1:3], out=features[1:3])
        return features.ravel()


def updated(
    old: MovingAverages | None, time: float, row: Array, smoothing: float
) -> MovingAverages:
    """The averages after one more `row`; `old` is None before the first."""
    row = row.astype(np.float32)
    means = np.zeros((len(TIME_CONSTANTS), len(row)), dtype=np.float32)
    means[:3] = row
    if old is not None:
        means[3:] = np.abs(row - old.row)
        means += np.exp((old.time - time) / smoothing / TIME_CONSTANTS) * (old.means - means)
    return MovingAverages(time, row, means)


def moving_averages(stream: Stream, smoothing: float) -> Iterator[MovingAverages]:
    """The averages after each row of `stream`."""
    averages = None
    for time, row in zip(stream.times.tolist(), stream.values, strict=True):
        averages = updated(averages, time, row, smoothing)
        yield averages
