"""Forecasting from lines of text as they come, with heartbeats while none does."""

import math
import threading
import warnings
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from datetime import timedelta
from time import monotonic
from typing import cast

from nextact.errors import InputError, NextactWarning, option_name
from nextact.live.reader_thread import ReaderThread
from nextact.live.session import Session
from nextact.live.subjects import Subjects
from nextact.live.tick import Refusal, Tick
from nextact.readers.tables.cells import clean_name
from nextact.timeline.clock import as_seconds

# While no line comes, a tick this often shows time passing.
IDLE_SECONDS = 1.0
# Lines that come quicker than this are a log's, between which no real time passes.
LEAST_WAIT = 0.01


def follow_events(
    session: Session, lines: Iterable[str], *, every: float | timedelta | None = None
) -> Generator[Tick, None, None]:
    """Feed a session lines of text, and give a tick for each, and one a second while none comes.

    A line's own time sets the clock, which runs on from there. A bad line is left out, with a
    warning.

    Args:
        session: The session to feed. Each subject that a line names gets one with its settings.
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
    with closing(answer_lines(Subjects(session), lines, every=every)) as answers:
        yield from (answer for answer in answers if "error" not in answer)


def answer_lines(
    subjects: Subjects, lines: Iterable[str], *, every: float | timedelta | None = None
) -> Generator[Tick | Refusal, None, None]:
    """As `follow_events`, for `subjects`, `lines` and `every`, but a bad line gives its refusal."""
    every = None if every is None else as_seconds(every)
    if every is not None and not 1e-3 <= every < math.inf:
        raise InputError(f"{option_name('every')} is {every} s. Give a time of 0.001 s or more.")
    interval = every or IDLE_SECONDS
    reader = ReaderThread(enumerate(lines, 1), threading.Event(), drop=False)
    due = monotonic() + interval
    with closing(reader), suppress(EOFError):
        while True:
            # Heartbeats keep a time of their own, so that one busy subject silences no other.
            taken = reader.take(max(due - monotonic(), min(LEAST_WAIT, interval)))
            if taken is None:
                yield from subjects.heartbeats(silence=interval / 2)
                due = monotonic() + interval
            elif clean_name(taken[1]):
                for answer in subjects.replay(taken[1], every):
                    if "error" in answer:
                        message = f"Line {taken[0]} is left out. {cast(Refusal, answer)['error']}"
                        # With no registry, since Python's own would keep every message for ever.
                        warnings.warn_explicit(message, NextactWarning, "events", taken[0])
                    yield answer
