"""Signs that a column of context was filled in after the fact, and so would give answers away."""

from collections.abc import Iterator, Mapping

import numpy as np

from nextact.readers.context import is_known
from nextact.readers.episodes import EpisodeRows
from nextact.readers.log import factorise, first_rows, largest_each, next_starts
from nextact.utils.arrays import Array, Bools, Floats, Ints

# What is known beforehand seldom explains this share of a time, or puts right this share of errors.
_EXPLAINED, _CORRECTED = 0.9, 0.8
_FEWEST = 8  # With fewer examples, chance does as well.


def hindsight_checks(episodes: EpisodeRows, complete: Bools) -> Iterator[tuple[str, str, Ints]]:
    """The kind, message and rows of each finding, given which episodes are `complete`."""
    log, order = episodes.log, episodes.order
    for name, column in {**log.context, **log.attributes}.items():
        values, episode = column[order], episodes.number[order]
        if not (known := is_known(values)).any():
            continue
        fixed = factorise(episode[known], values[known]).max() == factorise(episode[known]).max()
        signs = [*_episode_signs(episodes, values, complete)] if fixed else []
        if sign := next(iter(signs or _row_signs(episodes, values)), None):
            message = f"{name!r} looks filled in after the fact: it {sign}. If so, leave it out."
            yield "hindsight", message, order[known][:1]


def _episode_signs(episodes: EpisodeRows, values: Array, complete: Bools) -> Iterator[str]:
    """For a column with one value in each episode, read at the episode's first row."""
    log, order = episodes.log, episodes.order
    episode = factorise(episodes.number[order])
    first = first_rows(episode)
    last, action = np.r_[first[1:], len(order)] - 1, factorise(log.action[order])
    value, over = values[first], complete[episodes.number[order][first]]
    known = is_known(value)
    if min(over.sum(), (~over).sum()) >= 3 and known[over].mean() > 0.9 > 9 * known[~over].mean():
        yield "is blank in the episodes that are still open, and hardly elsewhere"
    if (rows := np.flatnonzero(known & over)).size < _FEWEST:
        return
    ends = largest_each(np.fmax(log.start, episodes.ends)[order], episode, len(first))
    lengths = {
        "the episode's length": np.fmax(ends, log.length[order][first]),
        "the episode's number of steps": (last - first).astype(float),
    }
    # An episode that has begun shows its first action anyway.
    yield from _told(value[rows], action[first][rows], _at(lengths, rows))
    if _foretells(value[rows], action[first][rows], action[last][rows]):
        yield "tells the episode's last action"
    paths = factorise(np.array([part.tobytes() for part in np.split(action, first[1:])], object))
    kinds = [
        factorise(*of).max() + 1
        for of in ([paths[rows]], [value[rows]], [paths[rows], value[rows]])
    ]
    if len(set(kinds)) == 1 and _FEWEST <= kinds[0] <= len(rows) - 2:
        yield "names the episode's whole sequence of actions"


def _row_signs(episodes: EpisodeRows, values: Array) -> Iterator[str]:
    log, order = episodes.log, episodes.order
    episode, action = factorise(episodes.number[order]), factorise(log.action[order])
    start, end = log.start[order], episodes.ends[order]
    last = np.r_[first_rows(episode)[1:], len(order)] - 1
    times = {
        "how long its own row lasts": end - start,
        "when the next action starts": next_starts(start, episode) - start,
    }
    # In a few episodes, any running count tells what is left as well.
    if len(last) >= _FEWEST:
        times["the time left"] = (
            largest_each(np.fmax(start, end), episode, len(last))[episode] - start
        )
    rows = np.flatnonzero(is_known(values))
    yield from _told(values[rows], action[rows], _at(times, rows))
    if isinstance(values[rows[0]], float) and _is_end(
        values[rows], start[rows], end[rows], episode[rows]
    ):
        yield "tells when its own row ends"
    following = np.roll(action, -1)
    following[last] = -1
    # What the last two actions, or the step's number, tell is no hindsight.
    before = np.where(np.diff(episode, prepend=-1) == 0, np.roll(action, 1), -1)
    step = np.arange(len(order)) - first_rows(episode)[episode]
    rivals = [factorise(action, of)[rows] for of in (before, step)]
    if _foretells(values[rows], action[rows], following[rows], *rivals):
        yield "tells the next action"


def _at(columns: Mapping[str, Floats], rows: Ints) -> dict[str, Floats]:
    return {name: column[rows] for name, column in columns.items()}


def _told(values: Array, action: Ints, times: Mapping[str, Floats]) -> Iterator[str]:
    """The `times` that the values explain nearly in full, beyond what the action does."""
    for name, seconds in times.items():
        if (timed := np.isfinite(seconds)).sum() < _FEWEST:
            continue
        of, given = values[timed], action[timed]
        rest = _centred(_ranks(seconds[timed].round(6)), given)
        if isinstance(of[0], float):
            own = _centred(_ranks(of.astype(float)), given)
            explained = (own @ rest) ** 2 / max(float(own @ own), 1e-9)
        else:
            kind = factorise(given, of)
            others = np.bincount(kind)[kind] - 1
            guess = (np.bincount(kind, rest)[kind] - rest) / np.maximum(others, 1)
            explained = rest @ rest - (rest - guess) @ (rest - guess)
        free = timed.sum() - len(np.unique(given))
        if free >= _FEWEST - 1 and explained > _EXPLAINED * (rest @ rest) > 1e-6:
            yield f"tells {name}"


def _is_end(values: Array, start: Floats, end: Floats, episode: Ints) -> bool:
    """Whether the values keep time with their rows' ends, and far better than with the starts."""
    if (timed := np.isfinite(end)).sum() < _FEWEST + len(np.unique(episode)):
        return False
    own, *clocks = (
        _centred(of[timed].astype(float), episode[timed]) for of in (values, start, end)
    )
    by_start, by_end = (own @ own - (own @ of) ** 2 / max(float(of @ of), 1e-9) for of in clocks)
    return bool(by_end < (1 - _EXPLAINED) * by_start and by_start > 1e-12 * (own @ own))


def _foretells(values: Array, action: Ints, outcome: Ints, *rivals: Ints) -> bool:
    """Whether the values put right most errors of guessing from the action or `rivals`."""
    without = min(_errors(given, outcome) for given in (action, *rivals))
    if isinstance(values[0], float) and len(np.unique(values.astype(float))) > 50:
        values = _ranks(values.astype(float)) * 20 // len(values)
    errors = _errors(factorise(action, values), outcome)
    return without >= _FEWEST / 2 and errors <= (1 - _CORRECTED) * without


def _errors(given: Ints, outcome: Ints) -> int:
    """Of guessing the commonest outcome for each of `given`. What is seen once counts as wrong."""
    pair = factorise(given, outcome)
    best = np.zeros(given.max() + 1, dtype=int)
    np.maximum.at(best, given, np.bincount(pair)[pair])
    return len(given) - int(best[best > 1].sum())


def _ranks(numbers: Floats) -> Floats:
    ordered = np.sort(numbers)
    return (ordered.searchsorted(numbers) + ordered.searchsorted(numbers, side="right")) / 2


def _centred(numbers: Floats, group: Ints) -> Floats:
    means = np.bincount(group, numbers) / np.maximum(np.bincount(group), 1)
    return np.asarray(numbers - means[group])
