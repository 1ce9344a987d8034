"""Putting queries to a fitted model, which is shown only what a run declares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from nextact.errors import InputError, UnanswerableError
from nextact.evaluation.folds import Fold
from nextact.evaluation.sealing import Sealer
from nextact.models import Forecaster, Model, Planner
from nextact.models.registry import listed_name
from nextact.tasks import Classes, Planning, Protocol, Query
from nextact.timeline import Episode

BATCH = 128


def answers(
    model: Model,
    protocol: Protocol,
    fold: Fold,
    queries: Sequence[Query],
    inputs: str,
    classes: Classes,
) -> Iterator[Any]:
    """A prediction for each query of a fold."""
    if isinstance(protocol, Planning) and isinstance(model, Planner):
        batches = _batches(model, queries)
        return (plans for b in batches for plans in _plans(model, protocol, fold, b, inputs))
    if isinstance(protocol, Planning) or not isinstance(model, Forecaster):
        raise UnanswerableError("It is not that kind of model.")
    if inputs != "inferred":
        tested = cache(lambda name: shown(fold.test[name], inputs))
        return forecast_answers(model, protocol, lambda q: tested(q.episode), queries, classes)
    if (recognised := fold.recognised) is None:
        raise InputError("No recognised labels are known here. Forecast from labels or features.")
    return forecast_answers(
        model, protocol, lambda q: shown(recognised(q), inputs), queries, classes
    )


def forecast_answers(
    model: Forecaster,
    protocol: Protocol,
    episode_of: Callable[[Query], Episode],
    queries: Sequence[Query],
    classes: Classes,
) -> Iterator[Any]:
    """A forecaster's prediction for each query. An episode's queries come in order of time."""
    sealer = None if _is_listed(model) else Sealer()
    for batch in _batches(model, queries):
        pasts = [protocol.past(episode_of(query), query) for query in batch]
        if sealer:
            pasts = [sealer.seal(past) for past in pasts]
        ends_at = [query.asks.get("ends_at") for query in batch]
        if model.needs_length and None in ends_at:
            raise UnanswerableError("It needs the episode's length, which is not given here.")
        forecasts = model.forecast_many(pasts, ends_at=ends_at)
        # A forecast holds its samples, so each is let go once it is asked.
        forecasts.reverse()
        yield from (protocol.ask(forecasts.pop(), query, classes) for query in batch)


def shown(episode: Episode, inputs: str) -> Episode:
    """Without whatever the run does not declare."""
    if inputs == "features":
        return episode.replace(segments=None)
    return episode.replace(streams=None) if episode.streams and "+" not in inputs else episode


def _is_listed(model: Model) -> bool:
    """A model that nextact lists is tested not to read the future."""
    return listed_name(type(model)) is not None


def _batches(model: Model, queries: Sequence[Query]) -> Iterator[Sequence[Query]]:
    """One query at a time, unless the model is listed: a later one would show it the answer."""
    size = BATCH if _is_listed(model) else 1
    return (queries[first : first + size] for first in range(0, len(queries), size))


def _plans(
    model: Planner, protocol: Planning, fold: Fold, queries: Sequence[Query], inputs: str
) -> Iterator[Any]:
    """An end that the model never saw leaves it no plan, which is a miss."""
    actions, goals = model.schema.actions, model.schema.goals
    asked = {}
    for query in queries:
        ends = tuple(
            {name: end[name] for name in end if name in actions}
            if isinstance(end, Mapping)
            else end
            for end in protocol.ends(fold.test[query.episode], query, inputs)
        )
        if all(end in actions if isinstance(end, str) else end != {} for end in ends):
            asked[query] = ends[0], ends[1]
    told = [goal if (goal := query.asks.get("goal")) in goals else None for query in asked]
    plans = model.plan_many(
        list(asked.values()), protocol.steps, goals=told, k=protocol.plans_asked
    )
    if any(len(actions) > protocol.steps for ranked in plans for actions, _ in ranked):
        raise InputError(
            f"{model.name} gave a plan of over {protocol.steps} steps. Count both ends as steps."
        )
    planned = dict(zip(asked, plans, strict=True))
    return (planned.get(query, []) for query in queries)
