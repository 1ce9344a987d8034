"""Segments as networks read and write them: one label at a time, in pieces or in rows.

A track cuts time into pieces that neither overlap nor leave gaps. With C actions, label C is
idling and label C + 1 is the end of the episode.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextact.timeline import Episode, Past, Schema, Segments, Stream
from nextact.utils.arrays import Array, Floats, Ints

# What follows a recording that stopped early. Cross-entropy skips this label.
UNKNOWN = -100
# A gap or an overlap of no more seconds than this comes from rounding, and is no piece.
ROUNDING = 1e-6


def flatten(segments: Segments, schema: Schema) -> tuple[Ints, Floats]:
    """Each piece's label and start. The last piece has no end.

    Of overlapping segments the latest to start is kept, and a point lasts until the next start.
    """
    starts, ends = segments.starts, np.nan_to_num(segments.ends, nan=math.inf)
    following = np.append(starts, math.inf)[starts.searchsorted(starts, side="right")]
    ends = np.where(ends > starts, ends, following)
    edges = np.unique(np.concatenate([[0.0], starts, ends[np.isfinite(ends)]]))
    owners = np.full(len(edges), -1)
    covered = zip(edges.searchsorted(starts), edges.searchsorted(ends), strict=True)
    for owner, (first, last) in enumerate(covered):
        owners[first:last] = owner
    lasting = np.diff(edges, append=math.inf) > ROUNDING
    owners, edges = owners[lasting], np.append(0.0, edges[lasting][1:])
    changes = np.diff(owners, prepend=-2) != 0
    labels = np.append(schema.encode(segments.actions), -1)[owners[changes]]
    return np.where(labels < 0, len(schema.actions), labels), edges[changes]


class Tracks:
    """The pieces of several episodes, end to end, so that a batch needs no loop."""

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
        """Each track closes with a piece that starts where its recording stops."""
        pieces = []
        for episode in episodes:
            labels, starts = flatten(episode.segments or Segments(), schema)
            within = starts < episode.duration
            closing = len(schema.actions) + 1 if episode.complete else UNKNOWN
            pieces.append(
                (np.append(labels[within], closing), np.append(starts[within], episode.duration))
            )
        return cls(pieces, [episode.streams for episode in episodes])

    @classmethod
    def of_pasts(cls, pasts: Sequence[Past], schema: Schema, memory: int) -> Self:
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
    """B moments in some tracks. Lengths are counted in each one's `unit`, a number of seconds.

    `typical` is the seconds of a typical episode.
    """

    tracks: Tracks
    episodes: Ints
    now: Floats
    unit: Floats
    typical: float

    @cached_property
    def current(self) -> Ints:
        return self.tracks.find(self.episodes, self.now)

    def clock(self) -> Floats:
        """(B, 2): how far in each cut is, and the log of its episode's pace."""
        return np.stack([np.minimum(self.now / self.unit, 3), np.log(self.unit / self.typical)], 1)

    def running(self) -> dict[str, Array]:
        """(B,): the `label` of the piece under way, and the time that has `elapsed` in it."""
        elapsed = (self.now - self.tracks.starts[self.current]) / self.unit
        return {"label": self.tracks.labels[self.current], "elapsed": elapsed}

    def finished(self, most: int) -> dict[str, Array]:
        """The `count` latest finished pieces: (B, N) `labels`, `lengths` and `ends`, padded."""
        tracks, unit = self.tracks, self.unit[:, None]
        count = np.minimum(self.current - tracks.first[self.episodes], most)
        places = np.arange(count.max())
        pieces = np.minimum((self.current - count)[:, None] + places, self.current[:, None])
        ends = np.minimum(tracks.ends[pieces], self.now[:, None])
        return {
            "labels": tracks.labels[pieces],
            "lengths": (ends - tracks.starts[pieces]) / unit,
            "ends": ends / unit,
            "count": count,
        }

    def looking_back(self, rows: int, seconds: float, warp: float = 1.0) -> Floats:
        """(B, rows) moments of the last `seconds`, to now. A `warp` over 1 favours the latest."""
        ages = (np.arange(rows)[::-1] / rows) ** warp
        return self.now[:, None] - np.minimum(self.now, seconds)[:, None] * ages

    def labels_at(self, times: Floats) -> Ints:
        """(B, N): the label at each of these seconds of an episode."""
        labels: Ints = self.tracks.labels[self.tracks.find(self.episodes[:, None], times)]
        return labels

    def labels_ahead(self, offsets: Floats) -> Ints:
        """(B, N): the label this many units from now."""
        return self.labels_at(self.now[:, None] + offsets * self.unit[:, None])

    def pieces_ahead(self, count: int, reach: float | Floats) -> tuple[Ints, Floats]:
        """(B, count) labels from the current piece on, and each one's share of the next `reach`.

        A piece that starts beyond `reach`, or does not exist, has a share of 0.
        """
        tracks, now = self.tracks, self.now[:, None]
        wanted = self.current[:, None] + np.arange(count)
        pieces = np.minimum(wanted, tracks.last[self.episodes, None])
        seconds = (reach * self.unit)[:, None]
        starts, ends = (np.clip(t[pieces] - now, 0, seconds) for t in (tracks.starts, tracks.ends))
        return tracks.labels[pieces], (ends - starts) / seconds * (wanted == pieces)
