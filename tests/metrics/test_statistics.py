"""A bootstrap draw from the kept statistics equals scoring the drawn episodes outright."""

import numpy as np
import pytest

from nextact import metrics
from nextact.metrics.statistics import Pooled, Ranking, concatenate, mean_of

RNG = np.random.default_rng(0)
EPISODES = np.sort(RNG.integers(6, size=400))
DRAWS = np.array([[1, 1, 1, 1, 1, 1], [0, 3, 1, 0, 2, 0], [6, 0, 0, 0, 0, 0]])
PICKS = [np.arange(400).repeat(draw[EPISODES]) for draw in DRAWS]


def test_a_mean_over_classes():
    classes, hits = RNG.integers(50, size=400), RNG.random(400)
    expected = [metrics.class_mean(classes[rows], hits[rows]) for rows in PICKS]
    statistic = mean_of(hits, classes=classes)
    assert statistic.value() == pytest.approx(expected[0])
    assert statistic.resampled(EPISODES, DRAWS) == pytest.approx(expected)


def test_any_other_metric():
    truth, predicted = RNG.random((2, 400))
    statistic = Pooled(np.arange(400), truth, predicted, metrics.root_mean_squared_error)
    expected = [metrics.root_mean_squared_error(truth[rows], predicted[rows]) for rows in PICKS]
    assert statistic.resampled(EPISODES, DRAWS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("calibrated", "metric"),
    [(False, metrics.mean_average_precision), (True, metrics.mean_calibrated_average_precision)],
)
@pytest.mark.parametrize(("share", "tolerance"), [(0.05, 1e-5), (0.5, 0.02)])
def test_average_precision_is_exact_with_few_positives_and_near_with_many(
    calibrated, metric, share, tolerance
):
    rng = np.random.default_rng(1)
    truth = rng.random((400, 3)) < share
    scores = truth + rng.normal(size=truth.shape)
    curves = Ranking(np.arange(400), truth, scores, calibrated).compact(EPISODES)
    expected = [metric(truth[rows], scores[rows]) for rows in PICKS]
    assert curves.value() == pytest.approx(expected[0])
    assert curves.resampled(EPISODES, DRAWS) == pytest.approx(expected, abs=tolerance)


def test_concatenated_batches_number_their_rows_from_the_first_query():
    first, second = mean_of([1, np.nan]), mean_of([0, 0.5], where=[False, True])
    joined = concatenate([(0, first), (2, second)])
    assert (joined.rows.tolist(), joined.value()) == ([0, 3], 0.75)
