"""Two people who move in different ways, and two cameras that each see half of what is done."""

import json
import threading
import time
from contextlib import closing
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice, pairwise

import cv2
import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError, NextactWarning
from nextact.live import Session, follow_video, sources
from nextact.video import attach_videos, decoding, video_episode, video_episodes

pytestmark = pytest.mark.slow

FPS, SECONDS = 8, 12
MOVES = "rest", "wipe", "chop"
REGIONS = "--region", "ann=0,0,64,64", "--region", "bob=0.5,0,1,1"
FLOOR = cv2.resize(np.random.default_rng(0).integers(60, 140, (16, 32, 3), "B"), (128, 64))


def plan(rng, count):
    """Which of so many actions is under way in each frame. They come in no fixed order."""
    order = np.cumsum(rng.integers(1, count, SECONDS)) % count
    return np.repeat(order, FPS * rng.integers(2, 4, SECONDS))[: SECONDS * FPS]


def drawn(rng, moves, middles):
    """Each person is a disc that rests, or swings across or up and down, about their middle."""
    pictures, phase = [], rng.uniform(0, 7)
    for frame in range(SECONDS * FPS):
        picture, swing = (
            FLOOR + rng.integers(0, 4, (64, 128, 1), "B"),
            8 * np.sin(frame * 1.3 + phase),
        )
        for own, middle in zip(moves, middles, strict=True):
            x, y = middle[frame] + swing * (own[frame] == 1), 32 + swing * (own[frame] == 2)
            cv2.circle(picture, (round(x), round(y)), 8, (230, 180, 150), -1, cv2.LINE_AA)
        pictures.append(picture)
    return pictures


def rows_of(take, subject, steps, names):
    edges = [0, *(np.flatnonzero(np.diff(steps)) + 1), len(steps)]
    return [f"{take},{subject},{a / FPS},{b / FPS},{names[steps[a]]}" for a, b in pairwise(edges)]


def write_labels(folder, rows):
    (folder / "steps.csv").write_text("\n".join(["episode,subject,start,end,action", *rows]))


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def one_cache(cache, shared_cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))


@pytest.fixture(scope="module")
def room(tmp_path_factory, studio):
    """Ann on the left and Bob on the right. The tracker misses him from 4 to 6 s."""
    folder, rows, rng = tmp_path_factory.mktemp("room"), [], np.random.default_rng(1)
    (folder / "clips").mkdir(), (folder / "tracks").mkdir()
    for take in range(5):
        moves = plan(rng, 3), plan(rng, 3)
        middles = [x + 6 * np.sin(np.arange(SECONDS * FPS) / 40 + take) for x in (32, 96)]
        studio.video(folder / f"clips/t{take}.mp4", drawn(rng, moves, middles))
        lines = ["frame,subject,left,top,width,height"]
        for name, own, middle in zip(("ann", "bob"), moves, middles, strict=True):
            rows += rows_of(f"t{take}", name, own, MOVES)
            seen = (n for n in range(len(own)) if name == "ann" or not 32 <= n < 48)
            lines += [f"{n + 1},{name},{middle[n] - 16 + rng.normal():.1f},16,32,32" for n in seen]
        (folder / f"tracks/t{take}.csv").write_text("\n".join(lines))
    write_labels(folder, rows)
    return folder


@pytest.fixture(scope="module")
def bench(tmp_path_factory, studio):
    """Each camera sees whether one hand moves. The first take has no side view."""
    folder, rows, rng = tmp_path_factory.mktemp("bench"), [], np.random.default_rng(2)
    for take in range(7):
        steps = plan(rng, 4)
        rows += rows_of(f"t{take}", "", steps, ("none", "left", "right", "both"))
        for camera, moves in (("front", steps % 2), ("side", steps // 2)):
            (folder / camera).mkdir(exist_ok=True)
            if take or camera == "front":
                studio.video(
                    folder / f"{camera}/t{take}.mp4", drawn(rng, [moves], [[64] * len(steps)])
                )
    write_labels(folder, rows)
    return folder


def fitted(folder, tiny, name, videos, **where):
    """A saved model that has not seen the last take, and that take's labels."""
    data = nextact.read(folder / "steps.csv")
    last = [key for key in data if key.startswith(max(data)[:2])]
    if not (path := folder / f"{name}.nextact").exists():
        seen = attach_videos(data.subset(set(data) - set(last)), videos, encoder=tiny, **where)
        nextact.fit(seen).save(path)
    return path, data.subset(last)


@pytest.fixture
def by_region(room, tiny):
    regions = {"ann": (0, 0, 64, 64), "bob": (0.5, 0, 1, 1)}
    return fitted(room, tiny, "regions", room / "clips", regions=regions)


@pytest.fixture
def by_track(room, tiny):
    return fitted(room, tiny, "tracks", room / "clips", tracks=room / "tracks")


@pytest.fixture
def two_cameras(bench, tiny):
    return fitted(bench, tiny, "both", [bench / "front", bench / "side"])


def printed(ran):
    assert ran.status == 0, ran.err
    return [json.loads(line) for line in ran.out.splitlines()]


def accuracy(ticks, labels):
    """Of the action under way, from its first second on."""
    episodes, right = {episode.subject: episode for episode in labels.values()}, []
    for tick in ticks:
        segment = episodes[tick["subject"]].until(tick["time"]).segments[-1]
        if tick["time"] >= segment.start + 1 and "not in view" not in tick["problems"]:
            right.append(tick["current"][0]["action"] == segment.action)
    return np.mean(right)


def assert_as_in_batch(ticks, path, episodes):
    model, by_subject = nextact.load(path), {e.subject: e for e in episodes.values()}
    for tick in ticks[3::5]:
        action, probability = tick["current"][0].values()
        forecast = model.forecast(by_subject[tick["subject"]].until(tick["time"]))
        assert forecast.at(0)[action] == pytest.approx(probability, abs=0.01)


def test_two_subjects_cannot_share_a_whole_frame(cli, room, tiny, tmp_path):
    assert cli("extract", room / "clips", "-o", tmp_path / "f", "--encoder", tiny).status == 0
    for given in (("--videos", room / "clips", "--encoder", tiny), ("--features", tmp_path / "f")):
        ran = cli("fit", room / "steps.csv", *given, "-o", tmp_path / "m.nextact")
        assert ran.status == 2
        assert "Say where each is with --region or --tracks" in ran.err


def test_a_model_remembers_its_regions_and_forecasts_each_person(cli, room, by_region):
    (path, labels), video = by_region, room / "clips/t4.mp4"
    ticks = printed(cli("live", path, video))
    assert [(t["time"], t["subject"]) for t in ticks[:4]] == [
        (0, "ann"), (0, "bob"), (0.25, "ann"), (0.25, "bob")
    ]  # fmt: skip
    assert accuracy(ticks, labels) > 0.9
    assert_as_in_batch(ticks, path, video_episodes(video, nextact.load(path).schema))
    said = printed(cli("predict", path, video, "--at", 5, "--json"))
    assert [each["episode"] for each in said] == ["t4#ann", "t4#bob"]
    swapped = "--region", "bob=0,0,0.5,1", "--region", "ann=0.5,0,1,1"
    assert accuracy(printed(cli("live", path, video, *swapped)), labels) < 0.6
    assert {t["subject"] for t in printed(cli("live", path, video, "--subject", "bob"))} == {"bob"}
    with pytest.raises(InputError, match="Use video_episodes"):
        video_episode(video, nextact.load(path).schema)


def test_tracks_follow_each_person_and_say_when_one_is_unseen(cli, room, by_track, tmp_path):
    (path, labels), video, tracks = by_track, room / "clips/t4.mp4", room / "tracks"
    ticks = printed(cli("live", path, video, "--tracks", tracks, "--render", tmp_path / "o.mp4"))
    unseen = [(t["subject"], t["time"]) for t in ticks if "not in view" in t["problems"]]
    assert unseen == [("bob", n / 4) for n in range(17, 24)]
    assert accuracy(ticks, labels) > 0.85
    episodes = video_episodes(video, nextact.load(path).schema, tracks=tracks)
    assert_as_in_batch(ticks, path, episodes)
    assert set(episodes["t4#bob"].streams) == {"video", "boxes"}
    assert "Say where they are with --tracks" in cli("predict", path, video).err


def test_a_video_is_decoded_once_and_the_cache_tells_regions_apart(
    room, tiny, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reads, read = [], decoding.read_frames
    monkeypatch.setattr(decoding, "read_frames", lambda *given: reads.append(1) or read(*given))
    data = nextact.read(room / "steps.csv").subset(["t0#ann", "t0#bob"])

    def rows(**regions):
        seen = attach_videos(data, room / "clips", regions=regions, encoder=tiny)
        return [episode.streams["video"].values for episode in seen.values()]

    left, right = rows(ann=(0, 0, 0.5, 1), bob=(0.5, 0, 1, 1))
    assert not np.array_equal(left, right)
    assert np.array_equal(rows(ann=(0.5, 0, 1, 1), bob=(0, 0, 0.5, 1)), [right, left])
    assert len(reads) == 1
    same = rows(ann=(0, 0, 0.4, 1), bob=(0, 0, 0.4, 1))
    assert np.array_equal(*same)
    assert same[0].shape == left.shape
    assert not np.array_equal(same[0], left)


def test_encoding_people_carries_on_where_it_stopped(room, by_track, monkeypatch, tmp_path):
    given = room / "clips/t4.mp4", nextact.load(by_track[0]).schema
    whole = video_episodes(*given, tracks=room / "tracks")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for until in (5, 7, None):
        for key, part in video_episodes(*given, until, tracks=room / "tracks").items():
            for name, rows in whole[key].until(until or SECONDS).streams.items():
                assert np.array_equal(part.streams[name].values, rows.values)


def test_extracted_people_and_cameras_serve_as_features(cli, room, bench, tiny, tmp_path):
    out, model = tmp_path / "people", tmp_path / "m.nextact"
    assert cli("extract", room / "clips", *REGIONS, "--encoder", tiny, "-o", out).status == 0
    assert (out / "t0#bob.safetensors").exists()
    assert cli("fit", room / "steps.csv", "--features", out, "-o", model).status == 0
    assert len(printed(cli("predict", model, room / "clips/t0.mp4", "--json"))) == 2
    cameras = bench / "front", f"far={bench / 'side'}"
    done = printed(cli("extract", *cameras, "--encoder", tiny, "-o", tmp_path, "--json"))
    assert done[-1]["id"] == "far/t6"
    assert (tmp_path / "front/t0.safetensors").exists()


def test_a_region_is_of_the_upright_picture(studio, tiny, tmp_path):
    pictures = studio.noise(8)
    studio.video(tmp_path / "plain.mp4", np.rot90(pictures, -1, (1, 2)))
    studio.video(tmp_path / "phone.mp4", pictures, matrix=(0, 1, -1, 0))
    data = Dataset(Episode(name, [("a", 0, 1)]) for name in ("plain", "phone"))
    seen = attach_videos(data, tmp_path, regions={"top": (0, 0, 24, 12)}, encoder=tiny)
    assert np.array_equal(*(episode.streams["video"].values for episode in seen.values()))


def test_a_clip_encoder_takes_regions_too(room, studio, tmp_path):
    data, encoder = nextact.read(room / "steps.csv"), studio.clip_encoder(tmp_path)
    regions = {"ann": (0, 0, 0.5, 1), "bob": (0.5, 0, 1, 1)}
    seen = attach_videos(
        data.subset(["t0#ann", "t0#bob"]), room / "clips", regions=regions, encoder=encoder, rate=1
    )
    ann, bob = (episode.streams["video"] for episode in seen.values())
    assert ann.times.tolist() == bob.times.tolist() == list(range(13))
    assert not np.array_equal(ann.values, bob.values)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["--region", "ann=0,0,1"], "The region 'ann' is no box"),
        (["--region", "ann=0.5,0,0.2,1"], "The region 'ann' is no box"),
        (["--region", "ann=0,0,640,480"], "no part of a picture of 128 x 64 pixels"),
        (["--region", "ann=0,0,1,1"], "is of 'bob', but the regions are of 'ann'"),
        (["--region", "ann@top=0,0,1,1"], "Unknown camera for a region 'top'"),
        ([*REGIONS, "--tracks", "t.txt"], "Give one or the other"),
        ([*REGIONS, "--video-start", "sdie=2"], "Unknown camera or episode 'sdie'"),
    ],
)
def test_a_bad_place_is_named(cli, room, tiny, given, message):
    ran = cli("evaluate", room / "steps.csv", "--videos", room / "clips", "--encoder", tiny, *given)
    assert ran.status == 2
    assert message in ran.err


def test_a_model_of_whole_frames_refuses_regions(cli, station, room):
    assert "fitted on whole frames" in cli("live", station, room / "clips/t0.mp4", *REGIONS).err


def test_two_cameras_tell_what_neither_can_alone(cli, bench, two_cameras):
    (path, labels), videos = two_cameras, [bench / "side/t6.mp4", bench / "front/t6.mp4"]
    both, side, front = (printed(cli("live", path, *each)) for each in (videos, *zip(videos)))
    assert accuracy(both, labels) > 0.9 > 0.75 > accuracy(side + front, labels)
    assert not any(tick["problems"] for tick in both)
    assert all(tick["problems"] == ["no picture: side"] for tick in front)
    assert_as_in_batch(both, path, video_episodes(videos, nextact.load(path).schema))
    assert "Unknown camera 'top'" in cli("live", path, f"top={videos[0]}").err


def test_a_camera_may_start_late_and_end_early(cli, bench, studio, two_cameras, tmp_path):
    (path, labels), front = two_cameras, bench / "front/t6.mp4"
    pictures = [frame.picture() for frame in decoding.read_frames(bench / "side/t6.mp4")]
    side = studio.video(tmp_path / "short.mp4", pictures[2 * FPS : 8 * FPS])
    given = f"front={front}", f"side={side}", "--video-start", "side=2"
    ticks = printed(cli("live", path, *given))
    seen = [tick for tick in ticks if "no picture: side" not in tick["problems"]]
    assert (seen[0]["time"], seen[-1]["time"], ticks[-1]["time"]) == (2, 9, 12)
    assert accuracy(seen[4:-4], labels) > 0.9
    schema, videos = nextact.load(path).schema, {"front": front, "side": side}
    assert_as_in_batch(ticks, path, video_episodes(videos, schema, video_start={"side": 2}))
    ran = cli("predict", path, "--at", 11, "--videos", *given)
    assert (ran.status, ran.err) == (0, "note: Nothing is seen of 't6' in 'side' at 11 s.\n")


def test_a_covered_camera_is_named_and_left_out(cli, bench, studio, two_cameras, tmp_path):
    black = studio.video(tmp_path / "black.mp4", np.zeros((SECONDS * FPS, 64, 128, 3), "B"))
    given = "live", two_cameras[0], f"front={bench / 'front/t6.mp4'}"
    covered, absent = printed(cli(*given, f"side={black}"))[-1], printed(cli(*given))[-1]
    assert covered["problems"] == ["black picture: side"]
    assert covered["current"][0] == pytest.approx(absent["current"][0], abs=0.02)


def test_dated_labels_start_with_the_first_camera(bench, tiny):
    zero = datetime(2024, 3, 1, 9)
    origin = (zero - datetime(1970, 1, 1)).total_seconds() + 3
    data = Dataset([Episode("t1", [("a", 0, 10)], origin=origin)])
    starts = {"front": zero + timedelta(seconds=1.5), "t1@side": zero}
    cameras = {name: bench / name for name in ("front", "side")}
    episode = attach_videos(data, cameras, video_start=starts, encoder=tiny)["t1"]
    assert (episode.segments[0].start, episode.duration) == (3, 13.5)
    assert [rows.times[0] for rows in episode.streams.values()] == [1.5, 0]


def test_a_report_notes_the_episode_that_a_camera_lacks(cli, bench, tiny, tmp_path):
    videos = "--videos", bench / "side", bench / "front", "--encoder", tiny
    settings = "--folds", 2, "--sample", 20, "--episode", "t0", "-o", tmp_path / "r.html"
    ran = cli("report", bench / "steps.csv", *videos, *settings)
    assert ran.status == 0
    assert "The camera 'side' has nothing of 't0'" in ran.err
    assert "small copies of 1 of your videos" in ran.err


def test_a_stream_that_answers_late_joins_in_and_may_drop_out(
    bench, two_cameras, studio, tmp_path, recwarn
):
    movie = studio.video(tmp_path / "a.ts", studio.noise(8)).read_bytes()
    is_on = threading.Event()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if is_on.is_set() else 503)
            self.end_headers()
            self.wfile.write(movie * is_on.is_set())

        def log_message(self, *_):
            pass

    front, states = bench / "front/t6.mp4", []
    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        cameras = {"front": front, "side": f"http://127.0.0.1:{server.server_port}/"}
        ticks = follow_video(Session(nextact.load(two_cameras[0])), cameras)
        with closing(ticks):
            for tick in ticks:
                if states[-1:] != [is_off := "no picture: side" in tick["problems"]]:
                    states.append(is_off)
                is_on.set() if states == [True] and tick["time"] > 0.5 else is_on.clear()
                if len(states) == 3:
                    break
        server.shutdown()
    assert states == [True, False, True]
    assert "Going on without 'side' until it answers" in str(recwarn.pop(NextactWarning).message)


@pytest.fixture
def webcam(monkeypatch):
    pattern = {"file": "testsrc=s=128x64:r=12,realtime", "format": "lavfi"}
    monkeypatch.setattr(sources, "_address", lambda source: pattern)


def test_a_live_camera_has_regions_in_its_own_pixels(by_region, webcam):
    regions = {"ann": (0, 0, 64, 64), "cy": (64, 0, 128, 64)}
    with closing(follow_video(Session(nextact.load(by_region[0])), 0, regions=regions)) as ticks:
        assert [tick["subject"] for tick in islice(ticks, 4)] == ["ann", "cy"] * 2


def test_a_running_tracker_brings_people_into_a_live_camera(room, by_track, webcam):
    session, enters, leaves = Session(nextact.load(by_track[0])), *(threading.Event() for _ in "ab")

    def tracker():
        enters.wait()
        for frame in range(10**4):
            if leaves.is_set():
                return
            yield f"{frame},7,20,10,30,30,1,-1,-1,-1\n"
            time.sleep(0.05)

    states = []
    with closing(follow_video(session, 0, tracks=tracker())) as ticks:
        for tick in islice(ticks, 100):
            if states[-1:] != [state := (tick["subject"], "not in view" in tick["problems"])]:
                states.append(state)
            (enters if tick["subject"] is None else leaves).set()
            if len(states) == 3:
                break
    assert states == [(None, True), ("7", False), ("7", True)]
    with pytest.raises(InputError, match="cannot be lined up with a live camera"):
        next(follow_video(session, 0, tracks=room / "tracks"))


@pytest.mark.parametrize("clip", ["*.webm", "ipad*", "*.avi", "webcam*"])
def test_frames_are_numbered_as_they_are_decoded(real_data, clip):
    (path,) = (real_data / "camera-clips").glob(clip)
    decoded = [frame.time for frame in decoding.read_frames(path)]
    assert np.allclose(decoding.frame_times(path), decoded, atol=0.05)
