"""A model that is fed as things happen, and what it says at each tick."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime, timedelta
from typing import Any, cast

from nextact.errors import InputError, UnanswerableError, option_name
from nextact.explain.cuts import JUST_BEFORE
from nextact.explain.surprise import Surprise, surprise_of
from nextact.forecasts import Forecast, Probabilities
from nextact.forecasts.forecast import check_count, if_answerable
from nextact.forecasts.summary import DatesSummary, Summary, iso_date
from nextact.live import problems
from nextact.live.alerts import Alert
from nextact.live.alerts.trigger import REARM_SHARE
from nextact.live.alerts.watch import Watch
from nextact.live.carry_over import carried_over
from nextact.live.feed import Feed
from nextact.live.observed import TimedRow
from nextact.live.steps import StepDetector
from nextact.live.tick import SurpriseRecord, Tick
from nextact.models import Forecaster, Model
from nextact.models.dates import with_clock
from nextact.readers.cycles import Change
from nextact.readers.events import EventId, LiveEvent
from nextact.readers.given import given_context
from nextact.timeline import Past
from nextact.timeline.clock import as_seconds, clock_after
from nextact.timeline.context import ContextValue

# A cycle's last action counts as under way from this probability on.
UNDER_WAY = 0.5


class Session(Feed):
    """Follows one person or station: it takes actions or rows as they come, and gives ticks.

    Drive it with `begin`, `end`, `see`, `set_context`, `set_goal`, `expect`, `new_cycle` and
    `tick`, or hand it to `Subjects`, `follow_events` or `follow_video`. It holds no source, thread
    or timer, so it can be pickled whenever its model can. Sessions may share a model and alerts.
    Times are seconds on the source's clock, or Unix times; the model's own clock starts again with
    each cycle.

    A model that learned from the hour reads it from the times. A date with a local offset, or with
    none, is taken as written, unless the model or `timezone` names a zone to put it in. Unix times,
    dates in UTC and, where no time is given, the wall clock are put in the model's zone. With
    seconds from the start, the hour is unknown. A model that was fitted with a named zone keeps it,
    summer time included, and one whose dates had offsets keeps the latest.

    A column's value holds until the next, or until the cycle ends. A step from features counts as
    begun once its probability reaches 0.8.

    Args:
        model: A fitted model that forecasts, and does not need the episode's length.
        alerts: The actions to warn of. A default threshold from labels takes seconds to find.
        confidence: The probability that the likeliest next action needs for a confident tick.
        stale_after: Seconds without input that make a tick stale. The default is three rows' time
            and at least a second; actions alone do not go stale unless this is given.
        last_action: Start a new cycle whenever this action has happened and ended. While it
            runs, what comes next is the first step of the next cycle, for a model that reads
            labels and samples futures, as the default does.
        goal: The goal of every cycle that is given no other, if it is known.
        top: How many actions and goals a tick lists.
        subject: Who acts, where the events do not say.
        context: Values of the model's columns, with which every cycle starts.
        timezone: Where it is, as in "Europe/Berlin", for the hour of a Unix time. The default is
            the model's zone, or this machine's if the model's dates had none.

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
        subject: str | None = None,
        context: Mapping[str, ContextValue | None] | None = None,
        timezone: str | None = None,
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
        self.confidence, self.stale_after = confidence, stale_after
        self.goal = None if goal is None else model.schema.goals.known(goal, "goal")
        self.top = check_count(top, option_name("top"))
        self._watch = Watch(model, alerts)
        self.alerts, self.has_own_alerts = self._watch.alerts, False
        super().__init__(
            model, last_action=last_action, subject=subject, context=context, timezone=timezone
        )

    def _start(self, subject: str | None) -> None:
        super()._start(subject)
        # An alert remembers that it has fired, so each session has its own.
        self._watch = self._watch.copy(with_memory=False)
        self._unfamiliar_since = math.inf
        self._detector: StepDetector | None = StepDetector()
        self._surprise: Surprise | None = None
        # What the source finds wrong with its input, such as a black picture. It keeps this true.
        self.source_problems: Sequence[str] = ()
        self._last_action_begun = self._cycle_wanted = self._has_carried = False
        self._next_goal: str | None = None
        self._next_context: dict[str, ContextValue] = {}

    @property
    def is_closing(self) -> bool:
        """Whether the cycle's last action has begun, so that what comes next is another cycle."""
        return self._last_action_begun

    @property
    def recognises(self) -> bool:
        """Whether its steps are recognised from rows, since none has been reported."""
        return self._detector is not None

    def is_of_next_cycle(self, event: LiveEvent, rows: Sequence[TimedRow] | None = None) -> bool:
        """Whether an `event` with any `rows` is one such as an order scanned during packing."""
        shows_work = (event.action, event.row, rows) != (None, None, None)
        return self.is_closing and not (shows_work or event.reset)

    def set_alerts(self, alerts: Sequence[Alert]) -> None:
        """Watch for these `alerts` in place of those so far. The same again change nothing."""
        watch, self.has_own_alerts = Watch(self.model, alerts), True
        if watch.alerts != self.alerts:
            self._watch, self.alerts = watch, watch.alerts
            self._before_doubt.pop("_watch", None)

    def expect(
        self, goal: str | None = None, context: Mapping[str, ContextValue | None] | None = None
    ) -> None:
        """Take the `goal` of the next cycle, and the values in `context` with which it starts."""
        values = given_context(self.schema, context or {})
        if goal is not None:
            self._next_goal = self.schema.goals.known(goal, "goal") if self.schema.goals else goal
        self._next_context = self._next_context | values

    def hand_on_new_cycle(self, sessions: Iterable["Session"]) -> None:
        """If a new cycle was asked of this session, ask it of these `sessions` instead."""
        if self._cycle_wanted and (others := list(sessions)):
            self._cycle_wanted = False
            for session in others:
                session.ask_for_new_cycle()

    def describe_alerts(self) -> list[str]:
        """For each alert, a sentence with its thresholds and where they come from."""
        return self._watch.describe()

    def ask_for_new_cycle(self) -> None:
        """Start a new cycle at the next tick. A signal handler or another thread may call this."""
        self._cycle_wanted = True

    def tick(
        self, time: float, clock: Callable[[], float] | None = None, *, event_id: EventId = None
    ) -> Tick:
        """The forecast, the alerts and any surprise, as plain values.

        Args:
            time: The moment to forecast from. One before the latest input or tick counts as that.
            clock: Gives the source's time. With it, the tick's `age` counts the forecast's work.
            event_id: That of the event which it answers.
        """
        self.now = max(self.now, time)
        past, forecast, current = self._forecast()
        if self._cycle_wanted or self._cycle_is_over(current):
            running = list(self.cycle.running)
            self.new_cycle(self.now)
            for action in running:
                self.begin(action, self.now, overlap=True)
            past, forecast, current = self._forecast()
        forecast = self._carried_over(forecast, past)
        summary = forecast.summary(self.top, current)
        surprise, self._surprise = self._surprise, None
        if self._detector and self._rows and current is not None and summary["next"]:
            surprise = self._detector.update(forecast, current)
        age = max((clock() if clock else self.now) - self._last_input, 0.0)
        stale = age > (self.stale_after or self._default_stale_after())
        over = None if current is None else _over(current, summary)
        checks = {
            problems.NO_INPUT: not self._has_input,
            problems.STALE: stale,
            problems.UNKNOWN_ACTION: problems.in_unknown_work(past, self.schema),
            problems.OVERDUE: self._patience.is_exceeded(past, over or 0.0),
            problems.TIME_JUMP: self._jumped,
            problems.UNFAMILIAR: self._is_unfamiliar(stale),
        }
        found = [*(problem for problem, holds in checks.items() if holds), *self.source_problems]
        tick: Tick = {
            **summary,
            "time": round(self.now, 6),
            "clock": iso_date(past.clock),
            "start_date": _start_date(summary, past.clock),
            "over": over,
            "id": event_id,
            "subject": self.subject,
            "heartbeat": False,
            "cycle": self.cycle.number,
            "age": round(age, 3),
            "stale": stale,
            "problems": found,
            "confident": _likeliest_next(summary) >= self.confidence and not found,
            "alerts": self._watch.records(self.cycle.zero, past, forecast, current, found),
            "surprise": _surprise_record(surprise) if surprise else None,
            "dropped": 0,  # Only a source can drop rows, and it fills this in.
        }
        if self.listener:
            observed, self._observed = self._observed, []
            self.listener(self, observed, tick)
        return tick

    def preview(self, time: float) -> tuple[Forecast, Summary, bool]:
        """The forecast at a `time`, its summary, and whether the work is overdue by then.

        Unlike `tick`, it changes nothing: no time passes, no alert fires and no cycle ends.
        """
        later = copy(self)
        later.now = max(self.now, time)
        past, forecast, current = later._forecast()
        forecast = later._carried_over(forecast, past)
        summary = forecast.summary(self.top, current)
        over = 0.0 if current is None else _over(current, summary)
        return forecast, summary, self._patience.is_exceeded(past, over)

    def _apply(self, change: Change) -> None:
        kind, time, action = change
        surprise = (
            if_answerable(lambda: self._surprise_of(action, time)) if kind == "begin" else None
        )
        if kind == "cycle" and not self.is_closing and (self._next_goal or self._next_context):
            # A reset before the first step. What was expected may have been corrected since.
            self.expect(self.cycle_goal, self.tracker.past().context)
        super()._apply(change)
        if kind == "begin":
            # Steps that are reported need no recognising.
            self._detector, self._surprise = None, surprise
            self._stop_expecting()
            self._last_action_begun |= action == self.last_action
        elif kind == "cycle":
            if self._next_goal is not None:
                self.set_goal(self._next_goal)
            if self._next_context:
                self.set_context(self._next_context, time)

    def _advance(self, time: float, seen: float | None = None) -> None:
        super()._advance(time, seen)
        if self.recognises:  # Any row may show the first step.
            self._stop_expecting()

    def _stop_expecting(self) -> None:
        if not self.is_closing:
            self._next_goal, self._next_context = None, {}

    def _taking(
        self, event: LiveEvent, now: float, changes: list[Change], rows: Sequence[TimedRow] | None
    ) -> Iterator[float]:
        later: dict[str, Any] = {}
        if self.is_of_next_cycle(event, rows):
            later, event.context = event.context, {}
        yield from super()._taking(event, now, changes, rows)
        if later:
            self.expect(context=later)

    def _state(self, *, with_rows: bool) -> dict[str, Any]:
        return super()._state(with_rows=with_rows) | {
            "_watch": self._watch.copy(with_memory=True),
            "_detector": copy(self._detector),
            "_last_action_begun": self._last_action_begun,
            "_has_carried": self._has_carried,
            "_next_goal": self._next_goal,
            "_next_context": self._next_context,
        }

    def _ends_well(self) -> bool:
        return self.last_action is None or self._last_action_begun

    def _forget(self) -> None:
        super()._forget()
        self._detector, self._surprise = self._detector and StepDetector(), None
        # A warning that was given of this cycle, before it began, stands.
        if not self._has_carried:
            self._watch.rearm()
        self._last_action_begun = self._cycle_wanted = self._has_carried = False

    def _forecast_from(self, past: Past) -> Forecast:
        goal = (self.cycle_goal or self.goal) if self.schema.goals else None
        return with_clock(self.tracker.forecast_from(past, goal, None), past)

    def _carried_over(self, forecast: Forecast, past: Past) -> Forecast:
        """While the last action runs, nothing more of this cycle follows, but the next one does."""
        if self._last_action_begun:
            with suppress(InputError):  # A model of features alone cannot say how a cycle opens.
                self.check_reads_actions()
                context = self.context | self._next_context
                empty = Past(now=0.0, context=context, clock=past.clock, subject=self.subject)
                goal = (self._next_goal or self.goal) if self.schema.goals else None
                opening = self.model.forecast(empty, goal=goal)
                if carried := carried_over(forecast, opening, self.model.untimed):
                    self._has_carried = True
                    return carried
        return forecast

    def _forecast(self) -> tuple[Past, Forecast, Probabilities | None]:
        past = self._past(self._in_cycle(self.now))
        uses_clock = not self.cycle.is_empty and "clock" in getattr(self.model, "context_used", ())
        if uses_clock and (doubt := self.local_time.doubt(self.now)):
            self._warn({f"the hour, {'if known' if past.clock else 'unknown'}": doubt})
        forecast = self._forecast_from(past)
        return past, forecast, if_answerable(lambda: forecast.at(0))

    def _surprise_of(self, action: str, start: float) -> Surprise | None:
        """None if the action is reported so late that the moment before it has gone."""
        latest, start = self.tracker.latest, self._in_cycle(start)
        if latest > start or (latest == start and self.tracker.past(latest).segments):
            return None
        before = self._forecast_from(self._past(max(start - JUST_BEFORE, latest)))
        return surprise_of(before, action)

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
        return problems.stale_seconds(self.schema) if self._rows else math.inf

    def _is_unfamiliar(self, stale: bool) -> bool:
        """Old rows and a bad picture are problems already, and say nothing of the scene."""
        measure = getattr(self.model, "unfamiliarity", None)
        whole = ((stream, row) for stream, row in self._rows.items() if stream not in self._masks)
        rows = whole if not (stale or self.source_problems) else ()
        if measure is None or not any(measure(stream, row) > 1 for stream, row in rows):
            self._unfamiliar_since = math.inf
            return False
        self._unfamiliar_since = min(self._unfamiliar_since, self.now)
        patience = max(problems.UNFAMILIAR_SECONDS, problems.stale_seconds(self.schema))
        return self.now - self._unfamiliar_since >= patience


def _over(current: Probabilities, summary: Summary) -> float:
    """The probability that nothing is under way and nothing will follow."""
    never = summary["starts_in"]["never"] if summary["starts_in"] else 0.0
    return round(max(current.over, (current.idle + current.over) * never), 6)


def _start_date(summary: Summary, clock: datetime | None) -> DatesSummary | None:
    if clock is None or not (wait := summary["starts_in"]):
        return None
    seconds = [wait["median"], *wait["interval"]]
    median, *interval = (None if s is None else iso_date(clock_after(clock, s)) for s in seconds)
    return {"median": median, "interval": interval}


def _likeliest_next(summary: Summary) -> float:
    """The probability of the likeliest next action, allowing for there being none."""
    never = summary["starts_in"]["never"] if summary["starts_in"] else 0.0
    return float(summary["next"][0]["probability"] * (1 - never)) if summary["next"] else 0.0


def _surprise_record(surprise: Surprise) -> SurpriseRecord:
    fields = surprise._asdict()
    rounded = {key: round(fields[key], 6) for key in ("probability", "bits", "rarity")}
    return cast(SurpriseRecord, fields | rounded | {"skipped": list(surprise.skipped)})
