"""A model that is fed as things happen, and what it says at each tick."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from numpy.typing import ArrayLike

from nextact.errors import InputError, option_name
from nextact.explain.cuts import JUST_BEFORE
from nextact.explain.surprise import Surprise, surprise_of
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count, if_answerable
from nextact.forecasts.summary import Summary
from nextact.live.alerts import REARM_SHARE, UNDER_WAY, Alert
from nextact.live.tick import AlertRecord, SurpriseRecord, Tick
from nextact.models import Forecaster, Model
from nextact.timeline import Segment, Segments

# Rows are overdue after this many of their intervals, and never sooner than after a second.
STALE_INTERVALS = 3
# A step in rows has begun at this probability. It is well above a half, so that doubt between two
# actions is not taken for a run of steps.
RECOGNISED = 0.8


class Session:
    """Follows one person or station: it takes actions or rows as they come, and gives ticks.

    Drive it with `begin`, `end`, `see`, `new_cycle` and `tick`, or hand it to `follow_events` or
    `follow_video`. It holds no source, thread or timer, so it can be pickled whenever its model
    can. Sessions may share a model and alerts. Times are seconds on the source's clock; the
    model's own clock starts again with each cycle.

    Args:
        model: A fitted model that forecasts, and does not need the episode's length.
        alerts: The actions to warn of.
        confidence: The probability that the likeliest next action needs for a confident tick.
        stale_after: Seconds without input that make a tick stale. The default is three rows' time
            and at least a second; actions alone do not go stale unless this is given.
        last_action: Start a new cycle whenever this action has happened and ended.
        goal: The goal, if it is known.
        top: How many actions and goals a tick lists.

    Raises:
        InputError: The model cannot run live, or does not know an action or goal that is named.

    Examples:
        >>> import nextact
        >>> model = nextact.fit(nextact.datasets.simulate(20), "markov")
        >>> session = Session(model, alerts=[Alert("wire switch", lead=20)])
        >>> session.begin("take metal base", 0)
        >>> session.begin("fit motor", 5)
        >>> tick = session.tick(15)
        >>> tick["next"][0]["action"], tick["alerts"][0]["fired"]
        ('wire switch', True)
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
            raise InputError(
                f"{option_name('confidence')} is {confidence}. Give a probability from 0 to 1."
            )
        if stale_after is not None and not stale_after > 0:
            raise InputError(
                f"{option_name('stale_after')} is {stale_after} s. Give a time above zero."
            )
        self.tracker, self.schema = model.track(), model.schema
        for action in filter(None, [last_action, *(alert.action for alert in alerts)]):
            self.schema.actions.number(action)
        if goal is not None:
            self.schema.goals.number(goal, "goal")
        # An alert remembers that it has fired, so each session has its own copies.
        self.alerts = [replace(alert) for alert in alerts]
        self.confidence, self.stale_after = confidence, stale_after
        self.last_action, self.goal = last_action, goal
        self.top = check_count(top, option_name("top"))
        self.cycle, self.cycle_start, self.now = 1, 0.0, 0.0
        self._running: dict[str, float] = {}
        self._rows: dict[str | None, ArrayLike] = {}
        self._last_input = 0.0
        self._detector: StepDetector | None = StepDetector()
        self._surprise: Surprise | None = None
        self._last_action_begun = self._cycle_wanted = False

    def see(
        self, row: ArrayLike, time: float, *, stream: str | None = None, seen: float | None = None
    ) -> None:
        """Take a row of features.

        Args:
            row: One number for each column of the stream.
            time: When the row became available.
            stream: The name of its stream, if the model has several.
            seen: When its frame was taken, if before `time`. A tick's `age` counts from this.
        """
        self.tracker.observe(row, self._in_cycle(time), stream=stream)
        self._rows[stream] = row
        self._advance(time, seen)

    def begin(self, action: str, time: float, *, overlap: bool = False) -> None:
        """Take the start of an action.

        Args:
            action: Its name.
            time: When it starts.
            overlap: Let other running actions go on. Otherwise they end at `time`.
        """
        if "labels" not in self.tracker.model.inputs:
            raise InputError("This model forecasts from features alone. Give it rows or video.")
        # Refuses impossible times before anything changes.
        Segments([Segment(action, self._running.get(action, time), time)])
        self._detector = None  # Steps that are reported need no recognising.
        self._surprise = if_answerable(lambda: self._surprise_of(action, time))
        for other, start in list(self._running.items()):
            if other == action or (start <= time and not overlap):
                self.end(other, time)
        self.tracker.observe(Segment(action, self._in_cycle(time)))
        self._running[action] = time
        self._last_action_begun |= action == self.last_action
        self._advance(time)

    def end(self, action: str, time: float) -> None:
        """Take the end of an action.

        Args:
            action: The name of one that is running.
            time: When it ends.
        """
        if action not in self._running:
            raise InputError(f"{action!r} is not running, so it cannot end. Give its start too.")
        self.tracker.observe(Segment(action, *map(self._in_cycle, (self._running[action], time))))
        del self._running[action]
        self._advance(time)

    def is_running(self, action: str, since: float) -> bool:
        """Whether `action` began at the time `since`, and has not ended."""
        return self._running.get(action) == since

    def new_cycle(self, time: float) -> None:
        """Forget what has happened, and start the model's clock again at `time`."""
        self.tracker.reset()
        self.cycle, self.cycle_start, self.now = self.cycle + 1, time, time
        self._last_input = min(self._last_input, time)
        self._running.clear()
        self._detector, self._surprise = self._detector and StepDetector(), None
        self._last_action_begun = self._cycle_wanted = False
        for alert in self.alerts:
            alert.armed = True
        for stream, row in self._rows.items():
            self.tracker.observe(row, 0.0, stream=stream)

    def ask_for_new_cycle(self) -> None:
        """Start a new cycle at the next tick. A signal handler or another thread may call this."""
        self._cycle_wanted = True

    def tick(self, time: float, clock: Callable[[], float] | None = None) -> Tick:
        """The forecast, the alerts and any surprise, as plain values.

        Args:
            time: The moment to forecast from. One before the latest input or tick counts as that.
            clock: Gives the source's time. With it, the tick's `age` counts the forecast's work.
        """
        self.now = max(self.now, time)
        forecast = self._forecast()
        if self._cycle_wanted or self._cycle_is_over(forecast):
            running = list(self._running)
            self.new_cycle(self.now)
            for action in running:
                self.begin(action, self.now, overlap=True)
            forecast = self._forecast()
        summary = forecast.summary(self.top)
        alerts = [_update_alert(alert, forecast) for alert in self.alerts]
        surprise, self._surprise = self._surprise, None
        if self._detector and self._rows and summary["current"] is not None and summary["next"]:
            surprise = self._detector.update(forecast)
        age = max((clock() if clock else self.now) - self._last_input, 0.0)
        stale = age > (self.stale_after or self._default_stale_after())
        return {
            **summary,
            "time": round(self.now, 6),
            "cycle": self.cycle,
            "age": round(age, 3),
            "stale": stale,
            "confident": _likeliest_next(summary) >= self.confidence and not stale,
            "alerts": alerts,
            "surprise": _surprise_record(surprise) if surprise else None,
            "dropped": 0,  # Only a source can drop rows, and it fills this in.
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
        self._last_input = max(self._last_input, time if seen is None else seen)

    def _cycle_is_over(self, forecast: Forecast) -> bool:
        if self.last_action is None:
            return False
        if self.last_action in self._running or not self._rows:
            return self._last_action_begun and self.last_action not in self._running
        probability = forecast.at(0)[self.last_action]
        self._last_action_begun |= probability >= UNDER_WAY
        return self._last_action_begun and probability < REARM_SHARE * UNDER_WAY

    def _default_stale_after(self) -> float:
        """Silence between actions is normal, so only rows go stale."""
        rates = [spec.rate for spec in self.schema.streams.values()]
        return max(STALE_INTERVALS / max(rates), 1.0) if self._rows else math.inf


class StepDetector:
    """Notices, from forecasts alone, that a step has begun.

    It compares each newly recognised action with the surest forecast of the step before. A later
    forecast of that step would already lean towards what was coming into view.
    """

    def __init__(self) -> None:
        self._action: str | None = None
        self._surest: Forecast | None = None
        self._highest = 0.0

    def update(self, forecast: Forecast) -> Surprise | None:
        """Take one tick's forecast. If a step begins on it, say how surprising that is."""
        current = forecast.at(0)
        action, probability = current.top(1)[0]
        if current.idle + current.over >= RECOGNISED:
            self._action, self._surest = None, self._surest or forecast
        if probability < RECOGNISED:
            return None
        before = None
        if action != self._action:
            before, self._action, self._highest = self._surest, action, 0.0
        if probability >= self._highest:
            self._surest, self._highest = forecast, probability
        return surprise_of(before, action) if before else None


def _update_alert(alert: Alert, forecast: Forecast) -> AlertRecord:
    probability, under_way = alert.read(forecast)
    fired = alert.update(probability, under_way)
    return {"action": alert.action, "probability": round(probability, 6), "fired": fired}


def _likeliest_next(summary: Summary) -> float:
    """The probability of the likeliest next action, allowing for there being none."""
    never = summary["starts_in"]["never"] if summary["starts_in"] else 0.0
    return float(summary["next"][0]["probability"] * (1 - never)) if summary["next"] else 0.0


def _surprise_record(surprise: Surprise) -> SurpriseRecord:
    fields = surprise._asdict()
    rounded = {key: round(fields[key], 6) for key in ("probability", "bits", "rarity")}
    return cast(SurpriseRecord, fields | rounded | {"skipped": list(surprise.skipped)})
