"""One modality: rows of features, each stamped with the moment it became available."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.utils.arrays import Array, Bools, Floats, read_only


class Stream:
    """`values[i]` is known from `times[i]` on. Memory-mapped values stay on disk.

    `encoder` identifies what made the values, so that a model can refuse another's.
    `mask` has the shape of `values`, and is false where nothing was observed. Those are zero.
    """

    __slots__ = ("_source", "encoder", "mask", "times", "values")

    def __init__(
        self,
        times: ArrayLike,
        values: ArrayLike,
        encoder: str | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> None:
        self.times: Floats = read_only(np.asarray(times, dtype=float))
        rows = np.asarray(values)
        self.values: Array = read_only(rows[:, None] if rows.ndim == 1 else rows)
        self.encoder = encoder
        self._source = object()
        if self.values.ndim != 2 or self.times.shape != self.values.shape[:1]:
            raise InputError(
                f"A stream needs one row of values for each time, but has {self.times.size} "
                f"times and values of shape {rows.shape}. Put time on the first axis."
            )
        if not np.isfinite(self.times).all() or (np.diff(self.times) < 0).any():
            raise InputError("A stream's times must be finite and in order. Sort its rows by time.")
        self.mask: Bools | None = None
        if mask is not None:
            if np.shape(mask) not in (rows.shape, self.values.shape):
                raise InputError(
                    f"A mask of shape {np.shape(mask)} does not fit values of shape {rows.shape}. "
                    "Say of each value whether it was observed."
                )
            self.mask = read_only(np.asarray(mask, dtype=bool).reshape(self.values.shape))
            self.values = read_only(np.where(self.mask, self.values, self.values.dtype.type(0)))

    @classmethod
    def at_rate(
        cls, values: ArrayLike, rate: float, *, delay: float = 0.0, encoder: str | None = None
    ) -> Stream:
        """Row i summarises [i / rate, (i + 1) / rate) and is stamped at the end of that.

        `delay` stamps later still, for features that look ahead.
        """
        rows = np.asarray(values)
        return cls(np.arange(1, len(rows) + 1) / rate + delay, rows, encoder)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def until(self, now: float) -> Stream:
        """A view of the rows available by `now`."""
        return self[: int(self.times.searchsorted(now, side="right"))]

    def replace(self, **changes: Any) -> Stream:
        """A copy with these arguments of the constructor changed."""
        kept = {name: getattr(self, name) for name in self.__slots__ if name != "_source"}
        return Stream(**kept | changes)

    def extends(self, earlier: Stream) -> bool:
        """Whether this is a later cut of the very same rows, so that work on them can go on."""
        return self._source is earlier._source and len(self) >= len(earlier)

    def __getitem__(self, rows: slice) -> Stream:
        view = Stream.__new__(Stream)
        view.times, view.values, view.encoder = self.times[rows], self.values[rows], self.encoder
        view.mask = None if self.mask is None else self.mask[rows]
        view._source = object() if rows.start or rows.step else self._source
        return view

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"<Stream of {len(self):,} rows x {self.width}>"
