import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice, pairwise

import numpy as np
import pytest

import nextact
from nextact import InputError, NextactWarning
from nextact.live import Alert, Session, follow_video, sources
from nextact.live.render import describe
from nextact.utils.torch_runtime import find_device
from nextact.video.decoding import read_frames
from nextact.video.encoder import VideoEncoder

pytestmark = pytest.mark.slow


def replay(station, video, render=None, **settings):
    return list(follow_video(Session(nextact.load(station), **settings), video, render=render))


@pytest.fixture
def video(studio, tmp_path):
    return studio.video(tmp_path / "new.mp4", studio.colours())


@pytest.fixture
def camera(studio, tmp_path):
    """A server on loopback that sends a short video, as many times as `plays` says."""
    movie = studio.video(tmp_path / "a.ts", studio.colours((2,))).read_bytes()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            if not server.plays:
                self.send_error(401)
                return
            server.plays -= 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(movie)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        server.url = f"http://ann:hunter2@127.0.0.1:{server.server_port}/hunter3?key=hunter4"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(find_device().type != "cpu", reason="a GPU rounds batches differently")
def test_a_replay_gives_the_forecasts_of_predict(cli, station, video):
    ran = cli("live", station, video)
    ticks = [json.loads(line) for line in ran.out.splitlines()]
    assert [(t["time"], t["dropped"]) for t in ticks] == [(n / 4, 0) for n in range(25)]
    for at, colour in [(1.5, "red"), (3.25, "green"), (5, "blue")]:
        live = ticks[int(4 * at)]
        batch = json.loads(cli("predict", station, video, "--at", at, "--json").out)
        assert live["current"][0]["action"] == colour
        for key in ("time", "current", "idle", "next", "starts_in", "duration"):
            assert live[key] == batch[key]


def test_replacing_every_frame_after_a_moment_changes_nothing_until_then(studio, station, video):
    pictures = studio.colours()
    pictures[25:] = studio.noise(23)  # Frame 24 is at 3 s.
    before = replay(station, video)
    after = replay(station, studio.video(video.with_name("other.mp4"), pictures))
    assert after[:13] == before[:13]
    assert after[13:] != before[13:]


def test_a_gap_makes_the_forecast_stale_until_frames_return(studio, station, tmp_path):
    video = studio.video(tmp_path / "a.mkv", studio.colours((1,))[:4], [0, 0.25, 2, 2.25])
    ticks = replay(station, video)[:10]
    assert [tick["time"] for tick in ticks if tick["stale"]] == [1.5, 1.75]
    assert ticks[7]["age"] == 1.5


def test_cycles_follow_one_another_and_each_has_its_alert(studio, station, tmp_path):
    video = studio.video(tmp_path / "a.mp4", studio.colours((2,) * 6))
    ticks = replay(station, video, last_action="blue", alerts=[Alert("blue", lead=2)])
    assert next(tick["time"] for tick in ticks if tick["cycle"] == 2) == pytest.approx(6.5, abs=0.6)
    fired = [tick for tick in ticks if tick["alerts"][0]["fired"]]
    assert [(t["cycle"], t["current"][0]["action"]) for t in fired] == [(1, "green"), (2, "green")]


def test_a_slow_encoder_drops_frames_and_keeps_up(studio, station, tmp_path, monkeypatch):
    encode = VideoEncoder.encode
    monkeypatch.setattr(VideoEncoder, "encode", lambda *given: time.sleep(0.8) or encode(*given))
    video = studio.video(tmp_path / "a.mp4", studio.colours((2,)))
    ticks = list(follow_video(Session(nextact.load(station)), video, realtime=True))
    assert ticks[-1]["time"] >= 2
    assert ticks[-1]["dropped"] >= 4
    assert min(tick["age"] for tick in ticks) >= 0.8


def test_a_camera_is_read_as_its_frames_arrive(station, monkeypatch):
    green = {"file": "color=0x28e828:size=32x24:rate=20,realtime", "format": "lavfi"}
    monkeypatch.setattr(sources, "_address", lambda source: green)
    with closing(follow_video(Session(nextact.load(station)), 0)) as ticks:
        *_, last = islice(ticks, 6)
    assert last["current"][0]["action"] == "green"


def test_a_lost_stream_goes_stale_and_is_tried_again(station, camera):
    camera.plays, ticks = 1, []
    source = follow_video(Session(nextact.load(station), stale_after=0.6), camera.url, give_up=60)

    def follow_until(stale):
        for tick in source:
            ticks.append(tick)
            if tick["stale"] == stale:
                return

    with closing(source), pytest.warns(NextactWarning, match="Lost the stream") as warned:  # noqa: PT031
        follow_until(stale=True)
        camera.plays = 100
        follow_until(stale=False)
    assert camera.plays < 100
    assert all(a["time"] < b["time"] for a, b in pairwise(ticks))
    assert "hunter" not in str([warning.message for warning in warned])


@pytest.mark.parametrize(("plays", "cause"), [(0, "401"), (1, "for good")])
def test_no_part_of_a_url_reaches_the_output(cli, station, camera, plays, cause):
    camera.plays = plays
    ran = cli("live", station, camera.url, "--give-up", 0.1)
    assert (ran.status, cause in ran.err) == (2, True)
    assert "hunter" not in ran.out + ran.err


def test_a_mistyped_url_is_not_repeated(cli, station):
    url = "http://ann:hunter2@127.0.0.1/a"
    for arguments in [(url, station), (station, url[7:]), (station, url.replace("//", "/"))]:
        ran = cli("live", *arguments)
        assert (ran.status, "hunter" in ran.err) == (2, False)


def test_the_forecast_is_drawn_over_every_frame(station, video, tmp_path):
    replay(station, video, render=tmp_path / "out.mp4")
    frames = list(read_frames(tmp_path / "out.mp4"))
    assert [frame.time for frame in frames] == [n / 8 for n in range(48)]
    green = frames[24].picture().astype(int)
    assert green[400:, 400:].mean((0, 1)) == pytest.approx((42, 232, 42), abs=8)
    assert (green[:100, :200].min(2) > 200).sum() > 100  # White text.
    assert np.median(green[:100, :200, 1]) < 130


def test_an_interrupted_render_plays_and_a_failed_one_keeps_the_old_file(station, video, tmp_path):
    out = tmp_path / "out.mp4"
    ticks = follow_video(Session(nextact.load(station)), video, render=out)
    assert len(list(islice(ticks, 5))) == 5
    with pytest.raises(KeyboardInterrupt):
        ticks.throw(KeyboardInterrupt)
    video.write_bytes(b"not a video")
    with pytest.raises(InputError, match="Cannot read"):
        replay(station, video, render=out)
    assert len(list(read_frames(out))) == 8


def test_an_action_that_may_never_start_is_drawn_so():
    session = Session(nextact.fit(nextact.datasets.simulate(3), model="markov"))
    tick = session.tick(0) | {"starts_in": {"median": 4.0, "interval": [1.0, None], "never": 0.3}}
    assert "in 4 s (1 s to never)" in [text for text, _, _ in describe(tick)]


def test_the_source_is_not_rendered_over(station, video):
    with pytest.raises(InputError, match="replace an input"):
        replay(station, video, render=video)


def test_a_model_of_labels_cannot_take_video(video):
    model = nextact.fit(nextact.datasets.simulate(3), model="markov")
    with pytest.raises(InputError, match="attach_videos"):
        next(follow_video(Session(model), video))
