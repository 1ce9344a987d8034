"""Fitting the network of order, and choosing its penalty on held-out episodes."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from nextact.models.semimarkov.adam import Adam, Weights, batches, descend
from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.network import Network, softmax
from nextact.models.semimarkov.order import PairTable
from nextact.models.semimarkov.traces import MEMORY
from nextact.utils.arrays import Floats, Ints
from nextact.utils.progress import progress

BATCH = 256
DROPOUT = 0.4
OMITTED = 0.03
# Precisions of the Gaussian prior on the weights. The search starts in the middle.
PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Folds are held out in turn until they hold this many steps, which is enough to choose by.
ENOUGH_HELD_OUT = 300
# Above this many steps times actions, each fit is too slow to try several.
MOST_TO_SEARCH = 4e7
UNSEARCHED_PENALTY = 10.0


def fit_network(network: Network, events: Events, seed: int) -> tuple[Weights, PairTable]:
    rows = np.flatnonzero(events.following <= events.boundary)
    held_out: list[int] = []
    for fold in np.unique(events.fold[rows]).tolist():
        if np.isin(events.fold[rows], held_out).sum() < ENOUGH_HELD_OUT:
            held_out.append(fold)

    def held_out_loss(penalty: float) -> float:
        loss = 0.0
        for fold in held_out:
            held = events.fold[rows] == fold
            weights = train(network, events, rows[~held], penalty, seed)
            for batch, chances in _predictions(network, weights, events, rows[held][:20_000]):
                loss -= np.log(chances[events.following[batch], np.arange(len(batch))]).sum()
        return loss

    searchable = (
        len(np.unique(events.fold[rows])) > 1 and len(rows) * network.actions < MOST_TO_SEARCH
    )
    penalty = descend(PENALTIES, held_out_loss) if searchable else UNSEARCHED_PENALTY
    weights = train(network, events, rows, penalty, seed)
    return weights, _corrections(network, weights, events, rows)


def train(network: Network, events: Events, rows: Ints, penalty: float, seed: int) -> Weights:
    """Minimise the log-loss of the next action and of the goal."""
    random = np.random.default_rng(seed)
    weights = network.initial_weights(events.following[rows], random)
    decay = {name: share * (penalty / len(rows)) for name, share in network.penalties().items()}
    steps = 100 + int(4 * math.sqrt(len(rows)))
    # The more inputs there are, the smaller each step may be.
    adam = Adam(weights, decay, 0.012 * min(1, math.sqrt(64 / network.items.read)), steps)
    for batch in progress(batches(rows, BATCH, steps, random), "Learning the order", steps):
        # Hiding the goal half the time teaches the network both to infer it and to do without.
        goal, hidden = events.goal[batch], random.random(len(batch)) < 0.5
        kept = random.random((network.hidden, len(batch)), np.float32) > DROPOUT
        run = network.run(
            weights,
            _with_omissions(events, batch, random),
            np.where(hidden, network.goals, goal),
            kept / np.float32(1 - DROPOUT),
        )
        error = softmax(run.logits)
        error[events.following[batch], np.arange(len(batch))] -= 1
        goal_error = softmax(run.goal_logits) - (np.arange(network.goals)[:, None] == goal)
        goal_error *= hidden
        gradients = network.gradient(weights, run, error, goal_error)
        adam.step({name: np.divide(g, len(batch), out=g) for name, g in gradients.items()})
    return weights


def _with_omissions(events: Events, rows: Ints, random: np.random.Generator) -> Ints:
    """Logs miss rows, and people type only the last few steps, so some examples do too.

    With few episodes, these are nearly the only short histories, so there are more of them.
    """
    histories, boundary = events.histories(rows, MEMORY), events.boundary
    lags, share = np.arange(len(histories))[:, None], OMITTED + 0.3 / (events.episode[-1] + 1)
    for skips in (True, False):
        place, chosen = random.geometric(0.4, len(rows)), random.random(len(rows)) < share
        older = chosen & ((histories < boundary).sum(axis=0) > place) & (lags >= place)
        shifted = np.vstack([histories[1:], np.full(len(rows), boundary + 1)])
        histories = np.where(older, shifted if skips else boundary + (lags > place), histories)
    return histories


def _predictions(
    network: Network, weights: Weights, events: Events, rows: Ints
) -> Iterator[tuple[Ints, Floats]]:
    for batch in np.array_split(rows, math.ceil(len(rows) / BATCH)):
        unknown = np.full(len(batch), network.goals)
        yield batch, softmax(network.run(weights, events.histories(batch, MEMORY), unknown).logits)


def _corrections(network: Network, weights: Weights, events: Events, rows: Ints) -> PairTable:
    """How often each action followed each other, over how often the network expects it to."""
    rows = rows[events.action[rows].argsort(kind="stable")]
    pairs: list[tuple[Ints, Ints, Floats]] = []
    for after in np.split(rows, np.flatnonzero(np.diff(events.action[rows])) + 1):
        if len(after) < 2 and pairs:
            continue
        after = after[:: math.ceil(len(after) / 2000)]
        expected = sum(p.sum(axis=1) for _, p in _predictions(network, weights, events, after))
        seen = np.bincount(events.following[after], minlength=events.boundary + 1)
        logs = np.log((seen + 1.5) / (expected + 1.5))
        outcomes = np.flatnonzero(np.abs(logs) > 0.1)
        pairs.append((np.full(len(outcomes), events.action[after[0]]), outcomes, logs[outcomes]))
    actions, outcomes, logs = map(np.concatenate, zip(*pairs, strict=True))
    return PairTable.of(actions, outcomes, logs, events.boundary + 2)
