"""Recording, restarts, a full disk and swapping the model."""

import asyncio
import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import nextact
from nextact import InputError
from nextact.live import Alert, Recorder, Session, Subjects, observed, saved_state
from nextact.service import Service, ServiceLimits, journal

pytestmark = pytest.mark.filterwarnings("ignore::nextact.errors.NextactWarning")

SETTINGS = {"last_action": "pack", "alerts": [Alert("cut", 6, 0.3, recognition=0.5)]}


def unit(zero, goal="tea"):
    steps = ["take", *{"tea": ("boil", "steep"), "juice": ("cut", "press")}[goal], "pack"]
    events = [{"action": step, "start": zero + 1 + 4 * at} for at, step in enumerate(steps)]
    events[0] |= {"goal": goal, "Cup": "small"}
    return [*events, {"action": "pack", "end": zero + 17}]


def answers(model, events, folder=None, name="bench", **options):
    """From one run of a service, which then stops."""

    async def run():
        async with (service := Service(model, record=folder, **options)).running():
            return [(await service.send(name, event)).json() for event in events]

    return asyncio.run(run())


def steps_in(folder):
    return [[tuple(step) for step in e.segments] for e in nextact.read(folder).values()]


def test_fit_reads_the_log_as_it_is(drinks_model, tmp_path, cli):
    events = [
        *unit(0),
        *unit(17, "juice"),
        *unit(34)[:2],
        {"reset": True, "time": 40},
        *unit(40)[:1],
    ]
    events[2] |= {"Grams": 12.5}
    answers(drinks_model, events, tmp_path / "log", **SETTINGS, context={"Grams": 11})
    tea, juice, dropped, running = nextact.read(tmp_path / "log").values()
    assert list(tea.segments) == [
        ("take", 1, 5),
        ("boil", 5, 9),
        ("steep", 9, 13),
        ("pack", 13, 17),
    ]
    assert [(e.goal, e.complete, e.subject, e.drafted) for e in (juice, dropped, running)] == [
        ("juice", True, "bench", False),
        ("tea", False, "bench", False),
        ("tea", False, "bench", False),
    ]
    assert [tea.until(t).context["Grams"] for t in (8, 9)] == [11, 12.5]
    assert list(running.segments) == [("take", 1, None)]
    assert cli("fit", tmp_path / "log", "-o", tmp_path / "next.nextact").status == 0
    assert nextact.load(tmp_path / "next.nextact").schema.context.keys() == {"Cup", "Grams"}


@pytest.mark.parametrize("restarts", [False, True])
def test_an_order_that_is_scanned_during_the_last_action_is_the_next_units(
    drinks_model, tmp_path, restarts
):
    events = []
    for zero, goal, cup in [(0, "tea", "small"), (20, "juice", "large"), (40, "juice", "small")]:
        first, *rest, _ = unit(zero, goal)
        scan = {"goal": goal, "Cup": cup, "time": zero}
        events += [scan, {"action": "take", "start": first["start"]}, *rest]
    runs = [[event] for event in events] if restarts else [events]
    ticks = [tick for run in runs for tick in answers(drinks_model, run, tmp_path, **SETTINGS)]
    units = nextact.read(tmp_path).values()
    assert [(e.goal, e.until(2).context["Cup"]) for e in units] == [
        ("tea", "small"),
        ("juice", "large"),
        ("juice", "small"),
    ]
    assert [tick["next"][0]["action"] for tick in ticks[1::5]] == ["boil", "cut", "cut"]
    assert [tick["goal"][0]["probability"] for tick in ticks[::5]] == [1, 1, 1]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("correction", [{}, {"goal": "tea", "Cup": "small"}])
def test_a_scanned_order_outlasts_a_reset_before_its_unit_and_none_after(
    drinks_model, tmp_path, restarts, correction
):
    *steps, end = unit(0)
    order = {"goal": "juice", "Cup": "large"}
    events = [*steps, order | {"time": 15}, end, correction | {"time": 18}]
    events += [{"reset": True, "action": "take", "start": start} for start in (20, 30)]
    for run in [[event] for event in events] if restarts else [events]:
        answers(drinks_model, run, tmp_path, **SETTINGS)
    _, ordered, unordered = nextact.read(tmp_path).values()
    assert {"goal": ordered.goal, **ordered.until(1).context} == order | correction
    assert (unordered.goal, unordered.until(1).context) == (None, {})


def test_a_scanned_order_outlasts_rows_before_a_reported_first_step(
    rows_model, make_drinks, tmp_path
):
    events = [{k: v for k, v in e.items() if k != "Cup"} for e in unit(0)]
    (stream,) = next(iter(make_drinks(rows=True).values())).streams.values()
    events.insert(-1, {"goal": "juice", "time": 15})
    events += [{"row": stream.values[0].tolist(), "time": 18}]
    events += [{"reset": True, "action": "take", "start": 20}]
    answers(rows_model, events, tmp_path, last_action="pack")
    assert [e.goal for e in nextact.read(tmp_path).values()] == ["tea", "juice"]


def test_the_next_units_value_is_no_line_of_this_one(drinks_model, tmp_path):
    answers(drinks_model, [*unit(0)[:4], {"Cup": "large", "time": 15}], tmp_path, **SETTINGS)
    (log,) = (path.read_text() for path in tmp_path.glob("*.csv"))
    assert ("small" in log, "large" in log) == (True, False)


@pytest.mark.parametrize("key", ["start", "time"])
def test_a_state_that_is_sent_again_with_its_start_does_not_stop_the_clock(drinks_model, key):
    live = Subjects(Session(drinks_model, alerts=[Alert("boil", lasting=2.5)]))
    ticks = [live.answer({"action": "boil", key: 4}, arrival=100 + s) for s in (0, 1, 2, 3, 50)]
    assert [tick["time"] for tick in ticks] == [4, 5, 6, 7, 54]
    assert [tick["alerts"][0]["fired"] for tick in ticks] == [False, False, False, True, False]


def test_what_comes_with_the_last_action_again_is_its_own_units(drinks_model, tmp_path):
    inspected = {"action": "pack", "goal": "juice", "Grams": 14, "time": 15}
    events = [*unit(0)[:4], inspected, {"action": "take", "start": 20}]
    answers(drinks_model, events, tmp_path, **SETTINGS)
    own, later = nextact.read(tmp_path).values()
    assert (len(own.segments), own.goal, later.goal, later.context) == (4, "juice", None, {})


def test_a_journal_that_lacks_an_attribute_is_taken_up(drinks_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved_state, "_UNDOABLE", ("cycle_goal", "_last_action_begun"))
        answers(drinks_model, unit(0)[:2], tmp_path, **SETTINGS)
    expected = answers(drinks_model, unit(0), **SETTINGS)[2:]
    assert answers(drinks_model, unit(0)[2:], tmp_path, **SETTINGS) == expected


def test_the_forecast_that_carries_over_knows_the_next_goal():
    steps = {goal: [(f"take {goal}", 0, 4), ("pack", 4, 8)] for goal in ("fan", "lamp")}
    units = [nextact.Episode(f"{g}{n}", steps[g], goal=g) for g in steps for n in range(8)]
    live = Subjects(Session(nextact.fit(nextact.Dataset(units), samples=64), last_action="pack"))
    live.answer({"action": "take fan", "start": 0})
    live.answer({"action": "pack", "start": 4})
    for goal in steps:
        likeliest = live.answer({"goal": goal, "time": 5})["next"][0]
        assert (likeliest["action"], likeliest["probability"] > 0.8) == (f"take {goal}", True)


@pytest.mark.parametrize("opening", [{}, {"reset": True}])
@pytest.mark.parametrize(("waited", "end"), [(4, 17), (0, 13)])
def test_where_times_start_afresh_the_last_step_ends_by_the_running_clock(
    drinks_model, tmp_path, opening, waited, end
):
    Recorder(tmp_path).follow(session := Session(drinks_model, last_action="pack"))
    live, (*events, _) = Subjects(session), unit(0)
    for event in events:
        live.answer(event, arrival=100.0)
    live.answer(events[0] | opening, arrival=100.01 + waited)
    assert steps_in(tmp_path)[0][-1] == ("pack", 13, pytest.approx(end, abs=0.02))


def test_another_model_may_spell_the_actions_in_its_own_way(drinks_model, make_drinks, tmp_path):
    data = make_drinks()
    shouted = (e.replace(segments=[(a.upper(), *t) for a, *t in e.segments]) for e in data.values())
    other = nextact.fit(nextact.Dataset(shouted), "markov")
    events = [*unit(0)[:2], {"action": "boil", "end": 8}, {"time": 9}]
    answers(drinks_model, events[:2], tmp_path)
    assert answers(other, events[2:], tmp_path) == answers(other, events)[2:]
    assert steps_in(tmp_path) == [[("take", 1, 5), ("boil", 5, 8)]]


def test_the_first_tick_after_a_restart_counts_the_time_away(drinks_model, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda now=time.time: now() - 9)
        answers(drinks_model, unit(0)[:1], tmp_path)

    async def poll():
        async with (service := Service(drinks_model, record=tmp_path, stale_after=3)).running():
            return (await service.tick("bench")).json()

    tick = asyncio.run(poll())
    assert (tick["age"] >= 9, tick["stale"], tick["confident"]) == (True, True, False)


def test_dates_and_odd_names_read_back_and_stay_text(drinks_model, tmp_path):
    names = ["=1+1", "@a", "'=b", 'c,"d"\r\ne', "洗う", "007", "-"]
    events = [{"action": n, "start": f"2024-03-10T18:30:0{i}+01:00"} for i, n in enumerate(names)]
    answers(
        drinks_model,
        [e | {"id": "=id", "Cup": "+x"} for e in events[:1]] + events[1:],
        tmp_path,
        "=who",
    )
    (episode,) = nextact.read(tmp_path).values()
    assert (episode.segments.actions.tolist(), episode.subject) == (names, "=who")
    assert str(episode.until(2).clock) == "2024-03-10 18:30:02+01:00"
    assert episode.until(0).context == {"Cup": "+x"}
    (log,) = tmp_path.glob("*.csv")
    with log.open(newline="", encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in [*"=+-@"]]


def test_a_time_that_proves_wrong_is_not_learned(drinks_model, tmp_path):
    good = unit(0)
    answers(drinks_model, [*good[:2], {"action": "cut", "start": 9000}, *good[2:]], tmp_path)
    assert steps_in(tmp_path) == [
        [("take", 1, 5), ("boil", 5, 9), ("steep", 9, 13), ("pack", 13, 17)]
    ]


def rows_of(episode, zero=0.0):
    stream = episode.streams["features"]
    return [
        {"time": zero + float(t), "row": r.tolist()}
        for t, r in zip(stream.times, stream.values, strict=True)
    ]


def test_rows_are_recorded_with_what_the_model_recognised(rows_model, make_drinks, tmp_path):
    shown = list(make_drinks(4, rows=True, seed=1).values())
    events = [event for e in shown for event in [*rows_of(e), {"reset": True}]]
    answers(rows_model, events, tmp_path)
    data = nextact.read(tmp_path)
    for true, recorded in zip(shown, data.values(), strict=True):
        assert (recorded.drafted, recorded.complete) == (True, True)
        assert recorded.segments.actions.tolist()[-4:] == true.segments.actions.tolist()
        own, sent = (e.streams["features"].values for e in (recorded, true))
        assert own[-len(sent) :] == pytest.approx(sent)
    assert data.schema.streams["features"].width == rows_model.schema.streams["features"].width


EVENTS = st.one_of(
    st.fixed_dictionaries(
        {"action": st.sampled_from(["take", "cut", "pack", "mop"])},
        optional={"overlap": st.just(True), "Cup": st.just("large"), "goal": st.just("juice")},
    ),
    st.sampled_from(
        [{"reset": True}, {}, {"Grams": 13}, {"subject": "Ann"}, {"alerts": [{"action": "take"}]}]
    ),
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.lists(st.tuples(EVENTS, st.sampled_from([2, 3, 5, 500])), min_size=3, max_size=12))
def test_a_restart_at_every_event_changes_no_answer(drinks_model, tmp_path_factory, moves):
    events, now = [], 0
    for number, (event, wait) in enumerate(moves):
        events.append(event | {"id": number, "time": now + wait})
        now += wait % 500  # A leap is a wrong time, which the next event takes back.
    whole, broken = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("broken")
    expected = answers(drinks_model, events, whole, **SETTINGS)
    for event, answer in zip(events, expected, strict=True):
        if "error" in answer:  # A server that restarts forgets what it has refused.
            return
        assert answers(drinks_model, [event, event], broken, **SETTINGS) == [answer, answer]
    if any("action" in event for event in events[-1:]):
        assert steps_in(broken) == steps_in(whole)


def test_a_restart_within_rows_gives_the_same_next_tick(rows_model, make_drinks, tmp_path):
    first, second = make_drinks(2, rows=True, seed=1).values()
    events = [*rows_of(first), {"reset": True, "time": 20}, *rows_of(second, 20)[:12]]
    expected = answers(rows_model, events, **SETTINGS)
    answers(rows_model, events[:-1], tmp_path, **SETTINGS)
    assert answers(rows_model, events[-1:], tmp_path, **SETTINGS) == expected[-1:]


def test_an_endless_cycle_is_kept_within_bounds(make_drinks, tmp_path, monkeypatch):
    for name, most in {"MOST_CHANGES": 8, "MOST_VALUES": 4, "MOST_ROWS": 16}.items():
        monkeypatch.setattr(observed, name, most)
    monkeypatch.setattr(journal, "LEAST_GROWTH", 1)
    monkeypatch.setattr("nextact.service.open_session.TIMELINE_LINES", 8)
    model, limits = nextact.fit(make_drinks(), "persistence"), ServiceLimits(ids=3)
    events = [{"action": "boil", "start": 0, "Cup": "small"}]
    for n in range(1, 200, 2):
        events += [
            {"id": n, "action": "cut", "start": n, "end": n + 1, "overlap": True, "Grams": n}
        ]
    answers(model, events, tmp_path, limits=limits)
    (kept,) = (tmp_path / ".sessions").glob("*.journal*")
    assert kept.stat().st_size < 12_000
    again, old = answers(model, [events[-1], events[1]], tmp_path, limits=limits)
    assert (again["id"], old["field"]) == (199, "start")
    (later,) = answers(model, [{"time": 200.5}], tmp_path)
    assert later["current"][0]["action"] == "boil"


def test_whatever_a_kill_leaves_unfinished_is_passed_over(drinks_model, tmp_path):
    events = [event | {"id": n} for n, event in enumerate(unit(0))]
    events[2]["action"] = "stéep"
    expected = answers(drinks_model, events, tmp_path / "whole")
    answers(drinks_model, events[:2], folder := tmp_path / "torn")
    (log,), (kept,) = folder.glob("*.csv"), (folder / ".sessions").glob("*.journal*")
    before = log.read_bytes(), kept.read_bytes()
    answers(drinks_model, events[2:3], folder)
    (later,) = {*folder.glob("*.csv")} - {log}
    written = later.read_bytes()
    for size in range(0, len(written), 3):
        later.write_bytes(written[:size])
        assert [step[0] for step in steps_in(folder)[0]] in (
            ["take", "boil"],
            ["take", "boil", "stéep"],
        )
    later.write_bytes(written)
    kept.write_bytes(before[1] + kept.read_bytes()[:40])
    assert answers(drinks_model, events[1:], folder) == expected[1:]
    assert steps_in(folder) == steps_in(tmp_path / "whole")
    kept.write_bytes(b"rubbish" * 9)
    assert answers(drinks_model, events[:1], folder) == expected[:1]


def test_one_server_records_in_a_folder(drinks_model, serve, tmp_path):
    serve(drinks_model, record=tmp_path)
    with pytest.raises(InputError, match="Another server records"):
        Service(drinks_model, record=tmp_path)


def test_an_ended_session_stays_ended(drinks_model, serving, tmp_path):
    with serving(drinks_model, record=tmp_path) as client:
        client.tick("bench", action="take", start=0, end=4)
        assert client.delete("/v1/sessions/bench").status_code == 200
    assert Service(drinks_model, record=tmp_path).health()["sessions"] == 0
    assert [(e.complete, e.duration) for e in nextact.read(tmp_path).values()] == [(True, 4)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_the_command_through_a_full_disk_a_kill_and_a_stop(
    drinks_file, drinks_model, serve_command, tmp_path
):
    import resource

    events = [event | {"id": n} for n, event in enumerate(unit(0))]
    expected, folder = answers(drinks_model, events), tmp_path / "log"
    process, client = serve_command(drinks_file, "--record", folder)
    assert client.tick("bench", events[0]) == expected[0]
    (log,) = folder.glob("*.csv")
    # First the log cannot grow by a whole line, and then only the journal cannot.
    for room in (5, 300):
        size, most = log.stat().st_size, resource.RLIM_INFINITY
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size + room, most))
        refused = client.send_event("bench", action="cut", start=8)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
        assert (client.get("/healthz").status_code, log.stat().st_size) == (503, size)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most, most))
    assert client.tick("bench", events[1]) == expected[1]
    assert client.get("/healthz").json()["status"] == "ok"
    process.kill()
    process.wait()
    assert steps_in(folder) == [[("take", 1, 5), ("boil", 5, None)]]

    process, client = serve_command(drinks_file, "--record", folder, "--token", "hunter2")
    client.headers["Authorization"] = "Bearer hunter2"
    assert [client.tick("bench", event) for event in events] == expected
    client.get("/none?token=hunter2")
    process.send_signal(signal.SIGTERM)
    assert (process.wait(), process.stderr.read()) == (0, "")
    assert "hunter2" not in process.said


@pytest.mark.slow
def test_live_records_too(drinks_file, tmp_path):
    events = [*unit(0), *unit(17, "juice")]
    command = [sys.executable, "-m", "nextact", "live", drinks_file, "-", "--last-action", "pack"]
    lines = "\n".join(map(json.dumps, events))
    subprocess.run(
        [*command, "--record", tmp_path / "log"],
        input=lines,
        text=True,
        capture_output=True,
        check=True,
    )
    data = nextact.read(tmp_path / "log")
    assert [(e.goal, e.complete, len(e.segments)) for e in data.values()] == [
        ("tea", True, 4),
        ("juice", True, 4),
    ]


def test_a_new_file_takes_over_and_a_bad_one_does_not(
    drinks_file, make_drinks, serve, quick, eventually
):
    client, events = serve(drinks_file), [event | {"id": n} for n, event in enumerate(unit(0))]
    first = client.tick("bench", events[0])
    new = nextact.fit(make_drinks(seed=3), "markov")
    new.save(spare := drinks_file.with_name("new.nextact"))
    other = nextact.fit(nextact.datasets.simulate(3), "markov")

    def problem():
        return client.get("/healthz").json()["problems"].get("model", "")

    for spoil, reason in [
        (lambda: drinks_file.write_bytes(spare.read_bytes()[:-99]), "damaged"),
        (lambda: other.save(drinks_file), "cannot serve the session 'bench'"),
        (drinks_file.unlink, "no"),
    ]:
        before = problem()
        spoil()
        eventually(lambda: reason in problem() != before)  # noqa: B023
        assert 'nextact_problem{part="model"} 1' in client.get("/metrics").text
        assert (
            client.tick("fresh", action="take", start=1, reset=True, goal="tea", Cup="small")[
                "next"
            ]
            == first["next"]
        )
        client.delete("/v1/sessions/fresh")
    assert client.get("/healthz").json()["status"] == "degraded"

    Path(spare).replace(drinks_file)
    eventually(lambda: client.get("/healthz").json()["model"] == "markov")
    live = Subjects(Session(new, subject="bench"))
    expected = [live.answer(event | {"time": 100 + n}) for n, event in enumerate(events[:2])]
    assert client.tick("bench", events[0]) == first
    assert client.tick("bench", events[1], time=101) == json.loads(json.dumps(expected[1]))
    assert (problem(), "nextact_model_swaps_total 1" in client.get("/metrics").text) == ("", True)


def test_clients_that_write_times_in_different_ways_share_a_log(drinks_model, tmp_path):
    for name, start in enumerate(["2024-03-10 18:30", "2024-03-10 18:30+02:00", 5]):
        answers(drinks_model, [{"action": "take", "start": start}], tmp_path, str(name))
    hours = [episode.until(0).clock for episode in nextact.read(tmp_path).values()]
    assert [hour and hour.hour for hour in hours] == [18, 18, None]
