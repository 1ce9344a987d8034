"""Means over folds, intervals, and each way of showing a result."""

import csv
import io
import json

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError
from nextact.evaluation import Entrant, Fold, Reference, Row, run
from nextact.evaluation.rows import FoldScores
from nextact.metrics.statistics import mean_of
from nextact.tasks import NextAction

HOSTILE = "=cmd|</td><script>\\input{x} 50%_&\x1b[2J"


def episodes(names, first=0):
    """Each begins with "a", and goes on with the action named."""
    return Dataset(
        Episode(str(number), [("a", 0, 1), (name, 1, 2)])
        for number, name in enumerate(names, first)
    )


def says_b(past):
    return {"b": 1.0}


def says_c(past):
    return {"c": 1.0}


def scored(*tests, entrants=None):
    folds = [Fold(episodes("bc", -2), episodes(names), str(n)) for n, names in enumerate(tests)]
    return run(NextAction(), folds, entrants or [Entrant(says_b)], title="Trial")


def test_the_headline_is_the_mean_over_folds_not_over_queries():
    assert scored("b", "bccc").headline == (100 + 25) / 2


def test_calibration_is_scored_on_all_folds_at_once():
    # Saying 75% is right over the four episodes, and wrong in any one of them.
    row = scored(*"bbbc", entrants=[Entrant(lambda past: {"b": 0.75, "c": 0.25})]).rows[0]
    assert row.scores["calibration_error"] == pytest.approx(0)
    assert row.interval("calibration_error")[1] > 10


def test_the_interval_has_the_width_that_theory_gives():
    low, high = scored("bc" * 200).rows[0].interval()
    assert (low, high) == pytest.approx(50 + 1.96 * np.array([-2.5, 2.5]), abs=0.6)


def test_the_interval_resamples_episodes_and_not_queries():
    test = Dataset(Episode(name, [(name, t, t + 1) for t in range(100)]) for name in "bc")
    low, high = run(NextAction(), [Fold(test, test)], [Entrant(says_b)]).rows[0].interval()
    assert (low, high) == (0, 100)
    assert scored("b").rows[0].interval() is None


@pytest.mark.slow
def test_the_interval_of_five_episodes_holds_the_truth_about_as_often_as_it_says():
    rng, held = np.random.default_rng(0), 0
    for _ in range(200):
        folds = [
            FoldScores(None, [], None, {"accuracy": mean_of([share])}, np.array([0]))
            for share in rng.normal(0.5, 0.1, size=5)
        ]
        low, high = Row("model", "labels", NextAction(), folds).interval()
        held += low < 50 < high
    assert 180 <= held < 200


def test_windows_of_one_track_are_drawn_together():
    test = episodes("b" * 50 + "c" * 50)
    test = Dataset(episode.replace(group=episode.segments[1].action) for episode in test.values())
    fold = Fold(test, test, resample_groups=True)
    assert run(NextAction(), [fold], [Entrant(says_b)]).rows[0].interval() == (0, 100)


def test_a_paired_interval_cancels_what_two_models_share():
    result = scored("bc" * 20, entrants=[Entrant(says_b), Entrant(says_b), Entrant(says_c)])
    same, opposite = result.comparisons(result.rows)
    assert (same.other.model, same.lead, same.interval) == ("says_b (2)", 0, (0, 0))
    assert opposite.interval[1] == pytest.approx(2 * (result.rows[0].interval()[1] - 50))
    with pytest.raises(InputError, match="same queries"):
        result.rows[0].lead_over(scored("bc").rows[0])


def test_a_result_from_other_inputs_is_not_compared():
    result = scored("bbbc")
    result.references += [
        Reference("Alike", {"accuracy": 60}, "labels", source="Table 1"),
        Reference("From video", {"accuracy": 20}, "features"),
        Reference("Oracle", {"accuracy": 99}, "labels", apart="the best of many samples"),
    ]
    ours, apart = result.render().split("published, but not comparable")
    assert "Alike" in ours
    assert "From video" not in ours
    assert "Oracle" not in ours
    assert "from features, not from labels" in apart
    assert [row["apart"] is None for row in result.to_dict()["published"]] == [True, False, False]


def test_text_shows_a_few_incomparable_results_and_other_formats_all():
    result = scored("bbbc")
    result.references += [Reference(f"Video{n}", {"accuracy": 50 - n}) for n in range(30)]
    result.references.append(Reference("Nearest", {"accuracy": 1}, "labels", apart="all folds"))
    text = result.render()
    assert (text.count("Video"), "And 23 more" in text) == (7, True)
    assert text.index("Nearest") < text.index("Video0")
    assert "render('markdown') lists" in text
    assert result.render("markdown").count("Video") == 30


@pytest.mark.parametrize("suffix", [".txt", ".json", ".csv", ".md", ".tex"])
def test_each_export_says_where_it_came_from(tmp_path, suffix):
    result = scored("bbbc")
    result.export(tmp_path / f"result{suffix}")
    text = (tmp_path / f"result{suffix}").read_text()
    for fact in (nextact.__version__, result.fingerprint, "seed", "labels", "75.0"):
        assert fact in text


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Use \.txt"):
        scored("b").export(tmp_path / "result.xlsx")


def test_json_has_the_first_row_at_the_top():
    record = json.loads(scored("bbbc").render("json"))
    assert (record["headline"], record["queries"], record["inputs"]) == (75, 4, "labels")
    assert record["scores"]["accuracy"] == 75
    assert record["fit_seconds"] > 0


def test_names_stay_text():
    result = scored("bc", entrants=[Entrant(says_b, name=HOSTILE)])
    assert "\x1b" not in result.render()
    assert "<script>" not in result._repr_html_()
    assert r"=cmd\|\</td\>\<script\>" in result.render("markdown")
    assert r"\textbackslash{}input\{x\} 50\%\_\&" in result.render("latex")
    assert next(csv.DictReader(io.StringIO(result.render("csv"))))["model"].startswith("'=cmd")
