"""Futures made one piece after another: the recurrent reader, and the forecast that it feeds."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from nextact.forecasts import Forecast, Futures, SampledForecast
from nextact.models.neural.segments.codec import Cuts
from nextact.models.neural.segments.forecaster import Moment, SegmentForecaster
from nextact.models.neural.training import Batch
from nextact.models.neural.training.numerics import exact_inference
from nextact.timeline import Schema
from nextact.utils.arrays import Array, Floats, Ints

# For each of S futures, a piece's label and its length in units: first what is left of the
# current piece, then each that follows.
Pieces = Iterator[tuple[Tensor, Tensor]]


class PieceReader(nn.Module):
    """A GRU over pieces, each a label, a length, the moment of its end, and the episode's pace."""

    def __init__(self, classes: int, width: int, layers: int, dropout: float, piece: float) -> None:
        super().__init__()
        self.piece = piece
        self.label = nn.Embedding(classes, width)
        self.timing = nn.Linear(4, width)
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(width, width, layers, batch_first=True)

    def forward(self, batch: Batch) -> Tensor:
        """The state, (layers, B, W), after the finished pieces. It is zero if there are none."""
        count, labels = batch["count"], batch["labels"]
        if not labels.shape[1]:
            return batch["clock"].new_zeros(self.gru.num_layers, len(count), self.gru.hidden_size)
        pace = batch["clock"][:, 1:].expand_as(labels)
        codes = self.code(labels, batch["lengths"], batch["ends"], pace)  # (B, N, W)
        packed = pack_padded_sequence(codes, count.clamp(min=1).cpu(), True, enforce_sorted=False)
        state: Tensor = self.gru(packed)[1] * (count > 0)[:, None]
        return state

    def step(self, state: Tensor, *piece: Tensor) -> Tensor:
        """The state after one more piece, given as for `code`, each part (B,)."""
        after: Tensor = self.gru(self.code(*piece)[:, None], state.contiguous())[1]
        return after

    def code(self, label: Tensor, length: Tensor, end: Tensor, pace: Tensor) -> Tensor:
        relative = length / self.piece
        timing = torch.stack(
            [relative.log1p(), (relative + 0.01).log(), 4 * end.clamp(max=3), pace]
        )
        code: Tensor = self.dropout(self.label(label) + self.timing(timing.movedim(0, -1)))
        return code


class AutoregressiveForecast(SampledForecast):
    """A forecast that generates as many pieces as each question needs, and keeps them.

    An answer rests on the fewest pieces that reach far enough, so it does not depend on what was
    asked before, or on other threads.

    Args:
        roll: Starts the pieces, which are the same at every call.
        elapsed: The units for which the current piece has run.
        most: After this many the last goes on for ever, so that lengths of zero cannot stall it.
    """

    def __init__(
        self, schema: Schema, moment: Moment, roll: Callable[[], Pieces], elapsed: float, most: int
    ) -> None:
        super().__init__(schema, moment.now, None, ends_at=moment.ends_at)
        self._moment, self._roll, self._elapsed, self._most = moment, roll, elapsed, most
        self._pieces, self._lock = roll(), Lock()
        self._generated: list[tuple[Ints, Floats]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        # Neither a generator nor a lock can be pickled, so the copy generates its pieces again.
        return type(self), (self.schema, self._moment, self._roll, self._elapsed, self._most)

    def sample(self, seconds: float, steps: int) -> Futures:
        idle, unit = len(self.schema.actions), self._moment.unit
        left = math.inf if self.ends_at is None else self.ends_at - self.now
        covered, started, over = np.zeros(1), np.zeros(1), np.array([False])
        for number in range(self._most):
            label, length = self._piece(number)
            covered, over = covered + length, over | (label > idle)
            started = started + (number > 0) * (label < idle)
            far_enough = (covered * unit > seconds) & (started >= steps)
            if (over | far_enough | (covered * unit >= left)).all():
                break
        labels, lengths = (np.stack(p, 1) for p in zip(*self._generated[: number + 1], strict=True))
        return futures_of(self.schema, self._moment, labels, lengths, self._elapsed)

    def _piece(self, number: int) -> tuple[Ints, Floats]:
        with self._lock:
            if number == len(self._generated):
                with exact_inference():
                    label, length = (part.cpu().numpy() for part in next(self._pieces))
                endless = number + 1 == self._most
                self._generated.append((label, length + math.inf if endless else length))
        return self._generated[number]


class RolloutForecaster(SegmentForecaster):
    """A method gives `roll`. `segments` is the most finished segments that it reads."""

    width: int = 64
    layers: int = 2
    segments: int = 25
    batch_size: int = 128
    learning_rate: float = 4e-3

    @abstractmethod
    def roll(self, network: Any, past: Batch) -> Pieces:
        """The pieces that follow one past, which is a batch of one."""

    def read(self, cuts: Cuts) -> dict[str, Array]:
        return cuts.finished(self.segments) | cuts.running() | {"clock": cuts.clock()}

    def answer(self, network: Any, batch: Batch, moments: Sequence[Moment]) -> list[Forecast]:
        forecasts: list[Forecast] = []
        most = 2 * self.most_pieces + 8
        for row, moment in enumerate(moments):
            past = {name: values[row : row + 1] for name, values in batch.items()}
            roll, elapsed = partial(self.roll, network, past), float(past["elapsed"])
            forecasts.append(AutoregressiveForecast(self.schema, moment, roll, elapsed, most))
        return forecasts


def futures_of(
    schema: Schema,
    moment: Moment,
    labels: Ints,
    lengths: Floats,
    elapsed: float = 0.0,
    reach: float = math.inf,
) -> Futures:
    """Equally likely futures from (S, N) labels and lengths in units, the first under way now.

    If the episode's end is known, the futures stop there, and one that stops early is stretched.
    """
    idle = len(schema.actions)
    ends = np.maximum(lengths.astype(float), 1e-9).cumsum(axis=1) * moment.unit
    starts = np.column_stack([np.full(len(ends), -elapsed * moment.unit), ends[:, :-1]])
    closed = np.maximum.accumulate(labels > idle, axis=1)
    over = np.where(closed, np.maximum(starts, 0), math.inf).min(axis=1)
    if moment.ends_at is not None:
        left = moment.ends_at - moment.now
        ends = np.where(ends >= np.minimum(over, left)[:, None], left, ends)
        closed |= starts >= left
        over = np.full(len(ends), left)
    unused = closed | (labels == idle) | np.isinf(starts)
    order = unused.argsort(axis=1, kind="stable")
    actions, starts, ends = (
        np.take_along_axis(np.where(unused, blank, values), order, axis=1)
        for values, blank in ((labels, -1), (starts, math.inf), (ends, math.inf))
    )
    weights = np.full(len(ends), 1 / len(ends))
    return Futures(actions, starts, ends, weights, over, reach * moment.unit)
