"""Noticing steps in rows of features."""

from nextact.explain.surprise import Surprise, surprise_of
from nextact.forecasts import Forecast, Probabilities

# A step in rows has begun at this probability. It is well above a half, so that doubt between two
# actions is not taken for a run of steps.
RECOGNISED = 0.8


class StepDetector:
    """Notices, from forecasts alone, that a step has begun.

    It compares each newly recognised action with the surest forecast of the step before. A later
    forecast of that step would already lean towards what was coming into view.
    """

    def __init__(self) -> None:
        self._action: str | None = None
        self._surest: Forecast | None = None
        self._highest = 0.0

    def update(self, forecast: Forecast, current: Probabilities) -> Surprise | None:
        """Take one tick's forecast and its `at(0)`. If a step begins, say how surprising it is."""
        action, probability = current.top(1)[0]
        if current.idle + current.over >= RECOGNISED:
            self._action, self._surest = None, self._surest or forecast
        if probability < RECOGNISED:
            return None
        before = None
        if action != self._action:
            before, self._action, self._highest = self._surest, action, 0.0
        if probability >= self._highest:
            self._surest, self._highest = forecast, probability
        return surprise_of(before, action) if before else None
