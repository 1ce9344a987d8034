import numpy as np
import pytest

from nextact.models.semimarkov.draws import picked, thinned


@pytest.mark.parametrize("rows", [1, 2, 128, 129, 192, 1000, 9001])
def test_a_pick_is_the_inverse_of_the_running_total(rows):
    random = np.random.default_rng(rows)
    weights, uniforms = random.exponential(size=(rows, 50)) ** 3, random.uniform(0.001, 0.999, 50)
    expected = (weights.cumsum(axis=0) < uniforms * weights.sum(axis=0)).sum(axis=0)
    assert picked(weights, uniforms).tolist() == expected.tolist()


def test_thinning_keeps_each_weight_on_average():
    weights = np.random.default_rng(0).dirichlet(np.full(200, 0.3))
    total = np.zeros(200)
    for offset in (np.arange(500) + 0.5) / 500:
        kept, new = thinned(weights, 60, offset)
        assert len(kept) <= 61
        total[kept] += new / 500
    assert total == pytest.approx(weights, abs=1e-3)
