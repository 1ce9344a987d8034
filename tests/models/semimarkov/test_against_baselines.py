"""Where counts are enough, the default model is as sure as they are, at any size."""

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Past

pytestmark = pytest.mark.slow


def in_turn(actions):
    return [(action, 10 * n, 10 * n + 10) for n, action in enumerate(actions)]


def log(episodes):
    return Dataset(Episode(str(n), in_turn(actions)) for n, actions in enumerate(episodes))


def after(model, actions):
    return model.forecast(Past(10 * len(actions) - 5, in_turn(actions))).next_action().action


@pytest.mark.parametrize("links", [2100, 9000])
def test_a_long_chain(links):
    random = np.random.default_rng(0)
    runs = [
        [f"a{(s + k) % links}" for k in range(20)] for s in random.integers(links, size=links // 2)
    ]
    ours, chain = (nextact.fit(log(runs), name) for name in ("semimarkov", "markov"))
    sure = [np.mean([after(m, run[3:8])[run[8]] for run in runs[:30]]) for m in (ours, chain)]
    assert sure[0] > max(sure[1], 0.95)


def test_more_goals_than_the_network_tells_apart():
    data = Dataset(
        Episode(f"{g}-{n}", in_turn([f"a{g % 40}", f"b{g // 40}"]), goal=f"g{g}")
        for g in range(1200)
        for n in range(4)
    )
    assert nextact.fit(data).forecast(Past(15, in_turn(["a3", "b2"]))).goal().top(1)[0][0] == "g83"


@pytest.mark.parametrize("cycle", ["AAAB", "ABABABC", "A" * 12 + "B"])
def test_counted_repeats(cycle):
    random = np.random.default_rng(0)
    model = nextact.fit(
        log("x" * random.integers(4) + cycle * random.integers(2, 5) for _ in range(12))
    )
    for done in range(1, 2 * len(cycle)):
        assert after(model, "x" + (cycle * 2)[:done])[(cycle * 2)[done]] > 0.95


def test_with_no_order_to_learn_it_is_level_with_the_prior():
    random = np.random.default_rng(0)
    shares = dict(zip("abcdef", [0.4, 0.2, 0.15, 0.1, 0.1, 0.05], strict=True))
    steps = random.choice(list(shares), 500, p=list(shares.values())).tolist()
    model = nextact.fit(log([steps[:300]]))
    ours = np.mean([np.log(after(model, steps[:n])[steps[n]]) for n in range(300, 500)])
    assert ours > np.mean([np.log(shares[step]) for step in steps[300:]]) - 0.04


def test_what_is_still_to_come_agrees_with_a_far_horizon():
    random = np.random.default_rng(0)
    names = [f"step {n}" for n in range(110)]
    runs = [[*random.choice(names, 45).tolist(), "seal", "ship"] for _ in range(60)]
    model = nextact.fit(log(runs))
    assert model.occurrence is not None
    for done in 10, 46:
        forecast = model.forecast(Past(10 * done - 5, in_turn(runs[0][:done])))
        ever = forecast.occurs()
        assert forecast.occurs(1e7).array == pytest.approx(ever.array)
        assert 1 - forecast.time_until(names[0]).never == pytest.approx(ever[names[0]])
    assert ever[names[0]] < 0.05 < 0.9 < ever["ship"]


def test_long_after_the_last_step_it_is_over():
    forecast = nextact.fit(log(["ABCDE"] * 9)).forecast(Past(500, in_turn("ABCDE")))
    assert min(forecast.at(1).over, forecast.remaining().within(0)) > 0.98


def test_thousands_of_unclosed_actions_take_a_few_columns():
    unclosed = [("ABCDE"[n % 5], n, None) for n in range(10_000)]
    forecast = nextact.fit(log(["ABCDE"] * 9)).forecast(Past(10_001, unclosed))
    assert forecast.futures(5).actions.shape[1] < 40
    assert forecast.at(5)["A"] > 0.99


@pytest.mark.parametrize("length", [0, 3600])
@pytest.mark.parametrize("waited", [0, 60])
def test_what_always_shares_a_time_with_the_last_step_comes_next(length, waited):
    days = zip(["receive", "review", "decide", "archive", "notify"], [0, 2, 2, 2, 5], strict=True)
    steps = [(action, 86_400 * day, 86_400 * day + length) for action, day in days]
    model = nextact.fit(Dataset(Episode(str(n), steps) for n in range(20)))
    for done in 2, 3, 4:
        answer = model.forecast(Past(2 * 86_400 + waited, steps[:done])).next_action()
        assert answer.action[steps[done][0]] > 0.85
        assert (answer.starts_in.median < 1) == (done < 4)
