"""The episodes that the checks ask about: simulated ones, and any with its future rewritten."""

from datetime import UTC, datetime

import numpy as np

from nextact.datasets import simulate
from nextact.timeline import ContextSeries, Dataset, Episode, Segment, Stream, Vocabulary

EPISODES = 10
FIRST_DATE = datetime(2024, 3, 4, 8, tzinfo=UTC).timestamp()
HOURS_APART = 7
STEP_SECONDS = 10.0


def simulated_pairs(features: bool) -> Dataset:
    """Simulated episodes with dates and context, and two subjects to a recording."""
    data = simulate(EPISODES, features=features)

    def placed(number: int, episode: Episode) -> Episode:
        times = np.arange(0, episode.duration, STEP_SECONDS)
        loads = np.random.default_rng(number).random(len(times)).round(2).tolist()
        return episode.replace(
            origin=FIRST_DATE + number // 2 * HOURS_APART * 3600,
            subject=("left", "right")[number % 2],
            recording=f"recording-{number // 2 + 1}",
            context={"bench": "ABC"[number % 3], "load": ContextSeries(times, loads)},
        )

    return data.with_episodes(placed(*numbered) for numbered in enumerate(data.values()))


def long_episodes() -> Dataset:
    """Each opens, takes 30 to 50 steps in any order, and closes with the same three."""
    rng = np.random.default_rng(0)

    def episode(number: int) -> Episode:
        middle = rng.choice(["cut", "fit", "glue", "sand"], rng.integers(30, 51)).tolist()
        steps = enumerate(["open", *middle, "check", "seal", "ship"])
        segments = [(action, n * STEP_SECONDS, (n + 1) * STEP_SECONDS) for n, action in steps]
        return Episode(f"long-{number + 1}", segments)

    return Dataset(map(episode, range(3 * EPISODES)), simulated=True)


def rewritten(episode: Episode, now: float, actions: Vocabulary) -> Episode:
    """Another episode with the same past at `now`, whose other subjects are rewritten too."""
    length = 2 * max(episode.duration, now) + STEP_SECONDS
    context = {
        name: _rewritten_series(column, now) if isinstance(column, ContextSeries) else column
        for name, column in episode.context.items()
    }
    return episode.replace(
        id="rewritten",
        goal=None,
        duration=length,
        segments=_rewritten_segments(episode, now, length, actions),
        streams={name: _rewritten_rows(s, now, length) for name, s in episode.streams.items()},
        context=context,
        participants={who: rewritten(e, now, actions) for who, e in episode.participants.items()},
    )


def _moved(time: float, now: float) -> float:
    return time if time <= now else now + 1.7 * (time - now)


def _rewritten_segments(
    episode: Episode, now: float, length: float, actions: Vocabulary
) -> list[Segment] | None:
    if episode.segments is None:
        return None
    segments = []
    for action, start, end in episode.segments:
        if start > now:
            action = actions.names[(actions.index.get(action, 0) + 1) % len(actions)]
        segments.append(Segment(action, _moved(start, now), end and _moved(end, now)))
    return [*segments, Segment(actions.names[0], length - 1, length)]


def _rewritten_rows(stream: Stream, now: float, length: float) -> Stream:
    known = stream.until(now)
    later = 1 - stream.values[len(known) :: 2][::-1]
    times = np.r_[known.times, np.linspace(now, length, len(later) + 1)[1:]]
    mask = None if known.mask is None else np.r_[known.mask, np.ones(later.shape, bool)]
    return stream.replace(times=times, values=np.r_[known.values, later], mask=mask)


def _rewritten_series(series: ContextSeries, now: float) -> ContextSeries:
    known = len(series.until(now))
    later = [f"not {v}" if isinstance(v, str) else v + 1 for v in series.values[known:]]
    times = [_moved(time, now) for time in series.times.tolist()]
    return ContextSeries(times, [*series.values[:known], *later])
