"""A learned distribution of a positive time, such as a duration or a gap.

It is an accelerated failure time model. The logarithm is a regression on the covariates, plus the
episode's pace (a random effect), plus noise whose spread depends on the action and whose shape is
that of the held-out residuals.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nextact.models.semimarkov.durations.regression import Covariates, Factor, Regression
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# The shape is kept as quantiles at these log-odds. Beyond them the tail is a power law, so an
# action that has run far too long is not expected to stop at once.
KNOTS = np.array([-5, -3.5, -2.2, -1.1, 0, 1.1, 2.2, 3.5, 5])
# How far the log time moves for each unit of log-odds in a tail.
TAIL = 0.4
# The scale of a logistic distribution whose variance is 1.
LOGISTIC_SCALE = math.sqrt(3) / math.pi
LOGISTIC = KNOTS * LOGISTIC_SCALE
# Validation picks how many times it takes for an episode's own pace to count for half.
PACE_SHRINKAGES = (math.inf, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Keeps logarithms and divisions finite.
TINY = 1e-300


class TimeDistribution(NamedTuple):
    """Many distributions of a time, whose log is `location` plus `spread` times the noise.

    `shape` holds the quantiles of that noise at `KNOTS`.
    """

    location: Floats
    spread: Floats
    shape: Floats

    def survival(self, seconds: Floats | float) -> Floats:
        """The probability of lasting longer than this."""
        offset = np.log(np.maximum(seconds, TINY)) - self.location
        within = np.minimum(np.maximum(offset / self.spread, self.shape[0]), self.shape[-1])
        log_odds = np.interp(within, self.shape, KNOTS) + (offset - within * self.spread) / TAIL
        survival: Floats = 1 / (1 + np.exp(np.minimum(log_odds, 600)))
        return survival

    def inverse_survival(self, survival: Floats) -> Floats:
        """The time that has this `survival`. A uniform number gives a draw."""
        log_odds = np.log(1 / survival - 1)
        beyond = log_odds - np.minimum(np.maximum(log_odds, KNOTS[0]), KNOTS[-1])
        noise = self.spread * np.interp(log_odds, KNOTS, self.shape) + TAIL * beyond
        seconds: Floats = np.exp(self.location + noise)
        return seconds

    def draw_remaining(self, passed: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        """A draw of the time that is left once `passed` has gone by, and the survival so far."""
        survival = self.survival(passed)
        total = self.inverse_survival(survival * uniforms)
        return np.maximum(total - passed, total * 1e-9), survival


class Pace(NamedTuple):
    """How this episode's log times differ from the usual.

    `mean` is the overall shift, `uncertainty` its posterior standard deviation, and `by_action` a
    further shift for each action.
    """

    mean: float
    uncertainty: float
    by_action: Floats


@storable("LogTime", lambda fields: fields.update(action_column=fields.pop("subject")))
@dataclass(frozen=True, eq=False)
class LogTimeModel:
    """The model of one kind of time.

    Attributes:
        action_column: The covariate that holds the action whose time this is.
        regression: Predicts the log time.
        spread: The scale of each action's noise.
        shape: The quantiles of the standardised noise at `KNOTS`.
        typical_spread: The scale over all actions.
        pace_shrinkage: How many of an episode's times it takes for its own pace to count for half.
        action_shrinkage: The same, for the further pace of one action.
    """

    action_column: str
    regression: Regression
    spread: Floats
    shape: Floats
    typical_spread: float
    pace_shrinkage: float = math.inf
    action_shrinkage: float = math.inf

    def distribution(
        self, covariates: Covariates, pace: Pace, noise: Floats | None
    ) -> TimeDistribution:
        """Each row's distribution. `noise` is its standard draw of the pace; None averages it."""
        action = covariates[self.action_column]
        location = self.regression(covariates)[:, 0] + pace.by_action[action] + pace.mean
        spread = self.spread[action]
        if noise is None:
            return TimeDistribution(location, np.hypot(spread, pace.uncertainty), self.shape)
        return TimeDistribution(location + pace.uncertainty * noise, spread, self.shape)

    def pace(self, covariates: Covariates, seconds: Floats) -> Pace:
        """An episode's pace, from its times so far. Those that are not positive are skipped."""
        seen = seconds > 0
        action = covariates[self.action_column][seen]
        residuals = np.log(seconds[seen]) - self.regression(covariates)[seen, 0]
        weights = (self.typical_spread / self.spread[action]) ** 2
        weighted = weights * _winsorised(residuals, self.typical_spread)
        evidence = weights.sum() + self.pace_shrinkage
        mean = weighted.sum() / evidence
        size = len(self.spread)
        sums = np.bincount(action, weighted - weights * mean, size)
        by_action = sums / (np.bincount(action, weights, size) + self.action_shrinkage)
        return Pace(mean, self.typical_spread / math.sqrt(evidence), by_action)

    @classmethod
    def fit(
        cls,
        seconds: Floats,
        covariates: Covariates,
        factors: Sequence[Factor],
        *,
        action_column: str,
        size: int,
        usual: float,
        censored: Bools | None = None,
    ) -> Self:
        """Fit to observed times.

        Args:
            seconds: The times, all positive.
            covariates: Their columns, with each row's `episode` and validation `fold`.
            factors: What the regression may use, in order.
            action_column: The covariate that holds the action whose time this is.
            size: How many values that column has.
            usual: The time to predict if there are none to learn from.
            censored: Which times are only lower bounds.
        """
        if not len(seconds):
            return cls(action_column, Regression(np.log([usual])), np.ones(size), LOGISTIC, 1.0)
        actions, episode = covariates[action_column], covariates["episode"]
        logs = np.log(seconds)
        regression, residuals = Regression.fit(logs[:, None], covariates, factors)
        if censored is not None and censored.any():
            # Stochastic EM: a censored time is at least what was seen, so draw the rest and refit.
            uniforms = np.random.default_rng(0).uniform(0.02, 0.98, len(logs))
            for _ in range(6):
                spread, _ = _spreads(residuals[:, 0], actions, size)
                fitted = TimeDistribution(regression(covariates)[:, 0], spread[actions], LOGISTIC)
                logs = np.log(seconds + censored * fitted.draw_remaining(seconds, uniforms)[0])
                regression, residuals = Regression.fit(logs[:, None], covariates, factors)
        residuals = residuals[:, 0]

        spread, typical = _spreads(residuals, actions, size)
        weights = (typical / spread[actions]) ** 2
        weighted = weights * _winsorised(residuals, typical)
        sums, counts = earlier_totals(episode, weighted, weights)
        pace_shrinkage = _best_shrinkage(residuals, weights, sums, counts)
        pace = sums / (counts + pace_shrinkage)
        own_sums, own_counts = earlier_totals(episode * size + actions, weighted, weights)
        own_sums -= own_counts * pace
        action_shrinkage = _best_shrinkage(residuals - pace, weights, own_sums, own_counts)
        residuals = residuals - pace - own_sums / (own_counts + action_shrinkage)
        # Sampling adds the uncertainty about the pace back.
        residuals /= np.sqrt(1 + 1 / (weights * (counts + pace_shrinkage)))

        spread, typical = _spreads(residuals, actions, size)
        # An action of fixed length, such as a machine's cycle, says nothing of the others' shape.
        votes = np.minimum(2 * spread[actions] / typical, 1) ** 2
        levels = 1 / (1 + np.exp(-KNOTS))
        standardised = residuals / spread[actions]
        observed = np.quantile(standardised, levels, weights=votes, method="inverted_cdf")
        # Each quantile is trusted by how many examples lie beyond it.
        beyond = votes.sum() / (1 + np.exp(np.abs(KNOTS)))
        shape = np.sort((beyond * observed + 10 * KNOTS * LOGISTIC_SCALE) / (beyond + 10))
        return cls(
            action_column, regression, spread, shape, typical, pace_shrinkage, action_shrinkage
        )


def _spreads(residuals: Floats, actions: Ints, size: int) -> tuple[Floats, float]:
    """Each action's spread and the overall one, from mean absolute errors, which outliers spare."""
    errors = np.abs(residuals) * math.sqrt(math.pi / 2)
    typical = float(errors.sum() + 0.5) / (len(errors) + 1)
    counts = np.bincount(actions, minlength=size)
    return (np.bincount(actions, errors, size) + 8 * typical) / (counts + 8), typical


def _winsorised(residuals: Floats, spread: float) -> Floats:
    """One interrupted step says little about the pace of the rest."""
    return np.minimum(np.maximum(residuals, -3 * spread), 3 * spread)


def earlier_totals(group: Ints, *columns: Floats) -> Floats:
    """For each row, each column's sum over the earlier rows of its group."""
    order = group.argsort(kind="stable")
    values = np.array(columns)[:, order]
    before = values.cumsum(axis=1) - values
    totals = np.empty_like(values)
    totals[:, order] = before - before[:, group[order].searchsorted(group[order])]
    return totals


def _best_shrinkage(residuals: Floats, weights: Floats, sums: Floats, counts: Floats) -> float:
    return min(
        PACE_SHRINKAGES,
        key=lambda shrinkage: weights @ np.square(residuals - sums / (counts + shrinkage)),
    )
