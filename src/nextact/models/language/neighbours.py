"""Finding the positions in the training data whose recent actions are most similar to a past's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from nextact.models.language.text import as_words
from nextact.timeline import Dataset, Past, Schema
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# What follows an episode's last action: the activity ended, or only its log did.
END, CUT = -1, -2
# The weight of each earlier action, relative to the one after it.
DECAY = 0.7


@storable("Transcripts")
@dataclass(frozen=True, eq=False)
class Transcripts:
    """Each training episode's actions in order, and then `END` or `CUT`, all in one row.

    A position is an index in that row: `actions[position]` comes next. `episodes` numbers the
    episode of each position, and `goals` holds each episode's goal, or -1.
    """

    actions: Ints
    episodes: Ints
    goals: Ints

    @classmethod
    def of(cls, data: Dataset, schema: Schema) -> Self:
        """The transcripts of the labelled episodes of `data`, numbered by `schema`."""
        rows, goals = [], []
        for episode in data.values():
            if episode.segments:
                numbers = schema.actions.encode(episode.segments.actions)
                rows.append(np.append(numbers, END if episode.complete else CUT))
                goals.append(schema.goals.index.get(episode.goal or "", -1))
        episodes = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return cls(np.concatenate(rows), episodes, np.array(goals))

    @cached_property
    def firsts(self) -> Ints:
        """For each position, the first position of its episode."""
        return self.episodes.searchsorted(self.episodes)

    def goal(self, position: int) -> int:
        """The goal of this position's episode, or -1."""
        return int(self.goals[self.episodes[position]])

    def before(self, position: int, count: int) -> list[int]:
        """The last `count` actions before this position."""
        return list(self.actions[max(position - count, self.firsts[position]) : position].tolist())

    def after(self, position: int, count: int) -> list[int]:
        """The next `count` actions, or fewer and then `END` if the activity ends."""
        stop = min(position + count, self.episodes.searchsorted(self.episodes[position], "right"))
        return [action for action in self.actions[position:stop].tolist() if action != CUT]


class NeighbourIndex:
    """Compares the last `depth` actions by the TF-IDF of their words, so a new name matches too."""

    def __init__(self, schema: Schema, transcripts: Transcripts, depth: int) -> None:
        self.schema, self.transcripts, self.depth = schema, transcripts, depth
        earlier = np.arange(len(transcripts.actions)) - np.arange(1, depth + 1)[:, None]
        # (depth, positions): the action so many steps before each position, or -1 before the start.
        self._recent = np.where(
            earlier >= transcripts.firsts, transcripts.actions[np.maximum(earlier, 0)], -1
        )

    def similarity(self, history: Sequence[str], goal: str | None = None) -> Floats:
        """How similar each position's past is to `history`; -inf at an end or for another goal."""
        recent = list(history[::-1][: self.depth])
        # (depth, actions + 1), where the last column stands for "before the start".
        similar = np.zeros((self.depth, len(self.schema.actions) + 1))
        if recent:
            tfidf, actions = _tfidf(self.schema.actions.names)
            similar[: len(recent), :-1] = (tfidf.transform(recent) @ actions.T).toarray()
        similar[len(recent) : len(recent) + 1, -1] = 1
        weights = DECAY ** np.arange(self.depth)
        in_order = weights @ np.take_along_axis(similar, self._recent, axis=1)
        # People do the same things in many orders, so every pair of actions counts a little.
        in_any_order = weights @ (weights @ similar / weights.sum())[self._recent]
        usable = self.transcripts.actions >= 0
        if goal is not None:
            goals = self.transcripts.goals[self.transcripts.episodes]
            if (of_goal := goals == self.schema.goals.index[goal]).any():
                usable &= of_goal
        return np.where(usable, in_order + in_any_order, -np.inf)

    def nearest(
        self, history: Sequence[str], count: int, goal: str | None = None
    ) -> tuple[Ints, Floats]:
        """The best position in each of the `count` most similar episodes, and its similarity."""
        similarity = self.similarity(history, goal)
        episodes = self.transcripts.episodes
        best = np.maximum.reduceat(similarity, np.flatnonzero(np.diff(episodes, prepend=-1)))
        tops = np.flatnonzero((similarity == best[episodes]) & np.isfinite(similarity))
        tops = tops[np.unique(episodes[tops], return_index=True)[1]]
        positions = tops[np.argsort(-similarity[tops], kind="stable")[:count]]
        return positions, similarity[positions]


@lru_cache(maxsize=4)
def _tfidf(names: tuple[str, ...]) -> tuple[Any, Any]:
    """The vectoriser and each name's vector, made on first use as scikit-learn imports slowly."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer=_terms)
    return tfidf, tfidf.fit_transform(names)


def recent_actions(past: Past, count: int) -> list[str]:
    """The names of the latest `count` actions to have begun."""
    return past.segments.actions[-count:].tolist() if past.segments else []


def _terms(name: str) -> list[str]:
    return as_words(name).split() or [name]
