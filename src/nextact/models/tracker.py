"""Feeding a model as things happen."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError, unknown
from nextact.forecasts import Forecast
from nextact.timeline import Past, Schema, Segment, Segments, Stream
from nextact.utils.arrays import Array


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
    """Takes actions or feature rows as they come, and forecasts at any time.

    `model.track()` makes one. It keeps only as much of the past as its `model` reads, and a
    forecast never disturbs it.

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
        self._rows: dict[str, deque[tuple[float, Array]]] = {}
        self._row_times: dict[str, float] = {}
        # The latest start or row. No forecast can be made for an earlier time.
        self.latest = 0.0

    def observe(
        self,
        what: Segment | str | ArrayLike,
        time: float | None = None,
        end: float | None = None,
        *,
        stream: str | None = None,
    ) -> None:
        """Take one segment or one feature row.

        Args:
            what: An action's name, a whole `Segment`, or a row of features.
            time: When the action began, or when the row became available.
            end: When the action ended. Without it the action is running: observe it again, with
                the same start, to finish it.
            stream: Whose row it is, if the model has several streams.
        """
        if isinstance(what, Segment):
            if time is not None or end is not None:
                raise InputError("A Segment holds its own times. Give it alone, or give a name.")
            self._take_segment(what)
        elif time is None or not (math.isfinite(time) and time >= 0):
            raise InputError(f"Cannot observe at {time} s. Give a finite time from zero on.")
        elif isinstance(what, str):
            self._take_segment(Segment(what, time, end))
        else:
            row = np.array(what, ndmin=1)
            name = self._check_row(row, time, stream)
            self._row_times[name] = time
            self.latest = max(self.latest, time)
            self.add_row(name, time, row)

    def forecast(
        self, now: float | None = None, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        """The forecast at `now`: by default, the last time observed.

        `goal` and `ends_at` are as for `Model.forecast`.
        """
        return self.forecast_from(self.past(now), goal, ends_at)

    def past(self, now: float | None = None) -> Past:
        """What is still held of the past at `now`."""
        if now is None:
            now = max([self.latest, *(s.end for s in self._segments if s.end is not None)])
        if now < self.latest:
            raise InputError(
                f"Cannot forecast at {now:g} s after observing {self.latest:g} s. "
                "For an earlier moment, use model.forecast(episode.until(seconds))."
            )
        specs = self.model.schema.streams
        streams = {}
        for name, spec in specs.items():
            rows = self._rows.get(name, ())
            values = np.array([row for _, row in rows]).reshape(len(rows), spec.width)
            streams[name] = Stream([time for time, _ in rows], values, spec.description)
        segments = self._segments if self._segments or not self._row_times else None
        return Past(now=now, segments=segments, streams=streams)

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

    def _take_segment(self, segment: Segment) -> None:
        Segments([segment])  # Refuses impossible times.
        begun = segment._replace(end=None)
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
