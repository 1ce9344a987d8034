"""Weighted sampled futures as arrays."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()  # Another thread may cache a value while a copy is being made.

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

    def occupancy(self, offsets: Floats, size: int) -> tuple[Floats, Floats, Floats]:
        """At each of the ascending `offsets`, the weight of the futures in each state.

        Returns:
            That of each of `size` actions being under way, (offsets, size); that of idling; and
            that of being over.
        """
        count, width = len(offsets), self.actions.shape[1]
        cells = _cells(offsets, np.concatenate([self.starts, self.ends, self.over[:, None]], 1))
        first, last = cells[:, :width], cells[:, width:-1]
        covers = np.flatnonzero((last > first) & (self.actions >= 0))
        spans = _Spans(covers // width, first.take(covers), last.take(covers))
        actions = self.actions.take(covers)
        if spans.overlap:
            busy = spans.merged(np.zeros_like(actions), count).coverage(self.weights, 0, count, 1)
            order = (spans.rows * size + actions).argsort(kind="stable")
            actions = actions[order]
            spans = _Spans(*(column[order] for column in spans)).merged(actions, count)
            probabilities = spans.coverage(self.weights, actions, count, size)
        else:
            busy = probabilities = spans.coverage(self.weights, actions, count, size)
        over = np.minimum(np.bincount(cells[:, -1], self.weights, count + 1)[:-1].cumsum(), 1)
        return probabilities, np.maximum(1 - busy.sum(axis=1) - over, 0), over


class _Spans(NamedTuple):
    """Segments of the futures in `rows`, in order, each from offset `first` until before `last`."""

    rows: Ints
    first: Ints
    last: Ints

    @property
    def overlap(self) -> bool:
        rows, first, last = self
        return bool(((rows[1:] == rows[:-1]) & (first[1:] < last[:-1])).any())

    def merged(self, labels: Ints, count: int) -> "_Spans":
        """Without the offsets, of so many, that an earlier span of its future and label covers."""
        rows, first, last = self
        lane = (rows * (labels.max() + 1) + labels) * (count + 1)
        reached = np.maximum.accumulate(lane + last)[:-1] - lane[1:]
        return self._replace(first=np.append(first[0], reached.clip(first[1:], last[1:])))

    def coverage(self, weights: Floats, labels: Ints | int, count: int, size: int) -> Floats:
        """(count, size): at each offset, the weight of the spans of each label that cover it."""
        mass, cells = weights[self.rows], (count + 1) * size
        change = np.bincount(self.first * size + labels, mass, cells)
        change -= np.bincount(self.last * size + labels, mass, cells)
        covered: Floats = change.reshape(-1, size)[:-1].cumsum(axis=0, dtype=float)
        # The running sum leaves rounding dust where a label's segments have all ended.
        covered[covered < 1e-12] = 0
        return np.minimum(covered, 1, out=covered)


def _cells(offsets: Floats, times: Floats) -> Ints:
    """The place of the first offset at or after each time, as `searchsorted` gives it."""
    last = len(offsets) - 1
    step = (offsets[-1] - offsets[0]) / last if last else 1.0
    if last > 1 and not np.abs(offsets[1:] - offsets[:-1] - step).sum() < step / 4:
        return offsets.searchsorted(times)
    # Among evenly spaced offsets, arithmetic finds the nearest far sooner than a search.
    steps = (times - offsets[0]) / step + 0.5
    nearest: Ints = np.minimum(np.maximum(steps, 0), last).astype(np.intp)
    nearest += offsets.take(nearest) < times
    return nearest
