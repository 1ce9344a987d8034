"""A session's alerts: those that it was given, and one for each problem with its input."""

import math
from collections.abc import Collection, Sequence
from copy import copy
from typing import Self

from nextact.forecasts import Forecast, Probabilities
from nextact.live import problems
from nextact.live.alerts.alert import Alert
from nextact.live.alerts.defaults import Settled, settle
from nextact.live.alerts.reading import Reading, read
from nextact.live.alerts.trigger import FORECAST, Trigger
from nextact.live.tick import AlertRecord
from nextact.models import Model
from nextact.timeline import Past

PROBLEM = "problem"
# A problem that comes back within so many seconds is the same one.
QUIET_SECONDS = 10.0


class Watch:
    """Turns each tick's forecast and problems into the records of a `model`'s `alerts`."""

    def __init__(self, model: Model, alerts: Sequence[Alert]) -> None:
        self._model = model
        self.alerts = [alert.spelt_as(model.schema.actions) for alert in alerts]
        # By whether forecasts come from rows. Copies share it.
        self._settled: dict[bool, list[Settled]] = {}
        self._triggers: dict[bool, list[Trigger]] = {}
        self._last_seen: dict[str, float] = {}
        self._from_rows = bool(model.schema.streams) and "features" in model.inputs
        self._settle(self._from_rows)

    def copy(self, *, with_memory: bool) -> Self:
        """Another with the same alerts, and perhaps `with_memory` of what has fired."""
        other = copy(self)
        kept = self._triggers.items() if with_memory else ()
        other._triggers = {rows: list(map(copy, triggers)) for rows, triggers in kept}
        other._last_seen = dict(self._last_seen) if with_memory else {}
        return other

    def rearm(self) -> None:
        """Let every alert warn again, as in a new cycle."""
        for triggers in self._triggers.values():
            for trigger in triggers:
                trigger.rearm()

    def describe(self) -> list[str]:
        """For each alert, its thresholds and where they come from."""
        lines = []
        for alert, (forecast, recognition), _, basis in self._settle(self._from_rows):
            levels = [f"threshold {forecast:g}"] * (not alert.lasting)
            levels += [f"recognition {recognition:g}"] * self._from_rows
            lines.append(f"{alert}: {', '.join(levels)} ({basis})." if levels else f"{alert}.")
        return lines

    def records(
        self,
        zero: float,
        past: Past,
        forecast: Forecast,
        current: Probabilities | None,
        found: Collection[str],
    ) -> list[AlertRecord]:
        """The alerts at a tick with these problems `found`, in a cycle that began at `zero`."""
        if problems.NO_INPUT not in found:
            self._from_rows = past.segments is None
        if self._from_rows not in self._triggers:
            self._triggers[self._from_rows] = [s.trigger() for s in self._settle(self._from_rows)]
        # An alert that fired on a guess would be spent when the real thing comes.
        informed, records = problems.BLIND.isdisjoint(found), []
        for trigger in self._triggers[self._from_rows]:
            reading = read(trigger.alert, self._model, past, forecast, current)
            reading = reading._replace(time=zero + past.now, onset=zero + reading.onset)
            records.append(_record(trigger, reading, trigger.update(reading) if informed else None))
        alarming = [problem for problem in found if problems.is_alarming(problem)]
        return records + [self._problem_record(problem, zero + past.now) for problem in alarming]

    def _settle(self, from_rows: bool) -> list[Settled]:
        if from_rows not in self._settled:
            self._settled[from_rows] = settle(self.alerts, self._model, from_rows=from_rows)
        return self._settled[from_rows]

    def _problem_record(self, problem: str, time: float) -> AlertRecord:
        fired = abs(time - self._last_seen.get(problem, -math.inf)) > QUIET_SECONDS
        self._last_seen[problem] = time
        return AlertRecord(
            name=problem,
            action=problem,
            probability=1.0,
            threshold=1.0,
            fired=fired,
            reason=PROBLEM if fired else None,
        )


def _record(trigger: Trigger, reading: Reading, reason: str | None) -> AlertRecord:
    looks_ahead = reason == FORECAST or not (reason or trigger.alert.lasting)
    return AlertRecord(
        name=str(trigger.alert),
        action=reading.coming if looks_ahead else reading.present,
        probability=round(reading.soon if looks_ahead else reading.under_way, 6),
        threshold=trigger.thresholds.forecast if looks_ahead else trigger.thresholds.recognition,
        fired=reason is not None,
        reason=reason,
    )
