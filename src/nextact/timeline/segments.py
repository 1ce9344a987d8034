"""Labelled stretches of time: one `Segment`, and many stored as columns."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.utils.arrays import Array, Floats, Ints, read_only

SegmentLike = tuple[str, float, float | None]
_LATEST = sys.float_info.max


class Segment(NamedTuple):
    """An action from `start` up to, not including, `end`. It is still running if `end` is None."""

    action: str
    start: float
    end: float | None = None

    @property
    def duration(self) -> float | None:
        """Its seconds, or None while it runs."""
        return None if self.end is None else self.end - self.start


class Segments(Sequence[Segment]):
    """A read-only sequence of segments in order of start, with its columns as arrays.

    Segments that start together keep the order in which they are given.
    """

    __slots__ = ("_ends", "_now", "_reach", "actions", "starts")

    actions: Array
    starts: Floats

    def __init__(self, segments: Iterable[SegmentLike] = ()) -> None:
        columns = tuple(zip(*segments, strict=True)) or ((), (), ())
        if len(columns) != 3:
            raise InputError("A segment has three parts. Give Segment(action, start, end).")
        self._fill(*columns)

    @classmethod
    def from_columns(cls, actions: ArrayLike, starts: ArrayLike, ends: ArrayLike) -> Segments:
        """Build from `actions`, `starts` and `ends`, in any order. An end of NaN is running."""
        segments = cls.__new__(cls)
        segments._fill(actions, starts, ends)
        return segments

    @classmethod
    def from_frames(cls, labels: ArrayLike, fps: float) -> Segments:
        """Merge runs of `labels`, one a frame. Frame i covers [i / fps, (i + 1) / fps)."""
        frames = np.asarray(labels, dtype=object)
        if not len(frames):
            return cls()
        edges = np.flatnonzero(np.r_[True, frames[1:] != frames[:-1], True])
        return cls.from_columns(frames[edges[:-1]], edges[:-1] / fps, edges[1:] / fps)

    @classmethod
    def split(cls, actions: Array, starts: Floats, ends: Floats, edges: Ints) -> Iterator[Segments]:
        """The rows of `actions`, `starts` and `ends` between each two `edges`.

        It gives what `from_columns` would for each part, but checks them all at once.
        """
        _check(actions, starts, ends)
        whole = cls.__new__(cls)
        whole.actions, whole.starts, whole._ends = read_only(actions), read_only(starts), ends
        whole._reach = np.where(np.isnan(ends), np.inf, ends)
        early = np.setdiff1d(np.flatnonzero(np.diff(starts) < 0) + 1, edges)
        unsorted = set(edges[edges.searchsorted(early) - 1].tolist())
        for first, last in pairwise(edges.tolist()):
            rows = slice(first, last)
            if first in unsorted:
                yield cls.from_columns(actions[rows], starts[rows], ends[rows])
            else:
                part = whole._take(rows, math.inf)
                part._reach = np.maximum.accumulate(part._reach)
                yield part

    @property
    def ends(self) -> Floats:
        """Each segment's end; NaN while it runs."""
        return np.where(self._ends <= self._now, self._ends, np.nan)

    @property
    def last_time(self) -> float:
        """The latest start or known end; 0 if there are no segments."""
        return float(np.fmax(self.starts, self.ends).max(initial=0.0))

    @property
    def any_running(self) -> bool:
        """Whether some segment has no end yet."""
        return bool(len(self) and self._reach[-1] > min(self._now, _LATEST))

    def until(self, now: float) -> Segments:
        """A view of the segments begun by `now`, in which later ends are hidden."""
        begun = int(self.starts.searchsorted(now, side="right"))
        return self._take(slice(begun), min(now, self._now))

    def shifted(self, zero: float) -> Segments:
        """A copy on a clock that starts at `zero`. What came before that has negative times."""
        moved = Segments.from_columns(self.actions, self.starts, self.ends)
        moved.starts = read_only(moved.starts - zero)
        moved._ends, moved._reach = moved._ends - zero, moved._reach - zero
        return moved

    def ties_by_name(self) -> Segments:
        """These segments, with those that start together in order of name.

        For labels whose own order means nothing, or tells which of two actions will end first.
        """
        if (self.starts[1:] > self.starts[:-1]).all():
            return self
        ends, names = self.ends, np.unique(self.actions, return_inverse=True)[1]
        order = np.lexsort((ends, names, self.starts))
        return Segments.from_columns(self.actions[order], self.starts[order], ends[order])

    def running(self) -> Segments:
        """The segments that have no end yet."""
        return self.recent(0)

    def recent(self, count: int) -> Segments:
        """The last `count` segments, and any older ones that are still running."""
        first = len(self) - count
        if first <= 0:
            return self
        # Everything before `oldest` has ended, so the cost does not grow with the history.
        horizon = min(self._now, _LATEST)
        oldest = min(int(self._reach.searchsorted(horizon, side="right")), first)
        older = oldest + np.flatnonzero(~(self._ends[oldest:first] <= self._now))
        return self._take(np.concatenate([older, np.arange(first, len(self))]), self._now)

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, index: int) -> Segment: ...
    @overload
    def __getitem__(self, index: slice) -> Segments: ...
    def __getitem__(self, index: int | slice) -> Segment | Segments:
        if isinstance(index, slice):
            if (index.step or 1) < 0:
                raise InputError("Segments stay in order of start. Use reversed(segments).")
            part = self._take(index, self._now)
            part._reach = _reach_of(part._ends)
            return part
        end = float(self._ends[index])
        start = float(self.starts[index])
        return Segment(self.actions[index], start, end if end <= self._now else None)

    def __iter__(self) -> Iterator[Segment]:
        ends = (None if math.isnan(end) else end for end in self.ends.tolist())
        return map(Segment, self.actions.tolist(), self.starts.tolist(), ends)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"<{len(self):,} segments>"

    def _fill(self, actions: ArrayLike, starts: ArrayLike, ends: ArrayLike) -> None:
        names = np.asarray(actions, dtype=object)
        try:
            first, last = np.asarray(starts, dtype=float), np.asarray(ends, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"A segment's start and end are seconds: {error}.") from error
        _check(names, first, last)
        order: slice | Ints = slice(None)
        if np.count_nonzero(first[1:] < first[:-1]):
            order = np.argsort(first, kind="stable")
        self.actions, self.starts = read_only(names[order]), read_only(first[order])
        self._ends, self._now = last[order], math.inf
        self._reach = _reach_of(self._ends)

    def _take(self, rows: slice | Ints, now: float) -> Segments:
        view = Segments.__new__(Segments)
        view.actions, view.starts = self.actions[rows], self.starts[rows]
        view._ends, view._reach, view._now = self._ends[rows], self._reach[rows], now
        return view


def _reach_of(ends: Floats) -> Floats:
    """For each segment, the latest end up to it."""
    return np.maximum.accumulate(np.where(np.isnan(ends), np.inf, ends))


def _check(actions: Array, starts: Floats, ends: Floats) -> None:
    if not len(actions) == len(starts) == len(ends):
        raise InputError("Actions, starts and ends differ in length. Give one of each a segment.")
    for action in set(actions.tolist()):
        if not isinstance(action, str):
            raise InputError(f"The action {action!r} is not text. Name actions with strings.")
    for wrong, fault in (
        (~np.isfinite(starts) | np.isinf(ends), "has a time that is not a finite number"),
        (starts < 0, "starts before zero, where an episode's clock begins"),
        (ends < starts, "ends before it starts"),
    ):
        if np.count_nonzero(wrong):
            row = int(wrong.argmax())
            raise InputError(
                f"The segment {actions[row]!r} from {starts[row]:g} to {ends[row]:g} {fault}. "
                "Correct its times."
            )
