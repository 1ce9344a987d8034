"""Reading rows: steadiness, streams that come and go, masks, and what is kept for alerts."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import nextact
from nextact import Dataset, Episode, InputError, Past, Stream
from nextact.models.semimarkov.recognition import estimator, forest, moments
from nextact.models.semimarkov.recognition.chain import Chain, Runs
from nextact.testing.consistency import require_consistent

pytestmark = pytest.mark.slow
ACTIONS = ("sit", "stand", "walk", "fall")
RATE = 4


def room(count, seed, noise=1.0):
    """Actions in no fixed order. The last column rises a second before each rare, short fall."""
    random, episodes = np.random.default_rng(seed), []
    for number in range(count):
        segments, start, action = [], 0.0, 0
        while start < 90:
            odds = np.array([3.0, 3, 3, 1]) * (np.arange(4) != action)
            action = random.choice(4, p=odds / odds.sum())
            end = start + (1.5 if action == 3 else random.uniform(3, 9))
            segments.append((ACTIONS[action], start, end))
            start = end
        times = np.arange(1, int(start * RATE)) / RATE
        rows = random.normal(0, noise, (len(times), 5))
        for name, first, end in segments:
            rows[(times >= first) & (times < end), ACTIONS.index(name)] += 2
            rows[(times >= first - 1) & (times < first), 4] += 4 * (name == "fall")
        episodes.append(
            Episode(f"{seed}-{number}", segments, streams={"rows": Stream(times, rows)})
        )
    return Dataset(episodes)


@pytest.fixture(scope="module")
def model():
    return nextact.fit(room(12, 0))


@pytest.fixture(scope="module")
def episodes():
    return list(room(4, 1).values())


def seen(episode, **changes):
    return episode.replace(
        segments=None, streams={"rows": episode.streams["rows"].replace(**changes)}
    )


def near_answers(model, episode):
    forecasts = model.forecast_many([episode.until(now) for now in np.arange(1, 90, 2.3)])
    return np.array(
        [[f.at(0).array, f.at(1).array, f.next_action().action.array] for f in forecasts]
    )


def test_answers_hardly_move_with_rounding_or_the_samplers_seed(model, episodes):
    exact, other = near_answers(model, seen(episodes[0])), copy.copy(model)
    other.seed = 1
    rounded = seen(episodes[0], values=episodes[0].streams["rows"].values.round(2))
    assert np.abs(near_answers(model, rounded) - exact).max() < 0.03
    assert np.abs(near_answers(other, seen(episodes[0])) - exact).max() < 0.03


def test_a_long_silence_says_that_nothing_follows_if_only_endings_have_one():
    def with_silent_end(episode):
        stream = episode.streams["rows"]
        times = episode.duration + np.arange(1, 30 * RATE) / RATE
        noise = np.random.default_rng(0).normal(0, 1, (len(times), 5))
        rows = Stream(np.append(stream.times, times), np.vstack([stream.values, noise]))
        segments = [(action, start, end - 0.5) for action, start, end in episode.segments]
        return Episode(episode.id, segments, streams={"rows": rows}, duration=times[-1])

    *known, new = map(with_silent_end, room(9, 0).values())
    model, other = nextact.fit(Dataset(known)), new.replace(label_accuracy=0.9)
    for episode in (seen(new), other):
        forecast = model.forecast(episode.until(new.duration - 15))
        assert forecast.next_action().action.over > 0.9
        assert forecast.at(5).array.sum() < 0.1
        require_consistent(forecast, [1.0, 20.0])


def test_what_the_rows_say_does_not_depend_on_the_seed_of_the_fit(model, episodes):
    past = seen(episodes[0]).until(40)
    other = nextact.fit(room(12, 0), seed=3)
    assert np.array_equal(other.forecast(past).near, model.forecast(past).near)


def test_a_sign_of_what_is_coming_reaches_every_answer(model, episodes):
    def chances(episode, now):
        forecast = model.forecast(episode.until(now))
        require_consistent(forecast, [0.5, 2.0, 5.0, 20.0])
        answers = forecast.next_action().action, forecast.occurs(2.0), forecast.at(1)
        return [answer["fall"] for answer in answers]

    signed, unsigned = [], []
    for episode in episodes:
        hidden = seen(episode, values=episode.streams["rows"].values * [1, 1, 1, 1, 0])
        for start in (s.start for s in episode.segments[1:] if s.action == "fall"):
            signed.append(chances(seen(episode), start - 0.3))
            unsigned.append(chances(hidden, start - 0.3))
    assert (np.mean(signed, axis=0) > [1.5, 4, 4] * np.mean(unsigned, axis=0)).all()


def test_rows_give_the_same_answers_however_they_are_batched(model, episodes, monkeypatch):
    stream = episodes[0].streams["rows"]
    # There is a short gap, and one too long to cross update by update.
    times = stream.times + 7 * (stream.times > 20) + 5000 * (stream.times > 50)
    past, tracker = Past(times[-1], None, {"rows": stream.replace(times=times)}), model.track()
    whole = model.forecast(past)
    for row, time in zip(stream.values, times, strict=True):
        tracker.observe(row, time)
    monkeypatch.setattr(estimator, "ROWS_AT_ONCE", 37)
    for other in (tracker.forecast(), model.forecast(past)):
        assert other.near == pytest.approx(whole.near, abs=1e-9)
        assert other.occurs(9.0).array == pytest.approx(whole.occurs(9.0).array, abs=1e-9)


def test_a_stream_that_starts_late_is_read_from_its_first_rows(model, episodes):
    early, late = [], []
    for episode in episodes:
        for action, _, end in episode.segments[3:]:
            past = seen(episode).until(end - 0.3)
            early.append(model.forecast(past).at(0)[action])
            late.append(
                model.forecast(past.replace(streams={"rows": past.streams["rows"][-5:]})).at(0)[
                    action
                ]
            )
    # Five noisy rows say less than a whole past, but far more than chance.
    assert np.mean(early) > np.mean(late) > 0.75


def test_masked_values_are_not_read_as_zeros():
    def hidden(episode, random):
        stream = episode.streams["rows"]
        mask = random.random(stream.values.shape) > 0.2
        return episode.replace(
            streams={"rows": Stream(stream.times, stream.values + 100, mask=mask)}
        )

    random = np.random.default_rng(0)
    model = nextact.fit(Dataset(hidden(e, random) for e in room(6, 0, noise=0.5).values()))
    (episode,) = (hidden(e, random) for e in room(1, 1, noise=0.5).values())
    pasts = [
        (s.action, episode.replace(segments=None).until(s.end - 0.3)) for s in episode.segments
    ]
    assert np.mean([model.forecast(past).at(0)[action] for action, past in pasts]) > 0.85

    past, tracker = pasts[2][1], model.track()
    stream = past.streams["rows"]
    for row, time, mask in zip(stream.values, stream.times, stream.mask, strict=True):
        tracker.observe(np.where(mask, row, np.nan), time, mask=mask)
    assert tracker.forecast(past.now).near == pytest.approx(model.forecast(past).near)

    # A row in which nothing was observed is no row at all.
    blank = stream.replace(mask=stream.mask & (np.arange(len(stream)) < 20)[:, None])
    masked, cut = (model.forecast(past.replace(streams={"rows": s})) for s in (blank, stream[:20]))
    assert np.array_equal(masked.near, cut.near)


def test_a_camera_may_be_missing_from_some_training_episodes_or_parts_of_them(episodes):
    def cameras(number, episode):
        rows = episode.streams["rows"]
        second = {0: {}, 1: {"b": rows[100:]}, 2: {"b": rows[:200]}}.get(number % 6, {"b": rows})
        return episode.replace(streams=({"a": rows} if number != 5 else {}) | second)

    model = nextact.fit(Dataset(cameras(*each) for each in enumerate(room(8, 0).values())))
    episode, rows = episodes[0], episodes[0].streams["rows"]
    for streams in ({"a": rows}, {"b": rows}, {"a": rows[:8], "b": rows[4:]}):
        unlabelled = episode.replace(segments=None, streams=streams)
        found = [
            model.forecast(unlabelled.until(s.end - 0.3)).at(0)[s.action] for s in episode.segments
        ]
        assert np.mean(found) > 0.7


@pytest.mark.parametrize("rows", [1, 2, 9, 400])
def test_one_short_recording_is_enough_to_fit(rows):
    (episode,) = room(1, 0).values()
    episode = episode.replace(streams={"rows": episode.streams["rows"][:rows]})
    forecast = nextact.fit(Dataset([episode])).forecast(seen(episode).until(2))
    assert forecast.near.sum(axis=1) == pytest.approx(1)


def test_a_large_vocabulary_has_direct_answers_for_the_present_alone(episodes, monkeypatch):
    monkeypatch.setattr(moments, "MOST_ACTIONS", 3)
    model, (action, _, end) = nextact.fit(room(4, 0, noise=0.5)), episodes[0].segments[2]
    forecast = model.forecast(seen(episodes[0]).until(end - 0.3))
    assert forecast.at(0).top(1)[0][0] == action
    assert model.held_out.reach == 0
    chance = model.held_out.chance(forecast.near, model.schema.encode([action]), 2)
    assert chance == pytest.approx(forecast.at(0)[action], abs=0.01)
    require_consistent(forecast, [1.0, 20.0])


def test_chances_are_calibrated_on_held_out_and_on_new_episodes(model, episodes):
    held, fall = model.held_out, model.schema.encode(["fall"])
    chances, outcomes = [], []
    for episode in episodes:
        times = np.arange(1, 88, 0.5)
        for forecast in model.forecast_many([seen(episode).until(now) for now in times]):
            chances.append(held.chance(forecast.near, fall, 1.0))
            falls = (s for s in episode.segments if s.action == "fall")
            outcomes.append(any(s.start - 1 <= forecast.now < s.end for s in falls))
    falling = held.under_way == fall
    soon = np.any([np.roll(falling, -rows) for rows in range(RATE + 1)], axis=0)
    for said, true in (
        np.array([chances, outcomes]),
        (held.chances(fall, 1), soon),
    ):
        assert said.mean() == pytest.approx(true.mean(), rel=0.25)
        assert true[said > 0.5].mean() > 0.75
        assert true[said < 0.05].mean() < 0.02


def test_new_episodes_are_familiar_and_another_scene_is_not(model, episodes):
    rows = episodes[0].streams["rows"].values
    assert np.mean([model.unfamiliarity("rows", row) > 1 for row in rows]) < 0.02
    assert np.mean([model.unfamiliarity("rows", row - 5) > 1 for row in rows]) > 0.95
    with pytest.raises(InputError, match="4 values a row"):
        model.unfamiliarity("rows", rows[0, :4])


def test_forecasting_from_a_saved_model_does_not_import_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model")
    script = (
        "import sys, nextact; rows = nextact.Stream([1], [[0, 2, 0, 0, 0]]);"
        "nextact.load(sys.argv[1]).forecast(nextact.Past(1, None, {'rows': rows})).at(1);"
        "assert not {'sklearn', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


def test_the_forest_votes_as_scikit_learn_does():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(900, 4)).astype(np.float32)
    labels = np.column_stack([inputs[:, :3].argmax(axis=1), inputs[:, 1:].argmin(axis=1)])
    settings = {"max_depth": forest.DEPTH, "min_samples_leaf": forest.LEAF, "random_state": 0}
    theirs = ExtraTreesClassifier(50, **settings).fit(inputs[:800], labels[:800])
    ours = forest.Forest.fit(inputs[:800], labels[:800], 50).probabilities(inputs[800:], 3, 2)
    assert np.abs(ours.transpose(1, 2, 0) - theirs.predict_proba(inputs[800:])).max() < 0.08


def test_the_chain_traces_back_the_actions_that_it_was_shown():
    actions = np.tile([3, 0, 1, 2], 5)
    chain = Chain.fit(Runs(actions, np.full(20, 5.0), np.zeros(20), np.roll(actions, -1)), 3)
    shown = np.repeat([0, 2, 1], [5, 6, 3])
    filtered = chain.advance(chain.initial(), np.eye(4)[shown] + 1e-6)
    found = chain.traced(filtered, *chain.step(filtered.cells, 0.0), 0.0)
    right = (found.histories[:4].T == [1, 2, 0, 3]).all(axis=1)
    assert found.weights @ right > 0.95
    assert found.start[right] == pytest.approx(-2.5)
