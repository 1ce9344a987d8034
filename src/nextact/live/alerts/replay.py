"""An alert's hits and false alerts on labelled recordings, and the thresholds that suit them."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import NamedTuple, Self

import numpy as np

from nextact.live.alerts.alert import Alert
from nextact.live.alerts.reading import Reading
from nextact.live.alerts.trigger import FORECAST, REARM_SHARE, STANDING_LEADS, Thresholds, Trigger
from nextact.utils.arrays import Floats

# The thresholds that are tried, from the quietest on.
LEVELS = (1.0, 0.99, 0.98, *(n / 20 for n in range(19, 1, -1)), 0.07, 0.05, 0.03)
# Beside a hit before the start, one at the start is worth so much, and a false alert costs so much.
LATE_WORTH, FALSE_COST = 0.7, 0.1


class Occurrences(NamedTuple):
    """When an alert is due in one episode, from `starts` to `ends`. The labels go on `until`."""

    starts: list[float]
    ends: list[float]
    until: float

    @classmethod
    def of(cls, alert: Alert, starts: Floats, ends: Floats, lapse: float, until: float) -> Self:
        """From segments of its actions, in order. Those within a `lapse` of each other are one."""
        reach = np.maximum.accumulate(ends)
        firsts = starts > np.append(-np.inf, reach)[:-1] + lapse
        starts, ends = starts[firsts] + alert.lasting, reach[np.roll(firsts, -1)]
        return cls(starts[starts <= ends].tolist(), ends[starts <= ends].tolist(), until)


class AlertOutcome(NamedTuple):
    """How an alert fared in one stretch.

    Attributes:
        delays: For each start, the seconds from it to its first alert, which are below zero for a
            warning. They are minus infinity if one came only too early, and infinity if none came.
        false: The number of false alerts.
    """

    delays: list[float]
    false: int


@dataclass(eq=False)
class Stretch:
    """What an alert read in one episode, or part of one, beside the truth.

    Attributes:
        alert: The alert.
        lapse: For how many seconds its action may seem to have stopped.
        readings: (ticks, 4): the numbers of each `Reading`, in order of time.
        truth: When the alert was due.
        start: When the stretch starts. An action that starts then or before is not counted.
        stop: When it stops.
    """

    alert: Alert
    lapse: float
    readings: Floats
    truth: Occurrences
    start: float
    stop: float
    _outcomes: dict[Thresholds, AlertOutcome] = field(default_factory=dict, init=False)

    @property
    def hours(self) -> float:
        """For how long a false alert could have been told from a true one."""
        return max(min(self.stop, self.truth.until - self._lead) - self.start, 0) / 3600

    @property
    def _lead(self) -> float:
        return self.lapse if self.alert.lasting else self.alert.lead

    def firings(self, thresholds: Thresholds) -> Iterator[tuple[float, str]]:
        """The time and the reason of each alert at these `thresholds`."""
        _, soon, under_way, onsets = self.readings.T
        forecast, recognition = (REARM_SHARE * level for level in thresholds)
        lively = (soon + under_way >= forecast) | (under_way >= recognition)
        lively |= onsets != np.append(-np.inf, onsets)[:-1]
        trigger = Trigger(self.alert, thresholds, self.lapse)
        # Of a quiet spell, only the first and the last tick can matter.
        for numbers in self.readings[lively | np.roll(lively, 1) | np.roll(lively, -1)].tolist():
            if reason := trigger.update(Reading(*numbers)):
                yield numbers[0], reason

    def outcome(self, thresholds: Thresholds) -> AlertOutcome:
        """How the alert fares at these `thresholds`."""
        if thresholds not in self._outcomes:
            self._outcomes[thresholds] = self._judge(self.firings(thresholds))
        return self._outcomes[thresholds]

    def _judge(self, firings: Iterator[tuple[float, str]]) -> AlertOutcome:
        starts, ends, until = self.truth
        lead = self._lead * (1 + 1e-9)
        delays, false = [math.inf] * len(starts), 0
        for time, reason in firings:
            following = bisect_right(starts, time)
            wait = starts[following] - time if following < len(starts) else math.inf
            since_end = time - ends[following - 1] if following else math.inf
            is_late = since_end < 0 if reason == FORECAST else since_end <= self.lapse
            if is_late or wait <= lead:
                hit = following - is_late
                delays[hit] = time - starts[hit] if math.isinf(delays[hit]) else delays[hit]
                continue
            false += time + lead <= until
            if wait <= STANDING_LEADS * lead:
                delays[following] = -math.inf
        counted = slice(bisect_right(starts, self.start), bisect_right(starts, self.stop))
        return AlertOutcome(delays[counted], false)


def best_thresholds(
    stretches: Sequence[Stretch], forecast: float | None = None, recognition: float | None = None
) -> Thresholds:
    """Within the budget, the thresholds that hit the most starts of `stretches`, and the soonest.

    The one for the `forecast` or for `recognition` may be fixed. Among equals, 0.5 is preferred.
    """
    alert, truths = stretches[0].alert, [stretch.truth for stretch in stretches]
    lengths = [end - start for t in truths for start, end in zip(t.starts, t.ends, strict=True)]
    half_life = float(np.median(lengths or [0])) + stretches[0].lapse or math.inf

    # Data that is too short to measure the budget rules nothing out by a single false alert.
    allowed = alert.budget and max(alert.budget * sum(stretch.hours for stretch in stretches), 1)

    def false(thresholds: Thresholds) -> int:
        return sum(stretch.outcome(thresholds).false for stretch in stretches)

    def merit(thresholds: Thresholds) -> tuple[float, float]:
        outcomes = [stretch.outcome(thresholds) for stretch in stretches]
        worth = sum(_worth(delay, half_life) for each in outcomes for delay in each.delays)
        worth -= FALSE_COST * false(thresholds)
        return round(worth, 6), -sum(abs(min(level, 1) - 0.5) for level in thresholds)

    def within_budget(candidates: Iterable[Thresholds]) -> list[Thresholds]:
        """Past the first that is over it, an alert is quiet only by never re-arming."""
        return list(takewhile(lambda each: false(each) <= allowed, candidates))

    levels = [recognition] if recognition else LEVELS[1:]
    alone = [Thresholds(math.inf, level) for level in levels]
    alone = within_budget(alone) or alone[:1]
    best = max(alone, key=merit)
    if forecast or alert.lasting:
        return Thresholds(forecast or Thresholds().forecast, best.recognition)
    # Recognition may take all of the budget that it has a use for, or leave some to forecasts.
    thrifty = [each for each in alone if false(each) <= false(best) / 2][-1:]
    both = [within_budget(Thresholds(n, own) for n in LEVELS) for _, own in (best, *thrifty)]
    return max(chain(*both), key=merit, default=Thresholds(1.0, best.recognition))


def _worth(delay: float, half_life: float) -> float:
    if delay == math.inf:
        return 0.0
    return 1.0 if -math.inf < delay < 0 else LATE_WORTH * 2 ** (-max(delay, 0) / half_life)
