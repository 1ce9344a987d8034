"""Whether an episode's rows reach a moment, so that a forecast for it rests on something."""

from collections.abc import Iterable

import numpy as np

from nextact.errors import InputError, option
from nextact.timeline.clock import Moment
from nextact.timeline.episode import Episode, Past
from nextact.timeline.schema import Schema
from nextact.timeline.stream import Stream

# Rows are missing once they are later than both of these.
LATE_SECONDS, LATE_ROWS = 2.0, 4
SENSES = {"video": "picture", "sound": "sound"}


class UnlabelledEpisode(Episode):
    """An episode known only by its rows, which refuses to be cut where it has none."""

    def until(self, now: Moment) -> Past:
        """All that is known at `now`, if the rows reach it."""
        past = super().until(now)
        check_covered(self, past.now)
        return past


def is_covered(episode: Episode, now: float) -> bool:
    """Whether a stream of `episode` has rows up to about `now`."""
    return any(_covers(stream, now, episode.duration) for stream in episode.streams.values())


def check_covered(episode: Episode, now: float) -> None:
    """Raise an `InputError` unless `episode` is covered at `now`."""
    if is_covered(episode, now):
        return
    streams = episode.streams.values()
    senses = {SENSES.get(stream.description.kind) for stream in streams}
    what = "rows" if None in senses else " or ".join(sorted(map(str, senses))) or "rows"
    times = np.concatenate([[], *(stream.times for stream in streams)])
    before, after = times[times <= now], times[times > now]
    if len(before):
        last = episode.duration if before.max() <= episode.duration < now else before.max()
        where = f"from {last:.1f} s to {now:g} s. Choose an earlier time, or check that it is whole"
    elif len(after):
        where = f"before {after.min():.1f} s, so none at {now:g} s. Choose a later time"
    else:
        where = f"in its first {now:g} s. Choose a later time, or check its clock"
    raise InputError(f"{episode.id!r} has no {what} {where}.")


def check_own_picture(subjects: Iterable[str | None], source: object) -> None:
    """Raise an `InputError` if several `subjects` would get the same rows of a video, `source`."""
    if len(names := sorted({subject for subject in subjects if subject is not None})) > 1:
        raise InputError(
            f"{names[0]!r} and {names[1]!r} are both in {source}, so the whole frame would give "
            f"them the same rows. Say where each is with {option('regions', flag='--region')} or "
            f"{option('tracks')}, or choose one with {option('subject')}."
        )


def silent_cameras(episode: Episode, schema: Schema, now: float) -> list[str]:
    """The streams of pictures or boxes in `schema` that show nothing of `episode` at `now`."""

    def is_silent(stream: Stream | None) -> bool:
        if stream is None or not len(known := stream.until(now)):
            return True
        is_masked = known.mask is not None and not known.mask[-1].any()
        return is_masked or not _covers(stream, now, episode.duration)

    seen = [n for n, spec in schema.streams.items() if spec.description.kind in ("video", "boxes")]
    return [name for name in seen if is_silent(episode.streams.get(name))]


def _covers(stream: Stream, now: float, duration: float) -> bool:
    steps = np.diff(stream.times[:1000])
    step = float(np.median(steps)) if len(steps) else 0.0
    rate = getattr(stream.description.encoder, "rate", None)
    step = 1 / rate if rate else step
    known = stream.until(now).times
    last = known[-1] if len(known) else 0.0
    has_ended = now > max(duration, last) + step
    return not has_ended and now - last <= max(LATE_SECONDS, LATE_ROWS * step)
