"""Pasts whose future is not in memory.

A `Past` is a cheap view of its episode, so code that reaches behind the view, or reads a later
cut in the same batch, would find the future. Models that nextact does not list get copies.
"""

from collections import defaultdict

import numpy as np

from nextact.timeline import Past, Segments, Stream
from nextact.utils.arrays import Array


class Sealer:
    """Copies the cuts of one episode, given in order of time, each feature row only once."""

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Stream, Array, Array]] = {}
        self._others: dict[str, Sealer] = defaultdict(Sealer)

    def seal(self, past: Past) -> Past:
        segments = past.segments
        if segments is not None:
            columns = segments.actions.copy(), segments.starts.copy(), segments.ends
            segments = Segments.from_columns(*columns)
        others = {name: self._others[name].seal(other) for name, other in past.others.items()}
        streams = {name: self._copy(name, stream) for name, stream in past.streams.items()}
        return past.replace(segments=segments, streams=streams, others=others)

    def _copy(self, name: str, stream: Stream) -> Stream:
        source, times, values = self._copies.get(name, (None, np.empty(0), np.empty(0)))
        if source is not None and stream.extends(source) and len(stream) <= len(times):
            first = len(source)
        else:
            # The room to grow depends on the past alone, so it does not tell the episode's length.
            first, room = 0, 2 * len(stream) + 1
            times, values = np.zeros(room), np.zeros((room, stream.width), stream.values.dtype)
        last = len(stream)
        times[first:last], values[first:last] = stream.times[first:], stream.values[first:]
        self._copies[name] = stream, times, values
        mask = None if stream.mask is None else stream.mask.copy()
        return stream.replace(times=times[:last], values=values[:last], mask=mask)
