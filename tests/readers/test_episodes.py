"""Who acts in an episode, in which recording, and at what local time."""

import pickle
from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact


def others(data):
    return {key: sorted(episode.until(0).others) for key, episode in data.items()}


def clocks(episode):
    return [episode.until(start).clock.isoformat() for _, start, _ in episode.segments]


def test_the_subjects_of_a_recording_see_one_another(saved):
    path = saved(
        "video,subject,start,end,action\n"
        "v,ann,0,9,talk\nv,bob,2,4,nod\nv,,1,2,noise\nw,ann,0,1,nod\n"
    )
    data = nextact.read(path)
    assert {key: (e.recording, e.subject, e.group) for key, e in data.items()} == {
        "v#ann": ("v", "ann", "ann"),
        "v#bob": ("v", "bob", "bob"),
        "v": ("v", None, None),
        "w": ("w", "ann", "ann"),
    }
    assert others(data) == {"v#ann": ["bob"], "v#bob": ["ann"], "v": [], "w": []}
    assert data["v#bob"].until(3).others["ann"].segments == [("talk", 0, None)]
    assert others(nextact.read(path, subject="bob")) == {"v": []}


def test_recordings_that_only_share_an_id_stay_apart(saved):
    header = "episode,subject,start,end,action\n"
    monday = saved(header + "1,ann,0,1,x\n1,bob,0,1,x\n", "mon.csv")
    tuesday = saved(header + "1,ann,0,1,x\n1,cy,0,1,x\n", "tue.csv")
    assert others(nextact.read([monday, tuesday])) == {
        "mon.csv/1#ann": ["bob"],
        "mon.csv/1#bob": ["ann"],
        "tue.csv/1#ann": ["cy"],
        "tue.csv/1#cy": ["ann"],
    }


def test_a_tools_subjects_are_kept(saved):
    cues = "WEBVTT\n\n00:01.000 --> 00:02.000\n<v A>ask\n\n00:02.000 --> 00:03.000\n<v B>reply\n"
    assert others(nextact.read(saved(cues, "talk.vtt"))) == {"talk#A": ["B"], "talk#B": ["A"]}


@pytest.mark.parametrize(
    ("written", "zone", "clock"),
    [
        ("2024-03-01T09:00:00+05:30", timedelta(hours=5.5), "2024-03-01T09:00:00+05:30"),
        ("2024-03-01 23:30:00-0800", timedelta(hours=-8), "2024-03-01T23:30:00-08:00"),
        ("2024-03-01T09:00:00Z", timedelta(0), "2024-03-01T09:00:00+00:00"),
        ("2024-03-01T09:00:00", None, "2024-03-01T09:00:00"),
        ("1.3.2024 9:00", None, "2024-03-01T09:00:00"),
    ],
)
@pytest.mark.parametrize("blank_row", ["", ",\n"])
def test_the_clock_is_the_local_time_as_written(saved, written, zone, clock, blank_row):
    episode = nextact.read(saved(f"time,action\n{blank_row}{written},x\n"))["steps"]
    assert episode.timezone == (None if zone is None else timezone(zone))
    assert clocks(episode) == [clock]


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 10**13), st.sampled_from([-8, 1, 2])),
        min_size=1,
        unique_by=lambda row: row[1],
    )
)
def test_each_start_keeps_its_own_offset(tmp_path_factory, rows):
    zero = datetime.fromisoformat("2024-01-01T00:00Z")
    moments = [
        (case, (zero + timedelta(microseconds=after)).astimezone(timezone(timedelta(hours=hours))))
        for case, after, hours in rows
    ]
    path = tmp_path_factory.getbasetemp() / "zones.csv"
    path.write_text("case,time,action\n" + "".join(f"{case},{at},x\n" for case, at in moments))
    for key, episode in nextact.read(path).items():
        assert clocks(episode) == [at.isoformat() for case, at in sorted(moments) if case == key]


def test_summer_time_begins_within_an_episode():
    written = pd.to_datetime(["2024-03-30 22:00", "2024-03-31 07:00"]).tz_localize("Europe/Berlin")
    (episode,) = nextact.read(pd.DataFrame({"time": written, "action": "x"})).values()
    episode = pickle.loads(pickle.dumps(episode))
    assert clocks(episode) == ["2024-03-30T22:00:00+01:00", "2024-03-31T07:00:00+02:00"]
    assert episode.until(24 * 3600).clock.isoformat() == "2024-03-31T23:00:00+02:00"
    local = [datetime(2024, 3, day, 23, tzinfo=episode.timezone) for day in (30, 31)]
    assert [moment.timestamp() - episode.origin for moment in local] == [3600, 24 * 3600]
