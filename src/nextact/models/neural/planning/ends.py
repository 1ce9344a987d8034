"""An end of a plan as one vector: a one-hot label followed by features, one of the two all zero."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextact.errors import InputError
from nextact.timeline import Observation
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable


@storable("EndCodec")
@dataclass(frozen=True, eq=False)
class EndCodec:
    """`scales` holds each stream's mean and spread. An observation is the mean of its rows."""

    actions: int
    scales: Mapping[str, Floats]

    @property
    def width(self) -> int:
        """The length of an end's vector."""
        return self.actions + sum(len(mean) for mean, _ in self.scales.values())

    def labelled(self, labels: Ints) -> Floats:
        """(..., width) for labels of any shape, with the mean square of 1 that features have."""
        return np.where(labels[..., None] == np.arange(self.width), np.float32(self.width**0.5), 0)

    def observed(self, observation: Observation) -> Floats:
        """(width,). A stream that the observation lacks stands at its mean."""
        parts = [np.zeros(self.actions)]
        for name, (mean, spread) in self.scales.items():
            rows = np.atleast_2d(observation.rows.get(name, mean))
            if rows.shape[1:] != mean.shape or not (len(rows) and np.isfinite(rows).all()):
                raise InputError(
                    f"An observation of {name!r} is not rows of {len(mean)} finite numbers. "
                    "Use the features that the model was fitted on, with no missing values."
                )
            parts.append((rows.mean(0, dtype=float) - mean) / spread)
        return np.concatenate(parts, dtype=np.float32)
