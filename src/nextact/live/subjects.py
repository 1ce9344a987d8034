"""One event in, and one tick or a refusal out, for each of any number of subjects."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from nextact.errors import InputError, NextactWarning
from nextact.live.problems import OVERDUE
from nextact.live.session import Session
from nextact.live.tick import Refusal, Tick
from nextact.readers.cycles import Change
from nextact.readers.events import (
    KEYS,
    LiveEvent,
    column_keys,
    event_fields,
    nearest_column,
    parse_event,
)
from nextact.readers.tables.cells import clean_name, header_key

MOST_SUBJECTS = 1000
MOST_KEYS_WARNED_OF = 100
# After so many ticks between two events, one that is not confident is the last until the second.
MOST_TICKS_BETWEEN = 10_000
# Keys by which other programs tell one piece of work from another.
_UNIT_KEY = re.compile("(episode|case|unit|station|recording)(id|name|number)?")


@dataclass
class _Subject:
    """A session, and when its latest event came: `time` on its clock and `arrival` on ours."""

    session: Session
    time: float
    arrival: float
    has_input: bool = False
    is_at_work: bool = False
    # The values of `_UNIT_KEY`s, each with the number of the cycle in which it came.
    units: dict[str, tuple[int, object]] = field(default_factory=dict)

    def check_same_unit(self, units: Mapping[str, object], event: LiveEvent) -> None:
        """Refuse an `event` whose `units` show that it is no part of the cycle under way."""
        cycle = self.session.cycle
        if event.reset or cycle.is_empty or self.session.last_action in cycle.running:
            return
        for key, value in units.items():
            number, before = self.units.get(key, (0, None))
            if number == cycle.number and before != value:
                raise InputError(
                    f'Its {key!r} changes within a cycle. Give it as "subject" to follow each '
                    'apart, or send {"reset": true} between them.'
                )

    def now(self, arrival: float) -> float:
        """An event's time sets the clock, which runs on from there."""
        return self.time + max(arrival - self.arrival, 0.0) * self.has_input


class Subjects:
    """Answers each event with a tick or a refusal, and gives each subject a session.

    If the model was fitted on subjects who share recordings, they see each other's actions.

    It holds no source, thread or timer. Past 1,000 subjects, a new one takes the place of the
    longest silent among those who are between cycles or overdue, or else is refused.

    Args:
        session: Takes the events that name no subject. Each subject gets one with its settings.

    Examples:
        >>> import nextact
        >>> subjects = Subjects(Session(nextact.fit(nextact.datasets.simulate(20), "markov")))
        >>> tick = subjects.answer({"id": 1, "subject": "left", "action": "fit motor", "start": 5})
        >>> tick["id"], tick["subject"], tick["next"][0]["action"]
        (1, 'left', 'wire switch')
        >>> subjects.answer({"id": 2, "subject": "left", "time": 3})["error"][:25]
        'Its time goes back to 3 s'
    """

    def __init__(self, session: Session) -> None:
        begun = not session.cycle.is_empty
        self._unnamed = _Subject(session, session.now, monotonic(), has_input=begun)
        self._named: dict[str, _Subject] = {}  # The longest silent comes first.
        self._company: dict[str, Session] = {}  # Their sessions, if they see each other.
        self._warned_of: set[str] = set()

    def answer(self, line: str | Mapping[str, Any], arrival: float | None = None) -> Tick | Refusal:
        """Take one event.

        Args:
            line: An action's name, one JSON object, or the fields of one.
            arrival: When it came, by `time.monotonic()`. The default is now.
        """
        (answer,) = self.replay(line, None, arrival)
        return answer

    def replay(
        self, line: str | Mapping[str, Any], every: float | None, arrival: float | None = None
    ) -> Iterator[Tick | Refusal]:
        """As `answer` for `line` and `arrival`, after heartbeats `every` so many seconds."""
        fields: Mapping[str, Any] = {}
        try:
            fields = self._fields(line) if isinstance(line, str) else line
            settings = self._unnamed.session
            event = parse_event(fields, settings.schema.context, settings.local_time.zone)
            subject = self._subject(event)
            now = subject.now(monotonic() if arrival is None else arrival)
            units = self._units(fields)
            subject.check_same_unit(units, event)
            times = subject.session.take(event, now)
        except InputError as error:
            yield _refusal(fields, error)
            return
        self._warn_of_unknown_keys(fields)
        self._keep(event.subject, subject)
        for time in times:
            if every:
                yield from self._heartbeats_before(event.subject, subject, time, every)
        subject.time, subject.has_input = max(event.times(), default=now), True
        if not subject.session.cycle.is_empty:
            subject.units |= {key: (subject.session.cycle.number, units[key]) for key in units}
        tick = self._tick(event.subject, subject, subject.time, event)
        subject.arrival = monotonic() if arrival is None else arrival
        yield tick

    def heartbeats(self, silence: float = 0.0, arrival: float | None = None) -> Iterator[Tick]:
        """A tick for each subject who has sent nothing for `silence` seconds, up to `arrival`."""
        arrival = monotonic() if arrival is None else arrival
        if not (self._named or self._unnamed.has_input):
            # The source's clock is not known yet, so only the tick's age moves on.
            session, waited = self._unnamed.session, arrival - self._unnamed.arrival
            yield session.tick(session.now, lambda: session.now + waited) | {"heartbeat": True}
        for name, subject in [(None, self._unnamed), *self._named.items()]:
            if subject.has_input and arrival - subject.arrival >= silence:
                yield self._tick(name, subject, subject.now(arrival))

    def ask_for_new_cycle(self) -> None:
        """Start a new cycle at each subject's next tick. A signal handler may call this."""
        for subject in [self._unnamed, *self._named.values()]:
            subject.session.ask_for_new_cycle()

    def _fields(self, line: str) -> Mapping[str, Any]:
        if (line := clean_name(line)).startswith("{"):
            return event_fields(line)
        # A bare word that is no action may be any stray output of the source.
        return {"action": self._unnamed.session.schema.actions.known(line)}

    def _units(self, fields: Mapping[str, Any]) -> dict[str, object]:
        columns = column_keys(fields, self._unnamed.session.schema.context)
        keys = (key for key in fields.keys() - columns.keys() if fields[key] is not None)
        return {word: fields[key] for key in keys if _UNIT_KEY.fullmatch(word := header_key(key))}

    def _subject(self, event: LiveEvent) -> _Subject:
        if (name := event.subject) is None:
            return self._unnamed
        if name in self._named:
            return self._named[name]
        if len(self._named) >= MOST_SUBJECTS and self._longest_at_rest() is None:
            raise InputError(
                f"{MOST_SUBJECTS:,} subjects are at work, which is the limit. "
                "End their cycles, or share them among several runs."
            )
        session = self._unnamed.session.another(name)
        if not session.schema.shared_recordings:
            return _Subject(session, 0.0, 0.0)
        session.company = self._company
        if (peer := next(reversed(self._named.values()), None)) is None:
            return _Subject(session, 0.0, 0.0)
        # They share a clock. As in a log, those who meet count from the first start among them.
        cycle, untimed = peer.session.cycle, not event.times()
        session.local_time = copy(peer.session.local_time)
        in_time = cycle.zero <= min(event.times(), default=cycle.zero)
        if peer.is_at_work and cycle.number == 1 and in_time:
            session.cycle.apply(Change("zero", cycle.zero))
            session.now = cycle.zero
        else:
            session.cycle.awaits_zero = untimed
        return _Subject(session, peer.time, peer.arrival, has_input=untimed)

    def _keep(self, name: str | None, subject: _Subject) -> None:
        if name is None:
            return
        is_new = name not in self._named
        gone = self._longest_at_rest() if is_new and len(self._named) >= MOST_SUBJECTS else name
        for each in (self._named, self._company):
            each.pop(gone or "", None)
        self._named[name] = subject
        if subject.session.company is self._company:
            self._company[name] = subject.session

    def _longest_at_rest(self) -> str | None:
        return next((name for name, each in self._named.items() if not each.is_at_work), None)

    def _tick(
        self, name: str | None, subject: _Subject, time: float, event: LiveEvent | None = None
    ) -> Tick:
        tick = subject.session.tick(time)
        tick["id"] = None if event is None else event.id
        tick["subject"], tick["heartbeat"] = name or tick["subject"], event is None
        left = tick["stale"] or OVERDUE in tick["problems"] or (tick["over"] or 0.0) >= 0.5
        subject.is_at_work = not (left or subject.session.cycle.is_empty)
        return tick

    def _heartbeats_before(
        self, name: str | None, subject: _Subject, time: float, every: float
    ) -> Iterator[Tick]:
        first = math.floor(subject.session.now / every + 1e-6) + 1
        for number in range(first, math.ceil(time / every - 1e-6)):
            yield (tick := self._tick(name, subject, number * every))
            if number - first >= MOST_TICKS_BETWEEN and not tick["confident"]:
                return

    def _warn_of_unknown_keys(self, fields: Mapping[str, Any]) -> None:
        columns = self._unnamed.session.schema.context
        for key in sorted(fields.keys() - KEYS - self._warned_of - {*column_keys(fields, columns)}):
            if len(self._warned_of) < MOST_KEYS_WARNED_OF:
                self._warned_of.add(key)
                message = f"The key {key!r} means nothing here.{nearest_column(key, columns)}"
                warnings.warn(message, NextactWarning, stacklevel=2)


def _refusal(fields: Mapping[str, Any], error: InputError) -> Refusal:
    own_id, subject = fields.get("id"), fields.get("subject")
    return {
        "id": own_id if isinstance(own_id, str | int | float) else None,
        "subject": clean_name(str(subject)) or None if isinstance(subject, str | int) else None,
        "error": str(error),
    }
