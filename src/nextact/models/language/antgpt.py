"""AntGPT (Zhao et al., 2024): a language model infers the goal and continues the actions."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from os import PathLike
from typing import ClassVar, Self

import numpy as np
import torch

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts import Forecast, NextActionForecast, Probabilities
from nextact.forecasts.decoding import representative_sequences
from nextact.forecasts.forecast import check_count
from nextact.metrics import pad
from nextact.models.base import Forecaster
from nextact.models.language.adapters import Adapters
from nextact.models.language.choices import Ask, Tokens
from nextact.models.language.neighbours import Neighbours, Transcripts
from nextact.models.language.reading import LanguageModel
from nextact.models.language.script import BEFORE, Lessons, Script
from nextact.models.neural.base import Neural
from nextact.models.neural.training import Batch, Losses
from nextact.tasks import Task
from nextact.timeline import Dataset, Past
from nextact.utils.arrays import Floats
from nextact.utils.devices import find_device, is_quick_in_bfloat16
from nextact.utils.pretrained import lasting_name

# The future is forecast under this many of the likeliest goals.
GOALS_FOLLOWED = 3


class AntGPT(Neural, Forecaster):
    """Decoding is constrained to the data's actions and goals, so every answer is a valid one.

    Attributes:
        base: A model that generates text: its name on Hugging Face, or its folder.
        tune: Learn LoRA adapters, which are saved in the model file.
        shots: The most like training passages to put in the prompt; None is 3, or 0 if tuned.
        guess_goal: Untuned, on data without goals, head the actions with one in its own words.
        memory: The latest actions that it reads.
        samples: The futures that are drawn, of which `sequences` returns the most typical.
        temperature: That of those draws. Probabilities are not tempered.
        rank: The rank of the adapters.
    """

    fits_all_tasks: ClassVar = True
    positive: ClassVar = (*Neural.positive, "memory", "rank")
    paper: ClassVar = {
        "tune": True,
        "memory": 8,
        "samples": 5,
        "learning_rate": 3e-4,
        "epoch_size": None,
    }

    base: str | PathLike[str] = "HuggingFaceTB/SmolLM2-135M"
    tune: bool = False
    shots: int | None = None
    guess_goal: bool = True
    memory: int = 24
    samples: int = 8
    temperature: float = 0.3
    rank: int = 8
    epochs: int = 3
    epoch_size: int | None = 256
    batch_size: int = 2

    transcripts: Transcripts = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.base = lasting_name(self.base)

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        if self.tune:
            return super().fit(data, task)
        Forecaster.fit(self, data, task)
        self.prepare(data)
        self._network = self.build().to(find_device(self.device))
        return self

    def prepare(self, data: Dataset) -> None:
        self.transcripts = Transcripts.of(data, self.schema)
        for stale in ("_script", "_neighbours"):
            vars(self).pop(stale, None)

    def build(self) -> Adapters:
        return Adapters(self._script.model, self.rank * self.tune)

    def examples(self, data: Dataset) -> Lessons:
        return Lessons(self._script, Transcripts.of(data, self.schema), self.memory)

    def losses(self, network: Adapters, batch: Batch) -> Losses:
        return {"choices": network.loss(self._script.heading, batch)}

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> "WordedForecast":
        self.check(past, goal, ends_at)
        self.network.merged()
        history = past.segments.actions[-self.memory :].tolist() if past.segments else []
        return WordedForecast(self, self._script, past.now, history, goal)

    def prompt(self, history: Sequence[str], goal: str | None = None) -> Tokens:
        """The heading, and as many examples as fit half the context, with the best last."""
        script = self._script
        shown: Tokens = ()
        if shots := (0 if self.tune else 3) if self.shots is None else self.shots:
            for moment in self._neighbours.nearest(history, shots, goal)[0]:
                example = script.example(self.transcripts, moment)
                if len(example + shown) <= script.model.most_tokens // 2:
                    shown = example + shown
        return script.heading + shown

    @cached_property
    def _script(self) -> Script:
        halved = self.precision == "bf16" or (
            self.precision == "auto" and is_quick_in_bfloat16(find_device(self.device))
        )
        language = LanguageModel(str(self.base), torch.bfloat16 if halved else torch.float32)
        return Script(language, self.schema)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.schema, self.transcripts, BEFORE)


class WordedForecast(Forecast):
    """The language model runs when a question is asked, and only as far as that needs."""

    def __init__(
        self, model: AntGPT, script: Script, now: float, history: list[str], goal: str | None
    ) -> None:
        super().__init__(model.schema, now)
        self._model, self._script, self._history, self._given_goal = model, script, history, goal

    def goal(self) -> Probabilities:
        if not self.schema.goals:
            raise UnanswerableError(
                "This model knows no goals. Fit one on data with a goal for each episode, "
                "or ask for goal_in_words()."
            )
        return Probabilities(self.schema.goals, self._goal_chances)

    def goal_in_words(self) -> str:
        """The language model's own guess at the goal, which needs no goals in the data."""
        return self._script.guess_goal(self._history)

    def next_action(self) -> NextActionForecast:
        chances = self._next_chances
        action = chances[:-1] / chances[:-1].sum()
        return NextActionForecast(Probabilities(self.schema.actions, action, over=chances[-1]))

    def sequences(self, steps: int, k: int = 5) -> list[list[str]]:
        steps, k = check_count(steps, "steps"), check_count(k, "k", limits.SAMPLES)
        model, script, count = self._model, self._script, max(self._model.samples, k)
        leads, weights = self._likely_goals
        dealt = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count)
        futures = script.actions.sample(
            self._asker(steps),
            [leads[goal] for goal in dealt],
            steps,
            stop=script.end,
            temperature=model.temperature,
            seed=model.seed,
        )
        lists = representative_sequences(pad(futures, steps), np.ones(count), k)
        return [[self.schema.actions.names[number] for number in numbers] for numbers in lists]

    @cached_property
    def _goal_chances(self) -> Floats:
        if self._given_goal is not None:
            return np.array([name == self._given_goal for name in self.schema.goals], dtype=float)
        return self._script.goals.probabilities(self._asker(0))

    @cached_property
    def _likely_goals(self) -> tuple[list[Tokens], Floats]:
        """The text of each goal that is followed, and its share."""
        if not self.schema.goals:
            return [()], np.ones(1)
        chances = self._goal_chances
        best = np.argsort(-chances, kind="stable")[:GOALS_FOLLOWED]
        best = best[chances[best] >= 0.02 * chances.max()]
        return [self._script.goal(goal) for goal in best], chances[best] / chances[best].sum()

    @cached_property
    def _next_chances(self) -> Floats:
        leads, weights = self._likely_goals
        ask, actions = self._asker(1), self._script.actions
        chances: Floats = weights @ np.array([actions.probabilities(ask, lead) for lead in leads])
        return chances

    @cached_property
    def _text(self) -> tuple[Tokens, Tokens]:
        guesses = self._model.guess_goal and not (self._model.tune or self.schema.goals)
        entry = self._script.past(self._history, self.goal_in_words() if guesses else "")
        return self._model.prompt(self._history, self._given_goal), entry

    def _asker(self, steps: int) -> Ask:
        script = self._script
        reach = script.goals.longest + len(script.goal(-1)) + steps * script.actions.longest
        return script.model.asker(*self._text, reach)

    def _answers(self) -> str:
        return f"next_action(); sequences(); {'goal(); ' * bool(self.schema.goals)}goal_in_words()"
