"""Weighted sampled futures as arrays."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextact.utils.arrays import Array, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Futures:
    """One future a row and one segment a column, in order of start. Times count from now.

    Attributes:
        actions: Each segment's number in the vocabulary; -1 in an unused cell.
        starts: Zero or less for a segment that has begun, and infinite in an unused cell.
        ends: Infinite in an unused cell.
        weights: Each future's probability. They sum to 1.
        over: When each future's episode ends, or infinity.
        reach: The time up to which the futures are known.
    """

    actions: Ints
    starts: Floats
    ends: Floats
    weights: Floats
    over: Floats
    reach: float = math.inf

    @cached_property
    def ahead(self) -> Bools:
        """Which cells hold an action that is yet to start."""
        return (self.starts > 0) & (self.actions >= 0)

    def merge_running(self) -> "Futures":
        """The same actions under way from now on, with one column for each that runs in all.

        A log with no ends can hold thousands of running segments of a few actions.
        """
        if (self.starts[0] <= 0).sum() < 2:
            return self
        names = self.actions[0]
        shared = (self.starts.max(axis=0) <= 0) & (self.actions == names).all(axis=0)
        running, kept = np.unique(names[shared], return_index=True)
        latest = [self.ends.T[shared & (names == name)].max(axis=0) for name in running]
        columns = np.r_[np.flatnonzero(shared)[kept], np.flatnonzero(~shared)]
        ends = np.column_stack([*latest, self.ends[:, ~shared]])
        return replace(
            self, actions=self.actions[:, columns], starts=self.starts[:, columns], ends=ends
        )

    def first(self, cells: Bools, values: Array, otherwise: float) -> Array:
        """Each future's entry of `values` in its first of the marked `cells`, or `otherwise`."""
        rows, columns = np.arange(len(cells)), cells.argmax(axis=1)
        return np.where(cells[rows, columns], values[rows, columns], otherwise)

    def upcoming(self, steps: int) -> Ints:
        """(futures, steps): the next actions of each future, padded with -1."""
        position = self.ahead.cumsum(axis=1) - 1
        rows, columns = (self.ahead & (position < steps)).nonzero()
        upcoming = np.full((len(self.weights), steps), -1)
        upcoming[rows, position[rows, columns]] = self.actions[rows, columns]
        return upcoming

    def probability_of_any(self, cells: Bools, labels: Ints, size: int) -> Floats:
        """For each of `size` `labels`, the weight of the futures that have it in `cells`."""
        seen = np.zeros((len(self.weights), size), dtype=bool)
        seen[cells.nonzero()[0], labels[cells]] = True
        probabilities: Floats = np.minimum(self.weights @ seen, 1)
        return probabilities

    def coverage(self, offsets: Floats, labels: Ints, size: int) -> Floats:
        """(offsets, size): the weight of the futures with a segment of that label under way.

        `offsets` ascend, and `labels` gives each cell's label, or -1 to leave it out.
        """
        first, last = self._cells(offsets, self.starts), self._cells(offsets, self.ends)
        covers = (last > first) & (labels >= 0)
        rows, first, last, labels = covers.nonzero()[0], first[covers], last[covers], labels[covers]
        span = len(offsets) + 1
        if ((rows[1:] == rows[:-1]) & (first[1:] < last[:-1])).any():
            # Segments of one label may overlap within a future; count each moment once.
            lane = (rows * size + labels) * span
            order = lane.argsort(kind="stable")
            lane, rows, labels = lane[order], rows[order], labels[order]
            first, last = first[order], last[order]
            reached = np.maximum.accumulate(lane + last)
            first[1:] = np.clip(reached[:-1] - lane[1:], first[1:], last[1:])
        mass = self.weights[rows]
        change = np.bincount(first * size + labels, mass, span * size)
        change -= np.bincount(last * size + labels, mass, span * size)
        probabilities: Floats = change.reshape(span, size)[:-1].cumsum(axis=0, dtype=float)
        # The running sum leaves rounding dust where a label's segments have all ended.
        probabilities[probabilities < 1e-12] = 0
        return np.minimum(probabilities, 1)

    @staticmethod
    def _cells(offsets: Floats, times: Floats) -> Ints:
        """The first offset at or after each time. Most cells lie beyond the last one."""
        near = times <= offsets[-1]
        cells = np.full(times.shape, len(offsets))
        cells[near] = offsets.searchsorted(times[near])
        return cells
