import json
from collections import Counter

import numpy as np
import pytest

import nextact
from nextact import Forecaster, InputError, ScoredForecast, datasets
from nextact.datasets.parsing import parse_table
from nextact.evaluation.submissions import (
    WrongIdsError,
    check_submission,
    predict_submission,
    score_submission,
    write_submission,
)

VERBS, NOUNS, ROWS = 12, 14, 30
pytestmark = pytest.mark.filterwarnings("ignore:The model sees the true past")


def table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def epic_rows(*videos):
    """Every video repeats one cycle of six actions, one every 3 s."""
    clock = "00:{:02}:{:02}.00".format
    return [
        (f"{v}_{n}", v, clock(*divmod(3 * n, 60)), clock(*divmod(3 * n + 1, 60)), n % 6, n % 6 + 7)
        for v in videos
        for n in range(ROWS)
    ]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Small datasets in the layouts of the three challenges."""
    monkeypatch.setenv("NEXTACT_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    columns = "video_id,start_timestamp,stop_timestamp,verb_class,noun_class"
    videos = ("P01_01", "P02_01", "P03_01", "P18_01", "P09_01", "P10_01")
    for name, prefix, keys in (
        ("ek100", "EPIC_100", "id,key"),
        ("ek55", "EPIC", "{}_id,class_key"),
    ):
        for part, size in (("verb", VERBS), ("noun", NOUNS)):
            names = [(n, f"{part}{n}") for n in range(size)]
            table(tmp_path / name / f"{prefix}_{part}_classes.csv", keys.format(part), names)
        lengths = [(video, 3 * ROWS) for video in videos]
        table(tmp_path / name / f"{prefix}_video_info.csv", "video_id,duration", lengths)

    def split(file, id_column, *names):
        hidden = 4 if "timestamps" in file else 6
        header = ",".join(f"{id_column},{columns}".split(",")[:hidden])
        table(tmp_path / file, header, [row[:hidden] for row in epic_rows(*names)])

    split("ek100/EPIC_100_train.csv", "narration_id", *videos[:2])
    split("ek100/EPIC_100_validation.csv", "narration_id", *videos[2:4])
    split("ek100/EPIC_100_test_timestamps.csv", "narration_id", videos[4])
    table(
        tmp_path / "ek100/EPIC_100_unseen_participant_ids_validation.csv",
        "participant_id",
        [["P18"]],
    )
    table(tmp_path / "ek100/EPIC_100_tail_verbs.csv", "verb", [[4], [5]])
    table(tmp_path / "ek100/EPIC_100_tail_nouns.csv", "noun", [[7]])
    split("ek55/EPIC_train_action_labels.csv", "uid", *videos[:4])
    split("ek55/EPIC_test_s1_timestamps.csv", "uid", videos[4])
    split("ek55/EPIC_test_s2_timestamps.csv", "uid", videos[5])
    table(tmp_path / "ek55/rulstm/validation_videos.csv", videos[2], [[videos[3]]])
    write_ego4d(tmp_path / "ego4d")
    for name in (*videos, "a", "b", "c", "d"):
        (tmp_path / "features").mkdir(exist_ok=True)
        np.save(tmp_path / "features" / name, np.eye(6)[np.arange(3 * ROWS) // 3 % 6])
    return tmp_path


def write_ego4d(folder):
    folder.mkdir()
    taxonomy = {"verbs": [f"v{n}" for n in range(VERBS)], "nouns": [f"n{n}" for n in range(NOUNS)]}
    (folder / "fho_lta_taxonomy.json").write_text(json.dumps(taxonomy))
    for side, clips in (("train", "ab"), ("val", "c"), ("test_unannotated", "d")):
        rows = [
            {
                "clip_uid": clip,
                "video_uid": clip,
                "action_idx": n,
                "clip_parent_start_sec": 0,
                "action_clip_start_sec": 3 * n,
                # Actions overlap, as the real ones do.
                "action_clip_end_sec": min(3 * n + 8, 3 * ROWS),
                **({} if clip == "d" else {"verb_label": n % 6, "noun_label": n % 6 + 7}),
            }
            for clip in clips
            for n in range(ROWS)
        ]
        (folder / f"fho_lta_{side}.json").write_text(json.dumps({"clips": rows}))


def perfect(*videos):
    ids, *_, verbs, nouns = zip(*epic_rows(*(videos or ("P03_01", "P18_01"))), strict=True)
    return {"ids": ids, "verb": np.eye(VERBS)[list(verbs)], "noun": np.eye(NOUNS)[list(nouns)]}


def ego4d_truth():
    verbs = np.array([[np.arange(cut, cut + 20) % 6] * 5 for cut in (8, 9, 10)])
    return {"ids": ["c_7", "c_8", "c_9"], "verb": verbs, "noun": verbs + 7}


@pytest.fixture
def document(root):
    write_submission("ek100", "good.json", perfect())
    return json.loads((root / "good.json").read_text())


def saved(root, document):
    (root / "entry.json").write_text(json.dumps(document))
    return root / "entry.json"


@pytest.mark.parametrize("dataset", ["ek55", "ek100"])
def test_predictions_in_any_order_are_written_and_scored(cli, dataset):
    np.savez("scores.npz", **{name: np.array(rows)[::-1] for name, rows in perfect().items()})
    assert cli("submit", dataset, "--predictions", "scores.npz", "-o", "entry.json").status == 0
    result = json.loads(cli("submit", dataset, "entry.json", "--json").out)
    assert (result["split"], result["queries"], result["headline"]) == ("val", 60, 100)
    assert set(result["scores"].values()) == {100}


def test_the_file_has_the_official_keys(document):
    assert list(document) == ["version", "challenge", "sls_pt", "sls_tl", "sls_td", "results"]
    assert (document["version"], document["challenge"]) == ("0.2", "action_anticipation")
    entry = document["results"]["P03_01_1"]
    assert list(entry) == ["verb", "noun"]
    assert entry["verb"] == {str(verb): float(verb == 1) for verb in range(VERBS)}


def test_submitted_actions_are_scored_and_subsets_select_rows():
    rows = perfect()
    # Only the second video, whose participant is unseen, has its actions right.
    action = np.eye(6)[np.arange(60) % 6]
    action[:ROWS] *= -1
    pairs = [(n, n + 7) for n in range(6)]
    scores = write_submission("ek100", "e.json", {**rows, "action": action, "pairs": pairs}).scores
    assert (scores["action_recall5"], scores["unseen_action_recall5"]) == (50, 100)
    assert (scores["tail_action_recall5"], scores["verb_recall5"]) == (50, 100)


def test_tied_scores_earn_chance():
    rows = {**perfect(), "verb": np.zeros((60, VERBS)), "noun": np.zeros((60, NOUNS))}
    scores = write_submission("ek100", "entry.json", rows).scores
    assert scores["verb_recall5"] == pytest.approx(500 / VERBS)
    assert scores["action_recall5"] == pytest.approx(500 / VERBS / NOUNS)


def test_missing_extra_and_repeated_ids_are_listed(cli, root, document):
    results = document["results"]
    results["stranger"] = results.pop("P03_01_4")
    results["twice"] = results["P18_01_0"]
    (root / "entry.json").write_text(json.dumps(document).replace("twice", "P18_01_0"))
    ran = cli("submit", "ek100", "entry.json", "--json")
    assert ran.status == 2
    assert json.loads(ran.out) == {
        "missing": ["P03_01_4"],
        "extra": ["stranger"],
        "repeated": ["P18_01_0"],
    }
    assert "1 missing: P03_01_4\n1 extra: stranger\n1 repeated: P18_01_0" in ran.err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file, row: file.update(version="0.1"), r"\$\.version"),
        (lambda file, row: file.pop("sls_td"), "sls_td"),
        (lambda file, row: file.update(sls_pt=6), "sls_pt"),
        (lambda file, row: file.update(results={}), "60 missing"),
        (lambda file, row: row["verb"].pop("3"), "id P03_01_0: .*`3`.*verb"),
        (lambda file, row: row["noun"].update({"99": 0.0}), "id P03_01_0: .*`99`"),
        (lambda file, row: row["noun"].update({"2": "high"}), "id P03_01_0: Expected `float`"),
        (lambda file, row: row["noun"].update({"2": float("nan")}), "no NaN"),
        (lambda file, row: row.update(action={"1,2": 1.0}), "exactly 100"),
        (lambda file, row: row.update(action={f"{n},0": 0 for n in range(100)}), "'12,0' is no"),
        (
            lambda file, row: row.update(action={f"{n // 10},{n % 10}": 0 for n in range(100)}),
            "no actions are scored",
        ),
    ],
)
def test_a_fault_in_a_file_is_named(root, document, spoil, message):
    spoil(document, document["results"]["P03_01_0"])
    with pytest.raises(InputError, match=message):
        check_submission("ek100", saved(root, document))


@pytest.mark.parametrize("content", [b"", b"[]", b'{"version": "0.2"', b"PK\x03\x04", b"[" * 10**5])
@pytest.mark.parametrize("dataset", ["ek100", "ego4d"])
def test_a_file_that_is_no_entry_is_refused(cli, root, dataset, content):
    (root / "entry.json").write_bytes(content)
    ran = cli("submit", dataset, "entry.json")
    assert ran.status == 2
    assert "entry.json" in ran.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verb": np.zeros((60, 3))}, "Give 60 x 12 numbers"),
        ({"noun": np.full((60, NOUNS), np.nan)}, "NaN"),
        ({"action": np.zeros((60, 2))}, "'pairs' is missing"),
        ({"action": np.zeros((60, 2)), "pairs": [(1, 1), (1, 1)]}, "a pair twice"),
        ({"ids": ["P03_01_0"] * 60}, "1 repeated"),
    ],
)
def test_bad_predictions_leave_the_earlier_file_whole(root, document, change, message):
    with pytest.raises(InputError, match=message):
        write_submission("ek100", "good.json", {**perfect(), **change})
    assert json.loads((root / "good.json").read_text()) == document


@pytest.mark.parametrize(
    ("dataset", "video", "split"), [("ek100", "P09_01", "test"), ("ek55", "P10_01", "s2")]
)
def test_a_hidden_split_is_checked_but_not_scored(dataset, video, split):
    written = write_submission(dataset, "entry.json", perfect(video), sls=(1, 4, 3))
    assert (written.split, written.scores) == (split, {})
    with pytest.raises(InputError, match="labels are hidden"):
        score_submission(dataset, "entry.json")


def test_a_test_entry_needs_features_and_its_levels_of_supervision(cli):
    command = ("submit", "ek100", "--split", "test", "--model", "prior", "-o", "entry.json")
    assert "--sls" in cli(*command).err
    assert "must see features" in cli(*command, "--sls", 1, 4, 3).err


def test_a_saved_model_writes_what_a_named_one_does(cli, root):
    ran = cli("submit", "ek100", "--model", "markov", "-o", "named.json", "--json")
    assert json.loads(ran.out)["headline"] == 100
    nextact.fit(datasets.splits("ek100")[0].train, "markov").save("markov.nextact")
    assert cli("submit", "ek100", "--model", "markov.nextact", "-o", "saved.json").status == 0
    assert (root / "named.json").read_bytes() == (root / "saved.json").read_bytes()


class Spy(Forecaster):
    inputs = ("labels", "features")

    def fit(self, data, task=None):
        super().fit(data, task)
        Spy.pasts = []
        return self

    def forecast(self, past, **knowledge):
        Spy.pasts.append(past)
        return ScoredForecast(
            self.schema,
            past.now,
            starting_at={1.0: self.schema.counts},
            sequences=lambda steps, k: [list(self.schema.actions)[:2]],
        )


def test_nothing_after_a_second_before_the_start_is_shown(cli):
    options = ("--split", "test", "--sls", 1, 4, 3, "--features", "features", "--rate", 1)
    ran = cli("submit", "ek100", "--model", f"{__name__}:Spy", "-o", "entry.json", *options)
    assert "a valid file of 30 ids" in ran.out
    assert [past.now for past in Spy.pasts] == [0, *range(2, 3 * ROWS - 1, 3)]
    assert all(p.segments is None and len(p.streams["features"]) == p.now for p in Spy.pasts)


def test_ego4d_shows_eight_actions_and_fills_short_lists():
    rows = predict_submission("ego4d", Spy)
    assert [[segment.start for segment in past.segments] for past in Spy.pasts] == [
        list(range(3 * first, 3 * first + 24, 3)) for first in range(3)
    ]
    assert rows["ids"].tolist() == ["c_7", "c_8", "c_9"]
    assert rows["verb"].tolist() == [[[0] + [1] * 19] * 5] * 3


def test_ego4d_scores_verbs_and_nouns_by_their_own_best_lists():
    rows = ego4d_truth()
    rows["verb"][:, 1:, :2] = 11
    rows["noun"][:, 0, :2] = 0
    scores = write_submission("ego4d", "entry.json", rows).scores
    assert (scores["verb_ed"], scores["noun_aued"], scores["action_ed"]) == pytest.approx(
        (0, 0, 10)
    )


def test_ego4d_may_leave_out_the_last_windows_and_no_others():
    rows = {name: np.array(values) for name, values in ego4d_truth().items()}
    assert write_submission("ego4d", "e.json", {k: v[:2] for k, v in rows.items()}).queries == 2
    with pytest.raises(WrongIdsError, match="1 missing: c_7"):
        write_submission("ego4d", "e.json", {k: v[1:] for k, v in rows.items()})
    with pytest.raises(InputError, match=r"id c_7: .*<= 13"):
        write_submission("ego4d", "e.json", {**rows, "noun": rows["noun"] + 5})


def test_an_ego4d_test_entry_is_written_from_features(cli):
    options = ("--split", "test", "--features", "features", "--rate", 1, "-o", "entry.json")
    assert (
        "ego4d test: a valid file of 3"
        in cli("submit", "ego4d", "--model", f"{__name__}:Spy", *options).out
    )


@pytest.mark.parametrize(
    ("dataset", "rows", "headline"),
    [("ek55", perfect, 100), ("ek100", perfect, 100), ("ego4d", ego4d_truth, 0)],
)
def test_score_takes_a_challenge_file(cli, dataset, rows, headline):
    write_submission(dataset, "entry.json", rows())
    assert json.loads(cli("score", dataset, "entry.json", "--json").out)["headline"] == headline
    assert "a valid file" in cli("score", dataset, "entry.json").out
    assert "takes only --data" in cli("score", dataset, "entry.json", "--sample", 5).err


def test_score_says_that_a_challenges_labels_are_hidden(cli):
    write_submission("ek100", "entry.json", perfect("P09_01"), sls=(1, 4, 3))
    ran = cli("score", "ek100", "entry.json")
    assert (ran.status, "labels are hidden" in ran.err) == (2, True)


def answered(cli, root, dataset, answer):
    """Answers to the dataset's query file, by `answer(actions)`."""
    cli("bench", dataset, "--write-queries", "queries.jsonl")
    header, *queries = map(json.loads, (root / "queries.jsonl").read_text().splitlines())
    lines = [{"id": query["id"], **answer(header["folds"][0]["actions"])} for query in queries]
    (root / "answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return "answers.jsonl"


@pytest.mark.parametrize(
    ("dataset", "answer", "headline"),
    [
        ("ek100", lambda actions: {"action": [0.3, 0.2, 0.2, 0.15, 0.1, 0.05]}, 500 / 6),
        # The three true lists start 2, 3 and 4 actions into the cycle, so one is a match.
        ("ego4d", lambda actions: {"sequences": [(actions * 4)[2:22]]}, (0 + 10 + 20) / 3),
    ],
)
def test_submit_takes_the_file_that_score_takes(cli, root, dataset, answer, headline):
    file = answered(cli, root, dataset, answer)
    scored = cli("score", dataset, file, "--json")
    written = cli("submit", dataset, "--predictions", file, "-o", "entry.json", "--json")
    assert json.loads(scored.out)["headline"] == pytest.approx(headline)
    assert json.loads(written.out)["headline"] == pytest.approx(headline)

    (root / file).rename(root / "misnamed.json")
    assert "name it .jsonl" in cli("score", dataset, "misnamed.json").err


def test_an_own_model_cannot_read_a_later_query(root):
    class Batches(Spy):
        def forecast_many(self, pasts, **knowledge):
            sizes.add(len(pasts))
            return super().forecast_many(pasts, **knowledge)

    sizes = set()
    predict_submission("ek100", Batches)
    assert sizes == {1}
    assert all(len(past.segments.starts.base) == len(past.segments) for past in Spy.pasts)


@pytest.mark.parametrize(
    "arguments", [(), ("a.json", "-o", "b.json"), ("a.json", "--model", "prior")]
)
def test_submit_either_checks_or_writes(cli, arguments):
    assert "Give a file to check" in cli("submit", "ek100", *arguments).err


@pytest.mark.parametrize(
    ("aligned", "official"),
    [
        (False, [6.41025641, 2.36966825, 0.36982249, 15.625, 6.25, 0.69204152, 0.0, 0.0, 0.0]),
        (
            True,
            [
                24.76764803,
                29.71854421,
                19.05879473,
                45.42950498,
                42.19089527,
                28.31028747,
                16.08830425,
                18.52790157,
                11.65121806,
            ],
        ),
    ],
)
def test_ek100_as_the_official_scorer_scores_it(real_data, aligned, official):
    """The training prior, and the same with terms that depend on each row and its label."""
    folder = real_data / "ek100"
    source = datasets.source("ek100", folder)
    training = [
        source.pair_of[c.action] for v in source.in_subset("train") for c in source.videos[v].clips
    ]
    listed = parse_table(folder / "EPIC_100_validation.csv", dict)
    rows = {"ids": [cells["narration_id"] for cells in listed]}
    row = np.arange(9668)
    for at, (part, size, bonus) in enumerate(
        [("verb", 97, 2.0 * (row % 3)), ("noun", 300, 1.5 * (row % 4))]
    ):
        classes, counts = np.arange(size), Counter(pair[at] for pair in training)
        rows[part] = np.tile(np.log1p([counts[c] for c in classes]) - 1e-6 * classes, (9668, 1))
        if aligned:
            labels = np.array([cells[f"{part}_class"] for cells in listed], int)
            rows[part] += 0.31 * ((7 * row[:, None] + 13 * classes) % 11)
            rows[part][row, labels] += bonus
    scores = write_submission("ek100", "entry.json", rows, folder).scores
    assert list(scores.values()) == pytest.approx(official, abs=1e-8)
