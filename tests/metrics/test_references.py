"""Each metric against a library, a brute-force count or a case worked by hand."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from nextact import InputError, metrics
from nextact.errors import MissingExtraError

approx = pytest.approx
randoms = st.integers(0, 2**32).map(np.random.default_rng)


@given(randoms, st.integers(1, 5))
def test_top_k_accuracy_without_ties(random, k):
    labels, scores = random.integers(7, size=30), random.random((30, 7))
    expected = sklearn.top_k_accuracy_score(labels, scores, k=k, labels=range(7))
    assert metrics.top_k_accuracy(labels, scores, k) == approx(expected)


@given(randoms, st.integers(1, 6))
def test_a_tie_earns_the_mean_over_all_tie_breaks(random, k):
    scores, right = random.integers(3, size=(4, 5)), random.random((4, 5)) < 0.4
    orders = np.array(list(itertools.permutations(range(5))))
    best = np.argsort(scores[:, None] + orders / 10)[..., -k:]
    expected = right[np.arange(4)[:, None, None], best].any(axis=2).mean(axis=1)
    assert metrics.top_k_hits(right, scores, k) == approx(expected)
    assert metrics.top_k_hits([2] * 4, scores, k) == approx((best == 2).any(axis=2).mean(axis=1))


def test_an_unknown_or_unscored_class_is_a_miss():
    assert metrics.top_k_hits([-1, 0, 1], [[0.0, 1], [-np.inf, 1], [0, 1]], 2).tolist() == [0, 0, 1]


@given(randoms, st.integers(1, 5), st.sampled_from([2, 5, 1000]))
def test_pairs_rank_as_in_the_full_table(random, k, levels):
    verbs, nouns = random.integers(8, size=20), random.integers(9, size=20)
    of_verbs, of_nouns = (
        random.integers(levels, size=(20, 8)),
        random.integers(levels, size=(20, 9)),
    )
    table = (of_verbs[:, :, None] + of_nouns[:, None]).reshape(20, 72)
    found = metrics.pair_top_k_hits(verbs, nouns, of_verbs, of_nouns, k)
    assert found == approx(metrics.top_k_hits(verbs * 9 + nouns, table, k))


def test_time_to_action_with_a_tie():
    scores = [[[1, 1], [0, 1], [1, 0]]]
    assert metrics.mean_time_to_action([0], scores, [2.0, 1.0, 0.5], k=1) == 0.5 * 2 + 0.5 * 0.5


def test_a_perfect_hierarchy_scores_one():
    assert metrics.hierarchical_accuracy([[2, 1]], [[[0, 0, 1]], [[0, 1]]]) == 1
    assert metrics.hierarchical_accuracy([[0, 1]], [[[0, 0, 1]], [[0, 1]]]) == approx(2 / 3)


@given(randoms)
def test_precision_recall_and_f1(random):
    labels, predicted = random.integers(5, size=12), random.integers(6, size=12)
    reference = sklearn.precision_recall_fscore_support
    macro = reference(labels, predicted, labels=np.unique(labels), average="macro", zero_division=0)
    assert metrics.macro_precision_recall_f1(labels, predicted) == approx(macro[:3])
    assert metrics.mean_top_k_recall(labels, np.eye(6)[predicted], 1) == approx(macro[1])
    assert metrics.mean_over_classes(
        [labels[:5], labels[5:]], [predicted[:5], predicted[5:]]
    ) == approx(macro[1])
    binary = reference(labels > 3, predicted > 4, average="binary", zero_division=0)
    assert metrics.binary_precision_recall_f1(labels > 3, predicted > 4) == approx(binary[:3])


@given(randoms, st.sampled_from([1, 3, 1000]))
def test_curves_with_and_without_ties_in_any_row_order(random, levels):
    targets, scores = random.random(30) < 0.3, random.integers(levels, size=30)
    targets[:2] = True, False
    balance = np.where(targets, 1, targets.sum() / (~targets).sum())
    shuffled = random.permutation(30)
    for metric, expected in (
        (metrics.mean_auc, sklearn.roc_auc_score(targets, scores)),
        (metrics.mean_average_precision, sklearn.average_precision_score(targets, scores)),
        (
            metrics.mean_calibrated_average_precision,
            sklearn.average_precision_score(targets, scores, sample_weight=balance),
        ),
    ):
        assert metric(targets[shuffled], scores[shuffled]) == approx(expected)


def test_a_class_without_positives_is_left_out():
    targets, scores = [[1, 0], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0]], -np.arange(12).reshape(6, 2)
    assert metrics.mean_average_precision(targets, scores) == approx(5 / 6)
    assert metrics.mean_calibrated_average_precision(targets, scores) == approx(0.9)
    assert metrics.mean_auc(targets, scores) == approx(7 / 8)


def test_a_forecast_that_stops_short_is_wrong_where_it_stops():
    assert metrics.mean_over_classes([[0, 0, 1, 1]], [[0, 0, 1]]) == 0.75
    assert metrics.mean_over_classes([[0, 0, 1, 1]], [[]]) == 0
    assert metrics.best_moc_of_samples([[0, 1]], [[[], [0]]]) == 0.5
    assert metrics.segment_f1([0, 0, 1, 1, 1], [0, 0, 1], 0.5) == 0.5
    assert metrics.segment_f1([0, 0], [], 0.1) == 0
    assert metrics.mean_edit_distance([[1, 2, 3, 4]], [[[1, 2]]]) == 0.5
    plans = [[1, 2, 3, 3]], [[1, 2, 3]]
    assert (metrics.success_rate(*plans), metrics.step_accuracy(*plans)) == (0, 0.75)
    assert metrics.mean_set_iou(*plans) == metrics.batch_set_iou(*plans, 1) == 0.75
    assert metrics.mean_bitwise_iou(*plans) == approx(6 / 9)


def test_a_segment_is_found_once():
    assert metrics.segment_f1([0] * 9, [0, 0, 0, 0, 1, 0, 0, 0, 0], 0.25) == 0.5


def test_unlabelled_frames_are_left_out():
    assert metrics.frame_counts([-1, 0, 1, 1], [-1, 0, 0, 1], 3).tolist() == [[1, 1, 0], [1, 2, 0]]


@given(randoms, st.sampled_from([1, 2, 7]))
def test_edit_distances(random, steps):
    truth, candidates = (
        random.integers(3, size=(4, steps)),
        random.integers(-1, 3, size=(4, 2, steps)),
    )
    expected = [
        [min(Levenshtein.distance(true[:z], c[:z]) for c in row) / z for z in range(1, steps + 1)]
        for true, row in zip(truth.tolist(), candidates.tolist(), strict=True)
    ]
    assert metrics.edit_distances(truth, candidates) == approx(np.array(expected))
    assert (metrics.edit_distances(truth, candidates, damerau=True) <= expected).all()


def test_edit_distance_of_long_lists():
    assert metrics.mean_edit_distance([[0] * 254], [[[1] * 254]]) == 1
    assert metrics.mean_edit_distance([[0] * 255], [[[1] * 255]]) == 1


def test_a_swap_costs_two_edits_or_one():
    assert metrics.mean_edit_distance([[1, 2, 3]], [[[1, 3, 2]]]) == 2 / 3
    assert metrics.mean_edit_distance([[1, 2, 3]], [[[1, 3, 2]]], damerau=True) == 1 / 3


def test_a_truth_that_ends_early_is_scored_on_its_length():
    distances = metrics.edit_distances(metrics.pad([[1, 2]], 4), [[[1, 5, 6, 7]]])
    assert distances.tolist() == [[0, 0.5, 0.5, 0.5]]
    assert metrics.area_under_edit_distance(distances) == approx(1.25 / 3)


@given(randoms)
def test_plans(random):
    truth, predicted = random.integers(4, size=(2, 9, 3))
    assert metrics.success_rate(truth, predicted) == approx(
        np.mean([a == b for a, b in zip(truth.tolist(), predicted.tolist(), strict=True)])
    )
    assert metrics.step_accuracy(truth, predicted) == approx(
        sklearn.accuracy_score(truth.ravel(), predicted.ravel())
    )
    sets = (np.eye(4)[plans].any(axis=1) for plans in (truth, predicted))
    assert metrics.mean_set_iou(truth, predicted) == approx(
        sklearn.jaccard_score(*sets, average="samples")
    )


def test_modes_are_the_true_plans_with_the_same_ends():
    truth = [[1, 2, 9], [1, 2, 9], [1, 3, 9], [5, 6, 7]]
    samples = [[[1, 2, 9], [1, 4, 9]], [[1, 2, 9], [1, 3, 9]], [[1, 3, 9]] * 2, [[1, 2, 9]] * 2]
    precisions, recalls = metrics.mode_precisions_recalls(truth, samples)
    assert (precisions, recalls) == (approx([0.5, 1, 1, 0]), approx([2 / 3, 1, 1 / 3, 0]))
    weighted = metrics.mean_mode_precision_recall(truth, samples, [[3, 1], [1, 0], [1, 1], [1, 1]])
    assert weighted == approx((2.75 / 4, 5 / 12))


@given(randoms)
def test_errors_and_likelihoods(random):
    truth, predicted = random.lognormal(size=(2, 20))
    for name in ("mean_absolute_error", "root_mean_squared_error"):
        assert getattr(metrics, name)(truth, predicted) == approx(
            getattr(sklearn, name)(truth, predicted)
        )
    labels, chances = random.integers(4, size=20), random.dirichlet(np.ones(4), 20)
    assert metrics.mean_log_likelihood(labels, chances) == approx(
        -sklearn.log_loss(labels, chances, labels=range(4))
    )
    samples = np.c_[truth * random.uniform(0.5, 2, 20), np.full(20, np.inf)]
    densities = 0.75 * stats.lognorm.pdf(truth, 0.25, scale=samples[:, 0])
    found = metrics.mean_time_log_likelihood(truth, samples, [[3, 1]] * 20)
    assert found == approx(np.log(densities).mean())


@given(randoms)
def test_calibration(random):
    confidence, correct = random.random(50), np.arange(50) % 3 == 0
    frequency, stated = calibration_curve(correct, confidence, n_bins=10)
    rows = np.histogram(confidence, 10, (0, 1))[0]
    expected = np.average(abs(frequency - stated), weights=rows[rows > 0])
    assert metrics.expected_calibration_error(correct, confidence) == approx(expected)


def test_an_interval_includes_its_ends():
    assert metrics.interval_coverage([1, 2, 3, np.inf], [1, 0, 4, 0], [5, 2, 5, np.inf]) == 0.75


def test_an_interval_may_allow_for_rounding():
    truth, low, high = [0.1 + 0.2, 0.31, np.inf], [0, 0, 0], [0.3, 0.3, np.inf]
    assert metrics.interval_hits(truth, low, high).tolist() == [False, False, True]
    assert metrics.interval_hits(truth, low, high, tolerance=1e-9).tolist() == [True, False, True]


def test_bleu():
    nltk = pytest.importorskip("nltk.translate.bleu_score")
    references = ["cut the onion into thin rings", "add salt and pepper to the pan"]
    predicted = ["Cut the onion into cubes", "add salt and pepper to taste"]
    words = [[r.split()] for r in references], [p.lower().split() for p in predicted]
    assert metrics.corpus_bleu(references, predicted) == approx(nltk.corpus_bleu(*words))
    assert metrics.corpus_bleu(references, predicted, 1) == approx(9 / 11 * math.exp(1 - 13 / 11))


def test_meteor_matches_stems():
    pytest.importorskip("nltk")
    # Three of three words match three of four, in one chunk.
    expected = 0.75 / (0.9 + 0.1 * 0.75) * (1 - 0.5 / 3**3)
    found = metrics.mean_meteor(["chop the onions finely"], ["Chopping the onion"], synonyms=False)
    assert found == approx(expected)


def test_meteor_uses_wordnet_or_says_that_it_is_absent():
    pytest.importorskip("nltk")
    sentences = ["a big pan"], ["a bad pan"]
    if metrics.has_wordnet():
        assert metrics.mean_meteor(*sentences) > metrics.mean_meteor(*sentences, synonyms=False)
    else:
        with pytest.raises(MissingExtraError, match=r"nltk\.downloader wordnet"):
            metrics.mean_meteor(*sentences)


def test_the_mean_of_no_rows_is_nan():
    nothing = np.zeros((0, 3), int)
    assert math.isnan(metrics.mean_top_k_recall([], nothing))
    assert math.isnan(metrics.mean_average_precision(nothing, nothing))
    assert math.isnan(metrics.mean_over_classes([], []))
    assert math.isnan(metrics.mean_edit_distance(nothing, nothing[:, None]))
    assert math.isnan(metrics.mean_set_iou(nothing, nothing))
    assert math.isnan(metrics.expected_calibration_error([], []))


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (metrics.top_k_accuracy, ([0], [[np.nan, 1]]), "without NaN"),
        (metrics.top_k_accuracy, ([0, 1], [[0, 1]]), "numbers of rows differ"),
        (metrics.top_k_accuracy, ([2], [[0, 1]]), "Number classes from 0"),
        (metrics.top_k_accuracy, (["cut"], [[0, 1]]), "class numbers"),
        (metrics.mean_average_precision, ([0.2, 0.9], [0, 1]), "mask of positives"),
        (metrics.mean_log_likelihood, ([0], [[3.0, -1.0]]), "softmax"),
        (metrics.segment_f1, ([0], [0], 25), r"give 0\.25"),
        (metrics.success_rate, ([[1, 2]], [[1, 2, 3]]), "3 steps"),
        (metrics.edit_distances, ([[1, 2]], [[[1, 2], [1]]]), "Pad them"),
    ],
)
def test_meaningless_input_is_refused(metric, arguments, message):
    with pytest.raises(InputError, match=message):
        metric(*arguments)
