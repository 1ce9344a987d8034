"""Several seeds, saved predictions, comparing files, and LaTeX."""

import csv
import io
import json
import shutil
import subprocess

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Futures, InputError, SampledForecast
from nextact.datasets import simulate
from nextact.evaluation import Entrant, Fold, Reference, run
from nextact.evaluation.query_files import score_predictions
from nextact.evaluation.splits import held_out_folds
from nextact.tasks import (
    Anchored,
    FutureSegments,
    Goal,
    NextAction,
    Occurs,
    PerFrame,
    Planning,
    Sequences,
    TimeLeft,
)

DATA = simulate(12)
FOLDS, _ = held_out_folds(DATA, 2, seed=0)


class Guess:
    """Always answers one action, which its seed picks."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, data):
        self.answer = sorted(data.vocabulary)[self.seed]

    def forecast(self, past):
        return {self.answer: 1.0}


def hold(past):
    return {past.segments[-1].action: 1.0}


@pytest.fixture(scope="module")
def seeded():
    entrants = [Entrant(Guess), Entrant(hold), Entrant("markov", baseline=True)]
    return run(NextAction(), FOLDS, entrants, seed=1, seeds=3, keep=True)


def test_seeds_give_the_mean_and_spread_of_separate_runs(seeded):
    alone = [run(NextAction(), FOLDS, [Entrant(Guess(seed))]).headline for seed in (1, 2, 3)]
    row = seeded.rows[0]
    assert len(set(alone)) > 1
    assert [each.headline for each in row.by_seed] == alone
    assert (row.headline, row.spread["accuracy"]) == (np.mean(alone), np.std(alone, ddof=1))
    assert f"{np.mean(alone):.1f} ± {np.std(alone, ddof=1):.1f}" in seeded.render()
    assert seeded.to_dict()["spread"] == row.spread
    first = next(csv.DictReader(io.StringIO(seeded.render("csv"))))
    assert (first["seeds"], float(first["spread"])) == ("3", row.spread[first["measure"]])
    assert [len(row.by_seed) for row in seeded.rows] == [3, 0, 0]
    assert "Fitted once, for want of a seed to set: hold." in seeded.notes


def test_an_interval_covers_the_luck_of_seeds(seeded):
    low, high = seeded.rows[0].interval()
    scores = [each.headline for each in seeded.rows[0].by_seed]
    assert low < min(scores) < max(scores) < high


def test_a_model_that_is_made_already_counts_up_from_its_own_seed():
    result = nextact.evaluate(DATA, Guess(2), task="next-action", seeds=2, baselines=())
    assert [row.settings["seed"] for row in result.rows[0].by_seed] == [2, 3]


@pytest.mark.parametrize("seeds", [0, -1, 1.5, 101])
def test_a_wrong_number_of_seeds_is_refused(seeds):
    with pytest.raises(InputError, match="seeds"):
        run(NextAction(), FOLDS, [Entrant(Guess)], seeds=seeds)


@pytest.mark.parametrize(
    "protocol",
    [
        NextAction(),
        Goal(),
        TimeLeft(),
        PerFrame((1.0, 5.0), 7.0),
        Anchored(headline="recall1"),
        Sequences(3),
        Occurs(),
        FutureSegments(samples=2),
        Planning(samples=20),
    ],
    ids=lambda protocol: protocol.form,
)
def test_saved_predictions_score_exactly_as_their_run(tmp_path, protocol):
    result = run(protocol, FOLDS, [Entrant("markov")], sample=20, keep=True)
    (path,) = result.write_predictions(tmp_path / "runs")
    again = score_predictions(path, protocol, FOLDS, sample=20)
    assert again.scores == pytest.approx(result.scores)
    assert (path.name, again.rows[0].inputs) == ("markov.jsonl", "labels")


def test_overlapping_actions_and_never_survive_saving(tmp_path):
    steps = [("a", 0, 6), ("b", 2, 8), ("c", 12, 14), ("a", 15, 16)]
    train = Dataset([Episode(f"e{n}", steps[: 2 + n % 3]) for n in range(9)])
    folds = [Fold(train, Dataset([Episode("test", steps)]))]

    def unsure(past):
        futures = Futures(
            actions=np.array([[0, 1], [-1, -1]]),
            starts=np.array([[0.0, 0.0], [np.inf, np.inf]]),
            ends=np.array([[9.0, 9.0], [np.inf, np.inf]]),
            weights=np.array([0.55, 0.45]),
            over=np.array([9.0, 0.0]),
        )
        return SampledForecast(train.schema, past.now, futures)

    for protocol in (PerFrame((1.0, 4.0), 1.0), NextAction()):
        result = run(protocol, folds, [Entrant(unsure)], keep=True)
        (path,) = result.write_predictions(tmp_path)
        assert score_predictions(path, protocol, folds).scores == pytest.approx(result.scores)
    assert '"starts_in":[null,null,null]' in path.read_text()


def test_files_are_compared_in_pairs_and_a_models_seeds_make_one_row(tmp_path, seeded):
    paths = seeded.write_predictions(tmp_path)
    assert [p.stem for p in paths] == ["Guess-seed-1", "Guess-seed-2", "Guess-seed-3", "hold"]
    result = score_predictions([*paths, paths[0]], NextAction(), FOLDS, seed=1)
    assert [row.model for row in result.rows] == ["Guess", "hold", "Guess (2)"]
    assert result.rows[0].spread == pytest.approx(seeded.rows[0].spread)
    found, expected = result.comparisons(result.rows)[0], seeded.comparisons(seeded.rows)[0]
    assert (found.lead, *found.interval) == pytest.approx((expected.lead, *expected.interval))


def saved(folder, protocol, model="retrieval", settings=None, seeds=1):
    entrant = Entrant(model, settings=settings or {})
    result = run(protocol, FOLDS, [entrant], sample=20, seeds=seeds, keep=True)
    return result.headline, result.write_predictions(folder)


class Shifted(Guess):
    def __init__(self, seed=0, shift=0):
        self.seed, self.shift = seed, shift

    def fit(self, data):
        self.answer = sorted(data.vocabulary)[self.seed + self.shift]


def test_another_setup_is_neither_replaced_nor_taken_for_a_seed(tmp_path):
    full, first = saved(tmp_path, NextAction(), Shifted, seeds=3)
    shifted, second = saved(tmp_path, NextAction(), Shifted, {"shift": 4}, seeds=2)
    assert saved(tmp_path, NextAction(), Shifted, seeds=3)[1] == first
    assert [path.stem for path in second] == ["Shifted-2-seed-0", "Shifted-2-seed-1"]
    result = score_predictions(
        [second[0], *first[1:], second[1], first[0]], NextAction(), FOLDS, sample=20
    )
    assert [row.headline for row in result.rows] == pytest.approx([shifted, full])
    assert shifted != full

    (notes := tmp_path / "markov.jsonl").write_text("mine")
    names = [saved(tmp_path, each, "markov")[1][0].stem for each in (Goal(), Occurs(), Goal())]
    assert (names, notes.read_text()) == (["markov-2", "markov-3", "markov-2"], "mine")


@pytest.mark.parametrize(
    ("told", "untold"),
    [(FutureSegments(), FutureSegments(length=False)), (Planning(give_goal=True), Planning())],
)
def test_what_a_model_was_told_is_not_lost_in_its_file(tmp_path, told, untold):
    _, paths = saved(tmp_path, told, "markov")
    with pytest.raises(InputError, match="answers another question"):
        score_predictions(paths, untold, FOLDS, sample=20)


def test_a_header_outweighs_what_is_said_of_all_files(tmp_path):
    _, (stated,) = saved(tmp_path, NextAction(), "markov")
    (bare := tmp_path / "bare.jsonl").write_text(stated.read_text().partition("\n")[2])
    result = score_predictions([bare, stated], NextAction(), FOLDS, inputs="features", sample=20)
    assert [row.inputs for row in result.rows] == ["features", "labels"]


def test_a_file_with_context_is_not_ranked_among_results_without(tmp_path):
    _, (plain,) = saved(tmp_path, NextAction(), "prior")
    _, (informed,) = saved(tmp_path, NextAction(), "markov")
    informed.write_text(informed.read_text().replace('"context":[]', '"context":["subject"]'))
    theirs = Reference("Theirs", {"accuracy": 0.0}, "labels")
    first, second = (
        score_predictions(paths, NextAction(), FOLDS, sample=20)
        for paths in ([informed, plain], [plain, informed])
    )
    assert first.why_incomparable(theirs) == "from labels, not from labels+context"
    second.references = [theirs]
    assert [2 in bold_columns(second.render("latex"), m) for m in ("prior", "markov")] == [
        True,
        False,
    ]


def test_a_timeline_that_names_nothing_earns_no_more_than_chance():
    result = run(NextAction(), FOLDS[:1], [Entrant(lambda past: []), Entrant("prior")])
    chance = 100 / len(FOLDS[0].train.vocabulary)
    assert result.headline == pytest.approx(chance)
    assert result.rows[1].headline > chance + 1


def test_a_score_names_its_streams_and_any_that_holds_labels(cli, real_data, tmp_path):
    data = "cad120", "--data", real_data / "cad120", "--fold", 1, "--sample", 20
    model = "--model", "prior", "--stream", "affordances"
    benched = cli("bench", *data, *model, "--write-predictions", tmp_path)
    scored = cli("score", data[0], tmp_path / "prior.jsonl", *data[1:])
    for ran in (benched, scored):
        assert "Features are the streams: affordances." in ran.out, ran.err
        assert "The stream affordances is made from true labels." in ran.out


@pytest.mark.parametrize("inputs", ["features", "inferred", "RGB"])
def test_a_typed_header_does_not_change_what_is_asked(cli, real_data, tmp_path, inputs):
    data = "gtea", "--data", real_data / "gtea", "--task", "next-action", "--fold", 1, "--json"
    benched = cli("bench", *data, "--model", "prior", "--write-predictions", tmp_path)
    header, _, lines = (path := tmp_path / "prior.jsonl").read_text().partition("\n")
    copied = {key: json.loads(header)[key] for key in ("format", "question", "fingerprint")}
    typed = {"inputs": inputs, "settings": "lr 0.1", "queries": "q.jsonl", "seeds": [0]}
    path.write_text(f"{json.dumps(copied | typed)}\n{lines}")
    scored = cli("score", data[0], path, *data[1:])
    assert scored.out, scored.err
    assert json.loads(scored.out)["scores"] == pytest.approx(json.loads(benched.out)["scores"])


@pytest.mark.slow
def test_score_asks_what_the_files_inputs_were_asked(cli, real_data, tmp_path):
    data = "crosstask", "--data", real_data / "crosstask", "--sample", 50, "--json"
    model = "--model", "prior", "--inputs", "inferred"
    benched = cli("bench", *data, *model, "--write-predictions", tmp_path)
    scored = cli("score", data[0], tmp_path / "prior.jsonl", *data[1:])
    assert json.loads(scored.out)["scores"] == pytest.approx(json.loads(benched.out)["scores"])


def test_predictions_that_were_not_kept_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match="keep=True"):
        run(NextAction(), FOLDS, [Entrant(hold)]).write_predictions(tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_the_commands_save_and_compare(cli, real_data, tmp_path):
    data, runs = ["gtea", "--data", real_data / "gtea", "--fold", 1], tmp_path / "runs"
    models = ["--model", "markov", "--model", "persistence", "--seeds", 2, "--length", "given"]
    benched = cli("bench", *data, *models, "--write-predictions", runs, "--json")
    scored = cli("score", data[0], *sorted(runs.iterdir()), *data[1:], "--json")
    assert (benched.status, scored.status) == (0, 0), benched.err + scored.err
    first, second = json.loads(benched.out), json.loads(scored.out)
    assert len(first["by_seed"]) == 2
    assert second["scores"] == pytest.approx(first["scores"])
    assert second["comparisons"][0]["lead"] == pytest.approx(first["comparisons"][0]["lead"])


def bold_columns(latex, model):
    line = next(line for line in latex.splitlines() if line.startswith(model + " "))
    return [number for number, cell in enumerate(line.split("&")) if r"\textbf" in cell]


def test_the_best_score_from_each_input_is_bold():
    result = run(NextAction(), FOLDS, [Entrant("prior"), Entrant("markov")])
    result.references = [Reference("Theirs", {"accuracy": 100.0}, "labels")]
    latex = result.render("latex")
    columns = [name for name in result.rows[0].protocol.columns() if name in result.scores]
    assert bold_columns(latex, "Theirs") == [2]
    assert 2 not in bold_columns(latex, "markov") + bold_columns(latex, "prior")
    loss = columns.index("log_loss") + 3  # Where less is better.
    assert loss in set(bold_columns(latex, "markov")) - set(bold_columns(latex, "prior"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_alone_and_in_a_paper(tmp_path):
    names = ["Surís–Krähenbühl ąðç 洗 😀 ≥", '[1] *\\input{x} 5%_&#$^~<>|"`--']  # noqa: RUF001
    entrants = [Entrant("markov", name=name) for name in names]
    result = run(
        [NextAction(), FutureSegments()], FOLDS, entrants, title=names[1], seeds=2, sample=8
    )
    result.references = [
        Reference(f"Paper {n}", dict.fromkeys(result.scores, 1.0), "features") for n in range(70)
    ]
    assert all(f"Paper {n} " in result.render("latex") for n in range(70))
    result.export(tmp_path / "scores.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs}"
        r"\begin{document}Text\input{scores}\typeout{It goes on}\end{document}"
    )
    for name in ("scores", "paper"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert ran.returncode == 0, ran.stdout
        assert "Overfull" not in ran.stdout
        assert "Float too large" not in ran.stdout
    assert "It goes on" in ran.stdout
