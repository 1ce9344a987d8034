"""Putting queries to a fitted model, which sees only the declared inputs and never the future.

A `Past` is a cheap view of its episode, so code that reaches behind the view, or reads a later cut
in its batch, would find the future. The listed models are tested not to. Any other is behind a
leak guard: it gets one query at a time, and a copy of each past.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from nextact.errors import InputError, UnanswerableError
from nextact.evaluation.folds import Fold
from nextact.forecasts import Forecast
from nextact.models import Model
from nextact.models.base import ForecastRequest, Plan
from nextact.models.registry import listed_name
from nextact.tasks import Classes, Planning, Protocol, Query
from nextact.timeline import Dataset, Episode, Past, Segments, Stream
from nextact.utils.arrays import Array

PLANS_AT_ONCE = 128


def predict(
    model: Model,
    protocol: Protocol,
    fold: Fold,
    queries: Sequence[Query],
    inputs: str,
    classes: Classes,
) -> Iterator[Any]:
    """A prediction for each query of a fold, made from `inputs` alone as it is needed."""
    if isinstance(protocol, Planning):
        plans = _plans(model, protocol, fold.test, queries, inputs)
        return map(protocol.ask, plans, queries, repeat(classes))
    if inputs == "inferred":
        return forecast_answers(model, protocol, partial(_recognised, fold), queries, classes)
    test = with_only(fold.test, inputs)
    return forecast_answers(model, protocol, lambda query: test[query.episode], queries, classes)


def forecast_answers(
    model: Model,
    protocol: Protocol,
    episode_of: Callable[[Query], Episode],
    queries: Sequence[Query],
    classes: Classes,
) -> Iterator[Any]:
    """A forecaster's prediction for each query. An episode's queries come in order of time."""
    if model.needs_length and any(query.asks.get("ends_at") is None for query in queries):
        raise UnanswerableError("It needs the episode's length, which is not given here.")
    requests = (
        ForecastRequest(protocol.past(episode_of(query), query), ends_at=query.asks.get("ends_at"))
        for query in queries
    )
    forecasts = model.iter_forecasts(requests) if _is_listed(model) else _guarded(model, requests)
    # A forecast holds its futures. Unlike a loop, `map` lets go of each once it is asked.
    return map(protocol.ask, forecasts, queries, repeat(classes))


def with_only(data: Dataset, inputs: str) -> Dataset:
    """`data` without what `inputs` does not declare. Its subjects see each other likewise."""
    if inputs == "features":
        return data.with_episodes(episode.replace(segments=None) for episode in data.values())
    if inputs != "labels+features" and any(episode.streams for episode in data.values()):
        return data.with_episodes(episode.replace(streams=None) for episode in data.values())
    return data


class Sealer:
    """The leak guard: copies pasts, so that nothing later than each is in the memory behind it.

    Given the cuts of one episode in order of time, it copies each feature row only once.
    """

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Stream, Array, Array]] = {}
        self._others: dict[str, Sealer] = defaultdict(Sealer)

    def seal(self, past: Past) -> Past:
        """A copy of `past`, and of the others in it. Its context holds only the latest values."""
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


def _is_listed(model: Model) -> bool:
    return listed_name(type(model)) is not None


def _guarded(model: Model, requests: Iterator[ForecastRequest]) -> Iterator[Forecast]:
    guard = Sealer()
    for past, _, ends_at in requests:
        yield model.forecast_many([guard.seal(past)], ends_at=[ends_at])[0]


def _recognised(fold: Fold, query: Query) -> Episode:
    """The query's episode with a recogniser's labels alone. Others' true labels are hidden."""
    if fold.recognised is None:
        raise InputError("No recognised labels are known here. Forecast from labels or features.")
    episode = fold.recognised(query)
    others = {
        subject: other.replace(streams=None)
        for subject, other in episode.participants.items()
        if other.label_accuracy < 1
    }
    return episode.replace(streams=None, participants=others)


def _plans(
    model: Model, protocol: Planning, test: Dataset, queries: Sequence[Query], inputs: str
) -> Iterator[list[Plan]]:
    """An end that the model never saw leaves it no plan, which is a miss."""
    actions, goals = model.schema.actions, model.schema.goals
    size = PLANS_AT_ONCE if _is_listed(model) else 1
    for batch in (queries[start : start + size] for start in range(0, len(queries), size)):
        asked = {}
        for query in batch:
            first, last = ends = [
                {name: end[name] for name in end if name in actions}
                if isinstance(end, Mapping)
                else end
                for end in protocol.ends(test[query.episode], query, inputs)
            ]
            if all(end in actions if isinstance(end, str) else end != {} for end in ends):
                asked[query] = first, last
        told = [goal if (goal := query.asks.get("goal")) in goals else None for query in asked]
        plans = model.plan_many(
            list(asked.values()), protocol.steps, goals=told, k=protocol.plans_asked
        )
        planned = dict(zip(asked, plans, strict=True))
        yield from (planned.get(query, []) for query in batch)
