"""Finding the moments in the training data whose recent actions are most like a past's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextact.models.language.wording import spoken
from nextact.timeline import Dataset, Schema
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# What follows an episode's last action: the activity ended, or only the recording did.
END, CUT = -1, -2
# The weight of each earlier action, relative to the one after it.
DECAY = 0.7


@storable("Transcripts")
@dataclass(frozen=True, eq=False)
class Transcripts:
    """Each training episode's actions in order, and then `END` or `CUT`, all in one row.

    A moment is a place in that row: `actions[moment]` comes next. `episodes` numbers the episode
    of each moment, and `goals` holds each episode's goal, or -1.
    """

    actions: Ints
    episodes: Ints
    goals: Ints

    @classmethod
    def of(cls, data: Dataset, schema: Schema) -> Transcripts:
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
        """For each moment, the first moment of its episode."""
        return self.episodes.searchsorted(self.episodes)

    def goal(self, moment: int) -> int:
        return int(self.goals[self.episodes[moment]])

    def before(self, moment: int, count: int) -> list[int]:
        """The last `count` actions before this moment."""
        return list(self.actions[max(moment - count, self.firsts[moment]) : moment].tolist())

    def after(self, moment: int, count: int) -> list[int]:
        """The next `count` actions, or fewer and then `END` if the activity ends."""
        stop = min(moment + count, self.episodes.searchsorted(self.episodes[moment], "right"))
        return [action for action in self.actions[moment:stop].tolist() if action != CUT]


class Neighbours:
    """Compares actions by the words in their names, so a name never seen still finds its like."""

    def __init__(self, schema: Schema, transcripts: Transcripts, depth: int) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.schema, self.transcripts, self.depth = schema, transcripts, depth
        self._words = TfidfVectorizer(analyzer=lambda name: spoken(name).split() or [name])
        self._names: Any = self._words.fit_transform(schema.actions.names)
        earlier = np.arange(len(transcripts.actions)) - np.arange(1, depth + 1)[:, None]
        # (depth, moments): the action so many steps before each moment, or -1 before the start.
        self._recent = np.where(
            earlier >= transcripts.firsts, transcripts.actions[np.maximum(earlier, 0)], -1
        )

    def likeness(self, history: Sequence[str], goal: str | None = None) -> Floats:
        """How like `history` the past of each moment is; -inf for one that says nothing of it."""
        recent = list(history[::-1][: self.depth])
        # (depth, actions + 1), where the last column stands for "before the start".
        alike = np.zeros((self.depth, len(self.schema.actions) + 1))
        if recent:
            alike[: len(recent), :-1] = (self._words.transform(recent) @ self._names.T).toarray()
        alike[len(recent) : len(recent) + 1, -1] = 1
        weights = DECAY ** np.arange(self.depth)
        in_order = weights @ np.take_along_axis(alike, self._recent, axis=1)
        # People do the same things in many orders, so every pair of actions counts a little.
        in_any_order = weights @ (weights @ alike / weights.sum())[self._recent]
        return np.where(self._usable(goal), in_order + in_any_order, -np.inf)

    def nearest(
        self, history: Sequence[str], count: int, goal: str | None = None
    ) -> tuple[Ints, Floats]:
        """The best moment of each of the `count` most like episodes, best first, and its score."""
        likeness = self.likeness(history, goal)
        episodes = self.transcripts.episodes
        best = np.maximum.reduceat(likeness, np.flatnonzero(np.diff(episodes, prepend=-1)))
        tops = np.flatnonzero((likeness == best[episodes]) & np.isfinite(likeness))
        tops = tops[np.unique(episodes[tops], return_index=True)[1]]
        moments = tops[np.argsort(-likeness[tops], kind="stable")[:count]]
        return moments, likeness[moments]

    def _usable(self, goal: str | None) -> Bools:
        transcripts = self.transcripts
        usable: Bools = transcripts.actions >= 0
        if goal is not None:
            of_goal = transcripts.goals[transcripts.episodes] == self.schema.goals.index[goal]
            usable = usable & of_goal if of_goal.any() else usable
        return usable
