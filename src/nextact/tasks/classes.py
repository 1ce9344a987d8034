"""The classes that answers are scored in, whichever of them a model knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nextact import metrics
from nextact.forecasts import Probabilities
from nextact.timeline import Dataset, Vocabulary
from nextact.utils.arrays import Array, Bools, Floats, Ints

ACTION = "action"


class Classes:
    """All actions and goals of a fold. `counts` holds each action's training segments.

    Mean recall ranks by probability over a power of that count. Without `counts`, it ranks
    scores as they are.
    """

    def __init__(self, train: Dataset, test: Dataset, *, favour_rare: bool = True) -> None:
        names = tuple(dict.fromkeys([*train.vocabulary, *test.vocabulary]))
        self.actions = Dataset([], actions=names, parts=test.parts | train.parts).vocabulary
        goals = {episode.goal for data in (train, test) for episode in data.values()}
        self.goals = Vocabulary(tuple(sorted(goal for goal in goals if goal is not None)))
        self.counts: Ints | None = None
        if favour_rare:
            self.counts = np.pad(train.schema.counts, (0, len(names) - len(train.vocabulary)))
        self._places: dict[tuple[int, int], tuple[Vocabulary, Ints | None]] = {}

    def part(self, part: str) -> tuple[Vocabulary, Ints]:
        """The values of a part, and each action's number among them. "action" is the whole."""
        if part == ACTION:
            return self.actions, np.arange(len(self.actions))
        return self.actions.part(part)

    def aligned(self, answer: Probabilities, vocabulary: Vocabulary | None = None) -> Floats:
        """An answer in the order of `vocabulary`, or of the actions. What it lacks has zero."""
        wanted = self.actions if vocabulary is None else vocabulary
        key = id(answer.vocabulary), id(wanted)
        if key not in self._places:
            same = answer.vocabulary.names == wanted.names
            # The vocabulary is held so that its id is not given to another.
            self._places[key] = (
                answer.vocabulary,
                None if same else answer.vocabulary.encode(wanted),
            )
        places = self._places[key][1]
        return answer.array if places is None else np.append(answer.array, 0.0)[places]


@dataclass(frozen=True)
class Subset:
    """Queries that are also scored apart: those of some episodes, or with some true classes.

    `classes` gives names by part, since a tail verb need not belong to a tail noun:
    `{"verb": {...}, "action": {...}}`. A part that it leaves out is not limited.
    """

    name: str
    classes: Mapping[str, Collection[str]] = field(default_factory=dict)
    episodes: Collection[str] | None = None

    def has_episodes(self, episodes: Sequence[str]) -> Bools:
        return np.array([self.episodes is None or name in self.episodes for name in episodes])

    def has_classes(self, part: str, names: Iterable[str]) -> Bools:
        return np.array([part not in self.classes or name in self.classes[part] for name in names])


def mask_of(vocabulary: Vocabulary, truths: Sequence[Collection[str]]) -> Bools:
    """(truths, classes): which classes each truth holds."""
    mask = np.zeros((len(truths), len(vocabulary)), dtype=bool)
    rows = [row for row, names in enumerate(truths) for _ in names]
    mask[rows, vocabulary.encode(name for names in truths for name in names)] = True
    return mask


def hits(truth: Array, probabilities: Floats, k: int = 1) -> Floats:
    """Top-k hits, where a class that was given no chance is a miss even if places are left."""
    return metrics.top_k_hits(truth, np.where(probabilities > 0, probabilities, -np.inf), k)
