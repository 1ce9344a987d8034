"""Choosing frames on a grid of ticks. Files and cameras go through the same code."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from nextact.utils.arrays import Array

if TYPE_CHECKING:
    from nextact.video.decoding import Frame

# A clip's frames come at least this often, however seldom its rows do.
CLIP_RATE = 4.0
# Times are kept to the microsecond, so the frame at 0.666667 s is on the tick at 2/3 s.
RESOLUTION = 1e-6


class SampledFrames(NamedTuple):
    """What one row is made from.

    Attributes:
        time: The row's time, which is on a tick.
        end: When the newest frame stops being shown.
        seen: When the newest frame was first shown.
        pictures: Prepared pictures that end with that frame. An image model takes one.
    """

    time: float
    end: float
    seen: float
    pictures: tuple[Array, ...]


class _Recent(NamedTuple):
    time: float
    end: float
    frames: tuple[Frame, ...]


Timed = TypeVar("Timed", "Frame", SampledFrames, _Recent)


def samples(
    frames: Iterable[Frame], rate: float, prepare: Callable[[Array], Array], length: int = 1
) -> Iterator[SampledFrames]:
    """For each tick that has a new frame, the `length` prepared pictures that end there."""
    fine = rate if length == 1 else rate * math.ceil(CLIP_RATE / rate)
    for tick, sample in on_ticks(_windows(frames, fine, prepare, length), rate):
        yield sample._replace(time=tick / rate)


def recent_frames(
    frames: Iterable[Frame], rate: float, least_rate: float
) -> Iterator[tuple[float, tuple[Frame, ...]]]:
    """For each tick that has a new frame, its time and some frames since the tick before.

    They come at the first multiple of `rate` from `least_rate` on, and span a second at most.
    """
    fine = rate * math.ceil(least_rate / rate)

    def growing() -> Iterator[_Recent]:
        newest: dict[int, Frame] = {}
        tick = None
        for frame in frames:
            if tick != (tick := first_tick(frame.time, rate)):
                newest = {}
            step = first_tick(frame.time, fine)
            newest = {n: kept for n, kept in newest.items() if n > step - fine} | {step: frame}
            yield _Recent(frame.time, frame.end, tuple(newest.values()))

    for tick, recent in on_ticks(growing(), rate):
        yield tick / rate, recent.frames


def on_ticks(items: Iterable[Timed], rate: float) -> Iterator[tuple[int, Timed]]:
    """Each tick's number with the newest item since the tick before, if there is one."""
    held: tuple[int, Timed] | None = None
    done = -1
    for item in items:
        tick = first_tick(item.time, rate)
        if held and tick > held[0]:
            yield held
            done, held = held[0], None
        if tick > done:
            held = tick, item
            if item.time > tick / rate - RESOLUTION:
                yield held
                done, held = tick, None
    if held and (held[0] / rate <= held[1].end or done < 0):
        yield held


def first_tick(time: float, rate: float) -> int:
    """The first tick that is not before `time`."""
    return math.ceil((time - RESOLUTION) * rate)


def _windows(
    frames: Iterable[Frame], rate: float, prepare: Callable[[Array], Array], length: int
) -> Iterator[SampledFrames]:
    window: deque[Array] = deque(maxlen=length)
    previous = 0
    for tick, frame in on_ticks(frames, rate):
        picture = prepare(frame.picture())
        # A picture stays up through a gap, and the first stands in for those before it.
        window.extend(
            [window[-1]] * min(tick - previous - 1, length) if window else [picture] * length
        )
        window.append(picture)
        previous = tick
        yield SampledFrames(tick / rate, frame.end, frame.time, tuple(window))
