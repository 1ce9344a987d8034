"""A forecast's main answers as plain values, ready for JSON."""

import math
from typing import Any, TypedDict

from nextact.forecasts.answers import Probabilities, Time


class RankedAction(TypedDict):
    """An action with its probability."""

    action: str
    probability: float


class RankedGoal(TypedDict):
    """A goal with its probability."""

    goal: str
    probability: float


class TimeSummary(TypedDict):
    """Seconds: the median, the 80% interval and the probability of never. None is never."""

    median: float | None
    interval: list[float | None]
    never: float


class SegmentRecord(TypedDict):
    """A forecast segment, on the episode's clock."""

    action: str
    start: float
    end: float


class Summary(TypedDict):
    """The answers that need little sampling. One that the model does not have is None.

    `idle` is the probability that nothing is under way. `ahead` has each offset's answer, for a
    model that was trained on fixed ones.
    """

    time: float
    current: list[RankedAction] | None
    idle: float | None
    next: list[RankedAction] | None
    starts_in: TimeSummary | None
    duration: TimeSummary | None
    goal: list[RankedGoal] | None
    ahead: dict[str, list[RankedAction] | None] | None


class FullSummary(Summary):
    """A `Summary` with how the episode ends, and a timeline of the next `horizon` seconds."""

    final_action: list[RankedAction] | None
    remaining: TimeSummary | None
    occurs: list[RankedAction] | None
    sequences: list[list[str]] | None
    sentences: list[str] | None
    horizon: float
    segments: list[SegmentRecord] | None
    simulated: bool


def ranked(answer: Probabilities | None, k: int, key: str = "action") -> list[Any] | None:
    """The `k` likeliest names that are possible, each under `key` with its probability."""
    if answer is None:
        return None
    return [{key: name, "probability": round(p, 6)} for name, p in answer.top(k) if p > 0]


def time_summary(time: Time | None) -> TimeSummary | None:
    """A distribution of time in three numbers."""
    if time is None:
        return None
    seconds = [time.median, *time.interval(0.8)]
    median, low, high = (round(s, 6) if math.isfinite(s) else None for s in seconds)
    return {"median": median, "interval": [low, high], "never": round(time.never, 6)}
