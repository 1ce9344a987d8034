"""A model that is fed as things happen, and what it says at each tick."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any, Self, cast

from numpy.typing import ArrayLike

from nextact.errors import InputError, UnanswerableError, option_name
from nextact.explain.cuts import JUST_BEFORE
from nextact.explain.surprise import Surprise, surprise_of
from nextact.forecasts import Forecast, Probabilities
from nextact.forecasts.forecast import check_count, if_answerable
from nextact.forecasts.summary import Summary
from nextact.live import problems
from nextact.live.alerts import REARM_SHARE, UNDER_WAY, Alert
from nextact.live.steps import StepDetector
from nextact.live.tick import AlertRecord, SurpriseRecord, Tick
from nextact.models import Forecaster, Model
from nextact.models.tracker import Tracker
from nextact.readers.cycles import LEAP, Change, Cycle
from nextact.readers.events import LiveEvent
from nextact.timeline import Past, Segment, Segments
from nextact.timeline.clock import as_seconds

# Rows are overdue after this many of their intervals, and never sooner than after a second.
STALE_INTERVALS = 3


class Session:
    """Follows one person or station: it takes actions or rows as they come, and gives ticks.

    Drive it with `begin`, `end`, `see`, `new_cycle` and `tick`, or hand it to `Subjects`,
    `follow_events` or `follow_video`. It holds no source, thread or timer, so it can be pickled
    whenever its model can. Sessions may share a model and alerts. Times are seconds on the source's
    clock; the model's own clock starts again with each cycle.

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
        stale_after: float | timedelta | None = None,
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
        stale_after = None if stale_after is None else as_seconds(stale_after)
        if stale_after is not None and not stale_after > 0:
            raise InputError(
                f"{option_name('stale_after')} is {stale_after} s. Give a time above zero."
            )
        model.check_fitted()
        self.model, self.schema = model, model.schema
        known = self.schema.actions.known
        self.alerts = [replace(alert, action=known(alert.action)) for alert in alerts]
        self.confidence, self.stale_after = confidence, stale_after
        self.last_action = known(last_action) if last_action else None
        self.goal = None if goal is None else self.schema.goals.known(goal, "goal")
        self.top = check_count(top, option_name("top"))
        self._patience = problems.Patience(self.schema)
        self._start()

    def _start(self) -> None:
        self.tracker = self.model.track()
        # An alert remembers that it has fired, so each session has its own copies.
        self.alerts = [replace(alert) for alert in self.alerts]
        self.cycle, self.now = Cycle(), 0.0
        self._rows: dict[str, ArrayLike] = {}
        self._last_input = 0.0
        self._detector: StepDetector | None = StepDetector()
        self._surprise: Surprise | None = None
        self._before_doubt: dict[str, Any] = {}
        self._has_input = self._jumped = self._last_action_begun = self._cycle_wanted = False

    def another(self) -> Self:
        """A session with the same model and settings, in which nothing has happened."""
        session = copy(self)
        session._start()
        return session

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
        self._see(row, Change("row", time, self._stream_of(row, time, stream)), seen)

    def begin(self, action: str, time: float, *, overlap: bool = False) -> None:
        """Take the start of an action.

        Args:
            action: Its name.
            time: When it starts.
            overlap: Let other running actions go on. Otherwise they end at `time`.
        """
        self._check_reads_actions()
        action = self.schema.actions.spelling(action)
        # Refuses impossible times before anything changes.
        Segments([Segment(action, self.cycle.running.get(action, time), time)])
        for change in self.cycle.start_changes(action, time, overlap=overlap):
            self._apply(change)

    def end(self, action: str, time: float) -> None:
        """Take the end of an action.

        Args:
            action: The name of one that is running.
            time: When it ends.
        """
        action = self.schema.actions.spelling(action)
        if action not in self.cycle.running:
            raise InputError(f"{action!r} is not running, so it cannot end. Give its start too.")
        Segments([Segment(action, self.cycle.running[action], time)])
        self._apply(Change("end", time, action))

    def new_cycle(self, time: float) -> None:
        """Forget what has happened, and start the model's clock again at `time`."""
        self._apply(Change("cycle", time))
        self._apply(Change("zero", time))

    def ask_for_new_cycle(self) -> None:
        """Start a new cycle at the next tick. A signal handler or another thread may call this."""
        self._cycle_wanted = True

    def take(self, event: LiveEvent, now: float) -> Iterator[float]:
        """Take an `event` as this is iterated. One that cannot be used is refused at the call.

        Args:
            event: What `nextact.readers.events.parse_event` made of a line.
            now: The source's clock, as far as it is known. An event with no time happens then.

        Returns:
            Each time that the event is about to reach, so that the caller may tick up to it.
        """
        event = copy(event)
        if event.action is not None:
            self._check_reads_actions()
            event.action = self.schema.actions.spelling(event.action)
        if event.row is not None:
            event.stream = self._stream_of(event.row, max(event.times(), default=now), event.stream)
        return self._taking(event, now, self.cycle.changes(event, now, self.last_action))

    def tick(self, time: float, clock: Callable[[], float] | None = None) -> Tick:
        """The forecast, the alerts and any surprise, as plain values.

        Args:
            time: The moment to forecast from. One before the latest input or tick counts as that.
            clock: Gives the source's time. With it, the tick's `age` counts the forecast's work.
        """
        self.now = max(self.now, time)
        past, forecast, current = self._forecast()
        if self._cycle_wanted or self._cycle_is_over(current):
            running = list(self.cycle.running)
            self.new_cycle(self.now)
            for action in running:
                self.begin(action, self.now, overlap=True)
            past, forecast, current = self._forecast()
        summary = forecast.summary(self.top, current)
        readings = [alert.read(forecast, current) for alert in self.alerts]
        surprise, self._surprise = self._surprise, None
        if self._detector and self._rows and current is not None and summary["next"]:
            surprise = self._detector.update(forecast, current)
        age = max((clock() if clock else self.now) - self._last_input, 0.0)
        stale = age > (self.stale_after or self._default_stale_after())
        over = None if current is None else _over(current, summary)
        found = {
            problems.NO_INPUT: not self._has_input,
            problems.STALE: stale,
            problems.UNKNOWN_ACTION: problems.in_unknown_work(past, self.schema),
            problems.OVERDUE: self._patience.is_exceeded(past, over or 0.0),
            problems.TIME_JUMP: self._jumped,
        }
        # An alert that fired on a guess would be spent when the real thing comes.
        informed = self._has_input and not stale
        return {
            **summary,
            "time": round(self.now, 6),
            "over": over,
            "id": None,
            "subject": None,
            "heartbeat": False,
            "cycle": self.cycle.number,
            "age": round(age, 3),
            "stale": stale,
            "problems": [problem for problem, holds in found.items() if holds],
            "confident": _likeliest_next(summary) >= self.confidence and not any(found.values()),
            "alerts": [
                AlertRecord(
                    action=alert.action,
                    probability=round(probability, 6),
                    fired=informed and alert.update(probability, under_way),
                )
                for alert, (probability, under_way) in zip(self.alerts, readings, strict=True)
            ],
            "surprise": _surprise_record(surprise) if surprise else None,
            "dropped": 0,  # Only a source can drop rows, and it fills this in.
        }

    def _taking(self, event: LiveEvent, now: float, changes: list[Change]) -> Iterator[float]:
        first = min(event.times(), default=now)
        since, jumped = max(self.now, now), False
        for change in changes:
            if change.kind in ("begin", "end", "row", "clock"):
                yield change.time
            # Any time may pass before a cycle's first action.
            since = max(since, first) if self.cycle.is_empty else since
            leaps = change.kind in ("begin", "end") and change.time - since > self._patience.longest
            jumped |= leaps or change.kind == "undo"
            if change.kind == "doubt":
                self._before_doubt = self._state(with_rows=event.row is not None)
            if change.kind == "row":
                self._see(event.row or (), change)
            else:
                self._apply(change)
        self._has_input, self._jumped = True, jumped
        if event.action is not None:  # A state that is sent again changes nothing, but is news.
            self._last_input = max(self._last_input, max(event.times(), default=now))

    def _see(self, row: ArrayLike, change: Change, seen: float | None = None) -> None:
        self.tracker.observe(row, self._in_cycle(change.time), stream=change.name)
        self._rows[change.name] = row
        self.cycle.apply(change)
        self._advance(change.time, seen)

    def _apply(self, change: Change) -> None:
        kind, time, action = change
        if kind == "begin":
            self._detector = None  # Steps that are reported need no recognising.
            self._surprise = if_answerable(lambda: self._surprise_of(action, time))
            self.tracker.observe(Segment(action, self._in_cycle(time)))
            self._last_action_begun |= action == self.last_action
            self._advance(time)
        elif kind == "end":
            start = self.cycle.running[action]
            self.tracker.observe(Segment(action, self._in_cycle(start), self._in_cycle(time)))
            self._advance(time)
        elif kind == "cycle":
            self._forget()
        elif kind == "trust":
            self._before_doubt = {}
        elif kind == "undo" and self._before_doubt:
            vars(self).update(self._before_doubt)
        elif kind == "undo":
            self._forget()
        if kind in ("cycle", "zero", "undo") or (kind == "clock" and self._sets_clock(time)):
            self.now, self._last_input = time, min(self._last_input, time)
        if kind == "zero":
            self._last_input = time
        self.cycle.apply(change)

    def _sets_clock(self, time: float) -> bool:
        """A report that is a little late leaves the clock where heartbeats have taken it."""
        return not self.now - LEAP <= time < self.now

    def _state(self, *, with_rows: bool) -> dict[str, Any]:
        """Copies of what an event can change. For an empty cycle, `_forget` serves as well."""
        if self.cycle.is_empty:
            return {}
        shared = [self.tracker.model, self.schema]
        if not with_rows:  # An action only adds to, or drops from, the tracker's lists.
            parts = vars(self.tracker).values()
            shared += chain(*(part if isinstance(part, list) else [part] for part in parts))
        return {
            "tracker": deepcopy(self.tracker, {id(part): part for part in shared}),
            "alerts": deepcopy(self.alerts),
            **{
                name: copy(vars(self)[name])
                for name in ("_rows", "_detector", "_last_action_begun")
            },
        }

    def _forget(self) -> None:
        self.tracker.reset()
        self._detector, self._surprise = self._detector and StepDetector(), None
        self._before_doubt = {}
        self._jumped = self._last_action_begun = self._cycle_wanted = False
        for alert in self.alerts:
            alert.armed = True
        for stream, row in self._rows.items():
            self.tracker.observe(row, 0.0, stream=stream)

    def _check_reads_actions(self) -> None:
        if not self._reads(Past(now=0.0, segments=())):
            raise InputError("This model forecasts from features alone. Give it rows or video.")

    def _stream_of(self, row: ArrayLike, time: float, stream: str | None) -> str:
        """The name of a row's stream, if the model can use the row. A spare tracker tries it."""
        spare = Tracker(self.model)
        spare.observe(row, time, stream=stream)
        name = next(iter(self.schema.streams)) if stream is None else stream
        if not self._reads(
            Past(now=time, segments=None, streams={name: spare.past().streams[name]})
        ):
            raise InputError(f"This model makes no use of the stream {name!r}. Leave its rows out.")
        return name

    def _reads(self, past: Past) -> bool:
        try:
            self.model.check(past)
        except InputError:
            return False
        return True

    def _forecast(self) -> tuple[Past, Forecast, Probabilities | None]:
        past = self.tracker.past(self._in_cycle(self.now))
        forecast = self.tracker.forecast_from(past, self.goal, None)
        return past, forecast, if_answerable(lambda: forecast.at(0))

    def _surprise_of(self, action: str, start: float) -> Surprise | None:
        """None if the action is reported so late that the moment before it has gone."""
        past, start = self.tracker.past(self.tracker.latest), self._in_cycle(start)
        if past.now > start or (past.now == start and past.segments):
            return None
        before = self.tracker.forecast(max(start - JUST_BEFORE, past.now), goal=self.goal)
        return surprise_of(before, action)

    def _in_cycle(self, time: float) -> float:
        # A report from just before the cycle began counts as its first moment.
        return max(time - self.cycle.zero, 0.0) if time >= 0 else time

    def _advance(self, time: float, seen: float | None = None) -> None:
        self.now, self._has_input = max(self.now, time), True
        self._last_input = max(self._last_input, time if seen is None else seen)

    def _cycle_is_over(self, current: Probabilities | None) -> bool:
        if self.last_action is None:
            return False
        running = self.last_action in self.cycle.running
        if running or not self._rows:
            return self._last_action_begun and not running
        if current is None:
            raise UnanswerableError(
                f"This model cannot tell what is under way. Drop {option_name('last_action')}."
            )
        probability = current[self.last_action]
        self._last_action_begun |= probability >= UNDER_WAY
        return self._last_action_begun and probability < REARM_SHARE * UNDER_WAY

    def _default_stale_after(self) -> float:
        """Silence between actions is normal, so only rows go stale."""
        rates = [spec.rate for spec in self.schema.streams.values()]
        return max(STALE_INTERVALS / max(rates), 1.0) if self._rows else math.inf


def _over(current: Probabilities, summary: Summary) -> float:
    """The probability that nothing is under way and nothing will follow."""
    never = summary["starts_in"]["never"] if summary["starts_in"] else 0.0
    return round(max(current.over, (current.idle + current.over) * never), 6)


def _likeliest_next(summary: Summary) -> float:
    """The probability of the likeliest next action, allowing for there being none."""
    never = summary["starts_in"]["never"] if summary["starts_in"] else 0.0
    return float(summary["next"][0]["probability"] * (1 - never)) if summary["next"] else 0.0


def _surprise_record(surprise: Surprise) -> SurpriseRecord:
    fields = surprise._asdict()
    rounded = {key: round(fields[key], 6) for key in ("probability", "bits", "rarity")}
    return cast(SurpriseRecord, fields | rounded | {"skipped": list(surprise.skipped)})
