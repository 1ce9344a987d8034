"""One session fed with events, and the clock that runs between them. `live` and `serve` use it."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec

from nextact.errors import InputError, NextactWarning
from nextact.live.alerts.alert import LEAD, Alert
from nextact.live.observed import TimedRow
from nextact.live.problems import OVERDUE
from nextact.live.session import Session
from nextact.live.tick import Refusal, Tick
from nextact.readers.events import (
    KEYS,
    FieldError,
    LiveEvent,
    about,
    column_keys,
    converted,
    event_fields,
    nearest_column,
    parse_event,
)
from nextact.readers.tables.cells import cell_text, clean_name, header_key

MOST_KEYS_WARNED_OF = 100
MOST_ALERTS = 20
# An event's own alert looks ahead at most so many usual actions, since each tick samples that far.
MOST_LEAD_ACTIONS = 50
# Keys by which other programs tell one piece of work from another.
_UNIT_KEY = re.compile("(episode|case|unit|station|recording)(id|name|number)?")

Level = Annotated[float, msgspec.Meta(gt=0, le=1)]


class EventAlert(msgspec.Struct, forbid_unknown_fields=True):
    """An alert that an event sets: as `Alert`, but with no thresholds left to search for."""

    action: str | list[str]
    lead: Annotated[float, msgspec.Meta(gt=0)] = LEAD
    threshold: Level = 0.5
    recognition: Level = 0.5
    lasting: Annotated[float, msgspec.Meta(ge=0)] = 0.0


class _Wishes(msgspec.Struct):
    """What an event asks of its session, beside telling what has happened."""

    goal: str | int | None = None
    alerts: Annotated[list[EventAlert], msgspec.Meta(max_length=MOST_ALERTS)] | None = None


@dataclass
class Message:
    """An event, with what it asks of its session.

    Attributes:
        event: What has happened.
        goal: That of its cycle, or of the next if it comes alone during the last action.
        alerts: Those that the session is to have from now on.
        units: Its values of keys such as "case", which must not change within a cycle.
        unknown_keys: Those that are ignored.
    """

    event: LiveEvent
    goal: str | None
    alerts: list[Alert] | None
    units: dict[str, str]
    unknown_keys: set[str]


class MessageParser:
    """Reads events for sessions with the model and time zone of `session`."""

    def __init__(self, session: Session) -> None:
        self._schema, self._zone = session.schema, session.local_time.zone
        self._warned_of: set[str] = set()

    def fields(self, line: str) -> Mapping[str, Any]:
        """The keys and values of a `line` that is one JSON object, or an action's name."""
        if (line := clean_name(line)).startswith(("{", "[")) and line not in self._schema.actions:
            return event_fields(line)
        # A bare word that is no action may be any stray output of the source.
        with about("action"):
            return {"action": self._schema.actions.known(line[:1000])}

    def message(self, fields: Mapping[str, Any]) -> Message:
        """What these `fields` say, or a `FieldError`."""
        columns = column_keys(fields, self._schema.context)
        own = {k: fields[k] for k in _Wishes.__struct_fields__ if k in fields and k not in columns}
        rest = {key: value for key, value in fields.items() if key not in own}
        event = parse_event(rest, self._schema.context, self._zone)
        wishes = converted(own, _Wishes)
        unknown = rest.keys() - KEYS - columns.keys()
        words = ((header_key(key), rest[key]) for key in unknown if rest[key] is not None)
        units = {word: cell_text(value)[:200] for word, value in words if _UNIT_KEY.fullmatch(word)}
        return Message(event, self._goal(wishes.goal), self._alerts(wishes.alerts), units, unknown)

    def warn_of_unknown_keys(self, message: Message) -> None:
        """Warn once of each key of a `message` that is ignored."""
        for key in sorted({key[:100] for key in message.unknown_keys} - self._warned_of):
            if len(self._warned_of) < MOST_KEYS_WARNED_OF:
                self._warned_of.add(key)
                near = nearest_column(key, self._schema.context)
                text = f"The key {key!r} means nothing here.{near}"
                warnings.warn(text, NextactWarning, stacklevel=2)

    def _goal(self, given: str | int | None) -> str | None:
        if not (name := clean_name(cell_text(given))):
            return None
        # A model with no goals has no use for one, but the next may learn from its recording.
        with about("goal"):
            return self._schema.goals.known(name, "goal") if self._schema.goals else name

    def _alerts(self, given: list[EventAlert] | None) -> list[Alert] | None:
        if given is None:
            return None
        longest = max(MOST_LEAD_ACTIONS * self._schema.usual_seconds, LEAD)
        with about("alerts"):
            if any(alert.lead > longest for alert in given):
                raise InputError(f"An alert looks ahead {longest:g} s at most. Shorten its lead.")
            alerts = (Alert(**msgspec.structs.asdict(alert)) for alert in given)
            return [alert.spelt_as(self._schema.actions) for alert in alerts]


@dataclass
class Follower:
    """A session, and when its latest event came: `time` on its clock and `arrival` on ours.

    Attributes:
        has_input: Whether its clock runs.
        is_at_work: Whether its latest tick was within a cycle that is going well.
        units: The values of keys such as "case", each with the number of the cycle it came in.
    """

    session: Session
    time: float = 0.0
    arrival: float = 0.0
    has_input: bool = False
    is_at_work: bool = False
    units: dict[str, tuple[int, str]] = field(default_factory=dict)

    def now(self, arrival: float) -> float:
        """The session's time at an `arrival`. An event's time sets the clock, which runs on."""
        return self.time + max(arrival - self.arrival, 0.0) * self.has_input

    def take(
        self, message: Message, arrival: float, rows: Sequence[TimedRow] | None = None
    ) -> Iterator[float]:
        """As `Session.take` with any `rows`, for a `message` that came at `arrival`."""
        self._check_same_unit(message)
        now, event = self.now(arrival), self.news_in(message.event)
        times = self.session.take(event, now, rows)
        is_order = self.session.is_of_next_cycle(event, rows)
        return self._taking(replace(message, event=event), now, arrival, times, is_order)

    def news_in(self, event: LiveEvent) -> LiveEvent:
        """An `event`, less a time that only repeats its running action's start, as a PLC's does."""
        if event.action is None or event.reset or event.row is not None:
            return event
        start = self.session.cycle.running.get(self.session.schema.actions.spelling(event.action))
        is_repeat = event.end is None and {*event.times()} == {start}
        return msgspec.structs.replace(event, time=None, start=None) if is_repeat else event

    def tick(self, time: float, answering: LiveEvent | None = None) -> Tick:
        """The tick at a `time`, which is a heartbeat unless it is `answering` an event."""
        tick = self.session.tick(time, event_id=answering.id if answering else None)
        tick["heartbeat"] = answering is None
        left = tick["stale"] or OVERDUE in tick["problems"] or (tick["over"] or 0.0) >= 0.5
        self.is_at_work = not (left or self.session.cycle.is_empty)
        return tick

    def _taking(
        self, message: Message, now: float, arrival: float, times: Iterator[float], is_order: bool
    ) -> Iterator[float]:
        session = self.session
        yield from times
        if is_order:
            session.expect(message.goal)
        elif message.goal is not None:
            session.set_goal(message.goal)
        if message.alerts is not None:
            session.set_alerts(message.alerts)
        self.time, self.arrival = max(message.event.times(), default=now), arrival
        self.has_input = True
        if not session.cycle.is_empty:
            self.units |= {key: (session.cycle.number, own) for key, own in message.units.items()}

    def _check_same_unit(self, message: Message) -> None:
        """Refuse a `message` whose units show that it is no part of the cycle under way."""
        cycle = self.session.cycle
        if message.event.reset or cycle.is_empty or self.session.last_action in cycle.running:
            return
        for key, value in message.units.items():
            number, before = self.units.get(key, (0, None))
            if number == cycle.number and before != value:
                raise FieldError(
                    f'Its {key!r} changes within a cycle. Give it as "subject" to follow each '
                    'apart, or send {"reset": true} between them.',
                    key,
                )


def refusal(fields: Mapping[str, Any], error: Exception) -> Refusal:
    """The answer to an event with these `fields`, which cannot be used because of an `error`."""
    own_id, subject = fields.get("id"), fields.get("subject")
    is_id = isinstance(own_id, str) or (type(own_id) in (int, float) and abs(own_id) < math.inf)  # type: ignore[arg-type]
    return {
        "id": own_id if is_id else None,
        "subject": clean_name(str(subject)) or None if isinstance(subject, str | int) else None,
        "error": str(error),
        "field": error.field if isinstance(error, FieldError) else None,
    }
