"""When readings make an alert fire."""

import math
from typing import NamedTuple

from nextact.live.alerts.alert import Alert
from nextact.live.alerts.reading import Reading
from nextact.timeline import Schema

FORECAST, RECOGNISED, LASTED = "forecast", "recognised", "lasted"
# A probability has faded below this share of its threshold. The margin keeps it from chattering.
REARM_SHARE = 0.5
# A warning stands for so many leads. An action that comes later is told of again.
STANDING_LEADS = 2
# Recognition may lapse for these shares of a usual action, and of the time that a state must last.
USUAL_SHARE, LASTING_SHARE = 0.5, 0.2
# A lapse is made good at this rate, so a state must be recognised two thirds of the time.
RECOVERY = 0.5


class Thresholds(NamedTuple):
    """The probabilities at which an alert fires: on a `forecast`, and on `recognition`."""

    forecast: float = 0.5
    recognition: float = 0.5


def longest_lapse(alert: Alert, schema: Schema, *, from_rows: bool) -> float:
    """The seconds for which an action may seem to have stopped, and still be the same one."""
    return LASTING_SHARE * alert.lasting or USUAL_SHARE * schema.usual_seconds * from_rows


class Trigger:
    """The memory of one alert: whether it has warned, and since when its action is under way."""

    def __init__(self, alert: Alert, thresholds: Thresholds, lapse: float) -> None:
        self.alert, self.thresholds, self._lapse = alert, thresholds, lapse
        self._time = self._onset = -math.inf
        self._warned: float | None = None
        self._since: float | None = None
        self._lapsed, self._was_on, self._told = 0.0, False, False

    def rearm(self) -> None:
        """Let it warn again."""
        self._warned = None

    def update(self, reading: Reading) -> str | None:
        """Take the next `reading`. If the alert fires, say why."""
        time, soon, under_way, onset, _, _ = reading
        elapsed, self._time = time - self._time, time
        if elapsed < 0:
            self._since = self._warned = None
        if self._since is not None:
            self._lapsed = max(self._lapsed + elapsed * (-RECOVERY if self._was_on else 1), 0)
            if self._lapsed > self._lapse:
                self._since = None
        began, self._onset = onset != self._onset and onset > -math.inf, onset
        level = self.thresholds.recognition * (1 if self._since is None else REARM_SHARE)
        self._was_on = under_way >= level
        if self._since is None and (self._was_on or began):
            self._since, self._lapsed = onset if began else time, 0.0
            standing = time - STANDING_LEADS * self.alert.lead
            self._told, self._warned = self._warned is not None and self._warned >= standing, None
        if self._since is not None and not self._told:
            if not self.alert.lasting:
                self._told = True
                return RECOGNISED
            self._told = self._was_on and time - self._since >= self.alert.lasting * (1 - 1e-9)
            return LASTED if self._told else None
        if not (self._lapse or self._was_on):
            self._since = None
        if self._since is not None or self.alert.lasting:
            return None
        if soon + under_way < REARM_SHARE * self.thresholds.forecast:
            self._warned = None
        elif self._warned is None and soon >= self.thresholds.forecast:
            self._warned = time
            return FORECAST
        return None
