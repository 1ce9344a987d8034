import pytest

from nextact.report import write_report

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

QUICK = {"folds": 2, "sample": 120, "episodes": 2}


@pytest.fixture(scope="module")
def written(hostile_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_report(hostile_data, path, "markov", title="<img src=z>$title", **QUICK)
    return path


@pytest.fixture(scope="module")
def shared_page(opened, written):
    return opened(written, viewport={"width": 1200, "height": 1000})


@pytest.fixture
def page(shared_page):
    yield shared_page
    assert (shared_page.errors, shared_page.asked) == ([], [])


def now_of(page):
    return float(page.input_value("#now"))


def forecast_of(page):
    return page.inner_text("#next"), page.evaluate("byId('lanes').data[2].y")


@pytest.mark.parametrize("handle", ["#lanes", "#now"])
def test_dragging_changes_the_forecast(page, handle):
    box = page.locator(handle).bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + 0.35 * box["width"], middle)
    page.mouse.down()
    early, (words, curves) = now_of(page), forecast_of(page)
    page.mouse.move(box["x"] + 0.8 * box["width"], middle, steps=3)
    page.mouse.up()
    late = now_of(page)
    assert late > early + 20
    assert forecast_of(page)[0] != words
    assert forecast_of(page)[1] != curves
    page.mouse.move(box["x"] + 0.5 * box["width"], middle)
    assert now_of(page) == late


def test_the_keyboard_moves_now_and_changes_the_episode(page, written, data_in):
    episode = data_in(written)["episodes"][1]
    page.focus("#episode")
    page.keyboard.press("ArrowDown")
    for key in ("Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    assert now_of(page) == episode["moments"][1]["now"]
    page.keyboard.press("PageUp")
    assert now_of(page) == episode["truth"][1]["start"]
    assert episode["lanes"][episode["truth"][2]["lane"]] in page.inner_text(".came")
    page.keyboard.press("End")
    assert now_of(page) == episode["moments"][-1]["now"]


def test_hostile_labels_stay_text(page):
    assert "</script><img src=x>" in page.locator("#lanes .ytick").all_text_contents()
    ticks = page.locator("#procedures .ytick").all_text_contents()
    assert {"</script><img src=x>", '<a href="x">a</a> &amp;', "<!--<b>$x$ %{y}"} <= set(ticks)
    page.locator("#confusions .point").first.hover(force=True)
    assert ",butsaid" in page.text_content("#confusions .hovertext").replace(" ", "")
    assert page.locator("img, a, option *, .answers i").count() == 0
    assert page.title().startswith("<img src=z>$title")
    assert "Simulated data" in page.inner_text(".masthead")


def test_the_policy_stops_requests_and_foreign_scripts(opened, written):
    page = opened(written)
    refused = page.evaluate("""async () => {
        const refused = [];
        addEventListener("securitypolicyviolation", (e) => refused.push(e.effectiveDirective));
        document.body.append(element("img", {src: "beside.png"}), element("script", {}, "ran = 1"));
        await fetch("beside.txt").catch(() => {});
        await new Promise((resolve) => setTimeout(resolve, 300));
        return refused.sort();
    }""")
    assert refused == ["connect-src", "img-src", "script-src-elem"]
    page.close()


def test_the_charts_follow_the_theme_and_a_narrow_screen(page):
    ticks = page.locator("#lanes .ytick text").first
    expect(ticks).to_have_css("fill", "rgb(27, 36, 48)")
    page.emulate_media(color_scheme="dark")
    expect(ticks).to_have_css("fill", "rgb(232, 236, 241)")
    page.click("#theme")
    expect(ticks).to_have_css("fill", "rgb(27, 36, 48)")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)
