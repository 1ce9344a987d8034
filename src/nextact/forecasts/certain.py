"""A forecast that is one timeline, with no doubt in it."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from nextact.errors import UnanswerableError
from nextact.forecasts.futures import Futures
from nextact.forecasts.sampled import SampledForecast
from nextact.timeline import Schema, Segment
from nextact.timeline.clock import Duration
from nextact.utils.arrays import Ints

# The wait for an action that starts at once. A future counts a wait of zero as begun.
AT_ONCE = 1e-9


class CertainForecast(SampledForecast):
    """Answers every question from one timeline, which `segments` gives back as it is.

    Args:
        schema: The model's actions and goals.
        now: The present, in seconds on the episode's clock.
        timeline: Segments of known actions on that clock. An end of None never comes.
        running: The actions under way, if that is known. Any other has yet to start.
        ends_at: When the episode ends, if the model was told.
    """

    def __init__(
        self,
        schema: Schema,
        now: float,
        timeline: Sequence[Segment],
        *,
        running: Collection[str] | None = None,
        ends_at: float | None = None,
    ) -> None:
        over = math.inf if ends_at is None else ends_at - now
        cells = []
        for action, start, end in timeline:
            wait = max(start - now, 0 if running is None or action in running else AT_ONCE)
            stop = min(math.inf if end is None else end - now, over)
            if wait < over:
                cells.append((wait, max(stop, wait), schema.actions.number(action)))
        cells.sort(key=lambda cell: cell[0])
        starts, ends, actions = np.array(cells or [(math.inf, math.inf, -1)]).T[:, None]
        futures = Futures(actions.astype(int), starts, ends, np.ones(1), np.array([over]))
        super().__init__(schema, now, futures, ends_at=ends_at)

    def segments(self, horizon: Duration, *, balanced: bool = False) -> list[Segment]:
        return self.sampled_segments(horizon, 1)[0]

    def _fallback(self) -> Ints:
        # Its model must not be credited with counts that it did not use.
        return np.ones(len(self.schema.actions), int)

    def _futures_to_the_end(self, question: str) -> Futures:
        if self.ends_at is None:
            raise UnanswerableError(
                f"A timeline does not say when the episode ends, so it cannot answer {question}."
            )
        return super()._futures_to_the_end(question)
