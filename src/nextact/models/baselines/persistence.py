"""Whatever is happening goes on."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.forecasts.scored import at_any_horizon
from nextact.models.baselines.prior import Prior
from nextact.models.semimarkov import PlainRecogniser, Recogniser, fit_recognisers
from nextact.tasks import Task
from nextact.timeline import Dataset, Past, Segment, Segments
from nextact.utils.threads import one_thread

# Each past occurrence of an action adds this much to the number expected to come.
RECURRENCE = 0.25


class Persistence(Prior):
    """Holds the current label, and expects past actions to recur. Otherwise it is the prior.

    Given features alone, it holds what the default model's recogniser makes of the latest rows.

    Args:
        seed: Changes nothing: that recogniser is fitted the same way every time.
    """

    memory = 1000
    # The plain kind is in model files of version 0.1.
    recognisers: Mapping[str, Recogniser | PlainRecogniser]

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    @one_thread()
    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        self.recognisers = fit_recognisers(data)
        self.window = max((r.window for r in self.recognisers.values()), default=0.0)
        return self

    def answers(self, past: Past, goal: str | None, ends_at: float | None) -> dict[str, Any]:
        answers = super().answers(past, goal, ends_at)
        labels = self._recognise(past) if past.segments is None else past.segments
        segments = labels.recent(self.memory)
        numbers = self.schema.encode(segments.actions.tolist())
        size = len(self.schema.actions)
        known = numbers >= 0
        current = np.zeros(size)
        current[numbers[known & np.isnan(segments.ends)]] = 1
        done = np.bincount(numbers[known], minlength=size)
        answers |= {
            "at": partial(at_any_horizon, current),
            "timeline": ([0, limits.HORIZON.most], [current]),
        }
        if known.any():
            last = self.schema.actions.names[numbers[known][-1]]
            answers |= {
                "next_action": self.schema.actions.dense({last: 1.0}),
                "final_action": {last: 1.0},
                "occurs": partial(at_any_horizon, -np.expm1(-RECURRENCE * done)),
                "starting_at": partial(at_any_horizon, {last: 1.0}),
                "sequences": partial(_repeated, last),
            }
        return answers

    def _recognise(self, past: Past) -> Segments:
        """The likeliest action under way, as a running segment; none if that is idling."""
        evidence = []
        for name in sorted(self.recognisers.keys() & past.streams):
            recogniser = self.recognisers[name]
            if (found := recogniser.action_evidence(past.streams[name], past.now)) is not None:
                evidence.append(found)
                log_prior = recogniser.action.log_prior[:, 0]
        names = self.schema.actions.names
        best = int((sum(evidence) + log_prior).argmax()) if evidence else len(names)
        return Segments([Segment(names[best], past.now)] if best < len(names) else [])


def _repeated(action: str, steps: int, k: int) -> list[list[str]]:
    return [[action] * steps]
