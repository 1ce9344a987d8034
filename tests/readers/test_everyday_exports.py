"""Shift logs, diaries and studies, as their programs save them."""

import json
from datetime import datetime, timedelta

import pytest

import nextact
from nextact import InputError
from nextact.cli.app import main
from nextact.readers import write_segments

STEPS = ["open", "check", "fix", "test", "close"]


def dated(header, row, cases=8, apart=200):
    """A row for each step of each case, which begin `apart` minutes from one another."""
    lines = [
        row(case, step, datetime(2024, 6, 13, 8) + timedelta(minutes=case * apart + step * 17))
        for case in range(cases)
        for step in range(len(STEPS))
    ]
    return "\n".join([header, *lines])


def actions(data):
    return [[segment.action for segment in episode.segments] for episode in data.values()]


@pytest.mark.parametrize("case", ["Order No", "application_id", "stay_id"])
@pytest.mark.parametrize("who", ["Operator", "user"])
def test_cases_are_not_split_by_who_works_on_them(saved, case, who):
    table = dated(f"{case},step,{who},time", lambda c, s, t: f"{c},{STEPS[s]},w{(c + s) % 3},{t}")
    assert actions(nextact.read(saved(table))) == [STEPS] * 8


def test_a_patients_stays_are_their_episodes(saved):
    table = dated("patient,stay_id,step,time", lambda c, s, t: f"p{c % 3},{c},{STEPS[s]},{t}")
    data = nextact.read(saved(table))
    assert actions(data) == [STEPS] * 8
    assert [episode.group for episode in data.values()][:4] == ["p0", "p1", "p2", "p0"]


def test_a_column_that_may_hold_the_workers_cases_is_asked_about(saved):
    table = dated("batch,step,operator,time", lambda c, s, t: f"b{c},{STEPS[s]},w{c % 2},{t}")
    with pytest.raises(InputError, match="'batch' has its own first and last steps"):
        nextact.read(saved(table))
    assert len(nextact.read(saved(table), columns={"episode": "batch"})) == 8
    assert len(nextact.read(saved(table), columns={"episode": ""})) == 2


def test_what_users_look_at_is_no_case(saved):
    row = "{},{},p{},{}".format
    table = dated("user,step,page_id,time", lambda c, s, t: row(c, STEPS[s], (c + s) % 11, t))
    assert actions(nextact.read(saved(table))) == [STEPS] * 8


def test_one_users_timesheet_is_not_split_by_client(saved):
    header = "Client,User,Task,Description,Start"
    table = dated(header, lambda c, s, t: f"c{s % 2},al,,{STEPS[s]},{t}", cases=1)
    assert actions(nextact.read(saved(table))) == [STEPS]


def test_machines_have_their_own_states_but_do_not_split_a_part(saved):
    row = "m{},{},{}".format
    states = dated("machine,state,time", lambda c, s, t: row(c, STEPS[s], t), cases=2, apart=3)
    assert actions(nextact.read(saved(states))) == [STEPS] * 2
    part = dated("machine,operation,time", lambda c, s, t: row(s // 2, STEPS[s], t), cases=1)
    assert actions(nextact.read(saved(part))) == [STEPS]


def study(header, ids, in_order=False):
    rows = [(5 * i, f"{name},{5 * i},{5 * i + 4},{STEPS[i]}") for name in ids for i in range(5)]
    return "\n".join(
        [f"{header},start,end,action", *(row for _, row in (sorted(rows) if in_order else rows))]
    )


@pytest.mark.parametrize(
    "table",
    [
        study("participant", "abc"),
        study("participant,trial", [f"{p},{t}" for p in "abc" for t in (1, 2)]),
        study("participant,block,trial", [f"{p},{b},1" for p in "abc" for b in "xy"]),
    ],
)
def test_people_recorded_apart_do_not_see_each_other(saved, tmp_path, table):
    data = nextact.read(saved(table))
    assert actions(data) == [STEPS] * len(data)
    assert any("do not see each other" in note for note in data.notes)
    write_segments(tmp_path / "again.csv", data)
    for read in (data, nextact.read(tmp_path / "again.csv")):
        assert not any(episode.until(9).others for episode in read.values())
        assert sorted([*{read[name].group for name in fold}] for fold in read.folds(3)) == [
            ["a"],
            ["b"],
            ["c"],
        ]


@pytest.mark.parametrize(
    "table",
    [
        study("speaker", "ab"),
        study("participant", "ab", in_order=True),
        study("participant,episode", ["a,1", "b,1"]),
        study("participant,session", ["a,1", "b,1", "c,2", "d,2"]),
    ],
)
def test_people_recorded_together_see_each_other(saved, table):
    assert all(len(e.until(9).others) == 1 for e in nextact.read(saved(table)).values())


def test_predicting_for_one_subject_still_reads_the_others(saved, tmp_path, capsys):
    rows = [
        row
        for take in range(30)
        for row in (f"{take},left,0,9,{'ab'[take % 2]}", f"{take},right,10,12,{'xy'[take % 2]}")
    ]
    path, model = saved("\n".join(["video,subject,start,end,action", *rows])), tmp_path / "m"
    nextact.fit(nextact.read(path)).save(model)
    with pytest.raises(SystemExit):
        main(["predict", str(model), str(path), "--subject", "right", "--at", "5", "--json"])
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["episode"] for line in lines] == [f"{take}#right" for take in range(30)]
    assert [line["next"][0]["action"] for line in lines] == ["x", "y"] * 15


@pytest.mark.parametrize(
    "table",
    [
        "start,action\n0700,a\n0745,b\n1200,c",
        "date,start,action\n2024-06-13,700,a\n2024-06-13,745,b\n2024-06-13,1200,c",
        "date,time,action\n20240613,080000,a\n20240613,131700,b",
        "date;start;action\n13.06.2024;7.00;a\n13.06.2024;7.45;b",
    ],
)
def test_times_of_day_without_a_colon_are_not_taken_for_seconds(saved, table):
    with pytest.raises(InputError, match="looks like a time of day"):
        nextact.read(saved(table))
    assert len(nextact.read(saved(table), unit="s")) == 1


def test_dates_beside_seconds_are_used_or_named(saved):
    table = "date,start,end,action\n2024-06-13,0,40,a\n2024-06-13,40,90,b\n"
    assert "Columns not used: 'date'" in nextact.read(saved(table)).notes[-1]
    with pytest.raises(InputError, match="'date' starts afresh"):
        nextact.read(saved(table + "2024-06-14,0,30,a\n2024-06-14,30,80,b\n"))


def test_a_time_whose_cell_lost_its_format_is_asked_about(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["start", "end", "action"], [7 / 24, 8 / 24, "a"], [8 / 24, 17 / 24, "b"]):
        book.active.append(row)
    book.save(path := tmp_path / "day.xlsx")
    with pytest.raises(InputError, match="number for a time"):
        nextact.read(path)
    assert nextact.read(path, unit="days")["day"].segments[0] == ("a", 25_200, 28_800)


def test_a_night_shift_goes_on_under_its_date(segments):
    shift = [("22:00", "a"), ("23:30", "b"), ("01:00", "c"), ("05:00", "d")]
    table = "date,time,event\n" + "".join(
        f"2024-06-{d},{t},{a}\n" for d in (13, 14) for t, a in shift
    )
    starts = [(action, start / 3600) for action, start, _ in segments(table)["steps"]]
    assert starts[:5] == [("a", 0), ("b", 1.5), ("c", 3), ("d", 7), ("a", 24)]


@pytest.mark.filterwarnings("error")
def test_a_shift_may_end_with_a_running_action(segments):
    table = "date,start,end,action\n2024-06-13,23:00,23:30,a\n2024-06-13,0:30,running,b"
    assert segments(table, unit="min")["steps"] == [("a", 0, 1800), ("b", 5400, None)]


def test_a_twelve_hour_clock_does_not_put_the_afternoon_first(saved):
    day = ["8:00,mail", "12:00,lunch", "1:00,code"]
    table = "date,start,action\n" + "".join(f"2024-06-{d},{row}\n" for d in (13, 14) for row in day)
    with pytest.raises(InputError, match=r"row 4 goes back in time.*12-hour"):
        nextact.read(saved(table))


def test_a_date_typed_once_holds_for_its_day(segments):
    table = "date,start,end,action\n2024-06-13,7:00,8:00,a\n,8:00,9:00,b\n2024-06-14,7:00,8:00,a"
    assert segments(table) == {"steps": [("a", 0, 3600), ("b", 3600, 7200), ("a", 86_400, 90_000)]}


def test_short_clock_times_say_how_they_were_read(saved):
    path = saved("start,end,action\n0:00,0:15,a\n0:15,2:30,b")
    assert "minutes and seconds" in nextact.read(path).notes[0]
    assert not nextact.read(path, unit="min").notes


@pytest.mark.parametrize("odd", [0, 1718265600])
def test_the_odd_one_among_unix_times_is_the_bad_row(saved, odd):
    table = f"time,action\n1718265600000,a\n{odd},b\n1718265609000,c\n1718265612000,d"
    with pytest.raises(InputError, match=r"row 3: its start is not a Unix time.*this row"):
        nextact.read(saved(table))
    assert nextact.read(saved(table), skip_bad_rows=True)["steps"].duration == 12


@pytest.mark.parametrize("row", ["4.50001E+12,0,a", "1,1.71032E+12,a"])
def test_numbers_that_a_spreadsheet_cut_short_are_refused(saved, row):
    with pytest.raises(InputError, match="lost its last digits"):
        nextact.read(saved(f"case,time,action\n{row}"))


def test_a_months_name_may_stand_between_slashes(segments):
    table = "time,action\n13/Jun/24 11:00 AM,a\n13/Jun/24 1:00 PM,b"
    assert segments(table)["steps"][1] == ("b", 7200, 7200)


@pytest.mark.parametrize(("day", "hours"), [("03-30", 23), ("10-26", 25), ("03-16", 24)])
def test_a_possible_change_of_summer_time_names_the_option(saved, day, hours):
    start = datetime.fromisoformat(f"2024-{day} 12:00")
    path = saved(f"start,end,action\n{start},{start + timedelta(days=1)},a")
    assert any("timezone" in note for note in nextact.read(path).notes) == (hours != 24)
    data = nextact.read(path, timezone="Europe/Berlin")
    assert (data["steps"].duration, data.notes) == (hours * 3600, ())


def test_an_export_that_lost_its_seconds_still_overlaps(saved):
    def export(name, seconds, cases):
        row = ("{},{},{:%Y-%m-%d %H:%M}" + seconds).format
        return saved(dated("case,step,time", lambda c, s, t: row(c, STEPS[s], t), cases), name)

    assert actions(nextact.read([export("a.csv", ":27", 3), export("b.csv", "", 5)])) == [STEPS] * 5


def test_a_copy_of_an_undated_episode_counts_once(saved):
    def take(name, starts):
        return "".join(
            f"{name},{start},{step}\n" for start, step in zip(starts, STEPS, strict=True)
        )

    header, first = "episode,time,action\n", take("a", [0, 3.2, 7.9, 9, 15])
    files = [
        saved(header + first, "old.csv"),
        saved(header + first + take("b", range(5)), "new.csv"),
    ]
    assert list(nextact.read(files)) == ["a", "b"]
    numbered = [saved(header + take("b", range(5)), name) for name in ("x.csv", "y.csv")]
    assert len(nextact.read(numbered)) == 2
