"""What `write_segments` keeps of a dataset, besides its segments."""

import pytest

import nextact
from nextact.readers import write_segments

HEADER = "episode,subject,start,end,action\n"
LOGS = {
    "people": "m,A,0,5,ask\nm,B,3,9,reply\nm,A,9,11,thank\nalone,C,2,4,wait\n",
    "dates": "m,A,2024-03-01 09:00:00.25,2024-03-01 09:00:30,ask\n"
    "m,B,2024-03-01 09:00:20,2024-03-01 09:01:00,reply\n",
    "summer time": "m,A,2024-03-30T22:00:00+01:00,2024-03-31T07:00:00+02:00,sleep\n"
    "m,A,2024-03-31T07:00:00+02:00,2024-03-31T08:00:00+02:00,eat\n",
}


def facts(data):
    return [
        (
            (e.id, e.recording, e.subject, e.group, e.duration, e.complete, list(e.segments)),
            [str(e.clock_at(segment.start)) for segment in e.segments],
            list(e.until(e.duration).others),
        )
        for e in data.values()
    ]


@pytest.mark.parametrize("log", LOGS)
def test_subjects_recordings_and_dates_read_back(tmp_path, log):
    (tmp_path / "log.csv").write_text(HEADER + LOGS[log])
    write_segments(tmp_path / "copy.csv", data := nextact.read(tmp_path / "log.csv"))
    assert facts(nextact.read(tmp_path / "copy.csv")) == facts(data)


def test_one_person_of_several_keeps_their_id(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + LOGS["people"])
    write_segments(tmp_path / "copy.csv", nextact.read(tmp_path / "log.csv").subset(["m#B"]))
    assert nextact.read(tmp_path / "copy.csv")["m#B"].subject == "B"


@pytest.mark.parametrize("takes", [1, 3])
@pytest.mark.parametrize("seconds", [1, 20_000])
def test_a_repetitive_episode_that_ended_is_not_read_back_as_endless(tmp_path, takes, seconds):
    for rows in range(2, 60, 3):
        steps = [("ab"[i % 2], i * seconds, (i + 1) * seconds) for i in range(rows)]
        write_segments(tmp_path / "copy.csv", dict.fromkeys("xyz"[:takes], steps))
        assert all(episode.complete for episode in nextact.read(tmp_path / "copy.csv").values())
