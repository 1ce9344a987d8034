"""Segments as networks read and write them: one label at a time, in pieces or in rows.

An episode is flattened into pieces, which neither overlap nor leave gaps: each is a segment, part
of one, or a pause. With C actions, label C is idling and label C + 1 is the end of the episode.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextact.models.neural.inputs import encode_segments
from nextact.models.neural.losses import UNKNOWN
from nextact.tasks.targets import one_label_each
from nextact.timeline import Episode, Past, Schema, Segments, Stream
from nextact.utils.arrays import Array, Floats, Ints

# The named arrays of one batch, before they become tensors.
ArrayBatch = dict[str, Array]
# A gap or an overlap of no more seconds than this comes from rounding, and is no piece.
ROUNDING = 1e-6


def midpoints(cells: int) -> Floats:
    """The middle of each of `cells` equal parts of the interval from 0 to 1."""
    return (np.arange(cells) + 0.5) / cells


def flatten(segments: Segments, schema: Schema) -> tuple[Ints, Floats]:
    """Each piece's label and start. The last piece has no end.

    Of overlapping segments the latest to start is kept, and a point lasts until the next start.
    """
    actions, starts, ends = encode_segments(segments, schema)
    following = np.append(starts, math.inf)[starts.searchsorted(starts, side="right")]
    ends = np.where(ends > starts, ends, following)
    edges = np.unique(np.concatenate([[0.0], starts, ends[np.isfinite(ends)]]))
    owners = one_label_each(edges, np.arange(len(starts)), starts, ends)
    lasting = np.diff(edges, append=math.inf) > ROUNDING
    owners, edges = owners[lasting], np.append(0.0, edges[lasting][1:])
    changes = np.diff(owners, prepend=-2) != 0
    labels = np.append(actions, -1)[owners[changes]]
    return np.where(labels < 0, len(schema.actions), labels), edges[changes]


class PieceTable:
    """The pieces of several episodes, end to end, so that a batch needs no loop.

    Attributes:
        labels, starts, ends, episodes: For each piece.
        first, last: For each episode, the rows of its first piece and its last.
        durations, streams: For each episode.
    """

    def __init__(
        self, pieces: Sequence[tuple[Ints, Floats]], streams: Sequence[Mapping[str, Stream]]
    ) -> None:
        counts = np.array([len(labels) for labels, _ in pieces])
        self.streams = streams
        self.labels = np.concatenate([labels for labels, _ in pieces])
        self.starts = np.concatenate([starts for _, starts in pieces])
        self.ends = np.concatenate([np.append(starts[1:], math.inf) for _, starts in pieces])
        self.episodes = np.repeat(np.arange(len(pieces)), counts)
        self.first, self.last = counts.cumsum() - counts, counts.cumsum() - 1
        self.durations: Floats = self.starts[self.last]
        # NumPy orders complex numbers by their real part, then by the other.
        self._keys = self.episodes + 1j * self.starts

    @classmethod
    def of_episodes(cls, episodes: Sequence[Episode], schema: Schema) -> Self:
        """Each episode closes with a piece for its end, or `UNKNOWN` if it is not complete."""
        pieces = []
        for episode in episodes:
            labels, starts = flatten(episode.segments or Segments(), schema)
            within = starts < episode.duration
            closing = len(schema.actions) + 1 if episode.complete else UNKNOWN
            labels, starts = labels[within], starts[within]
            pieces.append((np.append(labels, closing), np.append(starts, episode.duration)))
        return cls(pieces, [episode.streams for episode in episodes])

    @classmethod
    def of_pasts(cls, pasts: Sequence[Past], schema: Schema, memory: int) -> Self:
        """The pieces of each past's latest `memory` segments. Its last piece is under way."""
        pieces = []
        for past in pasts:
            labels, starts = flatten((past.segments or Segments()).recent(memory), schema)
            # Labels that stop exactly now say nothing about whether idling follows.
            if len(labels) > 1 and labels[-1] == len(schema.actions) and starts[-1] >= past.now:
                labels, starts = labels[:-1], starts[:-1]
            pieces.append((labels, starts))
        return cls(pieces, [past.streams for past in pasts])

    def find(self, episodes: Ints, times: Floats) -> Ints:
        """The piece under way at each time."""
        keys = episodes + 1j * np.maximum(times, 0)
        return np.asarray(self._keys.searchsorted(keys, side="right") - 1)


@dataclass(frozen=True)
class Cuts:
    """B moments in the episodes of a table.

    Lengths are counted in each one's `unit` of seconds. A `typical` episode has that many seconds.
    """

    table: PieceTable
    episodes: Ints
    now: Floats
    unit: Floats
    typical: float

    @cached_property
    def current(self) -> Ints:
        """(B,): the row of the piece under way."""
        return self.table.find(self.episodes, self.now)

    def clock(self) -> Floats:
        """(B, 2): how far in each cut is, and the log of its episode's pace."""
        return np.stack([np.minimum(self.now / self.unit, 3), np.log(self.unit / self.typical)], 1)

    def running(self) -> ArrayBatch:
        """(B,): the `label` of the piece under way, and the time that has `elapsed` in it."""
        elapsed = (self.now - self.table.starts[self.current]) / self.unit
        return {"label": self.table.labels[self.current], "elapsed": elapsed}

    def finished(self, most: int) -> ArrayBatch:
        """The `count` latest finished pieces: (B, N) `labels`, `lengths` and `ends`, padded."""
        table, unit = self.table, self.unit[:, None]
        count = np.minimum(self.current - table.first[self.episodes], most)
        places = np.arange(count.max())
        pieces = np.minimum((self.current - count)[:, None] + places, self.current[:, None])
        ends = np.minimum(table.ends[pieces], self.now[:, None])
        return {
            "labels": table.labels[pieces],
            "lengths": (ends - table.starts[pieces]) / unit,
            "ends": ends / unit,
            "count": count,
        }

    def looking_back(self, rows: int, seconds: float, warp: float = 1.0) -> Floats:
        """(B, rows) times of the last `seconds`, to now. A `warp` over 1 favours the latest."""
        ages = (np.arange(rows)[::-1] / rows) ** warp
        return self.now[:, None] - np.minimum(self.now, seconds)[:, None] * ages

    def labels_at(self, times: Floats) -> Ints:
        """(B, N): the label at each of these seconds of an episode."""
        labels: Ints = self.table.labels[self.table.find(self.episodes[:, None], times)]
        return labels

    def labels_ahead(self, offsets: Floats) -> Ints:
        """(B, N): the label this many units from now."""
        return self.labels_at(self.now[:, None] + offsets * self.unit[:, None])

    def pieces_ahead(self, count: int, reach: float | Floats) -> tuple[Ints, Floats]:
        """(B, count) labels from the current piece on, and each one's share of the next `reach`.

        A piece that starts beyond `reach`, or does not exist, has a share of 0.
        """
        table, now = self.table, self.now[:, None]
        wanted = self.current[:, None] + np.arange(count)
        pieces = np.minimum(wanted, table.last[self.episodes, None])
        seconds = (reach * self.unit)[:, None]
        starts, ends = (np.clip(t[pieces] - now, 0, seconds) for t in (table.starts, table.ends))
        return table.labels[pieces], (ends - starts) / seconds * (wanted == pieces)
