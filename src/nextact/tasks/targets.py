"""Where episodes are cut, and what is true there."""

import math

import numpy as np

from nextact.errors import InputError
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.arrays import Floats, Ints

NO_CUTS: Floats = np.empty(0)
ONLY_POINTS = "the actions are points in time, so none is ever under way"


def labels_of(episode: Episode) -> Segments:
    return episode.segments or Segments()


def query_id(episode: Episode, now: float) -> str:
    return f"{episode.id}@{now:.15g}"


def grid(step: float, stop: float) -> Floats:
    """`step`, twice that and so on, before `stop`. Nothing in the labels decides where they are."""
    moments = tidy(step * np.arange(1, math.ceil(stop / step) + 1))
    return moments[moments < stop]


def tidy(times: Floats) -> Floats:
    """Without the dust of float sums, which would put 0.1 + 0.2 after a boundary at 0.3."""
    return np.round(times, 9)


def starts_or_grid(episode: Episode, every: float | None, stop: float) -> Floats:
    """Cuts before `stop` that say nothing of what follows: at each start, or at a regular step."""
    if every is not None:
        return grid(every, stop)
    starts = np.unique(labels_of(episode).starts)
    return starts[starts < stop]


def share_of(episode: Episode, fraction: float, fps: float | None) -> float:
    """The time at a fraction of an episode; with `fps`, after that share of its whole frames."""
    if fps is None:
        return fraction * episode.duration
    return int(fraction * round(episode.duration * fps)) / fps


def spans(episode: Episode) -> tuple[Floats, Floats]:
    """Starts and ends, where an action still running lasts as long as the recording."""
    segments = labels_of(episode)
    return segments.starts, np.fmin(segments.ends, episode.duration)


def under_way(episode: Episode, times: Floats) -> list[tuple[str, ...]]:
    """The sorted actions under way at each of `times`, which ascend."""
    firsts, lasts = (times.searchsorted(edge) for edge in spans(episode))
    covering = np.flatnonzero(lasts > firsts)
    runs = zip(
        *(column[covering].tolist() for column in (labels_of(episode).actions, firsts, lasts)),
        strict=True,
    )
    found: list[tuple[str, ...]] = [()] * len(times)
    for action, first, last in sorted(runs):
        alone = (action,)
        found[first:last] = [old if action in old else old + alone for old in found[first:last]]
    return found


def one_label_each(times: Floats, actions: Ints, starts: Floats, ends: Floats) -> Ints:
    """At each of `times`, the action under way that is listed last; -1 where none is."""
    frames = np.full(len(times), -1)
    firsts, lasts = times.searchsorted(starts).tolist(), times.searchsorted(ends).tolist()
    for action, first, last in zip(actions.tolist(), firsts, lasts, strict=True):
        frames[first:last] = action
    return frames


def only_points(data: Dataset) -> bool:
    """Whether no action that has ended took any time."""
    labels = (labels_of(episode) for episode in data.values())
    return not any((segments.ends > segments.starts).any() for segments in labels)


def check_positive(name: str, *values: float | None, most: float = math.inf) -> None:
    if not values:
        raise InputError(f"{name} is missing. Give at least one.")
    for value in values:
        if value is not None and not 0 < value < most:
            bound = "" if most == math.inf else f" and below {most:g}"
            raise InputError(f"{name} is {value:g}. Give a finite number above 0{bound}.")
