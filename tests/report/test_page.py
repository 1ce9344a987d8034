import json
import sys
from pathlib import Path

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Forecaster, InputError, ScoredForecast, Segment
from nextact.datasets import simulate
from nextact.readers.writers import write_segments
from nextact.report import write_report

QUICK = {"folds": 2, "sample": 60, "episodes": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


class Parrot(Forecaster):
    """Says only that the commonest action of its training data comes next."""

    tasks = ("next-action",)

    def fit(self, data, task=None):
        super().fit(data, task)
        return self

    def forecast(self, past, *, goal=None, ends_at=None):
        return ScoredForecast(self.schema, past.now, next_action=self.schema.counts**9.0)


@pytest.mark.slow
def test_the_numbers_are_those_of_the_held_out_result(path, data_in):
    report = write_report(simulate(12), path, "markov", folds=2, sample=200, episodes=1)
    row, page = report.result.row("next-action"), data_in(path)
    assert f"right {row.headline:.0f}% of the time" in report.verdict.headline
    assert report.verdict.headline in path.read_text("utf-8")

    right = sum(fold.statistics["accuracy"].values.sum() for fold in row.folds)
    bins = page["calibration"]
    assert sum(bins["forecasts"]) == row.queries
    assert np.dot(bins["right"], bins["forecasts"]) == pytest.approx(100 * right)
    starts = [group for group in page["coverage"] if group["what"] == "start"]
    held = sum(fold.statistics["start_coverage"].values.sum() for fold in row.folds)
    assert sum(g["held"] * g["forecasts"] for g in starts) == pytest.approx(100 * held)
    ahead = report.result.row("fixed-interval").scores
    assert page["leadTimes"]["leads"][2] == "5 s"
    assert page["leadTimes"]["lines"][0]["accuracy"][2] == pytest.approx(ahead["accuracy@5"])

    (lamp,) = (graph for graph in page["procedures"] if graph["name"] == "lamp")
    links = {(link["from"], link["to"]): link for link in lamp["links"]}
    sure = links["fit socket", "wire switch"]
    assert sure["came"] == sure["of"]
    assert sure["probability"] > 60
    assert lamp["actions"].index("fit socket") < lamp["actions"].index("wire switch")


def test_the_viewer_shows_the_forecast_of_a_model_that_never_saw_the_episode(path, data_in):
    data = simulate(8)
    report = write_report(data, path, "markov", **QUICK)
    (shown,) = data_in(path)["episodes"]
    (fold,) = (f for f in report.result.rows[0].folds if shown["name"] not in f.fold.train)
    moment = shown["moments"][12]
    forecast = fold.model.forecast(data[shown["name"]].until(moment["now"]))
    name, probability = forecast.next_action().action.top(1)[0]
    assert (moment["next"][0]["name"], moment["next"][0]["probability"]) == (
        name,
        round(probability, 6),
    )
    name, probability = forecast.at(moment["offsets"][10]).top(1)[0]
    assert moment["curves"][shown["lanes"].index(name)][10] == pytest.approx(
        100 * probability, abs=1
    )


def test_a_skipped_step_is_flagged(path, data_in):
    data = simulate(24)
    first, *others = data.values()
    faulty = first.replace(segments=[s for s in first.segments if s.action != "wire switch"])
    options = QUICK | {"episodes": [first.id]}
    write_report(data.with_episodes([faulty, *others]), path, "markov", **options)
    (shown,) = data_in(path)["episodes"]
    assert "skipped: wire switch" in [step["remark"] for step in shown["truth"]]


@pytest.mark.slow
def test_one_long_recording_is_shown_in_part_and_only_where_held_out(path, data_in):
    steps = [Segment(f"step {n % 20}", 4 * n, 4 * n + 3) for n in range(300)]
    write_report(Dataset([Episode("/home/me/shift.mp4", steps)]), path, "markov", **QUICK)
    (shown,) = data_in(path)["episodes"]
    assert (shown["name"], shown["whole"]) == ("shift.mp4", False)
    assert shown["start"] >= 400
    assert len(shown["truth"]) == 14
    assert "/home/me" not in path.read_text("utf-8")


def test_point_events_show_the_probability_of_having_come(path, data_in):
    def as_points(episode):
        return episode.replace(segments=[Segment(a, t, t) for a, t, _ in episode.segments])

    write_report(Dataset(map(as_points, simulate(6).values())), path, "markov", **QUICK)
    page = data_in(path)
    (shown,) = page["episodes"]
    assert shown["meaning"] == "having come by then"
    assert shown["lanes"][shown["truth"][-1]["lane"]].startswith("pack")
    assert max(page["leadTimes"]["lines"][0]["accuracy"]) > 30
    assert "Simulated data" not in path.read_text("utf-8")


def test_features_alone_are_used_and_said_to_be(path, data_in):
    report = write_report(simulate(4, features=True), path, "persistence", **QUICK)
    assert "sensors features alone. Given the true labels" in str(report.verdict)
    parts = data_in(path)["episodes"][0]["moments"][-1]["reasons"]["parts"]
    assert parts
    assert all(part["label"].startswith("sensors, ") for part in parts)


def test_a_model_with_one_answer_gets_the_parts_that_it_has(path, data_in):
    report = write_report(simulate(8), path, Parrot, **QUICK)
    page = data_in(path)
    assert (page["leadTimes"], page["coverage"], page["episodes"][0]["meaning"]) == (None,) * 3
    assert page["confusions"]
    assert f"Parrot, with {report.result.headline:.1f}%, is worse" in str(report.verdict)


def test_a_users_model_is_shown_one_cut_at_a_time_with_no_future_behind_it(path, data_in):
    class Peeker(Parrot):
        inputs = ("features",)

        def forecast_many(self, pasts, **known):
            (past,) = pasts
            rows = past.streams["sensors"].values
            if len(rows):
                behind = rows.base.reshape(-1, rows.shape[1])
                latest = np.flatnonzero((behind == rows[-1]).all(axis=1))[-1]
                assert not behind[latest + 1 :].any()
            return super().forecast_many(pasts, **known)

    write_report(simulate(4, features=True), path, Peeker, **QUICK)
    assert all(moment["reasons"] for moment in data_in(path)["episodes"][0]["moments"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("steps.csv", {}, "End it in .html"),
        ("missing/report.html", {}, "there is no folder"),
        ("report.html", {"episodes": ["unit-99"]}, "Unknown episode"),
        ("report.html", {"model": []}, "list of models is empty"),
        ("report.html", {"titel": "Line 2"}, "Did you mean 'title'"),
        ("report.html", {"sead": 1}, "Did you mean 'seed'"),
        ("report.html", {"folds": [9]}, "There is no fold 9"),
        ("report.html", {"sample": "all"}, "sample is 'all'"),
        ("report.html", {"episodes": -1}, "Give a number from 0 on"),
        ("report.html", {"episodes": 5000}, "over the limit"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        write_report(simulate(4), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_a_page_that_names_no_folder(cli, tmp_path, path):
    write_segments(tmp_path / "steps.csv", simulate(6))
    options = "--model", "markov", "--folds", 2, "--sample", 40, "--episode", "unit-002"
    ran = cli("report", tmp_path / "steps.csv", "-o", path, *options, "--task", "goal", "--json")
    assert {row["task"] for row in json.loads(ran.out)["rows"]} == {
        "time-left",
        "next-action",
        "fixed-interval",
        "goal",
    }
    text = path.read_text("utf-8")
    assert "<title>steps.csv" in text
    assert not any(str(folder) in text for folder in (tmp_path, Path.cwd(), sys.prefix))


@pytest.mark.slow
def test_the_demo_writes_a_report_of_simulated_data(cli, tmp_path):
    ran = cli("demo", "-o", tmp_path)
    assert (ran.status, ran.err) == (0, "")
    assert "The next action is right" in ran.out
    assert "Simulated data" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_model_folds_and_sample_mean_what_they_do_to_evaluate(tmp_path):
    data, path = simulate(6), tmp_path / "report.html"
    options = {"model": ["markov", None], "folds": [2], "sample": 10}
    result = write_report(data, path, episodes=0, **options).result
    expected = nextact.evaluate(data, task="next-action", **options)
    assert result.title == expected.title
    for model in ("markov", "semimarkov"):
        assert result.row("next-action", model).scores == expected.row(model=model).scores
    trained_on = next(iter(result.rows[0].folds[0].fold.train))
    with pytest.raises(InputError, match="No fold that was run holds out"):
        write_report(data, path, episodes=[trained_on], **options)


def test_a_replay_from_features_is_shown_nobodys_labels(tmp_path, data_in):
    seen = set()

    class Watcher(nextact.Forecaster):
        tasks, inputs = ("next-action",), ("features",)

        def forecast(self, past, *, goal=None, ends_at=None):
            seen.update((past.segments is None, o.segments is None) for o in past.others.values())
            return nextact.ScoredForecast(self.schema, past.now, next_action=self.schema.counts)

    data, path = simulate(4, features=True), tmp_path / "report.html"
    pairs = data.with_episodes(
        episode.replace(group=f"line {n // 2}", recording=f"line {n // 2}", subject=str(n % 2))
        for n, episode in enumerate(data.values())
    )
    write_report(pairs, path, Watcher, folds=2, sample=2, episodes=1, baselines=())
    assert data_in(path)["episodes"][0]["moments"]
    assert seen == {(True, True)}
