"""Labels and streams as a network's inputs. Only the rows asked for are read from disk."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nextact.errors import InputError
from nextact.timeline import Dataset, Episode, Past, Schema, Segments, Stream
from nextact.utils.arrays import Array, Bools, Floats, Ints

LABELS = "labels"

# A step is the mean of up to this many of the rows that came during it.
ROWS_A_STEP = 4
# A stream counts as missing once its latest row is older than this many of its periods.
STALE_PERIODS = 5
# The mean and spread of a stream are taken over about this many evenly spaced rows.
ROWS_SCALED_BY = 4096
# A longer list of names is coded by random vectors of this width, not one-hot.
WIDEST_CODE = 128


class EncodedEpisode(NamedTuple):
    """What a network's inputs are read from: a whole episode in training, and a past afterwards.

    Its segments, if it has any, are as `encode_segments` gives them.
    """

    streams: Mapping[str, Stream]
    actions: Ints = np.empty(0, int)
    starts: Floats = np.empty(0)
    ends: Floats = np.empty(0)
    duration: float = np.inf
    complete: bool = False

    @classmethod
    def of(cls, episode: Episode, schema: Schema) -> Self:
        """A whole episode, with its actions numbered by `schema`."""
        labels = encode_segments(episode.segments or Segments(), schema)
        return cls(episode.streams, *labels, episode.duration, episode.complete)

    @classmethod
    def of_past(cls, past: Past, schema: Schema, memory: int | None) -> Self:
        """A past, with its latest `memory` segments, or all of them if that is None."""
        if memory == 0 or not past.segments:
            return cls(past.streams)
        return cls(past.streams, *encode_segments(past.segments[-(memory or 0) :], schema))

    def begun(self, now: float) -> int:
        """How many segments have started by `now`."""
        return int(self.starts.searchsorted(now, side="right"))

    def under_way(self, times: Floats, classes: int) -> Floats:
        """(times, classes): 1 for each action under way, or for the last class if none is."""
        near = (self.starts <= times.max()) & (self.ends > times.min())
        moments = times[:, None]
        rows, columns = ((self.starts[near] <= moments) & (moments < self.ends[near])).nonzero()
        marks = np.zeros((len(times), classes), np.float32)
        marks[:, -1] = 1
        marks[rows, -1] = 0
        marks[rows, self.actions[near][columns]] = 1
        return marks


def encode_segments(segments: Segments, schema: Schema) -> tuple[Ints, Floats, Floats]:
    """The segments' action numbers, starts and ends. One that is still running ends at infinity."""
    return schema.encode(segments.actions), segments.starts, np.fmin(segments.ends, np.inf)


def stream_scales(data: Dataset, modalities: Iterable[str]) -> dict[str, Floats]:
    """For each stream among `modalities`, (2, width): the mean and spread of each value."""
    scales = {}
    for name in [m for m in modalities if m in data.schema.streams]:
        streams = [e.streams[name] for e in data.values() if len(e.streams.get(name, ()))]
        stride = max(sum(map(len, streams)) // ROWS_SCALED_BY, 1)
        rows = np.concatenate([stream.values[::stride] for stream in streams], dtype=np.float32)
        rows = np.ma.masked_invalid(rows)
        spread = rows.std(axis=0).filled(0)
        scales[name] = np.stack([rows.mean(axis=0).filled(0), np.where(spread > 1e-6, spread, 1)])
    return scales


def transition_pairs(data: Dataset) -> Ints:
    """(2, N): the number of each action in the data that has a successor, and that successor's."""
    orders = [data.vocabulary.encode(e.segments.actions) for e in data.values() if e.segments]
    return np.hstack([[order[:-1], order[1:]] for order in orders])


@dataclass
class InputReader:
    """Reads each modality at given times. What it gives for a time depends on nothing later.

    Attributes:
        modalities: The names of streams, and `LABELS` if those are read.
        scales: The `stream_scales`, by which each stream is standardised.
        step: The seconds that one reading covers.
        widths: The width of each modality's part of a row.
    """

    schema: Schema
    modalities: Sequence[str]
    scales: Mapping[str, Floats]
    step: float

    def __post_init__(self) -> None:
        self.widths = tuple(
            self.schema.streams[name].width if name in self.scales else self._codes.shape[1] + 3
            for name in self.modalities
        )

    def read(self, batch: list[EncodedEpisode], times: Floats) -> dict[str, Array]:
        """For (B, T) times: `rows`, (B, T, D), which are zero where not `present`, (B, T, M)."""
        parts = [
            self._stream(name, batch, times) if name in self.scales else self._labels(batch, times)
            for name in self.modalities
        ]
        rows, present = zip(*parts, strict=True)
        return {"rows": np.concatenate(rows, axis=-1), "present": np.stack(present, axis=-1)}

    def _stream(self, name: str, batch: list[EncodedEpisode], times: Floats) -> tuple[Array, Bools]:
        spec = self.schema.streams[name]
        count = int(np.clip(round(self.step * spec.rate), 1, ROWS_A_STEP))
        moments = times[..., None] - self.step * np.arange(count) / count  # (B, T, count)
        lasts = max(STALE_PERIODS / spec.rate, self.step)
        rows = np.zeros((*times.shape, spec.width), np.float32)
        present = np.zeros(times.shape, bool)
        for number, episode in enumerate(batch):
            if not (stream := episode.streams.get(name)):
                continue
            latest = np.maximum(stream.times.searchsorted(moments[number], side="right") - 1, 0)
            ages = moments[number] - stream.times[latest]
            fresh = (ages >= 0) & (ages <= lasts)
            found = fresh.sum(axis=1, keepdims=True)
            weights = (fresh / np.maximum(found, 1)).astype(np.float32)
            rows[number] = np.einsum("tr,trd->td", weights, stream.values[latest].astype("f4"))
            present[number] = found[:, 0] > 0
        rows[~present] = self.scales[name][0]
        if not np.isfinite(rows).all():
            time = times[~np.isfinite(rows).all(axis=-1)].min()
            raise InputError(
                f"The stream {name!r} holds NaN or infinite values near {time:g} s. "
                "Remove or fill those rows."
            )
        rows -= self.scales[name][0]
        rows /= self.scales[name][1]
        return np.clip(rows, -10, 10, out=rows), present

    def _labels(self, batch: list[EncodedEpisode], times: Floats) -> tuple[Floats, Bools]:
        """The latest action begun, whether it runs on, how long it ran, and the pause since."""
        actions = np.full(times.shape, -1)
        starts, ends = np.full((2, *times.shape), np.inf)
        for number, episode in enumerate(batch):
            if len(episode.starts):
                latest = np.maximum(episode.starts.searchsorted(times[number], "right") - 1, 0)
                actions[number] = episode.actions[latest]
                starts[number], ends[number] = episode.starts[latest], episode.ends[latest]
        present = starts <= times
        stopped = np.minimum(ends, times)
        spans = np.maximum([stopped - starts, times - stopped], 0)
        timing = np.stack([ends > times, *np.log1p(4 * spans / self.schema.usual_seconds)], axis=-1)
        rows = np.concatenate([self._codes[actions], timing], axis=-1, dtype=np.float32)
        return rows * present[..., None], present

    @cached_property
    def _codes(self) -> Floats:
        """A row for each action and its parts. The last, of zeros, is for an unknown action."""
        actions = self.schema.actions
        groups = [np.arange(len(actions)), *(actions.part(part)[1] for part in actions.parts)]
        codes = np.hstack([_code(group.max() + 1)[group] for group in groups])
        return np.pad(codes, ((0, 1), (0, 0))).astype(np.float32)


def _code(count: int) -> Floats:
    """(count, width) vectors whose values have a mean square of about 1, as a stream's have."""
    if count <= WIDEST_CODE:
        return np.diag(np.full(count, np.sqrt(count)))
    # A saved model depends on these. Unlike a Generator's, RandomState's draws never change.
    return np.random.RandomState(count).choice([-1.0, 1.0], (count, WIDEST_CODE))
