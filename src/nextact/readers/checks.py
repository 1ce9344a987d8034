"""The checks behind `nextact inspect`. Each finding names its rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.readers.episodes import Episodes
from nextact.readers.log import Log, grouped, listed_rows, numbered
from nextact.readers.matching import match_files
from nextact.utils.arrays import Floats, Ints
from nextact.utils.progress import progress
from nextact.utils.text import span

RARE_BELOW = 3  # With fewer, some fold of a cross-validation has at most one to learn from.
OUTLIER_FACTOR = 20
PAST_END_SECONDS = 0.1  # Labels are rounded, and frames are coarse.

Actions = Mapping[str, Ints]


class Finding(NamedTuple):
    """`rows` holds the file and row number of each row concerned."""

    kind: str
    message: str
    rows: list[tuple[str, int]]

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" + f" ({listed_rows(self.rows)})" * bool(self.rows)


def _finding(kind: str, message: str, log: Log, positions: Ints) -> Iterator[Finding]:
    if len(positions):
        yield Finding(kind, message, log.rows_at(np.sort(positions)))


def spellings(log: Log, actions: Actions) -> Iterator[Finding]:
    """Names that are probably a commoner name, mistyped. `actions` has the commonest first."""
    usual: dict[str, str] = {}
    for name, rows in actions.items():
        if (other := usual.setdefault(re.sub(r"[\s_-]+", "", name.casefold()), name)) != name:
            message = f"{name!r} differs from {other!r} only by case or spacing."
            yield from _finding("spelling", message, log, rows)
    uses = Counter(word for name in usual.values() for word in set(name.casefold().split()))
    for plain, other in _one_slip_apart(list(usual)):
        name, other = usual[plain], usual[other]
        # A name that is common, or made of words that other names use, is meant.
        new_word = any(uses[word] == 1 for word in name.casefold().split())
        if new_word and len(actions[name]) <= max(2, len(actions[other]) // 3):
            yield from _finding(
                "spelling", f"{name!r} may be a typo of {other!r}.", log, actions[name]
            )


def _one_slip_apart(names: list[str]) -> Iterator[tuple[str, str]]:
    """Each name with the first earlier one that is a letter away. A number is no slip."""
    from rapidfuzz.distance import OSA

    # Names one slip apart are equal once a letter is left out, so not all pairs need comparing.
    earlier: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if not 3 <= len(name) <= 60:
            continue
        shortened = {
            name,
            *(name[:i] + name[i + 1 :] for i in range(len(name)) if name[i].isalpha()),
        }
        near = sorted({other for key in shortened for other in earlier.get(key, ())[:5]})
        for other in map(names.__getitem__, near):
            if max(len(name), len(other)) > 3 and OSA.distance(name, other) == 1:
                yield name, other
                break
        for key in shortened:
            earlier.setdefault(key, []).append(position)


def rare_actions(log: Log, actions: Actions) -> Iterator[Finding]:
    for name, rows in actions.items():
        if len(rows) < RARE_BELOW:
            times = "once" if len(rows) == 1 else "twice"
            yield from _finding("rare", f"{name!r} occurs {times}: too rare to learn.", log, rows)


def duplicates(episodes: Episodes, order: Ints) -> Iterator[Finding]:
    columns = (episodes.number, episodes.log.start, episodes.log.end, episodes.log.action)
    alike = numbered(*(column[order] for column in columns))
    message = "The same segment is listed more than once."
    yield from _finding("duplicate", message, episodes.log, order[np.bincount(alike)[alike] > 1])


def overlaps(log: Log, order: Ints, gaps: Floats) -> Iterator[Finding]:
    message = "An action starts before an earlier one ends. That is fine if it is meant."
    yield from _finding("overlap", message, log, order[gaps < 0])


def outliers(
    log: Log, order: Ints, gaps: Floats, seconds: Floats, actions: Actions
) -> Iterator[Finding]:
    """Durations and pauses so long that a time is probably mistyped."""
    for name, rows in actions.items():
        if len(timed := rows[seconds[rows] > 0]) >= 5:
            usual = float(np.median(seconds[timed]))
            message = f"{name!r} lasts over {OUTLIER_FACTOR} times its usual {span(usual)}."
            yield from _finding(
                "long", message, log, timed[seconds[timed] > OUTLIER_FACTOR * usual]
            )
    if (gaps > 0).any():
        usual = max(float(np.median(of[of > 0])) for of in (gaps, seconds) if (of > 0).any())
        message = f"A pause of over {span(OUTLIER_FACTOR * usual)} comes before an action."
        yield from _finding("gap", message, log, order[gaps > OUTLIER_FACTOR * usual])


def past_stated_end(episodes: Episodes) -> Iterator[Finding]:
    late = np.flatnonzero(_last_times(episodes) > episodes.log.length + PAST_END_SECONDS)
    message = "A segment goes past the stated length of its recording."
    yield from _finding("past the end", message, episodes.log, late)


def against_videos(episodes: Episodes, folder: Path, fps: float | None) -> Iterator[Finding]:
    from nextact.video import find_videos, video_length

    paths = [path for same_name in find_videos(folder).values() for path in same_name]
    videos, last = match_files(episodes.ids, paths), _last_times(episodes)
    for number, rows in progress(grouped(episodes.number).items(), "Measuring videos"):
        episode_id = episodes.ids[number]
        if episode_id not in videos:
            yield from _finding("no video", f"{episode_id!r} has no video.", episodes.log, rows)
            continue
        try:
            length = video_length(videos[episode_id], fps)
        except InputError as error:
            yield from _finding("bad video", str(error), episodes.log, rows)
            continue
        late = rows[last[rows] > length + PAST_END_SECONDS]
        message = f"{videos[episode_id]} ends at {length:.2f} s, before its labels do."
        yield from _finding("past the end", message, episodes.log, late)
    for path in sorted(set(paths).difference(videos.values())):
        yield Finding("no labels", f"{path} has no labels.", [])


def _last_times(episodes: Episodes) -> Floats:
    return np.where(np.isinf(episodes.log.end), episodes.log.start, episodes.log.end)
