"""Fitting the transition network, and choosing its penalty and its counts on held-out episodes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.events import EventTable
from nextact.models.semimarkov.optimiser import (
    BATCH_SIZE,
    Adam,
    Weights,
    search_grid,
    softmax,
)
from nextact.models.semimarkov.transitions.base import MEMORY, PairTable, TransitionModel
from nextact.models.semimarkov.transitions.examples import DROPOUT, TransitionExamples
from nextact.models.semimarkov.transitions.network import NetworkTransitions, TransitionNetwork
from nextact.models.semimarkov.transitions.ngrams import (
    CONTEXTS,
    GOAL_CONTEXTS,
    Counts,
    Ngrams,
    choose_weighting,
)
from nextact.utils.arrays import Floats, Ints
from nextact.utils.progress import progress
from nextact.utils.reuse import digest_of, reused

# Precisions of the Gaussian prior on the weights. The search starts in the middle.
PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Folds are held out in turn until they hold this many steps, which is enough to choose by.
ENOUGH_HELD_OUT = 300
# Above this many steps times outcomes, each fit is too slow to try several. One is made without a
# fold, and carried on with all the steps for this share as long.
MOST_TO_SEARCH = 4e7
UNSEARCHED_PENALTY = 10.0
CARRYING_ON = 0.3
# The most held-out steps that are scored, and the most probabilities.
MOST_HELD_OUT, MOST_SCORED = 20_000, 3e7


class Trial(NamedTuple):
    """The `transitions` as fitted without some `rows` of the events."""

    rows: Ints
    transitions: TransitionModel


def fit_transitions(
    network: TransitionNetwork, events: EventTable, seed: int, wanted: int
) -> tuple[NetworkTransitions, list[Trial]]:
    """The transitions, and trials that hold out about `wanted` steps if that is affordable."""
    rows = np.flatnonzero(events.following <= events.boundary)
    folds, sizes = np.unique(events.fold[rows], return_counts=True)
    outcomes = network.actions + network.goals
    if len(folds) < 2:
        weights = _train(TransitionExamples(network, events, rows, seed), UNSEARCHED_PENALTY)
        return _corrected(network, weights, events, rows), []

    def held(fold: int) -> Ints:
        most = min(MOST_HELD_OUT, max(int(MOST_SCORED / outcomes), ENOUGH_HELD_OUT))
        within = rows[events.fold[rows] == fold]
        return np.asarray(within[:: math.ceil(len(within) / most)])

    def rest(fold: int) -> Ints:
        return np.compress(events.fold[rows] != fold, rows)

    # Most fits of an evaluation's ablations, and those from features, have the same labels.
    labels, searched = _digest(network, events), len(rows) * outcomes < MOST_TO_SEARCH
    judging = folds[sizes.cumsum() - sizes < ENOUGH_HELD_OUT]

    @cache
    def examples(fold: int) -> TransitionExamples:
        alongside = len(judging) * (searched and fold in judging)
        return TransitionExamples(network, events, rest(fold), seed, alongside=alongside)

    @cache
    def trained(fold: int, penalty: float) -> Weights:
        return reused((labels, seed, fold, penalty), lambda: _train(examples(fold), penalty))

    def on_all(penalty: float, start: Weights | None = None) -> Weights:
        everything = TransitionExamples(
            network, events, rows, seed, share=CARRYING_ON if start else 1
        )
        return reused((labels, seed, penalty), lambda: _train(everything, penalty, start))

    def held_out_loss(penalty: float) -> float:
        loss = 0.0
        for fold in judging:
            for batch, predicted in _predictions(
                network, trained(fold, penalty), events, held(fold)
            ):
                loss -= np.log(predicted[events.following[batch], np.arange(len(batch))]).sum()
        return loss

    if searched:
        penalty, tried = search_grid(PENALTIES, held_out_loss), sizes.cumsum() - sizes < wanted
        weights = on_all(penalty)
    else:
        penalty, tried = UNSEARCHED_PENALTY, folds == folds[0]
        weights = on_all(penalty, trained(folds[0], penalty))
    trials = [
        Trial(held(fold), _corrected(network, trained(fold, penalty), events, rest(fold)))
        for fold in folds[tried]
    ]
    return _with_ngrams(_corrected(network, weights, events, rows), trials, events)


def held_out_answers(
    trials: Sequence[Trial], events: EventTable, of_goal: bool = False
) -> Iterator[tuple[Ints, Floats]]:
    """In batches, the trials' rows and (outcomes, rows): the next action's probabilities.

    They are given the true goal, as each sampled future is given one; or are those `of_goal`.
    """
    for rows, transitions in trials:
        for batch in np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE)):
            histories = events.histories(batch, MEMORY)
            if of_goal:
                yield batch, transitions.goal(histories)
            else:
                yield batch, transitions.next_action(histories, events.goal[batch])


def _with_ngrams(
    final: NetworkTransitions, trials: list[Trial], events: EventTable
) -> tuple[NetworkTransitions, list[Trial]]:
    """With the counts that help the trials, for the next action and for the goal."""
    ngrams = _ngrams(trials, events, of_goal=False)
    goal_ngrams = _ngrams(trials, events, of_goal=True) if final.goal_kinds > 1 else []
    models = [t.transitions for t in trials if isinstance(t.transitions, NetworkTransitions)]
    final, *others = (
        replace(
            model,
            ngrams=tuple(each[number] for each in ngrams),
            goal_ngrams=tuple(each[number] for each in goal_ngrams),
        )
        for number, model in enumerate([final, *models])
    )
    return final, [Trial(trial.rows, model) for trial, model in zip(trials, others, strict=True)]


def _ngrams(trials: list[Trial], events: EventTable, of_goal: bool) -> list[list[Ngrams]]:
    """For each context that helps: its counts in all the steps, and then in each trial's own."""
    outcomes, contexts = (events.goal, GOAL_CONTEXTS) if of_goal else (events.following, CONTEXTS)
    known = np.flatnonzero(events.following <= events.boundary)
    training = [known[events.fold[known] != events.fold[trial.rows[0]]] for trial in trials]
    answers = held_out_answers(trials, events, of_goal)
    likelihoods = np.concatenate([p[outcomes[rows], np.arange(len(rows))] for rows, p in answers])
    block, kept = events.block[np.concatenate([trial.rows for trial in trials])], []
    for context in contexts:
        counts = [Counts.of(context, events, rows, outcomes) for rows in training]
        held = (
            c.of_held_out(events, t.rows, outcomes) for c, t in zip(counts, trials, strict=True)
        )
        weighting, likelihoods = choose_weighting(np.hstack(list(held)), likelihoods, block)
        if weighting:
            counts = [Counts.of(context, events, known, outcomes), *counts]
            kept.append([each.weighted(weighting) for each in counts])
    return kept


def _digest(network: TransitionNetwork, events: EventTable) -> bytes:
    """Of all that the network's fits read."""
    labels = events.action, events.following, events.position, events.goal, events.fold
    encoder = network.encoder
    return digest_of(*labels, network.goals, encoder.inputs, encoder.rank, encoder.of_action)


def _train(examples: TransitionExamples, penalty: float, start: Weights | None = None) -> Weights:
    """Minimise the log-loss of the next action and of the goal, carrying on from any `start`."""
    network, events, steps = examples.network, examples.events, examples.steps
    if not network.hidden:
        return examples.first_weights
    weights = {name: array.copy() for name, array in (start or examples.first_weights).items()}
    each = penalty / len(examples.rows)
    l2 = {name: share * each for name, share in network.penalties().items()}
    # The more inputs there are, the smaller each step may be.
    rate = 0.012 * min(1, math.sqrt(64 / network.encoder.inputs)) * (CARRYING_ON if start else 1)
    adam, goals = Adam(weights, l2, rate, steps), np.arange(network.scored_goals)[:, None]
    for rows, inputs, masked, kept in progress(examples, "Learning the order", steps):
        run = network.forward(weights, inputs, kept * np.float32(1 / (1 - DROPOUT)))
        error = softmax(run.logits)
        error[events.following[rows], np.arange(len(rows))] -= 1
        goal_error = softmax(run.goal_logits) - (goals == events.goal[rows])
        goal_error *= masked
        gradients = network.gradient(weights, run, error, goal_error)
        adam.step({name: np.divide(g, len(rows), out=g) for name, g in gradients.items()})
    return weights


def _predictions(
    network: TransitionNetwork, weights: Weights, events: EventTable, rows: Ints
) -> Iterator[tuple[Ints, Floats]]:
    for batch in np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE)):
        unknown = np.full(len(batch), network.goals)
        run = network.forward(weights, network.read(events.histories(batch, MEMORY), unknown))
        yield batch, softmax(run.logits)


def _corrected(
    network: TransitionNetwork, weights: Weights, events: EventTable, rows: Ints
) -> NetworkTransitions:
    """With the log of how often each action followed each other, over how often it is expected."""
    rows = rows[events.action[rows].argsort(kind="stable")]
    pairs: list[tuple[Ints, Ints, Floats]] = []
    for after in np.split(rows, np.flatnonzero(np.diff(events.action[rows])) + 1):
        if pairs and (len(after) < 2 or not network.hidden):
            continue
        after = after[:: math.ceil(len(after) / 2000)]
        expected = sum(p.sum(axis=1) for _, p in _predictions(network, weights, events, after))
        seen = np.bincount(events.following[after], minlength=events.boundary + 1)
        logs = np.log((seen + 1.5) / (expected + 1.5))
        outcomes = np.flatnonzero(np.abs(logs) > 0.1)
        pairs.append((np.full(len(outcomes), events.action[after[0]]), outcomes, logs[outcomes]))
    actions, outcomes, logs = map(np.concatenate, zip(*pairs, strict=True))
    corrections = PairTable.of(actions, outcomes, logs, events.boundary + 2)
    return NetworkTransitions(network.goals, network, weights, corrections)
