import gc
import wave
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nextact import InputError, NextactWarning
from nextact.video import find_videos, is_video, video_length
from nextact.video.decoding import Frame, read_frames
from nextact.video.sampling import samples


def times_of(path, fps=None):
    return [frame.time for frame in read_frames(path, fps)]


def numbered(times):
    """Frames whose picture is their number."""
    return [Frame(time, time + 0.04, lambda n=n: n) for n, time in enumerate(times)]


def chosen(times, rate, length=1):
    return [(s.time, *s.pictures) for s in samples(numbered(times), rate, int, length)]


# Frames, seconds and shape; then, of the middle frame when it is upright, the brightness of its
# top and bottom halves and the mean of each colour.
CAMERA_CLIPS = {
    "chrome_vfr_no_duration.webm": (185, 7.61, (480, 640), (124, 92), (114, 105, 105)),
    "ipad_rot90_hevc_datatracks.mov": (35, 1.17, (1280, 720), (97, 122), (149, 107, 73)),
    "iphone4s_rot90_h264_aac.mov": (25, 1.02, (640, 480), (86, 116), (119, 102, 80)),
    "mpeg4_mp3_unordered_pts.avi": (164, 6.6, (240, 320), (103, 85), (99, 88, 95)),
    "rot180_3frames.mov": (3, 0.1, (320, 568), (121, 101), (123, 110, 100)),
    "webcam_vfr_audio_first.mov": (123, 7.35, (480, 640), (52, 93), (72, 76, 69)),
}


@pytest.mark.parametrize("name", CAMERA_CLIPS)
def test_files_as_cameras_save_them_are_upright_and_rgb(real_data, name):
    count, seconds, shape, halves, colour = CAMERA_CLIPS[name]
    path = real_data / "camera-clips" / name
    frames = list(read_frames(path))
    picture = frames[count // 2].picture()
    assert (len(frames), picture.shape[:2]) == (count, shape)
    assert all(0 <= a.time <= b.time for a, b in pairwise(frames))
    assert [frames[-1].end, video_length(path)] == pytest.approx([seconds] * 2, abs=0.01)
    assert [half.mean() for half in np.split(picture, 2)] == pytest.approx(halves, abs=2)
    assert picture.mean((0, 1)) == pytest.approx(colour, abs=2)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda picture: np.rot90(picture, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda picture: np.rot90(picture, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_turns_and_mirrors_are_applied(studio, tmp_path, matrix, shown):
    pictures = studio.noise(2)
    path = studio.video(tmp_path / "a.mp4", pictures, matrix=matrix)
    for frame, stored in zip(read_frames(path), pictures, strict=True):
        np.testing.assert_array_equal(frame.picture(), shown(stored))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_times_are_the_frames_own_and_start_at_zero(studio, tmp_path, suffix):
    times = np.array([0, 0.03, 0.5, 0.51, 2.0])
    path = studio.video(tmp_path / f"a{suffix}", studio.noise(5), times + 100, fps=30)
    assert times_of(path) == pytest.approx(times)


def test_sound_may_come_first(studio, tmp_path):
    path = studio.video(tmp_path / "a.mp4", studio.noise(3), audio=True)
    assert times_of(path) == [0, 0.125, 0.25]


def test_a_clock_that_restarts_is_continued(studio, tmp_path):
    part = studio.video(tmp_path / "a.ts", studio.noise(32)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    assert times_of(tmp_path / "joined.ts") == pytest.approx(np.arange(64) / 8)
    assert video_length(tmp_path / "joined.ts") == pytest.approx(8)


def test_reordered_packets_do_not_lengthen_a_slow_video(studio, tmp_path):
    path = studio.video(tmp_path / "a.mp4", [studio.noise(1)[0]] * 12, fps=1, codec="libx264")
    assert video_length(path) == 12


def test_a_raw_stream_without_timestamps_is_not_guessed_at(studio, tmp_path):
    path = studio.video(tmp_path / "a.h264", studio.noise(4))
    with pytest.raises(InputError, match="no times"):
        times_of(path)


@pytest.mark.slow
def test_frames_are_let_go_without_the_garbage_collector(studio, tmp_path):
    path = studio.video(tmp_path / "a.mp4", studio.noise(200))
    gc.collect()
    gc.disable()
    try:
        assert sum(frame.picture().size > 0 for frame in read_frames(path)) == 200
        assert gc.collect() < 100
    finally:
        gc.enable()


def test_a_folder_of_frames_is_read_in_order_of_number(tmp_path):
    for number in (1, 2, 10):
        Image.new("L", (4, 2), number).save(tmp_path / f"frame{number}.png")
    frames = list(read_frames(tmp_path, fps=2))
    assert [(f.time, *f.picture()[0, 0]) for f in frames] == [
        (0, 1, 1, 1),
        (0.5, 2, 2, 2),
        (1, 10, 10, 10),
    ]
    assert video_length(tmp_path, fps=2) == 1.5
    with pytest.raises(InputError, match="with fps="):
        times_of(tmp_path)


def test_a_photograph_is_turned_as_its_tag_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "1.jpg", exif=exif)
    assert next(read_frames(tmp_path, fps=1)).picture().shape == (4, 2, 3)


def test_videos_are_found_below_a_folder_and_clutter_is_not(tmp_path):
    for name in ("a.MOV", "._a.MOV", "a.jpg", "notes.txt", "day 2/b.1.mp4", "c.v2/001.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day 2" / "loop").symlink_to(tmp_path)
    assert sorted(find_videos(tmp_path)) == ["a", "b.1", "c.v2"]
    assert is_video(tmp_path / "c.v2")
    assert not is_video(tmp_path)


@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_what_is_no_video_is_named(tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.mp4"):
        times_of(tmp_path / "bad.mp4")


def test_sound_alone_is_refused(tmp_path):
    with wave.open(str(tmp_path / "a.mov"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    with pytest.raises(InputError, match="no video track"):
        times_of(tmp_path / "a.mov")


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_a_file_that_was_cut_short_says_so(studio, tmp_path):
    path = studio.video(tmp_path / "a.mkv", studio.noise(80))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(NextactWarning, match=r"stops at [45]\.\d s of 10"):
        times_of(path)


def test_a_tick_takes_the_newest_frame_and_a_gap_has_no_rows():
    assert chosen([0, 0.2, 0.4, 0.6, 3.1, 3.5], rate=2) == [(0, 0), (0.5, 2), (1, 3), (3.5, 5)]


def test_frames_at_the_rate_itself_are_all_taken():
    times = [round(number / 3, 6) for number in range(30)]
    assert [number for _, number in chosen(times, rate=3)] == list(range(30))


def test_a_clip_ends_at_its_row_and_keeps_its_spacing():
    times = [0, 0.25, 0.5, 0.75, 1, 1.25, 2]
    assert chosen(times, rate=1, length=3) == [(0, 0, 0, 0), (1, 2, 3, 4), (2, 5, 5, 6)]


@given(
    st.lists(st.integers(0, 5000), min_size=1, max_size=60).map(sorted),
    st.sampled_from([0.3, 1, 3, 4, 29.97]),
    st.sampled_from([1, 4]),
    st.floats(0, 5),
)
def test_no_row_sees_a_later_frame_or_depends_on_one(milliseconds, rate, length, cut):
    times = [ms / 1000 for ms in milliseconds]
    rows = chosen(times, rate, length)
    assert rows
    assert all(a[0] < b[0] for a, b in pairwise(rows))
    assert all(times[max(numbers)] <= time + 2e-6 for time, *numbers in rows)
    rewritten = chosen([t for t in times if t <= cut + 2e-6] + [cut + 1e-3, 9.0], rate, length)
    before = [row for row in rewritten if row[0] <= min(cut, times[-1])]
    assert before == [row for row in rows if row[0] <= min(cut, times[-1])]
