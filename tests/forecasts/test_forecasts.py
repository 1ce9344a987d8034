import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import (
    Dataset,
    Episode,
    Futures,
    InputError,
    SampledForecast,
    ScoredForecast,
    Segment,
    UnanswerableError,
)
from nextact.forecasts import Time

NAMES = ("cut bread", "cut onion", "wash onion")
SCHEMA = Dataset(
    [
        Episode(
            "e", [Segment(NAMES[0], 0, 90), Segment(NAMES[1], 90, 95), Segment(NAMES[2], 95, 96)]
        )
    ],
    parts={"verb": {name: name.split()[0] for name in NAMES}},
).schema


def sampled(futures, weights, over):
    cells = np.full((len(futures), max(map(len, futures)) + 1, 3), math.inf)
    cells[..., 0] = -1
    for row, future in zip(cells, futures, strict=True):
        row[: len(future)] = np.reshape(sorted(future, key=lambda cell: cell[1]), (-1, 3))
    weights = np.array(weights) / sum(weights)
    arrays = cells[..., 0].astype(int), cells[..., 1], cells[..., 2], weights, np.array(over, float)
    return SampledForecast(SCHEMA, 100.0, Futures(*arrays))


@pytest.fixture
def forecast():
    """Bread is being cut. Then onions are cut (60%) or washed (30%), or nothing is (10%)."""
    futures = [[(0, -5, 2), (1, 2, 6)], [(0, -5, 3), (2, 4, 5), (1, 8, 9)], [(0, -5, 1)]]
    return sampled(futures, [6, 3, 1], over=[6, 9, 1])


def test_next_action_is_given_that_there_is_one(forecast):
    action, starts_in, duration = forecast.next_action()
    assert dict(action) == pytest.approx({NAMES[0]: 0, NAMES[1]: 2 / 3, NAMES[2]: 1 / 3})
    assert action.over == starts_in.never == pytest.approx(0.1)
    assert (starts_in.median, starts_in.interval(0.8), duration.median) == (2, (2, 4), 4)


def test_at_reports_idling_and_the_end_apart_from_labels(forecast):
    answer = forecast.at(3.5)
    assert dict(answer) == pytest.approx({NAMES[0]: 0, NAMES[1]: 0.6, NAMES[2]: 0})
    assert (answer.idle, answer.over) == pytest.approx((0.3, 0.1))
    assert [a[NAMES[0]] for a in forecast.every(1, steps=3)] == pytest.approx([0.9, 0.3, 0])


def test_long_range_views(forecast):
    assert forecast.time_until(NAMES[2]).never == pytest.approx(0.7)
    assert forecast.final_action().top(1) == [(NAMES[1], pytest.approx(0.9))]
    assert forecast.remaining().median == 6
    assert forecast.occurs(5).array == pytest.approx([0, 0.6, 0.3])
    assert forecast.starting_at(4).top(1)[0][0] == NAMES[2]
    assert forecast.sequences(3, k=5) == [[NAMES[1]], [NAMES[2], NAMES[1]], []]


def test_segments_are_on_the_episodes_clock(forecast):
    first, second = forecast.segments(10)
    assert (first.action, first.start, second.action) == (NAMES[0], 100, NAMES[1])
    assert (first.end, second.start, second.end) == pytest.approx((102, 102, 106), abs=0.15)


def test_balanced_segments_favour_a_rare_action():
    forecast = sampled([[(0, -1, 9)], [(2, -1, 9)]], [7, 3], over=[9, 9])
    assert [s.action for s in forecast.segments(5)] == [NAMES[0]]
    assert [s.action for s in forecast.segments(5, balanced=True)] == [NAMES[2]]


def test_overlapping_actions_each_have_their_own_chance():
    forecast = sampled([[(0, -1, 9), (1, -1, 9)]], [1], over=[9])
    assert forecast.at(1).array.tolist() == [1, 1, 0]
    assert dict(forecast.at(1).by("verb")) == {"cut": 1, "wash": 0}
    assert {s.action for s in forecast.segments(5)} == set(NAMES[:2])


cell = st.builds(
    lambda a, s, n: (a, s, s + n), st.integers(0, 2), st.integers(-2, 6), st.integers(0, 4)
)


@given(st.lists(st.lists(cell, max_size=5), min_size=1, max_size=4))
def test_at_equals_counting_each_future(futures):
    weights = np.arange(1, len(futures) + 1)
    forecast = sampled(futures, weights, over=[99] * len(futures))
    offsets = [3, 0, 1.5, 7, 3]
    for offset, answer in zip(offsets, forecast.at_each(offsets), strict=True):
        active = [{a for a, start, end in future if start <= offset < end} for future in futures]
        expected = [np.average([a in now for now in active], weights=weights) for a in range(3)]
        assert answer.array == pytest.approx(expected)
        assert answer.idle == pytest.approx(np.average([not a for a in active], weights=weights))


def test_a_time_that_never_comes():
    time = Time([math.inf])
    assert (time.never, time.median, time.within(1e9)) == (1, math.inf, 0)


def test_answers_are_read_only(forecast):
    with pytest.raises(TypeError):
        forecast.at(1)[NAMES[0]] = 1
    with pytest.raises(ValueError, match="read-only"):
        forecast.at(1).array[0] = 1


@pytest.mark.parametrize(
    "question",
    [
        lambda f: f.at(-1),
        lambda f: f.at(math.nan),
        lambda f: f.at(1e12),
        lambda f: f.segments(math.inf),
        lambda f: f.sequences(0),
        lambda f: f.sequences(10**6),
        lambda f: f.every(1, steps=2.5),
        lambda f: f.time_until("fry onion"),
        lambda f: f.remaining().interval(80),
    ],
)
def test_senseless_questions_are_refused(forecast, question):
    with pytest.raises(InputError):
        question(forecast)


def test_a_scored_forecast_says_what_it_can_answer():
    forecast = ScoredForecast(
        SCHEMA, 0, next_action={NAMES[1]: 3, NAMES[2]: 1}, at={1.0: [0.5, 0, 0]}
    )
    assert forecast.next_action().action[NAMES[1]] == 0.75
    assert forecast.at(1).idle == 0.5
    for question in (lambda: forecast.at(2), forecast.goal, lambda: forecast.segments(5)):
        with pytest.raises(UnanswerableError, match=r"answers next_action\(\); at\(\) for 1 s"):
            question()


def test_a_scored_timeline_does_not_reach_past_its_end():
    forecast = ScoredForecast(SCHEMA, 10, timeline=([0, 2, 5], np.eye(3)[:2]))
    assert forecast.segments(4) == [(NAMES[0], 10, 12), (NAMES[1], 12, 14)]
    assert forecast.at(2)[NAMES[1]] == 1
    with pytest.raises(UnanswerableError, match="up to 5 s"):
        forecast.segments(6)


def test_logits_are_refused():
    with pytest.raises(InputError, match="softmax"):
        ScoredForecast(SCHEMA, 0, next_action=[-1.0, 2.0, 0.5]).next_action()


def test_an_answer_pickles_with_its_parts_and_without_its_forecast():
    data = nextact.datasets.simulate(5)
    verbs = {"verb": {action: action.split()[0] for action in data.vocabulary}}
    forecast = nextact.fit(nextact.Dataset(data, parts=verbs), "markov").forecast(nextact.Past(0))
    for answer in (forecast.at(20), forecast.occurs()):
        pickled = pickle.dumps(answer)
        assert len(pickled) < 5000
        assert dict(pickle.loads(pickled).by("verb")) == dict(answer.by("verb"))


@given(st.integers(1, 12), st.integers(0, 1000))
def test_the_first_marked_cell_is_found_in_futures_of_any_width(width, seed):
    random, shape = np.random.default_rng(seed), (20, width)
    cells, values = random.random(shape) < 0.3, random.integers(9, size=shape)
    futures = Futures(values, np.ones(shape), np.ones(shape), np.full(20, 0.05), np.ones(20))
    wanted = [[*row[marked], -1][0] for row, marked in zip(values, cells, strict=True)]
    assert futures.first(cells, values, -1).tolist() == wanted
