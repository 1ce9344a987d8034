"""Layouts and feature stores, on small files in their published formats."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import InputError, bench, datasets
from nextact.datasets.clips import Clip, Video, episode_of
from nextact.datasets.public import pedestrian_crossing


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".npy"):
            np.save(path, content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def framewise(folder, videos, folds):
    """Videos of 60 frames, of which fold k tests the k-th."""
    files = {"mapping.txt": "0 take\n1 pour\n2 stir\n"}
    files |= {f"groundTruth/{video}.txt": "take\n" * 15 + "pour\n" * 45 for video in videos}
    for fold in range(folds):
        others = "".join(f"{video}.txt\n" for video in videos if video != videos[fold])
        files[f"splits/train.split{fold + 1}.bundle"] = others
        files[f"splits/test.split{fold + 1}.bundle"] = f"{videos[fold]}.txt\n"
    return write(folder, files)


@pytest.fixture
def gtea(tmp_path):
    return framewise(tmp_path, [f"S{subject}_Cheese_C1" for subject in (1, 2, 3, 4)], folds=4)


@pytest.fixture
def salads_cnn(tmp_path):
    videos = [f"rgb-0{person}-1" for person in range(1, 6)]
    for video in videos:
        files = {
            f"features/split{k}/{video}.npy": np.full((8, 60), k, np.int8) for k in range(1, 6)
        }
        write(tmp_path, files | {f"accelerometer/{video}.npy": np.ones((3, 60), np.float16)})
    return framewise(tmp_path, videos, folds=5)


@pytest.fixture
def ek100(tmp_path):
    header = (
        "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,verb_class,noun_class"
    )
    return write(
        tmp_path,
        {
            "EPIC_100_verb_classes.csv": "id,key\r\n0,take\r\n1,put\r\n",
            "EPIC_100_noun_classes.csv": "id,key\r\n1,pan\r\n0,tap\r\n",
            "EPIC_100_video_info.csv": "video_id,duration\nP01_01,4000\nP02_01,10\n",
            "EPIC_100_train.csv": f"{header}\nP01_01_1,P01_01,01:01:02.50,01:01:03.00,7,1,1\n"
            "P01_01_0,P01_01,00:00:00.14,00:00:03.37,8,0,1\n",
            "EPIC_100_validation.csv": f"{header}\nP02_01_0,P02_01,00:00:01.00,00:00:02.00,6,0,0\n",
        },
    )


@pytest.fixture
def ego4d(tmp_path):
    def row(clip, number):
        return {
            "video_uid": "video",
            "clip_uid": clip,
            "clip_parent_start_sec": 16.0,
            "action_idx": number,
            "action_clip_start_sec": 2.0 * number,
            "action_clip_end_sec": 2.0 * number + 8,
        }

    def rows(clip):
        return [row(clip, n) | {"verb_label": n % 2, "noun_label": 0} for n in reversed(range(30))]

    return write(
        tmp_path,
        {
            "fho_lta_taxonomy.json": {"verbs": ["cut", "dip"], "nouns": ["wood", "brush"]},
            "fho_lta_train.json": {"clips": rows("a")},
            "fho_lta_val.json": {"clips": rows("b")},
            "fho_lta_test_unannotated.json": {"clips": [row("c", 0)]},
        },
    )


@pytest.fixture
def tvseries(tmp_path):
    flags = "\t0" * 12
    return write(
        tmp_path,
        {
            "GT-train.txt": f"24_ep1\tPick something up\t1.5\t2.5{flags}\n",
            "GT-val.txt": f"24_ep2\tRun\t3\t9{flags}\ta comment\n",
            "GT-test.txt": f"Mad_Men_ep3\tRun\t0\t4{flags}\nMad_Men_ep3\tPoint\t1\t2{flags}\n",
            "tvseries_length_24fps.json": {"24_ep1": 240, "24_ep2": 240, "Mad_Men_ep3": 480},
        },
    )


def test_gtea(gtea):
    episode = datasets.load("gtea", gtea)["S2_Cheese_C1"]
    assert episode.segments == [("take", 0, 1), ("pour", 1, 4)]
    assert (episode.goal, episode.group) == ("Cheese", "S2")
    assert datasets.load("gtea", gtea).vocabulary.names == ("take", "pour", "stir")


def test_the_split_lists_of_2018_read_like_the_later_ones(gtea):
    write(gtea, {"splits/test.split1.bundle": "#bundle\r\n./data/groundTruth/S1_Cheese_C1.txt\r\n"})
    assert list(datasets.splits("gtea", gtea)[0].test) == ["S1_Cheese_C1"]


def test_i3d_rows_are_stamped_ten_frames_late(gtea):
    frames = np.tile(np.arange(60.0), (6, 1))
    write(gtea, {f"features/S{subject}_Cheese_C1.npy": frames for subject in (1, 2, 3, 4)})
    for features in (True, gtea, gtea / "features"):
        [episode] = datasets.splits("gtea", gtea, features=features)[0].test.values()
        assert episode.until(2.0).streams["i3d"].values[-1, 0] == 29 - 10


def test_each_fold_gets_the_features_of_its_own_network(salads_cnn):
    for features in (True, salads_cnn / "features"):
        folds = datasets.splits("50salads-cnn", salads_cnn, features=features)
        for number, (_, train, test) in enumerate(folds, start=1):
            for episode in (*train.values(), *test.values()):
                assert list(episode.streams) == ["cnn"]
                assert episode.streams["cnn"].values == pytest.approx(0.15 * number)


@pytest.mark.parametrize("streams", [["cnn", "accelerometer"], ["accelerometer", "cnn"]])
def test_a_stream_that_folds_share_leaves_each_its_own_features(salads_cnn, streams):
    folds = datasets.splits("50salads-cnn", salads_cnn, streams=streams)
    for number, (_, train, test) in enumerate(folds, start=1):
        for episode in (*train.values(), *test.values()):
            assert list(episode.streams) == streams
            assert episode.streams["cnn"].values == pytest.approx(0.15 * number)
            assert episode.streams["accelerometer"].width == 3


def test_one_folds_features_are_not_used_for_all(salads_cnn):
    with pytest.raises(InputError, match="split1"):
        datasets.splits("50salads-cnn", salads_cnn, features=salads_cnn / "features/split1")


def test_official_ek100_training_rows_are_timed_by_their_timestamps(ek100):
    [(_, train, test)] = datasets.splits("ek100", ek100)
    assert train["P01_01"].segments == [("take pan", 0.14, 3.37), ("put pan", 3662.5, 3663.0)]
    assert (train["P01_01"].group, list(test), train.notes) == ("P01", ["P02_01"], ())
    assert train.vocabulary.names == ("put pan", "take pan")
    assert train.vocabulary.parts["verb"] == ("put", "take")
    assert "take tap" in test.vocabulary


def test_rulstm_store(ek100, monkeypatch):
    lmdb = pytest.importorskip("lmdb")
    monkeypatch.setenv("XDG_CACHE_HOME", str(ek100 / "cache"))
    write(ek100, {"EPIC_100_video_info.csv": "video_id,duration\nP01_01,10\nP02_01,10\n"})
    with lmdb.open(str(ek100 / "flow")) as store, store.begin(write=True) as writer:
        for video in ("P01_01", "P02_01"):
            for frame in range(1, 301):
                row = np.full(4, frame, np.float32).tobytes()
                writer.put(f"{video}_frame_{frame:010d}.jpg".encode(), row)
    [(_, _, test)] = datasets.splits("ek100", ek100, streams=["flow"])
    assert test["P02_01"].until(1.0).streams["flow"].values[:, 0].tolist() == [7, 15, 22, 30]


def test_ego4d(ego4d):
    source = datasets.source("ego4d", ego4d)
    [(_, train, test)] = source.splits()
    assert test["b"].segments[:2] == [("cut wood", 0, 8), ("dip wood", 2, 10)]
    assert (list(train), test["b"].group) == (["a"], "video")
    assert source.pair_of == {"cut wood": (0, 0), "dip wood": (1, 0)}
    [(name, hidden)] = source.hidden_videos("test").items()
    assert (name, hidden.clips, hidden.duration) == ("c", [("", 0, 8, "c_0")], 8)


def test_ego4d_benchmark_slides_over_28_actions(ego4d):
    result = bench("ego4d", "markov", data=ego4d)
    queries = result.rows[0].folds[0].queries
    assert [(query.id, len(query.labels), len(query.truth)) for query in queries] == [
        (f"b_{last}", 8, 20) for last in (7, 8, 9)
    ]
    assert result.scores["noun_ed"] == 0


def test_an_ego4d_clip_takes_its_stretch_of_the_videos_features(ego4d):
    torch = pytest.importorskip("torch")
    (ego4d / "omnivore_video_swinl").mkdir()
    torch.save(torch.arange(400.0).reshape(200, 2) // 2, ego4d / "omnivore_video_swinl/video.pt")
    [(_, _, test)] = datasets.splits("ego4d", ego4d, features=True)
    # 1.1 s into the clip is frame 513 of the video, and row 30 covers its frames 480 to 511.
    assert test["b"].until(1.1).streams["omnivore"].values[:, 0].tolist() == [29, 30]


def test_tvseries(tvseries):
    [(_, train, test)] = datasets.splits("tvseries", tvseries)
    assert list(train) == ["24_ep1", "24_ep2"]
    assert train["24_ep1"].segments == [("Pick something up", 1.5, 2.5)]
    assert (test["Mad_Men_ep3"].duration, test["Mad_Men_ep3"].group) == (20, "Mad_Men")


def test_tvseries_benchmark_is_calibrated(tvseries):
    row = bench("tvseries", "persistence", data=tvseries).rows[0]
    assert (row.measure, row.queries) == ("cap", 20 * 4 - 1)
    assert row.scores["cap@0.25"] > row.scores["cap@1"]


def test_features_at_another_rate_are_refused(tvseries):
    def with_rows(rate):
        lengths = {"24_ep1": 10, "24_ep2": 10, "Mad_Men_ep3": 20}
        files = {f"{name}.npy": np.zeros((rate * n, 5)) for name, n in lengths.items()}
        return datasets.splits("tvseries", tvseries, features=write(tvseries / "rgb", files))

    assert len(with_rows(4)[0].test["Mad_Men_ep3"].until(2.0).streams["rgb"]) == 8
    for rate in (1, 24):
        with pytest.raises(InputError, match="not the published ones, use attach_features"):
            with_rows(rate)


def test_official_multithumos(tmp_path):
    files = {
        "annotations/Jump.txt": "video_validation_0000051 1 2\nvideo_test_0000004 0.5 3\n",
        "annotations/Run.txt": "video_test_0000004 0 1\n",
    }
    [(_, train, test)] = datasets.splits("multithumos", write(tmp_path, files))
    assert list(train) == ["video_validation_0000051"]
    assert test["video_test_0000004"].segments == [("Run", 0, 1), ("Jump", 0.5, 3)]


def test_coin_features_are_found_by_their_long_names(tmp_path):
    def video(subset, step):
        annotation = [{"id": step, "segment": [2.0, 5.0], "label": "wipe"}]
        return {"class": "Tea", "recipe_type": 7, "duration": 9.5, "subset": subset} | {
            "annotation": annotation
        }

    seconds = {"frames_features": np.arange(9, dtype=np.float32)[:, None].repeat(512, 1)}
    files = {f"full_npy/Tea_7_{name}.npy": seconds for name in ("a_1", "b")}
    database = {"a_1": video("training", "1"), "b": video("testing", "2")}
    write(tmp_path, files | {"COIN.json": {"database": database}})
    [(_, train, test)] = datasets.splits("coin", tmp_path, variant="schema", features=True)
    assert train.vocabulary.names == ("wipe #0", "wipe #1")
    assert test["b"].around(5).rows["s3d"][:, 0].tolist() == [4, 5, 6]


def test_charades_without_its_class_names_keeps_the_codes(tmp_path):
    header = "id,subject,actions,length\n"
    files = {
        "Charades_v1_train.csv": header + "A,S1,c092 1.5 30;c001 4 2,20\nB,S1,,9\n",
        "Charades_v1_test.csv": header + "C,S2,c001 0 2,5\n",
    }
    data = datasets.load("charades", write(tmp_path, files))
    assert (data["A"].segments, data["B"].segments) == ([("c092", 1.5, 20)], [])
    assert len(data.notes) == 3


def test_a_jaad_window_shows_nothing_of_its_outcome(tmp_path):
    def track(person):
        boxes = "".join(
            f'<box frame="{n}" xtl="{n}" ytl="0" xbr="{n + 9}" ybr="9">'
            f'<attribute name="id">{person}</attribute></box>'
            for n in range(100)
        )
        return f"<track>{boxes}</track>"

    people = '<pedestrian id="1b" crossing="1" crossing_point="80"/>'
    people += '<pedestrian id="2b" crossing="-1" crossing_point="-1"/>'
    driving = "".join(f'<frame id="{n}" action="stopped"/>' for n in range(100))
    files = {
        "annotations/v.xml": f"<a>{''.join(map(track, ('1b', '2b', '3', '4p')))}</a>",
        "annotations_attributes/v_attributes.xml": f"<a>{people}</a>",
        "annotations_vehicle/v_vehicle.xml": f"<a>{driving}</a>",
    }
    files |= {f"split_ids/default/{s}.txt": "v" * (s == "test") for s in ("train", "val", "test")}
    data = datasets.load("jaad", write(tmp_path, files))
    assert (len(data), len(datasets.load("jaad", tmp_path, variant="all"))) == (22, 33)
    assert data["1b-30"].streams["boxes"].values[:, 0].tolist() == list(range(35, 51))
    assert data["2b-60"].streams["boxes"].values[-1, 0] == 97 - 60
    assert (data["1b-30"].goal, data["2b-30"].goal) == (
        pedestrian_crossing.CROSSING,
        pedestrian_crossing.NOT_CROSSING,
    )
    for ahead in range(30, 61, 3):
        assert data[f"1b-{ahead}"].duration == data[f"2b-{ahead}"].duration
    for window in data.values():
        past = window.until(pedestrian_crossing.OBSERVED_SECONDS)
        assert (past.segments, {len(stream) for stream in past.streams.values()}) == ([], {16})


@given(st.lists(st.tuples(st.integers(-5, 15), st.integers(-5, 15)), max_size=12))
def test_each_row_lies_within_its_video_or_is_counted(times):
    oddities = Counter()
    episode = episode_of("v", Video([Clip("a", *pair) for pair in times], duration=10), oddities)
    left_out = sum(count for oddity, count in oddities.items() if "left out" in oddity)
    assert len(episode.segments) + left_out == len(times)
    assert all(0 <= start <= end <= 10 for _, start, end in episode.segments)


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_a_missing_folder_says_how_to_get_it(name, tmp_path):
    with pytest.raises(InputError, match="There is no") as raised:
        datasets.load(name, tmp_path / "absent")
    assert (datasets.DATASETS[name].gated or f"nextact download {name}") in str(raised.value)


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("NEXTACT_DATA", raising=False)
    assert datasets.default_folder("niv") == tmp_path / "nextact/datasets/niv"
    monkeypatch.setenv("NEXTACT_DATA", str(tmp_path))
    assert datasets.default_folder("niv") == tmp_path / "niv"


def test_damage_is_named_with_its_place(ek100, ego4d, gtea):
    with (ek100 / "EPIC_100_train.csv").open("a") as file:
        file.write("P01_01_2,P01_01,00:00:05")
    with pytest.raises(InputError, match=r"_train.csv, row 4 is not valid as.* Download it again"):
        datasets.load("ek100", ek100)
    write(ek100, {"EPIC_100_validation.csv": "narration_id,video_id\n"})
    with pytest.raises(InputError, match=r"EPIC_100_validation.csv .* no rows. Download it again"):
        datasets.load("ek100", ek100)
    write(ego4d, {"fho_lta_val.json": "<html>Sign in</html>"})
    with pytest.raises(InputError, match=r"fho_lta_val.json is not valid JSON.* Download it again"):
        datasets.load("ego4d", ego4d)
    (gtea / "groundTruth/S3_Cheese_C1.txt").unlink()
    with pytest.raises(InputError, match=r"lacks the labels .* 'S3_Cheese_C1'"):
        datasets.splits("gtea", gtea)


@pytest.mark.parametrize(
    ("file", "content", "fault"),
    [
        ("mapping.txt", "0 take\npour\n", "row 2 is not valid"),
        ("mapping.txt", "\0" * 9, "is not a text file"),
        ("mapping.txt", "", "is not valid"),
        ("splits/test.split1.bundle", "\n", "is not valid"),
        ("groundTruth/S1_Cheese_C1.txt", "\0" * 9, "is not a text file"),
        ("splits/test.split1.bundle", "\0" * 9, "is not a text file"),
    ],
)
def test_a_damaged_file_is_to_be_downloaded_again(gtea, file, content, fault):
    with pytest.raises(InputError, match=rf"{file},? {fault}.*\. Download it again\.$"):
        datasets.splits("gtea", write(gtea, {file: content}))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("acticipate", "frame_info.npy"),
        ("mpii-cooking", "detectionGroundtruth-1-0.csv"),
        ("cad120", "Subject1_annotations/making_cereal/labeling.txt"),
    ],
)
def test_an_empty_file_is_to_be_downloaded_again(tmp_path, name, file):
    with pytest.raises(InputError, match=rf"{file} is not valid.* Download it again"):
        datasets.load(name, write(tmp_path, {file: ""}))


def test_damaged_xml_is_to_be_downloaded_again(tmp_path):
    files = {f"split_ids/default/{side}.txt": "v" for side in ("train", "val", "test")}
    write(tmp_path, files | {"annotations_attributes/v_attributes.xml": "<ped_attributes><ped"})
    with pytest.raises(InputError, match=r"v_attributes.xml is not valid .* Download it again"):
        datasets.load("jaad", tmp_path)


def test_the_ground_truth_layout(tmp_path):
    files = {
        "mapping.txt": "10 eat\n0 cut\n\n2 cut_bread\n",
        "groundTruth/p1.txt": "cut\n" * 30 + "cut_bread\n" * 15,
        "groundTruth/._p1.txt": "\0",
    }
    data = datasets.load("gtea", write(tmp_path, files))
    assert {key: e.segments for key, e in data.items()} == {
        "p1": [("cut", 0, 2), ("cut_bread", 2, 3)]
    }
    assert data.vocabulary.names == ("cut", "cut_bread", "eat")
    with pytest.raises(InputError, match=r"p1\.txt, row 3 is empty"):
        datasets.load("gtea", write(tmp_path, {"groundTruth/p1.txt": "a\na\n\nb\n"}))
    (tmp_path / "groundTruth/p1.txt").unlink()
    with pytest.raises(InputError, match=r"groundTruth holds no \.txt file"):
        datasets.load("gtea", tmp_path)


def test_unknown_names_list_the_choices(salads_cnn):
    with pytest.raises(InputError, match="Did you mean 'breakfast'"):
        datasets.load("brekfast")
    with pytest.raises(InputError, match="'pdpp', 'schema'"):
        datasets.load("niv", variant="mine")
    with pytest.raises(InputError, match="'cnn', 'accelerometer'"):
        datasets.splits("50salads-cnn", salads_cnn, streams=["depth"])
