"""The features of many histories, carried forward as each gains an action.

It gives what `HistoryEncoder.features` would, without reading the histories again at every step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextact.models.semimarkov.transitions.base import Histories
from nextact.models.semimarkov.transitions.features import (
    COUNT,
    DECAYS,
    FEATURES,
    HistoryEncoder,
)
from nextact.utils.arrays import Floats, Ints

_DECAY = np.array([decay for decay, _ in DECAYS[1:]], np.float32)[:, None, None]


@dataclass(frozen=True, eq=False)
class Traces(Histories):
    """Histories with their decayed counts, for just the labels that any of them has held.

    Attributes:
        labels: Those labels.
        row: Each label's place among them, or -1.
        sums: (3, labels, histories): the counts, at each decay but the first.
    """

    encoder: HistoryEncoder
    labels: Ints
    row: Ints
    sums: Floats

    @classmethod
    def of(cls, encoder: HistoryEncoder, histories: Ints) -> Self:
        """Read `histories` once."""
        label, history, values = encoder.features(histories)
        (labels,) = np.bincount(label).nonzero()
        row = np.full(encoder.count, -1)
        row[labels] = np.arange(len(labels))
        values[COUNT] = 2 * values[COUNT] + 1
        sums = np.zeros((len(_DECAY), len(labels), histories.shape[1]), np.float32)
        sums[:, row[label], history] = np.square(values[1 : COUNT + 1])
        sums[-1] = sums[-1].round()
        return cls(histories, encoder, labels, row, sums)

    def select(self, columns: Ints) -> Self:
        actions, sums = self.actions.take(columns, axis=1), self.sums.take(columns, axis=2)
        return type(self)(actions, self.encoder, self.labels, self.row, sums)

    def after(self, actions: Ints) -> Self:
        labels, row, sums = self.labels, self.row, self.sums * _DECAY
        drawn = self.encoder.of_action.take(actions, axis=1)
        if (unseen := row[drawn] < 0).any():
            (new,), row = np.bincount(drawn[unseen]).nonzero(), row.copy()
            row[new] = len(labels) + np.arange(len(new))
            labels = np.append(labels, new)
            room = np.zeros((len(sums), len(new), len(actions)), np.float32)
            sums = np.concatenate([sums, room], axis=1)
        cells = self._cells(row, actions, np.arange(len(actions)))
        for total, (decay, lags) in zip(sums.reshape(len(sums), -1), DECAYS[1:], strict=True):
            total[cells] += 1
            if len(self.actions) >= lags:
                forgotten = self.actions[lags - 1]
                real = np.flatnonzero(forgotten < self.encoder.of_action.shape[1])
                total[self._cells(row, forgotten[real], real)] -= decay**lags
        return type(self)(self._led_by(actions), self.encoder, labels, row, sums)

    def features(self) -> Floats:
        """(6, labels, histories): the values of `HistoryFeatures`, with zeros between them."""
        histories, count = self.actions, self.actions.shape[1]
        values = np.zeros((FEATURES, len(self.labels), count), np.float32)
        values[0].reshape(-1)[self._cells(self.row, histories[0], np.arange(count))] = 1
        np.sqrt(np.abs(self.sums), out=values[1 : COUNT + 1])
        np.minimum(self.sums[-1], 1, out=values[4])
        values[COUNT] -= values[4]
        values[COUNT] /= 2
        for level, of_action in enumerate(self.encoder.padded.T):
            labels = of_action.take(histories) if level else histories
            (after,) = (labels[1:] == labels[0]).ravel().nonzero()
            cells = self.row.take(labels.take(after)) * count + after % count
            np.add.at(values[5].reshape(-1), cells, np.float32(1))
        np.sqrt(values[5], out=values[5])
        return values

    def _cells(self, row: Ints, actions: Ints, columns: Ints) -> Ints:
        """Where the labels of each of these columns' action lie, in one flat table of sums."""
        labels = self.encoder.of_action.take(actions, axis=1)
        return np.asarray(row.take(labels) * self.actions.shape[1] + columns)
