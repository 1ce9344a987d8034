"""The results from the literature that the datasets carry."""

from collections import Counter
from statistics import fmean

import pytest

from nextact.datasets import DATASETS
from nextact.datasets.benchmark import PublishedRow

BY_DATASET = {name: source.published_rows() for name, source in DATASETS.items()}
ROWS = [row for rows in BY_DATASET.values() for row in rows]
HEADLINES = {"map", "cap", "success", "action_recall5", "action_top5", "action_ed", "f1"}


def test_every_figure_of_the_survey_is_there():
    counts = Counter(row.source for row in ROWS for _ in row.scores)
    tables = {"V": 472, "VI": 67, "VII": 57, "VIII": 60, "IX": 121, "X": 64, "XI": 53, "XII": 39}
    assert {table: counts[f"Survey, Table {table}"] for table in tables} == tables


def test_every_row_names_its_inputs_and_source():
    for row in ROWS:
        assert row.inputs in ("labels", "inferred", "features")
        assert all([row.method, row.split, row.detail, row.source, row.scores])
        assert all(0 < score <= 100 for score in row.scores.values())
        assert len(row.scores.keys() & HEADLINES) <= 1
        assert row.steps or row.task != "planning"


@pytest.mark.parametrize(("dataset", "best"), [("breakfast", 53.8), ("50salads", 31.0)])
def test_the_best_comparable_rows_from_true_labels(dataset, best):
    rows = [row for row in BY_DATASET[dataset] if row.inputs == "labels"]
    means = [fmean(row.scores.values()) for row in rows if not row.apart]
    assert max(means) == pytest.approx(best, abs=0.05)
    assert {row.method for row in rows if row.apart} == {"UAAA (Top1)", "Gammulle et al.", "AAP"}


def test_only_one_printed_mean_differs_from_its_cells_and_its_note_gives_both():
    differing = {}
    for dataset, name in (("thumos14", "map"), ("tvseries", "cap")):
        for row in BY_DATASET[dataset]:
            cells = [score for cell, score in row.scores.items() if cell.startswith(f"{name}@")]
            if len(cells) == 8 and abs(fmean(cells) - row.scores[name]) >= 0.11:
                differing[dataset, row.method] = row.note
                assert f"{row.scores[name]}; these cells average {fmean(cells):.1f}" in row.note
    assert list(differing) == [("tvseries", "OadTR (Kinetics pretraining)")]


def test_oracles_and_hidden_test_sets_stand_apart():
    for dataset, rows in BY_DATASET.items():
        for row in rows:
            hidden = row.split.split()[-1] in getattr(DATASETS[dataset], "hidden_splits", ())
            assert row.apart or not (hidden or "(Top" in row.method)


def test_a_row_is_read_with_only_the_scores_that_it_has():
    [row] = [row for row in BY_DATASET["crosstask"] if row.steps == 6]
    apart = "Uses PDPP's easier observations"
    assert row == PublishedRow(
        "planning", "MTID", {"success": 10.3}, "MTID's project page", steps=6, apart=apart
    )
    assert [row.scores for row in BY_DATASET["jaad"] if row.split == "beh"] == [
        {"accuracy": 56, "balanced_accuracy": 56, "f1": 68}
    ]
