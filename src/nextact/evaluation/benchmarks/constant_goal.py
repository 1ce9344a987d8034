"""A baseline for benchmarks on which one answer is right most of the time."""

from nextact.forecasts import Forecast, ScoredForecast
from nextact.models import Forecaster
from nextact.timeline import Past


class ConstantGoal(Forecaster):
    """Says that the goal is `answer`, whatever it is shown."""

    tasks = ("goal",)
    inputs = ("labels", "features")

    def __init__(self, answer: str) -> None:
        self.answer = answer

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        return ScoredForecast(self.schema, past.now, goal={self.answer: 1.0})
