"""The small network that scores the next action and the goal, with its gradient.

Arrays hold one history a column. One hidden layer reads the traces, the last two actions and the
goal. Besides scoring each action directly, it sets gates, which say how far each trace of an
action, or of its verb or noun, speaks for that same action coming next.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextact.models.semimarkov.adam import Weights
from nextact.models.semimarkov.traces import TRACES, Items, Traces
from nextact.timeline import Schema
from nextact.utils.arrays import Floats, Ints

# The traces that the hidden layer reads.
READ = slice(1, 5)


class Pass(NamedTuple):
    """One run of the network: its two answers, and what the gradient needs."""

    logits: Floats  # (actions + 1, histories); the last row is the episode's end.
    goal_logits: Floats
    traces: Traces
    read: Floats
    tokens: Ints
    hidden: Floats
    keep: Floats | float


class Network:
    def __init__(self, schema: Schema) -> None:
        self.items = items = Items(schema)
        self.actions, self.goals = len(schema.actions), schema.goal_kinds
        self.scored = items.count + self.goals
        self.levels = len(items.of_action)
        self.tokens = 2 * (self.actions + 2) + self.goals + 1
        self.hidden = 48 if self.actions <= 64 else 96

    def initial_weights(self, following: Ints, random: np.random.Generator) -> Weights:
        """A start that already knows how common each outcome is."""
        outputs = self.scored + TRACES * self.levels
        counts = np.bincount(following, minlength=self.actions + 1) + 0.5
        weights = {
            "traces": np.zeros((self.hidden, self.items.read * (READ.stop - READ.start))),
            "tokens": random.normal(0, 0.1, (self.tokens, self.hidden)),
            "outputs": random.normal(0, 0.1, (outputs, self.hidden)),
            "bias": np.pad(np.log(counts / counts.mean()), (0, outputs - len(counts)))[:, None],
        }
        return {name: array.astype(np.float32) for name, array in weights.items()}

    def penalties(self) -> dict[str, Floats | float]:
        """Relative to the last action's, which says the most and is held back the least."""
        tokens = np.ones((self.tokens, 1), dtype=np.float32)
        tokens[self.actions + 2 : 2 * (self.actions + 2)] = 3
        return {"traces": 8.0, "tokens": tokens, "outputs": 2.0, "bias": 0.0}

    def run(
        self, weights: Weights, histories: Ints, goals: Ints, keep: Floats | float = 1.0
    ) -> Pass:
        """`keep` scales the hidden units, for dropout."""
        count, span = len(goals), self.actions + 2
        item, history, values = traces = self.items.traces(histories)
        spread = np.zeros((self.items.read + 1, READ.stop - READ.start, count), dtype=np.float32)
        spread[self.items.rank[item], :, history] = values[READ].T
        read = spread[:-1].reshape(-1, count)
        tokens = np.array([histories[0], histories[1] + span, goals + 2 * span])
        hidden = weights["traces"] @ read
        hidden += weights["tokens"][tokens].sum(axis=0).T
        np.maximum(hidden, 0, out=hidden)
        hidden *= keep
        outputs = weights["outputs"] @ hidden
        outputs += weights["bias"]

        gates = outputs[self.scored :].reshape(TRACES, -1).take(self._gate(traces, count), axis=1)
        outputs.reshape(-1)[item * count + history] += np.einsum("te,te->e", gates, values)
        logits = outputs[: self.actions + 1]
        for parts in self.items.of_action[1:]:
            logits += outputs[parts]
        goal_logits = outputs[self.items.count : self.scored]
        return Pass(logits, goal_logits, traces, read, tokens, hidden, keep)

    def gradient(self, weights: Weights, run: Pass, following: Floats, goal: Floats) -> Weights:
        """From the loss's gradients for the two sets of logits."""
        from scipy.sparse import csc_array

        count = following.shape[1]
        items = np.concatenate([following, self._parts @ following])
        pulls = run.traces.values * items[run.traces.item, run.traces.history]
        gate = self._gate(run.traces, count)
        gates = np.array([np.bincount(gate, pull, self.levels * count) for pull in pulls])
        outputs = np.concatenate([items, goal, gates.reshape(-1, count)], dtype=np.float32)
        hidden = (weights["outputs"].T @ outputs) * (run.hidden > 0) * run.keep
        tokens = run.tokens.T.ravel()
        chosen = csc_array(
            (np.ones(len(tokens), np.float32), tokens, np.arange(0, len(tokens) + 1, 3)),
            shape=(self.tokens, count),
        )
        return {
            "traces": hidden @ run.read.T,
            "tokens": chosen @ hidden.T,
            "outputs": outputs @ run.hidden.T,
            "bias": outputs.sum(axis=1, keepdims=True),
        }

    def _gate(self, traces: Traces, count: int) -> Ints:
        """Each level of each history has its own gates."""
        return self.items.level[traces.item] * count + traces.history

    @cached_property
    def _parts(self) -> Any:
        """A sparse matrix that sums rows of actions into rows of their parts."""
        from scipy.sparse import csr_array

        first = self.actions + 1
        rows = self.items.of_action[1:] - first
        columns = np.broadcast_to(np.arange(first), rows.shape)
        ones = np.ones(rows.size, np.float32)
        return csr_array(
            (ones, (rows.ravel(), columns.ravel())), shape=(self.items.count - first, first)
        )


def softmax(logits: Floats) -> Floats:
    """Down each column, in place. No chance is so small that it rounds to zero."""
    logits -= logits.max(axis=0, initial=-np.inf)
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits
