"""Which actions are still to come in a long episode, predicted directly.

Over hundreds of steps, sampled futures drift away from what the episode was about, and are slow.
Here one logistic regression for each action and part reads what has been done so far.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from nextact.models.semimarkov.events import EventTable
from nextact.models.semimarkov.optimiser import BATCH_SIZE, Adam, Weights, search_grid
from nextact.models.semimarkov.transitions.base import MEMORY
from nextact.models.semimarkov.transitions.features import COUNT, HistoryEncoder
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# Sampling does better on episodes with fewer steps than this on average, or too few to learn from.
LONG_EPISODE = 40
# So it does among fewer actions than this, which the samples cover well.
FEWEST_ACTIONS = 100
FEWEST_EPISODES = 20
MOST_EPISODES = 2000
# L2 penalties of the co-occurrence weights. The search starts in the middle.
PENALTIES = (0.1, 2.0, 20.0, 60.0, 200.0)
STEPS = 200


def _rename_company(fields: dict[str, Any]) -> None:
    fields["weights"]["cooccurrence"] = fields["weights"].pop("company")


@storable("Prospects", _rename_company)
@dataclass(frozen=True, eq=False)
class OccurrenceModel:
    """Its `weights` are a `bias`, the `cooccurrence` of common labels, and `own`.

    Those last weigh, at each level, whether and how often the label itself has been done, and the
    length of the history.
    """

    weights: Weights

    def __call__(self, encoder: HistoryEncoder, histories: Ints) -> list[Floats]:
        """For each level, (labels, histories): the probability of starting before the end."""
        predicted = _forward(self.weights, encoder, histories)[0]
        return [predicted[encoder.level == level][:-1] for level in range(len(encoder.of_action))]

    @classmethod
    def fit(cls, encoder: HistoryEncoder, events: EventTable, seed: int) -> Self | None:
        """The fitted model, or None where sampling is the better way."""
        lasts = np.flatnonzero(events.following == events.boundary)
        if len(lasts) < FEWEST_EPISODES or events.position[lasts].mean() < LONG_EPISODE:
            return None
        if events.boundary < FEWEST_ACTIONS:
            return None
        random = np.random.default_rng(seed)
        lasts = random.permutation(lasts)[:MOST_EPISODES]
        lengths = events.position[lasts]
        # (labels, episodes): the row of each label's final occurrence.
        final = np.zeros((encoder.count, len(lasts)), dtype=np.int32)
        for episode, (last, length) in enumerate(zip(lasts, lengths, strict=True)):
            rows = np.arange(last - length + 1, last + 1)
            np.maximum.at(final[:, episode], encoder.of_action[:, events.action[rows]], rows)

        def cuts(episodes: Ints, count: int) -> tuple[Ints, Bools]:
            """Histories at random moments, and which labels come after each."""
            picked = random.choice(episodes, count)
            rows = lasts[picked] - random.integers(lengths[picked] + 1)
            return events.histories(rows, MEMORY), final[:, picked] > rows

        everything = np.arange(len(lasts))
        held, rest = np.split(everything, [len(lasts) // 4])
        histories, truth = cuts(held, 1000)

        def held_out_loss(penalty: float) -> float:
            weights = _train(encoder, partial(cuts, rest), penalty / len(rest))
            predicted = _forward(weights, encoder, histories)[0]
            return -float(np.log(np.where(truth, predicted, 1 - predicted) + 1e-6).sum())

        # Rare labels need the penalty most but hardly show in the loss, so only clear gains count.
        penalty = search_grid(PENALTIES, held_out_loss, gain=0.02)
        return cls(_train(encoder, partial(cuts, everything), penalty / len(lasts)))


def _train(
    encoder: HistoryEncoder, cuts: Callable[[int], tuple[Ints, Bools]], penalty: float
) -> Weights:
    share = cuts(1000)[1].mean(axis=1, keepdims=True).clip(2e-3, 1 - 2e-3)
    weights = {
        "bias": np.log(share / (1 - share)).astype(np.float32),
        "cooccurrence": np.zeros((encoder.inputs, encoder.inputs), dtype=np.float32),
        "own": np.zeros((len(encoder.of_action), 3), dtype=np.float32),
    }
    rates = {"bias": 0.02, "cooccurrence": 0.2 / math.sqrt(encoder.inputs), "own": 0.05}
    adam = Adam(weights, {"bias": 0.0, "cooccurrence": penalty, "own": 0.0}, rates, STEPS)
    by_level = np.eye(len(encoder.of_action), dtype=np.float32)[:, encoder.level]
    for _ in range(STEPS):
        histories, truth = cuts(BATCH_SIZE)
        probabilities, done, own = _forward(weights, encoder, histories)
        error = (probabilities - truth) / BATCH_SIZE
        gradients = {
            "bias": error.sum(axis=1, keepdims=True),
            "cooccurrence": error[encoder.commonest] @ done.T,
            "own": by_level @ np.stack([(error * part).sum(axis=1) for part in own], axis=1),
        }
        adam.step(gradients)
    return weights


def _forward(
    weights: Weights, encoder: HistoryEncoder, histories: Ints
) -> tuple[Floats, Floats, list[Floats]]:
    """The probabilities and their inputs: which common labels were done, and each one's record."""
    label, history, values = encoder.features(histories)
    seen, often = np.zeros((2, encoder.count, histories.shape[1]), dtype=np.float32)
    seen[label, history], often[label, history] = 1, np.log1p(2 * values[COUNT])
    # Episodes that have gone on long tend to go on longer.
    length = np.log((histories < encoder.of_action.shape[1]).sum(axis=0, dtype=np.float32) / 20)
    own, done = [seen, often, length], seen[encoder.commonest]
    slopes = weights["own"][encoder.level].T[..., None]
    logits = weights["bias"] + sum(slope * part for slope, part in zip(slopes, own, strict=True))
    logits[encoder.commonest] += weights["cooccurrence"] @ done
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30))), done, own
