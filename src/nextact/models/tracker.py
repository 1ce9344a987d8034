"""Feeding a model as things happen."""

import math
from bisect import bisect
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from itertools import compress
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError, unknown
from nextact.forecasts import Forecast
from nextact.models.dates import end_in_seconds, with_clock
from nextact.timeline import ContextSeries, Past, Schema, Segment, Segments, Stream
from nextact.timeline.clock import Moment, clock_after, on_episode_clock
from nextact.timeline.context import ContextValue
from nextact.utils.arrays import Array

# Of a column, so many of the latest values are kept, besides those in force as each action began.
RECENT_VALUES = 1000
# Past so many other subjects, the longest silent is forgotten.
MOST_OTHERS = 1000


class Trackable(Protocol):
    """What a tracker needs of its model."""

    schema: Schema

    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def memory(self) -> int | None: ...
    @property
    def window(self) -> float | None: ...

    def forecast_many(
        self,
        pasts: Sequence[Past],
        *,
        goals: Sequence[str | None],
        ends_at: Sequence[float | None],
    ) -> list[Forecast]: ...


class Tracker:
    """Takes actions, feature rows and context as they come, and forecasts at any time.

    `model.track()` makes one. It keeps only as much of the past as its `model` reads, and a
    forecast never disturbs it. A time is seconds or a `timedelta` since the episode's start, or a
    local `datetime`. Unless `start` has given the date, the first one is the episode's start.

    One tracker follows one subject, on one thread. A model with state of its own overrides
    `reset`, `add_row` and `forecast_from`.

    Examples:
        >>> import nextact
        >>> tracker = nextact.fit(nextact.datasets.simulate(20)).track()
        >>> tracker.observe("take metal base", 0.0, 5.0)
        >>> tracker.observe("fit motor", 5.0)
        >>> tracker.forecast(12.0).next_action().action.top(1)[0][0]
        'wire switch'
    """

    def __init__(self, model: Trackable) -> None:
        self.model = model
        self.reset()

    def reset(self) -> None:
        """Forget everything, as at the start of an episode, whose clock starts at zero."""
        self._segments: list[Segment] = []
        self._columns: Segments | None = None  # The same, kept from one forecast to the next.
        self._rows: dict[str, deque[tuple[float, Array]]] = {}
        self._row_times: dict[str, float] = {}
        # The latest start or row. No forecast can be made for an earlier time.
        self.latest = 0.0
        self.subject: str | None = None
        self._clock: datetime | None = None  # The date of the episode's start.
        self._context: Mapping[str, ContextSeries] = {}
        self._others: dict[str, Tracker] = {}  # The longest silent comes first.

    def start(
        self,
        *,
        subject: str | None = None,
        clock: datetime | None = None,
        context: Mapping[str, ContextValue | None] | None = None,
    ) -> None:
        """Forget everything, and begin an episode of which something is known.

        Args:
            subject: Who acts.
            clock: The local date and time of its start.
            context: The value of each column that is known from the start.
        """
        for name, value in (context or {}).items():
            self.model.schema.check_context(name, value)
        self.reset()
        self.subject, self._clock = subject, clock
        self.observe_context(context or {}, 0.0)

    def observe(
        self,
        what: Segment | str | ArrayLike,
        time: Moment | None = None,
        end: Moment | None = None,
        *,
        stream: str | None = None,
        subject: str | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        """Take one segment or one feature row.

        Args:
            what: An action's name, a whole `Segment`, or a row of features.
            time: When the action began, or when the row became available.
            end: When the action ended. Without it the action is running: observe it again, with
                the same start, to finish it.
            stream: Whose row it is, if the model has several streams.
            subject: Who acts, if it is another subject of the same recording.
            mask: False for each value of the row that was not observed, as in a `Stream`.
        """
        if isinstance(what, Segment):
            if time is not None or end is not None:
                raise InputError("A Segment holds its own times. Give it alone, or give a name.")
            what, time, end = what
        start, clock = self._placed(time)
        if isinstance(what, str):
            stop = None if end is None else on_episode_clock(end, 0, clock)
            segment = Segment(what, start, stop)
            Segments([segment])  # Refuses impossible times.
            self._of(subject)._take_segment(segment)
        else:
            row, tracker = np.array(what, ndmin=1), self._of(subject)
            if mask is not None:
                masked = Stream([start], row[None], mask=np.array(mask, ndmin=1)[None])
                row = masked.values[0]
            name = tracker._check_row(row, start, stream)
            tracker._row_times[name] = start
            tracker.latest = max(tracker.latest, start)
            if mask is None:
                tracker.add_row(name, start, row)
            else:
                tracker.add_masked_row(name, masked)
        self._clock = clock

    def observe_context(
        self, values: Mapping[str, ContextValue | None], time: Moment, *, subject: str | None = None
    ) -> None:
        """Take new values of the model's columns.

        Args:
            values: A category or number for each column that has a new one. None is missing.
            time: From when they are known.
            subject: Whose they are, if they are another subject's.
        """
        start, clock = self._placed(time)
        for name, value in values.items():
            self.model.schema.check_context(name, value)
        tracker, self._clock = self._of(subject), clock
        for name, value in values.items():
            if value is not None:
                tracker._take_value(name, start, value)

    def forecast(
        self, now: Moment | None = None, *, goal: str | None = None, ends_at: Moment | None = None
    ) -> Forecast:
        """The forecast at `now`: by default, the last time observed.

        `goal` and `ends_at` are as for `Model.forecast`.
        """
        past = self.past(now)
        return with_clock(self.forecast_from(past, goal, end_in_seconds(past, ends_at)), past)

    def past(self, now: Moment | None = None) -> Past:
        """What is still held of the past at `now`."""
        if now is None:
            now = max(tracker._last_time() for tracker in (self, *self._others.values()))
        # Before anything has happened, any date may be the episode's start.
        zero = self._zero_for(now)
        now = on_episode_clock(now, 0, zero)
        if now < self.latest:
            raise InputError(
                f"Cannot forecast at {now:g} s after observing {self.latest:g} s. "
                "For an earlier moment, use model.forecast(episode.until(seconds))."
            )
        others = {
            subject: other._own_past(max(now, other.latest), zero, {})
            for subject, other in self._others.items()
        }
        return self._own_past(now, zero, others)

    def forecast_from(self, past: Past, goal: str | None, ends_at: float | None) -> Forecast:
        """The forecast from the `past` that is held, given `goal` and `ends_at`."""
        return self.model.forecast_many([past], goals=[goal], ends_at=[ends_at])[0]

    def add_row(self, name: str, time: float, row: Array) -> None:
        """Keep a `row` of the stream `name`, available at `time`. It has been checked."""
        rows = self._rows.setdefault(name, deque())
        rows.append((time, row))
        # One row older than the window stays: it is the one in force as the window opens.
        window = self.model.window
        while window is not None and len(rows) > 1 and rows[1][0] < time - window:
            rows.popleft()

    def add_masked_row(self, name: str, row: Stream) -> None:
        """Keep the one `row` of the stream `name` that has a mask. `add_row` gets its zeros."""
        time, values = float(row.times[0]), row.values[0]
        self.add_row(name, time, values)
        if (rows := self._rows.get(name)) and rows[-1][1] is values and row.mask is not None:
            rows[-1] = time, np.ma.array(values, mask=~row.mask[0])

    def _own_past(self, now: float, zero: datetime | None, others: Mapping[str, Past]) -> Past:
        streams = {}
        for name, spec in self.model.schema.streams.items():
            rows = self._rows.get(name, ())
            values = np.array([row for _, row in rows]).reshape(len(rows), spec.width)
            masked = any(isinstance(row, np.ma.MaskedArray) for _, row in rows)
            mask = [~np.ma.getmaskarray(row) for _, row in rows] if masked else None
            streams[name] = Stream([time for time, _ in rows], values, spec.description, mask=mask)
        if self._columns is None:
            self._columns = Segments(self._segments)
        return Past(
            now=now,
            segments=self._columns if self._segments or not self._row_times else None,
            streams=streams,
            context=self._context,
            clock=clock_after(zero, now),
            others=others,
            subject=self.subject,
        )

    def _last_time(self) -> float:
        ends = (segment.end for segment in self._segments if segment.end is not None)
        return float(max([self.latest, *ends, *(c.times[-1] for c in self._context.values())]))

    def _zero_for(self, time: Moment) -> datetime | None:
        """The date of the episode's start, which is `time` if that is the first date of all."""
        if self._clock is not None or not isinstance(time, datetime):
            return self._clock
        if any(tracker._last_time() for tracker in (self, *self._others.values())):
            raise InputError(
                f"Cannot place {time} among times that count seconds. Give the date of their "
                "zero first, with start(clock=...)."
            )
        return time

    def _placed(self, time: Moment | None) -> tuple[float, datetime | None]:
        """A `time` in seconds, and the date of the episode's start."""
        if time is None:
            raise InputError("Cannot observe with no time. Give a finite time from zero on.")
        zero = self._zero_for(time)
        seconds = on_episode_clock(time, 0, zero)
        if not (math.isfinite(seconds) and seconds >= 0):
            raise InputError(f"Cannot observe at {seconds} s. Give a finite time from zero on.")
        # A fixed offset gives way to the latest that is written, as when summer time begins.
        if zero and isinstance(zero.tzinfo, timezone) and isinstance(time, datetime):
            zero = zero.astimezone(time.tzinfo) if time.tzinfo else zero
        return seconds, zero

    def _of(self, subject: str | None) -> "Tracker":
        """This tracker, or the one that it keeps for another `subject`."""
        if subject is None or subject == self.subject:
            return self
        other = self._others.pop(subject) if subject in self._others else Tracker(self.model)
        other.subject, self._others[subject] = subject, other
        if len(self._others) > MOST_OTHERS:
            del self._others[next(iter(self._others))]
        return other

    def _take_value(self, name: str, time: float, value: ContextValue) -> None:
        series = self._context.get(name, ContextSeries([], []))
        at = bisect(series.times, time)
        times = np.insert(series.times, at, time)
        values = [*series.values[:at], value, *series.values[at:]]
        if self.model.memory is not None:
            starts = [0.0, *(segment.start for segment in self._segments)]
            kept = np.arange(len(times)) >= len(times) - RECENT_VALUES
            kept[times.searchsorted(starts, side="right") - 1] = True
            times, values = times[kept], list(compress(values, kept))
        # A new mapping, so that a copy of the tracker may share the old one.
        self._context = {**self._context, name: ContextSeries(times, values)}

    def _take_segment(self, segment: Segment) -> None:
        begun, self._columns = segment._replace(end=None), None
        if begun in self._segments:
            self._segments[self._segments.index(begun)] = segment  # Ties keep their order.
        else:
            self._segments.append(segment)
        self.latest = max(self.latest, segment.start)
        memory = self.model.memory
        if memory is not None and len(self._segments) > memory + 32:
            ordered = list(Segments(self._segments))
            old = len(ordered) - memory
            running = [s for s in ordered[:old] if s.end is None or s.end > self.latest]
            self._segments = running + ordered[old:]

    def _check_row(self, row: Array, time: float, stream: str | None) -> str:
        specs = self.model.schema.streams
        if not specs or "features" not in self.model.inputs:
            raise InputError("This model was fitted on labels alone. Observe actions, not rows.")
        if stream is None and len(specs) > 1:
            raise InputError(f"Say which stream this row is of: {', '.join(specs)}.")
        name = next(iter(specs)) if stream is None else stream
        if name not in specs:
            raise unknown("stream", name, specs)
        if row.shape != (specs[name].width,) or not np.isfinite(row).all():
            raise InputError(
                f"The row of {name!r} at {time:g} s is not {specs[name].width} finite numbers. "
                "Leave out a row that is missing."
            )
        if time < self._row_times.get(name, 0.0):
            raise InputError(f"The row of {name!r} at {time:g} s is late. Give rows in time order.")
        return name
