"""Logs as process tools, diaries and analytics export them: read rightly, or asked about."""

import gzip
import io
import random
import re
from datetime import datetime, timedelta

import pandas as pd
import pytest

import nextact
from nextact import InputError
from nextact.errors import naming_flags

DAY = "2024-03-01"
H = 3600


def listed(data):
    return {key: list(episode.segments) for key, episode in data.items()}


def sessions(header):
    """Twelve people, at the same time, who each log in, search and pay."""
    rng, rows = random.Random(0), []
    for person in range(12):
        at = datetime(2024, 3, 1, 9)
        for action in ("login", "search", "pay"):
            at += timedelta(seconds=rng.randint(1, 500))
            rows.append((at, f"u{person},{at},{action}\n"))
    return f"{header},timestamp,event\n" + "".join(row for _, row in sorted(rows))


def test_a_row_full_of_role_names_is_no_header(segments):
    rows = "a,Start,0,0,Start,Start,Start,Start,Start\na,cut,0,5,w,w,w,w,w\n"
    right = {"a": [("Start", 0, 0), ("cut", 0, 5)]}
    assert segments("case,activity,start,end,p,q,r,s,u\n" + rows) == right
    by_number = {"episode": 1, "action": 2, "start": 3, "end": 4}
    assert segments("Fall,Was,Von,Bis,p,q,r,s,u\n" + rows, columns=by_number) == right
    assert segments(rows, columns=by_number) == right


@pytest.mark.parametrize("first", [f"video,{DAY} 09:00:00,step", f"a,{DAY}T09:00:00Z,x"])
def test_a_table_without_a_header_keeps_its_first_row(segments, first):
    read = segments(f"{first}\n{first}\n", columns={"episode": 1, "start": 2, "action": 3})
    assert [len(rows) for rows in read.values()] == [2]


def test_what_is_not_read_is_named(saved):
    table = "My log\nstart,end,action,mood\n0,1,x,good\n# checked\n,,,tired\n\n"
    notes = "\n".join(nextact.read(saved(table)).notes)
    for said in ("row 1: above the header", "row 4: comments", "row 5: with no", "used: 'mood'"):
        assert said in notes
    assert "6" not in re.sub(r"\S*steps.csv", "", notes)


@pytest.mark.parametrize("header", ["user_id", "Patient", "operator", "ticket", "shopper_id", "id"])
def test_a_column_of_people_or_cases_gives_episodes(segments, header):
    read = segments(sessions(header))
    assert set(read) == {f"u{person}" for person in range(12)}
    assert {tuple(s.action for s in rows) for rows in read.values()} == {("login", "search", "pay")}
    assert len(segments(sessions(header), columns={"episode": "", "subject": ""})) == 1


def test_who_acts_splits_a_video_but_never_a_case(saved):
    rows = ",start,end,action\na,ann,0,1,x\na,bob,1,2,y\nb,ann,0,1,x\n"
    for header in ("case,user", "Case ID,Resource", "cycle,operator"):
        assert list(nextact.read(saved(header + rows))) == ["a", "b"]
    assert list(nextact.read(saved("video,user" + rows))) == ["a#ann", "a#bob", "b"]
    own = nextact.read(saved("case,user" + rows.replace("bob", "ann")))
    assert own["a"].subject == "ann"
    assert list(nextact.read(saved(f"user,time,action\nann,{DAY},x\n"))) == ["steps"]


def test_the_number_of_an_action_is_no_episode(segments):
    assert len(segments("start,end,action,verb_id,step_id\n0,1,x,1,7\n1,2,y,1,8\n2,3,x,1,7\n")) == 1


@pytest.mark.parametrize(
    ("table", "message", "options", "right"),
    [
        ("start,end,action\n09:00,17:15,x", "--unit min", {"unit": "min"}, (9 * H, 17.25 * H)),
        ("start,end,action\n0:00,7:30,x", "--unit min", {"unit": "min"}, (0, 7.5 * H)),
        ("start,end,action\n0:00,7:30,x", "--unit s", {"unit": "s"}, (0, 450)),
        ("start,end,action\n23:00,24:00:00,x", "--unit min", {"unit": "min"}, (23 * H, 24 * H)),
        (f"date,start,end,action\n{DAY},0:00,7:00,x", "--unit", {"unit": "min"}, (0, 7 * H)),
        (f"start,duration,action\n{DAY} 9:00,0:05,x", "--unit min", {"unit": "min"}, (0, 300)),
        (f"start,duration,action\n{DAY} 9:00,5,x", "--unit min", {"unit": "min"}, (0, 300)),
        ("start date,end date,action\n45352,45353,x", "--unit days", {"unit": "days"}, (0, 24 * H)),
        ("start,end,action\n24-03-01,24-03-02,x", "ymd", {"date_order": "ymd"}, (0, 24 * H)),
        ("Von,end,action\n2,5,x", "--columns start=1", {"columns": {"start": 1}}, (2, 5)),
        ("start,end,Type\n2,5,x", "action=Type", {"columns": {"action": "Type"}}, (2, 5)),
        (
            f"start,end,action\n{DAY}T09:00+01:00,{DAY} 09:05,x",
            "row 2 has a time with no time zone.*--timezone",
            {"timezone": "Europe/Berlin"},
            (0, 300),
        ),
    ],
)
def test_what_a_file_leaves_open_is_asked(segments, table, message, options, right):
    with naming_flags(), pytest.raises(InputError, match=message):
        segments(table)
    assert segments(table, **options) == {"steps": [("x", *right)]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sessions("Kunde"), "'Kunde'.*episode=1"),
        ("name,start,end,what\nann,0,1,x\nann,1,2,y\n", "'name' stays the same.*action=4"),
        ("time,action\n5000000000,x\n6000000000,y", "no Unix time"),
        ("start,action,episode_complete\n0,x,nein", "'nein'.*neither yes nor no"),
        ("0,1,x\nstart,end,action\n1,2,y", "row 1 looks like an action"),
        ("start,end,action\n0,1,x\n,2,", "row 3 has a time but no action"),
        (f"date,start,end,action\n{DAY},09:30:00,09:20:00,x", "ends before it starts"),
        ("start,end,action\n0,1,x\naction,end,start\ny,2,1", "row 3: 'action'"),
    ],
)
def test_no_guess_stands_in_for_an_answer(segments, table, message):
    with naming_flags(), pytest.raises(InputError, match=message):
        segments(table)


@pytest.mark.parametrize(
    ("table", "right"),
    [
        ("video,start,end,action\nv,0:00,7:30,x\nv,7:30,9:00,y", [(0, 450), (450, 540)]),
        ("start,end,action\n0:00,7:30,x\n7:30,45:00,y", [(0, 450), (450, 2700)]),
        ("start,end,action\n22:00,1:00,x\n1:00,7:00,y", [(22 * H, 25 * H), (25 * H, 31 * H)]),
        ("time,action\n23:59:30,x\n00:01:00,y", [(24 * H - 30,) * 2, (24 * H + 60,) * 2]),
        (
            f"date,start,end,action\n{DAY},22:00:00,1:00:00,x\n{DAY},1:00:00,7:00:00,y",
            [(0, 3 * H), (3 * H, 9 * H)],
        ),
        (f"start,duration,action\n{DAY} 9:00,0:05,x\n{DAY} 9:05,1:10,y", [(0, 300), (300, 4500)]),
        (f"start,duration,action\n{DAY} 9:00,5:00,x\n{DAY} 9:05,1:10,y", [(0, 300), (300, 370)]),
        (f"start,duration,action\n{DAY} 9:00,5,x\n{DAY} 9:05,70,y", [(0, 300), (300, 4500)]),
        (
            "start,duration,action\n9:00:00,1500,x\n9:00:01.5,500,y",
            [(32400, 32401.5), (32401.5, 32402)],
        ),
        (f"Complete Timestamp,Activity\n{DAY} 9:00,x\n{DAY} 9:05,y", [(0, 0), (300, 300)]),
        ("date,time,action\n45352,9:00:00,x\n45353,9:00:00,y", [(0, 0), (24 * H, 24 * H)]),
        ("end,duration,action\n5,2,x\n9,1,y", [(3, 5), (8, 9)]),
        (f"start,end,action\n,{DAY} 9:00,x\n{DAY} 9:05,{DAY} 9:06,y", [(0, 0), (300, 360)]),
        ("time,action\n202403010900,x\n202403011000,y", [(0, 0), (H, H)]),
        ("time,action\n31.12.99 23:00,x\n1.1.00 0:00,y", [(0, 0), (H, H)]),
        ("time,action\n2024/03/01 09:00+01:00,x\n2024/03/01 09:00 UTC,y", [(0, 0), (H, H)]),
        ("time,Phase\n2,x\n5,y", [(2, 5), (5, None)]),
        ("start \tend\taction\t\n-----\t---\t---\n0\t\t1 \tx\t\t\n1\t2\t\t\ty", [(0, 1), (1, 2)]),
        ("start\t\tend\t\taction\n0\t1\tx\n1\t2\ty", [(0, 1), (1, 2)]),
        ("\tstart\tend\taction\tnote\n7\t0\t1\tx\n8\t1\t2\ty", [(0, 1), (1, 2)]),
        ("start\tend\taction\n0\t\tx\n1\t2\ty\t", [(0, 0), (1, 2)]),
    ],
)
def test_what_a_file_settles_is_read(segments, table, right):
    assert [*segments(table).values()] == [[("x", *right[0]), ("y", *right[1])]]


def test_a_named_zone_gives_the_time_that_passed(saved):
    spring = "2024-03-31 01:30:00", "2024-03-31 03:30:00"
    for start, end in (spring, (1711845000, 1711848600)):
        path = saved(f"start,end,action\n{start},{end},x")
        episode = nextact.read(path, timezone="Europe/Berlin")["steps"]
        assert (episode.duration, str(episode.until(0).clock)) == (H, f"{spring[0]}+01:00")
    with pytest.raises(InputError, match="Did you mean 'Europe/Berlin'"):
        nextact.read(path, timezone="Europe/Berln")


@pytest.mark.parametrize(
    "header",
    [
        "case:concept:name,concept:name,org:resource,start_timestamp,time:timestamp",
        "Case ID,Activity,Resource,Start Timestamp,Complete Timestamp",
        "_CASE_KEY,ACTIVITY_EN,USER_NAME,EVENTTIME,END_TIME",
        "case,event,org:resource,startTime,completeTime",
        "Case_ID,Activity,Resource,Start_Time,End_Time",
        "case_id,activity_id,resource_id,start,complete",
    ],
)
def test_the_headers_of_process_tools(segments, header):
    rows = f"\n7,x,ann,{DAY} 9:00,{DAY} 9:05\n7,y,bob,{DAY} 9:05,{DAY} 9:06"
    assert segments(header + rows) == {"7": [("x", 0, 300), ("y", 300, 360)]}


def test_a_stop_finds_its_own_start(segments):
    rows = "\n1,x,a,start,0\n1,x,b,start,1\n1,x,b,complete,2\n1,x,a,suspend,3\n1,x,a,ate_abort,9"
    for column in ("activity_instance_id", "resource"):
        header = f"case_id,activity,{column},lifecycle_id,timestamp"
        assert segments(header + rows) == {"1": [("x", 0, 9), ("x", 1, 2)]}
    scheduled = "time,lifecycle,action\n0,SCHEDULE,x\n4,COMPLETE,x"
    assert segments(scheduled) == {"steps": [("x", 4, 4)]}


def xes(*events):
    listed = "".join(
        f'<event><string key="concept:name" value="{name}"><string key="concept:name" value="?"/>'
        f'</string><string key="lifecycle:transition" value="{phase}"/>'
        f'<string key="org:resource" value="r{minute}"/><string key="outcome" value="{minute}"/>'
        f'<date key="time:timestamp" value="{DAY}T09:{minute:02}:00.000+01:00"/></event>'
        for name, phase, minute in events
    )
    return (
        '<?xml version="1.0"?><log xmlns="http://www.xes-standard.org/"><global scope="event">'
        '<string key="concept:name" value="name"/></global><trace/>'
        f'<trace>{listed}<string key="concept:name" value="c1"/><int key="cost" value="4"/></trace>'
        "</log>"
    )


def test_xes(saved, tmp_path):
    log = xes(("a", "complete", 0), ("b", "schedule", 1), ("b", "start", 2), ("b", "complete", 5))
    saved(gzip.compress(log.encode()), "logs/log.xes.gz")
    for source in (saved(log, "log.xes"), tmp_path / "logs"):
        data = nextact.read(source, context=["case:cost", "org:resource"])
        assert listed(data) == {"c1": [("a", 0, 0), ("b", 120, 300)]}
        assert data["c1"].until(400).context == {"case:cost": 4, "org:resource": "r2"}
        assert "traces with no event" in data.notes[0]
    for damaged in (log[:-20], "<log/>", '<!DOCTYPE log [<!ENTITY a "b">]><log>&a;</log>'):
        with pytest.raises(InputError, match=r"log\.xes"):
            nextact.read(saved(damaged, "log.xes"))


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_any_file_may_be_gzipped(segments, kind):
    frame, plain = pd.DataFrame({"start": [0], "end": [2], "action": ["x"]}), io.BytesIO()
    getattr(frame, f"to_{kind.replace('xlsx', 'excel')}")(plain, index=False)
    packed = gzip.compress(plain.getvalue())
    assert segments(packed, f"take.{kind}.gz") == {"take": [("x", 0, 2)]}
    with pytest.raises(InputError, match="cannot be unpacked"):
        segments(packed[:-9], f"take.{kind}.gz")


def test_a_file_given_twice_is_read_once(saved, tmp_path):
    path = saved("start,end,action\n0,1,x")
    assert listed(nextact.read([path, tmp_path])) == {"steps": [("x", 0, 1)]}


BAD_ROWS = ["b,soon,9,z", "b,9,8,z", "b,8,9,", "b,8,9,z,5", 'b,8,9,"z', "b,-1,9,z", f"b,{DAY},9,z"]


@pytest.mark.parametrize("row", BAD_ROWS)
def test_a_bad_row_names_the_option_that_skips_it(saved, row):
    path = saved(f"episode,start,end,action\na,0,1,x\n{row}\n,2,3,y\n")
    with naming_flags(), pytest.raises(InputError, match=r"row 3.*--skip-bad-rows"):
        nextact.read(path)
    data = nextact.read(path, skip_bad_rows=True)
    assert listed(data) == {"a": [("x", 0, 1)], "b": [("y", 2, 3)]}
    assert any(re.match(r"Left out: \S+, row 3", note) for note in data.notes)


def test_every_skipped_row_is_listed(saved, cli):
    path = saved("episode,start,end,action\na,0,1,x\n" + "\n".join(BAD_ROWS * 2) + "\na,1,2,y" * 3)
    printed = cli("inspect", path, "--skip-bad-rows").out
    rows = re.findall(r"\d+", " ".join(re.findall(r"Left out: \S+, rows? ([\d, ]+)", printed)))
    assert sorted(map(int, rows)) == list(range(3, 17))
    lines = saved('{"sta\n{"episode": 1, "start": 0, "end": 1, "action": "x"}\n[1]', "a.jsonl")
    assert listed(nextact.read(lines, skip_bad_rows=True)) == {"1": [("x", 0, 1)]}
    with pytest.raises(InputError, match="is not a time"):
        nextact.read(saved("start,action\nsoon,x"), skip_bad_rows=True)


def test_a_factorys_log_is_the_same_as_csv_and_as_xes(real_data):
    folder = real_data / "production"
    as_csv = nextact.read(folder / "Production.csv", timezone="Europe/Helsinki")
    assert listed(as_csv) == listed(nextact.read(folder / "Production.xes"))
    assert (len(as_csv), sum(len(e.segments) for e in as_csv.values())) == (225, 4953)


@pytest.mark.parametrize(
    ("dataset", "name", "advice", "counts"),
    [
        ("ordonez", "OrdonezB_ADLs.txt", [], (1, 493)),
        (
            "ordonez",
            "OrdonezB_Sensors.txt",
            [("'Location'", {"columns": {"action": 3}})],
            (1, 2334),
        ),
        ("cataract101", "annotations.csv", [("fps=", {"fps": 25})], (101, 1266)),
        (
            "metrica",
            "Sample_Game_1_RawEventsData.csv",
            [
                ("as in columns={'action': 'Type'}", {"columns": {"action": "Type"}}),
                ("skip_bad_rows=True", {"skip_bad_rows": True}),
            ],
            (1, 1744),
        ),
    ],
)
def test_real_logs_need_only_what_their_errors_name(real_data, dataset, name, advice, counts):
    path, options = real_data / dataset / name, {}
    for message, more in advice:
        with pytest.raises(InputError, match=re.escape(message)):
            nextact.read(path, **options)
        options |= more
    data = nextact.read(path, **options)
    assert (len(data), sum(len(episode.segments) for episode in data.values())) == counts
