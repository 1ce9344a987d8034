"""The page on a small touch screen, with labels that are long or Japanese."""

from itertools import pairwise

import pytest

from nextact import Segment
from nextact.datasets import simulate
from nextact.report import write_report

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

LONG = {
    "wire switch": "スイッチの配線を確認して端子台にしっかりと接続する作業を二人で行う",
    "fit shade": "Attach the pleated shade to the upper ring and check that it hangs level",
    "fix wiring": "W" * 70,
    "fetch screws": "fetch_four_screws_from_the_second_bin_on_the_left",
}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """In the first episode that it shows, the switch is never wired."""
    data, path = simulate(24), tmp_path_factory.mktemp("phone") / "report.html"

    def renamed(episode):
        skipped = "wire switch" * (episode.id == "unit-001")
        steps = [Segment(LONG.get(a, a), *times) for a, *times in episode.segments if a != skipped]
        return episode.replace(segments=steps)

    options = {"folds": 2, "sample": 150, "episodes": ["unit-001", "unit-002"]}
    write_report(data.with_episodes(map(renamed, data.values())), path, "markov", **options)
    return path


@pytest.fixture
def page(opened, written):
    page = opened(written, **PHONE)
    yield page
    assert (page.errors, page.asked) == ([], [])
    page.close()


def now_of(page):
    return float(page.input_value("#now"))


def swipe(page, selector, right=0, down=0):
    """Drag a real finger from near an element's right end. Returns how far the page scrolled."""
    target = page.locator(selector)
    target.evaluate("(target) => target.scrollIntoView({block: 'center'})")
    box, before = target.bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + 0.9 * box["width"], box["y"] + box["height"] / 2
    screen = page.context.new_cdp_session(page)
    for step in range(21):
        finger = {"x": x + right * step / 20, "y": y + down * step / 20}
        kind = "touchMove" if step else "touchStart"
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    # A finger that rests before it lifts leaves the page still.
    page.wait_for_timeout(200)
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return page.evaluate("scrollY") - before


def test_a_finger_scrolls_over_anything_and_leaves_now_alone(page):
    before = now_of(page)
    for selector in ("#lanes", "#now", "#leadTimes .plot", "#procedures .plot"):
        assert swipe(page, selector, right=-10, down=-120) > 60, selector
        assert now_of(page) == before, selector


@pytest.mark.parametrize("selector", ["#lanes", "#scrubber"])
def test_a_tap_and_a_sideways_drag_move_now(page, written, data_in, selector):
    end, box = data_in(written)["episodes"][0]["end"], page.locator(selector).bounding_box()
    page.tap(selector, position={"x": box["width"] - 15, "y": 12})
    assert now_of(page) > 0.9 * end
    assert swipe(page, selector, right=-100, down=5) == 0
    assert 0.15 * end < now_of(page) < 0.5 * end


def test_a_surprising_step_leads_to_the_forecast_that_it_defied(page, written, data_in):
    episode = data_in(written)["episodes"][0]
    flagged = [step for step in episode["truth"] if step["remark"]]
    assert f"skipped: {LONG['wire switch']}" in [step["remark"] for step in flagged]
    for button, step in zip(page.locator("#surprises button").all(), flagged, strict=True):
        button.tap()
        assert now_of(page) == pytest.approx(step["start"], abs=1e-5)
        assert page.inner_text("#clock").removeprefix("now ") in button.inner_text()
        assert f"{episode['lanes'][step['lane']]}, right now" in page.inner_text(".came")
        expect(page.locator("#next")).to_be_in_viewport()


def test_the_arrow_keys_reach_every_moment_and_its_reasons_are_its_own(page, written, data_in):
    moments = data_in(written)["episodes"][0]["moments"]
    page.press("#now", "Home")
    for moment in moments:
        assert now_of(page) == moment["now"]
        figure = page.inner_text("#next .meter b")
        name = "nothing more" if moment["isOver"] else moment["next"][0]["name"]
        assert page.inner_text("#next .meter").startswith(name)
        assert f"“{name} comes next” has {figure}," in page.inner_text("#reasons")
        page.keyboard.press("ArrowRight")
    assert name == "nothing more"
    assert page.locator("#next .meter").count() == 1


def test_the_menus_agree_with_the_content_after_going_back(page, written, data_in):
    other = written.with_name("other.html")
    other.write_text("<link rel=icon href=data:,>Elsewhere")
    page.select_option("#episode", index=1)
    page.select_option("#procedures select", index=1)
    page.press("#now", "End")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_selector("#influence svg")
    page.asked.remove(other.as_uri())
    assert f"{page.input_value('#episode')} is from" in page.inner_text("#about-episode")
    assert page.inner_text("#clock") == f"now {now_of(page):.1f} s"
    graphs = {graph["name"]: graph for graph in data_in(written)["procedures"]}
    chosen = graphs[page.input_value("#procedures select")]
    assert page.locator("#procedures .ytick").count() == len(chosen["actions"])


@pytest.mark.parametrize("width", [360, 1200])
def test_every_label_is_whole_within_its_chart_and_clear_of_the_next(opened, written, width):
    page = opened(written, viewport={"width": width, "height": 700})
    page.select_option("#episode", index=1)
    charts = page.locator(".js-plotly-plot").evaluate_all("""(plots) => plots.map((plot) => ({
        box: plot.getBoundingClientRect(),
        labels: [...plot.querySelectorAll(".ytick text, .annotation-text")].map((label) => ({
            text: label.textContent, box: label.getBoundingClientRect(),
        })),
    }))""")
    for chart in charts:
        boxes = sorted((label["box"] for label in chart["labels"]), key=lambda box: box["top"])
        assert all(chart["box"]["left"] <= b["left"] <= b["right"] for b in boxes)
        assert all(b["right"] <= chart["box"]["right"] for b in boxes)
        assert all(a["bottom"] <= b["top"] for a, b in pairwise(boxes))
    texts = [label["text"].replace(" ", "") for chart in charts for label in chart["labels"]]
    assert {label.replace(" ", "") for label in LONG.values()} <= set(texts)
    assert not any("…" in text for text in texts)
    expect(page.locator("html")).to_have_js_property("scrollWidth", width)
    page.close()
