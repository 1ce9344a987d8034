"""Tail probabilities: the share of ordinary cases that are at least as extreme as this one."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincc

from nextact.forecasts import Time
from nextact.utils.arrays import Floats

LEAST_TAIL = 1e-300
# Samples say little beyond their outer twentieth, so a power law is fitted to that part.
OUTER = 0.05
# How far a log time moves as its tail falls by a factor of e: the least, and with nothing to fit.
LEAST_SCALE, BLIND_SCALE = 0.02, 0.4
# The correlation that is allowed for between the steps of one episode.
CORRELATION = 0.1


def time_tails(time: Time, seconds: float, slack: float = 0.0) -> tuple[float, float]:
    """The probabilities of a time as short as `seconds`, and of one as long, given that it comes.

    `slack` is added to every time, so that one of zero has a logarithm.
    """
    kept = np.isfinite(time.samples) & (time.weights > 0)
    logs, weights = np.log(time.samples[kept] + slack), time.weights[kept]
    order, value = logs.argsort(), math.log(seconds + slack)
    logs, weights = logs[order], weights[order] / weights.sum()
    return _upper_tail(-logs[::-1], weights[::-1], -value), _upper_tail(logs, weights, value)


def _upper_tail(values: Floats, weights: Floats, value: float) -> float:
    """`values` ascend. Far out, their mean excess gives the tail's scale (Hill's estimator)."""
    edge = values[weights.cumsum().searchsorted(1 - OUTER)]
    if value <= edge:
        return min(float(weights[values >= value].sum()), 1.0)
    beyond = values > edge
    share, scale = 0.5 / len(values), BLIND_SCALE
    if beyond.any():
        share = weights[beyond].sum()
        scale = max(weights[beyond] @ (values[beyond] - edge) / share, LEAST_SCALE)
    return max(float(share * math.exp((edge - value) / scale)), LEAST_TAIL)


def least_of(tails: Sequence[float]) -> float:
    """The tail of the least of so many `tails` (Šidák's correction)."""
    least = min(tails, default=1.0)
    return 1.0 if least >= 1 else -math.expm1(len(tails) * math.log1p(-least))


def pooled(tails: Sequence[float]) -> float:
    """One tail for many steps, which is small if one is extreme or if many are unusual.

    The second is Fisher's method with Brown's allowance for correlation. That bounds the evidence
    which any number of steps can give, so a long episode does not stand out for a slight misfit.
    """
    if len(tails) == 1:
        return tails[0]
    shape = len(tails) / (1 + (len(tails) - 1) * CORRELATION)
    together = float(gammaincc(shape, -shape * np.log(tails).mean()))
    return least_of([least_of(tails), max(together, LEAST_TAIL)])
