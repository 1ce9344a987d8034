"""A model that is fed as things happen, and what it says at each tick."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.explain.surprise import JUST_BEFORE, Surprise, surprise_of
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count, if_answerable
from nextact.live.alerts import FADED, UNDER_WAY, Alert
from nextact.live.steps import StepWatcher
from nextact.models import Forecaster, Model
from nextact.timeline import Segment, Segments

Tick = dict[str, Any]

# Rows are overdue after this many of their intervals, and never sooner than after a second.
STALE_INTERVALS = 3


class Session:
    """Times are on the source's clock. The model's own clock starts again with each cycle.

    A forecast is confident if its likeliest next action has at least the chance `confidence`, and
    stale if its newest input is more than `stale_after` seconds old. A new cycle starts by itself
    when `last_action` has happened and ended.
    """

    def __init__(
        self,
        model: Model,
        *,
        alerts: Sequence[Alert] = (),
        confidence: float = 0.6,
        stale_after: float | None = None,
        last_action: str | None = None,
        goal: str | None = None,
        top: int = 3,
    ) -> None:
        if not isinstance(model, Forecaster):
            raise InputError(f"{model.name} plans but does not forecast, so it cannot run live.")
        if model.needs_length:
            raise InputError(
                f"{model.name} needs the episode's length, which is not known live. "
                "Fit a model that does not, such as the default."
            )
        if not 0 <= confidence <= 1:
            raise InputError(f"The confidence is {confidence}. Give a chance from 0 to 1.")
        if stale_after is not None and not stale_after > 0:
            raise InputError(
                f"Input cannot go stale after {stale_after} s. Give a time above zero."
            )
        self.tracker, self.schema = model.track(), model.schema
        for action in filter(None, [last_action, *(alert.action for alert in alerts)]):
            self.schema.actions.number(action)
        if goal is not None:
            self.schema.goals.number(goal, "goal")
        self.alerts, self.confidence, self.stale_after = alerts, confidence, stale_after
        self.last_action, self.goal, self.top = last_action, goal, check_count(top, "top")
        self.now = 0.0
        self.cycle, self.cycle_start = 1, 0.0
        self.dropped = 0
        self._running: dict[str, float] = {}
        self._rows: dict[str | None, ArrayLike] = {}
        self._seen = 0.0
        self._watcher: StepWatcher | None = StepWatcher()
        self._surprise: Surprise | None = None
        self._finishing = self._cycle_wanted = False

    def see(
        self, row: ArrayLike, time: float, *, stream: str | None = None, seen: float | None = None
    ) -> None:
        """Take a row of features. `seen` is when its frame was taken, if before `time`."""
        self.tracker.observe(row, self._in_cycle(time), stream=stream)
        self._rows[stream] = row
        self._advance(time, seen)

    def begin(self, action: str, time: float, *, overlap: bool = False) -> None:
        """An action starts. Whatever is running ends, unless the two overlap."""
        if "labels" not in self.tracker.model.inputs:
            raise InputError("This model forecasts from features alone. Give it rows or video.")
        # Refuses impossible times before anything changes.
        Segments([Segment(action, self._running.get(action, time), time)])
        self._watcher = None  # Steps that are reported need no recognising.
        self._surprise = if_answerable(lambda: self._surprise_of(action, time))
        for other, start in list(self._running.items()):
            if other == action or (start <= time and not overlap):
                self.end(other, time)
        self.tracker.observe(Segment(action, self._in_cycle(time)))
        self._running[action] = time
        self._finishing |= action == self.last_action
        self._advance(time)

    def end(self, action: str, time: float) -> None:
        """A running action ends."""
        if action not in self._running:
            raise InputError(f"{action!r} is not running, so it cannot end. Give its start too.")
        self.tracker.observe(Segment(action, *map(self._in_cycle, (self._running[action], time))))
        del self._running[action]
        self._advance(time)

    def is_running(self, action: str, since: float) -> bool:
        return self._running.get(action) == since

    def new_cycle(self, time: float) -> None:
        """Forget what has happened, and start the model's clock again at `time`."""
        self.tracker.reset()
        self.cycle, self.cycle_start, self.now = self.cycle + 1, time, time
        self._seen = min(self._seen, time)
        self._running.clear()
        self._watcher, self._surprise = self._watcher and StepWatcher(), None
        self._finishing = self._cycle_wanted = False
        for alert in self.alerts:
            alert.armed = True
        for stream, row in self._rows.items():
            self.tracker.observe(row, 0.0, stream=stream)

    def ask_for_new_cycle(self) -> None:
        """Start a new cycle at the next tick. A signal handler or another thread may call this."""
        self._cycle_wanted = True

    def tick(self, time: float, clock: Callable[[], float] | None = None) -> Tick:
        """The forecast at `time`, as plain values. With a `clock`, its age counts the work too."""
        self.now = max(self.now, time)
        forecast = self._forecast()
        if self._cycle_wanted or self._is_finished(forecast):
            running = list(self._running)
            self.new_cycle(self.now)
            for action in running:
                self.begin(action, self.now, overlap=True)
            forecast = self._forecast()
        answers: Tick = dict(forecast.summary(self.top))
        alerts = [self._check(alert, forecast) for alert in self.alerts]
        surprise, self._surprise = self._surprise, None
        if self._watcher and self._rows and answers["current"] is not None and answers["next"]:
            surprise = self._watcher.update(forecast)
        age = max((clock() if clock else self.now) - self._seen, 0.0)
        stale = age > self._patience()
        return answers | {
            "time": round(self.now, 6),
            "cycle": self.cycle,
            "age": round(age, 3),
            "stale": stale,
            "confident": _likeliest_next(answers) >= self.confidence and not stale,
            "alerts": alerts,
            "surprise": surprise and _plain(surprise),
            "dropped": self.dropped,
        }

    def _forecast(self) -> Forecast:
        return self.tracker.forecast(self._in_cycle(self.now), goal=self.goal)

    def _surprise_of(self, action: str, start: float) -> Surprise | None:
        """None if the action is reported so late that the moment before it has gone."""
        past, start = self.tracker.past(self.tracker.latest), self._in_cycle(start)
        if past.now > start or (past.now == start and past.segments):
            return None
        before = self.tracker.forecast(max(start - JUST_BEFORE, past.now), goal=self.goal)
        return surprise_of(before, action)

    def _in_cycle(self, time: float) -> float:
        # A report from just before the cycle began counts as its first moment.
        return max(time - self.cycle_start, 0.0) if time >= 0 else time

    def _advance(self, time: float, seen: float | None = None) -> None:
        self.now = max(self.now, time)
        self._seen = max(self._seen, time if seen is None else seen)

    def _is_finished(self, forecast: Forecast) -> bool:
        if self.last_action is None:
            return False
        if self.last_action in self._running or not self._rows:
            return self._finishing and self.last_action not in self._running
        chance = forecast.at(0)[self.last_action]
        self._finishing |= chance >= UNDER_WAY
        return self._finishing and chance < FADED * UNDER_WAY

    def _patience(self) -> float:
        """Silence between actions is normal, so only rows go stale unless a limit was given."""
        if self.stale_after is not None or not self._rows:
            return self.stale_after or float("inf")
        return max(STALE_INTERVALS / max(spec.rate for spec in self.schema.streams.values()), 1.0)

    @staticmethod
    def _check(alert: Alert, forecast: Forecast) -> dict[str, Any]:
        chance, under_way = alert.read(forecast)
        fired = alert.update(chance, under_way)
        return {"action": alert.action, "probability": round(chance, 6), "fired": fired}


def _likeliest_next(answers: Tick) -> float:
    """The chance of the likeliest next action, allowing for there being none."""
    never = answers["starts_in"]["never"] if answers["starts_in"] else 0.0
    return float(answers["next"][0]["probability"] * (1 - never)) if answers["next"] else 0.0


def _plain(surprise: Surprise) -> dict[str, Any]:
    fields = surprise._asdict() | {"skipped": list(surprise.skipped)}
    return {key: round(v, 6) if isinstance(v, float) else v for key, v in fields.items()}
