import json

import av
import numpy as np
import pytest

from nextact.readers import inspect

LOG = (
    "episode,start,end,action\n"
    + "".join(f"a,{2 * i},{2 * i + 1},wash hands\n" for i in range(6))  # Rows 2 to 7.
    + "b,0,1,Wash  hands\nb,1,3,wash hnads\nb,2,4,step 1\nb,4,5,step 2\nb,4,5,step 2\n"
    + "b,5,99,wash hands\nb,900,,\x1b[31mred\n"
)


def rows_of(inspection, kind):
    return [[row for _, row in found.rows] for found in inspection.findings if found.kind == kind]


def test_each_finding_names_its_rows(saved):
    inspection = inspect(saved(LOG))
    assert rows_of(inspection, "spelling") == [[8], [9]]
    assert sorted(rows_of(inspection, "rare")) == [[8], [9], [10], [11, 12], [14]]
    assert rows_of(inspection, "duplicate") == [[11, 12]]
    assert rows_of(inspection, "overlap") == [[10, 12]]
    assert rows_of(inspection, "long") == [[13]]
    assert rows_of(inspection, "gap") == [[14]]
    assert inspection.actions["wash hands"] == (7, 1, 1, 94)
    assert inspection.durations["gaps"] == (6, 1, 1, 801)
    assert inspection.durations["overlaps"] == (2, 1, 1, 1)


def test_the_command(saved, cli):
    path = saved(LOG)
    ran = cli("inspect", path)
    assert ran.status == 0
    assert f"'wash hnads' may be a typo of 'wash hands'. ({path}, row 9)" in ran.out
    assert "\x1b" not in ran.out
    report = json.loads(cli("inspect", path, "--json").out)
    assert report["segments"]["number"] == 13
    assert report["findings"][0]["rows"] == [{"file": str(path), "row": 8}]
    tidy = saved("A;B;C\n" + "".join(f"{i};{i + 1};wash\n" for i in range(3)))
    assert "Nothing looks wrong" in cli("inspect", tidy, "--columns", "start=A,end=B,action=C").out
    assert cli("inspect", tidy).status == 2


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    for name in ("a", "spare"):
        with av.open(folder / f"{name}.mp4", "w") as video:
            stream = video.add_stream("mpeg4", rate=5, width=16, height=16)
            for _ in range(10):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "u1"))))
            video.mux(stream.encode())
    (folder / "broken.mp4").write_text("not a video")
    return folder


def test_labels_against_videos(saved, videos, cli):
    path = saved("video,start,end,action\na.mp4,0,2,x\na.mp4,2,3,x\nlost,0,1,x\nbroken,0,1,x\n")
    findings = json.loads(cli("inspect", path, "--videos", videos, "--json").out)["findings"]
    rows = {found["kind"]: [at["row"] for at in found["rows"]] for found in findings}
    assert rows == {"past the end": [3], "no video": [4], "bad video": [5], "no labels": []}
    printed = cli("inspect", path, "--videos", videos).out
    assert printed.endswith(f"no labels: {videos / 'spare.mp4'} has no labels.\n")


def test_a_long_report_says_where_the_rest_is(saved, cli):
    path = saved("start,end,action\n" + "".join(f"{i},{i + 1},step {i}\n" for i in range(45)))
    assert "and 5 more, which to_dict() lists" in str(inspect(path))
    assert "rare: 35 more, which --json lists." in cli("inspect", path).out
