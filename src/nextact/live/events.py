"""Forecasting from lines of text: an action's name, or one JSON object."""

import math
import threading
import warnings
from collections.abc import Generator, Iterable
from time import monotonic
from typing import Annotated

import msgspec

from nextact import limits
from nextact.errors import InputError, NextactWarning
from nextact.live.background import Background
from nextact.live.session import Session, Tick
from nextact.readers.tables.cells import clean_name
from nextact.timeline import Segment, Segments

Seconds = Annotated[float, msgspec.Meta(ge=0)]
# While no line comes, a tick this often shows time passing.
IDLE_SECONDS = 1.0
# No episode's clock gets this far, so a time beyond it is a Unix time, of 2001 or later.
UNIX_TIME = 1e9


class Event(msgspec.Struct):
    """An action that starts or ends, a row of features, a reset, or only the time."""

    time: Seconds | None = None
    action: str | int | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    overlap: bool = False
    row: list[float] | None = None
    stream: str | None = None
    reset: bool = False

    def times(self) -> list[float]:
        return [time for time in (self.time, self.start, self.end) if time is not None]


def follow_events(
    session: Session, lines: Iterable[str], *, every: float | None = None
) -> Generator[Tick, None, None]:
    """A tick for each line, and one a second while none comes. A bad line is left out.

    A line's own time sets the clock, which runs on from there. With `every`, ticks come that often
    between lines, however quickly those arrive, so that a log can be replayed.
    """
    if every is not None and not 1e-3 <= every < math.inf:
        raise InputError(f"Cannot tick every {every} s. Give a time of 0.001 s or more.")
    reader = Background(enumerate(lines, 1), threading.Event(), drop=False)
    zero, begun = monotonic(), False
    try:
        while True:
            taken = reader.take(every or IDLE_SECONDS)
            if taken is None:
                if begun:
                    yield session.tick(monotonic() - zero)
                continue
            number, line = taken
            if not (line := clean_name(line)):
                continue
            try:
                event = _parse(line, session)
                times = event.times() or [monotonic() - zero if begun else 0.0]
                if not begun and min(times) > UNIX_TIME:
                    session.now = session.cycle_start = min(times)
                if every:
                    yield from _ticks_before(session, min(times), every)
                yield from _apply(event, session, max(times), every)
            except InputError as error:
                warnings.warn(f"Line {number} is left out. {error}", NextactWarning, stacklevel=2)
                continue
            zero, begun = monotonic() - max(times), True
            yield session.tick(max(times))
    except EOFError:
        return
    finally:
        reader.close()


def _parse(line: str, session: Session) -> Event:
    if not line.startswith("{"):
        session.schema.actions.number(line)
        return Event(action=line)
    try:
        fields = msgspec.json.decode(line)
        event = msgspec.convert(fields, Event, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f'{error}. Write it like {{"action": "cut", "start": 40}}.') from error
    for key in sorted(fields.keys() - Event.__struct_fields__):
        warnings.warn(f"The key {key!r} means nothing here.", NextactWarning, stacklevel=2)
    if not all(map(math.isfinite, event.times())):
        raise InputError("Its time is not finite. Give seconds.")
    if event.action == "" or (event.action is None and (event.start, event.end) != (None, None)):
        raise InputError('It names no "action". Name one.')
    return event


def _apply(event: Event, session: Session, time: float, every: float | None) -> Iterable[Tick]:
    action = None if event.action is None else clean_name(str(event.action))
    end = event.end
    start = time if event.start is None and end is None else event.start
    if action is not None and start is not None:
        Segments([Segment(action, start, end)])  # Refuses impossible times before anything changes.
    if event.reset:
        session.new_cycle(time if start is None else start)
    if event.row is not None:
        session.see(event.row, time, stream=event.stream)
    if action is None:
        return
    if start is not None and not session.is_running(action, start):
        session.begin(action, start, overlap=event.overlap)
    if end is not None:
        if every:
            yield from _ticks_before(session, end, every)
        session.end(action, end)


def _ticks_before(session: Session, time: float, every: float) -> Iterable[Tick]:
    first, last = math.floor(session.now / every + 1e-6) + 1, math.ceil(time / every - 1e-6)
    limits.ROWS.check(last - first, "Ticks since the line before")
    return (session.tick(tick * every) for tick in range(first, last))
