"""`bench`, on simulated files in a published layout."""

import inspect
import json
from dataclasses import fields, replace
from typing import ClassVar

import pytest

import nextact
from nextact import InputError, datasets
from nextact.datasets.benchmark import BenchmarkOptions
from nextact.evaluation import survey
from nextact.evaluation.benchmarks import prepare
from nextact.tasks import TASKS


@pytest.fixture
def witness():
    """A model that notes what it is fitted on and shown."""

    class Witness:
        inputs = ("labels", "features")
        fitted: ClassVar = []
        shown: ClassVar = []

        def fit(self, data):
            self.fitted.append(data)

        def forecast(self, past, ends_at=None):
            self.shown.append((past, ends_at))
            return {"SIL": 1.0}

    return Witness


@pytest.fixture
def bench(cli, kitchen):
    return lambda *arguments: cli("bench", "breakfast", "--data", kitchen, *arguments)


@pytest.mark.slow
def test_json_has_the_headline_and_the_score_without_the_length(bench):
    record = json.loads(bench("--model", "markov", "--json").out)
    assert (record["queries"], record["inputs"], record["measure"]) == (32, "labels", "moc")
    assert record["headline"] == record["scores"]["moc"]
    assert record["fit_seconds"] > 0
    given, hidden = (row["question"] for row in record["rows"])
    assert ("given" in given, "without" in hidden) == (True, True)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_runs(kitchen, task):
    result = nextact.bench("breakfast", "markov", task=task, data=kitchen, folds=[2], sample=20)
    assert (result.rows[0].task, result.title) == (task, "breakfast: split2")
    assert 0 < result.headline <= 100


def test_two_models_get_a_paired_interval(bench):
    options = "--model", "markov", "--model", "prior", "--task", "next-action", "--json"
    [comparison] = json.loads(bench(*options).out)["comparisons"]
    assert 0 < comparison["interval"][0] < comparison["lead"] < comparison["interval"][1]


def test_the_length_is_told_only_where_the_result_says_so(kitchen, witness):
    nextact.bench("breakfast", witness, data=kitchen, folds=[1], length="hidden")
    assert {ends_at for _, ends_at in witness.shown} == {None}
    witness.shown.clear()
    nextact.bench("breakfast", witness, data=kitchen, folds=[1], length="given")
    tested = datasets.splits("breakfast", kitchen)[0].test
    assert {ends_at for _, ends_at in witness.shown} == {e.duration for e in tested.values()}


def test_recognised_labels_are_shown_but_never_trained_on(kitchen, witness):
    nextact.bench("breakfast", witness, inputs="inferred", data=kitchen, length="given")
    assert {e.label_accuracy for data in witness.fitted for e in data.values()} == {1}
    for past, ends_at in witness.shown:
        mistake = {0.2: "pack_lamp", 0.3: "pack_fan"}[round(past.now / ends_at, 1)]
        assert (past.segments.actions.tolist(), past.label_accuracy) == ([mistake], 0.4)


def test_features_come_without_labels(kitchen, witness):
    result = nextact.bench("breakfast", witness, inputs="features", data=kitchen, folds=[1])
    assert result.rows[0].inputs == "features"
    assert {(past.segments, *past.streams) for past, _ in witness.shown} == {(None, "i3d")}


def test_a_folder_is_the_published_store_unless_more_is_said_of_it(bench, kitchen):
    def scored(*options):
        ran = bench("--model", "prior", "--fold", 1, "--sample", 2, "--json", *options)
        return json.loads(ran.out)["inputs"], json.loads(ran.out)["fingerprint"]

    published = scored("--inputs", "features")
    assert scored("--features", kitchen / "features") == scored("--stream", "i3d") == published
    own = scored("--features", kitchen / "features", "--rate", 15)
    assert (own[0], own[1] == published[1]) == ("features", False)


def test_validation_leaves_the_test_videos_alone(kitchen):
    setup = prepare("breakfast", data=kitchen, validate=3)
    assert (len(setup.folds), setup.references) == (12, [])
    for name, train, _ in datasets.splits("breakfast", kitchen):
        inner = [fold for fold in setup.folds if fold.name.startswith(name)]
        assert sorted(video for fold in inner for video in fold.test) == sorted(train)
        for fold in inner:
            assert fold.train.keys() | fold.test.keys() == train.keys()
            groups = [{video.group for video in side.values()} for side in (fold.train, fold.test)]
            assert not groups[0] & groups[1]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "other queries"),
        ({"folds": [1]}, "all 4 folds"),
        ({"length": "hidden"}, "Told the video's length"),
    ],
)
def test_any_departure_sets_every_published_row_apart(kitchen, options, reason):
    references = prepare("breakfast", data=kitchen, **options).references
    assert len(references) == len(datasets.DATASETS["breakfast"].published_rows())
    assert all(row.apart for row in references)
    assert reason in next(row.apart for row in references if row.method == "Ke et al.")


def test_a_sample_is_seeded_stated_and_not_comparable(real_data):
    def sampled(seed):
        return nextact.bench("50salads", "prior", sample=20, seed=seed, length="given")

    result = sampled(1)
    assert (result.rows[0].queries, result.scores) == (20, sampled(1).scores)
    assert result.scores != sampled(2).scores
    assert "A sample of 20 of the 100" in result.render()
    assert all(result.why_incomparable(row) for row in result.references)


def test_true_labels_are_never_ranked_among_video_models(real_data, cli):
    record = json.loads(cli("bench", "niv", "--model", "markov", "--json").out)
    assert record["headline"] > max(row["scores"]["success"] for row in record["published"])
    assert all(row["apart"] for row in record["published"])
    assert any("no lead over a video model" in note for note in record["notes"])


def test_written_queries_can_be_answered_and_scored(bench, cli, kitchen, tmp_path):
    queries, answers = tmp_path / "queries.jsonl", tmp_path / "answers.jsonl"
    ran = bench("--write-queries", queries)
    assert (ran.out, "32 queries" in ran.err) == ("", True)
    _, *asked = map(json.loads, queries.read_text().splitlines())
    lines = ({"id": query["id"], "segments": [["SIL", 0, 1e6]]} for query in asked)
    answers.write_text("\n".join(map(json.dumps, lines)))
    scored = json.loads(cli("score", "breakfast", answers, "--data", kitchen, "--json").out)
    silent = nextact.bench("breakfast", lambda past: {"SIL": 1.0}, data=kitchen)
    assert scored["headline"] == pytest.approx(silent.headline)


def test_validation_queries_can_be_scored(bench, cli, kitchen, tmp_path):
    queries, answers = tmp_path / "queries.jsonl", tmp_path / "answers.jsonl"
    options = "--validate", 2, "--fold", 1
    bench(*options, "--write-queries", queries)
    _, *asked = map(json.loads, queries.read_text().splitlines())
    answers.write_text("\n".join(json.dumps({"id": q["id"], "segments": []}) for q in asked))
    ran = cli("score", "breakfast", answers, "--data", kitchen, *options, "--json")
    assert (json.loads(ran.out)["queries"], json.loads(ran.out)["headline"]) == (24, 0)


def test_formats_and_settings(bench, tmp_path):
    options = "--model", "markov", "--fold", 1, "--length", "given"
    assert r"\begin{tabular}" in bench(*options, "--format", "latex", "-o", tmp_path / "a.md").out
    assert "| markov |" in (tmp_path / "a.md").read_text()
    assert "Unknown setting of markov 'colour'" in bench(*options, "--set", "colour=1").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["brekfast"], "Did you mean 'breakfast'"),
        (["breakfast", "--task", "segmants"], "Did you mean 'segments'"),
        (["youcook2", "--task", "planning"], "sentences, not classes"),
        (["jaad", "--inputs", "labels"], "no past labels"),
        (["ek100", "--inputs", "inferred"], "published only for"),
        (["breakfast", "--inputs", "inferred", "--validate", "2"], "only for test videos"),
        (["breakfast", "--inputs", "labels", "--stream", "i3d"], "one or the other"),
        (["egtea", "--task", "long-term", "--variant", "official"], "uses the variant ego-topo"),
        (["breakfast", "--fold", "0"], "from 1 to 4"),
        (["breakfast", "--validate", "1"], "2 or more"),
        (["breakfast", "--steps", "4"], "--steps is for planning"),
        (["breakfast", "--task", "planning", "--steps", "0"], "steps"),
        (["breakfast", "--task", "planning", "--steps", "90"], "no episode is long enough"),
        (["breakfast", "--futures", "-1"], "futures"),
        (["breakfast", "-o", "result.docx"], "Cannot write results"),
        (["ek100"], "nextact download ek100"),
    ],
)
def test_a_mistake_gets_one_message(cli, kitchen, arguments, message):
    status, out, err = cli("bench", *arguments, "--data", kitchen)
    assert (status, out, err.count("error:")) == (2, "", 1)
    assert message in err


def test_bench_spells_out_every_option_with_its_default():
    keywords = inspect.signature(nextact.bench).parameters
    for field in fields(BenchmarkOptions):
        assert keywords[field.name].default == field.default
    assert all(f"    {name}: " in nextact.bench.__doc__ for name in keywords)


def test_a_number_of_folds_must_be_the_datasets_own(kitchen):
    assert len(prepare("breakfast", data=kitchen, folds=4).folds) == 4
    assert [f.name for f in prepare("breakfast", data=kitchen, folds=[4]).folds] == ["split4"]
    for count in (0, 1, 5):
        with pytest.raises(InputError, match=r"folds at 4\. Give folds=\[n\] .* validate="):
            nextact.bench("breakfast", data=kitchen, folds=count)


def test_a_dataset_of_ones_own_is_sent_to_evaluate():
    own = datasets.simulate(2)
    with pytest.raises(InputError, match=r"use nextact\.evaluate"):
        nextact.bench("breakfast", data=own)
    with pytest.raises(InputError, match=r"use nextact\.evaluate"):
        nextact.bench(own)


def test_only_an_unpublished_protocol_is_sampled_unless_asked(kitchen, monkeypatch, tmp_path):
    monkeypatch.setattr("nextact.evaluation.benchmarks.setup.SAMPLE", 5)
    setup = prepare("breakfast", "next-action", data=kitchen, folds=[1])
    every = len(setup.protocols[0].queries(setup.folds[0].test))
    for options, count in (({}, 5), ({"sample": None}, every), ({"sample": 0}, every)):
        assert setup.run("prior", **options).rows[0].queries == count
        assert setup.write_queries(tmp_path / "queries.jsonl", **options) == count
    assert nextact.bench("breakfast", "prior", data=kitchen).rows[0].queries == 32
    with pytest.raises(InputError, match="sample is 'all'"):
        setup.run("prior", sample="all")


@pytest.mark.slow
def test_no_model_is_the_benchmarks_default(kitchen):
    setup = prepare("breakfast", data=kitchen, folds=[1], length="given")
    assert setup.run(sample=1).rows[0].model == "semimarkov"
    other = replace(setup, benchmark=setup.benchmark._replace(model="prior"))
    assert [row.model for row in other.run([None, "markov"]).rows] == ["prior", "markov"]
    with pytest.raises(InputError, match="list of models is empty"):
        setup.run([])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": [1]}, "Did you mean 'folds'"),
        ({"give_goal": True}, "give_goal is for planning"),
        ({"features": "absent", "streams": ["i3d", "i3d"]}, "give their folder with features="),
    ],
)
def test_a_mistake_in_python_names_the_keyword(kitchen, options, message):
    with pytest.raises(InputError, match=message):
        nextact.bench("breakfast", "prior", data=kitchen, **options)


def test_sentences_default_to_a_model_that_can_take_them(real_data):
    pytest.importorskip("nltk")
    row = nextact.bench("youcook2", sample=20).rows[0]
    assert (row.model, row.queries) == ("retrieval", 20)


def test_the_listing():
    rows = survey.benchmarks(datasets.DATASETS)
    assert [row.dataset for row in rows if row.main] == list(datasets.DATASETS)
    assert [row.task for row in rows if row.dataset == "breakfast"] == list(TASKS)
    sources = datasets.DATASETS.items()
    with_results = {(name, row.task) for name, source in sources for row in source.published_rows()}
    assert with_results <= {(row.dataset, row.task) for row in rows if row.published}


@pytest.mark.parametrize("given", [False, True])
def test_context_is_withheld_unless_asked_for(kitchen, witness, monkeypatch, given):
    with pytest.raises(InputError, match="no dates, subjects or context"):
        prepare("breakfast", data=kitchen, give_context=True)
    plain = nextact.bench("breakfast", "prior", data=kitchen, length="given")
    source = datasets.DATASETS["breakfast"]

    def read_with_context(self, read=source.read):
        data, more = read(self), {"origin": 1e9, "context": {"lit": "yes"}}
        return data.with_episodes(
            e.replace(subject=e.id, recording=e.group, **more) for e in data.values()
        )

    monkeypatch.setattr(source, "read", read_with_context)
    result = nextact.bench("breakfast", witness, data=kitchen, length="given", give_context=given)
    trained = [episode.until(0) for data in witness.fitted for episode in data.values()]
    for past in (*trained, *(past for past, _ in witness.shown)):
        assert set(map(bool, (past.clock, past.subject, past.context, past.others))) == {given}
    assert result.rows[0].context == ("clock", "subject", "column lit", "others") * given
    assert result.fingerprint == plain.fingerprint
    assert all(("Not given context" in row.apart) == given for row in result.references)
