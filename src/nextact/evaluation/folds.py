"""What is trained on, what is held out, and which queries are asked of it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeVar

import numpy as np

from nextact.errors import InputError, option_name
from nextact.tasks import Protocol, Query
from nextact.tasks.targets import labels_of
from nextact.timeline import ContextSeries, Dataset, Episode
from nextact.timeline.digest import episode_digest
from nextact.utils.arrays import Ints

MIN_STARTS_TO_SPLIT = 10

Sample = int | Literal["auto"] | None
AnyFold = TypeVar("AnyFold")


@dataclass(frozen=True, eq=False)
class Fold:
    """Episodes to train on, and held-out ones to score on.

    Attributes:
        train: What the models are fitted to.
        test: What they are asked about.
        name: Tells it from the other folds, in results and query files.
        recognised: For the inputs "inferred": gives a query's episode as a recogniser labelled it.
        start: Ask nothing before this time, since `train` holds what came earlier.
        resample_groups: The bootstrap draws whole groups, as where episodes are windows of a track.

    Examples:
        >>> import nextact
        >>> data = nextact.datasets.simulate(10)
        >>> ids = list(data)
        >>> fold = Fold(train=data.subset(ids[:8]), test=data.subset(ids[8:]))
        >>> len(fold.train), len(fold.test)
        (8, 2)
    """

    train: Dataset
    test: Dataset
    name: str = "1"
    recognised: Callable[[Query], Episode] | None = None
    start: float | None = None
    resample_groups: bool = False

    def bootstrap_units(self, queries: Sequence[Query]) -> Ints:
        """For each query, the number of what the bootstrap draws: its episode, or its group.

        Args:
            queries: Queries of `test`.
        """
        names = [query.episode for query in queries]
        if self.resample_groups:
            names = [self.test[name].group or name for name in names]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        return np.array([numbers[name] for name in names])


def held_out_folds(data: Dataset, count: int, seed: int) -> tuple[list[Fold], str]:
    """Folds by group, else by episode, else by time; and how they were made, in words."""
    _check_whole(seed=seed, folds=count)
    if count < 2:
        raise InputError(
            f"Cannot cross-validate with {count} fold. Give {option_name('folds')} 2 or more."
        )
    if len(data) == 1:
        folds = _folds_in_time(data, count)
        return folds, f"{len(folds)} stretches of time, each forecast from what came before it"
    folds = []
    for number, ids in enumerate(data.folds(count, seed), 1):
        rest = sorted(set(data).difference(ids))
        if not any(data[name].segments for name in rest):
            raise InputError(
                f"Holding out {', '.join(map(repr, ids[:3]))} leaves no action to learn from. "
                "Label the actions of more episodes or groups."
            )
        folds.append(Fold(data.subset(rest), data.subset(sorted(ids)), str(number)))
    by_group = len({episode.group for episode in data.values()}) > 1
    return folds, f"{len(folds)} folds by {'group' if by_group else 'episode'}"


def _folds_in_time(data: Dataset, count: int) -> list[Fold]:
    """The first third is only trained on. The rest is cut into stretches of as many actions."""
    (episode,) = data.values()
    starts = np.unique(labels_of(episode).starts)
    if len(starts) < MIN_STARTS_TO_SPLIT:
        raise InputError(
            f"One episode with {len(starts)} starts is too little to hold any out. "
            f"Give several episodes, or one with at least {MIN_STARTS_TO_SPLIT} actions."
        )
    numbers = np.linspace(len(starts) / 3, len(starts), min(count, len(starts) // 4) + 1)
    edges = starts[numbers[:-1].astype(int)].tolist()
    stages = [data.with_episodes([_truncated(episode, edge)]) for edge in edges] + [data]
    return [
        Fold(stages[number], stages[number + 1], str(number + 1), start=edge)
        for number, edge in enumerate(edges)
    ]


def _truncated(episode: Episode, time: float) -> Episode:
    past = episode.until(time)
    series = {n: c.until(time) for n, c in episode.context.items() if isinstance(c, ContextSeries)}
    return episode.replace(
        segments=past.segments,
        streams=past.streams,
        context={**episode.context, **series},
        duration=time,
        complete=False,
    )


def only_numbered(folds: list[AnyFold], numbers: Iterable[int]) -> list[AnyFold]:
    """The folds or splits with these numbers, from 1. No numbers means all of them."""
    chosen = []
    for number in dict.fromkeys(numbers):
        if number not in range(1, len(folds) + 1):
            raise InputError(f"There is no fold {number!r}. Give one from 1 to {len(folds)}.")
        chosen.append(folds[number - 1])
    return chosen or folds


def sample_size(sample: Sample, auto: int | None) -> int | None:
    """The number of cuts that `sample` means, with 0 or None for all."""
    return auto if sample == "auto" else sample


def choose_queries(
    protocol: Protocol, folds: Sequence[Fold], sample: int | None, seed: int
) -> tuple[list[list[Query]], str | None]:
    """Each fold's queries, by episode and time; and a note if they are only a seeded sample."""
    _check_whole(seed=seed, sample=sample or 0)
    starts = [-np.inf if fold.start is None else fold.start for fold in folds]
    sources = [
        (number, episode, np.flatnonzero(protocol.cuts(episode) >= starts[number]))
        for number, fold in enumerate(folds)
        for episode in fold.test.values()
        if episode.segments is not None
    ]
    edges = np.cumsum([0, *(len(numbers) for _, _, numbers in sources)])
    total = int(edges[-1])
    classes = max(len(fold.train.vocabulary) for fold in folds)
    most = min(sample or total, protocol.max_cuts(classes) or total)
    picked, note = np.arange(total), None
    if most < total:
        picked = np.sort(np.random.default_rng(seed).choice(total, most, replace=False))
        note = (
            f"A sample of {most:,} of the {total:,} cuts was asked about, drawn with seed {seed}."
        )
    queries: list[list[Query]] = [[] for _ in folds]
    bounds = picked.searchsorted(edges)
    for place, (number, episode, numbers) in enumerate(sources):
        chosen = numbers[picked[bounds[place] : bounds[place + 1]] - edges[place]]
        if len(chosen):
            queries[number] += sorted(protocol.build(episode, chosen), key=lambda query: query.now)
    return queries, note


def _check_whole(**numbers: object) -> None:
    for name, number in numbers.items():
        if not isinstance(number, Integral) or int(number) < 0:
            raise InputError(
                f"{option_name(name)} is {number!r}. Give a whole number, not below zero."
            )


def fingerprint(folds: Sequence[Fold]) -> str:
    """A short digest of the splits, their labels, and a sample of each stream's rows."""
    digests: dict[int, bytes] = {}
    combined = hashlib.sha256()
    for fold in folds:
        for data in (fold.train, fold.test):
            combined.update(b"split")
            for name in sorted(data):
                episode = data[name]
                if id(episode) not in digests:
                    digests[id(episode)] = episode_digest(episode)
                combined.update(digests[id(episode)])
    return combined.hexdigest()[:16]
