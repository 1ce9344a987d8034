import os
import pickle
import re
import subprocess
import sys
from contextlib import nullcontext

import lmdb
import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError, Segment, Stream
from nextact.cli.options import InputOptions, ReadOptions, is_video_or_features, parse_settings
from nextact.errors import NextactWarning, naming_flags
from nextact.readers.features import attach_features, feature_episode, feature_file
from nextact.readers.matching import match_files
from nextact.timeline import StreamDescription


def labels(**seconds):
    return Dataset(Episode(key, [Segment("wash", 0, end)]) for key, end in seconds.items())


def rows(count, width=3):
    return np.arange(count * width, dtype=np.float32).reshape(count, width)


def read_stream(path, **options):
    return attach_features(Dataset([Episode("a", None)]), path, **options)["a"].streams["features"]


@pytest.fixture
def store(tmp_path):
    """Save arrays as `<id>.npy` in a folder."""

    def save(folder="rgb", **arrays):
        (tmp_path / folder).mkdir(exist_ok=True)
        for key, array in arrays.items():
            np.save(tmp_path / folder / key, array)
        return tmp_path / folder

    return save


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("seconds", [{"a": 10}, {"a": 10, "b": 1.5}])
def test_either_orientation_is_stamped_at_the_end_of_each_row(store, turn, seconds):
    folder = store(**{key: turn(rows(int(2 * s))) for key, s in seconds.items()})
    stream = attach_features(labels(**seconds), folder, rate=2)["a"].streams["features"]
    assert np.array_equal(stream.values, rows(20))
    assert stream.times[[0, -1]].tolist() == [0.5, 10]


def test_an_ambiguous_shape_names_the_option(store):
    folder = store(a=rows(8, 8))
    with pytest.raises(InputError, match=r"\(8, 8\).* could be time.*layout='time-last'"):
        attach_features(labels(a=8), folder, rate=1)
    data = attach_features(labels(a=8), folder, rate=1, layout="time-last")
    assert np.array_equal(data["a"].streams["features"].values, rows(8, 8).T)


def test_large_files_stay_on_disk(store):
    folder = store(a=rows(1000, 128))
    stream = read_stream(folder / "a.npy", rate=1, layout="time-first")
    np.load(folder / "a.npy", mmap_mode="r+")[0, 0] = 7
    assert stream.values[0, 0] == 7


def test_rows_that_look_ahead_are_stamped_late(store):
    i3d = store(a=rows(30, 2048).T)
    data = attach_features(labels(a=2), i3d, rate=15)
    assert data["a"].streams["features"].times[0] == 11 / 15
    assert len(data["a"].until(1).streams["features"]) == 5
    assert "I3D" in data.notes[0]
    for lookahead in (0, 3):
        data = attach_features(labels(a=2), i3d, rate=15, lookahead=lookahead)
        assert data["a"].streams["features"].times[0] == (1 + lookahead) / 15


def test_lengths_may_differ_by_a_few_rows(store):
    data = attach_features(labels(a=50, b=50), store(a=rows(103), b=rows(97)), rate=2)
    assert [len(e.streams["features"]) for e in data.values()] == [100, 97]
    for count in (60, 140):
        with pytest.raises(InputError, match=rf"a\.npy has {count} rows.* 100 rows at 2 a second"):
            attach_features(labels(a=50, b=50), store(a=rows(count)), rate=2)
    trimmed = attach_features(labels(a=50, b=50), store(), rate=2, trim=True)
    assert len(trimmed["a"].streams["features"]) == 100


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.where(rows(20) == 13, np.nan, 0), "has nan at time step 4, feature 1"),
        (np.where(rows(20) == 59, -np.inf, 0).T, "has -inf at time step 19, feature 2"),
        (np.zeros((20, 2, 2)), r"shape \(20, 2, 2\)"),
        (np.array(["a"] * 20), "Save numbers"),
    ],
)
def test_bad_values_are_named_by_place(store, array, message):
    with pytest.raises(InputError, match=rf"a\.npy.*{message}"):
        attach_features(labels(a=20), store(a=array), rate=1)


def test_missing_and_damaged_input(store):
    folder = store(a=rows(20), b=rows(30))
    with pytest.raises(InputError, match="as in rate=15"):
        attach_features(labels(a=20, b=30), folder)
    with pytest.raises(InputError, match="no features for any episode"):
        attach_features(labels(c=20), folder, rate=1)
    with pytest.raises(InputError, match="has 4 values a row, but 3"):
        attach_features(labels(a=20, b=30), store(b=rows(30, 4)), rate=1)
    (folder / "a.npy").write_bytes((folder / "a.npy").read_bytes()[:-9])
    with pytest.raises(InputError, match=r"a\.npy is damaged"):
        attach_features(labels(a=20), folder, rate=1)


def test_ids_cannot_lead_out_of_the_folder(store, tmp_path):
    store("outside", secret=rows(20))
    folder = store(a=rows(20))
    ids = ["../outside/secret", str(tmp_path / "outside" / "secret"), "a#ann", "videos/a.mp4"]
    assert match_files(ids, folder.iterdir()) == dict.fromkeys(ids[2:], folder / "a.npy")


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", features=rows(3), times=[0.1, 0.5, 2.0])
    assert read_stream(tmp_path / "a.npz").times.tolist() == [0.1, 0.5, 2.0]
    np.savez_compressed(tmp_path / "all.npz", a=rows(20), b=rows(30))
    data = attach_features(labels(a=20, b=30), tmp_path / "all.npz", rate=1)
    assert np.array_equal(data["b"].streams["features"].values, rows(30))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_planning_sets_pickled_dict(tmp_path, protocol):
    features = np.asfortranarray(rows(4, 512))
    content = {"frames_features": features, "steps_ids": np.arange(2), "cls": np.int64(3)}
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": ()}
        np.lib.format.write_array_header_1_0(file, header)
        pickle.dump(np.array(content), file, protocol)
    stream = read_stream(tmp_path / "a.npy")
    assert np.array_equal(stream.values, features)
    assert stream.times.tolist() == [1, 2, 3, 4]


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_cannot_run_code(tmp_path):
    import torch

    content = {"frames_features": MakesFolder(tmp_path / "ran")}
    np.save(tmp_path / "a.npy", content)
    np.savez(tmp_path / "a.npz", features=content)
    torch.save(content, tmp_path / "a.pt")
    for suffix in ("npy", "npz", "pt"):
        with pytest.raises(InputError, match=rf"a\.{suffix}"):
            read_stream(tmp_path / f"a.{suffix}")
    assert not (tmp_path / "ran").exists()


def test_ego4d_rows_are_dated_by_the_end_of_their_window(tmp_path):
    import torch

    torch.save(torch.from_numpy(rows(3, 1536)), tmp_path / "a.pt")
    stream = read_stream(tmp_path / "a.pt")
    assert stream.times * 30 == pytest.approx([32, 48, 64])
    assert np.array_equal(stream.values, rows(3, 1536))


def test_rulstm_store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with lmdb.open(str(tmp_path / "rgb")) as store, store.begin(write=True) as writer:
        for video, frames in (("P01_1", range(1, 61)), ("P01_10", (7, 45))):
            for n in frames:
                writer.put(f"{video}_frame_{n:010d}.jpg".encode(), np.full(4, n, "<f4").tobytes())
    data = attach_features(labels(P01_1=2, P01_10=2), tmp_path / "rgb", rate=2)
    for key, frames in (("P01_1", [15, 30, 45, 60]), ("P01_10", [7, 45])):
        stream = data[key].streams["features"]
        assert stream.values[:, 0].tolist() == frames
        assert stream.times * 30 == pytest.approx(frames)


def test_sensor_tables_keep_their_columns_and_leave_labels_out(saved):
    saved(
        "Logger 7\ntime (ms);ax;ay;label;place\n1000;3,5;-4;1;arm\n500;1,5;2;0;arm\n", "imu/a.csv"
    )
    path = saved("ay,t,ax\n6,0.25,5\n", "imu/b.csv")
    data = attach_features(labels(a=1, b=1), path.parent)
    first, second = (episode.streams["features"] for episode in data.values())
    assert (first.times.tolist(), first.values.tolist()) == ([0.5, 1], [[1.5, 2], [3.5, -4]])
    assert second.values.tolist() == [[5, 6]]
    assert "'label', 'place'" in data.notes[0]
    assert is_video_or_features(path, data.schema)
    assert not is_video_or_features(saved("start,end,action\n0,1,a"), data.schema)
    assert feature_episode(path, data.schema).streams["features"].values.tolist() == [[5, 6]]


@pytest.mark.parametrize("cell", ["", "nan", "1e39", "high"])
def test_a_bad_reading_names_its_row(saved, cell):
    with pytest.raises(InputError, match=r"a\.csv, row 3.* 'ax' is not a finite number"):
        read_stream(saved(f"time,ax\n0,1\n1,{cell}\n", "a.csv"))


@pytest.mark.parametrize("interface", [nullcontext, naming_flags])
@pytest.mark.parametrize(
    ("table", "remedy", "edited"),
    [
        ('time,ax\n0,"1,234"\n', "with a decimal point", "time,ax\n0,1.234\n"),
        (
            "time,ax\n01/02/2024 09:00,1\n02/02/2024 09:00,2\n",
            "year first",
            "time,ax\n2024-02-01 09:00,1\n2024-02-02 09:00,2\n",
        ),
        ("time,ax\n45352.3756944444,1\n", "'(days)'", "time (days),ax\n45352.3756944444,1\n"),
        ("time,ax\n45352.3756944444,1\n", "'(s)'", "time (s),ax\n45352.3756944444,1\n"),
        ("time,сила\n0,1\n".encode("cp1251"), "Save it as UTF-8.", "time,сила\n0,1\n"),
    ],
)
def test_a_sensor_table_is_offered_only_a_remedy_that_works(
    saved, interface, table, remedy, edited
):
    with interface(), pytest.raises(InputError, match=re.escape(remedy)) as raised:
        read_stream(saved(table, "a.csv"))
    assert not re.search(r"\w=| --\w", str(raised.value))
    assert len(read_stream(saved(edited, "a.csv"))) == edited.count("\n") - 1


def test_a_sensor_table_in_western_european_text_is_offered_no_encoding(saved):
    with pytest.warns(
        NextactWarning, match=r"Western European text, as in 'durée'\. Save it as UTF-8\.$"
    ):
        read_stream(saved("time,durée x\n0,1\n".encode("cp1252"), "a.csv"))


@pytest.mark.parametrize("table", ["frame,ax\n15,1\n", "time,ax\n00:00:01:05,1\n"])
def test_the_frame_rate_reaches_a_sensor_table_that_asks_for_it(saved, table):
    with pytest.raises(InputError, match="fps=30"):
        read_stream(path := saved(table, "a.csv"))
    data = attach_features(labels(a=2), path, fps=10)
    for episode in (data["a"], feature_episode(path, data.schema, fps=10)):
        assert episode.streams["features"].times.tolist() == [1.5]
    assert read_stream(saved("time,ax\n15,1\n", "a.csv"), fps=10).times.tolist() == [15]


def test_files_are_compared_though_the_first_has_no_description(store):
    folder = store(a=rows(2))
    for key in "bc":
        features = feature_file.VideoFeatures(Stream([1, 2], rows(2), f"encoder {key}"), 2.0, "v")
        feature_file.write_features(folder / f"{key}.safetensors", features)
    with pytest.raises(InputError, match="comes from encoder c, but encoder b is expected"):
        attach_features(labels(a=2, b=2, c=2), folder, rate=1)


def test_dated_readings_line_up_with_dated_labels(saved):
    day = "2024-03-01T09:00"
    data = nextact.read(
        saved(f"case,start,end,action\na,{day}:10,{day}:20,x\nb,{day}:30,{day}:40,x")
    )
    readings = [("a", "05", 1), ("a", "12", 2), ("b", "33", 3)]
    table = "case,time,ax\n" + "".join(f"{key},{day}:{s},{value}\n" for key, s, value in readings)
    attached = attach_features(data, saved(table, "imu.csv"))
    assert [e.streams["features"].times.tolist() for e in attached.values()] == [[2], [3]]
    with pytest.raises(InputError, match="same clock and time zone"):
        attach_features(data, saved(table.replace("T09", "T10"), "imu.csv"))


def test_extracted_features_keep_their_encoder(tmp_path):
    def write(encoder):
        stream = Stream([0, 0.25], rows(2).astype(np.float16), encoder)
        feature_file.write_features(
            tmp_path / "a.safetensors", feature_file.VideoFeatures(stream, 9.0, "v")
        )

    write("one")
    data = attach_features(labels(a=5), tmp_path)
    assert (data.schema.streams["video"].description.encoder, data["a"].duration) == ("one", 9)
    write("another")
    with pytest.raises(InputError, match="comes from another, but one is expected"):
        feature_episode(tmp_path / "a.safetensors", data.schema)


def test_several_streams_at_their_own_rates(store):
    rgb, imu = store(a=rows(20), b=rows(40)), store("other", a=rows(100, 6).T)
    options = InputOptions(features=(str(rgb), f"imu={imu}"), rate=(1, 5))
    data = options.attach(labels(a=20, b=40))
    assert {k: (s.width, s.rate) for k, s in data.schema.streams.items()} == {
        "rgb": (3, 1),
        "imu": (6, 5),
    }
    assert list(data["b"].streams) == ["rgb"]
    episode = InputOptions(features=(f"imu={imu}",)).episodes(rgb / "a.npy", data.schema, None)["a"]
    assert episode.segments is None
    assert [stream.times[-1] for stream in episode.streams.values()] == [20, 20]
    with pytest.raises(InputError, match=r"feature_episode\({'rgb': "):
        feature_episode(imu / "a.npy", data.schema)
    with pytest.raises(InputError, match="--rate once, or once for each"):
        InputOptions(features=(str(rgb), str(imu)), rate=(1, 2, 3)).attach(data)


def test_a_model_remembers_how_far_its_features_look_ahead(store):
    folder = store(a=rows(20))
    data = attach_features(labels(a=20), folder, rate=1, lookahead=4)
    assert feature_episode(folder / "a.npy", data.schema).streams["features"].times[0] == 5


def test_a_reader_describes_its_stream_and_keeps_the_others_whole(store, saved):
    masked = Stream([1, 2], [5, 6], "pose", mask=[True, False])
    data = Dataset([Episode("a", [("wash", 0, 20)], streams={"pose": masked})])
    data = attach_features(data, store(a=rows(22)), rate=1, lookahead=2, name="rgb")
    data = attach_features(data, saved("time,ax,ay\n1,2,3\n", "a.csv"), name="imu")
    assert {name: spec.description for name, spec in data.schema.streams.items()} == {
        "pose": StreamDescription(encoder="pose"),
        "rgb": StreamDescription(lookahead=2),
        "imu": StreamDescription("sensors", columns=("ax", "ay")),
    }
    assert data["a"].streams["pose"].mask.tolist() == [[True], [False]]


@pytest.mark.parametrize(
    ("options", "python", "command"),
    [
        ({}, "as in rate=15", "as in --rate 15"),
        ({"rate": 0}, "rate is 0", "--rate is 0"),
        ({"rate": 1, "lookahead": -1}, "lookahead is -1", "--lookahead is -1"),
        ({"rate": 1}, r"give attach_features\(trim=True\)", "--fps and --layout.* give --trim"),
    ],
)
def test_a_message_names_the_keyword_or_the_flag(store, options, python, command):
    folder = store(a=rows(90), b=rows(80))
    with pytest.raises(InputError, match=python) as raised:
        attach_features(labels(a=20, b=20), folder, **options)
    assert "--" not in str(raised.value)
    with naming_flags(), pytest.raises(InputError, match=command):
        attach_features(labels(a=20, b=20), folder, **options)


def test_opening_a_feature_file_loads_no_table_reader():
    program = "import sys, nextact.readers.features.feature_file; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sorted(name for name in loaded if name.startswith("nextact.readers.")) == [
        "nextact.readers.features",
        "nextact.readers.features.feature_file",
    ]


def test_options_as_typed():
    settings = ReadOptions(columns=("action=What, exactly,start=Began", "goal=")).settings()
    assert settings.columns == {"action": "What, exactly", "start": "Began", "goal": ""}
    typed = ["width=64", "drop-out=1e-2", "fusion=late", "causal=false", "scales=(1, 2)"]
    right = {"width": 64, "drop_out": 0.01, "fusion": "late", "causal": False, "scales": (1, 2)}
    assert parse_settings(typed) == right
    with pytest.raises(InputError, match="name=value"):
        parse_settings(["width"])


def test_a_pickle_cannot_ask_for_all_memory(tmp_path):
    np.save(tmp_path / "a.npy", {})
    header = (tmp_path / "a.npy").read_bytes()[:128]
    (tmp_path / "a.npy").write_bytes(header + b"}r\xff\xff\xff\x0f.")  # Memo number 2**28.
    with pytest.raises(InputError, match="more objects than it holds"):
        read_stream(tmp_path / "a.npy")
