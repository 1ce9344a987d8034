import json
import pickle
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import msgspec
import pytest

import nextact
from nextact import InputError, NextactWarning
from nextact.errors import naming_flags, option
from nextact.explain import surprises
from nextact.forecasts.summary import ranked, time_summary
from nextact.live import Alert, Session, Tick, follow_events
from nextact.live.steps import StepDetector
from nextact.live.tick import AlertRecord, SurpriseRecord

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def model():
    return nextact.fit(nextact.datasets.simulate(40, features=True))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "station.nextact"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def unit():
    return nextact.datasets.simulate(1, seed=1, features=True)["unit-001"].replace(goal=None)


class FixedOffsets(nextact.Forecaster):
    def forecast(self, past, *, goal=None, ends_at=None):
        return nextact.ScoredForecast(self.schema, past.now, at={2.0: {"pack fan": 0.5}})


def follow(model, *events, every=None, **settings):
    lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return list(follow_events(Session(model, **settings), lines, every=every))


def log_of(episode, shift=0.0):
    return [{"action": a, "start": s + shift, "end": e + shift} for a, s, e in episode.segments]


def rows_of(episode):
    stream = episode.streams["sensors"]
    return [
        {"time": t, "row": r.tolist()} for t, r in zip(stream.times, stream.values, strict=True)
    ]


def answers(tick):
    return tick["current"], tick["next"], tick["starts_in"]


def answers_of(forecast):
    following = forecast.next_action()
    return ranked(forecast.at(0), 3), ranked(following.action, 3), time_summary(following.starts_in)


def running(tick):
    return {entry["action"] for entry in tick["current"]}


@pytest.mark.slow
def test_a_replayed_log_gives_the_batch_forecasts_and_surprises(model, unit):
    labels = unit.replace(streams={})
    ticks = follow(model, *log_of(unit), every=10)
    on_grid = [tick for tick in ticks if tick["time"] % 10 == 0]
    assert [tick["time"] for tick in on_grid] == list(range(10, int(unit.segments.last_time), 10))
    for tick in on_grid:
        assert answers(tick) == answers_of(model.forecast(labels.until(tick["time"])))
    live = [tick["surprise"]["bits"] for tick in ticks if tick["surprise"]]
    assert live == pytest.approx([s.bits for s in surprises(model, labels)], abs=1e-5)


def test_rows_give_the_batch_forecasts_and_a_gap_makes_them_stale(model, unit):
    *fed, soon, late = follow(model, *rows_of(unit)[:40], {"time": 21}, {"time": 25})
    assert answers(fed[-1]) == answers_of(model.forecast(unit.replace(segments=None).until(20)))
    assert [(t["age"], t["stale"]) for t in (fed[-1], soon)] == [(0, False), (1, False)]
    assert (late["age"], late["stale"], late["confident"]) == (5, True, False)


def test_a_step_skipped_in_the_rows_is_flagged(model, unit):
    _, start, end = next(s for s in unit.segments if s.action == "wire switch")
    rows = [row for row in rows_of(unit) if not start < row["time"] <= end][: int(2 * start) + 16]
    retimed = [row | {"time": (n + 1) / 2} for n, row in enumerate(rows)]
    noticed = [tick["surprise"] for tick in follow(model, *retimed) if tick["surprise"]]
    assert [s["skipped"] for s in noticed if s["flagged"]] == [["wire switch"]]


def test_steps_are_noticed_in_rows(model, unit):
    noticed = [tick["surprise"] for tick in follow(model, *rows_of(unit)[:80]) if tick["surprise"]]
    steps = [(s["action"], s["flagged"]) for s in noticed]
    assert steps[-2:] == [("fit socket", False), ("wire switch", False)]


def test_a_recognised_step_that_skips_another_is_flagged_once(model):
    steps = [("take metal base", 0, 5), ("fit socket", 5, 17), ("fit shade", 17, 26)]
    episode, detector = nextact.Episode("skip", steps), StepDetector()
    forecasts = (model.forecast(episode.until(t)) for t in range(26))
    noticed = filter(None, (detector.update(forecast, forecast.at(0)) for forecast in forecasts))
    assert [(s.action, s.skipped) for s in noticed] == [
        ("fit socket", ()),
        ("fit shade", ("wire switch",)),
    ]


def test_a_new_action_ends_the_last_unless_they_overlap(model):
    ticks = follow(
        model,
        "take metal base",
        {"action": "clean base", "start": 5},
        {"action": "fit motor", "start": 6, "overlap": True},
        {"action": "clean base", "end": 9},
        {"action": "wire switch", "start": 10, "end": 12},
    )
    assert [running(tick) for tick in ticks] == [
        {"take metal base"},
        {"clean base"},
        {"clean base", "fit motor"},
        {"fit motor"},
        set(),
    ]


def test_a_skipped_step_is_flagged(model):
    steps = ["take metal base", "fit socket", "fit shade"]
    ticks = follow(model, *({"action": name, "start": 8 * n} for n, name in enumerate(steps)))
    assert [tick["surprise"]["flagged"] for tick in ticks] == [False, False, True]
    assert ticks[-1]["surprise"]["skipped"] == ["wire switch"]


def test_a_reset_starts_afresh(model):
    first = [{"action": "take metal base", "start": 0}, {"action": "fit motor", "start": 4}]
    again = [event | {"start": event["start"] + 100} for event in first]
    ticks = follow(model, *first, {"reset": True, "time": 100}, *again)
    assert [tick["cycle"] for tick in ticks] == [1, 1, 2, 2, 2]
    assert (ticks[4]["time"], answers(ticks[4])) == (104, answers(ticks[1]))


def test_the_last_action_ends_a_cycle_and_the_next_opens_one(model):
    steps = ["take metal base", "pack fan", "take metal base"]
    events = ({"action": name, "start": 8 * n} for n, name in enumerate(steps))
    ticks = follow(model, *events, last_action="pack fan")
    assert [tick["cycle"] for tick in ticks] == [1, 1, 2]
    assert (answers(ticks[2]), ticks[2]["surprise"]) == (answers(ticks[0]), ticks[0]["surprise"])


def test_unix_times_count_from_the_first(model):
    plain, unix = (
        follow(model, {"action": "take metal base", "time": zero}, {"time": zero + 2}, every=1)
        for zero in (0, 1_800_000_000)
    )
    assert list(map(answers, unix)) == list(map(answers, plain))


def test_an_alert_comes_once_ahead_of_its_action(model, unit):
    start = next(s.start for s in unit.segments if s.action == "wire switch")
    log = [event for event in log_of(unit) if event["start"] <= start]
    ticks = follow(model, *log, every=1, alerts=[Alert("wire switch", lead=8)])
    (fired,) = [tick["time"] for tick in ticks if tick["alerts"][0]["fired"]]
    assert 2 < start - fired < 16


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit moter", "Did you mean 'fit motor'"),
        ('{"action": "fit motor", "start": ', "truncated"),
        ('{"action": ""}', "action"),
        ('{"action": "fit motor", "start": -3}', "start"),
        ('{"action": "fit motor", "start": 9, "end": 3}', "end"),
        ('{"action": "fit motor", "end": 3}', "not running"),
        ('{"action": "fit motor", "start": 1}', "before"),
        ('{"start": 3}', "action"),
        ('{"time": "inf"}', "finite"),
        ('{"time": 3, "row": [1]}', "12 finite numbers"),
    ],
)
def test_a_bad_line_is_named_and_changes_nothing(model, line, cause):
    first, last = {"action": "fit motor", "start": 2}, {"time": 4}
    if "not running" in cause:
        first["action"] = "clean base"
    with pytest.warns(NextactWarning, match=f"Line 3 .*{cause}"):
        ticks = follow(model, first, "\r\n", line, last)
    assert ticks == follow(model, first, last)


def test_a_line_as_other_programs_write_it_is_understood(model):
    with pytest.warns(NextactWarning, match="'score' means nothing"):
        ticks = follow(model, {"action": " fit motor", "start": "2", "score": 0.9})
    assert ticks == follow(model, {"action": "fit motor", "start": 2})


def test_time_passes_while_no_line_comes(model):
    def lines():
        yield '{"action": "take metal base", "start": 40}'
        time.sleep(30)

    session = Session(model, stale_after=0.04)
    with closing(follow_events(session, lines(), every=0.05)) as ticks:
        first, second, third = islice((tick for tick in ticks if tick["current"]), 3)
    assert 40 == first["time"] < second["time"] < third["time"]
    assert (first["stale"], third["stale"]) == (False, True)


def test_what_cannot_run_is_refused_at_the_start(model, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'pack fan'"):
        Session(model, alerts=[Alert("pack fun", 5)])
    with pytest.raises(InputError, match="does not forecast"):
        Session(nextact.fit(nextact.datasets.simulate(2), lambda first, last, steps: []))
    monkeypatch.setattr(model, "needs_length", True, raising=False)
    with pytest.raises(InputError, match="length"):
        Session(model)


def test_ticks_are_of_their_type_and_hold_exactly_its_keys(model, unit):
    alerts = [Alert("wire switch", lead=8)]
    skipping = [{"action": "take metal base", "start": 0}, {"action": "wire switch", "start": 5}]
    fixed = nextact.fit(nextact.datasets.simulate(4), FixedOffsets)
    ticks = [
        *follow(model, *log_of(unit)[:3], every=2, alerts=alerts),
        *follow(model, *skipping),
        *follow(model, *rows_of(unit)[:60], alerts=alerts),
        *follow(fixed, *skipping),
    ]
    for tick in ticks:
        printed = json.loads(json.dumps(tick))
        # Converting checks every type and drops any key that is not declared, at every depth.
        assert msgspec.convert(printed, Tick) == printed == tick
        assert tick.keys() == Tick.__required_keys__
    assert any(tick["ahead"] for tick in ticks)
    assert any(alert["fired"] for tick in ticks for alert in tick["alerts"])
    assert any(tick["surprise"] and tick["surprise"]["skipped"] for tick in ticks)


@pytest.mark.parametrize("kind", [Tick, AlertRecord, SurpriseRecord])
def test_every_key_of_a_tick_is_documented(kind):
    assert set(re.findall(r"(?m)^ +(\w+): ", kind.__doc__)) == kind.__required_keys__


@pytest.mark.parametrize("events_of", [log_of, lambda episode: rows_of(episode)[:60]])
def test_a_pickled_session_carries_on_as_the_original_does(model, unit, events_of):
    lines = list(map(json.dumps, events_of(unit)))
    half, session = len(lines) // 2, Session(model, alerts=[Alert("wire switch", lead=8)])
    list(follow_events(session, lines[:half]))
    copy = pickle.loads(pickle.dumps(session))
    ticks = list(follow_events(session, lines[half:]))
    assert list(follow_events(copy, lines[half:])) == ticks
    assert any(tick["surprise"] for tick in ticks)


def test_sessions_that_are_given_the_same_alert_each_fire_it(model):
    alerts = [Alert("wire switch", lead=30, threshold=0.5)]
    for _ in range(2):
        ticks = follow(model, {"action": "fit motor", "start": 5}, alerts=alerts)
        assert ticks[0]["alerts"][0]["fired"]


def test_an_error_on_the_reading_thread_names_a_flag_on_the_command_line(model):
    def lines():
        yield "take metal base"
        raise InputError(f"Give {option('fps')}.")

    with pytest.raises(InputError, match="Give fps="):
        list(follow_events(Session(model), lines()))
    with naming_flags(), pytest.raises(InputError, match="Give --fps"):
        list(follow_events(Session(model), lines()))


def start_live(saved):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "nextact", "live", saved, "-", "--every", "0.05"]
    process = subprocess.Popen(command, **pipes)
    process.stdin.write("\ufefftake metal base\r\n".encode())
    process.stdin.flush()
    assert running(json.loads(process.stdout.readline())) == {"take metal base"}
    return process


@posix_only
def test_a_signal_starts_a_cycle_and_ctrl_c_ends_the_run_quietly(saved):
    with start_live(saved) as process:
        process.send_signal(signal.SIGUSR1)
        assert any(json.loads(line)["cycle"] == 2 for line in islice(process.stdout, 200))
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")


def test_a_closed_pipe_ends_the_run_quietly(saved):
    with start_live(saved) as process:
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (0, b"")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [("prior", {}), ("markov", {}), ("persistence", {}), ("testra", {"width": 8, "epochs": 1})],
)
def test_other_models_run_live_and_agree_with_batch(unit, name, settings):
    if settings:
        pytest.importorskip("torch")
        settings = settings | {"epoch_size": 16}
    model = nextact.fit(nextact.datasets.simulate(4, features=True), model=name, **settings)
    if "features" in model.inputs:
        events, seen = rows_of(unit)[:19], unit.replace(segments=None)
    else:
        events, seen = [{"action": unit.segments[0].action, "start": 0}, {"time": 2}], unit
    *_, tick = follow(model, *events)
    expected = ranked(model.forecast(seen.until(tick["time"])).at(0), 3)
    assert tick["current"] == [pytest.approx(entry, abs=1e-4) for entry in expected]
