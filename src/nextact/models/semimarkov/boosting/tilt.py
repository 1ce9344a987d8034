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
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# Rules tell so many of the commonest outcomes apart, and move the rest as one.
MOST_OUTPUTS = 40
# Validation picks the rules' share of the pool, and what the two powers add up to.
SHARES, SHARPNESSES = np.linspace(0.1, 1, 10), (0.9, 1.0, 1.1)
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

    The corrections are learned from the model's mistakes, which suits what the steps' own times
    add. With more context, a second model that starts from nothing does better beside the first.

    Attributes:
        output: For each outcome, which of the rules' values is its own.
    """

    output: Ints
    corrections: Rules | None = None
    rules: Rules | None = None
    bias: Floats | None = None
    power: float = 1.0

    @property
    def columns(self) -> set[str]:
        """The covariates that it reads."""
        return {name for rules in (self.corrections, self.rules) if rules for name in rules.columns}

    def __call__(self, probabilities: Floats, covariates: Covariates) -> Floats:
        """`probabilities`, which are (outcomes, rows), in the light of the `covariates`."""
        logits = self.corrections(covariates) if self.corrections else np.float32(0)
        if self.rules:
            own = np.log(_lumped(probabilities, self.output).clip(1e-9))
            logits = self.power * (own + logits) - own + self.rules(covariates) + self.bias
        tilted: Floats = probabilities * np.exp(logits - logits.max(axis=0))[self.output]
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
        for stage in boost_sources(loss, covariates, HISTORY, [times] * bool(times.columns)):
            corrections, probabilities = stage.rules, loss.tilted(stage.held_out, rows)

        counts = np.bincount(truth, minlength=loss.outputs) + 0.5
        bias, own = np.log(counts / counts.sum()), np.log(probabilities.clip(1e-9))
        direct = LogLoss(np.broadcast_to(np.exp(bias), own.shape), truth)

        def pooled(
            scores: Floats, powers: tuple[float, float], some: slice = slice(None)
        ) -> Floats:
            logits = powers[0] * own[some] + powers[1] * (scores[some] + bias)
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.asarray(weights / weights.sum(axis=1, keepdims=True))

        def losses(answers: Floats, some: slice = slice(None)) -> Floats:
            return np.asarray(-np.log(answers[np.arange(len(answers)), truth[some]] + 1e-6))

        def best_powers(scores: Floats) -> tuple[float, float]:
            some = slice(None, None, len(truth) // 5000 + 1)
            options = [(s * (1 - share), s * share) for share, s in product(SHARES, SHARPNESSES)]
            return min(options, key=lambda powers: losses(pooled(scores, powers, some), some).sum())

        def judge(scores: Floats) -> Floats:
            return losses(pooled(scores, best_powers(scores)))

        stages = list(boost_sources(direct, covariates, joined([HISTORY, times]), sources, judge))
        if stages and is_clear(losses(probabilities) - judge(stages[-1][1]), covariates["block"]):
            rules, scores, _ = stages[-1]
            power, share = map(float, best_powers(scores))
            bias_column = (share * bias[:, None]).astype(np.float32)
            tilt = cls(output, corrections, rules.scaled(share), bias_column, power)
            return tilt, pooled(scores, (power, share))
        return cls(output, corrections) if corrections else None, probabilities


def _lumped(probabilities: Floats, output: Ints) -> Floats:
    """(outputs, rows), from (outcomes, rows)."""
    order = output.argsort(kind="stable")
    common = probabilities[order[:MOST_OUTPUTS]]
    if len(output) <= MOST_OUTPUTS:
        return common
    return np.vstack([common, probabilities[order[MOST_OUTPUTS:]].sum(axis=0)])
