"""Fits share work only where it would come out the same."""

import pickle

import numpy as np
import pytest

import nextact
from nextact.datasets import simulate
from nextact.utils.reuse import digest_of, reused, reusing


def test_values_are_kept_until_the_outermost_block_ends():
    with reusing():
        with reusing():
            first = reused(["key"], object)
        assert reused(["key"], object) is first
    with reusing():
        assert reused(["key"], object) is not first


def test_a_key_tells_apart_the_same_bytes_in_another_shape_or_type():
    zeros = np.zeros(4)
    kinds = [zeros], [zeros.reshape(2, 2)], [zeros[:1], zeros[1:]], [zeros.view(int)], [zeros + 1]
    assert len({digest_of(*arrays) for arrays in kinds}) == len(kinds)


@pytest.mark.slow
def test_a_recogniser_is_reused_for_the_same_rows_alone():
    def actions(data, model):
        (recogniser,) = nextact.fit(data, model).recognisers.values()
        return recogniser.action

    data = simulate(4, features=True)
    other = data.with_episodes(
        e.replace(streams={n: s.replace(values=-s.values) for n, s in e.streams.items()})
        for e in data.values()
    )
    with reusing():
        shared = actions(data, "semimarkov")
        assert actions(data, "persistence") is shared
        assert actions(other, "persistence") is not shared
    assert pickle.dumps(actions(data, "persistence")) == pickle.dumps(shared)
