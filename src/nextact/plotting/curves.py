"""Each action's probability over the future, as far as a forecast can give it."""

from typing import NamedTuple

import numpy as np

from nextact.forecasts import Forecast
from nextact.forecasts.forecast import if_answerable
from nextact.utils.arrays import Floats


class Curves(NamedTuple):
    """`chances` is (offsets, actions), and `meaning` says what they are the chances of."""

    offsets: Floats
    chances: Floats
    meaning: str


def curves_of(forecast: Forecast, horizon: float, points: int) -> Curves | None:
    """Up to `horizon`, or else as far as the model reaches, or at the moments that it knows."""
    return (
        if_answerable(lambda: _up_to(forecast, horizon, points))
        or if_answerable(lambda: _up_to(forecast, min(forecast.natural_horizon(), horizon), points))
        or _at_fixed_offsets(forecast)
    )


def _up_to(forecast: Forecast, horizon: float, points: int) -> Curves:
    offsets = np.linspace(0, horizon, points)
    # An event that takes no time is never under way.
    lasting = forecast.schema.seconds.any()
    answers = forecast.at_each(offsets) if lasting else map(forecast.occurs, offsets)
    chances = np.array([answer.array for answer in answers])
    return Curves(offsets, chances, "being under way" if lasting else "having come by then")


def _at_fixed_offsets(forecast: Forecast) -> Curves | None:
    if not (fixed := forecast.fixed_offsets()):
        return None
    chances = np.array([answer.array for answer in fixed.values()])
    return Curves(np.array(list(fixed)), chances, "being the action at that time")
