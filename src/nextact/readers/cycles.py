"""What an event means, given those before it. `nextact live` and `nextact.read` both go by this."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from nextact.errors import InputError
from nextact.limits import Limit
from nextact.readers.events import UNIX_TIME, LiveEvent
from nextact.timeline import Segment

# Reports come late by less than this many seconds. Past it, one of two times must be wrong.
LEAP = 30.0
# An action whose time is ahead of the running clock by less than this is beyond doubt.
SLACK = 1.0
RUNNING = Limit(100, "actions under way at once")


class Change(NamedTuple):
    """One part of what an event does.

    Attributes:
        kind: One of these.
            "begin", "end": of the action `name`.
            "row": of the stream `name`.
            "cycle": a new cycle begins.
            "zero": a cycle in which nothing has happened yet counts from `time`.
            "clock": it is now `time`, even if that is earlier than was thought.
            "doubt": what follows rests on a time that the next event may prove wrong.
            "undo": it was wrong, so all since the "doubt" is taken back.
            "trust": it stands, since another event has followed on from it.
        time: On the source's clock.
    """

    kind: Literal["begin", "end", "row", "cycle", "zero", "clock", "doubt", "undo", "trust"]
    time: float
    name: str = ""


class _MistimedError(InputError):
    """An event's time does not fit those before it."""


@dataclass
class Cycle:
    """As much of one subject's current cycle as settles what the next event means.

    `changes` says what an event does, or refuses it. The caller then gives each to `apply`.

    Attributes:
        number: Counts from 1.
        zero: When it began.
        clock: The latest time that an event gave.
        running: The start of each action under way.
        latest_start: Of any action in it.
        latest_rows: The time of each stream's latest row.
        latest_finished: The action that ended last.
        awaits_zero: A reset gave no time, so the next event that has one begins the cycle.
    """

    number: int = 1
    zero: float = 0.0
    clock: float = 0.0
    running: dict[str, float] = field(default_factory=dict)
    latest_start: float = -math.inf
    latest_rows: dict[str, float] = field(default_factory=dict)
    latest_finished: Segment | None = None
    awaits_zero: bool = False
    # How things stood before the latest event, if its time is in doubt, and the time of an event
    # that has been refused for contradicting it.
    _before: Cycle | None = None
    _objection: float = math.inf

    @property
    def is_empty(self) -> bool:
        """Whether no action has begun in it and no row has come."""
        return self.latest_start == -math.inf and not self.latest_rows

    def changes(self, event: LiveEvent, now: float, last_action: str | None = None) -> list[Change]:
        """What an `event` does, or an `InputError` if it cannot be used.

        Args:
            event: The next event of this subject.
            now: The source's clock, as far as it is known. An event with no time happens then.
            last_action: The action that closes a cycle, if one does.
        """
        time = max(event.times(), default=max(now, self.clock))
        try:
            changes = _Draft(self._copy(), event, time, now, last_action).changes()
        except _MistimedError:
            # Two events in order outvote one, even where it leapt only a little way.
            if not (self._disproves(time) or (self._before and time > self._objection)):
                if self._before and time >= self._before.latest_start:
                    self._objection = time
                raise
        else:
            # A leap that began nothing hinders no later event, so it has to be looked for.
            if event.reset or not (self._doubts_no_start() and self._disproves(time)):
                return changes
        assert self._before is not None
        redone = _Draft(self._before._copy(), event, time, self._before.clock, last_action)
        return [Change("undo", self._before.clock), *redone.changes()]

    def apply(self, change: Change) -> None:
        """Take one `change`."""
        kind, time, name = change
        if kind == "doubt":
            self._before, self._objection = replace(self._copy(), _before=None), math.inf
        elif kind == "undo":
            vars(self).update(vars(self._before))
        elif kind == "trust":
            self._before = None
        elif kind == "cycle":
            vars(self).update(vars(Cycle(self.number + 1, time, time, awaits_zero=True)))
        elif kind == "zero":
            self.zero, self.clock, self.awaits_zero = time, time, False
        elif kind == "clock":
            self.clock = time
        else:
            self.clock, self.awaits_zero = max(self.clock, time), False
            if kind == "row":
                self.latest_rows[name] = time
            elif kind == "begin":
                self.running[name], self.latest_start = time, max(self.latest_start, time)
            else:
                self.latest_finished = Segment(name, self.running.pop(name), time)

    def start_changes(self, action: str, time: float, *, overlap: bool) -> list[Change]:
        """`action` begins at `time`. That ends what has begun before, unless they `overlap`."""
        ends = [
            Change("end", time, other)
            for other, start in self.running.items()
            if other == action or (start <= time and not overlap)
        ]
        return [*ends, Change("begin", time, action)]

    def _doubts_no_start(self) -> bool:
        before = self._before
        if before is None or self.is_empty:
            return False
        return (before.latest_start, before.latest_rows) == (self.latest_start, self.latest_rows)

    def _disproves(self, time: float) -> bool:
        """Whether an event at `time` shows that the one in doubt had a wrong time."""
        before = self._before
        if before is None:
            return False
        # The first event of all has no clock to be measured by, so it takes two to outvote it.
        measured = not (before.is_empty and before.number == 1)
        return measured and max(abs(time - before.clock), LEAP) < self.clock - time

    def _copy(self) -> Cycle:
        return replace(self, running=dict(self.running), latest_rows=dict(self.latest_rows))


@dataclass
class _Draft:
    """Tries an event on a copy of a cycle, and lists the changes. `time` is its latest."""

    cycle: Cycle
    event: LiveEvent
    time: float
    now: float
    last_action: str | None
    made: list[Change] = field(default_factory=list)

    def changes(self) -> list[Change]:
        event, cycle, time = self.event, self.cycle, self.time
        first = min(event.times(), default=time)
        if event.reset or self._follows_last_action(first):
            self._make(Change("cycle", first))
        untimed = event.action is None and event.row is None and not event.times()
        if untimed and (event.reset or event.context):
            return self.made
        margin = SLACK if event.action is not None and event.row is None else LEAP
        if cycle.is_empty or time > max(self.now, cycle.clock) + margin:
            self._make(Change("doubt", cycle.clock))
        elif cycle._before and (event.times() or event.row is not None):
            self._make(Change("trust", cycle.clock))
        if (time >= UNIX_TIME) != (cycle.zero >= UNIX_TIME) and not cycle.is_empty:
            raise _MistimedError(
                f"{'It has' if time >= UNIX_TIME else 'The events before it have'} a Unix time, "
                "among seconds from the start. Keep to one clock within a cycle."
            )
        other_clock = first < cycle.zero or (first >= UNIX_TIME > cycle.zero)
        if cycle.is_empty and (cycle.awaits_zero or other_clock):
            self._make(Change("zero", first))
        if event.row is not None:
            self._not_before(cycle.latest_rows.get(event.stream or "", cycle.zero), time)
            self._make(Change("row", time, event.stream or ""))
        if event.action is not None:
            self._take_action(event.action)
        elif event.row is None:
            self._not_before(max(cycle.latest_start, cycle.zero), time)
        latest = max([cycle.latest_start, *cycle.latest_rows.values()])
        if time > cycle.clock or latest <= time < max(cycle.clock, self.now) - LEAP:
            self._make(Change("clock", time))
        return self.made

    def _take_action(self, action: str) -> None:
        cycle, start, end = self.cycle, self.event.start, self.event.end
        if start is None and end is None:
            start = self.time
        since = cycle.running.get(action)
        if start is not None:
            if (action, start, end) == cycle.latest_finished:
                return
            # A state that is sent again goes on.
            if start != since and (since is None or end is not None or start < since):
                self._begin(action, start, end)
        if end is not None:
            if action not in cycle.running:
                raise InputError(f"{action!r} is not running, so it cannot end. Give its start.")
            self._not_before(cycle.running[action], end)
            self._make(Change("end", end, action))

    def _begin(self, action: str, start: float, end: float | None) -> None:
        cycle, finished = self.cycle, self.cycle.latest_finished
        # An action that is reported once it is over may have begun before a shorter one.
        self._not_before(cycle.latest_start, start if end is None else end)
        self._not_before(cycle.running.get(action, cycle.zero), start)
        if end is None and finished and finished.action == action:
            self._not_before(finished.end or 0.0, start)
        closes = self.last_action in cycle.running
        *ends, begin = cycle.start_changes(action, start, overlap=self.event.overlap)
        for change in ends:
            self._make(change)
        if closes and not cycle.running:
            self._make(Change("cycle", start))
            self._make(Change("doubt", start))
        self._make(begin)
        RUNNING.check(len(cycle.running))

    def _follows_last_action(self, start: float) -> bool:
        """Whether times start afresh during a last action whose end was never reported."""
        cycle = self.cycle
        begins = self.event.action not in (None, self.last_action)
        early = start < (cycle.zero + cycle.latest_start) / 2
        return self.last_action in cycle.running and begins and early

    def _not_before(self, earlier: float, time: float) -> None:
        if time < earlier:
            raise _MistimedError(
                f"Its time goes back to {round(time, 6):.16g} s, before {round(earlier, 6):.16g} "
                's. Give events in order, and {"reset": true} where times start afresh.'
            )

    def _make(self, change: Change) -> None:
        self.cycle.apply(change)
        self.made.append(change)
