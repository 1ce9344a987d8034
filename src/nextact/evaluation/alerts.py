"""How well an alert would have warned, replayed over held-out episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.live.alerts import Alert
from nextact.metrics.statistics import Ratios, RowStatistics, Statistic, Statistics, mean_of
from nextact.tasks import Classes, Protocol, Query, Task, targets
from nextact.timeline import Episode
from nextact.utils.arrays import Bools, Floats, Ints


class NextStart(NamedTuple):
    """The truth at a tick: when the action next starts, and how often it does before the next."""

    start: float
    starts_in_tick: int
    # Whether the recording shows all of the lead, or shows that nothing more happens.
    known: bool


@dataclass(frozen=True)
class Alerts(Protocol):
    """Replays the alert of `nextact live` over each episode.

    A start is hit if the alert fired within `lead` before it. An alert is false if no start follows
    within `lead`.

    Attributes:
        action: What it warns of.
        lead: How many seconds ahead it should come.
        step: The seconds between ticks.
        thresholds: The probabilities at which it fires, each scored apart. The first is the
            headline.
    """

    action: str
    lead: float
    step: float
    thresholds: tuple[float, ...] = (0.5, 0.1, 0.2, 0.3, 0.7, 0.9)

    form = "alert"
    needs_every_cut = True

    def __post_init__(self) -> None:
        Alert(self.action, self.lead)  # Refuses an impossible lead.

    def task(self) -> Task:
        return Task("long-term", horizon=self.lead)

    def describe(self) -> str:
        return (
            f"an alert that {self.action!r} starts within {self.lead:g} s, by threshold; "
            f"a tick every {self.step:g} s"
        )

    def cuts(self, episode: Episode) -> Floats:
        return np.append(0.0, targets.grid(self.step, episode.duration))

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        segments, ticks = targets.labels_of(episode), self.cuts(episode)[chosen]
        starts = np.append(np.unique(segments.starts[segments.actions == self.action]), np.inf)
        firsts = starts.searchsorted(ticks, side="right")
        counts = starts.searchsorted(targets.round_times(ticks + self.step), side="right") - firsts
        for now, start, count in zip(ticks.tolist(), starts[firsts], counts, strict=True):
            known = episode.complete or min(start, now + self.lead) <= episode.duration
            truth = NextStart(start, count, known)
            yield Query.at(episode, now, truth)

    def ask(self, forecast: Forecast, query: Query, classes: Classes) -> tuple[float, bool]:
        if self.action not in forecast.schema.actions:
            return 0.0, False
        return Alert(self.action, self.lead).read(forecast)

    def read(self, record: Mapping[str, Any], query: Query, classes: Classes) -> Any:
        raise InputError("Alerts are scored from a model, not from a file. Use nextact evaluate.")

    def score(
        self, queries: Sequence[Query], predictions: Sequence[tuple[float, bool]], classes: Classes
    ) -> RowStatistics:
        # An alert has a memory, so ticks are only gathered here and replayed in `aggregate`.
        probabilities, under_way = zip(*predictions, strict=True)
        return {"probability": mean_of(probabilities), "under_way": mean_of(under_way)}

    def aggregate(self, scores: Statistics, queries: Sequence[Query]) -> Statistics:
        probability, under_way = scores["probability"], scores["under_way"]
        assert isinstance(probability, Ratios)
        assert isinstance(under_way, Ratios)
        ticks = list(zip(probability.values.tolist(), (under_way.values > 0).tolist(), strict=True))
        starts, counts, known = map(np.array, zip(*(query.truth for query in queries), strict=True))
        waits = starts - np.array([query.now for query in queries])
        in_time = waits <= self.lead * (1 + 1e-9)
        rows, no_classes = np.arange(len(queries)), np.zeros(len(queries), dtype=np.intp)
        aggregated: dict[str, Statistic] = {}
        for threshold in self.thresholds:
            fired = self._fired(threshold, queries, ticks)
            # A start that several alerts warn of counts once, at the earliest.
            warned = np.flatnonzero(fired & in_time)[::-1]
            first = list({(queries[row].episode, starts[row]): row for row in warned}.values())
            hit = np.isin(rows, first)
            false_per_hour = (fired & ~in_time) * 3600 / self.step
            aggregated |= {
                f"hits@{threshold:g}": Ratios(rows, hit * 1.0, counts * 1.0, no_classes),
                f"lead_time@{threshold:g}": mean_of(waits, hit),
                f"false_alerts@{threshold:g}": mean_of(false_per_hour, known),
            }
        return aggregated

    def columns(self) -> list[str]:
        measures = ("hits", "lead_time", "false_alerts")
        return [f"{name}@{threshold:g}" for name in measures for threshold in self.thresholds]

    def notes(self) -> list[str]:
        return ["An alert that comes earlier than the lead counts as false."]

    def _fired(
        self, threshold: float, queries: Sequence[Query], ticks: Sequence[tuple[float, bool]]
    ) -> Bools:
        fired = []
        for _, rows in groupby(range(len(queries)), key=lambda row: queries[row].episode):
            alert = Alert(self.action, self.lead, threshold)
            fired += [alert.update(*ticks[row]) for row in rows]
        return np.array(fired)
