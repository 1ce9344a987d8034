"""The kinds of input that a forecast is made from, and showing a model no more than those."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from nextact.errors import NextactWarning
from nextact.timeline import Dataset, Episode

# What a run may declare, and the kinds of input that a model must take for it.
INPUTS = {
    "labels": ("labels",),
    "inferred": ("labels",),
    "features": ("features",),
    "labels+features": ("labels", "features"),
}

# The sources of context. A column's is its name after `COLUMN`.
CLOCK, SUBJECT, OTHERS, COLUMN = "clock", "subject", "others", "column "
MOST_COLUMNS_NAMED = 5


def with_only(data: Dataset, inputs: str) -> Dataset:
    """`data` without what `inputs` does not declare. Its subjects see each other likewise."""
    if inputs == "features":
        return data.with_episodes(episode.replace(segments=None) for episode in data.values())
    if inputs != "labels+features" and any(episode.streams for episode in data.values()):
        return data.with_episodes(episode.replace(streams=None) for episode in data.values())
    return data


def context_sources(data: Dataset) -> tuple[str, ...]:
    """The sources of context that `data` has. A subject counts where there is more than one."""
    episodes = data.values()
    has = {
        CLOCK: any(episode.origin is not None for episode in episodes),
        SUBJECT: len({episode.subject for episode in episodes} - {None}) > 1,
        **{COLUMN + name: True for episode in episodes for name in episode.context},
        OTHERS: any(episode.participants for episode in episodes),
    }
    return tuple(source for source, found in has.items() if found)


def with_context(data: Dataset, kept: Collection[str], alias: str = "subject") -> Dataset:
    """`data` with only the `kept` sources of context, and with the same `fold_units`.

    Subjects who still see each other need names, so each episode's is `alias` and a number.
    """
    recordings = {name: ids[0] for ids in data.recordings() if len(ids) > 1 for name in ids}
    # Where a recording is dissolved, a group holds its episodes together in its place.
    dissolved = bool(recordings) and OTHERS not in kept
    groups: dict[str, str] = {}
    if dissolved:
        unit, units = data.fold_units()
        for ids in units:
            groups |= dict.fromkeys(ids, (unit == "group" and data[ids[0]].group) or ids[0])

    def stripped(number: int, episode: Episode) -> Episode:
        unnamed = f"{alias} {number}" if OTHERS in kept and episode.participants else None
        shown = {
            "origin": episode.origin if CLOCK in kept else None,
            "timezone": episode.timezone if CLOCK in kept else None,
            "subject": episode.subject if SUBJECT in kept else unnamed,
            "context": {n: c for n, c in episode.context.items() if COLUMN + n in kept},
            # Named anew, since recordings of one name may differ only in their origins.
            "recording": None if dissolved else recordings.get(episode.id),
            "group": groups.get(episode.id, episode.group),
        }
        same = all(getattr(episode, field) == value for field, value in shown.items())
        return episode if same else episode.replace(**shown)

    return data.with_episodes(stripped(*each) for each in enumerate(data.values(), 1))


def context_text(sources: Sequence[str]) -> str:
    """Such as "the clock, the subject and the columns Team and Start X"."""
    columns = [source.removeprefix(COLUMN) for source in sources if source.startswith(COLUMN)]
    named = f"{len(columns)} columns"
    if len(columns) <= MOST_COLUMNS_NAMED:
        named = f"the column{'s' * (len(columns) > 1)} {listed(columns)}"
    words = ["the clock"] * (CLOCK in sources) + ["the subject"] * (SUBJECT in sources)
    return listed(words + ["the other subjects"] * (OTHERS in sources) + [named] * bool(columns))


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


@contextmanager
def ignoring_unseen_actions() -> Iterator[None]:
    """Within this, an action that training lacks gives no warning. Held-out data often has one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Never seen in training", NextactWarning)
        yield
