"""Logarithmic pools: products of opinions, each to a power that validation chooses.

Arrays hold one class a row. Evidence is the log of how much likelier something makes each class.
"""

from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.optimiser import softmax
from nextact.utils.arrays import Floats, Ints

# No opinion rules a class out: it keeps this share of its prior.
FLOOR = 0.01


def evidence_of(probabilities: Floats, prior: Floats, floor: float = FLOOR) -> Floats:
    """The evidence in `probabilities`, once the share `floor` is replaced by the `prior`."""
    evidence: Floats = np.log((1 - floor) * probabilities / prior + floor)
    return evidence


def fit_powers(base: Floats, evidence: Floats, truth: Ints, usual: Floats, cases: float) -> Floats:
    """The powers, from 0 to 1, with which held-out `evidence` best tells the `truth`.

    Args:
        base: (classes, rows): the logits that it is added to.
        evidence: (opinions, classes, rows).
        truth: Each row's class.
        usual: The powers that it stays near if there is little to go by.
        cases: How many independent cases the rows amount to.
    """
    from scipy.optimize import minimize

    if not len(truth):
        return usual
    rows = np.arange(len(truth))
    seen, flat = evidence[:, truth, rows].mean(axis=1), evidence.reshape(len(evidence), -1)

    def loss(powers: Floats) -> tuple[float, Floats]:
        pooled, away = softmax(base + (powers @ flat).reshape(base.shape)), powers - usual
        slope = flat @ pooled.ravel() / len(rows) - seen + 2 * away / cases
        return -np.log(pooled[truth, rows]).mean() + away @ away / cases, slope

    bounds = [(0, 1)] * len(usual)
    return np.asarray(minimize(loss, usual, jac=True, bounds=bounds, tol=1e-6).x)


class DirectAnswers(NamedTuple):
    """What the latest rows say of each target, to be pooled with what the filter expects.

    Attributes:
        evidence: (classes, targets, ...), summed over the streams.
        news: The part of that which the action under way does not explain: signs of what is coming.
        forgetting: (targets, ...): how far the filter's opinion gives way to it, from 0 to 1.
        prior: (classes, targets).
    """

    evidence: Floats
    news: Floats
    forgetting: Floats
    prior: Floats

    def pooled(self, target: int, expected: Floats) -> Floats:
        """The probabilities of as many classes as are `expected`, which may have columns."""
        classes = len(expected)
        prior, evidence = self.prior[:classes, target], self.evidence[:classes, target]
        if expected.ndim > 1:
            prior, evidence = prior[:, None], evidence.reshape(classes, -1)
        logits = np.log(expected + 1e-12) - self.forgetting[target] * evidence_of(expected, prior)
        return softmax(logits + evidence)
