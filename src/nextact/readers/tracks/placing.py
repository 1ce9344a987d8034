"""From a file's frames and pixels to seconds and shares of the picture, and from those to rows."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextact.errors import InputError, option
from nextact.readers.settings import check_rate
from nextact.readers.tracks.track import Sightings, Tracks
from nextact.timeline import Stream, StreamDescription
from nextact.utils.arrays import Bools, Floats, Ints

# A box holds for the tracker's own interval, up to the first of these, and then for the second.
LONGEST_INTERVAL, GRACE_SECONDS = 1.0, 0.25
# Rows go on, masked, for so long after a person was last in view.
LOST_SECONDS = 10.0
# Tracks may outlast their video by this share of it.
OVERRUN = 0.05
BOXES, KEYPOINTS = "boxes", "keypoints"
BOX_COLUMNS = "x", "y", "width", "height"
_RESOLUTION = 1e-6


@dataclass(frozen=True, eq=False)
class Track:
    """Where one person is. Each sighting holds from its time to its end, and is never interpolated.

    Attributes:
        times: (n,), in seconds and in order. There is at least one.
        ends: (n,), no later than the next time.
        boxes: (n, 4), the left, top, right and bottom.
        points: The (n, 2) positions of each keypoint, by its name; NaN where it is out of view.
        in_pixels: Whether the picture's size is unknown. Otherwise positions are shares of it.
    """

    times: Floats
    ends: Floats
    boxes: Floats
    points: dict[str, Floats]
    in_pixels: bool = False

    @property
    def key(self) -> str:
        """Tells its crops from any other's."""
        return hashlib.sha256(np.column_stack([self.times, self.ends, self.boxes]).data).hexdigest()

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of its `box_stream`."""
        return tuple(f"{name} in pixels" if self.in_pixels else name for name in BOX_COLUMNS)

    def box_at(self, time: float) -> Floats | None:
        """The box that holds at `time`, if the person is in view."""
        row = int(self.times.searchsorted(time + _RESOLUTION)) - 1
        return self.boxes[row] if row >= 0 and time + _RESOLUTION < self.ends[row] else None

    def unseen_for(self, time: float) -> float:
        """The seconds since the person was last in view: 0 if still so, infinite if never yet."""
        row = int(self.times.searchsorted(time + _RESOLUTION)) - 1
        return math.inf if row < 0 else max(time + _RESOLUTION - float(self.ends[row]), 0.0)

    def later(self, seconds: float) -> Track:
        """The same on a clock that started so many `seconds` earlier."""
        return replace(self, times=self.times + seconds, ends=self.ends + seconds)

    def box_stream(self, rate: float, until: float, since: float = 0.0) -> Stream:
        """The box's centre and size, `rate` times a second from `since` up to `until`."""
        times, rows, seen = self._ticks(rate, until, since)
        boxes = self.boxes[rows]
        values = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
        description = StreamDescription(BOXES, columns=self.columns)
        return Stream(times, values.astype("f"), description, mask=np.isfinite(values) & seen)

    def keypoint_stream(
        self, names: Sequence[str], rate: float, until: float, since: float = 0.0
    ) -> Stream:
        """Each keypoint of these `names` as a share of the box, on the ticks of `box_stream`."""
        times, rows, seen = self._ticks(rate, until, since)
        absent = np.full((len(rows), 2), np.nan)
        points = np.stack([self.points[n][rows] if n in self.points else absent for n in names], 1)
        corner, size = self.boxes[rows, None, :2], self.boxes[rows, None, 2:]
        values = ((points - corner) / np.maximum(size - corner, _RESOLUTION)).astype("f")
        description = StreamDescription(
            KEYPOINTS, (len(names), 2), ("x", "y"), parts=tuple((name, 2) for name in names)
        )
        return Stream(times, values, description, mask=np.isfinite(values) & seen[..., None])

    def _ticks(self, rate: float, until: float, since: float) -> tuple[Floats, Ints, Bools]:
        """The ticks that have a row, the latest sighting at each, and whether that still holds."""
        first = math.ceil((max(self.times[0], since) - _RESOLUTION) * rate)
        last = math.floor((min(until, self.ends[-1] + LOST_SECONDS) + _RESOLUTION) * rate)
        times = np.arange(first, last + 1) / rate
        rows = np.maximum(self.times.searchsorted(times + _RESOLUTION) - 1, 0)
        unseen_for = times + _RESOLUTION - self.ends[rows]
        kept = unseen_for < LOST_SECONDS
        return times[kept], rows[kept], unseen_for[kept, None] < 0


def placed(
    tracks: Tracks,
    subjects: Collection[str | None] = (),
    *,
    fps: float | None = None,
    frame_times: Floats | None = None,
    size: tuple[int, int] | None = None,
) -> dict[str, Track]:
    """Each person's track in seconds, by the name that `subjects` or else the file has for them.

    With a video, give its `frame_times` and upright `size`. Without, frames come `fps` to a second.
    """
    people = {name: p for name, p in tracks.named(subjects).items() if len(p.steps)}
    if not people:
        return {}
    steps = np.unique(np.concatenate([person.steps for person in people.values()]))
    times = _seconds(tracks, steps, fps or tracks.fps, frame_times)
    intervals = np.minimum.accumulate(np.append(LONGEST_INTERVAL, np.diff(times)))
    scale = _scale(tracks, people.values(), size)
    found = {}
    for name, person in people.items():
        at = steps.searchsorted(person.steps)
        holds = math.inf if person.lasting else intervals[at] + GRACE_SECONDS
        ends = np.minimum(times[at] + holds, np.append(times[at][1:], math.inf))
        boxes = person.boxes / np.tile(scale or (1, 1), 2)
        seen = ~np.isnan(boxes[:, 0])
        points = {n: point[seen] / (scale or 1) for n, point in person.points.items()}
        if seen.any():
            found[name] = Track(times[at][seen], ends[seen], boxes[seen], points, scale is None)
    return found


def _seconds(tracks: Tracks, steps: Floats, fps: float | None, video: Floats | None) -> Floats:
    if video is None:
        if not tracks.in_frames:
            return steps
        if fps is None:
            raise InputError(
                f"{tracks.path} counts frames. Give their rate with {option('fps')}, or the videos."
            )
        check_rate(fps, "The frame rate")
        return np.round(steps / fps, 6)
    last = len(video) - 1 if tracks.in_frames else video[-1]
    if steps[-1] > last * (1 + OVERRUN) + 2:
        spans = f"frame {steps[-1]:.0f}, but its video has {len(video)}"
        spans = spans if tracks.in_frames else f"{steps[-1]:g} s, but its video lasts {last:.1f} s"
        raise InputError(f"{tracks.path} runs to {spans}. Check that they belong together.")
    if not tracks.in_frames:
        return steps
    beyond = np.maximum(steps - last, 0) * video[-1] / max(last, 1)
    times: Floats = video[np.minimum(steps, last).astype(int)] + beyond
    return times


def _scale(
    tracks: Tracks, people: Collection[Sightings], size: tuple[int, int] | None
) -> tuple[float, float] | None:
    """What the file's coordinates are divided by, having made sure that they fit the picture."""
    stated = tracks.size
    if size is None:
        return stated
    remedy = "Track the same video, upright and at its own size."
    if stated is not None and stated != (1, 1):
        shapes = math.log(stated[0] / stated[1]), math.log(size[0] / size[1])
        if abs(shapes[0] + shapes[1]) < abs(shapes[0] - shapes[1]) - 0.1:
            raise InputError(
                f"{tracks.path} is for a picture of {stated[0]:g} x {stated[1]:g}, but its video "
                f"shows {size[0]} x {size[1]}, so one of them is turned. {remedy}"
            )
    corners = np.concatenate([person.boxes[:, :2] for person in people])
    if stated is None and (corners >= size).any(1).mean() > OVERRUN:
        raise InputError(
            f"{tracks.path} has boxes outside its video, of {size[0]} x {size[1]}. {remedy}"
        )
    return stated or size
