"""Fitting the transition network, and choosing its penalty on held-out episodes."""

import math
from collections.abc import Iterator

import numpy as np

from nextact.models.semimarkov.events import EventTable
from nextact.models.semimarkov.optimiser import (
    BATCH_SIZE,
    Adam,
    Weights,
    minibatches,
    search_grid,
    softmax,
)
from nextact.models.semimarkov.transitions.base import MEMORY, PairTable
from nextact.models.semimarkov.transitions.network import TransitionNetwork
from nextact.utils.arrays import Floats, Ints
from nextact.utils.progress import progress

DROPOUT = 0.4
# The share of training histories that lose a step, and the share that lose their beginning.
OMITTED = 0.03
# Precisions of the Gaussian prior on the weights. The search starts in the middle.
PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Folds are held out in turn until they hold this many steps, which is enough to choose by.
ENOUGH_HELD_OUT = 300
# Above this many steps times actions, each fit is too slow to try several.
MOST_TO_SEARCH = 4e7
UNSEARCHED_PENALTY = 10.0


def fit_network(
    network: TransitionNetwork, events: EventTable, seed: int
) -> tuple[Weights, PairTable]:
    """The weights, and the corrections for pairs of actions."""
    rows = np.flatnonzero(events.following <= events.boundary)
    folds = np.unique(events.fold[rows]).tolist()
    held_out: list[int] = []
    for fold in folds:
        if np.isin(events.fold[rows], held_out).sum() < ENOUGH_HELD_OUT:
            held_out.append(fold)

    def held_out_loss(penalty: float) -> float:
        loss = 0.0
        for fold in held_out:
            held = events.fold[rows] == fold
            weights = _train(network, events, rows[~held], penalty, seed)
            for batch, predicted in _predictions(network, weights, events, rows[held][:20_000]):
                loss -= np.log(predicted[events.following[batch], np.arange(len(batch))]).sum()
        return loss

    searchable = len(folds) > 1 and len(rows) * network.actions < MOST_TO_SEARCH
    penalty = search_grid(PENALTIES, held_out_loss) if searchable else UNSEARCHED_PENALTY
    weights = _train(network, events, rows, penalty, seed)
    return weights, _corrections(network, weights, events, rows)


def _train(
    network: TransitionNetwork, events: EventTable, rows: Ints, penalty: float, seed: int
) -> Weights:
    """Minimise the log-loss of the next action and of the goal."""
    random = np.random.default_rng(seed)
    weights = network.initial_weights(events.following[rows], random)
    l2 = {name: share * (penalty / len(rows)) for name, share in network.penalties().items()}
    steps = 100 + int(4 * math.sqrt(len(rows)))
    # The more inputs there are, the smaller each step may be.
    adam = Adam(weights, l2, 0.012 * min(1, math.sqrt(64 / network.encoder.inputs)), steps)
    for batch in progress(minibatches(rows, steps, random), "Learning the order", steps):
        # Masking the goal half the time teaches the network both to infer it and to do without.
        goal, masked = events.goal[batch], random.random(len(batch)) < 0.5
        kept = random.random((network.hidden, len(batch)), np.float32) > DROPOUT
        histories = _with_omissions(events, batch, random)
        given = np.where(masked, network.goals, goal)
        run = network.forward(weights, histories, given, kept / np.float32(1 - DROPOUT))
        error = softmax(run.logits)
        error[events.following[batch], np.arange(len(batch))] -= 1
        goal_error = softmax(run.goal_logits) - (np.arange(network.goals)[:, None] == goal)
        goal_error *= masked
        gradients = network.gradient(weights, run, error, goal_error)
        adam.step({name: np.divide(g, len(batch), out=g) for name, g in gradients.items()})
    return weights


def _with_omissions(events: EventTable, rows: Ints, random: np.random.Generator) -> Ints:
    """Augmentation: logs miss rows, and people type only the last few steps, so examples do too.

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
    network: TransitionNetwork, weights: Weights, events: EventTable, rows: Ints
) -> Iterator[tuple[Ints, Floats]]:
    for batch in np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE)):
        unknown = np.full(len(batch), network.goals)
        run = network.forward(weights, events.histories(batch, MEMORY), unknown)
        yield batch, softmax(run.logits)


def _corrections(
    network: TransitionNetwork, weights: Weights, events: EventTable, rows: Ints
) -> PairTable:
    """The log of how often each action followed each other, over how often that is expected."""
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
