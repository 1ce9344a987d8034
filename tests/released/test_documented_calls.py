"""The calls in the manual of 0.1.0, as users' programs make them. Frozen: fix the code instead."""

import dataclasses
import json
import math
import subprocess
import sys

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Past, Segment, Stream, metrics
from nextact.evaluation import Entrant, Fold, Result, Row, run
from nextact.explain import Explanation, influence, remarks, surprises
from nextact.forecasts import ScoredForecast
from nextact.live import Alert, Session, follow_events
from nextact.readers.features import attach_features, feature_episode
from nextact.report import write_report
from nextact.tasks import (
    Anchored,
    FutureSegments,
    Goal,
    NextAction,
    Occurs,
    PerFrame,
    Planning,
    Sentences,
    Sequences,
)
from nextact.testing import ContractError, check_forecaster, check_planner


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def data():
    return nextact.datasets.simulate(episodes=20, seed=0, features=False)


@pytest.fixture(scope="module")
def model(data):
    return nextact.fit(data, "semimarkov", seed=1, samples=64)


@pytest.fixture(scope="module")
def past(data):
    return data["unit-007"].until(42.0)


def hold(past):
    return {past.segments[-1].action: 1.0} if past.segments else {}


def straight(first, last, steps):
    return [first] * (steps - 1) + [last]


class Bigram:
    tasks = ("next-action", "short-term")

    def __init__(self, smoothing=0.1):
        self.smoothing = smoothing

    def fit(self, data):
        self.names = list(data.vocabulary)
        self.counts = np.full((len(self.names) + 1, len(self.names)), self.smoothing)
        for episode in data.values():
            numbers = data.vocabulary.encode(episode.segments.actions)
            np.add.at(self.counts, (np.r_[-1, numbers][:-1], numbers), 1)

    def forecast(self, past):
        last = past.segments[-1].action if past.segments else None
        row = self.counts[self.names.index(last) if last in self.names else -1]
        return dict(zip(self.names, row / row.sum(), strict=True))


def test_a_bare_import_reaches_datasets_and_readers():
    code = "import nextact; print(nextact.datasets.simulate, nextact.readers.inspect)"
    assert subprocess.check_output([sys.executable, "-c", code]).count(b"function") == 2


def test_timeline():
    stream = Stream(times=[1.0, 5.0], values=[[0.0], [1.0]])
    segments = [Segment(action="cut onion", start=0, end=4), Segment("fry onion", 4, None)]
    episode = Episode(
        id="a", segments=segments, duration=9, goal="soup", group="ann",
        streams={"imu": stream}, complete=False, label_accuracy=0.7,
    )  # fmt: skip
    assert (episode.id, episode.duration, episode.goal, episode.group) == ("a", 9, "soup", "ann")
    assert (episode.complete, episode.label_accuracy) == (False, 0.7)
    assert Episode("b", None, 3).segments is None
    past = episode.until(3)
    assert isinstance(past, Past)
    assert (past.now, past.label_accuracy) == (3, 0.7)
    assert [(s.action, s.start, s.end) for s in past.segments] == [("cut onion", 0, None)]
    assert past.streams["imu"].times.tolist() == [1]
    assert past.streams["imu"].values.tolist() == [[0]]
    assert isinstance(episode.around(5), nextact.Observation)
    verbs = {"cut onion": "cut", "fry onion": "fry"}
    data = Dataset(episodes=[Episode("a", segments, 9)], parts={"verb": verbs})
    built = Past(now=2, segments=[Segment("cut onion", 0, None)], streams={}, label_accuracy=1)
    assert nextact.fit(data, "persistence").forecast(built).at(1).by("verb")["cut"] == 1


def test_the_seven_tasks(model, past):
    forecast = model.forecast(past)
    upcoming = forecast.next_action()
    action, starts_in = upcoming.action, upcoming.starts_in
    assert isinstance(forecast, nextact.Forecast)
    assert [p for _, p in action.top(3)] == sorted(action.values(), reverse=True)[:3]
    assert list(action.array) == [action[name] for name in model.schema.actions]
    assert 0 <= action.over < 0.5
    low, high = starts_in.interval(0.8)
    assert 0 < low <= starts_in.median == starts_in.quantile(0.5) <= high
    assert starts_in.within(1e6) == pytest.approx(1 - starts_in.never)
    assert 0 < upcoming.duration.mean < forecast.remaining().median
    assert forecast.time_until("test unit").median > starts_in.median
    for answer in (action, forecast.goal(), forecast.final_action(), forecast.starting_at(1.0)):
        assert sum(answer.values()) == pytest.approx(1)
    assert sum(forecast.at(0).values()) + forecast.at(0).idle == pytest.approx(1)
    assert len(forecast.every(0.25, steps=8)) == 8
    assert 1 <= len(forecast.sequences(20, k=5)) <= 5
    assert forecast.occurs(within=1.0)["test unit"] < forecast.occurs()["test unit"]
    for timeline in (forecast.segments(60.0), forecast.segments(60.0, balanced=True)):
        assert 42 <= timeline[0].start < timeline[-1].end <= 102
    assert len(forecast.sampled_segments(60.0, k=5)) == 5
    known = model.forecast(past, goal="lamp", ends_at=120.0)
    assert (known.goal()["lamp"], known.remaining().median) == pytest.approx((1, 78))
    for first in ("fit motor", {"fit motor": 1.0}):
        (plan,) = model.plan(first, "fit blades", steps=3, goal="fan", k=1)
        assert plan == nextact.Plan(actions=plan.actions, probability=plan.probability)
        assert tuple(plan.actions[::2]) == ("fit motor", "fit blades")
    forecast.plot(horizon=None).write_html("forecast.html", include_plotlyjs=False)
    assert forecast.plot(horizon=20).data
    assert "<table" in forecast._repr_html_()


def test_batches_trackers_and_files(data, model, past):
    forecasts = model.forecast_many([data["unit-007"].until(t) for t in (0, 42)])
    model.save("steps.nextact")
    for same in (forecasts[1], nextact.load("steps.nextact").forecast(past)):
        assert same.goal().array == pytest.approx(model.forecast(past).goal().array)
    tracker = model.track()
    tracker.observe("take metal base", 0.0)
    tracker.observe("take metal base", 0.0, 5.0)
    tracker.observe("fit motor", 5.0)
    assert tracker.forecast(12.0).goal()["fan"] > 0.5
    tracker.reset()
    assert tracker.forecast(0.0).at(0)["fit motor"] == 0


def test_errors(data, past):
    with pytest.raises(nextact.InputError):
        nextact.read("missing.csv")
    with pytest.raises(nextact.UnanswerableError):
        nextact.fit(data, "retrieval", memory=4, neighbours=4).forecast(past).at(1)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("end,b,Task\n3,2,cut", {"columns": {"action": "Task", "start": "2"}}, ("cut", 2, 3)),
        ("start,end,action\n30,60,cut", {"fps": 30}, ("cut", 1, 2)),
        ("start,end,action\n1,2,cut", {"unit": "min"}, ("cut", 60, 120)),
        ("start;end;action\n1,500;2,500;cut", {"decimal": "comma"}, ("cut", 1.5, 2.5)),
        ("start,action\n1,cut\n2,fry", {"until_next": False}, ("cut", 1, 1)),
        ("time,action\n1,cut\n2,fry", {"until_next": True}, ("cut", 1, 2)),
        ("start,end,action,tier\n0,1,a,x\n1,2,cut,y", {"tier": "y"}, ("cut", 1, 2)),
        ("start,end,action,subject\n0,1,a,x\n1,2,cut,y", {"subject": "y"}, ("cut", 1, 2)),
        ("start,end,action\n1,2,čaj", {"encoding": "cp1250", "sheet": None}, ("čaj", 1, 2)),
    ],
)
def test_reading_options(folder, text, options, expected):
    (folder / "log.csv").write_text(text, "cp1250")
    (episode,) = nextact.read("log.csv", **options).values()
    assert episode.segments[0] == Segment(*expected)


def test_reading_and_writing(folder, data):
    nextact.readers.write_segments("steps.csv", data)
    for source in ("steps.csv", ["steps.csv"], "."):
        assert list(nextact.read(source)["unit-007"].segments) == list(data["unit-007"].segments)
    assert "fit motor" in str(nextact.readers.inspect("steps.csv"))
    (folder / "log.csv").write_text("start,action\n02/01/1970 0:00,cut\n02/01/1970 0:01,fry")
    dated = nextact.read("log.csv", date_order="dmy")
    assert dated["log"].origin == 86400
    assert dated.notes


@pytest.mark.slow
def test_features(folder):
    sensed = nextact.datasets.simulate(episodes=8, features=True)
    nextact.readers.write_segments("steps.csv", sensed)
    (folder / "rgb").mkdir()
    for name, episode in sensed.items():
        np.save(f"rgb/{name}.npy", episode.streams["sensors"].values)
    data = attach_features(nextact.read("steps.csv"), "rgb/", rate=2)
    model = nextact.fit(data, samples=16)
    episode = feature_episode("rgb/unit-007.npy", model.schema)
    assert sum(model.forecast(episode.until(30)).next_action().action.values()) == pytest.approx(1)
    assert len(model.plan(episode.around(2), episode.around(30), steps=3)[0].actions) == 3
    assert model.explain(episode.until(5)).contributions[0].stream == "features"
    assert "%" in str(influence(model, data, features=True, sample=1, depth=2))
    row, tracker, session = episode.streams["features"].values[0], model.track(), Session(model)
    tracker.observe(row, 0.5, stream="features")
    session.see(row, 0.5)
    assert session.tick(0.5)["next"][0]["action"] in model.schema.actions
    assert tracker.forecast(0.5).goal().array == pytest.approx(
        model.forecast(episode.until(0.5)).goal().array
    )


def test_own_models(data, past):
    def names(passed):
        return {check.split()[0] for check in passed}

    checks = {"valid", "tasks", "future", "order", "batch", "live", "tracker", "seed", "saving"}
    assert names(check_forecaster(Bigram, smoothing=0.5)) >= checks | {
        "empty-past",
        "unseen-action",
    }
    only = {"tasks": ["next-action"], "inputs": ["labels"], "data": data, "tolerance": 1e-4}
    assert names(check_forecaster(hold, skip=["saving"], **only)) >= checks - {"saving"}
    assert {"valid", "unseen-ends", "uncertain-ends"} <= names(check_planner("markov"))
    with pytest.raises(ContractError):
        check_forecaster(lambda past: {"fit motor": 2.0})
    fitted = nextact.fit(data, Bigram, smoothing=0.5)
    fitted.save("bigram.nextact")
    loaded = nextact.load("bigram.nextact", Bigram)
    assert dict(loaded.forecast(past).at(1)) == pytest.approx(dict(fitted.forecast(past).at(1)))
    (plan,) = nextact.fit(data, straight).plan("fit motor", "fit blades", steps=3)
    assert list(plan.actions) == ["fit motor", "fit motor", "fit blades"]


def test_hooks_of_a_plain_class(data, past):
    told = {}

    class Told:
        inputs, fits_all_tasks, needs_length, memory, window = "labels", False, True, 3, 10.0

        def fit(self, data, task):
            told["task"], self.schema, self._name = task, data.schema, "test unit"

        def forecast(self, past, goal, ends_at):
            told["known"] = goal, ends_at
            return ScoredForecast(self.schema, past.now, next_action={self._name: 1.0})

        def plan(self, first, last, steps, goal, k):
            told["plan"] = goal, k
            return [([first, self._name, last], 1.0)]

        def state(self):
            return {"name": self._name}

        def restore(self, state):
            told["state"] = dict(state)

    model = nextact.fit(data, Told, task=nextact.Task("next-action"))
    assert (model.fits_all_tasks, model.needs_length) == (False, True)
    assert (model.memory, model.window) == (3, 10)
    assert model.forecast(past, goal="fan", ends_at=99).next_action().action["test unit"] == 1
    assert model.plan("fit motor", "fit blades", steps=3, goal="fan", k=2)[0].probability == 1
    model.save("told.nextact")
    nextact.load("told.nextact", Told)
    assert told == {
        "task": nextact.Task("next-action"),
        "known": ("fan", 99),
        "plan": ("fan", 2),
        "state": {"name": "test unit"},
    }


def test_a_subclass_of_forecaster(data, past):
    called = []

    class Certain(nextact.Forecaster):
        def fit(self, data, task=None):
            self.schema = data.schema
            return self

        def forecast(self, past, *, goal=None, ends_at=None):
            action = [self.schema.encode(["test unit"])]
            futures = nextact.Futures(*map(np.array, (action, [[2.0]], [[5.0]], [1.0], [5.0])))
            return nextact.SampledForecast(self.schema, past.now, futures)

        def forecast_many(self, pasts, **known):
            called.append("forecast_many")
            return super().forecast_many(pasts, **known)

        def track(self, **known):
            called.append("track")
            return super().track(**known)

    model = nextact.fit(data, Certain)
    assert model.forecast_many([past])[0].at(3)["test unit"] == 1
    assert Session(model).tick(1)["starts_in"]["median"] == 2
    assert set(called) == {"forecast_many", "track"}


def test_evaluation(folder, data):
    models = ["markov", Bigram, hold]
    result = nextact.evaluate(data, model=models, task="short-term", folds=2, sample=40, keep=True)
    row = result.row("short-term")
    other = result.row(task="short-term", model="prior", inputs="labels", form="at")
    assert (type(result), type(row)) == (Result, Row)
    assert row is result.rows[0]
    assert result.headline == result.scores["accuracy@1"]
    low, high = row.interval("accuracy@5")
    assert low <= row.scores["accuracy@5"] <= high
    lead, (low, high) = row.lead_over(other, "accuracy@1")
    assert low <= lead == pytest.approx(result.headline - other.scores["accuracy@1"])
    fold = row.folds[0]
    assert len(fold.queries) == len(fold.predictions) > 0
    assert fold.scores["accuracy@1"] > 0
    assert "fit motor" in fold.model.schema.actions
    plain = result.to_dict()
    top = "headline interval scores queries inputs fit_seconds rows comparisons published notes"
    assert set(top.split()) <= set(plain)
    for name in ("version", "seed", "fingerprint"):
        assert plain[name] == getattr(result, name)
    result.export("scores.csv")
    forms = [result.render(form) for form in ("text", "json", "csv", "markdown", "latex")]
    for text in (*forms, str(result), result._repr_html_(), (folder / "scores.csv").read_text()):
        assert "Bigram" in text
    assert result.plot().data


@pytest.mark.parametrize(
    ("protocol", "task", "form", "scores"),
    [
        (NextAction(), "next-action", "next", "accuracy top5 log_loss start_mae duration_coverage"),
        (Sentences(k=5), "next-action", "sentences", "meteor bleu1 bleu4 best_meteor best_bleu4"),
        (Goal(), "goal", "outcome", "goal final_action goal@50"),
        (PerFrame(offsets=(2.0, 10.0), step=0.5), "fixed-interval", "at", "accuracy changes map@2"),
        (Anchored(), "short-term", "starting_at", "action_recall5 action_top1 action_top5"),
        (Sequences(steps=3), "long-term", "sequences", "action_ed action_aued first_list_ed"),
        (Occurs(), "long-term", "occurs", "map"),
        (FutureSegments(fps=15, samples=2), "segments", "timeline", "moc@20/10 f1_10 best_moc"),
        (Planning(), "planning", "plan", "success accuracy inner_accuracy set_iou bitwise_iou"),
    ],
)
def test_protocols(data, protocol, task, form, scores):
    assert dataclasses.replace(protocol) == protocol
    episodes = list(data.values())
    train, test = Dataset(episodes[:8]), Dataset(episodes[8:10])
    row = run(protocol, [Fold(train, test)], [Entrant("markov")]).row(task, form=form)
    assert set(scores.split()) <= set(row.scores)
    assert isinstance(protocol.task(), nextact.Task)


def test_a_protocol_gives_its_cuts(data):
    protocol = PerFrame(offsets=(2.0, 10.0), step=0.5)
    query = list(protocol.queries(data))[20]
    assert query.truth is not None
    assert protocol.past(data[query.episode], query).segments[0] == data[query.episode].segments[0]
    result = nextact.evaluate(data, model=hold, task=protocol, folds=2, sample=20, seed=3)
    assert (result.seed, "accuracy@10" in result.scores) == (3, True)


def test_reasons_and_surprise(data, model, past):
    reasons = model.explain(past)
    assert isinstance(reasons, Explanation)
    assert reasons.baseline + sum(c.value for c in reasons.contributions) == pytest.approx(
        reasons.probability
    )
    first = reasons.contributions[0]
    assert first.label in str(reasons)
    assert (first.action in past.segments.actions, first.stream) == (True, None)
    assert first.start < first.end
    assert first.back >= 0
    assert reasons.to_dict()["probability"] == pytest.approx(reasons.probability, abs=1e-3)
    named = model.explain(past, answer="screw on cover", goal="fan", ends_at=120.0, depth=1)
    assert len(named.contributions) == 2
    for question in ("goal", "final_action"):
        assert model.explain(past, question=question).probability > 0.3
    for question in ("at", "starting_at", "occurs"):
        assert model.explain(past, question=question, seconds=5).probability > 0
    assert "%" in str(influence(model, data, question="goal", depth=2, sample=3))
    found = surprises(model, data["unit-007"], flag_below=0.05)
    assert len(remarks(found)) == len(found) == len(data["unit-007"].segments)
    for step in found:
        assert step.bits == pytest.approx(-math.log2(step.probability))
        assert step.flagged == (step.rarity < 0.05)
        assert {step.expected, *step.skipped} <= set(data.vocabulary)


def test_live(model):
    session = Session(model, alerts=[Alert("fetch screws", lead=5)])
    session.begin("take metal base", 0)
    tick = session.tick(1)
    keys = "time current idle next starts_in duration goal ahead age stale confident alerts"
    assert {*keys.split(), "surprise", "cycle", "dropped"} <= set(tick)
    assert {"action", "probability", "fired"} <= set(tick["alerts"][0])
    surprise = "action expected probability bits rarity flagged skipped"
    assert set(surprise.split()) <= set(tick["surprise"])
    session.end("take metal base", 5)
    assert session.tick(5)["idle"] == 1
    session.new_cycle(6)
    assert session.tick(6)["cycle"] == tick["cycle"] + 1
    lines = [json.dumps({"action": "fit motor", "start": 40}), json.dumps({"time": 41})]
    assert list(follow_events(Session(model), lines))[-1]["current"][0]["action"] == "fit motor"


@pytest.mark.slow
def test_report(folder):
    data = nextact.datasets.simulate(episodes=4)
    report = write_report(data, "report.html", title="Line 2", folds=2, sample=10)
    assert "Line 2" in (folder / "report.html").read_text()
    assert "%" in str(report.verdict)
    assert report.result.rows[0].folds[0].model is not None


def test_the_simulator_has_its_constants():
    from nextact.datasets import simulator

    assert any(name.isupper() for name in vars(simulator))


LABELS, SCORES = [0, 2, 2], [[3, 1, 2], [1, 2, 3], [3, 2, 1]]
RANKED = [[1], [0], [1], [0]], [[4], [3], [2], [1]]
PLANS = [[1, 2, 3], [1, 2, 3]], [[1, 2, 3], [1, 4, 3]]
MODES = [[1, 2, 3]], [[[1, 2, 3], [1, 4, 3]]]
FRAMES = [0, 0, 1, 1], [0, 1, 1, 1]
SAMPLES = [FRAMES[0]], [list(FRAMES)]
OFFSETS = [0], [[[1, 0], [0, 1]]], [1, 2], 1
LOG_DENSITY = -math.log(0.25 * math.sqrt(2 * math.pi))
METRICS = [
    ("top_k_accuracy", (LABELS, SCORES), {"k": 1}, 2 / 3),
    ("top_k_hits", (LABELS, SCORES), {}, [1, 1, 0]),
    ("mean_top_k_recall", (), {"labels": LABELS, "scores": SCORES, "k": 1}, 0.75),
    ("mean_top_k_recall", (LABELS, SCORES), {"k": 1, "classes": [2]}, 0.5),
    ("class_mean", (LABELS, [1, 1, 0]), {}, 0.75),
    ("mean_time_to_action", OFFSETS, {}, 1),
    ("times_to_action", OFFSETS, {}, [1]),
    ("hierarchical_accuracy", ([[0, 0]], [[[0, 1]], [[2, 0]]], "top-down"), {}, 2 / 3),
    ("hierarchical_accuracy", ([[0, 0]], [[[0, 1]], [[2, 0]]], "bottom-up"),
     {"one_answer": True}, 1 / 3),
    ("binary_precision_recall_f1", FRAMES, {}, [2 / 3, 1, 0.8]),
    ("macro_precision_recall_f1", FRAMES, {}, [5 / 6, 0.75, 11 / 15]),
    ("marginalise", ([[0.2, 0.3, 0.5]], [0, 1, 0]), {}, [0.7, 0.3]),
    ("best_pairs", ([[0.0]], [[0.0, math.log(3)]], 2), {}, [0, 0, 1, 0, 0.75, 0.25]),
    ("pair_top_k_hits", ([0], [1], [[1, 0]], [[0, 1]], 1), {}, [1]),
    ("mean_average_precision", RANKED, {}, 5 / 6),
    ("average_precision_per_class", RANKED, {"calibrated": True}, [5 / 6]),
    ("mean_calibrated_average_precision", ([[0], [1], [0]], [[3], [2], [1]]), {}, 2 / 3),
    ("mean_auc", RANKED, {}, 0.75),
    ("auc_per_class", RANKED, {}, [0.75]),
    ("mean_over_classes", ([FRAMES[0]], [FRAMES[1]]), {}, 0.75),
    ("frame_counts", (*FRAMES, 2), {}, [1, 2, 2, 2]),
    ("moc_of_counts", ([[1, 2], [2, 2]],), {}, 0.75),
    ("mean_moc_of_samples", SAMPLES, {}, 0.875),
    ("best_moc_of_samples", SAMPLES, {}, 1),
    ("mean_segment_f1", ([FRAMES[0]], [FRAMES[1]], 0.6), {}, 0.5),
    ("segment_f1", (*FRAMES, 0.6), {}, 0.5),
    ("segment_f1s", (*FRAMES, [0.1, 0.6]), {}, [1, 0.5]),
    ("mean_edit_distance", ([[1, 2, 3]], [[[1, 3, 2]]]), {}, 2 / 3),
    ("mean_edit_distance", ([[1, 2, 3]], [[[1, 3, 2]]]), {"damerau": True}, 1 / 3),
    ("edit_distances", ([[1, 2, 3]], [[[1, 3, 2]]]), {}, [0, 0.5, 2 / 3]),
    ("area_under_edit_distance", ([[0, 0.5, 1]],), {}, 0.5),
    ("success_rate", PLANS, {}, 0.5),
    ("step_accuracy", PLANS, {}, 5 / 6),
    ("step_hits", PLANS, {}, [1, 1, 1, 1, 0, 1]),
    ("mean_mode_precision_recall", MODES, {}, [0.5, 1]),
    ("mode_precisions_recalls", MODES, {}, [0.5, 1]),
    ("mean_set_iou", PLANS, {}, 0.75),
    ("set_ious", PLANS, {}, [1, 0.5]),
    ("batch_set_iou", (*PLANS, 2), {}, 0.75),
    ("running_set_iou", (*PLANS, 2), {}, 0.875),
    ("mean_bitwise_iou", PLANS, {}, 0.7),
    ("bitwise_ious", PLANS, {}, [1, 0.4]),
    ("mean_absolute_error", FRAMES, {}, 0.25),
    ("root_mean_squared_error", FRAMES, {}, 0.5),
    ("mean_log_likelihood", ([0], [[0.5, 0.5]]), {}, math.log(0.5)),
    ("log_likelihoods", ([0], [[0, 1]]), {}, [math.log(1e-12)]),
    ("mean_time_log_likelihood", ([1], [[1]]), {}, LOG_DENSITY),
    ("time_log_likelihoods", ([1], [[1]]), {}, [LOG_DENSITY]),
    ("expected_calibration_error", ([1, 0], [0.75, 0.75]), {}, 0.25),
    ("reliability", ([1, 0], [0.75, 0.75], 1), {}, [0.75, 0.5, 2]),
    ("interval_coverage", ([1, 3], [1, 1], [2, 2]), {}, 0.5),
    ("corpus_bleu", (["cut the onion"], ["Cut the leek"]), {"order": 1}, 2 / 3),
    ("mean_meteor", (["cut onion"], ["cut leek"]), {"synonyms": False}, 0.25),
    ("meteor_scores", (["cut onion"], ["cut leek"]), {"synonyms": False}, [0.25]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "arguments", "keywords", "expected"), METRICS)
def test_metrics(name, arguments, keywords, expected):
    value = getattr(metrics, name)(*arguments, **keywords)
    assert np.ravel(value).astype(float) == pytest.approx(np.ravel(expected), abs=1e-5)


def test_meteor_needs_wordnet_for_synonyms():
    if metrics.has_wordnet():
        assert metrics.mean_meteor(["car"], ["auto"]) > 0
    else:
        with pytest.raises(Exception, match=r"(?i)wordnet"):
            metrics.mean_meteor(["car"], ["auto"])
