"""Putting queries to a fitted model, which sees only the declared inputs and never the future."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from nextact.errors import InputError, UnanswerableError
from nextact.evaluation.folds import Fold
from nextact.models import Model
from nextact.models.base import ForecastRequest, Plan
from nextact.models.leak_guard import guarded_forecasts
from nextact.models.registry import is_listed
from nextact.tasks import Classes, Planning, Protocol, Query
from nextact.tasks.inputs import with_only
from nextact.timeline import Dataset, Episode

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
        return predict_from_forecasts(model, protocol, partial(_recognised, fold), queries, classes)
    test = with_only(fold.test, inputs)
    return predict_from_forecasts(
        model, protocol, lambda query: test[query.episode], queries, classes
    )


def predict_from_forecasts(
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
    forecasts = guarded_forecasts(model, requests)
    # A forecast holds its futures. Unlike a loop, `map` lets go of each once it is asked.
    return map(protocol.ask, forecasts, queries, repeat(classes))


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
    size = PLANS_AT_ONCE if is_listed(model) else 1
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
