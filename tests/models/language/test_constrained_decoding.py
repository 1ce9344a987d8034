import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact.models.language.constrained_decoding import TokenTrie

END, COMMA = 8, 9
spellings = st.lists(
    st.lists(st.integers(0, 2), max_size=3).map(lambda tokens: (*tokens, COMMA)),
    min_size=1,
    max_size=8,
)


def score(branches):
    """A model whose logits depend on every token of the path."""
    return [
        np.random.default_rng(zlib.crc32(bytes(path))).normal(size=10)[list(allowed)]
        for path, allowed in branches
    ]


@given(spellings)
def test_probabilities_sum_to_one_and_like_spellings_share(options):
    probabilities = TokenTrie(options).probabilities(score)
    assert probabilities.sum() == pytest.approx(1)
    assert all(probabilities[n] == probabilities[options.index(o)] for n, o in enumerate(options))


def test_a_probability_is_the_product_over_its_branches():
    trie = TokenTrie([(0, 1, COMMA), (0, COMMA), (2, 2, COMMA)])
    odds = {(): [3, 1], (0,): [1, 4]}
    probabilities = trie.probabilities(
        lambda branches: [np.log(odds[branch.path]) for branch in branches]
    )
    assert probabilities == pytest.approx([0.75 * 0.2, 0.75 * 0.8, 0.25])


def test_samples_follow_the_exact_probabilities():
    trie = TokenTrie([(0, 1, COMMA), (0, COMMA), (0, COMMA), (2, 2, COMMA), (1, COMMA)])
    drawn = trie.sample(score, [()] * 1500, 1, temperature=1, seed=0)
    shares = np.bincount([sample[0] if sample else 4 for sample in drawn]) / len(drawn)
    assert shares == pytest.approx(trie.probabilities(score), abs=0.03)


@given(spellings, st.integers(1, 6))
def test_any_model_yields_as_many_valid_options_as_were_asked(options, steps):
    def never_ends(branches):
        logits = zip(score(branches), branches, strict=True)
        return [np.where(np.array(allowed) == END, -np.inf, row) for row, (_, allowed) in logits]

    trie = TokenTrie([*options, (END, COMMA)])
    for row in trie.sample(never_ends, [(), (1,)], steps, temperature=1, seed=0):
        assert len(row) == steps
        assert set(row) <= set(range(len(options)))


def test_the_last_option_ends_a_sample():
    trie = TokenTrie([(0, COMMA), (1, COMMA)])

    def stops_after_two(branches):
        return [np.array([0, 1] if len(branch.path) == 4 else [1, 0]) for branch in branches]

    assert trie.sample(stops_after_two, [()], 9, temperature=0, seed=0) == [[0, 0]]
