import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact.models.language.choices import Choices

COMMA = 9
spellings = st.lists(
    st.lists(st.integers(0, 2), max_size=3).map(lambda tokens: (*tokens, COMMA)),
    min_size=1,
    max_size=8,
)


def ask(forks):
    """A model whose logits depend on every token of the path."""
    return [
        np.random.default_rng(zlib.crc32(bytes(path))).normal(size=10)[list(allowed)]
        for path, allowed in forks
    ]


@given(spellings)
def test_probabilities_sum_to_one_and_like_spellings_share(options):
    chances = Choices(options).probabilities(ask)
    assert chances.sum() == pytest.approx(1)
    assert all(chances[n] == chances[options.index(o)] for n, o in enumerate(options))


def test_a_probability_is_the_product_over_its_forks():
    choices = Choices([(0, 1, COMMA), (0, COMMA), (2, 2, COMMA)])
    odds = {(): [3, 1], (0,): [1, 4]}
    chances = choices.probabilities(lambda forks: [np.log(odds[fork.path]) for fork in forks])
    assert chances == pytest.approx([0.75 * 0.2, 0.75 * 0.8, 0.25])


def test_samples_follow_the_exact_probabilities():
    choices = Choices([(0, 1, COMMA), (0, COMMA), (0, COMMA), (2, 2, COMMA), (1, COMMA)])
    drawn = choices.sample(ask, [()] * 1500, 1, stop=-1, temperature=1, seed=0)
    shares = np.bincount(np.ravel(drawn)) / len(drawn)
    assert shares == pytest.approx(choices.probabilities(ask), abs=0.03)


@given(spellings, st.integers(1, 6))
def test_any_model_yields_as_many_valid_options_as_were_asked(options, steps):
    for row in Choices(options).sample(ask, [(), (1,)], steps, stop=-1, temperature=1, seed=0):
        assert len(row) == steps
        assert set(row) <= set(range(len(options)))


def test_the_stop_option_ends_a_row():
    choices = Choices([(0, COMMA), (1, COMMA)])

    def stops_after_two(forks):
        return [np.array([0, 1] if len(fork.path) == 4 else [1, 0]) for fork in forks]

    assert choices.sample(stops_after_two, [()], 9, stop=1, temperature=0, seed=0) == [[0, 0]]
