import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import Forecaster, InputError, Past, ScoredForecast, Segment, Stream
from nextact.datasets import simulate
from nextact.datasets.simulator import COVER_FOR
from nextact.explain import explain, influence

WEIGHTS = {"clean base": 0.02, "fit motor": -0.01, "test unit": 0.0}


@pytest.fixture(scope="module")
def model():
    return nextact.fit(simulate(60))


@pytest.fixture(scope="module")
def sensor_model():
    """Fitted on the simulator's stream, and on a second one that is pure noise."""
    return nextact.fit(with_noise(simulate(12, features=True)))


def with_noise(data):
    rng = np.random.default_rng(0)

    def noisy(episode):
        times = episode.streams["sensors"].times
        noise = Stream(times, rng.normal(size=(len(times), 4)))
        return episode.replace(streams={**episode.streams, "noise": noise})

    return data.with_episodes(map(noisy, data.values()))


class Adder(Forecaster):
    """Each past action moves the probability of "pack fan" by its weight. It keeps what it sees."""

    def fit(self, data, task=None):
        super().fit(data, task)
        self.shown = []
        return self

    def forecast(self, past, *, goal=None, ends_at=None):
        self.shown.append((past, ends_at))
        probability = 0.5 + sum(WEIGHTS[segment.action] for segment in past.segments)
        return ScoredForecast(self.schema, past.now, at={2.0: {"pack fan": probability}})


def past_of(actions):
    segments = [Segment(action, 3 + 10 * n, 11 + 10 * n) for n, action in enumerate(actions)]
    return Past(10 * len(actions), segments)


def before_the_cover(episode):
    cover = next(s for s in episode.segments if s.action in COVER_FOR.values())
    return episode.until(cover.start - 0.5), cover.action


@pytest.mark.slow
def test_the_early_step_that_decides_a_late_one_ranks_first(model):
    for past, cover in map(before_the_cover, simulate(20, seed=1).values()):
        to_come = model.explain(past, answer=cover, question="occurs").contributions
        # Fetching screws says that some cover is next, which rightly rivals which cover it is.
        is_next = model.explain(past, answer=cover).contributions
        for first in (to_come[0], next(part for part in is_next if part.action != "fetch screws")):
            assert COVER_FOR.get(first.action) == cover
            assert first.value > 0


def test_that_step_speaks_against_the_other_cover_and_not_for_the_goal(model):
    past, cover = before_the_cover(simulate(1, seed=1)["unit-001"])
    (other,) = set(COVER_FOR.values()) - {cover}

    def of_the_base(**question):
        parts = model.explain(past, **question).contributions
        return next(part.value for part in parts if part.action in COVER_FOR)

    assert of_the_base(answer=other) < -0.2
    assert abs(of_the_base(question="goal")) < 0.05


@pytest.mark.parametrize(
    ("question", "ask"),
    [
        ({}, lambda forecast: forecast.next_action().action),
        ({"question": "goal"}, lambda forecast: forecast.goal()),
        ({"question": "final_action"}, lambda forecast: forecast.final_action()),
        ({"question": "at", "seconds": 9}, lambda forecast: forecast.at(9)),
        ({"question": "starting_at", "seconds": 9}, lambda forecast: forecast.starting_at(9)),
        ({"question": "occurs"}, lambda forecast: forecast.occurs()),
        ({"question": "occurs", "seconds": 30}, lambda forecast: forecast.occurs(30)),
    ],
)
def test_contributions_lead_from_the_empty_past_to_the_forecast(model, question, ask):
    past = simulate(1, seed=2)["unit-001"].until(40)
    found = model.explain(past, **question)
    assert (found.answer, found.probability) == ask(model.forecast(past)).top(1)[0]
    empty = ask(model.forecast(Past(0)))[found.answer]
    assert found.baseline == pytest.approx(empty, abs=1e-12)
    assert empty + sum(part.value for part in found.contributions) == pytest.approx(
        found.probability
    )


@given(st.lists(st.sampled_from(list(WEIGHTS)), max_size=12))
def test_an_additive_model_gets_its_weights_back_and_is_shown_no_gap(actions):
    adder, past = Adder().fit(simulate(8)), past_of(actions)
    found = explain(adder, past, answer="pack fan", ends_at=past.now + 7)
    assert (found.question, found.baseline) == (("at", 2.0), pytest.approx(0.5))
    in_order = sorted(found.contributions, key=lambda part: part.start)
    assert [part.action for part in in_order] == actions
    assert [part.value for part in in_order] == pytest.approx([WEIGHTS[a] for a in actions])
    for shown, ends_at in adder.shown:
        expected = past_of(actions[len(actions) - len(shown.segments) :])
        assert (shown.now, shown.segments) == (expected.now, expected.segments)
        assert ends_at == shown.now + 7


def test_a_long_past_takes_a_bounded_number_of_forecasts():
    adder = Adder().fit(simulate(8))
    found = explain(adder, past_of(["clean base"] + ["test unit"] * 4999), depth=10)
    assert len(adder.shown) == 12
    assert found.contributions[0][:2] == (pytest.approx(0.02), "4,990 earlier actions")


@pytest.mark.slow
def test_windows_of_streams_add_up_and_noise_counts_for_less(sensor_model):
    data = with_noise(simulate(2, seed=1, features=True))
    past = data["unit-001"].replace(segments=None).until(30)
    found = sensor_model.explain(past)
    nothing = Past(30, None, {name: stream[:0] for name, stream in past.streams.items()})
    assert found.baseline == pytest.approx(
        sensor_model.forecast(nothing).next_action().action[found.answer]
    )
    windows = sorted((p.start, p.end) for p in found.contributions if p.stream == "noise")
    assert windows == [(0, 14), (14, 22), (22, 26), (26, 28), (28, 29), (29, 30)]
    summed = influence(sensor_model, data, features=True, sample=4, depth=3)
    assert summed.labels == ("up to 1 s ago", "up to 2 s ago", "up to 4 s ago", "earlier")
    assert summed.streams["sensors"] > 3 * summed.streams["noise"]


def test_influence_shows_how_far_back_a_model_looks(model):
    data = simulate(6, seed=1)
    deep = influence(model, data, sample=30)
    shallow = influence(nextact.fit(simulate(60), "prior"), data, sample=30)
    assert sum(deep.sizes[3:]) > 0.05
    assert sum(shallow.sizes) == 0
    assert "latest action" in str(deep)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"answer": "fit shad"}, "Did you mean 'fit shade'"),
        ({"question": "goal", "answer": "lump"}, "Unknown goal"),
        ({"question": "why"}, "Unknown question"),
        ({"question": "at"}, "Give seconds"),
        ({"question": "goal", "seconds": 3}, "Drop seconds"),
        ({"depth": 0}, "depth is 0"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(model, question, message):
    with pytest.raises(InputError, match=message):
        model.explain(past_of(["clean base"]), **question)


def test_predict_prints_the_reasons(model, cli, tmp_path):
    model.save(tmp_path / "model")
    history = "take metal base 0-5, fit socket 5-17, wire switch 17-42, fit shade 42-"
    command = "predict", tmp_path / "model", "--history", history, "--at", 48, "--explain"
    assert "Why screw on cover comes next" in cli(*command).out
    reasons = json.loads(cli(*command, "--json").out)["reasons"]
    assert reasons["contributions"][0]["action"] == "take metal base"


def test_a_past_with_labels_and_features_is_explained_by_what_the_model_reads(sensor_model):
    class ReadsRows(Adder):
        inputs = ("labels", "features")

        def forecast(self, past, *, goal=None, ends_at=None):
            probability = len(past.streams["sensors"]) / 100
            return ScoredForecast(self.schema, past.now, at={2.0: {"pack fan": probability}})

    data = with_noise(simulate(8, features=True))
    past = data["unit-001"].until(20)
    assert all(part.action for part in sensor_model.explain(past).contributions)
    for part in ReadsRows().fit(data).explain(past).contributions:
        rows = 2 * (part.end - part.start) if part.stream == "sensors" else 0
        assert part.value == pytest.approx(rows / 100)
