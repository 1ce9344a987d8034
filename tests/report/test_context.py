"""Dates, context, other subjects and the most unusual, on the page and in a browser."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode
from nextact.report import write_report
from nextact.report.dates import date_ticks

NOON = datetime(2024, 3, 4, 12, tzinfo=UTC).timestamp()
MARKUP = "<img src=x>"


def lunches():
    """The order decides what the cook makes. On one day the cooking takes far too long."""
    random = np.random.default_rng(0)
    for day in range(30):
        order = str(random.choice(["soup", MARKUP]))
        washed, made, served = np.cumsum(
            np.exp(random.normal(0, 0.1, 3)) * (300, 9000 if day == 7 else 900, 120)
        )
        cook = [("wash", 0, washed), (f"make {order}", washed, made), ("serve", made, served)]
        helper = [("lay table", 60, 700), (MARKUP, 800, 1200)]
        shared = {"recording": f"day {day}", "origin": NOON + day * 86_400}
        for who, steps in (("cook", cook), ("<b>helper", helper)):
            yield Episode(
                f"day {day} {who}", steps, subject=who, context={"order": order}, **shared
            )


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("context") / "report.html"
    options = {"episodes": ["day 1 cook"], "folds": 2, "sample": 100, "baselines": ["prior"]}
    return path, write_report(Dataset(lunches()), path, **options)


@pytest.mark.slow
def test_the_page_holds_the_results_own_effects_and_time_left(written, data_in):
    path, report = written
    page = data_in(path)
    sources = [source for source, _ in page["context"]["lists"]]
    assert sources == list(dict.fromkeys(e.change for e in report.result.context_effects))
    assert any("order" in source for source in sources)
    assert report.verdict.figures[-1][1].startswith("mean error in the time left")
    (_, episodes), (_, steps) = page["unusual"]["lists"]
    assert episodes[0]["name"] == "day 7 cook"
    assert " at Mon 2024-03-11 12:0" in steps[0]["name"]
    assert steps[0]["detail"].startswith("long: took 2.")


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_the_viewer_shows_dates_context_and_the_other_subject_as_text(written, opened, width):
    page = opened(written[0], viewport={"width": width, "height": 800})
    page.focus("#now")
    page.keyboard.press("Home")
    assert page.inner_text("#clock") == "now 12:00:00"
    known = page.locator("#known dd").all_inner_texts()
    assert (known[:2], known[3:]) == (["Tue 2024-03-05 12:00:00", "cook"], ["nothing yet"])
    assert "order: " in page.inner_text("#reasons")
    assert "<b>helper" in page.text_content("#lanes")
    assert "12:10" in page.locator("#lanes .xtick").all_text_contents()
    assert "day 7 cook" in page.inner_text("#unusual")
    assert "clearly helps" in page.inner_text("#context")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.errors, page.asked, page.locator("img").count()) == ([], [], 0)


def test_ticks_are_local_times_even_as_the_clocks_change():
    zone = ZoneInfo("Europe/Madrid")
    start = datetime(2024, 10, 25, 17, 20, tzinfo=zone).timestamp()
    episode = Episode("autumn", [], origin=start, timezone=zone)
    assert date_ticks(episode, 0, 3 * 3600) == [(2400, "18:00"), (6000, "19:00"), (9600, "20:00")]
    days = [label for _, label in date_ticks(episode, 0, 4 * 86_400)]
    assert days == ["26 Oct", "27 Oct", "28 Oct", "29 Oct"]
    assert date_ticks(episode.replace(origin=None), 0, 60) is None


def test_a_plots_title_has_the_date():
    data = Dataset(lunches())
    figure = nextact.fit(data, "markov").forecast(data["day 1 cook"].until(60)).plot()
    assert figure.layout.title.text == "Forecast at Tue 2024-03-05 12:01:00"
