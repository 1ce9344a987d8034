"""Errors of predicted times, and how far stated probabilities can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.metrics.checks import as_classes, as_numbers, as_probabilities, check_same_rows, mean
from nextact.metrics.ranking import true_scores
from nextact.utils.arrays import Bools, Floats, Ints

# One outcome called impossible would otherwise make a mean log-likelihood minus infinity.
SMALLEST_PROBABILITY = 1e-12


class Reliability(NamedTuple):
    """The points of a reliability diagram, one for each bin that holds a row.

    Attributes:
        confidence: The bin's mean confidence.
        frequency: How often its answers were right.
        rows: How many rows it holds.
    """

    confidence: Floats
    frequency: Floats
    rows: Ints


def mean_absolute_error(truth: ArrayLike, predicted: ArrayLike) -> float:
    """MAE, in the unit of the values.

    Args:
        truth: (rows,) true values. An infinite one, for never, is met only by an infinite
            prediction.
        predicted: (rows,) predicted values.
    """
    return mean(np.abs(_errors(truth, predicted)))


def root_mean_squared_error(truth: ArrayLike, predicted: ArrayLike) -> float:
    """RMSE, in the unit of the values.

    Args:
        truth: (rows,) true values. An infinite one, for never, is met only by an infinite
            prediction.
        predicted: (rows,) predicted values.
    """
    return float(np.sqrt(mean(_errors(truth, predicted) ** 2)))


def interval_hits(
    truth: ArrayLike, low: ArrayLike, high: ArrayLike, *, tolerance: float = 0.0
) -> Bools:
    """For each true value, whether it lies in its interval, ends included.

    Args:
        truth: (rows,) true values.
        low: (rows,) lower ends.
        high: (rows,) upper ends.
        tolerance: A value may lie outside by this fraction of itself, to allow for rounding.
    """
    true = as_numbers(truth, "truth", 1)
    slack = tolerance * np.abs(np.nan_to_num(true, posinf=0, neginf=0))
    hits: Bools = (_errors(true, low) <= slack) & (_errors(true, high) >= -slack)
    return hits


def interval_coverage(truth: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """The share of true values that lie in their interval, ends included.

    Args:
        truth: (rows,) true values.
        low: (rows,) lower ends.
        high: (rows,) upper ends.

    Examples:
        >>> interval_coverage([2, 9], low=[1, 1], high=[2, 5])
        0.5
    """
    return mean(interval_hits(truth, low, high))


def log_likelihoods(labels: ArrayLike, probabilities: ArrayLike) -> Floats:
    """For each row, the natural logarithm of its label's probability.

    Args:
        labels: (rows,) true class numbers.
        probabilities: (rows, classes) probabilities. The label's counts as at least 1e-12.
    """
    truth = as_classes(labels, "labels", 1)
    table = as_probabilities(probabilities, "probabilities", 2)
    check_same_rows(labels=truth, probabilities=table)
    return np.log(np.maximum(true_scores(truth, table), SMALLEST_PROBABILITY))


def mean_log_likelihood(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """`log_likelihoods`, averaged over rows. Higher is better.

    Args:
        labels: (rows,) true class numbers.
        probabilities: (rows, classes) probabilities. The label's counts as at least 1e-12.
    """
    return mean(log_likelihoods(labels, probabilities))


def time_log_likelihoods(
    truth: ArrayLike, samples: ArrayLike, weights: ArrayLike | None = None, bandwidth: float = 0.25
) -> Floats:
    """For each true time, its log density per second under the sampled times.

    Args:
        truth: (rows,) true times, in seconds. Times count as at least a millisecond.
        samples: (rows, samples) sampled times. An infinite one means never.
        weights: (rows, samples) weights, if they are not equal.
        bandwidth: Each sample is spread into a log-normal with this sigma.
    """
    true, drawn = as_numbers(truth, "truth", 1), as_numbers(samples, "samples", 2)
    mass = np.ones(drawn.shape) if weights is None else as_numbers(weights, "weights", 2)
    check_same_rows(truth=true, samples=drawn, weights=mass)
    true, drawn = np.maximum(true, 1e-3), np.maximum(drawn, 1e-3)
    kernels = np.exp(-0.5 * (np.log(drawn / true[:, None]) / bandwidth) ** 2)
    densities = np.average(kernels, axis=1, weights=mass) / (true * bandwidth * np.sqrt(2 * np.pi))
    logarithms: Floats = np.log(np.maximum(densities, SMALLEST_PROBABILITY))
    return logarithms


def mean_time_log_likelihood(
    truth: ArrayLike, samples: ArrayLike, weights: ArrayLike | None = None, bandwidth: float = 0.25
) -> float:
    """`time_log_likelihoods`, averaged over rows. Higher is better.

    Args:
        truth: (rows,) true times, in seconds. Times count as at least a millisecond.
        samples: (rows, samples) sampled times. An infinite one means never.
        weights: (rows, samples) weights, if they are not equal.
        bandwidth: Each sample is spread into a log-normal with this sigma.
    """
    return mean(time_log_likelihoods(truth, samples, weights, bandwidth))


def reliability(correct: ArrayLike, confidence: ArrayLike, bins: int = 10) -> Reliability:
    """Group rows by their confidence, for a reliability diagram.

    Args:
        correct: (rows,): 1 where the answer was right, else 0.
        confidence: (rows,): the probability that was given to that answer.
        bins: How many bins of equal width divide the confidence.
    """
    hits = as_probabilities(correct, "correct", 1)
    stated = as_probabilities(confidence, "confidence", 1)
    check_same_rows(correct=hits, confidence=stated)
    if bins < 1:
        raise InputError(f"bins is {bins}. Give a whole number from 1 on.")
    places = np.minimum((stated * bins).astype(int), bins - 1)
    _, groups, rows = np.unique(places, return_inverse=True, return_counts=True)
    return Reliability(np.bincount(groups, stated) / rows, np.bincount(groups, hits) / rows, rows)


def expected_calibration_error(correct: ArrayLike, confidence: ArrayLike, bins: int = 10) -> float:
    """The gap between confidence and accuracy in each bin of `reliability`, averaged over rows.

    Args:
        correct: (rows,): 1 where the answer was right, else 0.
        confidence: (rows,): the probability that was given to that answer.
        bins: How many bins of equal width divide the confidence.

    Examples:
        >>> expected_calibration_error([1, 0], confidence=[0.75, 0.75])
        0.25
    """
    curve = reliability(correct, confidence, bins)
    return mean(np.abs(curve.confidence - curve.frequency).repeat(curve.rows))


def _errors(truth: ArrayLike, predicted: ArrayLike) -> Floats:
    true, pred = as_numbers(truth, "truth", 1), as_numbers(predicted, "predicted", 1)
    check_same_rows(truth=true, predicted=pred)
    # "Never" is right for what never happened, though infinity minus infinity is NaN.
    errors: Floats = np.subtract(pred, true, out=np.zeros(len(true)), where=pred != true)
    return errors
