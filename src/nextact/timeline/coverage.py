"""Whether an episode's rows reach a moment, so that a forecast for it rests on something."""

import numpy as np

from nextact.errors import InputError
from nextact.timeline.clock import Moment
from nextact.timeline.episode import Episode, Past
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


def check_covered(episode: Episode, now: float) -> None:
    """Raise an `InputError` unless a stream of `episode` has rows up to about `now`."""
    streams = episode.streams.values()
    if any(_covers(stream, now, episode.duration) for stream in streams):
        return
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


def _covers(stream: Stream, now: float, duration: float) -> bool:
    steps = np.diff(stream.times[:1000])
    step = float(np.median(steps)) if len(steps) else 0.0
    rate = getattr(stream.description.encoder, "rate", None)
    step = 1 / rate if rate else step
    known = stream.until(now).times
    last = known[-1] if len(known) else 0.0
    has_ended = now > max(duration, last) + step
    return not has_ended and now - last <= max(LATE_SECONDS, LATE_ROWS * step)
