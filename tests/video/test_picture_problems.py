"""A black, frozen or blurred picture is a problem, and a dark or still room is not."""

import cv2
import numpy as np
import pytest

import nextact
from nextact.live import Session, follow_video
from nextact.live.picture import BLACK, BLURRED, FROZEN, PictureCheck
from nextact.video.decoding import read_frames

from . import staged

ROOM = cv2.resize(staged.bench()[:480, :640], (256, 192), interpolation=cv2.INTER_AREA)


def noisy(picture, seconds):
    noise = np.random.default_rng(0).normal(0, 2, (10 * seconds, *picture.shape[:2], 1))
    return list(np.clip(picture + noise, 0, 255).astype(np.uint8))


def walking(seconds):
    places = [(30 + 9 * n % 200, 96) for n in range(10 * seconds)]
    return [cv2.circle(ROOM.copy(), place, 30, staged.SHIRT, -1) for place in places]


def problems_of(path):
    """When each problem is first listed, and those at the end."""
    check, first = PictureCheck(), {}
    for frame in check.watch(read_frames(path)):
        first = dict.fromkeys(check.problems, frame.time) | first
    return first, check.problems


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["libx264rgb", "libx264"])
@pytest.mark.parametrize(
    ("pictures", "problem", "by"),
    [
        (lambda: noisy(ROOM, 3) + noisy(0 * ROOM + 4, 3), BLACK, 4.2),
        (lambda: noisy(ROOM, 3) + noisy(0 * ROOM + 25, 3), BLACK, 4.2),
        (lambda: noisy(ROOM, 3) + noisy(cv2.GaussianBlur(ROOM, (0, 0), 4), 3), BLURRED, 5.6),
        (lambda: walking(3) + walking(3)[-1:] * 40, FROZEN, 5.8),
    ],
)
def test_a_problem_is_listed_soon_and_clears(studio, tmp_path, codec, pictures, problem, by):
    path = studio.video(tmp_path / "a.mp4", pictures() + walking(1), fps=10, codec=codec)
    first, last = problems_of(path)
    assert 3 < first[problem] <= by
    assert (min(first, key=first.get), last) == (problem, ())


@pytest.mark.slow
def test_a_still_room_freezes_when_its_noise_stops(studio, tmp_path):
    path = studio.video(tmp_path / "a.mp4", noisy(ROOM, 3) + [ROOM] * 50, fps=10)
    assert problems_of(path)[0] == {FROZEN: pytest.approx(6.4, abs=0.4)}


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["libx264rgb", "libx264"])
@pytest.mark.parametrize("dimming", [1, 5])
def test_a_still_room_has_no_problem_even_in_poor_light(studio, tmp_path, codec, dimming):
    path = studio.video(tmp_path / "a.mp4", noisy(ROOM // dimming, 15), fps=10, codec=codec)
    assert problems_of(path)[0] == {}


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["camera-clips", "gmdcsa24/video", "fir-room/video"])
def test_real_recordings_have_no_problem(real_data, folder):
    videos = sorted((real_data / folder).iterdir())
    assert videos
    assert [path.name for path in videos if problems_of(path)[0]] == []


@pytest.mark.slow
def test_a_tick_lists_a_covered_lens_and_is_not_confident(studio, station, tmp_path):
    pictures = studio.colours()
    pictures[8:24] = 0
    session = Session(nextact.load(station))
    ticks = list(follow_video(session, studio.video(tmp_path / "a.mp4", pictures)))
    black = [tick for tick in ticks if BLACK in tick["problems"]]
    assert (black[0]["time"], black[-1]["time"]) == pytest.approx((1.75, 3), abs=0.3)
    assert not any(tick["confident"] for tick in black)
