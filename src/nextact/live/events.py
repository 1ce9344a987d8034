"""Forecasting from lines of text: an action's name, or one JSON object."""

import math
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import Annotated

import msgspec

from nextact import limits
from nextact.errors import InputError, NextactWarning, option_name
from nextact.live.reader_thread import ReaderThread
from nextact.live.session import Session
from nextact.live.tick import Tick
from nextact.readers.tables.cells import clean_name
from nextact.timeline import Schema, Segment, Segments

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
        """Those of its times that it gives."""
        return [time for time in (self.time, self.start, self.end) if time is not None]


def follow_events(
    session: Session, lines: Iterable[str], *, every: float | None = None
) -> Generator[Tick, None, None]:
    """Feed a session lines of text, and give a tick for each, and one a second while none comes.

    A line's own time sets the clock, which runs on from there. A bad line is left out, with a
    warning.

    Args:
        session: The session to feed.
        lines: Each is an action's name, or JSON such as `{"action": "cut", "start": 40}`. They
            are read on a thread of their own, so the source may block.
        every: Seconds between ticks, also between lines that arrive at once, as a log's do.

    Examples:
        >>> import nextact
        >>> session = Session(nextact.fit(nextact.datasets.simulate(20), "markov"))
        >>> lines = ["take metal base", '{"action": "fit motor", "start": 5}']
        >>> *_, tick = follow_events(session, lines)
        >>> tick["time"], tick["next"][0]["action"]
        (5.0, 'wire switch')
    """
    if every is not None and not 1e-3 <= every < math.inf:
        raise InputError(f"{option_name('every')} is {every} s. Give a time of 0.001 s or more.")
    reader = ReaderThread(enumerate(lines, 1), threading.Event(), drop=False)
    zero, begun = monotonic(), False
    with closing(reader), suppress(EOFError):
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
                event = parse_event(line, session.schema)
                times = event.times() or [monotonic() - zero if begun else 0.0]
                if not begun and min(times) > UNIX_TIME:
                    session.now = session.cycle_start = min(times)
                if every:
                    yield from _ticks_before(session, min(times), every)
                yield from apply_event(event, session, max(times), every)
            except InputError as error:
                warnings.warn(f"Line {number} is left out. {error}", NextactWarning, stacklevel=2)
                continue
            zero, begun = monotonic() - max(times), True
            yield session.tick(max(times))


def parse_event(line: str, schema: Schema) -> Event:
    """An action's name, or one JSON object, as an event."""
    if not line.startswith("{"):
        schema.actions.number(line)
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


def apply_event(event: Event, session: Session, time: float, every: float | None) -> Iterator[Tick]:
    """Give `session` an event at `time`, as this is iterated. With `every`, it ticks meanwhile."""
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
