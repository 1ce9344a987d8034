import json
from itertools import pairwise

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError
from nextact.readers.tracks.files import TrackFiles
from nextact.readers.tracks.placing import placed
from nextact.video import attach_tracks, video_episodes

SIZE = 200, 100
FRAMES = np.arange(100) / 10


def people(tmp_path, text, name="take.txt", subjects=(), **video):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    (tracks,) = TrackFiles(path).of(["take"], alone=True).values()
    return placed(tracks, subjects, **(video or {"frame_times": FRAMES, "size": SIZE}))


def cvat(*tracks, size=SIZE):
    stated = "<original_size><width>{}</width><height>{}</height></original_size>".format(*size)
    return f"<annotations><meta><task>{stated}</task></meta>{''.join(tracks)}</annotations>"


def track(*shapes, id=0, label="person"):
    return f'<track id="{id}" label="{label}">{"".join(shapes)}</track>'


def box(frame, left, keyframe=1, outside=0, rotation=0, name=""):
    place = f'xtl="{left}" ytl="10" xbr="{left + 40}" ybr="30" rotation="{rotation}"'
    flags = f'frame="{frame}" keyframe="{keyframe}" outside="{outside}"'
    return f'<box {flags} {place}><attribute name="name">{name}</attribute></box>'


SAME = {
    "MOT results": "1,7,20,10,40,20,0.9,-1,-1,-1\n2,7,40,10,40,20,0.8,-1,-1,-1\n",
    "MOT truth": "1,7,20,10,40,20,1,1,1\n1,8,0,0,9,9,0,3,1\n2,7,40,10,40,20,1,1,0.5\n",
    "from frame 0": "0,7,20,10,40,20\n1,7,40,10,40,20\n",
    "with spaces": "1 7 20 10 40 20 -1 -1 -1 0 \n2 7 40 10 40 20 -1 -1 -1 0 \n",
    "floats": "1.0e+00,7.0e+00,20,10,40,20,1\n2.0e+00,7.0e+00,40,10,40,20,1\n",
    "relative": "1,7,0.1,0.1,0.2,0.2,1,-1,-1,-1\n2,7,0.2,0.1,0.2,0.2,1,-1,-1,-1\n",
    "untracked rows": "2,7,40,10,40,20\n1,-1,0,0,9,9\n1,7,20,10,40,20\n",
    "corners": "x_min,y_min,x_max,y_max,tracker_id,frame\n20,10,60,30,7,0\n40,10,80,30,7,1\n",
    "x1 to x2": "frame;id;x1;y1;x2;y2\n1;7;20,0;10;60;30\n2;7;40;10;80;30\n",
    "x0 to x1": "time,person,x0,y0,x1,y1\n0,7,20,10,60,30\n0.1,7,40,10,80,30\n",
    "AVA": "take,0000,.1,.1,.3,.3,80,7\ntake,0,.1,.1,.3,.3,9,7\ntake,0.1,.2,.1,.4,.3,9,7\ntake,1\n",
    "CVAT": cvat(track(box(0, 20), box(1, 40), id=7)),
    "CVAT of a smaller copy": cvat(track(box(0, 20), box(1, 40), id=7)),
}


@pytest.mark.parametrize("form", SAME)
def test_every_format_gives_the_same_boxes(tmp_path, form):
    name, size = "take.xml" if "CVAT" in form else "take.txt", SIZE
    size = (800, 400) if "smaller" in form else size
    found = people(tmp_path, SAME[form], name, frame_times=FRAMES, size=size)
    assert list(found) == ["7"]
    assert found["7"].times.tolist() == [0, 0.1]
    assert np.allclose(found["7"].boxes, [[0.1, 0.1, 0.3, 0.3], [0.2, 0.1, 0.4, 0.3]])


def test_frames_take_the_times_that_their_video_gives_them(tmp_path):
    uneven = np.array([0, 0.1, 0.9, 1.0])
    found = people(tmp_path, "1,1,5,5,9,9\n3,1,5,5,9,9\n", frame_times=uneven, size=SIZE)
    assert found["1"].times.tolist() == [0, 0.9]


@pytest.mark.parametrize("listed", [True, False])
def test_a_later_keyframe_changes_nothing_before_it(tmp_path, listed):
    def rows(goal):
        between = [box(n, 20 + (goal - 20) * n / 40, keyframe=0) for n in range(1, 40) if listed]
        shapes = box(0, 20), *between, box(40, goal), box(41, goal, outside=1)
        return people(tmp_path, cvat(track(*shapes)), "take.xml")["0"].box_stream(4, 5)

    near, far = rows(30), rows(150)
    assert np.array_equal(near.until(3.9).values, far.until(3.9).values)
    assert near.mask[:, 0].tolist() == [True] * 17 + [False] * 4
    assert far.values[16, 0] == pytest.approx(170 / 200)


def test_a_gap_is_masked_and_rows_stop_once_a_person_is_lost(tmp_path):
    frames = [*range(11, 22), *range(41, 52)]
    rows = people(tmp_path, "".join(f"{n},1,5,5,9,9\n" for n in frames), fps=10)["1"].box_stream(
        2, 99
    )
    assert (rows.times[0], rows.times[-1]) == (1, 15)
    assert rows.times[rows.mask.all(1)].tolist() == [1, 1.5, 2, 4, 4.5, 5]
    assert rows.description.columns[0] == "x in pixels"


@pytest.mark.parametrize("seed", range(5))
def test_cutting_a_file_short_changes_no_earlier_row(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lines = [
        f"{frame},{person},{rng.integers(5, 90)},5,9,9\n"
        for frame in range(1, 100, rng.integers(1, 12))
        for person in (1, 2)
        if frame == 1 or rng.random() < 0.6
    ]
    cut = int(lines[len(lines) // 2].split(",")[0])
    early = [line for line in lines if int(line.split(",")[0]) < cut]
    whole, short = (
        people(tmp_path, "".join(each), fps=10)["1"].box_stream(10, (cut - 2) / 10)
        for each in (lines, early)
    )
    assert np.array_equal(whole.values, short.values)
    assert np.array_equal(whole.mask, short.mask)


def test_a_turned_box_is_enclosed(tmp_path):
    found = people(tmp_path, cvat(track(box(0, 20, rotation=90))), "take.xml")
    assert np.allclose(found["0"].boxes, [[30 / 200, 0, 50 / 200, 0.4]])


def test_cvat_names_people_by_an_attribute_or_a_label_and_joins_their_tracks(tmp_path):
    text = cvat(
        track(box(0, 20, name="ann"), box(1, 20, outside=1, name="ann")),
        track(box(1, 60, name="ann"), id=1),
        track(box(0, 90), id=2, label="bob"),
    )
    found = people(tmp_path, text, "take.xml", subjects=["ann", "bob"])
    assert {name: each.times.tolist() for name, each in found.items()} == {
        "ann": [0, 0.1],
        "bob": [0],
    }


def test_keypoints_are_shares_of_the_box_and_masked_one_by_one(tmp_path):
    def skeleton(frame, outside):
        nose = f'<points label="nose" outside="{outside}" points="30,15"/>'
        return f'<skeleton frame="{frame}">{nose}<points label="toe" points="60,30"/></skeleton>'

    named = '<box frame="0" xtl="20" ytl="10" xbr="60" ybr="30"><attribute name="id">0</attribute>'
    xml = cvat(track(named + "</box>", id=5), track(skeleton(0, 0), skeleton(1, 1)))
    table = "frame,id,x,y,w,h,Nose_x,Nose_y,toe_x,toe_y\n"
    table += "1,0,20,10,40,20,30,15,60,30\n2,0,20,10,40,20,nan,,60,30\n"
    for name, text in {"take.xml": xml, "take.csv": table}.items():
        rows = people(tmp_path, text, name)["0"].keypoint_stream(["nose", "toe"], 10, 0.1)
        assert np.allclose(rows.values, [[0.25, 0.25, 1, 1], [0, 0, 1, 1]])
        assert rows.mask.tolist() == [[True] * 4, [False, False, True, True]]


def test_boxes_without_ids_are_linked_but_never_matched_to_subjects(tmp_path):
    text = "".join(
        f"take,{n},{left + n / 50},.1,{left + 0.2 + n / 50},.9,{action}\n"
        for n in range(3)
        for left in ((0.1, 0.6) if n % 2 else (0.6, 0.1))
        for action in (12, 80)
    )
    found = people(tmp_path, text, "take.csv")
    assert np.allclose(
        [found[name].boxes[:, 0] for name in "12"], np.add([[0.1], [0.6]], [0, 0.02, 0.04])
    )
    with pytest.raises(InputError, match="has boxes but no ids"):
        attach_tracks(Dataset([Episode("take", [("a", 0, 2)], subject="1")]), tmp_path / "take.csv")


def test_a_mot_sequence_is_found_by_its_folder_and_states_its_rate_and_size(tmp_path):
    people(tmp_path, "1,1,20,10,40,20,1,1,1\n5,1,20,10,40,20,1,1,1\n", "take/gt/gt.txt")
    (tmp_path / "take/seqinfo.ini").write_text("[Sequence]\nframeRate=2\nimWidth=200\nimHeight=100")
    episode = attach_tracks(Dataset([Episode("take", [("a", 0, 1)])]), tmp_path)["take"]
    assert episode.duration == 2
    assert np.allclose(episode.streams["boxes"].values[0], [0.2, 0.2, 0.2, 0.2])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1,1,5,5,9,9\n1,1,6,5,9,9\n", "row 2: the same id has another box"),
        ("a.txt", "1,1,5,5,-9,9\n", "row 1: its box lacks a side, or is inside out"),
        ("a.txt", "1,1,5,oops,9,9\n2,1,5,5,9,9\n", "row 1: 'oops' is not a number"),
        ("a.txt", "1.5,1,5,5,9,9\n", "is not a frame's number"),
        ("a.txt", "1,1,5,5,9\n", "too few columns"),
        ("a.txt", "1,902,0.1,0.1,0.3,0.3,80,7\n", "may be AVA, or MOT"),
        ("a.txt", "500,1,5,5,9,9\n", "runs to frame 499, but its video has 100"),
        ("a.txt", "1,1,5,150,9,9\n", "outside its video, of 200 x 100"),
        ("a.xml", cvat(track(box(0, 5)), size=(100, 200)), "one of them is turned"),
        ("a.xml", cvat('<image id="0"/>'), "Export it as CVAT for video"),
        ("a.xml", cvat(track('<box frame="0"/>')), "it lacks 'xtl'"),
        ("a.xml", cvat(*[track(box(0, 5, name="ann"))] * 2), "two tracks in frame 0"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        people(tmp_path, text, name)


@pytest.fixture
def walks(tmp_path):
    """Two people in each take, who stand, walk and lie for a few seconds each, out of step."""
    rng, labels = np.random.default_rng(0), ["episode,subject,start,end,action"]
    (tmp_path / "tracks").mkdir()
    for take in range(5):
        lines = []
        for person in (1, 2):
            edges = np.cumsum([0, *rng.integers(2, 5, 6)])
            for n, (start, end) in enumerate(pairwise(edges)):
                action = ("stand", "walk", "lie")[(n + person) % 3]
                labels.append(f"t{take},{person},{start}.0,{end}.0,{action}")
                for frame in range(start * 10, end * 10):
                    left = 300 + 8 * (frame - start * 10) * (action == "walk") + rng.normal()
                    size = "120,40" if action == "lie" else "40,120"
                    if not (person == 2 and 40 <= frame < 60):
                        lines.append(f"{frame + 1},{person},{left:.1f},50,{size},1,-1,-1,-1")
        (tmp_path / f"tracks/t{take}.txt").write_text("\n".join(lines))
    (tmp_path / "steps.csv").write_text("\n".join(labels))
    return tmp_path


@pytest.mark.slow
def test_tracks_serve_with_no_video_in_batch_and_live(cli, walks):
    model, new = walks / "m.nextact", walks / "tracks/t0.txt"
    fit = "fit", walks / "steps.csv", "--tracks", walks / "tracks", "-o", model
    assert "Give their rate with --fps" in cli(*fit).err
    assert "Give --unit s" in cli(*fit, "--fps", 10).err
    assert cli(*fit, "--fps", 10, "--unit", "s").status == 0
    ticks = list(map(json.loads, cli("live", model, "--tracks", new, "--fps", 10).out.splitlines()))
    unseen = [(t["subject"], t["time"]) for t in ticks if "not in view" in t["problems"]]
    assert [time for who, time in unseen if who == "2" and time < 9] == [
        n / 4 for n in range(17, 24)
    ]

    fitted, truth = nextact.load(model), nextact.read(walks / "steps.csv")
    episodes, right = video_episodes(None, fitted.schema, tracks=new, fps=10), []
    for tick in ticks[:100]:
        key = f"t0#{tick['subject']}"
        forecast = fitted.forecast(episodes[key].until(tick["time"]))
        action, probability = tick["current"][0].values()
        assert forecast.at(0)[action] == pytest.approx(probability, abs=1e-3)
        right.append(action == truth[key].until(tick["time"]).segments[-1].action)
    assert np.mean(right) > 0.85
    ran = cli("predict", model, "--tracks", new, "--fps", 10, "--at", 5, "--json")
    assert [json.loads(line)["episode"] for line in ran.out.splitlines()] == ["t0#1", "t0#2"]
    assert "Nothing is seen of 't0#2' in 'boxes' at 5 s" in ran.err


def test_a_subject_without_a_track_is_told_the_names(walks):
    data = Dataset([Episode("t0", [("walk", 0, 9)], subject="ann")])
    with pytest.raises(InputError, match="is of 'ann', but the tracks are of '1', '2'"):
        attach_tracks(data, walks / "tracks", fps=10)


def test_real_cvat_files(real_data):
    files = TrackFiles(real_data / "annotation-tools/cvat")
    strided, jaad = (placed(each, fps=10) for each in files.of(files.names).values())
    assert (strided["0"].times.tolist(), strided["0"].ends.tolist()) == ([1.0], [1.3])
    assert list(strided["1"].points) == ["1", "2", "3"]
    assert np.allclose(
        jaad["0_246_1894"].boxes[0] * [1920, 1080, 1920, 1080], [1066, 656, 1091, 703]
    )
