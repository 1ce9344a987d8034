import gzip
import json
import math

import pytest

import nextact
from nextact import InputError

CODED = [(10, "wash"), (20, "wash"), (20, "cut"), (20, "beep"), (35, "cut")]
RIGHT = [("wash", 10, 20), ("cut", 20, 35), ("beep", 20, 20)]
MEDIA = {"file": {"1": ["a.mp4"]}, "media_info": {"length": {"a.mp4": 60.0}}}
TABULAR = (
    "Observation id,Observation duration,Observation type,Time offset (s),Media duration (s),"
    "Status,Total length,Time,Subject,Behavior,Behavioral category,Modifier #1,Behavior type,Time,"
    "Image index\n"
)
AGGREGATED = (
    "Observation id,Observation type,Time offset (s),Coding duration,Media duration (s),Subject,"
    "Behavior,Behavioral category,Behavior type,Start (s),Stop (s),Image index start,"
    "Image index stop\n"
)


def project(events, **observation):
    kinds = {"wash": "State event", "cut": "State event with coding map", "beep": "Point event"}
    ethogram = {code: {"code": code, "type": kind} for code, kind in kinds.items()}
    rows = [[time, "", code, "", "", *rest] for time, code, *rest in events]
    observations = {"o": {"type": "MEDIA", "events": rows, **observation}}
    return json.dumps({"behaviors_conf": ethogram, "observations": observations})


def tabular(events, offset=0, media="60.000", kind="Media file(s)"):
    """The three columns before Subject are a user's variables."""
    rows = (f"o,25,{kind},{offset},{media},adult,0.3,noon,,{e}\n" for e in events)
    return TABULAR + "".join(rows)


def every_form(offset):
    events = [(time + offset, code) for time, code in CODED]
    marked = list(zip(events, ["START", "STOP", "START", "POINT", "STOP"], strict=True))
    yield "a.boris", project(events, **MEDIA, **{"time offset": offset})
    yield "a.csv", tabular([f"{code},,,{mark},{t:.3f},1" for (t, code), mark in marked], offset)
    spans = (
        f"o,Media file,{offset},25,60.000,No focal subject,{code},,"
        f"{'POINT' if a == b else 'STATE'},{a + offset:.3f},{b + offset:.3f},NA,NA\n"
        for code, a, b in RIGHT
    )
    yield "b.csv", AGGREGATED + "".join(spans)
    yield (
        "old.csv",
        f"Observation id,o\n\nTime offset (s),{offset}\n\n"
        "Time,Media file path,Total length,FPS,Subject,Behavior,Behavioral category,Status\n"
        + "".join(f"{t},a.mp4,{max(60, 35 + offset)},25,,{c},,{m}\n" for (t, c), m in marked),
    )


@pytest.mark.parametrize("offset", [0, 100, -15.5, 1_700_000_000.123])
def test_the_offset_is_taken_off_and_the_media_give_the_length(saved, offset):
    for name, content in every_form(offset):
        episode = nextact.read(saved(content, name))["o"]
        assert list(episode.segments) == RIGHT
        assert episode.duration == (35 if name == "old.csv" and offset > 25 else 60)
        assert episode.origin is None


def test_an_event_before_the_offset_is_refused(segments):
    with pytest.raises(InputError, match=r"observation 'o', row 1.*time offset of 100"):
        segments(project(CODED, **{"time offset": 100}), "a.boris")


def test_only_the_first_players_media_make_the_length(saved):
    export = tabular(["beep,,,POINT,1.000,1"], media="20.000;30.000|45.000")
    assert nextact.read(saved(export))["o"].duration == 50
    lengths = {"length": {"a.mp4": 20, "b.mp4": 30, "c.mp4": 45}}
    media = {"file": {"1": ["a.mp4", "b.mp4"], "2": ["c.mp4"]}, "media_info": lengths}
    assert nextact.read(saved(project(CODED, **media), "a.boris"))["o"].duration == 50
    limited = project(CODED, **media, **{"observation time interval": [5, 40]})
    assert nextact.read(saved(limited, "a.boris"))["o"].duration == 40


def test_creation_dates_are_taken_off(segments):
    info = {
        "length": {"a.mp4": 20, "b.mp4": 30},
        "media_creation_time": {"/v/a.mp4": 1_700_000_000, "/v/b.mp4": 1_700_005_000},
    }
    media = {"file": {"1": ["a.mp4", "b.mp4"]}, "media_info": info}
    events = [(1_700_000_010, "wash"), (1_700_005_005, "wash")]
    content = project(events, **media, media_creation_date_as_offset=True)
    assert segments(content, "a.boris") == {"o": [("wash", 10, 25)]}


def test_live_observations(saved):
    events = ["wash,,,START,100.000,NA", "wash,,,STOP,125.000,NA"]
    live = nextact.read(saved(tabular(events, media="NA", kind="Live observation")))["o"]
    assert live.duration == 125
    dated = project([(1_700_000_000 + time, code) for time, code in CODED], type="LIVE")
    episode = nextact.read(saved(dated, "a.boris"))["o"]
    assert (episode.origin, episode.duration) == (1_700_000_010, 25)


def test_pictures_without_times_need_a_rate(segments):
    events = [(math.nan, "wash", 1, "1.jpg"), (math.nan, "wash", 5, "5.jpg")]
    rows = ["wash,,,START,NA,1", "wash,,,STOP,NA,5"]
    for content, name in [
        (project(events, type="IMAGES", **{"time offset": 7}), "a.boris"),
        (tabular(rows, 7, "NA", "From directories of images"), "a.csv"),
        (AGGREGATED + "o,From pictures,7,NA,NA,,wash,,STATE,NA,NA,1,5\n", "a.csv"),
    ]:
        assert segments(content, name, fps=0.5) == {"o": [("wash", 0, 8)]}
        with pytest.raises(InputError, match=r"picture that has no time.*fps="):
            segments(content, name)


def test_states_pair_by_their_modifiers(segments, saved):
    rows = ["wash,,pot,START,1,", "wash,,cup,START,2,", "wash,,cup,STOP,3,", "wash,,pot,STOP,9,"]
    assert segments(tabular(rows)) == {"o": [("wash", 1, 9), ("wash", 2, 3)]}
    assert "modifiers are no part of an action" in " ".join(
        nextact.read(saved(tabular(rows))).notes
    )
    columns = {"action": "", "verb": "Behavior", "noun": "Modifier #1", "goal": "Status"}
    episode = nextact.read(saved(tabular(rows)), columns=columns)["o"]
    assert list(episode.segments) == [("wash pot", 1, 9), ("wash cup", 2, 3)]
    assert episode.goal == "adult"


def test_unpaired_events_are_reported(saved):
    data = nextact.read(saved(tabular(["wash,,,STOP,1,", "cut,,,START,2,"])))
    assert list(data["o"].segments) == [("cut", 2, None)]
    assert "row 3: with no stop" in data.notes[0]
    assert "row 2: stops with no start" in data.notes[1]
    data = nextact.read(saved(project([(1, "renamed")]), "a.boris"))
    assert "lacks 'renamed'" in data.notes[0]


def test_an_export_without_events_does_not_stop_a_folder(saved):
    saved(tabular([]), "empty.csv")
    data = nextact.read(saved(tabular(["beep,,,POINT,1,"])).parent)
    assert list(data) == ["o"]
    assert "empty.csv has no events" in data.notes[0]


def test_a_bad_time_names_its_row(segments):
    with pytest.raises(InputError, match="row 2 has a time that cannot be read"):
        segments(tabular(["beep,,,POINT,soon,"]))


def test_a_skipped_stop_does_not_shift_later_pairs(segments):
    rows = ["wash,,,START,1,", "wash,,,STOP,x,", "wash,,,START,5,", "wash,,,STOP,7,"]
    export = tabular([*rows, "cut,,,POINT,8,5,5"])
    assert segments(export, skip_bad_rows=True) == {"o": [("wash", 1, None), ("wash", 5, 7)]}
    with pytest.raises(InputError, match="row 2 has 16 cells"):
        segments(tabular(["cut,,,POINT,8,5,5"]) + "\n" + tabular(rows[2:]))


def test_joined_exports_totals_and_compression(segments):
    export = tabular(["beep,,,POINT,1,"]) + tabular(["beep,,,POINT,2,"]) + "Total,50\n"
    right = {"o": [("beep", 1, 1), ("beep", 2, 2)]}
    assert segments(export) == right
    packed = gzip.compress(project([(1, "beep"), (2, "beep")]).encode())
    assert segments(packed, "a.boris.gz") == right


def test_a_modifier_may_serve_as_context(saved):
    path = saved(tabular(["beep,,pot,POINT,1,"]))
    assert "'Modifier #1'" in "".join(nextact.read(path).notes)
    (episode,) = nextact.read(path, context="Modifier #1").values()
    assert episode.until(1).context == {"Modifier #1": "pot"}
