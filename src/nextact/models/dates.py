"""Dates into and out of every forecaster, whose own code deals only in seconds.

`Forecaster` wraps each subclass's `forecast` and `iter_forecasts` with these. They turn `ends_at`
into seconds, and give each forecast the clock of its past.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any

from nextact.forecasts import Forecast
from nextact.timeline import Past
from nextact.timeline.clock import Moment, on_episode_clock


def end_in_seconds(past: Past, ends_at: Moment | None) -> float | None:
    """`ends_at` on the episode's clock, in seconds."""
    if ends_at is None or not isinstance(past, Past):
        return None  # The model's own check refuses what is no past.
    return on_episode_clock(ends_at, past.now, past.clock)


def with_clock(forecast: Forecast, past: Past) -> Forecast:
    """The `forecast`, once it has the clock of the `past` that it was made from."""
    if isinstance(forecast, Forecast) and isinstance(past, Past):
        forecast.clock = past.clock
    return forecast


def dated_forecast(forecast: Callable[..., Forecast]) -> Callable[..., Forecast]:
    """Wrap a class's `forecast`."""

    @wraps(forecast)
    def dated(model: object, past: Past, *arguments: Any, **known: Any) -> Forecast:
        if "ends_at" in known:
            known["ends_at"] = end_in_seconds(past, known["ends_at"])
        return with_clock(forecast(model, past, *arguments, **known), past)

    return dated


def dated_forecasts(
    iter_forecasts: Callable[..., Iterator[Forecast]],
) -> Callable[..., Iterator[Forecast]]:
    """Wrap a class's `iter_forecasts`."""

    @wraps(iter_forecasts)
    def dated(model: object, requests: Iterable[Any]) -> Iterator[Forecast]:
        unanswered: deque[Past] = deque()

        def in_seconds(request: Any) -> Any:
            unanswered.append(request.past)
            return request._replace(ends_at=end_in_seconds(request.past, request.ends_at))

        forecasts = iter_forecasts(model, map(in_seconds, requests))
        return (with_clock(forecast, unanswered.popleft()) for forecast in forecasts)

    return dated
