"""Putting labels that have dates on the clock of their video."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nextact.errors import InputError, by_interface, option
from nextact.timeline import ContextSeries, Episode, Segments
from nextact.video.extraction import video_length

FIRST_LABEL = "first-label"
# "first-label", or a date and time; or either for each episode, by its id.
VideoStart = datetime | str | Mapping[str, datetime | str]

# Files and labels round their dates to whole seconds.
ROUNDING_SECONDS = 1.0
# Labels may outlast their video by the larger of these, as rounded ends do.
TOLERANCE_SECONDS, TOLERANCE_SHARE = 2.0, 0.05
# What local time may be ahead of UTC by.
ZONE_OFFSETS = np.arange(-12 * 3600, 14 * 3600 + 1, 1800)


def on_video_clock(
    episode: Episode,
    video: Path,
    start: VideoStart | None = None,
    fps: float | None = None,
    *,
    length: float | None = None,
) -> Episode:
    """`episode` with its zero at the start of its `video`, if its labels have dates.

    The start is the one given, or else the one that the file states. `fps` is for folders. A
    sound file needs its `length` given.
    """
    if isinstance(start, Mapping):
        start = start.get(episode.id, start.get(episode.recording or episode.id))
    if episode.origin is None or not episode.segments or start == FIRST_LABEL:
        return episode
    began = _creation_time(video) if start is None else _parsed(start)
    remedy = (
        f"Say when it began with {option('video_start', 'DATE')}, "
        f"or give {option('video_start', FIRST_LABEL)}."
    )
    if began is None:
        raise InputError(
            f"The labels of {episode.id!r} have dates, but {video} does not say when it began. "
            + remedy
        )
    # Labels without a zone are in local time, and their origin counts that as UTC.
    zone = UTC if episode.timezone is None else began.tzinfo or episode.timezone
    shift = episode.origin - began.replace(tzinfo=zone).timestamp()
    first, last = float(episode.segments.starts[0]), episode.segments.last_time
    length = video_length(video, fps) if length is None else length
    shifts = shift - ZONE_OFFSETS
    inside = (first + shifts >= -ROUNDING_SECONDS) & (last + shifts <= length + ROUNDING_SECONDS)
    dates = f"{episode.clock_at(first)} to {episode.clock_at(last)}"
    # Labels that outlast a start that the user gave are judged as undated ones are.
    if first + shift < -ROUNDING_SECONDS or (start is None and not inside[ZONE_OFFSETS == 0]):
        raise InputError(
            f"The labels of {episode.id!r} run from {dates}, outside {video}, which began at "
            f"{began} and lasts {length:.1f} s. {remedy}"
        )
    if start is None and episode.timezone is None and began.tzinfo is UTC and inside.sum() > 1:
        raise InputError(
            f"{video} began at {began}, and the labels of {episode.id!r} have no time zone, so "
            f"they fit it in several places. {remedy}"
        )
    return _shifted(episode, max(shift, -first))


def check_labels_within(episode: Episode, video: Path, length: float) -> None:
    """Raise an `InputError` if the labels of `episode` outlast its `video`, of that `length`."""
    labelled = episode.segments.last_time if episode.segments else 0.0
    if labelled > length + max(TOLERANCE_SECONDS, TOLERANCE_SHARE * length):
        raise InputError(
            f"The labels of {episode.id!r} run to {labelled:.1f} s, but {video} lasts "
            f"{length:.1f} s. Check that they belong together; if the labels count frames, "
            f"give {by_interface(python='read(fps=)', command='--fps')}."
        )


def _creation_time(video: Path) -> datetime | None:
    if video.is_dir():
        return None
    from nextact.video.decoding import creation_time

    return creation_time(video)


def _parsed(start: datetime | str) -> datetime:
    try:
        return start if isinstance(start, datetime) else datetime.fromisoformat(start)
    except ValueError:
        raise InputError(
            f"{start!r} is no date and time. Write it as "
            f"{option('video_start', '2024-03-01T09:00:00')}."
        ) from None


def _shifted(episode: Episode, seconds: float) -> Episode:
    """The same episode, on a clock that started so many `seconds` earlier."""
    assert episode.origin is not None
    assert episode.segments is not None
    old = episode.segments
    starts, ends = (np.round(times + seconds, 6) for times in (old.starts, old.ends))
    streams = {
        name: stream.replace(times=stream.times + seconds)[stream.times.searchsorted(-seconds) :]
        for name, stream in episode.streams.items()
    }
    context = {
        name: ContextSeries(c.times + seconds, c.values) if isinstance(c, ContextSeries) else c
        for name, c in episode.context.items()
    }
    return episode.replace(
        segments=Segments.from_columns(old.actions, starts, ends),
        duration=None,
        origin=episode.origin - seconds,
        streams=streams,
        context=context,
    )
