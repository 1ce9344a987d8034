"""From scores of actions to scores of their verbs and nouns, and back."""

import numpy as np
from numpy.typing import ArrayLike

from nextact.metrics.checks import as_classes, as_numbers, as_probabilities, same_rows
from nextact.metrics.ranking import top_k_hits, true_scores
from nextact.utils.arrays import Floats, Ints

ROWS_AT_ONCE = 128


def marginalise(probabilities: ArrayLike, parts: ArrayLike, size: int | None = None) -> Floats:
    """(rows, size): sum (rows, actions) probabilities by `parts`, each action's verb or noun."""
    table = as_probabilities(probabilities, "probabilities", 2)
    groups = as_classes(parts, "parts", 1)
    same_rows(actions=table.T, parts=groups)
    size = int(groups.max()) + 1 if size is None else size
    sums = np.array([np.bincount(groups, row, size) for row in table], dtype=float)
    return sums.reshape(len(table), size)


def best_pairs(
    verb_logits: ArrayLike, noun_logits: ArrayLike, count: int = 100
) -> tuple[Ints, Ints, Floats]:
    """The verbs, nouns and probabilities, each (rows, count), of the likeliest pairs, best first.

    A pair's probability is the product of two softmaxes, over the `count` best verbs and nouns.
    """
    from scipy.special import softmax

    ids, chances = [], []
    for logits in _checked(verb_logits, noun_logits):
        ids.append(np.argsort(-logits, axis=1, kind="stable")[:, :count])
        chances.append(softmax(np.take_along_axis(logits, ids[-1], axis=1), axis=1))
    # The i-th verb with the j-th noun comes after i * j - 1 other pairs.
    ranks = np.outer(*(np.arange(1, best.shape[1] + 1) for best in ids))
    verb, noun = (ranks <= count).nonzero()
    products = chances[0][:, verb] * chances[1][:, noun]
    order = np.argsort(-products, axis=1, kind="stable")[:, :count]
    rows = np.arange(len(order))[:, None]
    return ids[0][rows, verb[order]], ids[1][rows, noun[order]], products[rows, order]


def pair_top_k_hits(
    verbs: ArrayLike, nouns: ArrayLike, verb_logits: ArrayLike, noun_logits: ArrayLike, k: int = 5
) -> Floats:
    """`top_k_hits` of the true pair among all pairs, each scored by the sum of its two logits."""
    verb_ids, noun_ids = as_classes(verbs, "verbs", 1), as_classes(nouns, "nouns", 1)
    of_verbs, of_nouns = _checked(verb_logits, noun_logits)
    same_rows(verbs=verb_ids, nouns=noun_ids, logits=of_verbs)
    own = (true_scores(verb_ids, of_verbs) + true_scores(noun_ids, of_nouns))[:, None]
    # The best k + 1 of each settle a row, unless a tie straddles the last place.
    leaders = _sums(np.sort(of_verbs)[:, -k - 1 :], np.sort(of_nouns)[:, -k - 1 :])
    placed = ((leaders > own).sum(axis=1) < k) & (own[:, 0] > -np.inf)
    hits: Floats = placed.astype(float)
    tied = np.flatnonzero(placed & ((leaders >= own).sum(axis=1) > k))
    for first in range(0, len(tied), ROWS_AT_ONCE):
        rows = tied[first : first + ROWS_AT_ONCE]
        pairs = verb_ids[rows] * of_nouns.shape[1] + noun_ids[rows]
        hits[rows] = top_k_hits(pairs, _sums(of_verbs[rows], of_nouns[rows]), k)
    return hits


def _checked(verb_logits: ArrayLike, noun_logits: ArrayLike) -> tuple[Floats, Floats]:
    verbs = as_numbers(verb_logits, "verb_logits", 2)
    nouns = as_numbers(noun_logits, "noun_logits", 2)
    same_rows(verb_logits=verbs, noun_logits=nouns)
    return verbs, nouns


def _sums(verbs: Floats, nouns: Floats) -> Floats:
    pairs = verbs.shape[1] * nouns.shape[1]
    table: Floats = (verbs[:, :, None] + nouns[:, None, :]).reshape(len(verbs), pairs)
    return table
