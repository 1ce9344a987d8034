"""One modality: rows of features, each stamped with the moment it became available."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.timeline.description import UNDESCRIBED, StreamDescription
from nextact.utils.arrays import Array, Bools, Floats, read_only


class Stream:
    """One modality of an episode: `values[i]` is known from `times[i]` on.

    The arrays are read-only views of those given, so memory-mapped values stay on disk unless
    there is a mask. A slice, `until` and `replace` keep the description and the mask.

    Args:
        times: The moment that each row became available, in seconds and in order. For a row that
            summarises a window, that is the window's end.
        values: (rows, width), or (rows,) for a width of 1. Rows that have the description's
            `row_shape` are flattened.
        description: What the rows hold and what made them, or only the name of their encoder.
        mask: Of the same shape as `values`, and false where nothing was observed. Those values
            become zero. None means that all were observed.

    Raises:
        InputError: The times are out of order, or the arguments do not fit each other.

    Examples:
        >>> stream = Stream([0.5, 1.0, 1.5], [[1, 2], [3, 4], [5, 6]])
        >>> stream.until(1.2).values.tolist()
        [[1, 2], [3, 4]]

        Two hands in a row, of which the second is out of view:

        >>> hands = StreamDescription("keypoints", row_shape=(2, 2), columns=("x", "y"))
        >>> points = np.array([[[0.2, 0.4], [np.nan, np.nan]]])
        >>> Stream([0.5], points, hands, mask=np.isfinite(points)).values.tolist()
        [[0.2, 0.4, 0.0, 0.0]]
    """

    __slots__ = ("_source", "description", "mask", "times", "values")

    def __init__(
        self,
        times: ArrayLike,
        values: ArrayLike,
        description: StreamDescription | str | None = UNDESCRIBED,
        *,
        mask: ArrayLike | None = None,
    ) -> None:
        if not isinstance(description, StreamDescription):
            description = StreamDescription.parse(description)
        self.description, self._source = description, object()
        self.times: Floats = read_only(np.asarray(times, dtype=float))
        rows, shape = np.asarray(values), description.row_shape
        are_rows = rows.ndim in (1, 2) or (shape and rows.shape[1:] == shape)
        if not are_rows or self.times.shape != rows.shape[:1]:
            raise InputError(
                f"A stream needs one row of values for each time, but has {self.times.size} "
                f"times and values of shape {rows.shape}. Put time on the first axis."
            )
        if not np.isfinite(self.times).all() or (self.times[1:] < self.times[:-1]).any():
            raise InputError("A stream's times must be finite and in order. Sort its rows by time.")
        self.values: Array = read_only(rows.reshape(len(rows), math.prod(rows.shape[1:])))
        shape = shape or (self.width,)
        if math.prod(shape) != self.width or len(description.columns) not in (0, shape[-1]):
            raise InputError(f"Rows of {self.width} values do not fit {description!r}. Correct it.")
        if description.parts and len(self) and sum(n for _, n in description.parts) != self.width:
            raise InputError(
                f"Rows of {self.width} values do not have the parts {description.parts}. "
                "Correct the description."
            )
        self.mask: Bools | None = None
        if mask is not None:
            if np.shape(mask) not in (rows.shape, self.values.shape):
                raise InputError(
                    f"A mask of shape {np.shape(mask)} does not fit values of shape {rows.shape}. "
                    "Say of each value whether it was observed."
                )
            self.mask = read_only(np.array(mask, dtype=bool).reshape(self.values.shape))
            self.values = read_only(np.where(self.mask, self.values, self.values.dtype.type(0)))

    @classmethod
    def at_rate(cls, values: ArrayLike, rate: float, **options: Any) -> Stream:
        """A stream whose row i summarises [i / rate, (i + 1) / rate), stamped at the end of that.

        Args:
            values: The rows, as for the constructor.
            rate: Rows a second.
            **options: The constructor's `description` and `mask`.

        Examples:
            >>> Stream.at_rate([7, 8, 9], rate=2).times.tolist()
            [0.5, 1.0, 1.5]
        """
        rows = np.asarray(values)
        return cls(np.arange(1, len(rows) + 1) / rate, rows, **options)

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return int(self.values.shape[1])

    @property
    def encoder(self) -> str | None:
        """The description in one line, as a feature file holds it; None if it states nothing."""
        return None if self.description == UNDESCRIBED else str(self.description)

    def until(self, now: float) -> Stream:
        """A view of the rows available by `now`, in seconds."""
        return self[: int(self.times.searchsorted(now, side="right"))]

    def replace(self, **changes: Any) -> Stream:
        """A copy with these `changes` to the constructor's arguments, and all the others kept."""
        kept = {name: getattr(self, name) for name in self.__slots__ if name != "_source"}
        return Stream(**kept | changes)

    def extends(self, earlier: Stream) -> bool:
        """Whether this is a later cut of the same rows as `earlier`, so that work can go on."""
        return self._source is earlier._source and len(self) >= len(earlier)

    def __getitem__(self, rows: slice) -> Stream:
        view = Stream.__new__(Stream)
        view.times, view.values = self.times[rows], self.values[rows]
        view.description = self.description
        view.mask = None if self.mask is None else self.mask[rows]
        view._source = object() if rows.start or rows.step else self._source
        return view

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"<Stream of {len(self):,} rows x {self.width}>"
