import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import nextact
from nextact import Dataset, Episode, InputError, Segment
from nextact.readers.features import feature_file
from nextact.timeline import EncoderSpec, StreamDescription
from nextact.video import attach_videos, read_features, video_episode
from nextact.video.cache import Journal, digest
from nextact.video.encoder_spec import encoder_spec
from nextact.video.extraction import Extractor
from nextact.video.rows import RowMaker


@pytest.fixture
def encoded(monkeypatch):
    """Gains an entry for each row that is encoded."""
    rows, make = [], RowMaker.rows

    def counting(self, sources):
        rows.extend(sources)
        return make(self, sources)

    monkeypatch.setattr(RowMaker, "rows", counting)
    return rows


@pytest.fixture
def clips(studio, tmp_path):
    """Two videos of two seconds."""
    folder = tmp_path / "clips"
    folder.mkdir()
    for seed, name in enumerate("ab"):
        studio.video(folder / f"{name}.mp4", studio.noise(16, seed))
    return folder


def labels(*ids, end=1.0):
    return Dataset(Episode(name, [Segment("red", 0, end)]) for name in ids)


def test_the_cache_goes_by_content(studio, tiny, clips, encoded):
    extractor = Extractor(encoder_spec(tiny))
    first = extractor.features(clips / "a.mp4")
    assert (first.stream.times.tolist(), first.duration) == ([n / 4 for n in range(9)], 2)
    renamed = extractor.features(shutil.copy(clips / "a.mp4", clips / "renamed.mp4"))
    assert len(encoded) == 9
    np.testing.assert_array_equal(renamed.stream.values, first.stream.values)
    edited = extractor.features(studio.video(clips / "a.mp4", studio.colours((2,))))
    assert not np.array_equal(edited.stream.values, first.stream.values)


def test_a_memoised_digest_notices_an_edit_that_keeps_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr("nextact.video.cache.MEMO_BYTES", 0)
    path = tmp_path / "a"
    path.write_bytes(b"one")
    before, stat = digest([path]), path.stat()
    time.sleep(0.02)
    path.write_bytes(b"two")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert digest([path]) != before


def test_a_bad_video_is_named_and_the_rest_finish(cli, tiny, clips, tmp_path):
    (clips / "a2.mp4").write_bytes(b"not a video")
    (clips / "gone.mp4").symlink_to(tmp_path / "nowhere")
    ran = cli("extract", clips, "-o", tmp_path / "out", "--encoder", tiny)
    assert ran.status == 2
    assert all(part in ran.err for part in ("a2.mp4", "gone.mp4", "2 of 4"))
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.safetensors")) == ["a", "b"]


def test_a_folder_of_other_features_is_left_whole(cli, tiny, clips, tmp_path):
    assert cli("extract", clips, "-o", tmp_path / "out", "--encoder", tiny).status == 0
    before = (tmp_path / "out" / "a.safetensors").read_bytes()
    ran = cli("extract", clips, "-o", tmp_path / "out", "--encoder", tiny, "--rate", 2)
    assert (ran.status, "another folder" in ran.err) == (2, True)
    assert (tmp_path / "out" / "a.safetensors").read_bytes() == before


def test_a_damaged_entry_is_made_again(tiny, clips, cache):
    extractor = Extractor(encoder_spec(tiny))
    before = extractor.features(clips / "a.mp4").stream.values
    (entry,) = cache.rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:-5])
    np.testing.assert_array_equal(extractor.features(clips / "a.mp4").stream.values, before)


@pytest.mark.slow
def test_a_kill_loses_no_more_than_a_batch(cli, studio, tiny, tmp_path, encoded):
    video = studio.video(tmp_path / "long.mp4", studio.noise(400), fps=4)
    arguments = ["extract", video, "-o", tmp_path / "out", "--encoder", tiny]
    with subprocess.Popen([sys.executable, "-m", "nextact", *arguments]) as process:
        while not any(index.stat().st_size for index in tmp_path.rglob("*.index")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    (index,) = tmp_path.rglob("*.index")
    kept = index.stat().st_size // 16
    assert cli(*arguments).status == 0
    assert 0 < kept == 400 - len(encoded)
    resumed = read_features(tmp_path / "out" / "long.safetensors").stream
    whole = Extractor(encoder_spec(tiny)).features(video).stream
    np.testing.assert_array_equal(resumed.times, whole.times)
    np.testing.assert_allclose(resumed.values, whole.values, atol=0.05)


@pytest.mark.parametrize("torn", ["index", "values"])
def test_a_row_that_was_half_written_is_dropped(tmp_path, torn):
    journal = Journal(tmp_path / "a")
    journal.append([0, 1, 2], np.arange(6).reshape(3, 2))
    path = getattr(journal, torn)
    path.write_bytes(path.read_bytes()[:-1])
    assert journal.resume() == 1
    journal.append([2], np.array([[8, 9]]))
    assert journal.stream(StreamDescription()).values.tolist() == [[0, 1], [2, 3], [8, 9]]


@pytest.mark.slow
def test_two_processes_share_the_videos(tiny, clips, tmp_path):
    (clips / "c.mp4").write_bytes(b"not a video")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    command = [
        "extract",
        clips,
        "-o",
        tmp_path / "out",
        "--encoder",
        tiny,
        "--device=cpu",
        "--json",
    ]
    ran = subprocess.run(
        [*torchrun, "-m", "nextact", *command],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
    )
    results = [json.loads(line) for line in ran.stdout.splitlines() if line.startswith("{")]
    assert [(o["id"], o["rows"]) for o in results] == [("a", 9), ("b", 9), ("c", 0)], ran.stderr
    assert {result["process"] for result in results} == {0, 1}
    assert ran.returncode != 0


@pytest.mark.parametrize("map_bytes", [0, 2**30])
def test_version_1_of_the_format_opens(tmp_path, monkeypatch, map_bytes):
    monkeypatch.setattr(feature_file, "MAP_BYTES", map_bytes)
    encoder = "owner/model (weights 0123456789ab, preprocessing 1, 4 Hz)"
    metadata = {"format": "nextact-features", "version": "1", "video": "f00d", "duration": "0.3"}
    header = json.dumps({
        "__metadata__": metadata | {"encoder": encoder},
        "times": {"dtype": "F64", "shape": [2], "data_offsets": [0, 16]},
        "values": {"dtype": "F16", "shape": [2, 2], "data_offsets": [16, 24]},
    }).encode()  # fmt: skip
    arrays = np.array([0, 0.25], "<f8").tobytes() + np.array([1, 2, 3, 4], "<f2").tobytes()
    path = tmp_path / "a.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + arrays)
    stream, duration, _ = read_features(path)
    assert (stream.times.tolist(), stream.values.tolist()) == ([0, 0.25], [[1, 2], [3, 4]])
    spec = EncoderSpec("owner/model", "0123456789ab", 1, 4)
    assert (duration, stream.description) == (0.3, StreamDescription("video", encoder=spec))
    path.write_bytes(path.read_bytes().replace(b'"version": "1"', b'"version": "3"'))
    with pytest.raises(InputError, match="newer nextact"):
        read_features(path)


def test_cached_features_need_neither_torch_nor_av(tiny, clips):
    attach_videos(labels("a"), clips, encoder=tiny)
    program = f"""
import sys; sys.modules.update(torch=None, av=None, transformers=None, PIL=None)
import nextact, nextact.live
data = nextact.Dataset([nextact.Episode("a", [])])
print(nextact.video.attach_videos(data, {str(clips)!r}, encoder={str(tiny)!r})["a"].streams)
"""
    assert "9 rows x 126" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_episodes_get_their_own_videos_and_last_as_long(tiny, clips):
    data = attach_videos(labels("a", "b.mp4"), clips, encoder=tiny)
    expected = Extractor(encoder_spec(tiny)).features(clips / "b.mp4").stream.values
    np.testing.assert_array_equal(data["b.mp4"].streams["video"].values, expected)
    assert (data["a"].duration, data.schema.streams["video"].rate) == (2, 4)


def test_a_missing_video_is_named_before_any_work(tiny, clips, encoded):
    with pytest.raises(InputError, match="no video for 'c'"):
        attach_videos(labels("a", "c"), clips, encoder=tiny)
    assert not encoded


def test_labels_that_outlast_their_video_give_both_lengths(tiny, clips):
    with pytest.raises(InputError, match=r"run to 50\.0 s.*lasts 2\.0 s"):
        attach_videos(labels("a", end=50), clips, encoder=tiny)


def test_a_cut_encodes_only_its_past_and_a_later_one_carries_on(tiny, clips, encoded):
    schema = attach_videos(labels("b"), clips, encoder=tiny).schema
    encoded.clear()
    for until, rows, duration in [(0.6, 3, 0.6), (0.3, 2, 0.3), (1.0, 5, 1.0), (99, 9, 2)]:
        episode = video_episode(clips / "a.mp4", schema, until)
        assert (len(episode.streams["video"]), episode.duration) == (rows, duration)
        assert len(encoded) == max(rows, 3)
    assert episode.segments is None


@pytest.mark.slow
def test_a_model_takes_its_encoder_from_a_new_place_and_refuses_another(
    studio, tiny, station, clips, tmp_path
):
    model = nextact.load(station)
    moved = shutil.copytree(tiny, tmp_path / "moved")
    model.forecast(video_episode(clips / "a.mp4", model.schema, encoder=moved).until(1))
    other = studio.encoder(tmp_path / "other", seed=1)
    with pytest.raises(InputError, match="has the weights"):
        video_episode(clips / "a.mp4", model.schema, encoder=other)
    with pytest.raises(InputError, match="comes from"):
        model.forecast(attach_videos(labels("a"), clips, encoder=other)["a"].until(1))


@pytest.mark.parametrize(
    ("description", "options", "message"),
    [
        ("i3d", {}, r"not fitted on video. Fit one on data from attach_videos\(\)"),
        ("x (weights f, preprocessing 1, 4 Hz), seeing 1 rows ahead", {}, "not fitted on video"),
        ("x (weights f, preprocessing 9, 4 Hz)", {}, "need a newer nextact"),
        ("x (weights f, preprocessing 1, 999 Hz)", {}, "Cannot take 999 rows a second"),
        ("x (weights f, preprocessing 1, 4 Hz)", {"rate": 2}, "Leave out rate="),
    ],
)
def test_rows_that_cannot_be_made_as_a_model_knows_them_are_refused(
    clips, description, options, message
):
    streams = {"video": nextact.Stream([0], [1], description)}
    schema = Dataset([labels("a")["a"].replace(streams=streams)]).schema
    with pytest.raises(InputError, match=message):
        attach_videos(labels("a"), clips, schema=schema, **options)


def test_whole_seconds_beside_a_folder_of_frames_are_not_taken_for_frames(tiny, tmp_path):
    (folder := tmp_path / "frames" / "a").mkdir(parents=True)
    for number in range(20):
        Image.new("RGB", (32, 32)).save(folder / f"{number}.png")
    (path := tmp_path / "a.csv").write_text("start,end,action\n0,2,red\n")
    with pytest.raises(InputError, match=r"read\(unit='s'\)"):
        attach_videos(nextact.read(path, fps=10), folder.parent, encoder=tiny, fps=10)
    data = attach_videos(nextact.read(path, fps=10, unit="s"), folder.parent, encoder=tiny, fps=10)
    assert list(data["a"].segments) == [("red", 0, 2)]
