"""From saved arrays to streams: which axis is time, and when each row is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from nextact.errors import InputError, option, option_name, unknown
from nextact.readers.features.arrays import RawFeatures
from nextact.readers.settings import check_rate
from nextact.timeline import Stream, StreamSpec
from nextact.utils.arrays import Array, Floats

Layout = Literal["time-first", "time-last"]
LAYOUTS = get_args(Layout)

I3D_WIDTH, I3D_LOOKAHEAD = 2048, 10

_CHECKED_AT_ONCE = 2**22


def length_tolerance(rate: float) -> float:
    """The rows by which labels and features may differ in length: five, or a second."""
    return max(5, rate)


@dataclass
class StreamBuilder:
    """Turns the arrays of one store into streams, with the options of `attach_features`.

    `spec` is what a saved model expects. It supplies the rate and look-ahead where none is given.
    """

    rate: float | None
    lookahead: int | None
    layout: Layout | None
    spec: StreamSpec | None
    took_for_i3d: bool = False

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_rate(self.rate, option_name("rate"))
        if self.layout not in (None, *LAYOUTS):
            raise unknown("layout", self.layout, LAYOUTS)
        if self.lookahead is not None and not 0 <= self.lookahead < 10**9:
            raise InputError(
                f"{option_name('lookahead')} is {self.lookahead}. Give a number of rows from 0 on."
            )
        if self.spec:
            self.rate = self.rate or self.spec.rate
            if self.lookahead is None:
                self.lookahead = self.spec.description.lookahead

    def find_layout(
        self, found: Mapping[str, RawFeatures], durations: Mapping[str, float], place: object
    ) -> None:
        """Time is the axis that the format names, that varies, or that spans the labels."""
        flat = {key: raw for key, raw in found.items() if raw.values.ndim == 2}
        if self.layout or not flat:
            return
        expected = {
            key: (durations[key] * rate, length_tolerance(rate))
            for key, raw in flat.items()
            if key in durations and (rate := self.rate or raw.rate)
        }
        clues: list[Callable[[int], bool]] = [
            lambda axis: all(self._may_be_time(raw, axis) for raw in flat.values()),
            lambda axis: len({raw.values.shape[1 - axis] for raw in flat.values()}) == 1,
            lambda axis: all(
                abs(flat[key].values.shape[axis] - rows) <= off
                for key, (rows, off) in expected.items()
            ),
        ]
        axes = [0, 1]
        for fits in clues:
            axes = list(filter(fits, axes)) or axes
        if len(axes) > 1:
            key, raw = next(iter(flat.items()))
            if raw.times is None:
                self.rate_of(raw, place)
            labels = f", whose labels last {expected[key][0]:,.0f} rows," if key in expected else ""
            raise InputError(
                f"{place}: either axis of the shape {raw.values.shape} of {key!r}{labels} "
                f"could be time. Give {' or '.join(option('layout', each) for each in LAYOUTS)}."
            )
        self.layout = LAYOUTS[axes[0]]

    def rate_of(self, raw: RawFeatures, place: object) -> float:
        """The rows a second of an array without times, which messages call `place`."""
        if rate := self.rate or raw.rate:
            return rate
        example = option("rate", 15)
        raise InputError(f"{place} has no times. Give its rows a second, as in {example}.")

    def stream(self, raw: RawFeatures, place: object) -> Stream:
        """One array as a stream, checked against the model's or else the earlier ones' kind."""
        values = raw.values.T if self.layout == "time-last" else raw.values
        if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise InputError(
                f"{place} holds {values.dtype} in the shape {raw.values.shape}. "
                "Save numbers, with one row for each moment."
            )
        _check_finite(values, place)
        times, description = self._times(raw, values, place), raw.description
        if self.lookahead or (self.lookahead == 0 and raw.times is None):
            description = replace(description, lookahead=self.lookahead)
        try:
            stream = Stream(times, values, description)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        expected = self.spec or StreamSpec(stream.width, self.rate or 1.0)
        self.spec = expected.including(str(place), stream)
        return stream

    def _times(self, raw: RawFeatures, values: Array, place: object) -> Floats:
        if raw.times is None:
            late = self._usual_lookahead(raw) if self.lookahead is None else self.lookahead
            return np.arange(1 + late, len(values) + 1 + late) / self.rate_of(raw, place)
        if raw.times.dtype.kind not in "iuf" or raw.times.ndim != 1:
            raise InputError(f"{place}: its times are not a list of numbers. Save seconds.")
        times = raw.times.astype(float)
        if self.lookahead and len(times) > 1:
            times += self.lookahead * np.median(np.diff(times))
        return times

    def _usual_lookahead(self, raw: RawFeatures) -> int:
        if self.layout == "time-last" and raw.values.shape[:-1] == (I3D_WIDTH,):
            self.took_for_i3d = True
            return I3D_LOOKAHEAD
        return raw.lookahead if self._is_standard(raw) else 0

    def _may_be_time(self, raw: RawFeatures, axis: int) -> bool:
        shape = raw.values.shape
        if raw.times is not None:
            return axis == 0 if shape[0] == raw.times.size else axis == 1
        if self._is_standard(raw):
            return axis == 0
        return self.spec is None or bool(shape[1 - axis] == self.spec.width)

    def _is_standard(self, raw: RawFeatures) -> bool:
        """Whether the rows are at the rate of their format, whose other conventions then hold."""
        return bool(raw.rate and np.isclose(self.rate or raw.rate, raw.rate))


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
