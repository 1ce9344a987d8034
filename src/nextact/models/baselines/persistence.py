"""Whatever is happening goes on."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.models.baselines.prior import Prior, at_any_horizon, repetitions
from nextact.models.semimarkov.recognition.averages import SPANS, averaged
from nextact.models.semimarkov.recognition.recogniser import fit_recognisers
from nextact.tasks import Task
from nextact.timeline import Dataset, Past, Segment, Segments
from nextact.utils.threads import one_thread

# Rows are read as far back as this many of the recogniser's time constants.
RECALL = 3 * float(SPANS.max())


class Persistence(Prior):
    """Holds the current label, and expects past actions to recur. Otherwise it is the prior.

    Given features alone, it holds what the default model's recogniser makes of the latest rows.
    """

    memory = 1000

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    @one_thread()
    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        self.recognisers = fit_recognisers(data, self.seed, actions_only=True)
        self.window = RECALL * max((r.smoothing for r in self.recognisers.values()), default=0.0)
        return self

    def answers(self, past: Past, goal: str | None, ends_at: float | None) -> dict[str, Any]:
        answers = super().answers(past, goal, ends_at)
        segments = (
            self._recognise(past) if past.segments is None else past.segments.recent(self.memory)
        )
        numbers = self.schema.encode(segments.actions.tolist())
        size = len(self.schema.actions)
        known = numbers >= 0
        current = np.zeros(size)
        current[numbers[known & np.isnan(segments.ends)]] = 1
        done = np.bincount(numbers[known], minlength=size)
        answers |= {
            "at": partial(at_any_horizon, current),
            "timeline": ([0, limits.HORIZON.most], [current]),
            "occurs": partial(at_any_horizon, -np.expm1(-0.25 * done)),
        }
        if known.any():
            action = numbers[known][-1]
            held = np.bincount([action], minlength=size)
            answers |= {
                "next_action": held,
                "final_action": held,
                "starting_at": partial(at_any_horizon, held),
                "sequences": partial(
                    repetitions, [self.schema.actions.names[action]], np.ones(1, int)
                ),
            }
        return answers

    def _recognise(self, past: Past) -> Segments:
        evidence = []
        for name in sorted(self.recognisers.keys() & past.streams):
            recogniser, stream = self.recognisers[name], past.streams[name]
            stream = stream[
                int(stream.times.searchsorted(past.now - RECALL * recogniser.smoothing)) :
            ]
            averages = None
            for time, row in zip(stream.times.tolist(), stream.values, strict=True):
                averages = averaged(averages, time, row, recogniser.smoothing)
            if averages is not None:
                evidence.append(recogniser.action.evidence(averages.features()))
                log_prior = recogniser.action.log_prior[:, 0]
        names = self.schema.actions.names
        best = int((sum(evidence) + log_prior).argmax()) if evidence else len(names)
        return Segments([Segment(names[best], past.now)] if best < len(names) else [])
