"""Errors of predicted times, and how far stated probabilities can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.metrics.checks import as_classes, as_numbers, as_probabilities, mean, same_rows
from nextact.metrics.ranking import true_scores
from nextact.utils.arrays import Floats, Ints

# One outcome called impossible would otherwise make a mean log-likelihood minus infinity.
SMALLEST_PROBABILITY = 1e-12


class Reliability(NamedTuple):
    """For each bin that holds a row: its mean confidence, how often it was right, its rows."""

    confidence: Floats
    frequency: Floats
    rows: Ints


def mean_absolute_error(truth: ArrayLike, predicted: ArrayLike) -> float:
    return mean(np.abs(_errors(truth, predicted)))


def root_mean_squared_error(truth: ArrayLike, predicted: ArrayLike) -> float:
    return float(np.sqrt(mean(_errors(truth, predicted) ** 2)))


def interval_coverage(truth: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """The share of true values that lie in their interval, ends included."""
    return mean((_errors(truth, low) <= 0) & (_errors(truth, high) >= 0))


def log_likelihoods(labels: ArrayLike, probabilities: ArrayLike) -> Floats:
    """For each row of (rows, classes) probabilities, the natural logarithm of its label's."""
    truth = as_classes(labels, "labels", 1)
    table = as_probabilities(probabilities, "probabilities", 2)
    same_rows(labels=truth, probabilities=table)
    return np.log(np.maximum(true_scores(truth, table), SMALLEST_PROBABILITY))


def mean_log_likelihood(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """`log_likelihoods`, averaged over rows. Higher is better."""
    return mean(log_likelihoods(labels, probabilities))


def time_log_likelihoods(
    truth: ArrayLike, samples: ArrayLike, weights: ArrayLike | None = None, bandwidth: float = 0.25
) -> Floats:
    """For each true time, its log density per second under (rows, samples) sampled times.

    Each sample is spread into a log-normal of this `bandwidth`. An infinite one means never.
    Times count as at least a millisecond.
    """
    true, drawn = as_numbers(truth, "truth", 1), as_numbers(samples, "samples", 2)
    mass = np.ones(drawn.shape) if weights is None else as_numbers(weights, "weights", 2)
    same_rows(truth=true, samples=drawn, weights=mass)
    true, drawn = np.maximum(true, 1e-3), np.maximum(drawn, 1e-3)
    kernels = np.exp(-0.5 * (np.log(drawn / true[:, None]) / bandwidth) ** 2)
    densities = np.average(kernels, axis=1, weights=mass) / (true * bandwidth * np.sqrt(2 * np.pi))
    logarithms: Floats = np.log(np.maximum(densities, SMALLEST_PROBABILITY))
    return logarithms


def mean_time_log_likelihood(
    truth: ArrayLike, samples: ArrayLike, weights: ArrayLike | None = None, bandwidth: float = 0.25
) -> float:
    """`time_log_likelihoods`, averaged over rows. Higher is better."""
    return mean(time_log_likelihoods(truth, samples, weights, bandwidth))


def reliability(correct: ArrayLike, confidence: ArrayLike, bins: int = 10) -> Reliability:
    """Group rows into bins of confidence of equal width, for a reliability diagram."""
    hits = as_probabilities(correct, "correct", 1)
    stated = as_probabilities(confidence, "confidence", 1)
    same_rows(correct=hits, confidence=stated)
    if bins < 1:
        raise InputError(f"bins is {bins}. Give a whole number from 1 on.")
    places = np.minimum((stated * bins).astype(int), bins - 1)
    _, groups, rows = np.unique(places, return_inverse=True, return_counts=True)
    return Reliability(np.bincount(groups, stated) / rows, np.bincount(groups, hits) / rows, rows)


def expected_calibration_error(correct: ArrayLike, confidence: ArrayLike, bins: int = 10) -> float:
    """The gap between confidence and accuracy in each bin of `reliability`, averaged over rows."""
    curve = reliability(correct, confidence, bins)
    return mean(np.abs(curve.confidence - curve.frequency).repeat(curve.rows))


def _errors(truth: ArrayLike, predicted: ArrayLike) -> Floats:
    true, said = as_numbers(truth, "truth", 1), as_numbers(predicted, "predicted", 1)
    same_rows(truth=true, predicted=said)
    # "Never" is right for what never happened, though infinity minus infinity is NaN.
    errors: Floats = np.subtract(said, true, out=np.zeros(len(true)), where=said != true)
    return errors
