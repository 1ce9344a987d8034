"""No part of the page contradicts another, or leaves out what it seems to hold."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode
from nextact.datasets import simulate
from nextact.report import write_report

pytestmark = pytest.mark.slow


def episode_of(name, actions):
    return Episode(str(name), [(a, 10 * n, 10 * n + 10) for n, a in enumerate(actions)])


@pytest.mark.parametrize("features", [False, True])
def test_each_moment_has_the_reasons_of_its_own_forecast(tmp_path, data_in, features):
    data, path = simulate(8, features=features), tmp_path / "report.html"
    write_report(data, path, folds=[1], sample=10, episodes=1, baselines=())
    moments = data_in(path)["episodes"][0]["moments"]
    for moment in moments:
        first = moment["next"][0]
        name, probability = first["name"], first["probability"]
        if moment["over"] >= 0.5:
            name, probability = "nothing more", moment["over"]
        assert moment["reasons"]["claim"] == f"{name} comes next"
        assert moment["reasons"]["probability"] == probability
    assert {moment["isOver"] for moment in moments} == {False, True}


def test_the_headline_and_its_figures_are_in_a_table(tmp_path, data_in):
    path = tmp_path / "report.html"
    report = write_report(simulate(12), path, "markov", folds=2, sample=200, episodes=0)
    whole, *groups = data_in(path)["waits"]["groups"]
    said = f"right {whole['accuracy']:.0f}% of the time, typically {whole['median']} before"
    assert said in report.verdict.headline
    assert report.verdict.figures[1][0] == f"{whole['top5']:.0f}%"
    folds = report.result.row("next-action").folds
    right = sum(fold.statistics["accuracy"].values.sum() for fold in folds)
    assert sum(g["accuracy"] * g["forecasts"] for g in groups) == pytest.approx(100 * right)
    assert sum(group["forecasts"] for group in groups) == whole["forecasts"]


def test_every_common_follower_is_listed_and_what_is_not_drawn_is_named(tmp_path, data_in):
    rng, path = np.random.default_rng(0), tmp_path / "report.html"
    chain = [f"step {n}" for n in range(30)]
    orders = [["choose", f"option {rng.integers(6)}", *chain] for _ in range(30)]
    # Unfinished episodes have no time left to score, which would take most of this test.
    data = Dataset(episode_of(n, order).replace(complete=False) for n, order in enumerate(orders))
    write_report(data, path, "markov", folds=2, sample=0, episodes=0, baselines=())
    (graph,) = data_in(path)["procedures"]
    came = Counter(pair for order in orders for pair in pairwise(order))
    listed = {(link["from"], link["to"]): link["came"] for link in graph["links"]}
    common = {pair: times for pair, times in came.items() if times > 1}
    assert common.items() <= listed.items()
    assert graph["leftOut"]
    assert sorted(graph["actions"] + graph["leftOut"]) == sorted(data.vocabulary)


def test_a_record_that_was_cut_off_is_not_said_to_have_ended(opened, tmp_path):
    data, path = simulate(6), tmp_path / "report.html"
    first, *others = data.values()
    cut = Episode(first.id, first.segments[:3], complete=False)
    options = {"folds": 2, "sample": 20, "episodes": [cut.id]}
    write_report(Dataset([cut, *others]), path, "markov", **options)
    page = opened(path)
    page.press("#now", "End")
    assert page.inner_text(".came") == "What came: the record stops here"
    page.close()


@pytest.mark.parametrize(("count", "unit"), [(4, "episodes"), (1, "stretches of time")])
def test_the_footnote_names_what_is_resampled(count, unit):
    data = Dataset(episode_of(name, "abc" * 8) for name in range(count))
    result = nextact.evaluate(data, "markov", task="next-action", folds=2)
    assert f"Intervals resample {unit}." in str(result)
