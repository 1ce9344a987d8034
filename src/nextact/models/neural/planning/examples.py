"""Every run of consecutive actions in some episodes, as plans to learn."""

from dataclasses import dataclass

import numpy as np

from nextact.models.neural.planning.ends import EndCodec
from nextact.timeline import Dataset, Schema, Segments
from nextact.utils.arrays import Array, Floats, Ints

# Where there are features, this share of ends is shown as labels, so that a model takes both.
SHOWN_AS_LABELS = 0.25


@dataclass
class PlanExamples:
    """A batch holds plans of one of the `lengths`, T.

    It has their `actions` (B, T) and `goal` (B,), which is -1 if unknown, and `states`
    (B, 2, ends): the two ends. With `intermediate`, `states` is (B, T + 1, ends): the start, and
    then the end of each action.
    """

    data: Dataset
    schema: Schema
    codec: EndCodec
    lengths: tuple[int, ...]
    intermediate: bool

    def __post_init__(self) -> None:
        self.episodes = episodes = list(self.data.values())
        steps = [episode.segments or Segments() for episode in episodes]
        counts, schema = np.array([len(segments) for segments in steps]), self.schema
        self.owners = np.repeat(np.arange(len(episodes)), counts)
        self.actions = schema.actions.encode(a for segments in steps for a in segments.actions)
        self.goals = schema.goals.encode(episode.goal or "" for episode in episodes)
        self.starts = np.concatenate([segments.starts for segments in steps])
        self.ends = np.concatenate([segments.ends for segments in steps])
        left = np.repeat(counts.cumsum(), counts) - np.arange(counts.sum())
        firsts = {length: np.flatnonzero(left >= length) for length in self.lengths}
        self.firsts = {length: rows for length, rows in firsts.items() if len(rows)}

    def __len__(self) -> int:
        return max(map(len, self.firsts.values()), default=0)

    def batch(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """The arrays of these examples, as plans of one length that is drawn at random."""
        length = int(rng.choice(list(self.firsts)))
        firsts = self.firsts[length]
        steps = firsts[rows * len(firsts) // len(self), None] + np.arange(length)  # (B, T)
        shown = steps[:, [0, *range(length)] if self.intermediate else [0, -1]]
        states = self.codec.labelled(self.actions[shown])
        if self.codec.scales:
            labelled = rng.random((len(rows), 2)) < SHOWN_AS_LABELS
            for row, state in np.argwhere(~labelled[:, np.minimum(np.arange(shown.shape[1]), 1)]):
                states[row, state] = self._observe(shown[row, state], at_end=state > 0)
        goal = self.goals[self.owners[steps[:, 0]]]
        return {"actions": self.actions[steps], "goal": goal, "states": states}

    def _observe(self, step: int, at_end: bool) -> Floats:
        episode = self.episodes[self.owners[step]]
        time = np.fmin(self.ends[step], episode.duration) if at_end else self.starts[step]
        return self.codec.observed(episode.around(time))
