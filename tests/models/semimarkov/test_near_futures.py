"""Futures that are left off at a horizon are, up to it, the same as those that go on."""

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode
from nextact.datasets import simulate


def days():
    """Naps are long at night and short by day, so each step depends on when it comes."""
    random, segments, start = np.random.default_rng(0), [], 0.0
    while start < 30 * 86400:
        for action in ("nap", random.choice(["eat", "read"])):
            is_night = action == "nap" and start % 86400 < 6 * 3600
            end = start + (7200 if is_night else 900) * random.uniform(0.7, 1.3)
            segments.append((str(action), start, end))
            start = end
    return Dataset([Episode("home", segments, origin=20_000 * 86400, complete=False)])


@pytest.fixture(scope="module", params=["assembly", "dated"])
def case(request):
    """A model, some pasts that include an episode's very end, and a horizon of several steps."""
    data, horizon = (simulate(12), 30.0) if request.param == "assembly" else (days(), 4000.0)
    model, episode = nextact.fit(data, samples=128), next(iter(data.values()))
    assert ("clock" in model.context_used) == (request.param == "dated")
    return model, [episode.until(share * episode.duration) for share in (0, 0.31, 0.9, 1)], horizon


def test_they_agree_up_to_the_horizon_and_hold_fewer_steps(case):
    model, pasts, horizon = case
    offsets, size, fewer = np.linspace(0, horizon, 40), len(model.schema.actions), 0
    for past in pasts:
        near = model.forecast(past)._near_futures(horizon)
        whole = model.forecast(past).futures(0, near.actions.shape[1])
        pairs = zip(near.occupancy(offsets, size), whole.occupancy(offsets, size), strict=True)
        for found, wanted in pairs:
            np.testing.assert_allclose(found, wanted, atol=1e-9)
        later = near.ahead & (near.starts > horizon)
        assert not (later & (near.ahead.cumsum(axis=1) > 1)).any()
        fewer += whole.ahead.sum() - near.ahead.sum()
    assert fewer > 100


def test_neither_kind_changes_the_other(case):
    model, pasts, horizon = case
    near_first, whole_first = model.forecast(pasts[1]), model.forecast(pasts[1])
    near, whole = near_first._near_futures(horizon), whole_first.futures(0, 6)
    np.testing.assert_array_equal(near_first.futures(0, 6).starts, whole.starts)
    np.testing.assert_array_equal(whole_first._near_futures(horizon).starts, near.starts)
