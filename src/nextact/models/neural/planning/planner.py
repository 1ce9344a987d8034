"""The base of the neural planners."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import field
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from nextact.errors import InputError, UnanswerableError
from nextact.models.base import Plan, PlanEnd, Planner
from nextact.models.neural.base import Neural
from nextact.models.neural.planning.ends import EndCodec
from nextact.models.neural.planning.examples import PlanExamples
from nextact.models.neural.windows.reading import stream_scale
from nextact.tasks import Planning
from nextact.timeline import Dataset, Observation
from nextact.utils.arrays import Floats

# The lengths that are learnt when the task names none.
LENGTHS = (2, 3, 4, 5, 6)
# Ends that are distributions are planned for as this many of their likeliest pairs of labels.
MOST_PAIRS = 8


class Request(NamedTuple):
    """`ends` is (1, 2, width). `first` and `last` are the labels of those ends that are labels."""

    ends: Tensor
    first: int | None
    last: int | None
    steps: int
    goal: int | None
    k: int

    def label(self, step: int) -> int | None:
        """The action that a step must have, if any."""
        return self.first if step == 0 else self.last if step == self.steps - 1 else None


class Option(NamedTuple):
    """One reading of an end."""

    vector: Floats
    label: int | None
    chance: float


class NeuralPlanner(Neural, Planner):
    """A method gives `propose`, besides its network and losses.

    Fitted on labels, it plans between labels or distributions over them. Fitted with features,
    it also plans between observations.
    """

    inputs: ClassVar[tuple[str, ...]] = ("labels", "features")
    # Whether it learns from what is seen between the two ends.
    intermediate: ClassVar[bool] = False

    epoch_size: int | None = 4096
    batch_size: int = 128
    dropout: float = 0.1
    average: float = 0.99

    codec: EndCodec = field(init=False)
    lengths: tuple[int, ...] = field(init=False)

    @abstractmethod
    def propose(self, network: Any, request: Request) -> tuple[Tensor, Tensor]:
        """(N, steps) plans, which may repeat, and (N,) probabilities that sum to at most 1."""

    def prepare(self, data: Dataset) -> None:
        longest = max(len(episode.segments or ()) for episode in data.values())
        steps = self.task and self.task.steps
        # The protocol refuses a length that no plan can have.
        wanted = (Planning(steps).steps,) if steps else LENGTHS
        self.lengths = tuple(length for length in wanted if length <= longest)
        if not self.lengths:
            raise InputError(
                f"No episode has {wanted[0]} actions, so there is no plan for {self.name} to "
                "learn. Give longer episodes, or ask for fewer steps."
            )
        scales = {name: stream_scale(data, name) for name in self.schema.streams}
        self.codec = EndCodec(len(self.schema.actions), scales)

    def examples(self, data: Dataset) -> PlanExamples:
        episodes = list(data.values())
        return PlanExamples(episodes, self.schema, self.codec, self.lengths, self.intermediate)

    def plan(
        self, first: PlanEnd, last: PlanEnd, steps: int, *, goal: str | None = None, k: int = 5
    ) -> list[Plan]:
        self.check_plan(steps, goal, k)
        if steps not in self.lengths:
            raise UnanswerableError(
                f"This {self.name} model plans {', '.join(map(str, self.lengths))} steps, not "
                f"{steps}. Fit it to Task('planning', steps={steps})."
            )
        pairs = product(self._options(first), self._options(last))
        likeliest = sorted(pairs, key=lambda pair: -pair[0].chance * pair[1].chance)[:MOST_PAIRS]
        known = None if goal is None else self.schema.goals.index[goal]
        chances: dict[tuple[int, ...], float] = defaultdict(float)
        with self.inferring() as network:
            for start, end in likeliest:
                ends = self.tensors({"ends": np.array([[start.vector, end.vector]])})["ends"]
                request = Request(ends, start.label, end.label, steps, known, k)
                plans, shares = self.propose(network, request)
                for plan, share in zip(plans.tolist(), shares.tolist(), strict=True):
                    chances[tuple(plan)] += start.chance * end.chance * share
        names, total = self.schema.actions.names, max(sum(chances.values()), 1)
        return [
            Plan(tuple(names[action] for action in plan), chances[plan] / total)
            for plan in sorted(chances, key=lambda plan: -chances[plan])[:k]
        ]

    def _options(self, end: PlanEnd) -> list[Option]:
        if isinstance(end, Observation):
            if not self.codec.scales.keys() & end.rows.keys():
                raise InputError(
                    f"This {self.name} model was not fitted on the features of that observation. "
                    "Give each end as an action, or fit a model with those features."
                )
            return [Option(self.codec.observed(end), None, 1.0)]
        chances: Mapping[str, float] = {end: 1.0} if isinstance(end, str) else end
        total = sum(chances.values())
        if not (0 < total < math.inf and min(chances.values()) >= 0):
            raise InputError("An end's probabilities must not be negative or all zero.")
        labels = {self.schema.actions.number(name): p / total for name, p in chances.items() if p}
        return [
            Option(self.codec.labelled(np.array(label)), label, labels[label])
            for label in sorted(labels, key=lambda label: -labels[label])[:MOST_PAIRS]
        ]
