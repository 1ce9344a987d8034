import ast
import datetime as dt
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import nextact
from nextact import InputError, limits
from nextact.errors import naming_flags
from nextact.readers import inspect
from nextact.readers.settings import FixedSettings
from nextact.readers.text_files import read_text

CLEAN = "episode,start,end,action\na,0,12.5,wash\na,12.5,75,café\nb,1,3600,007\n"
ROWS = [("a", 0.0, 12.5, "wash"), ("a", 12.5, 75.0, "café"), ("b", 1.0, 3600.0, "007")]
HEADER = ["episode", "start", "end", "action"]
RIGHT = {"a": [("wash", 0, 12.5), ("café", 12.5, 75)], "b": [("007", 1, 3600)]}
BODY = CLEAN.partition("\n")[2]


def listed(data):
    return {key: list(episode.segments) for key, episode in data.items()}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("3600", "3.600"),
    "thousands commas": CLEAN.replace("3600", '"3,600"'),
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"'),
    "spaces": CLEAN.replace(",", "  "),
    "padding": CLEAN.replace(",", " , "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "header case": " Episode ,START, End,Action \n" + BODY,
    "video and label": "video,start,stop,label\n" + BODY,
    "case and activity": "Case ID,Start Time (s),endTime,Activity\n" + BODY,
    "step": "video_id,onset,offset,Step name\n" + BODY,
    "title": "Steps, from start to end\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n \n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "comment": CLEAN + "# checked twice\n",
    "joined files": CLEAN.replace("b,1", "episode,start,end,action\nb,1"),
    "totals": CLEAN + "Total,13.5,3687.5,\n",
    "footer": CLEAN + "Exported on Monday\n",
    "any order": "action,end,episode,start\n007,3600,b,1\ncafé,75,a,12.5\nwash,12.5,a,0\n",
    "index column": ",episode,start,end,action\n0,a,0,12.5,wash\n1,a,12.5,75,café\n2,b,1,3600,007",
    "merged cells": CLEAN.replace("a,12.5", ",12.5"),
    "durations": "episode,start,duration,action\na,0,12.5,wash\na,12.5,62.5,café\nb,1,3599,007",
    "clocks": CLEAN.replace("12.5", "0:12.5").replace("75", "01:15").replace("3600", "1:00:00.000"),
    "units in cells": CLEAN.replace("12.5", "12500 ms").replace("75", "1.25min"),
    "units in header": "episode,start_ms,End (min),action\nb,1000,60,007\n"
    "a,0,12.5 s,wash\na,12500,1.25,café",
    "row of units": "episode,start,end,action\n,ms,s,\n"
    "a,0,12.5,wash\na,12500,75,café\nb,1e3,3600,007",
    "format in header": "episode,start (min:sec),end,action\n" + BODY.replace("b,1", "b,0:01"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_as_the_clean_one(segments, form):
    assert segments(SAVED_AS[form]) == RIGHT


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Gemüse schälen", "cp1252"),
        ("cook\N{RIGHT SINGLE QUOTATION MARK}s knife", "cp1252"),
        ("añadir crème brûlée", "cp1252"),
    ],
)
def test_windows_encodings(segments, name, encoding):
    table = "start,end,action\n" + "0,1,wash\n" * 30_000 + f"1,2,{name}\n" * 3
    with pytest.warns(UserWarning, match="read as Western European"):
        assert segments(table.encode(encoding))["steps"][-1] == (name, 1, 2)


@pytest.mark.parametrize(("name", "encoding"), [("мыть руки", "cp1251"), ("切洋葱", "gbk")])
def test_another_code_page_is_asked_for(segments, name, encoding):
    table = f"start,end,action\n0,1,{name}\n".encode(encoding)
    with pytest.raises(InputError, match=r"steps\.csv is neither Unicode.*encoding="):
        segments(table)
    assert segments(table, encoding=encoding) == {"steps": [(name, 0, 1)]}


def test_labels_stay_text(segments):
    names = ["007", "NA", "1e3", "None", "nan", "1.0", "true", "total"]
    rows = "".join(f"01,{i},{i + 1},{name}\n" for i, name in enumerate(names))
    assert [s.action for s in segments("episode,start,end,action\n" + rows)["01"]] == names


def test_other_kinds_of_table(tmp_path, saved):
    pandas_frame = pd.DataFrame(ROWS, columns=HEADER)
    pandas_frame.to_parquet(tmp_path / "steps.parquet")
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    for source in (
        pandas_frame,
        pandas_frame.set_index("episode").astype({"action": "category"}),
        pl.DataFrame(ROWS, schema=HEADER, orient="row"),
        tmp_path / "steps.parquet",
        saved("\n".join(map(json.dumps, records)), "steps.jsonl"),
        saved(json.dumps(records, indent=1), "steps.json"),
        workbook(tmp_path / "steps.xlsx", notes=[["Read me"]], log=[["Title"], [], HEADER, *ROWS]),
        Path(__file__).with_name("saved") / "steps.xls",
        Path(__file__).with_name("saved") / "steps.ods",
    ):
        assert listed(nextact.read(source)) == RIGHT


def test_typed_times_in_frames():
    start = pd.to_datetime(["2024-03-01 09:00:00", "2024-03-01 09:00:30"]).tz_localize("CET")
    frame = pd.DataFrame(
        {"case": [7, 7], "start": start, "duration": pd.to_timedelta(["10s", None]), "step": [1, 2]}
    )
    for source in (frame, pl.from_pandas(frame)):
        assert listed(nextact.read(source)) == {"7": [("1", 0, 10), ("2", 30, None)]}


def test_spreadsheet_cells(tmp_path):
    rows = [
        HEADER,
        [1, dt.time(0, 0, 5), dt.time(0, 1, 2, 500_000), 7],
        [1, "1:10", dt.timedelta(hours=25), "007"],
    ]
    data = nextact.read(workbook(tmp_path / "a.xlsx", log=rows))
    assert listed(data) == {"1": [("7", 5, 62.5), ("007", 70, 90_000)]}


def test_minutes_and_seconds_that_a_spreadsheet_took_for_hours(tmp_path, segments):
    rows = [HEADER, ["a", dt.time(0, 10), dt.timedelta(hours=25, minutes=30), "wash"]]
    path = workbook(tmp_path / "a.xlsx", log=rows)
    with pytest.raises(InputError, match=r"whole minutes.*unit='min'.*unit='s'"):
        nextact.read(path)
    assert listed(nextact.read(path, unit="s")) == {"a": [("wash", 10, 1530)]}
    assert listed(nextact.read(path, unit="min")) == {"a": [("wash", 600, 91_800)]}
    assert segments("start,end,action\n0:10,25:30:00,wash") == {"steps": [("wash", 10, 1530)]}
    frame = pd.DataFrame({"start": pd.to_timedelta(["0min"]), "end": pd.to_timedelta(["2min"])})
    assert [e.duration for e in nextact.read(frame.assign(action="wash")).values()] == [120]


@pytest.mark.parametrize(
    ("table", "start", "end"),
    [
        ("start (ms),end,action\n4000,9000,x", 4, 9),
        ("start,end (min),action\n1,2,x", 60, 120),
        ("start;end;action\n980;1.250;x", 980, 1250),
        ("start;end;action\n0.980;1.250;x", 0.98, 1.25),
        ("start,end,action\n1m30s,1 h 2 min,x", 90, 3720),
        ("date,start,end,action\n2024-03-01,09:00:00,09:30:00,x", 0, 1800),
        ("Start Timestamp,Complete Timestamp,Activity\n3,8,x", 3, 8),
        ("start date,end date,action\n20240228,20240301,x", 0, 2 * 86_400),
        ("time,status,action\n1,ON,x\n5,OFF,x", 1, 5),
        ("time,type,action\n1,Started,x\n5,Completed,x", 1, 5),
    ],
)
def test_what_a_table_implies_of_its_times(segments, table, start, end):
    assert segments(table) == {"steps": [("x", start, end)]}


def test_ids_that_recur_in_each_session_are_kept_apart(segments):
    table = "session,trial,start,end,label\n1,a,0,4,x\n1,a,4,6,y\n2,a,0,5,y\n2,a,5,7,x\n"
    assert segments(table) == {"1/a": [("x", 0, 4), ("y", 4, 6)], "2/a": [("y", 0, 5), ("x", 5, 7)]}
    cycles = "video,cycle,start,end,label\na,1,0,4,x\na,1,4,6,y\na,2,6,8,x\na,2,8,9,y\n"
    assert list(segments(cycles)) == ["a"]


def test_each_sheet_without_ids_is_an_episode(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", mon=[HEADER[1:], [0, 1, "wash"]], tue=[HEADER[1:], [2, 3, "cut"]]
    )
    assert listed(nextact.read(path)) == {"mon": [("wash", 0, 1)], "tue": [("cut", 2, 3)]}
    assert listed(nextact.read(path, sheet="tue")) == {"tue": [("cut", 2, 3)]}
    with pytest.raises(InputError, match="Unknown sheet 'wed'"):
        nextact.read(path, sheet="wed")


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("2024-03-01T23:59:30", "2024-03-02 00:01:00.000", {}),
        ("2024-03-31T01:59:30+01:00", "2024-03-31T03:01:00+02:00", {}),
        ("2024-03-01T09:00:00Z", "2024-03-01 09:01:30 UTC", {}),
        ("1.3.2024 23:59:30", "2.3.2024 0:01", {}),
        ("3/13/24 11:59:30 AM", "3/13/24 12:01 PM", {}),
        ("01/02/2024 09:00:00", "01/02/2024 09:01:30", {"date_order": "mdy"}),
        ("01/02/2024 23:59:30", "02/02/2024 00:01:00", {"date_order": "dmy"}),
        ("1 Mar 2024 09:00:00", '"March 1, 2024 09:01:30"', {}),
        ("20240301235930", "20240302000100", {}),
        ("1709283600", "1709283690", {}),
        ("1709283600000", "1709283690000", {}),
        ("45352.375", "45352.37604166667", {"unit": "days"}),
    ],
)
def test_a_dated_episode_starts_at_its_first_action(segments, first, second, options):
    table = f"start,end,action\n{first},{second},wash\n"
    assert segments(table, **options) == {"steps": [("wash", 0, 90)]}


def test_the_origin_is_kept(saved):
    data = nextact.read(saved("case,timestamp,activity\na,1970-01-02T00:00:00Z,open\n"))
    assert data["a"].origin == 86_400
    assert nextact.read(saved(CLEAN))["a"].origin is None


def test_a_date_column_counts_only_where_an_episode_spans_days(segments):
    table = "case,date,start,end,action\na,2024-03-01,23:00,00:30,bake\na,2024-03-02,1:00,1:01,cut"
    assert segments(table) == {"a": [("bake", 0, 5400), ("cut", 7200, 7260)]}
    one_day = "video,date,start,end,action\na,2024-03-01,0:05,0:30,bake"
    both = "Case,Start Date,Start Time,End Date,End Time,Step\na,1.3.2024,9:00,3.3.2024,10:00,dry"
    assert segments(both) == {"a": [("dry", 0, 49 * 3600)]}
    assert segments(one_day) == {"a": [("bake", 5, 30)]}


@pytest.mark.parametrize(
    "table",
    [
        "start_frame,end_frame,action\n0,10,a\n10,30,b",
        "start,end,action\n0,10,a\n10,30,b",
        "start_frame,stop_frame,action\n0,9,a\n10,29,b",
        "start,end,action\n00:00:00:00,00:00:01:00,a\n00:00:00:10,00:00:02:10,b",
        "start (s),end (s),start_frame,action\n0,1,7,a\n1,3,7,b",
        "frame,label\n" + "".join(f"{i},{'ab'[i >= 10]}\n" for i in range(30)),
    ],
)
def test_frames(segments, table):
    assert segments(table, fps=10) == {"steps": [("a", 0, 1), ("b", 1, 3)]}


def test_numbers_with_decimals_are_not_frames(segments):
    assert segments(CLEAN, fps=30) == RIGHT


def test_columns_by_name_or_number(segments):
    assert segments(BODY, columns=dict(zip(HEADER, "1234", strict=True))) == RIGHT
    german = {"episode": "Folge", "start": "beginn", "end": "Ende", "action": "Tätigkeit"}
    assert segments("Titel\nFolge,Beginn,Ende,Tätigkeit\n" + BODY, columns=german) == RIGHT
    both = "start,end,activity,step\n0,1,tea,pour\n"
    data = {"steps": [("pour", 0, 1)]}
    assert segments(both, columns={"action": "step", "goal": "activity"}) == data


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("episode,start,end,action\n", "has no rows"),
        ("episode,start,end\na,0,1\n", "no action column.*--columns action="),
        (BODY, "it has no header"),
        (CLEAN.replace("75", "soon"), "row 3: 'soon' in 'end' is not a time"),
        (CLEAN.replace("75", "NaN"), "row 3: 'NaN' in 'end'"),
        (CLEAN.replace("75", "inf"), "row 3: 'inf' in 'end'"),
        (CLEAN.replace("75", "1e308"), "row 3: '1e308' in 'end'"),
        (CLEAN.replace("75", "1e20"), "row 3: 'café' has a time beyond the limit"),
        (CLEAN.replace("75", "1:75"), "row 3: '1:75' in 'end'"),
        (CLEAN.replace("75", "2"), "row 3: 'café' ends before it starts"),
        (CLEAN.replace("b,1", "b,-1"), "row 4: '007' starts before zero"),
        (CLEAN.replace("b,1", "b,"), "row 4: '007' has no start"),
        (CLEAN.replace("wash", ""), "row 2 has a time but no action"),
        (CLEAN.replace("wash", '"wash'), "row 2: a quotation mark"),
        (CLEAN.replace("12.5,wash", "12,5,wash"), "row 2 has 5 cells, but the header has 4"),
        (CLEAN + "a,80,81,x\n,82,83,y\n", "row 6 has no episode"),
        ("start_frame,end_frame,action\n0,9,a", "counts frames.*--fps"),
        ('start,end,action\n0,"1,234",a', "row 2: '1,234'.*--decimal point or --decimal comma"),
        ("time,action\n01/02/2024,a\n02/02/2024,b", "--date-order dmy or --date-order mdy"),
        ("time,action\n01/02/2024 9:00,a", "--date-order dmy or --date-order mdy"),
        ("time,action\n45352.375,a\n45352.37604166667,b", "--unit days"),
        ("date,time,action\n2024-03-01,09:15,a", "--unit min for hours and minutes"),
        ("time,action\n5,a\n2024-03-01,b", "row 3.*mixes dates"),
        ("start,end,action\n2024-03-01,5,a", "row 2 has a date in only one"),
        ("start,end,activity,step\n0,1,tea,pour", "both 'activity' and 'step'.*--columns action="),
        ("episode,start,action,goal\na,0,x,tea\na,1,y,soup", "row 3.*goal 'soup' here and 'tea'"),
        (
            "film,start,end,action\na,0,1,x\na,1,2,y\nb,0,3,x\nb,3,4,y",
            "'film'.*--columns episode=1",
        ),
        (
            "film,start,end,action\nb,3,4,y\na,0,2,x\nb,1,3,x\na,2,5,y",
            "'film'.*--columns episode=1",
        ),
        ("start,Ende,action\n0,4,x\n6,7,y", "'Ende' looks like one.*--columns end=2"),
        ("step,description,start,end\n1,wash,0,4", "'step' holds only numbers.*action=2"),
        ("start (min),duration,action\n1,4,x", "'duration' does not say what it counts"),
        ("time,action\n19:00:00,x\n20:00:00,y\n08:00:00,z", "row 4.*pass midnight"),
        (b"\x00\x01\x02", "not a text file"),
    ],
)
def test_a_fault_names_file_row_and_remedy(saved, table, message):
    with naming_flags(), pytest.raises(InputError, match=rf"steps\.csv.*{message}"):
        nextact.read(saved(table))
    with pytest.raises(InputError) as in_python:
        nextact.read(saved(table))
    assert not re.search(r" --\w", str(in_python.value))


@pytest.mark.parametrize(
    "table",
    [
        "start_frame,end_frame,action\n0,9,a",
        'start,end,action\n0,"1,234",a',
        "time,action\n01/02/2024,a\n02/02/2024,b",
        "time,action\n45352.375,a\n45352.37604166667,b",
        "start,end,Was\n0,1,a",
        "start,Ende,action\n0,4,x\n6,7,y",
        "step,description,start,end\n1,wash,0,4",
        "episode,start,action,goal\na,0,x,tea\na,1,y,soup",
    ],
)
def test_a_remedy_can_be_typed_into_python(saved, table):
    with pytest.raises(InputError) as error:
        nextact.read(saved(table))
    keyword, value = re.search(r"(\w+)=(\{.*?\}|'\w+'|\d+)", str(error.value)).groups()
    assert nextact.read(saved(table), **{keyword: ast.literal_eval(value)})


def test_messages_name_the_keyword_or_the_flag(saved, cli):
    path = saved("tier,subject,start,action\na,ann,0,x\na,ann,1,y\nb,bob,1,x\n")
    with pytest.raises(InputError, match=r"^columns= takes \{role: header\}.*'bogus'"):
        nextact.read(path, columns={"bogus": "x"})
    assert "--columns takes role=header" in cli("inspect", path, "--columns", "bogus=x").err
    notes = nextact.read(path).notes
    assert [note.split()[-1] for note in notes] == ["until_next=False.", "tier=.", "subject=."]
    notes = json.loads(cli("inspect", path, "--json").out)["notes"]
    assert [note.split()[-1] for note in notes] == ["--instants.", "--tier.", "--subject."]


def test_an_encoding_is_offered_only_where_it_can_be_given(saved):
    path = saved("start,end,action\n0,1,café\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="encoding='cp1250'"):
        nextact.read(path)
    with pytest.warns(
        UserWarning, match=r"Western European text, as in 'café'\. Save it as UTF-8\.$"
    ):
        read_text(path, FixedSettings())


def test_a_short_row_that_starts_with_a_hash_is_data(segments):
    table = "episode,start,end,action,length\n#1,0,1,x,long\n#2,3,4,y\n"
    assert segments(table) == {"#1": [("x", 0, 1)], "#2": [("y", 3, 4)]}


def test_other_columns_do_not_split_one_recording(segments):
    table = "start,end,action,hand\n4,6,c,left\n0,2,a,left\n2,4,b,right\n6,7,d,right\n"
    assert [s.action for s in segments(table)["steps"]] == list("abcd")


def test_half_a_surrogate_pair_is_spelled_out(segments):
    assert (
        segments('[{"start": 0, "end": 1, "action": "\\ud800"}]', "a.json")["a"][0].action
        == "\\ud800"
    )


def test_nan_in_json_is_no_blank(saved):
    with pytest.raises(InputError, match="row 1: 'NaN' in 'end'"):
        nextact.read(saved('{"start": 0, "end": NaN, "action": "a"}', "a.jsonl"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.json", "a.eaf"])
def test_a_damaged_file_is_named(saved, name):
    with pytest.raises(InputError, match=name):
        nextact.read(saved("PK not what it seems", name))


def test_limits_are_refused_before_parsing(saved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="nested too deeply"):
        nextact.read(saved("[" * 100_000, "deep.json"))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "start", "stray"
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(InputError, match="cells between the corners"):
        nextact.read(tmp_path / "sparse.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = 2**32
    with pytest.raises(InputError, match="bytes in an unpacked"):
        nextact.read(tmp_path / "packed.xlsx")
    monkeypatch.setattr(limits, "ROWS", limits.Limit(2, "rows"))
    with pytest.raises(InputError, match="3 rows is over the limit"):
        nextact.read(saved(CLEAN.replace("75", "never parsed")))


def test_a_column_may_be_numbered_with_an_int(saved, segments):
    table, right = "Was,Von,Bis\nwash,0,4\n", [("wash", 0, 4)]
    columns = {"action": 1, "start": 2, "end": np.int64(3)}
    assert segments(table, columns=columns) == {"steps": right}
    assert inspect(saved(table), columns=columns).data["steps"].segments == right
    with pytest.raises(InputError, match="Unknown column '0'"):
        segments(table, columns=columns | {"start": 0})
