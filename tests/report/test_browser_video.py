"""The picture is of the moment that the viewer calls "now"."""

import numpy as np
import pytest

from nextact import InputError
from nextact.datasets import simulate
from nextact.report import write_report

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect
av = pytest.importorskip("av")


def write_video(path, seconds):
    """Its grey level is the time in seconds."""
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 1, width=64, height=48)
        for grey in range(int(seconds) + 1):
            picture = np.full((48, 64, 3), grey, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The first episode has a video, the second has one that stops early, the third has none."""
    data, folder = simulate(4), tmp_path_factory.mktemp("video")
    write_video(folder / "unit-001.mp4", data["unit-001"].duration)
    write_video(folder / "unit-002.mp4", 10)
    path, options = folder / "report.html", {"folds": 2, "sample": 60, "episodes": list(data)[:3]}
    assert write_report(data, path, "markov", videos=folder, **options).clips == 2
    assert str(folder) not in path.read_text("utf-8")
    return path


@pytest.fixture
def page(opened, written):
    page = opened(written)
    yield page
    assert (page.errors, page.asked) == ([], [])
    page.close()


def check_picture_is_of_now(page):
    now, clip = float(page.input_value("#now")), page.locator("#clip")
    expect(clip).to_have_js_property("readyState", 4)
    expect(clip).to_have_js_property("seeking", False)
    assert clip.evaluate("(clip) => clip.currentTime") == pytest.approx(now, abs=0.01)
    grey = clip.evaluate("""async (clip) => {
        await new Promise((resolve) => setTimeout(resolve, 200));
        const canvas = element("canvas").getContext("2d");
        canvas.drawImage(clip, 0, 0);
        return canvas.getImageData(9, 9, 1, 1).data[1];
    }""")
    assert grey == pytest.approx(now, abs=5)


def test_the_video_follows_now_forwards_and_back(page):
    check_picture_is_of_now(page)
    page.focus("#now")
    for key in ("PageUp", "End", "PageDown", "ArrowLeft", "Home"):
        page.keyboard.press(key)
        check_picture_is_of_now(page)
    page.click("#lanes")
    check_picture_is_of_now(page)
    page.select_option("#episode", index=2)
    expect(page.locator("#clip")).to_be_hidden()


@pytest.mark.parametrize("pause", ["byId('play').click()", "byId('clip').pause()"])
def test_pausing_brings_the_picture_back_to_now(page, pause):
    page.press("#now", "Home")
    page.click("#play")
    expect(page.locator("#now")).not_to_have_value("0", timeout=20_000)
    page.evaluate(f"""async () => {{
        while (byId("clip").currentTime < byId("now").valueAsNumber + 0.5)
            await new Promise((resolve) => setTimeout(resolve, 20));
        {pause};
    }}""")
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#clip")).to_have_js_property("paused", True)
    check_picture_is_of_now(page)


def test_no_old_picture_is_shown_after_the_video_has_stopped(page):
    page.select_option("#episode", index=1)
    expect(page.locator("#clip")).to_have_css("filter", "brightness(0)")
    before = page.input_value("#now")
    page.click("#play")
    expect(page.locator("#now")).not_to_have_value(before, timeout=20_000)
    page.press("#now", "Home")
    expect(page.locator("#clip")).to_have_css("filter", "none")


def test_a_page_that_is_a_link_to_a_video_is_refused(tmp_path):
    video, path = tmp_path / "unit-001.mp4", tmp_path / "report.html"
    write_video(video, 3)
    before = video.read_bytes()
    path.symlink_to(video)
    with pytest.raises(InputError, match="would replace an input"):
        write_report(simulate(4), path, "markov", videos=tmp_path, folds=2, sample=10)
    assert video.read_bytes() == before
