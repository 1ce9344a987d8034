from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import InputError
from nextact.live import Alert


def firings(probabilities, under_way=()):
    alert = Alert("cut", lead=5, threshold=0.6)
    return [
        n
        for n, probability in enumerate(probabilities)
        if alert.update(probability, n in under_way)
    ]


def test_it_fires_once_while_the_probability_wavers():
    assert firings([0.1, 0.6, 0.5, 0.7, 0.4, 0.9]) == [1]


def test_it_re_arms_when_the_probability_has_faded():
    assert firings([0.7, 0.29, 0.7]) == [0, 2]


def test_it_re_arms_when_the_action_has_happened_and_is_silent_meanwhile():
    assert firings([0.9, 0.9, 0.9, 0.9, 0.9], under_way={1, 2}) == [0, 3]


@given(st.lists(st.floats(0, 1)))
def test_two_firings_have_a_fade_between_them(probabilities):
    fired = firings(probabilities)
    assert all(probabilities[n] >= 0.6 for n in fired)
    assert all(min(probabilities[a:b]) < 0.3 for a, b in pairwise(fired))
    assert bool(fired) == any(probability >= 0.6 for probability in probabilities)


@pytest.mark.parametrize(("lead", "threshold"), [(0, 0.5), (float("nan"), 0.5), (5, 0), (5, 50)])
def test_impossible_settings_are_refused(lead, threshold):
    with pytest.raises(InputError):
        Alert("cut", lead, threshold)
