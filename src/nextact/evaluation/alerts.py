"""How well alerts would have done, replayed over held-out episodes as `nextact live` runs them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, tee
from typing import Any, NoReturn

import numpy as np

from nextact.errors import InputError, UnanswerableError
from nextact.evaluation.folds import Fold
from nextact.evaluation.rows import FoldScores, Row
from nextact.live.alerts import Alert
from nextact.live.alerts.defaults import occurrences_in, settle
from nextact.live.alerts.reading import read
from nextact.live.alerts.replay import Stretch, best_thresholds
from nextact.live.alerts.trigger import Thresholds
from nextact.live.problems import stale_seconds
from nextact.metrics.statistics import Pooled, Statistic
from nextact.models import Model
from nextact.models.base import ForecastRequest
from nextact.models.leak_guard import guarded_forecasts
from nextact.tasks import Classes, Protocol, Query, Task, targets
from nextact.tasks.defaults import round_number
from nextact.tasks.inputs import with_only
from nextact.timeline import Dataset, Episode, Past
from nextact.utils.arrays import Array, Floats, Ints
from nextact.utils.progress import progress

THRESHOLDS = (0.5, 0.1, 0.2, 0.3, 0.7, 0.9)
RECOMMENDED = "@recommended"
# From features there is a tick for each row, unless that makes more than so many to a lead.
TICKS_IN_A_LEAD, MOST_TICKS_IN_A_LEAD = 5, 50
MAX_TICKS = 2_000_000


@dataclass(frozen=True)
class Alerts(Protocol):
    """Replays one of several alerts over each episode. They share their ticks and forecasts.

    Attributes:
        alert: The one that is scored.
        together: All of them.
        step: The seconds between ticks. From labels there is also one whenever any is due or over.
        inputs: What they are replayed from: "labels" or "features".
    """

    alert: Alert
    together: tuple[Alert, ...]
    step: float
    inputs: str = "labels"

    form = "alert"
    needs_every_cut = True

    @classmethod
    def of(cls, alerts: Iterable[Alert], data: Dataset, inputs: str) -> list["Alerts"]:
        """A protocol for each of `alerts`, with ticks that suit them, the `data` and `inputs`."""
        together = tuple(dict.fromkeys(alert.spelt_as(data.vocabulary) for alert in alerts))
        # A state may lapse for a fifth of the time that it must last, which ticks have to resolve.
        lead = min(alert.lasting / 4 or alert.lead for alert in together)
        step = round_number(lead / TICKS_IN_A_LEAD)
        if inputs == "features":
            row = 1 / max(spec.rate for spec in data.schema.streams.values())
            step = row * math.ceil(lead / MOST_TICKS_IN_A_LEAD / row)
        if (ticks := sum(episode.duration for episode in data.values()) / step) > MAX_TICKS:
            raise InputError(
                f"A tick every {step:g} s makes {ticks:,.0f} to replay, over the limit of "
                f"{MAX_TICKS:,}. Give a longer lead or less data."
            )
        return [cls(alert, together, step, inputs) for alert in together]

    def task(self) -> Task:
        return Task("long-term", horizon=max(alert.lead for alert in self.together))

    def describe(self) -> str:
        return f"an alert for {self.alert}, by threshold; a tick every {self.step:g} s"

    def cuts(self, episode: Episode) -> Floats:
        ticks = np.append(0.0, targets.grid(self.step, episode.duration))
        if self.inputs != "labels":
            return ticks
        segments = targets.labels_of(episode)
        own = np.isin(segments.actions, [name for each in self.together for name in each.actions])
        waits = np.array([0, *(alert.lasting for alert in self.together)])
        changes = np.append(segments.starts[own, None] + waits, segments.ends[own])
        return np.union1d(ticks, changes[changes <= episode.duration])

    def build(self, episode: Episode, chosen: Ints) -> Iterable[Query]:
        return (Query.at(episode, now, None) for now in self.cuts(episode)[chosen].tolist())

    def ask(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("An alert has a memory, so it is scored on a model. Use nextact evaluate.")

    read = score = ask

    def columns(self) -> list[str]:
        if self.alert.lasting:
            return ["caught", "delay", "false_alerts"]
        measures = ("hits", "lead_time", "false_alerts")
        return ["hits", *(f"{name}@{level:g}" for name in measures for level in THRESHOLDS)]

    def notes(self) -> list[str]:
        return ["Hits come before the start. An alert earlier than the lead counts as false."]


@dataclass(eq=False)
class AlertScores(FoldScores):
    """One fold's part of an alert's row.

    Attributes:
        stretches: What the alert read in each held-out episode, by the number of its first query.
        thresholds: Those that it had.
        basis: Where they come from, in words.
    """

    stretches: Mapping[int, Stretch] = field(default_factory=dict)
    thresholds: Thresholds = Thresholds()  # noqa: RUF009
    basis: str = ""

    @property
    def delays(self) -> list[float]:
        """For each start, the seconds to its first alert: below zero for a warning, or infinite."""
        outcomes = (stretch.outcome(self.thresholds) for stretch in self.stretches.values())
        return [delay for outcome in outcomes for delay in outcome.delays]


def replay_fold(
    model: Model, protocol: Alerts, fold: Fold, queries: Sequence[Query], classes: Classes
) -> dict[Alert, AlertScores]:
    """The scores of all the alerts that are together in `protocol`, from one run of forecasts."""
    if model.needs_length:
        raise UnanswerableError("It needs the episode's length, which is not known live.")
    alerts, units = protocol.together, fold.bootstrap_units(queries)
    settled = settle(alerts, model, from_rows=protocol.inputs == "features")
    stretches: dict[Alert, dict[int, Stretch]] = {alert: {} for alert in alerts}
    for first, readings in _readings(model, protocol, fold, queries):
        episode = fold.test[queries[first].episode]
        start, stop = np.clip(fold.window(episode), 0, episode.duration).tolist()
        # What began before the stretch is no news.
        readings[..., 3][readings[..., 3] < start] = -np.inf
        for (alert, _, lapse, _), own in zip(settled, readings.swapaxes(0, 1), strict=True):
            truth = occurrences_in(episode, alert, lapse)
            stretches[alert][first] = Stretch(alert, lapse, own, truth, start, stop)
    scores = {}
    for alert, thresholds, _, basis in settled:
        tried = {"": thresholds}
        if not alert.lasting:
            tried |= {f"@{level:g}": thresholds._replace(forecast=level) for level in THRESHOLDS}
        statistics: dict[str, Statistic] = {}
        for setting, each in tried.items():
            own_thresholds = dict.fromkeys(stretches[alert].values(), each)
            statistics |= _statistics(stretches[alert], own_thresholds, setting)
        about = fold, queries, classes, statistics, units
        scores[alert] = AlertScores(
            *about, stretches=stretches[alert], thresholds=thresholds, basis=basis
        )
    return scores


def recommend(parts: Sequence[AlertScores], inputs: str) -> Thresholds:
    """The best thresholds on all `parts` of a row. Each gains the scores of the others' best.

    A single part is divided by its episodes instead.
    """
    recognition = None if inputs == "features" else Thresholds().recognition
    groups = [list(part.stretches.values()) for part in parts]
    every = [stretch for group in groups for stretch in group]
    groups = groups if len(groups) > 1 else [every[::2], every[1::2]]
    if all(groups):
        chosen: dict[Stretch, Thresholds] = {}
        for own in groups:
            others = [stretch for group in groups if group is not own for stretch in group]
            chosen |= dict.fromkeys(own, best_thresholds(others, recognition=recognition))
        for part in parts:
            part.statistics = {
                **part.statistics,
                **_statistics(part.stretches, chosen, RECOMMENDED),
            }
    return best_thresholds(every, recognition=recognition)


def parts_of(row: Row) -> list[AlertScores]:
    """The folds of a `row`, if it scores an alert."""
    return [part for part in row.folds if isinstance(part, AlertScores)]


def _readings(
    model: Model, protocol: Alerts, fold: Fold, queries: Sequence[Query]
) -> Iterator[tuple[int, Floats]]:
    """For each episode, its first query's number and the readings: (ticks, alerts, 4)."""
    test, alerts = with_only(fold.test, protocol.inputs), protocol.together
    pasts, again = tee(test[query.episode].until(query.now) for query in queries)
    forecasts = guarded_forecasts(model, map(ForecastRequest, again))
    ticks = zip(enumerate(queries), pasts, forecasts, strict=True)
    counted = progress(ticks, f"{model.name}: alerts", len(queries))
    for _, episode in groupby(counted, key=lambda tick: tick[0][1].episode):
        first, numbers = len(queries), []
        for (row, _), past, forecast in episode:
            first = min(first, row)
            if past.segments is not None or _is_fresh(past, model):
                numbers.append([read(alert, model, past, forecast).numbers for alert in alerts])
        yield first, np.reshape(numbers, (-1, len(alerts), 4))


def _is_fresh(past: Past, model: Model) -> bool:
    latest = max((rows.times[-1] for rows in past.streams.values() if len(rows)), default=-math.inf)
    return past.now - latest <= stale_seconds(model.schema)


def _statistics(
    stretches: Mapping[int, Stretch], thresholds: Mapping[Stretch, Thresholds], setting: str
) -> dict[str, Statistic]:
    """Starts may be few, so every score counts those of all folds together."""
    outcomes = {row: each.outcome(thresholds[each]) for row, each in stretches.items()}
    rows = np.array([row for row, each in outcomes.items() for _ in each.delays], dtype=np.intp)
    delays = np.array([delay for each in outcomes.values() for delay in each.delays])
    caught, every = np.isfinite(delays), np.ones(len(delays))
    before, after = caught & (delays < 0), caught & (delays >= 0)
    false = [each.false for each in outcomes.values()]
    hours = [each.hours for each in stretches.values()]
    ratios = {
        "hits": (rows, before, every),
        "late_hits": (rows, after, every),
        "caught": (rows, caught, every),
        "too_early": (rows, delays == -np.inf, every),
        "lead_time": (rows, np.where(before, -delays, 0), before),
        "delay": (rows, np.where(after, delays, 0), after),
        "false_alerts": (np.array([*outcomes]), np.array(false), np.array(hours)),
    }
    return {name + setting: Pooled(*each, _ratio, True) for name, each in ratios.items()}


def _ratio(values: Array, weights: Array) -> float:
    return float(values.sum() / weights.sum()) if weights.any() else math.nan
