"""A past in stretches, latest first, and the shorter pasts that reach back to each.

Taking one action out of the middle would open a gap and join two actions that never met. So a
shorter past loses only its beginning.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nextact.timeline import Past, Segments, Stream


class Stretch(NamedTuple):
    """From `start` to `end` on the episode's clock, with so many `actions` (0 for features)."""

    start: float
    end: float
    actions: int


def action_stretches(past: Past, depth: int) -> list[Stretch]:
    """One for each of the latest `depth` actions, and one for all that came before."""
    assert past.segments is not None
    starts = past.segments.starts[::-1]
    edges = [past.now, *starts[: depth + 1].tolist()]
    stretches = [Stretch(start, end, 1) for start, end in zip(edges[1:], edges, strict=False)]
    if len(starts) > depth:
        stretches[-1] = Stretch(float(starts[-1]), edges[-2], len(starts) - depth)
    return stretches


def time_stretches(past: Past, first: float, depth: int) -> list[Stretch]:
    """At most `depth` windows, back by `first` seconds, twice that and so on; then the rest."""
    edges = [past.now]
    while len(edges) <= depth and (edge := past.now - first * 2 ** (len(edges) - 1)) > 0:
        edges.append(edge)
    return [Stretch(start, end, 0) for start, end in zip([*edges[1:], 0.0], edges, strict=True)]


def latest_actions(past: Past, count: int) -> Past:
    """Only the latest `count` actions, the first of which starts when the real first did."""
    assert past.segments is not None
    kept = past.segments[len(past.segments) - count :]
    cut = float(kept.starts[0] - past.segments.starts[0]) if count else past.now
    segments = Segments.from_columns(kept.actions, kept.starts - cut, kept.ends - cut)
    streams = {name: _rows_after(stream, cut, cut) for name, stream in past.streams.items()}
    return past.replace(now=past.now - cut, segments=segments, streams=streams)


def latest_rows(past: Past, since: Mapping[str, float]) -> Past:
    """Each stream's rows after its time in `since`.

    The clock stays, or a stream of noise would be credited with telling how much time has passed.
    """
    streams = {name: _rows_after(past.streams[name], time) for name, time in since.items()}
    return past.replace(segments=None, streams=streams)


def _rows_after(stream: Stream, time: float, zero: float = 0.0) -> Stream:
    rows = stream[int(np.searchsorted(stream.times, time, side="right")) :]
    return rows.replace(times=rows.times - zero)
