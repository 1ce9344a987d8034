"""Writing queries, and scoring files of answers to them."""

import json

import pytest

import nextact
from nextact import Dataset, InputError
from nextact.datasets import simulate
from nextact.evaluation import Entrant, Fold, run
from nextact.evaluation.query_files import score_predictions, write_queries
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
)

DATA = simulate(16)
FOLDS, _ = held_out_folds(DATA, 2, seed=0)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def answer(model, header, query):
    """What someone would write who had only the query file, the data and a model."""
    task, form = header["task"], header["form"]
    if form == "plan":
        return {"plans": [model.plan(query["first"], query["last"], task["steps"], k=1)[0].actions]}
    past = DATA[query["episode"]].until(max(query["now"], 0))
    if query["now"] < 0:
        past = past.replace(segments=[])
    forecast = model.forecast(past, ends_at=query.get("ends_at"))
    return {
        "next": lambda: {"action": dict(forecast.next_action().action)},
        "outcome": lambda: {"goal": dict(forecast.goal())},
        "at": lambda: {"at": [dict(forecast.at(offset)) for offset in task["offsets"]]},
        "starting_at": lambda: {"action": dict(forecast.starting_at(query["offset"]))},
        "sequences": lambda: {"sequences": forecast.sequences(task["steps"])},
        "occurs": lambda: {"occurs": dict(forecast.occurs())},
        "timeline": lambda: {"segments": forecast.segments(1000.0, balanced=True)},
    }[form]()


@pytest.mark.slow
@pytest.mark.parametrize(
    "protocol",
    [
        NextAction(),
        Goal(),
        PerFrame((1.0, 5.0), 7.0),
        Anchored(headline="recall1"),
        Sequences(3),
        Occurs(),
        FutureSegments(),
        Planning(),
    ],
    ids=lambda protocol: protocol.form,
)
def test_a_file_scores_as_the_model_that_made_it(tmp_path, protocol):
    name = "persistence" if protocol.form in ("at", "timeline") else "markov"
    count = write_queries(tmp_path / "queries.jsonl", protocol, FOLDS, sample=30, seed=1)
    header, *queries = read_lines(tmp_path / "queries.jsonl")
    models = {
        f["name"]: nextact.fit(DATA.subset(f["train"]), name, seed=1) for f in header["folds"]
    }
    records = [{"id": q["id"], **answer(models[q["fold"]], header, q)} for q in queries[::-1]]
    path = write_lines(tmp_path / "mine.jsonl", records)
    result = score_predictions(path, protocol, FOLDS, sample=30, seed=1, favour_rare=True)
    expected = run(protocol, FOLDS, [Entrant(name)], sample=30, seed=1)
    assert result.headline == pytest.approx(expected.headline)
    assert (result.rows[0].queries, result.fingerprint) == (count, header["fingerprint"])


@pytest.fixture
def perfect():
    queries = NextAction().queries(DATA)
    return [{"id": query.id, "action": {query.truth.actions[0]: 1}} for query in queries]


def test_queries_hold_no_answers(tmp_path):
    write_queries(tmp_path / "queries.jsonl", NextAction(), FOLDS)
    _, *queries = read_lines(tmp_path / "queries.jsonl")
    assert {key for query in queries for key in query} == {"id", "fold", "episode", "now"}
    with pytest.raises(InputError, match="holds queries"):
        score_predictions(tmp_path / "queries.jsonl", NextAction(), FOLDS)


def test_a_header_names_the_model_and_windows_files_read_alike(tmp_path, perfect):
    header = {"format": "nextact-predictions", "version": 1, "model": "Ours", "inputs": "features"}
    text = "\r\n\r\n".join(map(json.dumps, [header, *perfect]))
    (tmp_path / "p.jsonl").write_text(text, encoding="utf-8-sig", newline="")
    row = score_predictions(tmp_path / "p.jsonl", NextAction(), FOLDS).rows[0]
    assert (row.model, row.inputs, row.headline) == ("Ours", "features", 100)


def test_missing_extra_and_repeated_ids_are_listed(tmp_path, perfect):
    path = write_lines(tmp_path / "p.jsonl", [{"id": "stray"}, *perfect[1:], perfect[1]])
    with pytest.raises(InputError) as raised:
        score_predictions(path, NextAction(), FOLDS)
    assert f"1 missing: {perfect[0]['id']!r}" in str(raised.value)
    assert "1 extra: 'stray' (line 1)" in str(raised.value)
    assert f"1 repeated: {perfect[1]['id']!r} (line {len(perfect) + 1})" in str(raised.value)


def test_an_id_that_is_in_several_folds_needs_its_fold(tmp_path, perfect):
    folds = [Fold(DATA, DATA, name) for name in "12"]
    with pytest.raises(InputError, match="several folds"):
        score_predictions(write_lines(tmp_path / "p.jsonl", perfect), NextAction(), folds)
    path = write_lines(tmp_path / "p.jsonl", [r | {"fold": n} for r in perfect for n in (1, "2")])
    assert score_predictions(path, NextAction(), folds).headline == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": {"juggle": 1}}, "Unknown class 'juggle'"),
        ({"action": [0.5, 0.5]}, "2 scores are given for"),
        ({"action": {"pack fan": -3.2}}, "softmax"),
        ({"action": "pack"}, "'action' is wrong"),
        ({"action": {"pack": float("nan")}}, "no NaN"),
        ({"starts_in": [3, 2, 1]}, "ascend"),
        ({"id": 7}, "text id"),
    ],
)
def test_a_bad_line_is_named(tmp_path, perfect, change, message):
    perfect[2] |= change
    with pytest.raises(InputError, match=rf"p\.jsonl, line 3: .*{message}"):
        score_predictions(write_lines(tmp_path / "p.jsonl", perfect), NextAction(), FOLDS)


def test_a_newer_format_is_refused(tmp_path):
    path = write_lines(tmp_path / "p.jsonl", [{"format": "nextact-predictions", "version": 2}])
    with pytest.raises(InputError, match="Upgrade"):
        score_predictions(path, NextAction(), FOLDS)


def test_hidden_labels_say_so(tmp_path, perfect):
    hidden = Dataset(episode.replace(segments=None) for episode in DATA.values())
    with pytest.raises(InputError, match="hidden"):
        score_predictions(
            write_lines(tmp_path / "p.jsonl", perfect), NextAction(), [Fold(DATA, hidden)]
        )


def test_the_commands_write_queries_and_score_answers(cli, real_data, tmp_path):
    options = "50salads", "--data", real_data / "50salads", "--fold", 1
    written = tmp_path / "queries.jsonl"
    assert cli("bench", *options, "--inputs", "features", "--write-queries", written).status == 0
    data = nextact.datasets.load("50salads", real_data / "50salads")
    records = []
    for query in read_lines(written)[1:]:
        current = data[query["episode"]].until(query["labels_until"]).segments[-1].action
        records.append({"id": query["id"], "segments": [[current, 0, query["ends_at"]]]})
    dataset, *options = options
    ran = cli("score", dataset, write_lines(tmp_path / "held.jsonl", records), *options, "--json")
    expected = cli("bench", dataset, *options, "--model", "persistence", "--json")
    assert json.loads(ran.out)["scores"] == pytest.approx(json.loads(expected.out)["scores"])
    assert all(row["apart"] for row in json.loads(ran.out)["published"])


def test_the_command_scores_plans_and_lists_what_is_missing(cli, real_data, tmp_path):
    cli("bench", "niv", "--write-queries", tmp_path / "queries.jsonl")
    queries = read_lines(tmp_path / "queries.jsonl")[1:]
    records = [{"id": query["id"], "plans": [[query["first"]]]} for query in queries]
    ran = cli("score", "niv", write_lines(tmp_path / "plans.jsonl", records), "--json")
    assert json.loads(ran.out)["scores"]["accuracy"] == pytest.approx(100 / 3)
    ran = cli("score", "niv", write_lines(tmp_path / "plans.jsonl", records[2:]))
    assert (ran.status, "2 missing" in ran.err) == (2, True)
