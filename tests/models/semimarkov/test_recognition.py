import numpy as np
import pytest

import nextact
from nextact import InputError, Past, Segment, Stream
from nextact.datasets import simulate
from nextact.models.semimarkov.recognition.hypotheses import Hypotheses


def with_second_stream(data):
    """Half of the sensors again, at half the rate."""

    def streams(sensors):
        slow = Stream(sensors.times[1::2], sensors.values[1::2, 6:])
        return {"fast": Stream(sensors.times, sensors.values[:, :6], "v1"), "slow": slow}

    return data.with_episodes(
        e.replace(streams=streams(e.streams["sensors"])) for e in data.values()
    )


@pytest.fixture(scope="module")
def model():
    return nextact.fit(with_second_stream(simulate(40, features=True)))


@pytest.fixture(scope="module")
def episodes():
    return list(with_second_stream(simulate(6, seed=1, features=True)).values())


def accuracy(model, episodes, streams):
    hits = []
    for episode in episodes:
        seen = episode.replace(segments=None, streams={s: episode.streams[s] for s in streams})
        for action, start, end in episode.segments:
            hits.append(model.forecast(seen.until((start + end) / 2)).at(0)[action])
    return np.mean(hits)


@pytest.mark.slow
def test_streams_fuse_and_either_may_be_missing(model, episodes):
    both, fast, slow = (
        accuracy(model, episodes, s) for s in (["fast", "slow"], ["fast"], ["slow"])
    )
    assert both > 0.9
    assert both > max(fast, slow) >= min(fast, slow) > 0.6


def test_the_goal_and_the_next_step_come_from_features_alone(model, episodes):
    for episode in episodes:
        (wiring,) = (n for n, s in enumerate(episode.segments) if s.action == "wire switch")
        past = episode.replace(segments=None).until(episode.segments[wiring].start + 10)
        forecast = model.forecast(past)
        assert forecast.goal()[episode.goal] > 0.9
        assert forecast.next_action().action.top(1)[0][0] == episode.segments[wiring + 1].action


def test_the_order_favours_a_plausible_history_but_never_lets_it_take_over(model, episodes):
    steps = model.schema.actions.encode(episodes[0].segments.actions[:8])[::-1]
    shuffled = [np.random.default_rng(seed).permutation(steps[1:]) for seed in range(19)]
    beginning = len(model.schema.actions)
    histories = [[steps[0], *rest, beginning, beginning + 1] for rest in (steps[1:], *shuffled)]
    traced = Hypotheses(np.transpose(histories), np.full(20, 1 / 20), np.zeros(20), np.zeros(20))
    # Pairs that know nothing leave all the telling to the transitions.
    pairs = np.full((beginning + 1, beginning + 1), 1 / beginning)
    weights = traced.under(model._transitions, pairs).weights
    assert weights.sum() == pytest.approx(1)
    assert 0.09 < weights[0] == weights.max() < 0.3


def test_uncertainty_grows_once_rows_stop(model, episodes):
    (wiring,) = (s for s in episodes[0].segments if s.action == "wire switch")
    past = episodes[0].replace(segments=None).until(wiring.start + 10)
    fresh, stale = (
        model.forecast(past.replace(now=now)).at(0).top(1)[0][1]
        for now in (past.now, past.now + 50)
    )
    assert stale < 0.7 < fresh


def test_a_plan_between_observations(model, episodes):
    right = []
    for episode in episodes:
        steps = episode.segments[1:5]
        first, last = episode.around(steps[0].start), episode.around(steps[-1].end)
        right += [
            a == s.action for a, s in zip(model.plan(first, last, 4)[0].actions, steps, strict=True)
        ]
    assert np.mean(right) > 0.7


def test_recognised_labels_may_be_wrong(model):
    steps = [
        Segment("take metal base", 0, 5),
        Segment("fit socket", 5, 17),
        Segment("wire switch", 17, 24),
    ]
    labels = [*steps, Segment("pack fan", 24)]
    trusted, uncertain = (
        model.forecast(Past(26, labels, label_accuracy=a)).at(0) for a in (1, 0.5)
    )
    assert trusted["pack fan"] == pytest.approx(1)
    assert uncertain["wire switch"] > uncertain["pack fan"]


def test_features_of_another_kind_are_refused(model):
    for stream, message in (
        (Stream([1], np.ones((1, 6)), "v2"), "comes from v2"),
        (Stream([1], np.ones((1, 9))), "9 values a row"),
        (Stream([1], np.full((1, 6), np.nan)), "at 1 s holds NaN"),
    ):
        with pytest.raises(InputError, match=message):
            model.forecast(Past(2, None, {"fast": stream}))
