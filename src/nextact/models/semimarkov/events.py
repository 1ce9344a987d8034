"""A training log as one table of numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nextact.timeline import Dataset
from nextact.utils.arrays import Bools, Floats, Ints

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Events:
    """One row for each episode's opening, then one for each of its segments.

    With C actions, the number C is the boundary: the opening as an `action`, and the episode's end
    as what is `following`. C + 1 is no known action. With G named goals, G is having none.
    """

    boundary: int
    action: Ints
    start: Floats
    end: Floats
    censored: Bools  # Still running when the recording stopped, at `end`.
    following: Ints
    next_start: Floats
    episode: Ints
    position: Ints  # Rows since the opening.
    goal: Ints
    fold: Ints  # For validation inside the training data.

    @classmethod
    def of(cls, data: Dataset, seed: int) -> Events:
        schema = data.schema
        boundary = len(schema.actions)
        labelled = [(e, e.segments) for e in data.values() if e.segments is not None]
        episodes = [episode for episode, _ in labelled]
        sizes = np.array([len(segments) + 1 for _, segments in labelled])
        episode = np.repeat(np.arange(len(episodes)), sizes)
        last = sizes.cumsum() - 1
        position = np.arange(len(episode)) - (last + 1 - sizes)[episode]

        action = np.full(len(episode), boundary)
        start, end = np.zeros((2, len(episode)))
        real = position > 0
        action[real] = schema.actions.encode(np.concatenate([s.actions for _, s in labelled]))
        start[real] = np.concatenate([segments.starts for _, segments in labelled])
        end[real] = np.concatenate([segments.ends for _, segments in labelled])
        stops = np.array([e.duration for e in episodes])
        censored = np.isnan(end)
        end[censored] = np.maximum(stops[episode], start)[censored]

        following, next_start = np.roll(action, -1), np.roll(start, -1)
        following[last] = [boundary if e.complete else boundary + 1 for e in episodes]
        next_start[last] = np.maximum(stops, end[last])

        number = {name: fold for fold, ids in enumerate(data.folds(FOLDS, seed)) for name in ids}
        fold = np.array([number[e.id] for e in episodes])[episode]
        if len(episodes) < 3:
            fold = position * FOLDS // sizes[episode]
        goals = [
            len(schema.goals) if e.goal is None else schema.goals.index[e.goal] for e in episodes
        ]
        goal = np.array(goals)[episode]
        return cls(
            boundary,
            action,
            start,
            end,
            censored,
            following,
            next_start,
            episode,
            position,
            goal,
            fold,
        )

    def histories(self, rows: Ints, memory: int) -> Ints:
        """(lags, rows): each row's action and those before it, latest first, padded with C + 1."""
        position = self.position[rows]
        lags = np.arange(np.clip(position.max() + 1, 2, memory))[:, None]
        return np.where(
            lags <= position, self.action[np.maximum(rows - lags, 0)], self.boundary + 1
        )

    def guessed_following(self) -> Ints:
        """`following`, with gaps filled from other rows of the same action.

        Long actions are cut off most often, so leaving those apart would make the rest look short.
        """
        following = self.following.copy()
        missing = following > self.boundary
        known = np.flatnonzero(~missing)
        known = known[self.action[known].argsort(kind="stable")]
        first, stop = (
            self.action[known].searchsorted(self.action[missing], side)
            for side in ("left", "right")
        )
        picks = first + np.random.default_rng(0).random(len(first)) * (stop - first)
        following[np.flatnonzero(missing)[stop > first]] = following[
            known[picks[stop > first].astype(int)]
        ]
        return following

    def repeats(self) -> Ints:
        """How often each row's action has already occurred in its episode."""
        key = self.episode * (self.boundary + 1) + self.action
        order = key.argsort(kind="stable")
        repeats = np.empty_like(order)
        repeats[order] = np.arange(len(key)) - key[order].searchsorted(key[order])
        return repeats
