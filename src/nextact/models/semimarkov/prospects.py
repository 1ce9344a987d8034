"""Which actions are still to come in a long episode, predicted directly.

Over hundreds of steps, sampled futures drift away from what the episode was about, and are slow.
Here one logistic regression for each action and part reads what has been done so far.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextact.models.semimarkov.adam import Adam, Weights, descend
from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.traces import COUNT, MEMORY, Items
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# Sampling does better on episodes with fewer steps than this on average, or too few to learn from.
LONG_EPISODE = 40
FEWEST_EPISODES = 20
MOST_EPISODES = 2000
PENALTIES = (0.1, 2.0, 20.0, 60.0, 200.0)
STEPS, BATCH = 200, 256


@storable("Prospects")
@dataclass(frozen=True, eq=False)
class Prospects:
    weights: Weights

    def __call__(self, items: Items, histories: Ints) -> Floats:
        """(items, histories): the chance that each starts before the episode ends."""
        return _run(self.weights, items, histories)[0]

    @classmethod
    def fit(cls, items: Items, events: Events, seed: int) -> Prospects | None:
        """None where sampling is the better way."""
        lasts = np.flatnonzero(events.following == events.boundary)
        if len(lasts) < FEWEST_EPISODES or events.position[lasts].mean() < LONG_EPISODE:
            return None
        random = np.random.default_rng(seed)
        lasts = random.permutation(lasts)[:MOST_EPISODES]
        lengths = events.position[lasts]
        # (items, episodes): the row of each item's final occurrence.
        final = np.zeros((items.count, len(lasts)), dtype=np.int32)
        for episode, (last, length) in enumerate(zip(lasts, lengths, strict=True)):
            rows = np.arange(last - length + 1, last + 1)
            np.maximum.at(final[:, episode], items.of_action[:, events.action[rows]], rows)

        def cuts(episodes: Ints, count: int) -> tuple[Ints, Bools]:
            """Histories at random moments, and which items come after each."""
            picked = random.choice(episodes, count)
            rows = lasts[picked] - random.integers(lengths[picked] + 1)
            return events.histories(rows, MEMORY), final[:, picked] > rows

        everything = np.arange(len(lasts))
        held, rest = np.split(everything, [len(lasts) // 4])
        histories, truth = cuts(held, 1000)

        def held_out_loss(penalty: float) -> float:
            weights = _train(items, partial(cuts, rest), penalty / len(rest))
            chances = _run(weights, items, histories)[0]
            return -float(np.log(np.where(truth, chances, 1 - chances) + 1e-6).sum())

        # Rare items hardly show in the loss and need the penalty most, so only a clear gain counts.
        penalty = descend(PENALTIES, held_out_loss, margin=0.02)
        return cls(_train(items, partial(cuts, everything), penalty / len(lasts)))


def _train(items: Items, cuts: Callable[[int], tuple[Ints, Bools]], penalty: float) -> Weights:
    share = cuts(1000)[1].mean(axis=1, keepdims=True).clip(2e-3, 1 - 2e-3)
    weights = {
        "bias": np.log(share / (1 - share)).astype(np.float32),
        "company": np.zeros((items.read, items.read), dtype=np.float32),
        "own": np.zeros((len(items.of_action), 3), dtype=np.float32),
    }
    rates = {"bias": 0.02, "company": 0.2 / math.sqrt(items.read), "own": 0.05}
    adam = Adam(weights, {"bias": 0.0, "company": penalty, "own": 0.0}, rates, STEPS)
    by_level = np.eye(len(items.of_action), dtype=np.float32)[:, items.level]
    for _ in range(STEPS):
        histories, truth = cuts(BATCH)
        chances, done, own = _run(weights, items, histories)
        error = (chances - truth) / BATCH
        adam.step(
            {
                "bias": error.sum(axis=1, keepdims=True),
                "company": error[items.commonest] @ done.T,
                "own": by_level @ np.stack([(error * part).sum(axis=1) for part in own], axis=1),
            }
        )
    return weights


def _run(weights: Weights, items: Items, histories: Ints) -> tuple[Floats, Floats, list[Floats]]:
    """The chances, and the inputs: which common items were done, and each item's own record."""
    item, history, values = items.traces(histories)
    seen, often = np.zeros((2, items.count, histories.shape[1]), dtype=np.float32)
    seen[item, history], often[item, history] = 1, np.log1p(2 * values[COUNT])
    # Episodes that have gone on long tend to go on longer.
    length = np.log((histories < items.of_action.shape[1]).sum(axis=0, dtype=np.float32) / 20)
    own, done = [seen, often, length], seen[items.commonest]
    slopes = weights["own"][items.level].T[..., None]
    logits = weights["bias"] + sum(slope * part for slope, part in zip(slopes, own, strict=True))
    logits[items.commonest] += weights["company"] @ done
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30))), done, own
