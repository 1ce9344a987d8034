"""A forecast is a distribution over futures. The seven tasks are questions asked of it."""

from nextact.forecasts.answers import NextActionForecast, Probabilities, Time
from nextact.forecasts.forecast import Forecast
from nextact.forecasts.futures import Futures
from nextact.forecasts.sampled import SampledForecast
from nextact.forecasts.scored import ScoredForecast

__all__ = [
    "Forecast",
    "Futures",
    "NextActionForecast",
    "Probabilities",
    "SampledForecast",
    "ScoredForecast",
    "Time",
]
