"""What each modality showed at given times. Only those rows are read, so streams stay on disk."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.timeline import Dataset, Schema, Segments, Stream
from nextact.utils.arrays import Array, Bools, Floats, Ints

LABELS = "labels"

# A step is the mean of up to this many of the rows that came during it.
ROWS_A_STEP = 4
# A stream counts as missing once its latest row is older than this many of its periods.
STALE_PERIODS = 5
# A longer list of names is coded by random vectors of this width, not one-hot.
WIDEST_CODE = 128


class Labels(NamedTuple):
    """Segments as numbers, in order of start. One that is still running ends at infinity."""

    actions: Ints
    starts: Floats
    ends: Floats

    @classmethod
    def of(cls, segments: Segments | None, schema: Schema) -> "Labels":
        segments = segments or Segments()
        ends = np.fmin(segments.ends, np.inf)
        return cls(schema.encode(segments.actions), segments.starts, ends)

    def begun(self, now: float) -> int:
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


class Source(NamedTuple):
    """What a window is read from: a whole episode in training, and a past afterwards."""

    streams: Mapping[str, Stream]
    labels: Labels


def stream_scale(data: Dataset, name: str, sample: int = 4096) -> Floats:
    """(2, width): the mean and spread of each value of a stream, over evenly spaced rows."""
    streams = [e.streams[name] for e in data.values() if len(e.streams.get(name, ()))]
    stride = max(sum(map(len, streams)) // sample, 1)
    rows = np.concatenate([stream.values[::stride] for stream in streams], dtype=np.float32)
    rows = np.ma.masked_invalid(rows)
    spread = rows.std(axis=0).filled(0)
    return np.stack([rows.mean(axis=0).filled(0), np.where(spread > 1e-6, spread, 1)])


class Reader:
    """Reads streams, standardised by their `scales`, and labels if they are among `modalities`.

    What it gives for a time depends on nothing later. One reading covers `step` seconds.
    """

    def __init__(
        self,
        schema: Schema,
        modalities: Sequence[str],
        scales: Mapping[str, Floats],
        step: float,
    ) -> None:
        self.schema, self.modalities, self.scales = schema, modalities, scales
        self.step = step
        self.widths = tuple(
            schema.streams[name].width if name in scales else self._codes.shape[1] + 3
            for name in modalities
        )

    def read(self, sources: Sequence[Source], times: Floats) -> dict[str, Array]:
        """For (B, T) times: `rows`, (B, T, D), which are zero where not `present`, (B, T, M)."""
        parts = [
            self._stream(name, sources, times)
            if name in self.scales
            else self._labels(sources, times)
            for name in self.modalities
        ]
        return {
            "rows": np.concatenate([rows for rows, _ in parts], axis=-1),
            "present": np.stack([present for _, present in parts], axis=-1),
        }

    def _stream(self, name: str, sources: Sequence[Source], times: Floats) -> tuple[Floats, Bools]:
        spec = self.schema.streams[name]
        count = int(np.clip(round(self.step * spec.rate), 1, ROWS_A_STEP))
        moments = times[..., None] - self.step * np.arange(count) / count  # (B, T, count)
        lasts = max(STALE_PERIODS / spec.rate, self.step)
        rows = np.zeros((*times.shape, spec.width), np.float32)
        present = np.zeros(times.shape, bool)
        for number, source in enumerate(sources):
            if not (stream := source.streams.get(name)):
                continue
            latest = np.maximum(stream.times.searchsorted(moments[number], side="right") - 1, 0)
            ages = moments[number] - stream.times[latest]
            fresh = (ages >= 0) & (ages <= lasts)
            found = fresh.sum(axis=1, keepdims=True)
            shares = (fresh / np.maximum(found, 1)).astype(np.float32)
            rows[number] = np.einsum("tr,trd->td", shares, stream.values[latest].astype(np.float32))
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

    def _labels(self, sources: Sequence[Source], times: Floats) -> tuple[Floats, Bools]:
        """The latest action begun, whether it runs on, how long it ran, and the pause since."""
        actions = np.full(times.shape, -1)
        starts, ends = np.full((2, *times.shape), np.inf)
        for number, (_, labels) in enumerate(sources):
            if len(labels.starts):
                latest = np.maximum(labels.starts.searchsorted(times[number], side="right") - 1, 0)
                actions[number], starts[number], ends[number] = (part[latest] for part in labels)
        present = starts <= times
        stopped = np.minimum(ends, times)
        spans = np.log1p(
            4 * np.maximum([stopped - starts, times - stopped], 0) / self.schema.usual_seconds
        )
        timing = np.stack([ends > times, *spans], axis=-1)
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
