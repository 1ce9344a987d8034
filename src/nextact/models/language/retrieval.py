"""The baseline for forecasts in words: what came next at the most like moments in training."""

from functools import cached_property
from typing import Self

import numpy as np

from nextact.forecasts import Forecast, ScoredForecast
from nextact.forecasts.decoding import representative_sequences
from nextact.forecasts.forecast import check_count
from nextact.metrics import pad
from nextact.models.base import Forecaster
from nextact.models.language.neighbours import Neighbours, Transcripts
from nextact.models.language.sentences import representative_sentences
from nextact.tasks import Task
from nextact.timeline import Dataset, Past

# A neighbour whose likeness is this much below the best counts 1/e as much.
SPREAD = 0.5


class Retrieval(Forecaster):
    """Copies from the `neighbours` training episodes that best match the last `memory` actions.

    Actions match by the words in their names. It needs no language model and no torch.
    """

    fits_all_tasks = True
    memory: int

    def __init__(self, neighbours: int = 32, memory: int = 8) -> None:
        self.neighbours = check_count(neighbours, "neighbours")
        self.memory = check_count(memory, "memory")

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        self.transcripts = Transcripts.of(data, self.schema)
        vars(self).pop("_index", None)
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        history = past.segments.actions[-self.memory :].tolist() if past.segments else []
        moments, likeness = self._index.nearest(history, self.neighbours, goal)
        weights = np.exp((likeness - likeness[0]) / SPREAD)
        transcripts, schema = self.transcripts, self.schema
        names, following = schema.actions.names, transcripts.actions[moments]

        def sequences(steps: int, k: int) -> list[list[str]]:
            futures = pad([transcripts.after(moment, steps) for moment in moments], steps)
            lists = representative_sequences(futures, weights, k)
            return [[names[number] for number in numbers] for numbers in lists]

        def sentences(k: int) -> list[str]:
            return representative_sentences([names[n] for n in following], weights, k)

        # One more neighbour, spread over all actions, leaves none of them impossible.
        votes = np.bincount(following, weights, len(names)) + schema.counts / schema.counts.sum()
        return ScoredForecast(
            schema, past.now, next_action=votes, sequences=sequences, sentences=sentences
        )

    @cached_property
    def _index(self) -> Neighbours:
        return Neighbours(self.schema, self.transcripts, self.memory)
