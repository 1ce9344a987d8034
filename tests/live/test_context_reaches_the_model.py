"""The clock, the subject, columns and other subjects reach a model however it is asked."""

import json
import pickle
import time
import warnings
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import nextact
from nextact import ContextSeries, Episode, InputError
from nextact.live import Session, Subjects
from nextact.models.tracker import RECENT_VALUES
from nextact.readers.history import history_episode
from nextact.readers.writers import write_segments

BERLIN = ZoneInfo("Europe/Berlin")
SUMMER_NOON = datetime(2025, 7, 1, 12, tzinfo=UTC).timestamp()
SEEN = []


class Listener(nextact.Forecaster):
    """Shows the test each past that it is handed."""

    memory, context_used = 8, ("clock",)

    def forecast(self, past, *, goal=None, ends_at=None):
        SEEN.append(past)
        return nextact.ScoredForecast(self.schema, past.now, next_action={"a": 1})


def write_log(path, suffix="", days=4):
    """After `a`, the tool settles whether `b` or `c` follows."""
    rng, rows = np.random.default_rng(0), ["episode,subject,start,end,action,Tool,Load"]
    for day in range(days):
        for subject in ("left", "right"):
            tool, start = rng.choice(["saw", "drill"]), datetime(2024, 1, 1, 9) + timedelta(day)
            for action in ("a", "b" if tool == "saw" else "c", "d"):
                end = start + timedelta(seconds=int(rng.integers(20, 40)))
                times = f"{start.isoformat()}{suffix},{end.isoformat()}{suffix}"
                rows.append(f"r{day},{subject},{times},{action},{tool},{day % 4 + 1}")
                start = end
    path.write_text("\n".join(rows))
    return path


@pytest.fixture
def listener(tmp_path):
    def fitted(suffix="", **options):
        log = write_log(tmp_path / "log.csv", suffix)
        model = nextact.fit(nextact.read(log, context=["Tool", "Load"], **options), Listener)
        model.save(tmp_path / "listener.nextact")
        return nextact.load(tmp_path / "listener.nextact", Listener)

    return fitted


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    data = nextact.read(write_log(folder / "log.csv", days=30), context=["Tool", "Load"])
    nextact.fit(data).save(folder / "model.nextact")
    return folder / "model.nextact", folder / "log.csv", data


def answers(model, *events, **settings):
    """Each event's answer, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        subjects = Subjects(Session(model, **settings))
        return [subjects.answer(e) for e in events], [str(w.message) for w in caught]


def test_a_saved_schema_keeps_the_columns_subjects_and_zone(listener):
    schema = listener(timezone="Europe/Berlin").schema
    assert schema.context == {"Load": None, "Tool": ("drill", "saw")}
    assert (schema.subjects, schema.ranges) == (("left", "right"), {"Load": (1, 4)})
    assert (schema.dated, schema.shared_recordings, schema.zone) == (True, True, BERLIN)


def test_a_tracker_takes_dates_context_and_others_and_agrees_with_until(default):
    model, episode = nextact.load(default[0]), default[2]["r3#left"]
    tracker, now = model.track(), episode.clock_at(15)
    tracker.start(subject="left", context=episode.until(0).context)
    tracker.observe("a", episode.clock_at(0))
    tracker.observe("a", timedelta(0), subject="right")
    end = now + timedelta(minutes=1)
    expected = model.forecast(episode.until(now), ends_at=end).full_summary()
    copy = pickle.loads(pickle.dumps(tracker))
    assert copy.forecast(now, ends_at=end).full_summary() == expected
    assert list(tracker.past().others) == ["right"]
    assert expected["next"][0]["probability"] > 0.8


def test_a_tracker_keeps_a_bounded_context_with_the_value_at_each_start(listener):
    tracker = listener().track()
    tracker.observe_context({"Load": -1}, 1)
    tracker.observe("a", 2)
    for n in range(3, RECENT_VALUES + 200):
        tracker.observe_context({"Load": n}, n)
    series = tracker.past().context_history["Load"]
    assert (len(series), series.at(2), series.at(1e9)) == (RECENT_VALUES + 1, -1, n)


def test_a_tracker_follows_a_change_of_offset(listener):
    tracker = listener("+01:00").track()
    tracker.observe("a", datetime.fromisoformat("2024-03-31T01:00+01:00"))
    tracker.observe("b", datetime.fromisoformat("2024-03-31T04:00+02:00"))
    assert (tracker.past().now, tracker.past().clock.hour) == (7200, 4)


def test_a_tracker_refuses_what_it_cannot_place(listener):
    tracker = listener().track()
    tracker.observe("a", 5)
    with pytest.raises(InputError, match="start\\(clock"):
        tracker.observe("b", datetime(2024, 1, 1))
    with pytest.raises(InputError, match="Did you mean 'Tool'"):
        tracker.observe_context({"Load": 2, "Tol": "saw"}, 5)
    assert tracker.past().context == {}


@pytest.mark.parametrize(
    ("suffix", "fitted_in", "named", "start", "clock"),
    [
        ("", "Europe/Berlin", None, SUMMER_NOON, "14:00:00.000+02:00"),
        ("", "Europe/Berlin", None, SUMMER_NOON * 1000, "14:00:00.000+02:00"),
        ("", "Europe/Berlin", None, "2025-07-01 12:00", "12:00:00.000+02:00"),
        ("-05:00", None, None, SUMMER_NOON, "07:00:00.000-05:00"),
        ("-05:00", None, None, "2025-07-01T12:00Z", "07:00:00.000-05:00"),
        ("-05:00", None, None, "2025-07-01T12:00-04:00", "12:00:00.000-04:00"),
        ("", None, None, "2025-07-01 12:00", "12:00:00.000"),
        ("", None, "Asia/Tokyo", SUMMER_NOON, "21:00:00.000+09:00"),
    ],
)
def test_live_times_are_put_in_the_models_zone(listener, suffix, fitted_in, named, start, clock):
    model = listener(suffix, timezone=fitted_in)
    (tick,), warned = answers(model, {"action": "a", "start": start}, timezone=named)
    assert (tick["clock"], warned) == (f"2025-07-01T{clock}", [])
    assert SEEN[-1].clock == datetime.fromisoformat(tick["clock"])


def test_a_model_of_unix_times_keeps_to_utc(tmp_path):
    (tmp_path / "log.csv").write_text("start,end,action\n1700000000,1700000060,a\n")
    model = nextact.fit(nextact.read(tmp_path / "log.csv"), Listener)
    (tick,), warned = answers(model, {"action": "a", "start": SUMMER_NOON})
    assert (tick["clock"], warned) == ("2025-07-01T12:00:00.000+00:00", [])


def test_live_says_once_where_the_hour_comes_from(listener):
    model, later = listener(), {"time": SUMMER_NOON + 1}
    (tick, _), (warning,) = answers(model, {"action": "a", "start": SUMMER_NOON}, later)
    assert "this machine's" in warning
    assert SEEN[-1].clock.hour == time.localtime(SUMMER_NOON).tm_hour
    (tick, _), (warning,) = answers(model, {"action": "a", "start": 5}, {"time": 6})
    assert (tick["clock"], "has no dates" in warning) == (None, True)


def test_with_no_times_the_wall_clock_gives_the_hour(listener, monkeypatch):
    model = listener(timezone="Europe/Berlin")
    monkeypatch.setattr(time, "time", lambda: SUMMER_NOON)
    assert answers(model, "a")[0][0]["clock"] == "2025-07-01T14:00:00.000+02:00"


def test_live_and_read_make_the_same_past_of_the_same_lines(listener, tmp_path):
    def at(seconds):
        return f"2024-03-10T18:30:{seconds:02}+01:00"

    events = [
        {"subject": "left", "action": "a", "start": at(0), "Tool": "saw"},
        {"subject": "right", "Tool": "drill"},
        {"subject": "right", "action": "a", "start": at(4), "load": 2},
        {"subject": "left", "action": "a", "start": at(6)},
        {"subject": "left", "action": "b", "start": at(9), "Tool": "drill"},
        {"subject": "right", "action": "c", "start": at(12), "Load": "3"},
    ]
    _, warned = answers(listener("+01:00"), *events)
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, events)))
    data = nextact.read(tmp_path / "lines.jsonl", context=["Tool", "Load"])

    def facts(past):
        return past.now, str(past.clock), past.subject, past.segments, past.context

    live, read = SEEN[-1], data["lines#right"].until(12)
    assert facts(live) == facts(read)
    assert facts(live.others["left"]) == facts(read.others["left"])
    assert (live.context, warned) == ({"Tool": "drill", "Load": 3}, [])


def test_a_cycle_starts_with_only_the_given_context(listener):
    events = {"action": "a", "Tool": "Drill", "Load": 2}, {"reset": True}, "a"
    model = listener(timezone="UTC")
    answers(model, events[0], context={"Tool": "saw"}, subject="Left")
    assert (SEEN[-1].context, SEEN[-1].subject) == ({"Tool": "drill", "Load": 2}, "left")
    answers(model, *events, context={"Tool": "saw"})
    assert SEEN[-1].context == {"Tool": "saw"}


def test_live_reports_bad_columns_and_values(listener):
    events = [{"action": "a", "Tol": "saw"}, {"action": "b", "Load": "heavy"}]
    events += [{"Tool": "sow"}, {"Tool": "axe"}, {"action": "b", "start": "2024-13-01 09:00"}]
    ticks, warned = answers(listener(timezone="UTC"), *events)
    assert ["error" in tick for tick in ticks] == [False, True, False, False, True]
    assert [s.action for s in SEEN[-1].segments] == ["a"]
    assert [w[w.index("Did you") :].split("?")[0] for w in warned] == [
        "Did you mean 'Tool'",
        "Did you mean 'saw'",
    ]


@pytest.mark.parametrize(
    ("text", "now"),
    [
        ("a 2024-03-10 23:00-7:10, b 7:15-", None),
        ("a 2024-03-10T23:00 - 2024-03-11 07:10:00, b 7:15-", None),
        ("a 23:00-7:10, b 7:15-", datetime(2024, 3, 11, 8)),
    ],
)
def test_a_history_takes_dates_and_times_of_day(listener, text, now):
    episode = history_episode(text, listener().schema, now=now, others={"right": "c 7:20-"})
    past = episode.until(episode.duration)
    assert past.segments == [("a", 0, 29_400), ("b", 29_700, None)]
    assert past.others["right"].segments == [("c", 30_000, None)]
    assert past.clock == datetime(2024, 3, 11, 7, 20)


def test_predict_takes_context_typed_or_from_the_log(cli, default):
    model, log, data = default

    def predicted(*arguments):
        ran = cli("predict", model, *arguments, "--json")
        assert ran.status == 0, ran.err
        return json.loads(ran.out), ran.err

    for tool, action in (("saw", "b"), ("drill", "c")):
        record, err = predicted("--history", "a 2024-03-10 9:00-", "--given", f"tool={tool}")
        assert (record["next"][0]["action"], err) == (action, "")
        assert record["next"][0]["probability"] > 0.8
    assert predicted("--history", "a 0-")[0]["next"][0]["probability"] < 0.8
    unseen = "--given", "Tool=sow", "--given", "Load=9", "--subject", "middle"
    _, err = predicted("--history", "a 0-", *unseen, "--other", "left=a 0-")
    assert all(words in err for words in ("mean 'saw'", "from 1 to 4", "subject 'middle'"))
    misspelt = cli("predict", model, "--history", "a 0-", "--given", "Tol=saw")
    assert (misspelt.status, "Did you mean 'Tool'" in misspelt.err) == (2, True)
    record, _ = predicted(log, "--episode", "r3#left", "--at", 5)
    expected = nextact.load(model).forecast(data["r3#left"].until(5)).summary()
    assert record["next"] == expected["next"]


def test_fit_says_what_context_it_was_given_and_kept(cli, default, tmp_path):
    ran = cli("fit", default[1], "--context", "Tool", "-o", tmp_path / "model.nextact")
    given, _, kept = ran.out.splitlines()[1].partition(" The model reads ")
    assert given == "Context given: the clock, the subject, 'Tool', other subjects."
    assert "'Tool'" in kept


def test_written_context_reads_back(tmp_path):
    context = {"Tool": "=saw", "Load": ContextSeries([2, 5], [-0.5, 3.0])}
    episode = Episode("e", [("a", 0, 2), ("b", 2, 5), ("c", 5, 6)], context=context)
    write_segments(tmp_path / "out.csv", {"e": episode})
    back = nextact.read(tmp_path / "out.csv", context=["Tool", "Load"])["e"]
    assert [back.until(t).context for t in range(6)] == [episode.until(t).context for t in range(6)]
