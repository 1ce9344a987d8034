"""Where episodes are cut, and what is true there."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nextact.errors import InputError
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.arrays import Array, Floats, Ints

NO_CUTS: Floats = np.empty(0)


def labels_of(episode: Episode) -> Segments:
    """The episode's segments; none if it is not labelled."""
    return episode.segments or Segments()


def grid(step: float, stop: float) -> Floats:
    """`step`, twice that and so on, before `stop`. Nothing in the labels decides where they are."""
    moments = round_times(step * np.arange(1, math.ceil(stop / step) + 1))
    return moments[moments < stop]


def round_times(times: Floats) -> Floats:
    """Rounded to nanoseconds, since a float sum puts 0.1 + 0.2 after a boundary at 0.3."""
    return np.round(times, 9)


def starts_or_grid(episode: Episode, every: float | None, stop: float) -> Floats:
    """Cuts before `stop` that say nothing of what follows: at each start, or at a regular step."""
    if every is not None:
        return grid(every, stop)
    starts = np.unique(labels_of(episode).starts)
    return starts[starts < stop]


def before_last_start(episode: Episode, every: float | None) -> Floats:
    """`starts_or_grid`, for as long as another action is to start."""
    return starts_or_grid(episode, every, labels_of(episode).starts.max(initial=0.0))


def window_starts(episode: Episode, horizon: float) -> Floats:
    """Cuts every `horizon` seconds, for as long as that much of the episode follows."""
    return grid(horizon, episode.duration - horizon * (1 - 1e-9))


def time_at(episode: Episode, fraction: float, fps: float | None) -> float:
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
    found: list[tuple[str, ...]] = [()] * len(times)
    for action, first, last in sorted(_runs(times, labels_of(episode).actions, *spans(episode))):
        alone = (action,)
        found[first:last] = [old if action in old else old + alone for old in found[first:last]]
    return found


def one_label_each(times: Floats, actions: Ints, starts: Floats, ends: Floats) -> Ints:
    """At each of `times`, which ascend, the action under way that is listed last, or else -1."""
    frames = np.full(len(times), -1)
    for action, first, last in _runs(times, actions, starts, ends):
        frames[first:last] = action
    return frames


def _runs(times: Floats, actions: Array, starts: Floats, ends: Floats) -> Iterator[tuple[Any, ...]]:
    """Each action that covers some of `times`, with the bounds of their slice."""
    firsts, lasts = times.searchsorted(starts), times.searchsorted(ends)
    covering = lasts > firsts
    return zip(*(column[covering].tolist() for column in (actions, firsts, lasts)), strict=True)


def only_points(data: Dataset) -> bool:
    """Whether no action that has ended took any time."""
    labels = (labels_of(episode) for episode in data.values())
    return not any((segments.ends > segments.starts).any() for segments in labels)


def check_positive(name: str, *values: float | None, most: float = math.inf) -> None:
    """Refuse a setting unless it has values, each None or above 0 and below `most`."""
    if not values:
        raise InputError(f"{name} is missing. Give at least one.")
    for value in values:
        if value is not None and not 0 < value < most:
            bound = "" if most == math.inf else f" and below {most:g}"
            raise InputError(f"{name} is {value:g}. Give a finite number above 0{bound}.")
