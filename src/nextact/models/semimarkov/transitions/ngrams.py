"""Counts of what followed the same recent steps, mixed into a model's answers where they help.

They are exact where a network is only smooth: in a counted repeat, and for actions too rare to
learn. Each kind of context is interpolated in turn, by a weight that is fitted on held-out steps,
so the result is never clearly worse than the counts alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from nextact.models.semimarkov.boosting.sources import is_clear
from nextact.models.semimarkov.events import EventTable
from nextact.models.semimarkov.transitions.base import MEMORY, PairTable
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# A context is so many of the last actions; or the last, with how often it was done in a row or in
# all. Later ones have the last word.
Context = int | str
GOAL_CONTEXTS: tuple[Context, ...] = (0, 1, 2, 4)
CONTEXTS: tuple[Context, ...] = (0, 1, 2, "count", "run", 3, 4, 6, 8, 12, 16, 24, 32)
# Counts weigh `share * n / (n + strength * kinds)` in a context that had n outcomes of so many
# kinds. With a share and strength of 1, that is Witten-Bell smoothing.
SHARES, STRENGTHS = (0.1, 0.25, 0.5, 0.75, 1.0), (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# A weight is kept if it clearly helps the held-out steps, and by this many nats in all.
LEAST_GAIN = 4.0
# Long contexts are counted in evenly spaced steps, up to this many actions read in all.
MOST_READ = 20_000_000
# A context and an outcome are one number in this base.
_OUTCOMES = 2**20
# Odd multipliers, the powers of one, for hashing a context. Products wrap around.
_MULTIPLIERS = np.full(MEMORY, -0x61C8864680B583EB).cumprod()


def _lags(context: Context) -> int:
    return MEMORY if isinstance(context, str) else max(context, 1)


def _keys(context: Context, histories: Ints, padding: int) -> Ints:
    if isinstance(context, int):
        last = padding - histories[:context]
        return np.asarray((last * _MULTIPLIERS[: len(last), None]).sum(axis=0))
    same = histories == histories[0]
    times = (np.logical_and.accumulate(same) if context == "run" else same).sum(axis=0)
    return np.asarray(histories[0] * _MULTIPLIERS[0] + times)


@storable("Ngrams")
@dataclass(frozen=True, eq=False)
class Ngrams:
    """The counts for one kind of `context`.

    Attributes:
        padding: What pads a history.
        keys: The contexts that have a say, in order.
        rest: For each, and last for any other, the weight that is left to the model.
        weighted: The probability that each gives to its outcomes.
    """

    context: Context
    padding: int
    keys: Ints
    rest: Floats
    weighted: PairTable

    def __call__(self, probabilities: Floats, histories: Ints) -> Floats:
        """Mix the counts into `probabilities`, which are (outcomes, histories), in place."""
        rows = _find(self.keys, _keys(self.context, histories, self.padding))
        probabilities *= self.rest[rows]
        return self.weighted.add_to(probabilities, rows)


class Weighting(NamedTuple):
    """A share and a strength for contexts that had `one` kind of outcome, and for `several`."""

    one: tuple[float, float] = (0.0, 1.0)
    several: tuple[float, float] = (0.0, 1.0)

    def __call__(self, totals: Ints, kinds: Ints) -> Floats:
        share, strength = np.where(kinds[:, None] == 1, *self).T
        return np.asarray(share * totals / (totals + strength * np.maximum(kinds, 1)))


class Counts(NamedTuple):
    """Each distinct pair of a context and an outcome, with its count; and each context's sums."""

    context: Context
    padding: int
    keys: Ints
    pairs: Ints
    counts: Ints
    totals: Ints
    kinds: Ints

    @classmethod
    def of(cls, context: Context, events: EventTable, rows: Ints, outcomes: Ints) -> Self:
        """Count the `outcomes` of these `rows` of the events."""
        rows = rows[:: len(rows) * _lags(context) // MOST_READ + 1]
        keys, number = np.unique(_keys_of_rows(context, events, rows), return_inverse=True)
        pairs, counts = np.unique(number * _OUTCOMES + outcomes[rows], return_counts=True)
        totals, kinds = (np.bincount(pairs // _OUTCOMES, w, len(keys) + 1) for w in (counts, None))
        return cls(context, events.boundary + 1, keys, pairs, counts, totals, kinds)

    def of_held_out(self, events: EventTable, rows: Ints, outcomes: Ints) -> Floats:
        """(3, rows): the total and the kinds of each one's context, and its outcome's count."""
        number = _find(self.keys, _keys_of_rows(self.context, events, rows))
        pair = _find(self.pairs, number * _OUTCOMES + outcomes[rows])
        return np.array([self.totals[number], self.kinds[number], np.append(self.counts, 0)[pair]])

    def weighted(self, weighting: Weighting) -> Ngrams:
        """What is kept for forecasting."""
        weights = weighting(self.totals, self.kinds)
        kept, (number, outcome) = weights > 0, np.divmod(self.pairs, _OUTCOMES)
        values, pairs = weights[number] * self.counts / self.totals[number], kept[number]
        rows = (kept.cumsum() - 1)[number[pairs]]
        table = PairTable.of(rows, outcome[pairs], values[pairs], int(kept.sum()) + 1)
        rest = np.append(1 - weights[kept], 1).astype(np.float32)
        return Ngrams(self.context, self.padding, self.keys[kept[:-1]], rest, table)


def choose_weighting(
    held_out: Floats, likelihoods: Floats, block: Ints
) -> tuple[Weighting | None, Floats]:
    """The best weighting, if any helps, and the `likelihoods` of the held-out steps under it.

    `held_out` is from `Counts.of_held_out`, and `block` is as in `EventTable`.
    """
    totals, kinds, counts = held_out
    options = np.array([(0.0, 1.0), *product(SHARES, STRENGTHS)])
    weights = options[:, :1] * totals / (totals + options[:, 1:] * np.maximum(kinds, 1))
    mixed = (1 - weights) * likelihoods + weights * counts / np.maximum(totals, 1)
    chosen = []
    for steps in (kinds == 1, kinds != 1):
        gains = np.log(mixed / likelihoods) * steps
        best = int(gains.sum(axis=1).argmax())
        chosen.append(best * (gains[best].sum() > LEAST_GAIN and is_clear(gains[best], block)))
    weighting = Weighting(*map(tuple, options[chosen].tolist())) if any(chosen) else None
    return weighting, np.where(kinds == 1, *mixed[chosen])


def mixed_in(ngrams: Sequence[Ngrams], probabilities: Floats, histories: Ints) -> Floats:
    """`probabilities` after each of the `ngrams` in turn."""
    for counts in ngrams:
        probabilities = counts(probabilities, histories)
    return probabilities


def _keys_of_rows(context: Context, events: EventTable, rows: Ints) -> Ints:
    chunks = np.array_split(rows, len(rows) // 10_000 + 1)
    histories = (events.histories(chunk, _lags(context)) for chunk in chunks)
    return np.concatenate([_keys(context, chunk, events.boundary + 1) for chunk in histories])


def _find(ordered: Ints, wanted: Ints) -> Ints:
    """The place of each of `wanted`, or one past the last if it is absent."""
    places = ordered.searchsorted(wanted)
    return np.where(ordered.take(places, mode="clip") == wanted, places, len(ordered))
