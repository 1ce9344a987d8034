"""How the model's view of the near future fared on training episodes that it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# Probabilities are kept as bytes, in steps of this much in their log-odds.
STEP = 0.08

Numbers = Sequence[int] | Ints


@storable("HeldOut")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out answers and the truth, at evenly spaced moments of the training episodes.

    Attributes:
        horizons: The seconds ahead that each answer is for. The first is zero.
        log_odds: (horizons, actions + 1, moments): that each action, or idling, is then under way.
        truth: (horizons, moments): which was.
        episodes: The number of each moment's episode.
        times: Its time in that episode.
        spacing: The seconds from one moment to the next.
    """

    horizons: Floats
    log_odds: Ints
    truth: Ints
    episodes: Ints
    times: Floats
    spacing: float

    @classmethod
    def of(
        cls,
        horizons: Floats,
        near: Floats,
        truth: Ints,
        episodes: Ints,
        times: Floats,
        spacing: float,
    ) -> Self:
        """From the probabilities `near`, and the other attributes."""
        near = near.clip(1e-6, 1 - 1e-6)
        log_odds = (np.log(near / (1 - near)) / STEP).round().clip(-128, 127).astype(np.int8)
        return cls(
            horizons, log_odds, truth.astype(np.int32), episodes.astype(np.int32), times, spacing
        )

    @property
    def reach(self) -> float:
        """The longest lead that the answers cover, in seconds."""
        return float(self.horizons[-1])

    @property
    def under_way(self) -> Ints:
        """The action under way at each moment, or the number of actions for none."""
        return np.asarray(self.truth[0])

    def chance(self, near: Floats, actions: Numbers, lead: float) -> float:
        """The probability that one of `actions` is under way now or starts within `lead` seconds.

        `near` is that attribute of a forecast from rows. A lead beyond the `reach` counts as that.
        """
        return float(self._within(near[:, np.unique(actions), None], actions, lead)[0])

    def chances(self, actions: Numbers, lead: float) -> Floats:
        """The `chance` of these `actions` within this `lead`, at every held-out moment."""
        near = 1 / (1 + np.exp(-STEP * self.log_odds[:, np.unique(actions)]))
        return self._within(near, actions, lead)

    def _within(self, near: Floats, actions: Numbers, lead: float) -> Floats:
        """To the chance now, add at each horizon what has not merely lasted from the one before."""
        under_way, truth = near.sum(axis=1).clip(max=1), np.isin(self.truth, actions)
        lasts = ((truth[:-1] & truth[1:]).sum(axis=1) + 1) / (truth[:-1].sum(axis=1) + 1)
        new = (under_way[1:] - lasts[:, None] * under_way[:-1]).clip(0)
        covered = ((lead - self.horizons[:-1]) / np.diff(self.horizons)).clip(0, 1)
        return np.asarray((under_way[0] + covered @ new).clip(max=1))
