"""The next steps as free sentences, after Sener et al. (2019) and GePSAN (2023)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property, lru_cache
from os import PathLike
from typing import ClassVar

import numpy as np

from nextact import limits
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count
from nextact.metrics import pad
from nextact.models.base import Forecaster
from nextact.models.language.names import DEFAULT_ENCODER, NameEncoder
from nextact.models.language.neighbours import CUT, END, Transcripts
from nextact.models.language.recipe_network import MOST_WORDS, RARE, STOP, RecipeNetwork
from nextact.models.language.sentences import representative_sentences
from nextact.models.neural.base import Neural
from nextact.models.neural.training import Batch, Losses
from nextact.timeline import Dataset, Past
from nextact.utils.arrays import Array, Floats, Ints
from nextact.utils.pretrained import lasting_name

VOCABULARY = 20_000
# The share of training recipes that are shown their goal, so that it may be given or not.
GOAL_SHOWN = 0.3
CANDIDATES = limits.Limit(1_000, "sentences")


class Recipe(Neural, Forecaster):
    """Each label is a sentence. A frozen encoder reads them, and the rest is learned from them.

    Attributes:
        encoder: A text encoder: its name on Hugging Face, or its folder.
        memory: The latest steps that it reads.
        latent: The size of the random vector that tells one possible next step from another.
        divergence: The weight of the KL term. Less makes the candidates differ more.
        samples: The sentences that are drawn, of which `sentences` returns the most typical.
        temperature: That of each word's draw.
    """

    fits_all_tasks: ClassVar = True
    positive: ClassVar = (*Neural.positive, "memory", "latent")

    encoder: str | PathLike[str] = DEFAULT_ENCODER
    memory: int = 16
    width: int = 192
    latent: int = 16
    dropout: float = 0.2
    divergence: float = 0.7
    samples: int = 32
    temperature: float = 0.3
    epochs: int = 12
    batch_size: int = 8
    learning_rate: float = 3e-3

    words: list[str] = field(init=False)
    centre: Floats = field(init=False)
    spread: float = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        CANDIDATES.check(self.samples)
        self.encoder = lasting_name(self.encoder)

    def prepare(self, data: Dataset) -> None:
        names = self.schema.actions.names
        counts = Counter(word for name in names for word in _words_of(name))
        self.words = ["", "", *(word for word, _ in counts.most_common(VOCABULARY))]
        vectors = self._encoder.embed([*names, *self.schema.goals])
        self.centre = vectors.mean(axis=0)
        self.spread = float((vectors - self.centre).std()) or 1.0
        self._vectors = (vectors - self.centre) / self.spread

    def build(self) -> RecipeNetwork:
        sizes = len(self.centre), len(self.words), self.width, self.latent
        return RecipeNetwork(*sizes, self.dropout)

    def examples(self, data: Dataset) -> "Passages":
        number = {word: n for n, word in enumerate(self.words) if n > RARE}
        sentences = [
            [*(number.get(word, RARE) for word in _words_of(name)), STOP]
            for name in self.schema.actions
        ]
        return Passages(Transcripts.of(data, self.schema), self._vectors, sentences, self.memory)

    def losses(self, network: RecipeNetwork, batch: Batch) -> Losses:
        return network.losses(batch, self.divergence)

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> "RecipeForecast":
        self.check(past, goal, ends_at)
        history = past.segments.actions[-self.memory :].tolist() if past.segments else []
        return RecipeForecast(self, past.now, history, goal)

    def write(self, history: Sequence[str], goal: str | None, k: int) -> tuple[list[str], float]:
        """Up to `k` different next steps, and the chance that there is none."""
        steps = np.zeros((1, 1 + min(len(history), self.memory), len(self.centre)))
        for row, text in enumerate([goal, *history[-self.memory :]]):
            if text is not None:
                steps[0, row] = (self._embed(text) - self.centre) / self.spread
        with self.inferring() as network:
            context = network.context(self.tensors({"steps": steps})["steps"])[0, -1]
            drawn = network.write(context, max(self.samples, 2 * k), self.temperature, self.seed)
            over = float(network.ending(context).sigmoid())
        sentences = [" ".join(self.words[word] for word in words) for words in drawn]
        return representative_sentences(sentences, np.ones(len(sentences)), k), over

    @cached_property
    def _encoder(self) -> NameEncoder:
        return NameEncoder(self.encoder)

    @cached_property
    def _embed(self) -> Callable[[str], Floats]:
        """One sentence at a time, so that its vector never depends on what came with it."""
        return lru_cache(4096)(lambda text: self._encoder.embed([text])[0])


class RecipeForecast(Forecast):
    def __init__(self, model: Recipe, now: float, history: list[str], goal: str | None) -> None:
        super().__init__(model.schema, now)
        self._model, self._history, self._goal = model, history, goal

    def sentences(self, k: int = 5) -> list[str]:
        return self._model.write(self._history, self._goal, check_count(k, "k", CANDIDATES))[0]

    def continuations(self, steps: int, k: int = 5) -> list[list[str]]:
        """Each of `sentences(k)`, and what would follow it, for `steps` or to the likely end."""
        lists = [[first] for first in self.sentences(k)]
        for written in lists:
            while len(written) < check_count(steps, "steps"):
                so_far = self._history + written
                candidates, over = self._model.write(so_far, self._goal, 5)
                if over > 0.5:
                    break
                written.append(next((c for c in candidates if c not in so_far), candidates[0]))
        return lists

    def _answers(self) -> str:
        return "sentences(); continuations()"


class Passages:
    """Examples for the trainer: episodes, or half-overlapping stretches of the longer ones.

    `vectors` holds the actions' embeddings and then the goals'. `sentences` holds their words.
    """

    def __init__(
        self, transcripts: Transcripts, vectors: Floats, sentences: list[list[int]], memory: int
    ) -> None:
        self.transcripts, self.vectors, self.sentences = transcripts, vectors, sentences
        # A stretch from mid-episode teaches nothing until its second step.
        self.memory = memory = max(memory, 2)
        firsts, lengths = np.unique(transcripts.firsts, return_counts=True)
        stride = memory // 2
        self.starts = [
            first + offset
            for first, length in zip(firsts, lengths, strict=True)
            for offset in range(0, max(length - 1 - memory + stride, 1), stride)
        ]

    def __len__(self) -> int:
        return len(self.starts)

    def batch(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        text, starts = self.transcripts, [self.starts[row] for row in rows]
        stretches = [text.after(start, self.memory + 1) for start in starts]
        # What follows each place: an action, the END, or CUT where nothing is known.
        following = np.full((len(rows), max(map(len, stretches))), CUT)
        steps = np.zeros((*following.shape, self.vectors.shape[1]), dtype=np.float32)
        for row, (start, stretch) in enumerate(zip(starts, stretches, strict=True)):
            following[row, : len(stretch)] = stretch
            steps[row, 1 : len(stretch)] = self.vectors[stretch[:-1]]
            if text.goal(start) >= 0 and rng.random() < GOAL_SHOWN:
                steps[row, 0] = self.vectors[len(self.sentences) + text.goal(start)]
            if start > text.firsts[start]:
                # With no step before it, this place would pass for the start of an episode.
                following[row, 0] = CUT
        asked = following >= 0
        words = [self.sentences[action] for action in following[asked]]
        return {
            "steps": steps,
            "asked": asked,
            "ends": np.where(following == CUT, -1, following == END),
            "targets": self.vectors[following[asked]],
            "words": pad(words, max(map(len, words))),
        }


def _words_of(sentence: str) -> list[str]:
    return sentence.split()[:MOST_WORDS] or [sentence]
