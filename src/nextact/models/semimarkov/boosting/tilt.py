"""Probabilities in the light of context: a model's own, pooled with those of boosted rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from nextact.models.semimarkov.boosting.rules import Rules
from nextact.models.semimarkov.boosting.sources import ColumnGroup, boost_sources, is_clear, joined
from nextact.models.semimarkov.boosting.trees import LogLoss
from nextact.models.semimarkov.covariates import ACTIONS, Covariates
from nextact.models.semimarkov.optimiser import log_frequencies, softmax
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# Rules tell so many of the commonest outcomes apart, and move the rest as one.
MOST_OUTPUTS = 40
# Validation picks the rules' share of the pool, and what the two powers add up to.
SHARES, TOTALS = [tenths / 10 for tenths in range(1, 11)], (0.9, 1.0, 1.1)
Powers = tuple[float, float]
HISTORY = ColumnGroup(ACTIONS, ("repeat",))


class Answers(NamedTuple):
    """A model's held-out `probabilities`, (rows, outputs), and each row's true output.

    `output` is that of each outcome.
    """

    probabilities: Floats
    truth: Ints
    output: Ints

    @classmethod
    def of(cls, batches: Iterable[tuple[Ints, Floats]], outcomes: Ints) -> Self:
        """From `batches` of rows and their (outcomes, rows) of probabilities, in order of row."""
        rows: list[Ints] = []
        lumped, output = [], np.empty(0, dtype=int)
        for batch, probabilities in batches:
            if not rows:
                counts = np.bincount(outcomes, minlength=len(probabilities))[: len(probabilities)]
                output = np.argsort(-counts, kind="stable").argsort().clip(max=MOST_OUTPUTS)
            rows.append(batch)
            lumped.append(_lumped(probabilities, output).T)
        order = np.concatenate(rows).argsort()
        return cls(np.vstack(lumped)[order], output[outcomes[np.concatenate(rows)[order]]], output)


@storable("Tilt")
@dataclass(frozen=True, eq=False)
class Tilt:
    """log answer = `power` * (log of the model's + `corrections`) + `rules` + `bias`.

    The corrections are learned from the model's mistakes, and find what is sharp and rare. The
    rules are a second model that starts from nothing, and add what is slight and widespread.

    Attributes:
        output: For each outcome, which of the rules' values is its own.
        needs: The context that the rules read. Where none of it is known, they are left out.
    """

    output: Ints
    corrections: Rules | None = None
    rules: Rules | None = None
    bias: Floats | None = None
    power: float = 1.0
    needs: tuple[str, ...] = ()

    @property
    def columns(self) -> set[str]:
        """The covariates that it reads."""
        return {name for rules in (self.corrections, self.rules) if rules for name in rules.columns}

    def __call__(self, probabilities: Floats, covariates: Covariates) -> Floats:
        """`probabilities`, which are (outcomes, rows), in the light of the `covariates`."""
        logits = self.corrections(covariates) if self.corrections else np.zeros((1, 1), np.float32)
        known = not self.needs or any(covariates.knows((name,)) for name in self.needs)
        if known and self.bias is not None:
            own = np.log(_lumped(probabilities, self.output).clip(1e-9))
            logits = self.power * (own + logits) - own + self.bias
        if known and self.rules:
            logits = logits + self.rules(covariates)
        tilted: Floats = probabilities * np.exp(logits - logits.max(axis=0)).take(
            self.output, 0, mode="clip"
        )
        tilted /= tilted.sum(axis=0)
        return tilted

    @classmethod
    def fit(
        cls,
        answers: Answers,
        covariates: Covariates,
        times: ColumnGroup,
        sources: Sequence[ColumnGroup],
    ) -> tuple[Self | None, Floats]:
        """None if neither the `times` nor the `sources` help; and the held-out probabilities."""
        probabilities, truth, output = answers
        rows, loss, corrections = np.arange(len(truth)), LogLoss(probabilities, truth), None
        groups = [group for group in (times, *sources) if group.columns]
        for stage in boost_sources(loss, covariates, HISTORY, groups):
            corrections, probabilities = stage.rules, loss.tilted(stage.held_out, rows)

        pool, rules = _Pool(probabilities, truth), None
        needs: tuple[str, ...] = ()
        scores, given = np.zeros_like(probabilities), joined([HISTORY, times])
        for stage in boost_sources(pool.from_nothing, covariates, given, sources, pool.losses):
            rules, scores, needs = stage.rules, stage.held_out, needs + stage.needs
        # With no rules the pool is with the outcomes' frequencies, so it is never worse than they.
        if not is_clear(pool.losses(scores, (1, 0)) - pool.losses(scores), covariates["block"]):
            return cls(output, corrections) if corrections else None, probabilities
        power, share = pool.best_powers(scores)
        bias = (share * pool.bias[:, None]).astype(np.float32)
        tilt = cls(output, corrections, rules and rules.scaled(share), bias, power, needs)
        return tilt, pool.probabilities(scores, (power, share))


class _Pool:
    """The geometric mean of a model's `probabilities` and those from rules' held-out `scores`."""

    def __init__(self, probabilities: Floats, truth: Ints) -> None:
        self._own, self._truth = np.log(probabilities.clip(1e-9)), truth
        self.bias = log_frequencies(truth[:, None], probabilities.shape[1])[:, 0]
        self.from_nothing = LogLoss(np.broadcast_to(np.exp(self.bias), self._own.shape), truth)

    def probabilities(self, scores: Floats, powers: Powers, every: int = 1) -> Floats:
        logits = powers[0] * self._own[::every] + powers[1] * (scores[::every] + self.bias)
        return softmax(logits.T.copy()).T

    def losses(self, scores: Floats, powers: Powers | None = None, every: int = 1) -> Floats:
        pooled = self.probabilities(scores, powers or self.best_powers(scores), every)
        return np.asarray(-np.log(pooled[np.arange(len(pooled)), self._truth[::every]] + 1e-6))

    def best_powers(self, scores: Floats) -> Powers:
        options = [(total * (1 - share), total * share) for share, total in product(SHARES, TOTALS)]
        return min(options, key=lambda p: self.losses(scores, p, len(scores) // 5000 + 1).sum())


def _lumped(probabilities: Floats, output: Ints) -> Floats:
    """(outputs, rows), from (outcomes, rows)."""
    order = output.argsort(kind="stable")
    common = probabilities[order[:MOST_OUTPUTS]]
    if len(output) <= MOST_OUTPUTS:
        return common
    return np.vstack([common, probabilities[order[MOST_OUTPUTS:]].sum(axis=0)])
