"""From saved arrays to streams: which axis is time, and when each row is known."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from nextact.errors import InputError, unknown
from nextact.readers.features.arrays import Matrix
from nextact.readers.settings import check_rate
from nextact.timeline import Stream, StreamSpec
from nextact.utils.arrays import Array, Floats

Layout = Literal["time-first", "time-last"]

I3D_WIDTH, I3D_LOOKAHEAD = 2048, 10

# A stated look-ahead ends the stream's encoder, so that a saved model remembers it.
_AHEAD = re.compile(r", seeing (\d{1,9}) rows ahead$")
_CHECKED_AT_ONCE = 2**22


def slack(rate: float) -> float:
    """The rows by which labels and features may differ in length: five, or a second."""
    return max(5, rate)


def plain_encoder(spec: StreamSpec | None) -> str | None:
    return _AHEAD.sub("", spec.encoder) if spec and spec.encoder else None


@dataclass
class Stamping:
    """Turns the matrices of one store into streams. `spec` is what a saved model expects."""

    rate: float | None
    lookahead: int | None
    layout: Layout | None
    spec: StreamSpec | None
    took_for_i3d: bool = False

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_rate(self.rate, "--rate")
        if self.layout not in (None, *get_args(Layout)):
            raise unknown("layout", self.layout, get_args(Layout))
        if self.lookahead is not None and not 0 <= self.lookahead < 10**9:
            raise InputError(f"--lookahead is {self.lookahead}. Give a number of rows from 0 on.")
        if self.spec:
            self.rate = self.rate or self.spec.rate
            if self.lookahead is None and (ahead := _AHEAD.search(self.spec.encoder or "")):
                self.lookahead = int(ahead[1])

    def find_layout(
        self, matrices: Mapping[str, Matrix], durations: Mapping[str, float], place: object
    ) -> None:
        """Time is the axis that the format names, that varies, or that spans the labels."""
        flat = {key: matrix for key, matrix in matrices.items() if matrix.values.ndim == 2}
        if self.layout or not flat:
            return
        expected = {
            key: (durations[key] * rate, slack(rate))
            for key, matrix in flat.items()
            if key in durations and (rate := self.rate or matrix.rate)
        }
        clues: list[Callable[[int], bool]] = [
            lambda axis: all(self._may_be_time(matrix, axis) for matrix in flat.values()),
            lambda axis: len({matrix.values.shape[1 - axis] for matrix in flat.values()}) == 1,
            lambda axis: all(
                abs(flat[key].values.shape[axis] - rows) <= off
                for key, (rows, off) in expected.items()
            ),
        ]
        axes = [0, 1]
        for fits in clues:
            axes = list(filter(fits, axes)) or axes
        if len(axes) > 1:
            key, matrix = next(iter(flat.items()))
            if matrix.times is None:
                self.rate_of(matrix, place)
            labels = f", whose labels last {expected[key][0]:,.0f} rows," if key in expected else ""
            raise InputError(
                f"{place}: either axis of the shape {matrix.values.shape} of {key!r}{labels} "
                "could be time. Give --layout time-first or --layout time-last."
            )
        self.layout = get_args(Layout)[axes[0]]

    def rate_of(self, matrix: Matrix, place: object) -> float:
        if rate := self.rate or matrix.rate:
            return rate
        raise InputError(f"{place} has no times. Give its rows a second, as in --rate 15.")

    def stream(self, matrix: Matrix, place: object) -> Stream:
        values = matrix.values.T if self.layout == "time-last" else matrix.values
        if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise InputError(
                f"{place} holds {values.dtype} in the shape {matrix.values.shape}. "
                "Save numbers, with one row for each moment."
            )
        _check_finite(values, place)
        times, encoder = self._times(matrix, values, place), matrix.encoder
        if self.lookahead or (self.lookahead == 0 and matrix.times is None):
            encoder = f"{encoder or 'features'}, seeing {self.lookahead} rows ahead"
        try:
            stream = Stream(times, values, encoder)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        # Without a model's word, the first file says what the others must be like.
        self.spec = self.spec or StreamSpec(stream.width, self.rate or 1.0, encoder)
        self.spec.check(str(place), stream)
        return stream

    def _times(self, matrix: Matrix, values: Array, place: object) -> Floats:
        if matrix.times is None:
            late = self._usual_lookahead(matrix) if self.lookahead is None else self.lookahead
            return np.arange(1 + late, len(values) + 1 + late) / self.rate_of(matrix, place)
        if matrix.times.dtype.kind not in "iuf" or matrix.times.ndim != 1:
            raise InputError(f"{place}: its times are not a list of numbers. Save seconds.")
        times = matrix.times.astype(float)
        if self.lookahead and len(times) > 1:
            times += self.lookahead * np.median(np.diff(times))
        return times

    def _usual_lookahead(self, matrix: Matrix) -> int:
        if self.layout == "time-last" and matrix.values.shape[:-1] == (I3D_WIDTH,):
            self.took_for_i3d = True
            return I3D_LOOKAHEAD
        return matrix.lookahead if self._is_standard(matrix) else 0

    def _may_be_time(self, matrix: Matrix, axis: int) -> bool:
        shape = matrix.values.shape
        if matrix.times is not None:
            return axis == 0 if shape[0] == matrix.times.size else axis == 1
        if self._is_standard(matrix):
            return axis == 0
        return self.spec is None or bool(shape[1 - axis] == self.spec.width)

    def _is_standard(self, matrix: Matrix) -> bool:
        """Whether the rows are at the rate of their format, whose other conventions then hold."""
        return bool(matrix.rate and np.isclose(self.rate or matrix.rate, matrix.rate))


def _check_finite(values: Array, place: object) -> None:
    if values.dtype.kind != "f" or not values.size:
        return
    step = max(1, _CHECKED_AT_ONCE * len(values) // values.size)
    for first in range(0, len(values), step):
        if not (finite := np.isfinite(block := values[first : first + step])).all():
            row, *column = at = tuple(np.argwhere(~finite)[0])
            raise InputError(
                f"{place} has {block[at]} at time step {first + row}, feature "
                f"{column[0] if column else 0} (both from 0). Replace it, or extract it again."
            )
