"""Alerts in a session, from real models."""

import json

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError
from nextact.cli.alerts import parse_alerts
from nextact.live import Alert, Session, follow_events


def day(number):
    """Walking ends in a fall or a slip a fifth of the time, and otherwise in sitting."""
    random = np.random.default_rng(number)
    ending = "fall" if number % 10 == 0 else "slip" if number % 10 == 5 else "sit"
    end = 10 + random.uniform(-0.5, 0.5)
    return Episode(f"day-{number}", [("walk", 0, end), (ending, end, 14), ("rest", 14, 600)])


@pytest.fixture(scope="module")
def days():
    return Dataset(map(day, range(60)))


@pytest.fixture(scope="module")
def markov(days):
    return nextact.fit(days, "markov")


@pytest.fixture(scope="module")
def sensing():
    return nextact.fit(nextact.datasets.simulate(12, features=True), samples=32)


@pytest.fixture(scope="module")
def unit():
    return nextact.datasets.simulate(1, seed=1, features=True)["unit-001"]


def fired(ticks):
    records = ((tick["time"], alert) for tick in ticks for alert in tick["alerts"])
    return [(time, each["action"], each["reason"]) for time, each in records if each["fired"]]


def follow(model, alerts, *events, every=None, **settings):
    session = Session(model, alerts=alerts, **settings)
    return list(follow_events(session, map(json.dumps, events), every=every))


def watch(session, rows, problems=lambda time: ()):
    for time, row in zip(rows.times.tolist(), rows.values, strict=True):
        session.source_problems = problems(time)
        session.see(row, time)
        yield session.tick(time)


@pytest.mark.parametrize("ending", [{}, {"end": 10}, {"end": 12}])
def test_an_action_that_was_not_foreseen_fires_when_it_is_reported(markov, ending):
    events = {"action": "walk", "start": 0}, {"action": "slip", "start": 10} | ending, {"time": 13}
    ticks = follow(markov, [Alert("fall or slip", 5, 0.9)], *events)
    assert fired(ticks) == [(ending.get("end", 10), "slip", "recognised")]


def test_several_actions_have_the_probability_that_any_starts(markov):
    alerts = [Alert(names, 30) for names in ("fall", "slip", ["fall", "slip"], ["sit", "rest"])]
    (tick,) = follow(markov, alerts, {"action": "walk", "start": 0})
    fall, slip, either, in_turn = (alert["probability"] for alert in tick["alerts"])
    assert 0.1 < either == pytest.approx(fall + slip, abs=0.02)
    assert 0.9 < in_turn <= 1


def test_a_state_lasts_across_its_actions_and_stale_input_does_not_spend_it(markov):
    events = [{"action": "fall", "start": 10}, {"action": "rest", "start": 14}]
    alerts, again = [Alert(["fall", "rest"], lasting=30)], {"action": "rest", "time": 60}
    assert fired(follow(markov, alerts, *events, again, every=1)) == [(40, "rest", "lasted")]
    ticks = follow(markov, alerts, *events, again, every=1, stale_after=20)
    assert fired(ticks) == [(35, "stale input", "problem"), (60, "rest", "lasted")]


@pytest.mark.slow
def test_the_default_threshold_from_labels_is_held_out_and_survives_saving(days, markov, tmp_path):
    nextact.fit(days, samples=128).save(tmp_path / "days.nextact")
    model, walk = nextact.load(tmp_path / "days.nextact"), {"action": "walk", "start": 0}
    # A warning is right one time in five, which pays only if it comes in time and within budget.
    alerts = [Alert("fall or slip or sit", 5, budget=0), Alert("fall", 5, budget=0)]
    ticks = follow(model, alerts, walk, {"action": "fall", "start": 10}, every=0.5)
    (warned, *_), recognised = fired(ticks)
    assert (5 <= warned < 10, recognised) == (True, (10, "fall", "recognised"))
    assert ticks[0]["alerts"][0]["threshold"] > 0.5
    assert "held-out training data" in Session(model, alerts=alerts).describe_alerts()[0]
    assert Session(markov, alerts=alerts).describe_alerts()[1] == (
        "fall, 5 s ahead: threshold 0.5 (not tuned, since this model keeps no held-out data)."
    )


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["black picture", "frozen picture"])
def test_a_blind_camera_is_an_alert_and_spends_no_other(sensing, unit, problem):
    action, start, end = max(unit.segments, key=lambda segment: segment.duration)
    middle, session = (start + end) / 2, Session(sensing, alerts=[Alert(action, 1, 1.0)])
    rows = unit.until(end).streams["sensors"]
    ticks = list(watch(session, rows, lambda time: [problem] * (time < middle)))
    blind, seen = fired(ticks)
    assert (blind[1:], seen[1:]) == ((problem, "problem"), (action, "recognised"))
    assert middle <= seen[0] < middle + 1
    assert not any(tick["confident"] for tick in ticks if tick["time"] < middle)


@pytest.mark.slow
def test_rows_unlike_training_and_rows_that_stop_are_alerts(sensing, unit):
    rows, session = unit.until(40).streams["sensors"], Session(sensing)
    strange = rows.replace(values=rows.values + 30 * (rows.times >= 20)[:, None])
    ticks = [*watch(session, strange), *map(session.tick, range(41, 60))]
    unfamiliar, stopped = fired(ticks)
    assert (22 <= unfamiliar[0] < 24, unfamiliar[1]) == (True, "unfamiliar scene")
    assert (40 < stopped[0] < 45, stopped[1]) == (True, "stale input")
    assert all(t["problems"] and not t["confident"] for t in ticks if 24 <= t["time"] <= 40)


def test_alerts_as_they_are_typed():
    texts = ["a, b", "a or b, lead=2min, threshold=0.3", "a,for = 30s, budget=1, recognition=0.8"]
    assert parse_alerts(texts, lead=3, threshold=None) == [
        Alert("a, b", 3),
        Alert("a or b", 120, 0.3),
        Alert("a", 3, recognition=0.8, lasting=30, budget=1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a, led=2", "Did you mean 'lead'"),
        ("a, lead=soon", "Give seconds"),
        ("a, threshold=", "Give a number"),
        ("a, for=3, lead=2", "has no lead"),
    ],
)
def test_a_mistyped_alert_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_alerts([text])


def test_a_name_with_or_in_it_is_one_action():
    actions = Dataset(
        [Episode("e", [("sit", 0, 1), ("lie", 1, 2), ("sit or lie", 2, 3)])]
    ).vocabulary
    assert Alert("Sit or lie").spelt_as(actions).actions == ("sit or lie",)
    assert Alert("Lie or sit").spelt_as(actions).actions == ("lie", "sit")
