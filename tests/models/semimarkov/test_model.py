import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nextact
from nextact import Dataset, Episode, Past, Segment
from nextact.datasets import simulate, simulator


@pytest.fixture(scope="module")
def model():
    return nextact.fit(simulate(400))


def after(*actions, elapsed=0.5):
    """A past in which each step took its median time, and the last has just begun."""
    starts = np.cumsum([0, *(simulator.MEDIAN_SECONDS[a] for a in actions[:-1])]).tolist()
    return Past(starts[-1] + elapsed, map(Segment, actions, starts, [*starts[1:], None]))


LAMP = ("take metal base", "fit socket", "wire switch", "fit shade")


def log(*episodes, **details):
    return Dataset(Episode(f"e{n}", segments, **details) for n, segments in enumerate(episodes))


@pytest.mark.slow
def test_recovers_the_simulators_probabilities(model):
    def probabilities(*actions):
        return model.forecast(after(*actions)).next_action().action

    assert probabilities(LAMP[0])["clean base"] == pytest.approx(
        simulator.OPTIONAL["clean base"], abs=0.06
    )
    fetches = [
        probabilities(base, *steps)["fetch screws"]
        for base in simulator.BASES
        for steps in simulator.PRODUCT_STEPS.values()
    ]
    assert np.mean(fetches) == pytest.approx(simulator.OPTIONAL["fetch screws"], abs=0.06)
    tested = probabilities(*LAMP, "screw on cover", "test unit")
    assert tested["fix wiring"] == pytest.approx(simulator.REWORK_PROBABILITY, abs=0.06)
    goal = model.forecast(after(LAMP[0])).goal()
    assert dict(goal) == pytest.approx(simulator.PRODUCTS, abs=0.07)


@pytest.mark.parametrize(("base", "cover"), simulator.COVER_FOR.items())
def test_an_early_step_decides_a_late_one(model, base, cover):
    assert model.forecast(after(base, *LAMP[1:], "fetch screws")).next_action().action[cover] > 0.95


def test_recovers_the_simulators_durations(model):
    duration = model.forecast(after(*LAMP[:2])).next_action().duration
    low, high = duration.interval(0.8)
    assert duration.median == pytest.approx(simulator.MEDIAN_SECONDS["wire switch"], rel=0.06)
    assert math.log(high / low) / (2 * 1.2816) == pytest.approx(0.23, abs=0.04)


@pytest.mark.slow
def test_start_intervals_cover_four_in_five(model):
    random, covered = np.random.default_rng(0), []
    for episode in simulate(150, seed=1).values():
        starts = episode.segments.starts
        for now in random.uniform(0, starts[-1], 4):
            low, high = model.forecast(episode.until(now)).next_action().starts_in.interval(0.8)
            covered.append(low <= starts[starts > now][0] - now <= high)
    assert np.mean(covered) == pytest.approx(0.8, abs=0.05)


def test_answers_change_as_the_running_action_ages(model):
    waits = [model.forecast(after(*LAMP[:3], elapsed=e)).next_action().starts_in for e in (1, 20)]
    assert waits[0].median - waits[1].median > 15


@pytest.mark.slow
def test_a_long_run_tells_what_follows():
    random = np.random.default_rng(0)
    runs = [
        (seconds * random.lognormal(0, 0.1), then)
        for seconds, then in [(5, "pass"), (20, "fail")] * 30
    ]
    model = nextact.fit(
        log(*([Segment("test", 0, s), Segment(then, s, s + 1)] for s, then in runs))
    )
    early, late = (
        model.forecast(Past(t, [Segment("test", 0)])).next_action().action for t in (1, 12)
    )
    assert early["fail"] == pytest.approx(0.5, abs=0.05)
    assert late["fail"] > 0.9


def test_a_slow_start_means_a_later_end(model):
    usual = after(*LAMP)
    slow = Past(1.5 * usual.now, [Segment(a, 1.5 * s, e and 1.5 * e) for a, s, e in usual.segments])
    assert model.forecast(slow).remaining().median > 1.15 * model.forecast(usual).remaining().median


def test_a_known_goal_or_end_sharpens_the_forecast(model):
    assert model.forecast(after(LAMP[0]), goal="fan").final_action()["pack fan"] > 0.95
    past = after(*LAMP, "screw on cover", "test unit")
    soon, late = (model.forecast(past, ends_at=past.now + left) for left in (20, 55))
    assert soon.occurs()["fix wiring"] < 0.15 < 0.6 < late.occurs()["fix wiring"]
    assert late.remaining().median == pytest.approx(55)


def test_the_episode_is_over_after_its_last_step(model):
    episode = simulate(1, seed=2)["unit-001"]
    forecast = model.forecast(episode.until(episode.duration + 60))
    assert forecast.next_action().action.over > 0.95
    assert forecast.segments(30) == []


def test_a_pause_never_seen_in_training_leaves_the_order_alone():
    steps = [Segment(action, n, n + 1) for n, action in enumerate("abc")]
    answer = nextact.fit(log(*[steps] * 20)).forecast(Past(5, steps[:1])).next_action().action
    assert answer["b"] > 0.9
    assert answer.over < 0.05


@pytest.mark.slow
def test_milliseconds_change_no_ranking():
    data = simulate(20)
    scaled = data.with_episodes(
        e.replace(
            segments=[Segment(a, s * 1000, t * 1000) for a, s, t in e.segments],
            duration=e.duration * 1000,
        )
        for e in data.values()
    )
    models = nextact.fit(data), nextact.fit(scaled)
    for now in (3, 31, 77):
        plain, milli = (
            model.forecast(source["unit-002"].until(now * unit))
            for model, source, unit in zip(models, (data, scaled), (1, 1000), strict=True)
        )
        assert milli.next_action().action.array == pytest.approx(plain.next_action().action.array)
        assert milli.at(9000).array == pytest.approx(plain.at(9).array)
        assert milli.remaining().median == pytest.approx(1000 * plain.remaining().median)


def test_a_last_action_still_running_is_censored_not_short():
    random = np.random.default_rng(0)
    lengths, stops = 10 * random.lognormal(0, 0.4, 300), random.uniform(1, 20, 300)
    data = Dataset(
        Episode(
            f"e{n}",
            [Segment("a", 0, 1), Segment("b", 1, 1 + d if d < stop else None)],
            duration=1 + min(d, stop),
        )
        for n, (d, stop) in enumerate(zip(lengths, stops, strict=True))
    )
    duration = nextact.fit(data).forecast(Past(0.5, [Segment("a", 0)])).next_action().duration
    assert np.median(lengths[lengths < stops]) < 9.2
    assert duration.median == pytest.approx(10, rel=0.06)


@pytest.mark.slow
def test_overlapping_actions_are_forecast_to_overlap():
    steps = [Segment("hold", 0, 20), Segment("stir", 5, 10), Segment("pour", 22, 25)]
    forecast = nextact.fit(log(*[steps] * 30)).forecast(Past(1, [Segment("hold", 0)]))
    assert min(forecast.at(6.5)["hold"], forecast.at(6.5)["stir"]) > 0.9


def test_an_unseen_action_warns_once(model):
    past = Past(9, [Segment("take metal base", 0, 5), Segment("sneeze", 5)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        answers = [
            model.forecast(p).next_action().action
            for p in (past, past.replace(now=10), after(*LAMP), past)
        ]
    assert ["sneeze" in str(warning.message) for warning in caught] == [True]
    assert sum(answers[0].values()) == pytest.approx(1)
    assert answers[0].top(1)[0][0] in ("fit socket", "clean base")


def test_plans_hold_both_ends(model):
    plans = model.plan("take metal base", "fit blades", steps=4)
    assert plans[0].actions == ("take metal base", "fit motor", "wire switch", "fit blades")
    assert 0.9 < sum(plan.probability for plan in plans) <= 1
    either = model.plan("take metal base", "wire switch", steps=3, goal="fan")
    assert either[0].actions[1] == "fit motor"
    (never_seen, *_) = model.plan("pack fan", "take metal base", steps=6)
    assert (never_seen.actions[0], never_seen.actions[-1]) == ("pack fan", "take metal base")


@pytest.mark.slow
def test_a_huge_horizon_never_loops():
    beeps = [Segment("beep", n, n) for n in range(50)]
    forecast = nextact.fit(log(beeps, complete=False), samples=16).forecast(Past(3, beeps))
    with pytest.raises(nextact.UnanswerableError, match="shorter horizon"):
        forecast.at(1e8)
    with pytest.raises(nextact.UnanswerableError, match="cannot say how an episode ends"):
        forecast.remaining()
    assert forecast.time_until("beep").median == pytest.approx(1, abs=0.2)


untidy = st.lists(
    st.builds(
        lambda action, start, length: Segment(
            action, start, None if length is None else start + length
        ),
        st.sampled_from("abc"),
        st.sampled_from([0, 0, 1, 2, 2.5, 1000]),
        st.sampled_from([0, 0.001, 1, 1, 500, None]),
    ),
    max_size=4,
)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::nextact.NextactWarning")
@settings(max_examples=40)
@given(
    st.lists(untidy, min_size=1, max_size=3).filter(any),
    untidy,
    st.sampled_from([0, 1, 3, 1e6]),
    st.sampled_from([None, 0, 7]),
)
def test_any_log_gives_a_valid_forecast(episodes, history, now, left):
    model = nextact.fit(log(*episodes), "markov", samples=16)
    forecast = model.forecast(Past(now, history), ends_at=None if left is None else now + left)
    for answer in (forecast.next_action().action, forecast.starting_at(1)):
        assert answer.array.sum() == pytest.approx(1)
    assert 0 <= forecast.at(1).array.min() <= forecast.at(1).array.max() <= 1
    assert all(s["start"] >= now for s in forecast.full_summary()["segments"] or ())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "segments", [[Segment("a", 0, 0)], [Segment("a", 0)], [Segment("a", 2, 3), Segment("b", 2, 3)]]
)
def test_the_smallest_logs_fit(segments):
    forecast = nextact.fit(log(segments), samples=16).forecast(Past(0))
    assert sum(forecast.next_action().action.values()) == pytest.approx(1)


@pytest.mark.slow
def test_what_is_still_to_come_in_a_long_episode():
    random = np.random.default_rng(0)
    dishes = [["peel", "boil", "wait"], ["whisk", "bake", "wait"]] * 15
    data = log(
        *(
            [Segment(str(a), n, n + 1) for n, a in enumerate(random.choice(dish, 60))]
            for dish in dishes
        )
    )
    verbs = {"verb": {"boil": "heat", "bake": "heat"}}
    unused = [f"spare {n}" for n in range(100)]
    model = nextact.fit(Dataset(data.values(), actions=unused, parts=verbs))
    answer = model.forecast(
        Past(3, [Segment("peel", 0, 1), Segment("wait", 1, 2), Segment("peel", 2)])
    ).occurs()
    assert model.occurrence is not None
    assert answer["boil"] > 0.5 > answer["bake"]
    assert answer.by("verb")["heat"] > 0.8


def in_turn(actions):
    return [Segment(action, 10 * n, 10 * n + 10) for n, action in enumerate(actions)]


@pytest.mark.slow
def test_episodes_without_a_goal_count_too():
    named = log(*[in_turn(["wash", "cut", "fry"])] * 5, goal="meal")
    others = [Episode(f"o{n}", in_turn(["wash", "grind", "brew"])) for n in range(25)]
    forecast = nextact.fit(Dataset([*named.values(), *others])).forecast(
        Past(1, [Segment("wash", 0)])
    )
    assert forecast.next_action().action["grind"] == pytest.approx(25 / 30, abs=0.07)
    assert forecast.occurs()["brew"] == pytest.approx(25 / 30, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [[in_turn("wcfs")] * 30, [in_turn("wcfs" * 30)]])
def test_a_history_that_lacks_a_step_still_says_what_follows(episodes):
    model = nextact.fit(log(*episodes))
    for history in ("cf", "wf", "f"):
        past = Past(10 * len(history) - 5, in_turn(history))
        assert model.forecast(past).next_action().action["s"] > 0.8


@pytest.mark.slow
def test_the_moment_of_an_end_is_no_sign_of_a_pause():
    paused = [Segment("wash", 0, 10), Segment("dry", 15, 20)]
    model = nextact.fit(log(*[in_turn(["wash", "cut"])] * 32, *[paused] * 8))
    at_end, later = (model.forecast(Past(t, paused[:1])).next_action().action for t in (10, 12))
    assert at_end["cut"] == pytest.approx(0.8, abs=0.07)
    assert later["dry"] > 0.9


def test_a_forecast_outlives_a_refit():
    model = nextact.fit(log(*[in_turn("abc")] * 5), "markov")
    forecast = model.forecast(Past(5, in_turn("a")))
    model.fit(log(in_turn("x")))
    assert forecast.next_action().action.top(1)[0][0] == "b"
