"""The base class of the window methods. One gives its `architecture` and its own defaults."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from nextact import limits
from nextact.errors import InputError, unknown
from nextact.forecasts import Forecast, ScoredForecast
from nextact.models.neural.forecaster import NeuralForecaster
from nextact.models.neural.training import Batch, Losses, Stage
from nextact.models.neural.windows import choices
from nextact.models.neural.windows.architecture import Architecture, Layout
from nextact.models.neural.windows.examples import Windows
from nextact.models.neural.windows.fusion import FUSIONS, Fusion
from nextact.models.neural.windows.network import WindowNetwork
from nextact.models.neural.windows.objectives import OBJECTIVES, Objective, Timing
from nextact.models.neural.windows.questions import (
    Example,
    Occurring,
    Question,
    UnderWay,
    question_of,
)
from nextact.models.neural.windows.reading import LABELS, Labels, Reader, Source, stream_scale
from nextact.models.neural.windows.softening import SOFTENINGS
from nextact.timeline import Dataset, Past
from nextact.utils.arrays import Floats


class WindowForecaster(NeuralForecaster):
    """Reads `steps` moments, `step` seconds apart and ending now, and answers one task.

    Attributes:
        step: None chooses one that suits the task's offsets, or the pace of the actions.
        use: The streams to read, and "labels". None is every stream, or else the labels.
        fusion: How they are joined; a name in `fusions`.
        objectives: Added to the method's own, as in "goal,smooth:0.2". A weight of 0 drops one.
    """

    inputs = ("labels", "features")
    tasks: ClassVar[tuple[str, ...]] = ("short-term", "fixed-interval")
    positive = (*NeuralForecaster.positive, "steps", "step")
    memory = 256

    # A subclass may add its own parts to these.
    fusions: ClassVar[Mapping[str, type[Fusion]]] = FUSIONS
    objective_kinds: ClassVar[Mapping[str, type[Objective]]] = OBJECTIVES
    own_objectives: ClassVar[Mapping[str, float]] = {}
    # With no `step`: the fewest steps to the furthest offset or, for a task that has no offsets,
    # how many actions of the usual length the window spans.
    fewest_slots: ClassVar[int] = 4
    actions_in_view: ClassVar[float] = 4

    width: int = 64
    dropout: float = 0.3
    steps: int = 16
    step: float | None = None
    use: str | Sequence[str] | None = None
    fusion: str = "concat"
    objectives: choices.Names = ""
    epochs: int = 12
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    average: float = 0.98
    patience: int = 5

    modalities: tuple[str, ...] = field(init=False)
    scales: dict[str, Floats] = field(init=False)
    spacing: float = field(init=False)  # `step`, or what was chosen for it
    exclusive: bool = field(init=False)
    window: float | None = field(init=False)

    @abstractmethod
    def architecture(self, layout: Layout) -> Architecture:
        """A new architecture for one branch of the fusion."""

    def seen_times(self, now: float, labels: Labels) -> Floats:
        """The (T,) moments to read, which are below zero where the episode has none."""
        if self.scales or self._question.offsets:
            return now - self.spacing * np.arange(self.steps)[::-1]
        # From labels alone, a question about whole actions reads one step an action.
        begun = labels.begun(now)
        starts = labels.starts[max(begun - self.steps + 1, 1) : begun]
        padding = np.full(self.steps - 1 - len(starts), -1.0)
        return np.concatenate([padding, np.nextafter(starts, -1), [now]])

    def later_times(self, example: Example) -> Floats:
        """The moments after the cut that training may look at."""
        if self._question.offsets:
            return example.now + self.spacing * np.arange(1, max(*self._slots, 1) + 1)
        return example.moments

    def new_fusion(self, widths: Sequence[int]) -> Fusion:
        return self.fusions[self.fusion](widths, self.width, self.dropout)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fusion not in self.fusions:
            raise unknown("fusion", self.fusion, self.fusions)

    def prepare(self, data: Dataset) -> None:
        self.task = choices.settle_task(self.task, self.tasks[0], data)
        self.modalities = choices.choose_modalities(self.use, self.schema)
        self.scales = {
            m: stream_scale(data, m) for m in self.modalities if m in self.schema.streams
        }
        question = self._new_question()
        if question.offsets:
            suited = choices.step_for(question.offsets, self.fewest_slots)
        else:
            suited = self.actions_in_view * self.schema.usual_seconds / self.steps
        self.spacing = self.step or suited
        overlap = type(question) is UnderWay and choices.actions_overlap(data)
        self.exclusive = not (overlap or isinstance(question, Occurring))
        self._set_up()
        self.window = self.spacing - self.seen_times(0.0, Labels.of(None, self.schema))[0]
        self._softenings = [
            SOFTENINGS[name](data, amount)
            for name, amount in self._objectives.items()
            if name in SOFTENINGS
        ]

    def build(self) -> WindowNetwork:
        self._set_up()
        seen = len(self.seen_times(0.0, Labels.of(None, self.schema)))
        widths = self._reader.widths
        sizes = self.width, self.dropout, sum(widths), seen
        layout = Layout(self.schema, *sizes, self._slots, self.exclusive)
        heads = {
            name: (self.objective_kinds[name], weight)
            for name, weight in self._objectives.items()
            if name in self.objective_kinds
        }
        return WindowNetwork(layout, self.new_fusion(widths), self.architecture, heads)

    def examples(self, data: Dataset) -> Windows:
        def times(example: Example, labels: Labels) -> Floats:
            return np.concatenate([self.seen_times(example.now, labels), self.later_times(example)])

        return Windows(data, self._reader, self._question, times, self.exclusive)

    def losses(self, network: WindowNetwork, batch: Batch, pretraining: bool = False) -> Losses:
        if not network.training:
            return network.judge(batch)
        for soften in self._softenings:
            batch = soften(batch)
        return network.losses(batch, pretraining)

    def stages_after(self, name: str, share: float) -> list[Stage]:
        """A first stage, whose lessons say `pretraining`, and then the main one."""
        first = Stage(name, partial(self.losses, pretraining=True), share, stops_early=False)
        return [first] * bool(share) + [Stage("anticipation", self.losses)]

    def check(self, past: Past, goal: str | None = None, ends_at: float | None = None) -> None:
        self.check_fitted()
        if isinstance(past, Past) and not self.scales.keys() & past.streams:
            reads_labels = len(self.modalities) > len(self.scales)
            if not reads_labels or past.segments is None:
                wanted = (f"the stream {m!r}" if m in self.scales else m for m in self.modalities)
                raise InputError(
                    f"This {self.name} model forecasts from {' or '.join(wanted)}, which this "
                    "past does not have. Give it that, or fit a model on the inputs that you have."
                )
        super().check(past, goal, ends_at)

    def forecast_batch(
        self, pasts: Sequence[Past], ends_at: Sequence[float | None]
    ) -> list[Forecast]:
        with self.inferring() as network:
            return self.forecasts(pasts, network(**self.read(pasts)))

    def read(self, pasts: Sequence[Past], times: Floats | None = None) -> Batch:
        """The network's inputs for these pasts, at (B, T) `times` if not at those usually seen."""
        sources = []
        for past in pasts:
            segments = past.segments if LABELS in self.modalities else None
            labels = Labels.of(segments and segments[-self.memory :], self.schema)
            sources.append(Source(past.streams, labels))
        if times is None:
            pairs = zip(pasts, sources, strict=True)
            times = np.stack([self.seen_times(past.now, source.labels) for past, source in pairs])
        return self.tensors(self._reader.read(sources, times))

    def forecasts(self, pasts: Sequence[Past], outputs: Mapping[str, Tensor]) -> list[Forecast]:
        """The network's outputs for these pasts, as forecasts."""
        logits = outputs["action"].cpu().double()
        chances = (logits.softmax(dim=-1) if self.exclusive else logits.sigmoid()).numpy()
        answers = [self._question.answers(each[:, :-1]) for each in chances]
        if "goal" in outputs:
            for answer, goal in zip(answers, outputs["goal"].softmax(-1).tolist(), strict=True):
                answer["goal"] = goal
        if "timing" in outputs and "next_action" in answers[0]:
            timing = outputs["timing"].cpu().double().numpy()
            for answer, times, over in zip(answers, timing, chances[:, 0, -1], strict=True):
                answer["starts_in"], answer["duration"] = (
                    Timing.time(time, self.schema.usual_seconds, over) for time in times
                )
        return [
            ScoredForecast(self.schema, p.now, **a) for p, a in zip(pasts, answers, strict=True)
        ]

    def _new_question(self) -> Question:
        assert self.task
        return question_of(self.task, len(self.schema.actions) + 1, LABELS in self.modalities)

    def _set_up(self) -> None:
        """What follows from the settings and the fitted state, and so is not saved."""
        self._question = self._new_question()
        self._reader = Reader(self.schema, self.modalities, self.scales, self.spacing)
        kinds: dict[str, Any] = {**self.objective_kinds, **SOFTENINGS}
        self._objectives = choices.choose_objectives(
            self.own_objectives, self.objectives, kinds, self.schema
        )
        slots = [math.ceil(round(offset / self.spacing, 6)) for offset in self._question.offsets]
        self._slots = tuple(slots or range(1, self._question.count + 1))
        limits.STEPS.check(max(self._slots), f"With a step of {self.spacing:g} s")
