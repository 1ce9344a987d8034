"""Feeding a tracker from a source: its cycles and clock, and taking back what proves wrong."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.live.local_time import LocalTime
from nextact.live.observed import Observed, TimedRow
from nextact.live.problems import Patience
from nextact.live.tick import Tick
from nextact.models import Model
from nextact.models.tracker import Tracker
from nextact.readers.cycles import LEAP, SLACK, Change, Cycle
from nextact.readers.events import UNIX_TIME, LiveEvent, about
from nextact.readers.given import given_context, given_subject, unfamiliar, warn_of
from nextact.readers.recorded_format import packed
from nextact.timeline import Past, Segment, Segments
from nextact.timeline.context import ContextValue
from nextact.timeline.zones import named_zone

# A subject sees so many others: those who were heard from last.
MOST_SEEN = 50


class Feed:
    """The half of a `Session` that takes input. The arguments are as for that.

    Attributes:
        company: The subjects of its recording by name, from the longest silent on.
        local_time: Gives the date of a time on the source's clock.
        cycle_goal: The goal that was given for the cycle under way, if one was.
        listener: If set, each tick calls it with the session, what is new in that, and the tick.
    """

    def __init__(
        self,
        model: Model,
        *,
        last_action: str | None,
        subject: str | None,
        context: Mapping[str, ContextValue | None] | None,
        timezone: str | None,
    ) -> None:
        self.model, self.schema = model, model.schema
        self.last_action = self.schema.actions.known(last_action) if last_action else None
        self.context = given_context(self.schema, context or {})
        self.timezone = timezone and named_zone(timezone).key
        self._patience = Patience(self.schema, model.untimed)
        # Shared with the sessions that `another` makes.
        self._warned_of: set[str] = set()
        self._usable: set[str | None] = set()  # The streams that the model reads; None for actions.
        self.listener: Callable[[Any, Sequence[Observed], Tick], None] | None = None
        self._start(subject)
        self._warn(unfamiliar(self.schema, self.subject, self.context))

    def _start(self, subject: str | None) -> None:
        self.subject = None if subject is None else given_subject(self.schema, subject)
        self.tracker = self.model.track()
        self.tracker.start(subject=self.subject, context=self.context)
        self.cycle, self.now = Cycle(), 0.0
        self.company: Mapping[str, Feed] = {}
        self.local_time = LocalTime(self.schema, self.timezone)
        self._rows: dict[str, ArrayLike] = {}
        self._masks: dict[str, ArrayLike] = {}  # Of those latest rows that lack some values.
        self._last_input = 0.0
        self._before_doubt: dict[str, Any] = {}
        self._has_input = self._jumped = False
        self.cycle_goal: str | None = None
        self._observed: list[Observed] = []

    @property
    def has_rows(self) -> bool:
        """Whether it has taken any row."""
        return bool(self._rows)

    def another(self, subject: str | None = None) -> Self:
        """A session with the same settings, perhaps for another `subject`, with nothing in it."""
        session = copy(self)
        session._start(self.subject if subject is None else subject)
        return session

    def see(
        self,
        row: ArrayLike,
        time: float,
        *,
        stream: str | None = None,
        seen: float | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        """Take a row of features.

        Args:
            row: One number for each column of the stream.
            time: When the row became available.
            stream: The name of its stream, if the model has several.
            seen: When its frame was taken, if before `time`. A tick's `age` counts from this.
            mask: False for each value that was not observed. A row with none is no fresh input.
        """
        seen = seen if mask is None or np.any(mask) else self._last_input
        self._see(row, Change("row", time, self.stream_of(row, time, stream)), seen, mask)

    def begin(self, action: str, time: float, *, overlap: bool = False) -> None:
        """Take the start of an action.

        Args:
            action: Its name.
            time: When it starts.
            overlap: Let other running actions go on. Otherwise they end at `time`.
        """
        self.check_reads_actions()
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

    def set_context(self, values: Mapping[str, ContextValue | None], time: float) -> None:
        """Take new `values` of the model's columns, known from `time` until the cycle ends."""
        context = given_context(self.schema, values)
        self.tracker.observe_context(context, self._in_cycle(time))
        for name, value in context.items():
            self._note("context", self._in_cycle(time), name, value)
        self._warn(unfamiliar(self.schema, None, context))

    def set_goal(self, goal: str) -> None:
        """Take the `goal` of the cycle under way. A model with no goals makes no use of it."""
        goal = self.schema.goals.known(goal, "goal") if self.schema.goals else goal
        if goal != self.cycle_goal:
            self.cycle_goal = goal
            self._note("goal", self._in_cycle(self.cycle.clock), goal)

    def set_subject(self, subject: str) -> None:
        """Take the name of the `subject` who acts from now on."""
        self.subject = self.tracker.subject = given_subject(self.schema, subject)

    def take(
        self, event: LiveEvent, now: float, rows: Sequence[TimedRow] | None = None
    ) -> Iterator[float]:
        """Take an `event` as this is iterated. One that cannot be used is refused at the call.

        Args:
            event: What `nextact.readers.events.parse_event` made of a line.
            now: The source's clock, as far as it is known. An event with no time happens then.
            rows: For a frame, those that it completes, in place of the event's `row`. They are
                not read until this is iterated.

        Returns:
            Each time that the event is about to reach, so that the caller may tick up to it.
        """
        event = copy(event)
        if event.action is not None:
            with about("action"):
                self.check_reads_actions()
            event.action = self.schema.actions.spelling(event.action)
        if event.row is not None and rows is None:
            is_named = event.stream in self.schema.streams or len(self.schema.streams) < 2 - bool(
                event.stream
            )
            with about("row" if is_named else "stream"):
                event.stream = self.stream_of(
                    event.row, max(event.times(), default=now), event.stream
                )
        context, event.context = event.context, {}
        for column, value in context.items():
            with about(column):
                event.context |= given_context(self.schema, {column: value})
        with about(event.time_key):
            changes = self.cycle.changes(event, now, self.last_action)
        return self._taking(event, now, changes, rows)

    def check_reads_actions(self) -> None:
        """Raise an `InputError` if the model cannot take actions."""
        if None not in self._usable and not self._reads(Past(now=0.0, segments=())):
            raise InputError("This model forecasts from features alone. Give it rows or video.")
        self._usable.add(None)

    def stream_of(self, row: ArrayLike, time: float, stream: str | None) -> str:
        """The name of the `stream` of a `row` at `time`. A spare tracker tries the row first."""
        spare = Tracker(self.model)
        spare.observe(row, time, stream=stream)
        name = next(iter(self.schema.streams)) if stream is None else stream
        if name not in self._usable and not self._reads(
            Past(now=time, segments=None, streams={name: spare.past().streams[name]})
        ):
            raise InputError(f"This model makes no use of the stream {name!r}. Leave its rows out.")
        self._usable.add(name)
        return name

    def _past(self, now: float) -> Past:
        """All that is known so many seconds into the cycle."""
        past, zero = self.tracker.past(now), self.cycle.zero
        clock = self.local_time.at(zero + now)
        latest = islice((s for s in reversed([*self.company.values()]) if s is not self), MOST_SEEN)
        others = {str(s.subject): s._seen_from(zero, now).replace(clock=clock) for s in latest}
        return past.replace(clock=clock, others=others) if clock or others else past

    def _seen_from(self, zero: float, now: float) -> Past:
        """Its actions and context up to `now`, on another subject's clock that starts at `zero`."""
        past, lag = self.tracker.past(), zero - self.cycle.zero
        return Past(
            now=now,
            segments=None if past.segments is None else past.segments.shifted(lag),
            context={name: series.shifted(lag) for name, series in past.context_history.items()},
            subject=self.subject,
        )

    def _warn(self, messages: Mapping[str, str]) -> None:
        """Warn once of each topic, however many values a source sends that training lacked."""
        new = {topic: text for topic, text in messages.items() if topic not in self._warned_of}
        self._warned_of.update(new)
        warn_of(new.values())

    def _taking(
        self, event: LiveEvent, now: float, changes: list[Change], rows: Sequence[TimedRow] | None
    ) -> Iterator[float]:
        first = min(event.times(), default=now)
        since, jumped = max(self.now, now), False
        # A value is known from the start that its line reports, or else from the line's time.
        begun = (change.time for change in changes if change.kind == "begin")
        known_from = next(begun, max(event.times(), default=now))
        self.local_time.take(event, now)
        self._warn(unfamiliar(self.schema, self.subject, {}))
        for change in changes:
            if change.kind in ("begin", "end", "row", "clock"):
                yield change.time
            elif change.kind == "cycle":
                self.now = since
            # Any time may pass before a cycle's first action.
            since = max(since, first) if self.cycle.is_empty else since
            leaps = change.kind in ("begin", "end") and change.time - since > self._patience.longest
            jumped |= leaps or change.kind == "undo"
            if change.kind == "doubt":
                self._before_doubt = self._state(with_rows=event.row is not None)
            if change.kind == "row":
                for row in [TimedRow(event.row or (), change.time)] if rows is None else rows:
                    self._see(row.values, change._replace(time=row.time), row.seen)
                self.cycle.apply(change)
            else:
                self._apply(change)
        if event.context:
            self.set_context(event.context, self.cycle.zero if self.cycle.is_empty else known_from)
        self._has_input, self._jumped = True, jumped
        if event.action is not None:  # A state that is sent again changes nothing, but is news.
            self._last_input = max(self._last_input, max(event.times(), default=now))

    def _see(
        self,
        row: ArrayLike,
        change: Change,
        seen: float | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        self._observe_row(change.name, row, self._in_cycle(change.time), mask)
        self.cycle.apply(change)
        self._advance(change.time, seen)

    def _observe_row(
        self, stream: str, row: ArrayLike, time: float, mask: ArrayLike | None
    ) -> None:
        self.tracker.observe(row, time, stream=stream, mask=mask)
        self._rows[stream] = row
        self._masks.pop(stream, None)
        if mask is not None and not np.all(mask):
            self._masks[stream] = mask
        if self.listener:
            self._observed.append(
                Observed("row", self.cycle.zero, time, stream, row=packed(row, mask))
            )

    def _note(
        self, kind: Any, time: float, name: str = "", value: ContextValue | None = None
    ) -> None:
        if self.listener:
            self._observed.append(Observed(kind, self.cycle.zero, float(time), name, value))

    def _apply(self, change: Change) -> None:
        kind, time, action = change
        if kind in ("begin", "end"):
            start = self._in_cycle(time if kind == "begin" else self.cycle.running[action])
            self.tracker.observe(
                Segment(action, start, self._in_cycle(time) if kind == "end" else None)
            )
            self._note(kind, self._in_cycle(time), action, float(start))
            self._advance(time)
        elif kind == "cycle":
            self._note("finish" if self._ends_well() else "abandon", self._cycle_end(time))
            self._forget()
        elif kind in ("doubt", "trust", "undo"):
            self._note(kind, self._in_cycle(time))
            if kind == "undo":
                vars(self).update(self._before_doubt)
                self.tracker.subject = self.subject
            if kind != "doubt":
                self._before_doubt = {}
        if kind in ("cycle", "zero", "undo") or (kind == "clock" and self._sets_clock(time)):
            self.now, self._last_input = time, min(self._last_input, time)
        if kind == "zero":
            self._last_input = time
        self.cycle.apply(change)

    def _cycle_end(self, time: float) -> float:
        """The seconds that the cycle has lasted, if the next begins at `time`."""
        clock = self.cycle.clock
        if time < clock or (time >= UNIX_TIME) != (self.cycle.zero >= UNIX_TIME):
            # Times start afresh, so only the running clock can say. In a replay it has not run.
            time = self.now if self.now > clock + SLACK else clock
        return self._in_cycle(time)

    def _ends_well(self) -> bool:
        """Whether a cycle that ended now would be whole."""
        return True

    def _sets_clock(self, time: float) -> bool:
        """A report that is a little late leaves the clock where heartbeats have taken it."""
        return not self.now - LEAP <= time < self.now

    def _state(self, *, with_rows: bool) -> dict[str, Any]:
        """Copies of what an event can change."""
        if with_rows:
            shared = self.tracker.model, self.schema
            tracker = deepcopy(self.tracker, {id(part): part for part in shared})
        else:  # An action only adds to, or drops from, the tracker's lists.
            parts = vars(tracker := copy(self.tracker))
            parts |= {name: copy(part) for name, part in parts.items() if isinstance(part, list)}
        return {"tracker": tracker} | {
            name: copy(getattr(self, name)) for name in ("_rows", "_masks", "cycle_goal")
        }

    def _forget(self) -> None:
        self.tracker.start(subject=self.subject, context=self.context)
        self._before_doubt, self._jumped, self.cycle_goal = {}, False, None
        for stream, row in self._rows.items():
            self._observe_row(stream, row, 0.0, self._masks.get(stream))

    def _reads(self, past: Past) -> bool:
        try:
            self.model.check(past)
        except InputError:
            return False
        return True

    def _in_cycle(self, time: float) -> float:
        # A report from just before the cycle began counts as its first moment.
        return max(time - self.cycle.zero, 0.0) if time >= 0 else time

    def _advance(self, time: float, seen: float | None = None) -> None:
        self.now, self._has_input = max(self.now, time), True
        self._last_input = max(self._last_input, time if seen is None else seen)
