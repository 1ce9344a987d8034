"""Cutting an episode before an action, and forecasting from many cuts of it."""

from collections.abc import Iterable, Iterator

from nextact.forecasts import Forecast
from nextact.models.base import ForecastRequest, Model
from nextact.models.leak_guard import guarded_forecasts
from nextact.timeline import Episode, Past
from nextact.timeline.context import context_at

JUST_BEFORE = 1e-6


def just_before(episode: Episode, start: float) -> Past:
    """The past in which an action that starts at this time has not yet begun."""
    if start >= JUST_BEFORE:
        return episode.until(start - JUST_BEFORE)
    # There is no earlier cut, so whatever begins at zero is taken out.
    past = episode.until(0)
    return past.replace(
        segments=None if episode.segments is None else (),
        context=context_at(episode.context, -JUST_BEFORE),
        others={subject: just_before(episode.participants[subject], 0) for subject in past.others},
    )


def forecast_cuts(
    model: Model, episode: Episode, pasts: Iterable[Past], goal: str | None = None
) -> Iterator[Forecast]:
    """A forecast for each of `pasts`, which are cuts of `episode` in order of time.

    Only a model that needs the episode's length is told it.
    """
    ends_at = episode.duration if model.needs_length else None
    return guarded_forecasts(model, (ForecastRequest(past, goal, ends_at) for past in pasts))
