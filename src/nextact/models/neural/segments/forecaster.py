"""The base of the methods that read the whole past and forecast a stretch of the future."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from nextact.errors import InputError
from nextact.forecasts import Forecast, ScoredForecast
from nextact.models.neural.forecaster import NeuralForecaster
from nextact.models.neural.segments.codec import UNKNOWN, Cuts, Tracks
from nextact.models.neural.training import Batch
from nextact.tasks import Task
from nextact.timeline import Dataset, Episode, Past
from nextact.utils.arrays import Array, Floats, Ints

CUTS_PER_PIECE = 10
MOST_SEGMENTS_READ = 512
TIMELINE_CELLS = 100


@dataclass(frozen=True)
class Moment:
    """When a forecast is made, and the seconds in its unit of time."""

    now: float
    unit: float
    ends_at: float | None


@dataclass(frozen=True)
class Lessons:
    """Examples that are cut afresh for each batch, so that none is stored or seen twice."""

    tracks: Tracks
    pieces: Ints
    teach: Callable[[Tracks, Ints, np.random.Generator], Mapping[str, Array]]

    def __len__(self) -> int:
        return len(self.pieces) * CUTS_PER_PIECE

    def batch(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, Array]:
        return self.teach(self.tracks, self.pieces[rows // CUTS_PER_PIECE], rng)


class SegmentForecaster(NeuralForecaster):
    """A method gives `read`, `teach` and `answer`, besides its network and losses.

    Time is counted in episodes. For a task whose horizon is a share of the episode, as in the
    published protocol, the unit is the episode's own length, which must then be given. For any
    other it is the length of a `typical` training episode, and the model can run live.
    """

    tasks: ClassVar[tuple[str, ...]] = ("segments",)
    # An episode has few futures, so on a handful the loss rises while the timelines still improve.
    enough_to_hold_out: ClassVar[int] = 200

    epoch_size: int | None = 2048
    dropout: float = 0.1
    average: float = 0.99

    typical: float = field(init=False)  # seconds
    longest: float = field(init=False)  # seconds
    reach: float = field(init=False)  # units
    piece: float = field(init=False)  # the mean length of a piece, in units
    most_pieces: int = field(init=False)  # in any training episode

    @abstractmethod
    def read(self, cuts: Cuts) -> dict[str, Array]:
        """The network's inputs, from what is known at each cut."""

    @abstractmethod
    def teach(self, tracks: Tracks, pieces: Ints, rng: np.random.Generator) -> dict[str, Array]:
        """Inputs and targets for one cut in, or in the episode of, each piece."""

    @abstractmethod
    def answer(self, network: Any, batch: Batch, moments: Sequence[Moment]) -> list[Forecast]:
        """A forecast for each row of inputs."""

    def prepare(self, data: Dataset) -> None:
        episodes = self.usable(data)
        if not episodes:
            raise InputError(f"{self.name} needs labelled episodes that last longer than 0 s.")
        task, tracks = self.task or Task("segments"), Tracks.of_episodes(episodes, self.schema)
        self.longest = float(tracks.durations.max())
        self.needs_length = task.name == "segments" and task.predicted is not None
        self.typical = float(np.median(tracks.durations))
        seconds = task.horizon or max(task.offsets, default=0) or self.longest
        self.reach = (self.needs_length and task.predicted) or seconds / self.typical
        counts = tracks.last - tracks.first
        self.piece = float((tracks.durations / self.unit(tracks.durations)).sum() / counts.sum())
        self.most_pieces = int(counts.max())
        self.memory = MOST_SEGMENTS_READ if "labels" in self.inputs else 0

    def usable(self, data: Dataset) -> list[Episode]:
        return [episode for episode in data.values() if episode.segments and episode.duration > 0]

    def examples(self, data: Dataset) -> Lessons:
        tracks = Tracks.of_episodes(self.usable(data), self.schema)
        return Lessons(tracks, np.flatnonzero(np.isfinite(tracks.ends)), self.teach)

    @property
    def classes(self) -> int:
        """The actions, idling, and the end of the episode."""
        return len(self.schema.actions) + 2

    def unit(self, durations: Floats) -> Floats:
        return (
            np.maximum(durations, 1e-9)
            if self.needs_length
            else np.full(len(durations), self.typical)
        )

    def cut(self, tracks: Tracks, episodes: Ints, now: Floats) -> Cuts:
        durations = tracks.durations[episodes]
        now = np.clip(now, 0, np.nextafter(durations, 0))
        return Cuts(tracks, episodes, now, self.unit(durations), self.typical)

    def cut_anywhere(self, tracks: Tracks, pieces: Ints, rng: np.random.Generator) -> Cuts:
        """Random cuts in the pieces' episodes, around where the task will make its own."""
        observed = self.task.observed if self.task else ()
        low, high = (min(observed) / 2, min(max(observed) + 0.2, 1)) if observed else (0, 1)
        episodes = tracks.episodes[pieces]
        now = rng.uniform(low, high, len(pieces)) * tracks.durations[episodes]
        return self.cut(tracks, episodes, now)

    def timeline(self, moment: Moment, chances: Tensor, share: float = 1) -> tuple[Floats, Floats]:
        """(cells, classes) chances as a `ScoredForecast` takes them, over a share of the reach."""
        edges = np.linspace(0, share * self.reach * moment.unit, len(chances) + 1)
        return edges, chances[:, :-2].cpu().numpy()

    def timelines(self, moments: Sequence[Moment], chances: Tensor) -> list[Forecast]:
        """The forecasts that have these (B, cells, classes) chances."""
        return [
            ScoredForecast(self.schema, m.now, timeline=self.timeline(m, own), ends_at=m.ends_at)
            for m, own in zip(moments, chances, strict=True)
        ]

    def forecast_batch(
        self, pasts: Sequence[Past], ends_at: Sequence[float | None]
    ) -> list[Forecast]:
        now = np.array([past.now for past in pasts])
        unit = self.unit(np.array([end or 0.0 for end in ends_at]))
        tracks = Tracks.of_pasts(pasts, self.schema, self.memory or 0)
        cuts = Cuts(tracks, np.arange(len(pasts)), now, unit, self.typical)
        moments = list(map(Moment, now.tolist(), unit.tolist(), ends_at))
        with self.inferring() as network:
            return self.answer(network, self.tensors(self.read(cuts)), moments)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over the labels that are known, of any shape; 0 if none is."""
    total = F.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction="sum")
    return total / (labels != UNKNOWN).sum().clamp(min=1)
