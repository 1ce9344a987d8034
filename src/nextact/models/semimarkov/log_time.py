"""A learned distribution of a positive time, such as a duration or a gap.

Its logarithm is a regression on the context, plus the episode's own pace, plus noise whose spread
depends on the action and whose shape is that of the held-out residuals.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.regression import SHRINKAGES, Context, Factor, Regression
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# The shape is kept as quantiles at these log-odds. Beyond them the tail is a power law, so an
# action that has run far too long is not expected to stop at once.
KNOTS = np.array([-5, -3.5, -2.2, -1.1, 0, 1.1, 2.2, 3.5, 5])
TAIL = 0.4
LOGISTIC_SCALE = math.sqrt(3) / math.pi
TINY = 1e-300


class Law(NamedTuple):
    """One distribution for each of many cells."""

    location: Floats
    spread: Floats
    shape: Floats

    def survival(self, seconds: Floats | float) -> Floats:
        """The chance of lasting longer than this."""
        offset = np.log(np.maximum(seconds, TINY)) - self.location
        within = np.minimum(np.maximum(offset / self.spread, self.shape[0]), self.shape[-1])
        log_odds = np.interp(within, self.shape, KNOTS) + (offset - within * self.spread) / TAIL
        survival: Floats = 1 / (1 + np.exp(np.minimum(log_odds, 600)))
        return survival

    def outlasted_by(self, share: Floats) -> Floats:
        """The time whose survival is `share`. A uniform share gives a draw."""
        log_odds = np.log(1 / share - 1)
        beyond = log_odds - np.minimum(np.maximum(log_odds, KNOTS[0]), KNOTS[-1])
        noise = self.spread * np.interp(log_odds, KNOTS, self.shape) + TAIL * beyond
        seconds: Floats = np.exp(self.location + noise)
        return seconds

    def left_after(self, passed: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """A draw of what is left once `passed` has gone by, and the chance of having got so far."""
        survival = self.survival(passed)
        total = self.outlasted_by(survival * shares)
        return np.maximum(total - passed, total * 1e-9), survival


class Pace(NamedTuple):
    """How this episode's log times differ from the usual: overall, and further for each action."""

    mean: float
    doubt: float
    by_action: Floats


@storable("LogTime")
@dataclass(frozen=True, eq=False)
class LogTime:
    """`subject` names the column of the action whose time this is."""

    subject: str
    regression: Regression
    spread: Floats
    shape: Floats
    typical_spread: float
    pace_shrinkage: float = math.inf
    action_shrinkage: float = math.inf

    def law(self, context: Context, pace: Pace, luck: Floats | float | None) -> Law:
        """`luck` is each cell's standard normal draw of the pace; None averages over them."""
        subject = context[self.subject]
        location = self.regression(context)[:, 0] + pace.by_action[subject] + pace.mean
        if luck is None:
            return Law(location, np.hypot(self.spread[subject], pace.doubt), self.shape)
        return Law(location + pace.doubt * luck, self.spread[subject], self.shape)

    @property
    def usual_pace(self) -> Pace:
        doubt = self.typical_spread / math.sqrt(self.pace_shrinkage)
        return Pace(0.0, doubt, np.zeros(len(self.spread)))

    def pace(self, context: Context, seconds: Floats) -> Pace:
        """From the times seen so far in one episode. Those that are not positive are skipped."""
        seen = seconds > 0
        subject = context[self.subject][seen]
        residuals = np.log(seconds[seen]) - self.regression(context)[seen, 0]
        weights = (self.typical_spread / self.spread[subject]) ** 2
        weighted = weights * _tame(residuals, self.typical_spread)
        evidence = weights.sum() + self.pace_shrinkage
        mean = weighted.sum() / evidence
        size = len(self.spread)
        by_action = np.bincount(subject, weighted - weights * mean, size) / (
            np.bincount(subject, weights, size) + self.action_shrinkage
        )
        return Pace(mean, self.typical_spread / math.sqrt(evidence), by_action)

    @classmethod
    def fit(
        cls,
        seconds: Floats,
        context: Context,
        factors: Sequence[Factor],
        *,
        subject: str,
        size: int,
        usual: float,
        censored: Bools | None = None,
    ) -> LogTime:
        """`context` also has each row's `episode` and `fold`. `usual` serves if there are none."""
        if not len(seconds):
            regression = Regression(np.log([usual]))
            return cls(subject, regression, np.ones(size), KNOTS * LOGISTIC_SCALE, 1.0)
        actions, episode = context[subject], context["episode"]
        logs = np.log(seconds)
        regression, residuals = Regression.fit(logs[:, None], context, factors, context["fold"])
        if censored is not None and censored.any():
            # A censored time is at least what was seen; draw the rest, and fit again.
            shares = np.random.default_rng(0).uniform(0.02, 0.98, len(logs))
            for _ in range(6):
                spread, _ = _spreads(residuals[:, 0], actions, size)
                law = Law(regression(context)[:, 0], spread[actions], KNOTS * LOGISTIC_SCALE)
                logs = np.log(seconds + censored * law.left_after(seconds, shares)[0])
                regression, residuals = Regression.fit(
                    logs[:, None], context, factors, context["fold"]
                )
        residuals = residuals[:, 0]

        spread, typical = _spreads(residuals, actions, size)
        weights = (typical / spread[actions]) ** 2
        weighted = weights * _tame(residuals, typical)
        sums, counts = _earlier_totals(episode, weighted, weights)
        pace_shrinkage = _best_shrinkage(residuals, weights, sums, counts)
        pace = sums / (counts + pace_shrinkage)
        own_sums, own_counts = _earlier_totals(episode * size + actions, weighted, weights)
        own_sums -= own_counts * pace
        action_shrinkage = _best_shrinkage(residuals - pace, weights, own_sums, own_counts)
        residuals = residuals - pace - own_sums / (own_counts + action_shrinkage)
        # Sampling adds the doubt about the pace back.
        residuals /= np.sqrt(1 + 1 / (weights * (counts + pace_shrinkage)))

        spread, typical = _spreads(residuals, actions, size)
        # An action of fixed length, such as a machine's cycle, says nothing of the others' shape.
        say = np.minimum(2 * spread[actions] / typical, 1) ** 2
        levels = 1 / (1 + np.exp(-KNOTS))
        observed = np.quantile(
            residuals / spread[actions], levels, weights=say, method="inverted_cdf"
        )
        # Each quantile is trusted by how many examples lie beyond it.
        beyond = say.sum() / (1 + np.exp(np.abs(KNOTS)))
        shape = np.sort((beyond * observed + 10 * KNOTS * LOGISTIC_SCALE) / (beyond + 10))
        return cls(subject, regression, spread, shape, typical, pace_shrinkage, action_shrinkage)


def _spreads(residuals: Floats, actions: Ints, size: int) -> tuple[Floats, float]:
    """Each action's spread and the overall one, from mean absolute errors, which outliers spare."""
    errors = np.abs(residuals) * math.sqrt(math.pi / 2)
    typical = float(errors.sum() + 0.5) / (len(errors) + 1)
    counts = np.bincount(actions, minlength=size)
    return (np.bincount(actions, errors, size) + 8 * typical) / (counts + 8), typical


def _tame(residuals: Floats, spread: float) -> Floats:
    """One interrupted step says little about the pace of the rest."""
    return np.minimum(np.maximum(residuals, -3 * spread), 3 * spread)


def _earlier_totals(group: Ints, *columns: Floats) -> Floats:
    """For each row, each column's sum over the earlier rows of its group."""
    order = group.argsort(kind="stable")
    values = np.array(columns)[:, order]
    before = values.cumsum(axis=1) - values
    totals = np.empty_like(values)
    totals[:, order] = before - before[:, group[order].searchsorted(group[order])]
    return totals


def _best_shrinkage(residuals: Floats, weights: Floats, sums: Floats, counts: Floats) -> float:
    return min(
        (math.inf, 0.3, *SHRINKAGES),
        key=lambda shrinkage: weights @ np.square(residuals - sums / (counts + shrinkage)),
    )
