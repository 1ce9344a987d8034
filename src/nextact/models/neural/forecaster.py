"""A neural model that forecasts, a batch of pasts at a time."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from nextact.forecasts import Forecast
from nextact.models.base import Forecaster, ForecastRequest
from nextact.models.neural.base import Neural
from nextact.timeline import Past


class NeuralForecaster(Neural, Forecaster):
    """A method gives `forecast_batch`, besides its network and losses."""

    @abstractmethod
    def forecast_batch(
        self, pasts: Sequence[Past], ends_at: Sequence[float | None]
    ) -> list[Forecast]:
        """The forecasts for up to `batch_size` pasts, which have been checked."""

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        return next(self.iter_forecasts([ForecastRequest(past, goal, ends_at)]))

    def iter_forecasts(self, requests: Iterable[ForecastRequest]) -> Iterator[Forecast]:
        waiting = iter(requests)
        while batch := list(islice(waiting, self.batch_size)):
            for request in batch:
                self.check(*request)
            pasts, _, ends_at = zip(*batch, strict=True)
            yield from self.forecast_batch(pasts, ends_at)
