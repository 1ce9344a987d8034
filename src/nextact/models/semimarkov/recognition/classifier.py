"""A classifier of feature rows with one hidden layer, made honest on held-out episodes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.adam import Adam, Weights, batches
from nextact.models.semimarkov.network import softmax
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

BATCH = 256
PENALTY = 1.5
SHARPNESS = (0.0, 0.125, 0.25, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.6, 2.0)
USUAL_SHARPNESS = 0.8
# However sure a classifier is, this share of its answer is replaced by the prior. Validation cannot
# set it: features are often cleaner on the videos that their network was trained on.
DOUBT = 0.15


class Examples(NamedTuple):
    """`held` marks the rows to validate on. Rows of one segment count as one `independent` case."""

    rows: Floats
    labels: Ints
    held: Bools
    independent: int


@storable("Classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    """`log_prior` is each class's frequency; `sharpness` scales what a row adds to that."""

    mean: Floats
    scale: Floats
    weights: Weights
    log_prior: Floats
    sharpness: float

    def evidence(self, row: Floats) -> Floats:
        """The log of how much likelier this row makes each class."""
        standard = _standard(row.reshape(1, -1), self.mean, self.scale)
        chances = softmax(self.sharpness * _run(self.weights, standard)[1] + self.log_prior)
        evidence: Floats = np.log((1 - DOUBT) * chances / np.exp(self.log_prior) + DOUBT)
        return evidence[:, 0].astype(float)

    @classmethod
    def fit(cls, examples: Examples, classes: int, seed: int) -> Classifier:
        rows, labels, held, independent = examples
        mean, spread = rows.mean(axis=0), rows.std(axis=0)
        varies = spread > 1e-6 * np.abs(mean) + 1e-30
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        rows = _standard(rows, mean, scale)
        counts = np.bincount(labels, minlength=classes) + 0.5
        log_prior = np.log(counts / counts.sum()).astype(np.float32)[:, None]

        def train(chosen: Ints) -> Weights:
            return _train(rows, labels, chosen, log_prior, PENALTY / independent, seed)

        sharpness = USUAL_SHARPNESS
        if 0 < held.sum() < len(held):
            trial = np.flatnonzero(held)[:: math.ceil(held.sum() / 5000)]
            logits = _run(train(np.flatnonzero(~held)), rows[trial])[1]
            truth = labels[trial], np.arange(len(trial))
            sharpness = max(
                SHARPNESS, key=lambda s: np.log(softmax(s * logits + log_prior)[truth] + 1e-3).sum()
            )
            # A few held-out episodes are a noisy guide, so go only halfway from the usual.
            sharpness = math.sqrt(USUAL_SHARPNESS * sharpness)
        return cls(mean, scale, train(np.arange(len(rows))), log_prior, sharpness)


def _standard(rows: Floats, mean: Floats, scale: Floats) -> Floats:
    """Clipped, so that one wild value cannot decide the answer."""
    standard: Floats = rows - mean
    standard *= scale
    return np.clip(standard, -6, 6, out=standard)


def _run(weights: Weights, rows: Floats, keep: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """The hidden units and the logits, one row a column."""
    hidden = np.maximum(weights["inputs"] @ rows.T + weights["threshold"], 0) * keep
    return hidden, weights["outputs"] @ hidden + weights["bias"]


def _train(
    rows: Floats, labels: Ints, chosen: Ints, log_prior: Floats, penalty: float, seed: int
) -> Weights:
    random = np.random.default_rng(seed)
    width, units = rows.shape[1], 64 if len(log_prior) <= 64 else 256
    weights = {
        "inputs": random.normal(0, 0.5 / math.sqrt(width), (units, width)),
        "threshold": np.zeros((units, 1)),
        "outputs": random.normal(0, 0.5 / math.sqrt(units), (len(log_prior), units)),
        "bias": np.zeros_like(log_prior),
    }
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    decay = {"inputs": penalty, "threshold": 0.0, "outputs": penalty, "bias": 0.0}
    steps = 100 + int(2 * math.sqrt(len(chosen)))
    adam = Adam(weights, decay, 0.15 / math.sqrt(width), steps)
    for batch in batches(chosen, BATCH, steps, random):
        inputs = rows[batch]
        # Dropout of half the units.
        keep = 2 * random.integers(2, size=(units, len(batch))).astype(np.float32)
        hidden, logits = _run(weights, inputs, keep)
        error = softmax(logits + log_prior)
        error[labels[batch], np.arange(len(batch))] -= 1
        error /= len(batch)
        inner = 2 * (weights["outputs"].T @ error) * (hidden > 0)
        adam.step(
            {
                "inputs": inner @ inputs,
                "threshold": inner.sum(axis=1, keepdims=True),
                "outputs": error @ hidden.T,
                "bias": error.sum(axis=1, keepdims=True),
            }
        )
    return weights
