"""Cross-validation, on logs as messy as users' own."""

import json

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError
from nextact.datasets import simulate
from nextact.readers.writers import write_segments
from nextact.tasks import TASKS, PerFrame

QUICK = {"folds": 2, "sample": 20}


def changed(data, change):
    """Each episode with `change(segments)`, without its streams and its stated duration."""
    return Dataset(
        Episode(e.id, change(list(e.segments)), goal=e.goal, group=e.group) for e in data.values()
    )


@pytest.mark.slow
def test_five_episodes_give_all_seven_tasks_beside_the_baselines():
    result = nextact.evaluate(simulate(5), sample=20)
    assert tuple(dict.fromkeys(row.task for row in result.rows)) == (
        *TASKS[:2],
        "time-left",
        *TASKS[2:],
    )
    for rows in result.by_protocol():
        assert [row.model for row in rows] == ["semimarkov", "markov", "persistence", "prior"]
    assert {"calibration_error", "start_coverage"} <= result.scores.keys()
    assert {"accuracy@1", "accuracy@5"} <= result.row("short-term").scores.keys()
    assert result.row("short-term", "persistence").scores["changes@5"] == 0
    assert "simulated" in result.title


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "unscored"),
    [
        (lambda rows: [(a, start, end + 9) for a, start, end in rows], set()),
        (lambda rows: [(a, start, start) for a, start, _ in rows], {"segments"}),
        (lambda rows: [*rows[:-1], rows[-1]._replace(end=None)], set()),
        (lambda rows: rows[:1], {"next-action", "long-term", "planning"}),
    ],
    ids=["overlaps", "points", "censored", "one action"],
)
def test_messy_logs(change, unscored):
    result = nextact.evaluate(changed(simulate(5), change), **QUICK)
    assert set(TASKS) - {row.task for row in result.rows} == unscored
    assert all(any(note.startswith(task) for note in result.notes) for task in unscored)
    json.loads(result.render("json"))


def test_without_goals_the_final_action_is_the_headline():
    data = Dataset(episode.replace(goal=None) for episode in simulate(5).values())
    assert nextact.evaluate(data, "markov", task="goal", **QUICK).rows[0].measure == "final_action"


def test_one_long_recording_is_split_by_time():
    rows = [("abc"[step % 3], 10 * step, 10 * step + 8) for step in range(90)]
    result = nextact.evaluate(Dataset([Episode("day", rows)]), "markov", **QUICK)
    assert set(TASKS) - {row.task for row in result.rows} == {"goal"}
    assert result.headline == 100
    assert "stretches of time" in result.title


@pytest.mark.slow
def test_shuffled_logs_show_no_skill():
    rng = np.random.default_rng(0)
    data = changed(simulate(40), lambda rows: [(str(rng.integers(6)), *row[1:]) for row in rows])
    result = nextact.evaluate(data, task="next-action", folds=3, baselines=["prior"])
    model, prior = result.rows
    low, high = model.lead_over(prior)[1]
    assert low < 0 < high
    assert model.scores["log_loss"] > 0.99 * prior.scores["log_loss"]


@pytest.mark.slow
def test_milliseconds_rank_as_seconds_do():
    def headlines(scale):
        data = changed(simulate(8), lambda rows: [(a, s * scale, e * scale) for a, s, e in rows])
        rows = nextact.evaluate(data, "markov", **QUICK).rows
        return [row.headline / (scale if row.task == "time-left" else 1) for row in rows]

    assert headlines(1000) == pytest.approx(headlines(1), abs=0.5)


@pytest.mark.slow
def test_features_are_scored_alone_and_true_labels_apart():
    protocol = PerFrame((1.0,), step=5.0, name="short-term")
    result = nextact.evaluate(simulate(6, features=True), task=protocol, **QUICK)
    rows = [(row.model, row.inputs) for row in result.rows]
    assert rows[0] == ("semimarkov", "features")
    assert {("persistence", "features"), ("semimarkov", "labels")} <= set(rows)


def test_the_headline_is_never_a_baselines():
    result = nextact.evaluate(simulate(4, features=True), "markov", task="planning", **QUICK)
    assert (result.rows[0].model, result.rows[0].inputs) == ("markov", "labels")


def test_a_plain_function_is_scored_on_what_it_answers():
    def repeat(past):
        return {past.segments[-1].action: 1.0} if past.segments else {}

    result = nextact.evaluate(simulate(20), repeat, baselines=["persistence"], **QUICK)
    assert result.row("next-action", "repeat").headline == result.row(model="persistence").headline
    assert "goal" not in {row.task for row in result.rows}
    assert any("final_action" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "next"}, "Unknown task 'next'"),
        ({"model": "semimarkow"}, "Did you mean 'semimarkov'"),
        ({"model": []}, "at least one"),
        ({"folds": 1}, "2 or more"),
        ({"sample": -1}, "below zero"),
        ({"seed": -1}, "below zero"),
        ({"folds": [2, 9]}, "There is no fold 9"),
        ({"folds": [0]}, "There is no fold 0"),
        ({"sample": "all"}, "sample is 'all'"),
        ({"width": 3}, "Unknown setting of semimarkov"),
        ({"smaples": 3}, "Did you mean 'samples' or 'sample'"),
        ({"fold": 2}, "Did you mean 'folds'"),
        ({"fold": 2, "model": lambda past: {}}, "Did you mean 'folds'"),
        ({"alert": "pack", "lead": 0}, "lead is 0.* Give a time above zero"),
        ({"alert": "pack fan", "lead": 1e-5}, "over the limit"),
        ({"alert": "juggle", "lead": 5}, "Unknown action 'juggle'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        nextact.evaluate(simulate(4), **options)


def test_a_fold_with_nothing_to_learn_from_is_named():
    data = Dataset([Episode("full", [("a", 0, 1), ("b", 1, 2)]), Episode("quiet", [], 10)])
    with pytest.raises(InputError, match="Holding out 'full' leaves no action"):
        nextact.evaluate(data)


def test_episodes_too_long_to_see_end_are_scored_on_the_other_tasks():
    cycle = [("abc"[n % 3], n, n + 1) for n in range(510)]
    data = Dataset(Episode(name, cycle) for name in "xy")
    result = nextact.evaluate(data, "markov", task=["next-action", "goal"], baselines=(), **QUICK)
    assert ([row.task for row in result.rows], result.headline) == (["next-action"], 100)
    assert "cannot say how an episode ends" in result.notes[-1]


def test_the_two_forms_of_long_term_are_told_apart():
    text = nextact.evaluate(simulate(5), "markov", task="long-term", **QUICK).render()
    assert text.index("long-term (sequences)") < text.index("lower is") < text.index("(occurs)")


def test_a_model_that_is_made_already_keeps_its_own_seed():
    made = nextact.models.create("markov", seed=3)
    result = nextact.evaluate(simulate(4), made, task="next-action", seed=1, **QUICK)
    assert (result.seed, result.rows[0].settings["seed"]) == (1, 3)


def test_one_short_episode_is_refused():
    with pytest.raises(InputError, match="too little to hold any out"):
        nextact.evaluate(Dataset([Episode("e", [("a", 0, 1), ("b", 1, 2)])]))


@pytest.fixture
def log(tmp_path):
    write_segments(tmp_path / "steps.csv", simulate(5))
    return tmp_path / "steps.csv"


@pytest.mark.slow
def test_a_path_is_read_and_none_is_the_default_model(log):
    from_path = nextact.evaluate(log, None, task="next-action", **QUICK)
    from_data = nextact.evaluate(nextact.read(log), "semimarkov", task="next-action", **QUICK)
    assert from_path.render() == from_data.render()
    with pytest.raises(InputError, match="a Dataset or a path, not int"):
        nextact.evaluate(3)


def test_a_list_of_folds_runs_those_of_the_default_five():
    data = Dataset(episode.replace(group=None) for episode in simulate(10).values())
    every, some = (
        nextact.evaluate(data, "markov", task="next-action", folds=folds) for folds in (5, [4, 2])
    )
    expected = [every.rows[0].folds[number].scores for number in (3, 1)]
    assert [fold.scores for fold in some.rows[0].folds] == expected
    assert some.title.endswith("5 folds by episode (only 4, 2)")


@pytest.mark.parametrize(("sample", "queries"), [("auto", 1000), (None, 1100), (0, 1100), (7, 7)])
def test_the_size_of_the_sample(sample, queries):
    data = Dataset(Episode(name, [("ab"[t % 2], t, t + 1) for t in range(551)]) for name in "xy")
    result = nextact.evaluate(data, "prior", task="next-action", sample=sample, baselines=())
    assert result.rows[0].queries == queries


def test_the_command_compares_models_and_writes_a_file(cli, log):
    table = log.with_name("scores.md")
    ran = cli(
        *("evaluate", log, "--model", "markov", "--model", "prior", "--set", "samples=50"),
        *("--task", "next-action", "--task", "planning", "--folds", 2, "--json", "-o", table),
    )
    record = json.loads(ran.out)
    assert [row["model"] for row in record["rows"]] == ["markov", "prior", "persistence"] * 2
    assert record["settings"]["samples"] == 50
    assert "| markov | labels |" in table.read_text()


def test_the_command_never_writes_over_its_input(cli, log):
    before = log.read_bytes()
    ran = cli("evaluate", log, "-o", log)
    assert (ran.status, log.read_bytes()) == (2, before)
