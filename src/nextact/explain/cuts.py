"""The pasts that explanations ask about: cuts of an episode, and shorter forms of one past.

Taking one action out of the middle would open a gap and join two actions that never met. So a
shorter past loses only its beginning. Its context, its date and time, and all that other subjects
did stay as they are.
"""

from collections.abc import Iterable, Iterator, Mapping

from nextact.forecasts import Forecast
from nextact.models.base import ForecastRequest, Model
from nextact.models.leak_guard import guarded_forecasts
from nextact.timeline import Episode, Past, Segments, Stream
from nextact.timeline.context import context_at

JUST_BEFORE = 1e-6


def just_before(episode: Episode, start: float) -> Past:
    """The past in which an action that starts at this time has not yet begun."""
    if start >= JUST_BEFORE:
        return episode.until(start - JUST_BEFORE)
    # There is no earlier cut, so whatever begins at zero is taken out.
    past = episode.until(0)
    return past.replace(
        segments=None if episode.segments is None else (),
        context=context_at(episode.context, -JUST_BEFORE),
        others={subject: just_before(episode.participants[subject], 0) for subject in past.others},
    )


def before_step(episode: Episode, start: float, row: int) -> Past:
    """The past of the segment in this `row`: it holds those listed earlier with the same start."""
    past = just_before(episode, start)
    if episode.segments is None or len(past.segments or ()) == row:
        return past
    return past.replace(now=start, segments=episode.segments[:row])


def starts_alongside(segments: Segments, row: int, past: Past) -> bool:
    """Whether a segment starts with the one before it, and so does not come next after its `past`.

    Instants of one time do follow each other, for a model that is shown the earlier ones.
    """
    if not row or segments[row - 1].start != segments[row].start:
        return False
    return past.segments is None or segments[row - 1].end != segments[row].start


def forecast_cuts(
    model: Model, episode: Episode, pasts: Iterable[Past], goal: str | None = None
) -> Iterator[Forecast]:
    """A forecast for each of `pasts`, which are cuts of `episode` in order of time.

    Only a model that needs the episode's length is told it.
    """
    ends_at = episode.duration if model.needs_length else None
    return guarded_forecasts(model, (ForecastRequest(past, goal, ends_at) for past in pasts))


def latest_actions(past: Past, count: int) -> Past:
    """Only the latest `count` actions, the first of which starts when the real first did."""
    assert past.segments is not None
    kept = past.segments[len(past.segments) - count :]
    cut = float(kept.starts[0] - past.segments.starts[0]) if count else past.now
    streams = {name: _rows_after(stream, cut) for name, stream in past.streams.items()}
    return _shifted(past.replace(segments=kept, streams=streams), cut)


def latest_rows(past: Past, since: Mapping[str, float]) -> Past:
    """Each stream's rows after its time in `since`.

    The clock stays, or a stream of noise would be credited with telling how much time has passed.
    """
    streams = {name: _rows_after(past.streams[name], time) for name, time in since.items()}
    return past.replace(segments=None, streams=streams)


def _rows_after(stream: Stream, time: float) -> Stream:
    return stream[len(stream.until(time)) :]


def _shifted(past: Past, zero: float) -> Past:
    """The same past, on a clock that starts at `zero`. Everything is as long ago as it was."""
    segments = past.segments and past.segments.shifted(zero)
    streams = {name: rows.replace(times=rows.times - zero) for name, rows in past.streams.items()}
    others = past.each_other(lambda _, other: _shifted(other, zero))
    context = {name: series.shifted(zero) for name, series in past.context_history.items()}
    return past.replace(
        now=past.now - zero, segments=segments, streams=streams, context=context, others=others
    )
