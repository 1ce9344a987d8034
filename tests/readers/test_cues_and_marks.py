import json

import pytest

import nextact
from nextact import InputError

FIRST, SECOND = "00:01.000 --> 00:03.000", "00:03.000 --> 00:05.000"


@pytest.mark.parametrize(
    "body",
    [
        f"{FIRST} align:start\n \nwash\n\n{SECOND}\ncut",
        f"{FIRST}\nwash\n \n\n{SECOND}\n \ncut\n \n",
        f"1\n{FIRST}\nwash\n \n2\n{SECOND}\ncut",
        f"one\n{FIRST}\nwash\n\t\ntwo\n{SECOND}\ncut",
        f"{FIRST}\nwash\n \nNOTE checked\n\n{SECOND}\n<ruby>cut<rt>kat</rt></ruby>",
        f"{FIRST}\nwash\n{SECOND}\ncut",
    ],
)
def test_lines_of_spaces_and_missing_blank_lines(segments, body):
    assert segments(f"WEBVTT\n\n{body}", "a.vtt") == {"a": [("wash", 1, 3), ("cut", 3, 5)]}


def test_each_voice_in_a_cue_is_a_subject(segments):
    cue = f"WEBVTT\n\n{FIRST}\n<v Ann>wash</v>\n<v.loud Bob>cut</v>"
    assert segments(cue, "a.vtt") == {"a#Ann": [("wash", 1, 3)], "a#Bob": [("cut", 1, 3)]}


def test_an_arrow_may_be_text(segments):
    assert segments(f"1\n{FIRST}\nleft --> right", "a.srt") == {"a": [("left --> right", 1, 3)]}


def test_no_cue_or_text_is_lost_in_silence(saved):
    data = nextact.read(saved(f"WEBVTT\n\n{FIRST}\n\n{SECOND}\ncut", "a.vtt"))
    assert "row 3: cues with no text" in data.notes[0]
    for stray in (f"more\ntext\n{SECOND}\ncut", "NOTES", "00:03.000 -> 00:05.000\ncut"):
        with pytest.raises(InputError, match="row 6"):
            nextact.read(saved(f"WEBVTT\n\n{FIRST}\nwash\n\n{stray}", "a.vtt"))


def test_via_reports_other_marks_and_keeps_videos_apart(saved):
    project = {
        "attribute": {"1": {"aname": "step", "type": 1, "options": {"0": "stale"}}},
        "file": {key: {"fname": f"{key}/v.mp4"} for key in "12"},
        "view": {key: {"fid_list": [key]} for key in "12"},
        "metadata": {
            "a": {"vid": "1", "z": [2, 6], "av": {"1": "0"}},
            "b": {"vid": "2", "z": [1, 3], "av": {"1": "cut"}},
            "c": {"vid": "2", "z": [4], "av": {"1": "cup"}},
            "d": {"vid": "2", "z": [4, 5], "av": {}},
        },
    }
    data = nextact.read(saved(json.dumps(project), "a.json"))
    read = {key: list(episode.segments) for key, episode in data.items()}
    assert read == {"1/v.mp4": [("0", 2, 6)], "2/v.mp4": [("cut", 1, 3)]}
    assert "rows 3, 4: no labelled segment" in data.notes[0]


def test_only_audacitys_own_numbers_are_always_seconds(segments):
    assert segments("1500\t4000\twash\n", "a.txt", unit="ms") == {"a": [("wash", 1.5, 4)]}
    assert segments("1.000000\t4.000000\twash\n", "a.txt", fps=25) == {"a": [("wash", 1, 4)]}
