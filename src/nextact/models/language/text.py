"""Labels as words, and a few different sentences that stand for many."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

_JOINS = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s_:,.]+")


def as_words(name: str) -> str:
    """`cut_tomato`, `CutTomato` and `cut: tomato.` all become `cut tomato`."""
    return _JOINS.sub(" ", name).strip().lower()


def representative_sentences(sentences: Sequence[str], weights: ArrayLike, k: int) -> list[str]:
    """Up to `k`, chosen in turn so that every sentence shares many words with one of them.

    The first is thus the most typical, and each later one covers what the others leave out.
    """
    distinct, which = np.unique(np.array(sentences, dtype=object), return_inverse=True)
    mass = np.bincount(which, np.asarray(weights, dtype=float))
    bags = [Counter(sentence.lower().split()) for sentence in distinct]
    # A word's second use is a word of its own, so that shared words are a plain product.
    uses = [{(word, n) for word in bag for n in range(bag[word])} for bag in bags]
    every = sorted(set().union(*uses))
    has = np.array([[use in own for use in every] for own in uses], dtype=float)
    lengths = np.maximum(has.sum(axis=1), 1)
    overlap = 2 * has @ has.T / (lengths[:, None] + lengths)
    covered = np.zeros(len(distinct))
    chosen: list[int] = []
    for _ in range(min(k, len(distinct))):
        gain = np.maximum(overlap, covered) @ mass
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        covered = np.maximum(covered, overlap[chosen[-1]])
    return list(distinct[chosen])
