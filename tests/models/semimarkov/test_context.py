"""Each kind of context is learned where it matters, and left out where it does not."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError, Past
from nextact.testing.consistency import require_consistent
from nextact.timeline import ContextSeries

pytestmark = pytest.mark.slow
MONDAY = datetime(2024, 3, 4)
HOUR = 3600


def unix(date):
    return date.replace(tzinfo=UTC).timestamp()


def in_turn(actions, lengths):
    ends = np.cumsum(lengths).tolist()
    return list(zip(actions, [0, *ends], ends, strict=False))


def next_of(model, segments, now, **known):
    return model.forecast(Past(now, segments, **known)).next_action()


@pytest.fixture(scope="module")
def orders():
    """The kind decides the way and the size the time; the colour says nothing."""
    random, episodes = np.random.default_rng(0), []
    for n in range(160):
        kind, size = str(random.choice(["export", "home"])), random.uniform(1, 10)
        steps = ["take", "pack", "declare" if kind == "export" else "label", "ship"]
        lengths = np.array([5, 10 * size, 5, 5]) * random.lognormal(0, 0.1, 4)
        context = {"kind": kind, "size": size, "colour": str(random.choice(list("rgb")))}
        episodes.append(Episode(f"o{n}", in_turn(steps, lengths), context=context))
    return nextact.fit(Dataset(episodes))


def test_a_category_decides_a_later_step(orders):
    for kind, step in ("export", "declare"), ("home", "label"):
        forecast = orders.forecast(Past(1, [("take", 0, None)], context={"kind": kind}))
        assert forecast.occurs()[step] > 0.9


def test_a_number_decides_a_duration(orders):
    for size in 2, 8:
        known = {"context": {"kind": "home", "size": size, "colour": "r"}}
        low, high = next_of(orders, [("take", 0, None)], 1, **known).duration.interval(0.8)
        assert low < 10 * size < high < 1.7 * low


@pytest.mark.parametrize("context", [{}, {"kind": "never seen"}])
def test_without_its_value_a_forecast_is_as_unsure_as_it_should_be(orders, context):
    forecast = orders.forecast(Past(1, [("take", 0, None)], context=context))
    assert forecast.occurs()["declare"] == pytest.approx(0.5, abs=0.12)
    low, high = forecast.next_action().duration.interval(0.8)
    assert low < 30 < 80 < high


def test_text_in_a_column_of_numbers_is_refused(orders):
    with pytest.raises(InputError, match="'size' held numbers"):
        orders.forecast(Past(1, [], context={"size": "large"}))


def test_context_survives_saving(orders, tmp_path):
    orders.save(tmp_path / "model")
    past = Past(1, [("take", 0, None)], context={"kind": "export", "size": 3})
    loaded = nextact.load(tmp_path / "model")
    assert loaded.forecast(past).full_summary() == orders.forecast(past).full_summary()


def test_context_that_says_nothing_is_left_out():
    random = np.random.default_rng(0)
    data = nextact.datasets.simulate(60)
    noisy = data.with_episodes(
        e.replace(
            origin=unix(MONDAY) + random.uniform(0, 30 * 24 * HOUR),
            subject=str(random.integers(5)),
            context={"x": random.normal(), "team": str(random.integers(4))},
        )
        for e in data.values()
    )
    assert nextact.fit(noisy).context_used == ()


def test_a_column_that_changes_tells_the_very_next_step():
    random, episodes = np.random.default_rng(0), []
    for n in range(30):
        far = random.uniform(0, 1, 30)
        steps = ["pass", *np.where(far[:-1] > 0.7, "shot", "pass").tolist()]
        context = {"x": ContextSeries(np.arange(30), far.tolist())}
        episodes.append(Episode(f"h{n}", in_turn(steps, np.ones(30)), context=context))
    model = nextact.fit(Dataset(episodes))
    history = [("pass", 0, 1), ("pass", 1, None)]
    near, far = (model.forecast(Past(1, history, context={"x": x})) for x in (0.2, 0.9))
    assert near.next_action().action["shot"] < 0.1 < 0.85 < far.next_action().action["shot"]
    assert far.at(1.5)["shot"] > 0.75
    assert far.at(4.5)["shot"] == pytest.approx(0.3, abs=0.12)


def test_each_subject_has_their_habits_and_a_new_one_has_everyones():
    habits = {"A": "tea", "B": "coffee", "C": "tea", "D": "coffee"}
    data = Dataset(
        Episode(f"{who}{n}", in_turn(["wake", drink, "leave"], [1, 2, 1]), subject=who, group=who)
        for who, drink in habits.items()
        for n in range(15)
    )
    model = nextact.fit(data)
    tea = {s: next_of(model, [("wake", 0, None)], 0, subject=s).action["tea"] for s in "ABZ"}
    assert tea["B"] < 0.15 < 0.35 < tea["Z"] < 0.65 < 0.85 < tea["A"]


def test_an_answer_follows_the_other_subjects_question():
    random, episodes = np.random.default_rng(0), []
    for n in range(40):
        asked = random.choice(["where", "when"], 20).tolist()
        starts = np.cumsum(random.uniform(5, 15, 20)).tolist()
        lines = {
            "A": [(q, s, s + 1) for q, s in zip(asked, starts, strict=True)],
            "B": [(f"say {q}", s + 2, s + 3) for q, s in zip(asked, starts, strict=True)],
        }
        episodes += [Episode(f"{n}{s}", v, subject=s, recording=str(n)) for s, v in lines.items()]
    model = nextact.fit(Dataset(episodes))
    assert "others" in model.context_used
    own = [("say when", 8, 9)]
    for question in "where", "when":
        other = Past(14, [("when", 6, 7), (question, 12.5, 13.5)])
        answer = next_of(model, own, 14, subject="B", others={"A": other})
        assert answer.action[f"say {question}"] > 0.85
        assert answer.starts_in.median < 1.5
    assert next_of(model, own, 14, subject="B").starts_in.median > 2.5


def test_how_long_a_finished_step_took_tells_what_follows():
    random = np.random.default_rng(0)
    data = Dataset(
        Episode(f"u{n}", in_turn(["fit", "move", "redo" if slow > 10 else "ship"], [slow, 3, 3]))
        for n, slow in enumerate(random.uniform(2, 18, 150))
    )
    model = nextact.fit(data)
    quick, slow = (next_of(model, [("fit", 0, s), ("move", s, None)], s).action for s in (4, 16))
    assert quick["redo"] < 0.15 < 0.85 < slow["redo"]


@pytest.fixture(scope="module")
def home():
    """Four weeks of sleep from about 23:00 to 07:00, and days in no order."""
    random, segments, now = np.random.default_rng(0), [], 0.0
    for day in range(28):
        wake, bed = (24 * day + np.array([7, 23]) + random.normal(0, 0.4, 2)) * HOUR
        segments.append(("sleep", now, now := wake))
        while now < bed:
            action = str(random.choice(["work", "eat", "rest"], p=[0.5, 0.2, 0.3]))
            segments.append((action, now, now := min(now + random.lognormal(8, 0.7), bed)))
    return nextact.fit(Dataset([Episode("home", segments, origin=unix(MONDAY), complete=False)]))


@pytest.mark.parametrize(("hour", "ahead", "asleep"), [(19, 8, 1), (10, 8, 0), (12, 40, 1)])
def test_night_falls_inside_a_future(home, hour, ahead, asleep):
    past = Past(600, [("work", 0, None)], clock=MONDAY + timedelta(days=30, hours=hour))
    assert home.forecast(past).at(ahead * HOUR)["sleep"] == pytest.approx(asleep, abs=0.2)


def test_the_other_answers_agree_with_the_routine(home):
    past = Past(600, [("work", 0, None)], clock=MONDAY + timedelta(hours=19))
    require_consistent(home.forecast(past), [HOUR, 4.2 * HOUR, 8 * HOUR])


def test_a_model_of_dates_forecasts_without_one(home):
    assert 0.1 < home.forecast(Past(600, [("work", 0, None)])).at(30 * HOUR)["sleep"] < 0.7


@pytest.mark.parametrize(("cases", "spread"), [(400, 0.3), (90, 1.0)])
def test_work_waits_for_the_next_working_day(cases, spread):
    random, episodes = np.random.default_rng(0), []
    minutes = np.arange(70 * 24 * 60)
    working = minutes[
        (minutes // 1440 % 7 < 5) & (minutes % 1440 // 60 >= 9) & (minutes % 1440 // 60 < 17)
    ]
    for n in range(cases):
        first = random.integers(len(working) - 3000)
        start, end = (
            60.0 * working[[first, first + min(int(random.lognormal(5.2, spread)) + 1, 2999)]]
        )
        steps = [("submit", 0, 0), ("approve", end - start, end - start)]
        episodes.append(Episode(f"c{n}", steps, origin=unix(MONDAY) + start))
    model = nextact.fit(Dataset(episodes))
    for day, hour, hours in (1, 9.5, 3), (1, 16, 19), (4, 16, 67):
        clock = MONDAY + timedelta(days=day, hours=hour)
        wait = next_of(model, [("submit", 0, 0)], 0, clock=clock).starts_in
        assert wait.median / HOUR == pytest.approx(hours, abs=4 * spread)
    # From Friday at 18:00 to Monday at 08:00.
    assert wait.within(64 * HOUR) - wait.within(2 * HOUR) < 0.1


def test_context_tells_the_goal_before_the_steps_do():
    data = Dataset(
        Episode(f"{meal}{n}", in_turn(["wash", meal], [1, 1]), goal=meal, context={"room": room})
        for meal, room in (("soup", "kitchen"), ("tea", "office"))
        for n in range(30)
    )
    forecast = nextact.fit(data).forecast(
        Past(0.5, [("wash", 0, None)], context={"room": "office"})
    )
    assert min(forecast.goal()["tea"], forecast.next_action().action["tea"]) > 0.85
