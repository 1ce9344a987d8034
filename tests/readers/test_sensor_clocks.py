"""Sensor tables are on the clock of their labels and in its unit, or are refused."""

from datetime import datetime, timedelta

import pytest

import nextact
from nextact import InputError
from nextact.readers.features import attach_features, feature_episode

LABELS = "episode,start,end,action\n" + "".join(f"{e},0,20,x\n{e},20,60,y\n" for e in "abc")
NINE = datetime(2024, 3, 1, 9)


def readings(time=lambda t: t, header="episode,time,x", episodes="abc", rows=120):
    return f"{header}\n" + "".join(
        f"{e},{time(i / 2)},{i}\n" for e in episodes for i in range(rows)
    )


def dated(hours, zone=""):
    return "time,x\n" + "".join(f"{NINE + timedelta(hours=h)}{zone},{h}\n" for h in hours)


@pytest.fixture
def attach(saved):
    def attached(table, labels=LABELS, day_starts=None, **options):
        data = nextact.read(saved(labels), day_starts=day_starts)
        return attach_features(data, saved(table, "imu.csv"), **options)

    return attached


@pytest.mark.parametrize("factor", [1000, 50, 2, 1 / 60, 1 / 3600])
def test_times_in_another_unit(attach, factor):
    with pytest.raises(InputError, match=r"for 'a', whose labels last 60 s.*'time \(ms\)'"):
        attach(readings(lambda t: t * factor))


def test_the_header_settles_the_unit(attach):
    data = attach(readings(lambda t: t * 1000, "episode,time (ms),x"))
    assert data["a"].streams["features"].times[:3].tolist() == [0, 0.5, 1]


def test_one_episode_in_another_unit(attach):
    table = readings(episodes="ab") + readings(lambda t: t * 1000, "", "c")
    with pytest.raises(InputError, match="for 'c'"):
        attach(table)


def test_a_long_recording_may_be_meant(attach):
    with pytest.raises(InputError, match="trim=True"):
        attach(readings(rows=600))
    assert attach(readings(rows=600), trim=True)["a"].streams["features"].times[1] == 0.5
    with pytest.raises(InputError, match=r"time \(ms\)"):
        attach(readings(lambda t: t * 1000), trim=True)


def test_one_logger_may_stop_early(attach):
    data = attach(readings(episodes="ab") + readings(header="", episodes="c", rows=20))
    assert len(data["c"].streams["features"]) == 20


@pytest.mark.parametrize("shift", [25, 5000])
def test_a_clock_with_another_zero(attach, shift):
    with pytest.raises(InputError, match="clock"):
        attach(readings(lambda t: t + shift))


def test_a_model_refuses_another_unit(attach, saved):
    schema = attach(readings()).schema
    with pytest.raises(InputError, match=r"every 500 s.*every 0.5 s"):
        feature_episode(saved(readings(lambda t: t * 1000, episodes="a"), "new.csv"), schema)


@pytest.mark.parametrize(
    ("shift", "zones", "message"),
    [(-1, ("", ""), "apart"), (0, ("+01:00", ""), "zone"), (0, ("", "+01:00"), "zone")],
)
def test_another_time_zone(attach, shift, zones, message):
    labels = f"start,end,action\n{NINE}{zones[0]},{NINE + timedelta(hours=8)}{zones[0]},x\n"
    with pytest.raises(InputError, match=message):
        attach(dated([shift + i / 60 for i in range(480)], zones[1]), labels)


def test_each_day_takes_its_rows(attach):
    labels = f"start,end,action\n{NINE},{NINE + timedelta(hours=50)},x\n"
    data = attach(dated(range(51)), labels, day_starts="08:30")
    assert [e.streams["features"].values[[0, -1], 0].tolist() for e in data.values()] == [
        [0, 23],
        [24, 47],
        [48, 50],
    ]


@pytest.mark.parametrize("episode", ["", "episode,"])
def test_each_person_gets_their_own_rows(attach, episode):
    cell = "v," * bool(episode)
    labels = f"{episode}subject,start,end,action\n{cell}ann,0,2,x\n{cell}bob,0,2,y\n"
    rows = "".join(f"{cell}ann,{t},1\n{cell}bob,{t},2\n" for t in range(3))
    data = attach(f"{episode}subject,time,x\n{rows}", labels)
    assert [e.streams["features"].values[:, 0].tolist() for e in data.values()] == [
        [1] * 3,
        [2] * 3,
    ]


def test_recordings_are_not_shuffled_together(attach):
    with pytest.raises(InputError, match="row 122: the times start afresh"):
        attach(readings(header="walk,time,x"), "start,end,action\n0,60,x\n")
