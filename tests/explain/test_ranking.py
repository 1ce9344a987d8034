"""Ranking episodes and steps by how unusual they are."""

import csv
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy import stats

import nextact
from nextact import Dataset, Episode, Forecaster, InputError, ScoredForecast, UnanswerableError
from nextact.cli.app import main
from nextact.explain import rank_surprises
from nextact.explain.tails import pooled, time_tails
from nextact.forecasts import Time
from nextact.readers.writers import write_segments
from nextact.timeline.start_times import local_slots

MONDAY = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
DAY = 86_400
# Each step's pause before it and its length, in seconds.
RECIPE = {"wash": (0, 60), "cut": (0, 120), "fry": (0, 300), "serve": (200, 30), "clear": (0, 90)}


def meal(name, day=0, hour=12.0, seed=0, recipe=RECIPE, subject=None, noise=0.15):
    random, now, steps = np.random.default_rng(seed), 0.0, []
    for action, times in recipe.items():
        pause, length = times * np.exp(random.normal(0, noise, 2))
        steps.append((action, now + pause, now := now + pause + length))
    origin = MONDAY + day * DAY + 3600 * (hour + random.normal(0, 2 * noise))
    return Episode(name, steps, origin=origin, subject=subject)


def exact(name="odd", **changes):
    return meal(name, noise=0, **changes)


def weekday_meals(count, first_seed=0):
    days = [day for day in range(2 * count) if day % 7 < 5][:count]
    return Dataset(meal(f"day {day}", day, seed=first_seed + day) for day in days)


@pytest.fixture(scope="module")
def model():
    return nextact.fit(weekday_meals(60), "markov")


def judged(model, episode):
    ranking = rank_surprises(model, Dataset([episode]))
    return ranking.episodes[0], ranking.steps[0]


def test_an_ordinary_episode_is_ordinary_in_every_kind(model):
    episode, step = judged(model, exact())
    assert list(episode.tails) == ["order", "length", "pause", "hour"]
    assert min(*episode.tails.values(), step.tail) > 0.3
    assert (episode.why, step.why) == ("", "")


@pytest.mark.parametrize(
    ("changes", "kind", "action", "words"),
    [
        ({"fry": None}, "order", "serve", "skipped: fry"),
        ({"serve": None, "clear": None}, "order", None, "ended early: serve was due"),
        ({"fry": (0, 3000)}, "length", "fry", "long: took 50.0 min, where"),
        ({"fry": (0, 30)}, "length", "fry", "short: took 30 s, where"),
        ({"serve": (7200, 30)}, "pause", "serve", "late: came after a pause of 2.0 h"),
        ({"serve": (0, 30)}, "pause", "serve", "early: came after a pause of 0 s"),
        ({"cut": (900, 120)}, "pause", "cut", "late: came after a pause of 15.0 min"),
    ],
)
def test_each_fault_is_found_under_its_kind(model, changes, kind, action, words):
    recipe = {name: times for name, times in (RECIPE | changes).items() if times}
    episode, step = judged(model, exact(recipe=recipe))
    assert (step.action, step.flagged) == (action, True)
    assert step.tails[kind] < 0.02
    assert words in step.why
    if kind != "order":
        # A long delay also moves the later steps to other hours.
        assert {kind for kind, tail in episode.tails.items() if tail < 0.05} - {"hour"} == {kind}
        assert words in episode.why


def test_the_further_beyond_the_samples_the_rarer(model):
    slow = [exact(f"{n}", recipe=RECIPE | {"fry": (0, 300 * n)}) for n in (1, 3, 10, 30, 1000)]
    ranked = rank_surprises(model, Dataset(slow)).episodes
    assert [episode.episode for episode in ranked] == ["1000", "30", "10", "3", "1"]
    assert len({episode.tail for episode in ranked}) == 5


def test_a_shifted_day_and_a_day_off_are_unusual(model):
    night, step = judged(model, exact(hour=0))
    assert night.tails["hour"] < 1e-6
    assert "unusual hour: it mostly starts 11:30 to 1" in step.why
    sunday, step = judged(model, exact(day=6))
    assert sunday.flagged
    assert step.why == "unusual day: it seldom starts on a Sunday"


def test_hours_are_each_subjects_own_and_a_stranger_has_everyones():
    shifts = {"early": 6, "late": 18}
    meals = (meal(f"{s}{d}", d, h, d, subject=s) for s, h in shifts.items() for d in range(20))
    model = nextact.fit(Dataset(meals), "markov")
    tails = {s: judged(model, exact(hour=18, subject=s))[0].tails["hour"] for s in (*shifts, "new")}
    assert tails["early"] < 0.01 < 0.3 < min(tails["late"], tails["new"])


def test_hours_are_local_across_a_change_of_the_clocks():
    zone = ZoneInfo("Europe/Madrid")
    noon = datetime(2024, 3, 30, 12, tzinfo=zone).timestamp()
    episode = Episode("spring", [], origin=noon, timezone=zone)
    assert (local_slots(episode, np.array([0.0, DAY])) % 48).tolist() == [24, 26]


def test_the_hours_are_saved_and_need_dates_on_both_sides(model, tmp_path):
    model.save(tmp_path / "meals.nextact")
    assert judged(nextact.load(tmp_path / "meals.nextact"), exact()) == judged(model, exact())
    assert "hour" not in judged(model, exact().replace(origin=None))[0].tails
    undated = Dataset(episode.replace(origin=None) for episode in weekday_meals(10).values())
    assert "hour" not in judged(nextact.fit(undated, "markov"), exact())[0].tails


def test_an_unfinished_episode_is_unusual_only_for_what_has_happened(model):
    begun = exact().replace(segments=[("wash", 0, 60)], duration=5000, complete=False)
    running = exact().replace(segments=[("wash", 0, 60), ("cut", 60, None)], duration=61)
    assert [judged(model, each)[0].tail > 0.3 for each in (begun, running)] == [True, True]
    _, step = judged(model, running.replace(duration=3660))
    assert step.why.startswith("long: still running after 60.0 min")


def test_ties_instants_and_overlaps_as_in_training_are_ordinary():
    def shift(seed):
        a, b, c = np.exp(np.random.default_rng(seed).normal(0, 0.1, 3)) * (10, 30, 60)
        steps = [("hold", 0, c), ("screw", 0, a), ("check", b, b + a)]
        return Episode(f"{seed}", [*steps, ("stamp", c + a, c + a), ("file", c + a, c + a)])

    model = nextact.fit(Dataset(map(shift, range(60))))
    ranking = rank_surprises(model, Dataset(map(shift, range(100, 110))))
    assert sum(episode.flagged for episode in ranking.episodes) <= 1
    assert {step.action: tuple(step.tails) for step in ranking.steps} == {
        "hold": ("order", "length"),
        "screw": ("length",),
        "check": ("order", "length"),
        "stamp": ("order", "pause"),
        "file": ("order",),
        None: ("order",),
    }


@pytest.mark.slow
def test_ordinary_steps_are_flagged_at_about_the_nominal_rate(model):
    ranking = rank_surprises(model, weekday_meals(100, first_seed=1000), flag_below=0.1)
    lengths = [step.tails["length"] for step in ranking.steps if step.action]
    assert 0.05 < np.mean(np.less(lengths, 0.1)) < 0.15
    assert np.mean([episode.flagged for episode in ranking.episodes]) < 0.15


@pytest.mark.parametrize("steps", [3, 30, 3000])
def test_the_number_of_steps_does_not_make_an_episode_rare(steps):
    tails = np.random.default_rng(0).uniform(size=(400, steps))
    assert 0.01 < np.mean([pooled(each.tolist()) < 0.05 for each in tails]) < 0.08


def test_tails_within_the_samples_are_the_distributions():
    truth = stats.lognorm(0.5)
    time = Time(truth.ppf((np.arange(512) + 0.5) / 512))
    for share in (0.01, 0.1, 0.5):
        assert time_tails(time, truth.ppf(share))[0] == pytest.approx(share, rel=0.2)
        assert time_tails(time, truth.isf(share))[1] == pytest.approx(share, rel=0.2)


def test_a_model_is_judged_only_by_what_it_answers():
    class OnlyOrder(Forecaster):
        def forecast(self, past, *, goal=None, ends_at=None):
            return ScoredForecast(self.schema, past.now, next_action=self.schema.counts)

    class OnlyLater(Forecaster):
        def forecast(self, past, *, goal=None, ends_at=None):
            return ScoredForecast(self.schema, past.now, at={1.0: self.schema.counts * 0.0})

    data = weekday_meals(10)
    ranking = rank_surprises(OnlyOrder().fit(data), data)
    assert (ranking.kinds, len(ranking.steps)) == (("order", "hour"), 50)
    assert rank_surprises(OnlyLater().fit(data), data).kinds == ("hour",)
    with pytest.raises(UnanswerableError, match="neither the next action"):
        rank_surprises(OnlyLater().fit(data), Dataset([exact().replace(origin=None)]))


def test_bad_input_is_refused(model):
    with pytest.raises(InputError, match="between 0 and 1"):
        rank_surprises(model, Dataset([exact()]), flag_below=5)
    with pytest.raises(InputError, match="Give a Dataset"):
        rank_surprises(model, exact())
    with pytest.raises(InputError, match="No episode has labels"):
        rank_surprises(model, Dataset([Episode("blank", None, 5)]))


def test_the_command_prints_text_or_json_and_writes_a_safe_table(model, tmp_path, capsys):
    def run(*flags):
        with pytest.raises(SystemExit) as stop:
            main(["surprises", *map(str, (tmp_path / "m.nextact", tmp_path / "new.csv", *flags))])
        return stop.value.code, capsys.readouterr().out

    model.save(tmp_path / "m.nextact")
    odd = exact("=odd", day=1, recipe=RECIPE | {"@burn": (0, 5)})
    write_segments(tmp_path / "new.csv", Dataset([exact("plain"), odd]))
    status, text = run("-o", tmp_path / "out.csv")
    assert (status, text.split(" and ")[0]) == (0, "1 of 2 episodes")
    assert "@burn at Tue 2024-01-02 12:13:20, never seen in training" in text
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["level"], row["episode"], row["action"]) for row in rows[:3]] == [
        ("episode", "'=odd", ""),
        ("episode", "plain", ""),
        ("step", "'=odd", "'@burn"),
    ]
    assert rows[0]["why"].startswith("'@burn")
    (step,) = json.loads(run("--json", "--top", 1)[1])["steps"]
    assert (step["step"], step["date"], step["tails"]["hour"]) == (
        5,
        "2024-01-02T12:13:20.000",
        None,
    )
    assert [run("-o", tmp_path / name)[0] for name in ("new.csv", "out.txt")] == [2, 2]
