"""Keeping the future from a model that is not known to leave it alone.

A `Past` is a cheap view of its episode, so code that reaches behind the view, or reads a later cut
in its batch, would find the future. The listed models are tested not to. Any other gets one request
at a time, and a copy of each past. This guards against accidents: the other subjects are copied
only when they are read, so their episodes stay behind the private attributes of `past.others`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from nextact.forecasts import Forecast
from nextact.models.base import ForecastRequest, Model
from nextact.models.registry import is_listed
from nextact.timeline import Past, Segments, Stream
from nextact.utils.arrays import Array


def guarded_forecasts(model: Model, requests: Iterable[ForecastRequest]) -> Iterator[Forecast]:
    """A forecast for each request, as it is needed. An episode's requests come in order of time."""
    if is_listed(model):
        return model.iter_forecasts(requests)
    guard = LeakGuard()
    return (
        # A user's `forecast_many` need not take goals unless one is known.
        model.forecast_many(
            [guard.copy(past)], ends_at=[ends_at], **({"goals": [goal]} if goal else {})
        )[0]
        for past, goal, ends_at in requests
    )


class LeakGuard:
    """Copies pasts, so that nothing later than each is in the memory behind it.

    Given the cuts of one episode in order of time, it copies each feature row only once.
    """

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Stream, Array, Array]] = {}
        self._others: dict[str, LeakGuard] = defaultdict(LeakGuard)

    def copy(self, past: Past) -> Past:
        """A copy of `past`. Each of its others is copied when it is read."""
        segments = past.segments
        if segments is not None:
            columns = segments.actions.copy(), segments.starts.copy(), segments.ends
            segments = Segments.from_columns(*columns)
        others = past.each_other(lambda subject, other: self._others[subject].copy(other))
        streams = {name: self._copy_rows(name, stream) for name, stream in past.streams.items()}
        context = {name: series.copy() for name, series in past.context_history.items()}
        return past.replace(segments=segments, streams=streams, context=context, others=others)

    def _copy_rows(self, name: str, stream: Stream) -> Stream:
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
