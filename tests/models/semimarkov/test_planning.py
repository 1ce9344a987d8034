from collections import Counter

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from nextact.models.semimarkov.planning import StateSequences


@given(st.lists(st.integers(-1, 3), max_size=40), st.integers(2, 8), st.sampled_from([4, 5000]))
@example([3, 2, 1] * 5, 7, 5000)  # Too many digits for one number.
def test_ngrams_are_counted_within_episodes_and_sorted(states, n, kinds):
    sequences = StateSequences(np.array(states, np.int32), np.arange(kinds), np.zeros(kinds, int))
    windows = (tuple(states[first : first + n]) for first in range(len(states) - n + 1))
    expected = Counter(window for window in windows if -1 not in window)
    ngrams, counts = sequences.ngrams(n)
    assert list(zip(map(tuple, ngrams), counts, strict=True)) == sorted(expected.items())
