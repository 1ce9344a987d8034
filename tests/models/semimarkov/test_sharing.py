"""A fitted model never changes; trackers and batches share work; everything can be copied."""

import copy
import itertools
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Past, Segment
from nextact.datasets import simulate
from nextact.forecasts.forecast import if_answerable
from nextact.models import ForecastRequest, SemiMarkov
from nextact.models.semimarkov.recognition.averages import RowEncoder
from nextact.models.semimarkov.sampler import Sampler

DATA = simulate(8, features=True)
LABELLED = DATA["unit-001"].replace(streams=None)
UNLABELLED = DATA["unit-001"].replace(segments=None)
# From shallow to deep, so that threads extend one sampler at once.
QUESTIONS = (
    lambda f: f.next_action().action.array.tolist(),
    lambda f: f.starting_at(20.0).array.tolist(),
    lambda f: f.at(40.0).array.tolist(),
    lambda f: f.sequences(30, 2),
    lambda f: f.occurs().array.tolist(),
    lambda f: f.remaining().samples.tolist(),
)


@pytest.fixture(scope="module", params=["semimarkov", "markov", "prior", "persistence"])
def model(request):
    settings = {"samples": 32} if request.param.endswith("markov") else {}
    return nextact.fit(DATA, request.param, **settings)


@pytest.fixture(scope="module")
def default_model():
    return nextact.fit(DATA, samples=32)


def requests(model):
    """Two moments within one action, for each kind of input, with and without a known end."""
    episodes = [LABELLED]
    if "features" in model.inputs:
        episodes += [UNLABELLED, LABELLED.replace(label_accuracy=0.7)]
    return [
        ForecastRequest(episode.until(now), None, end)
        for episode, end, now in itertools.product(episodes, (None, 90.0), (1.0, 2.0))
    ]


def answers(forecast):
    return [if_answerable(partial(question, forecast)) for question in QUESTIONS]


def answers_alone(model):
    return [answers(model.forecast(past, ends_at=end)) for past, _, end in requests(model)]


def on_threads(calls):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(if_answerable, calls))
    finally:
        sys.setswitchinterval(interval)


def snapshot(value):
    """All that can be reached from a model, as plain values."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return snapshot(vars(value)) if hasattr(value, "__dict__") else value


@pytest.mark.slow
def test_nothing_within_a_model_changes_after_fit_or_load(model, tmp_path):
    model.save(tmp_path / "model")
    for fresh in (nextact.fit(DATA, model), nextact.load(tmp_path / "model")):
        before = snapshot(fresh)
        answers_alone(fresh)
        list(map(answers, fresh.iter_forecasts(requests(fresh))))
        answers(fresh.track().forecast(1.0))
        fresh.plan("fit motor", "fit blades", 3), fresh.plan_many([("fit motor", "pack fan")], 4)
        assert snapshot(fresh) == before


def test_threads_share_the_forecasts_of_a_batch(model):
    forecasts = model.iter_forecasts(requests(model))
    together = on_threads([partial(ask, forecast) for forecast in forecasts for ask in QUESTIONS])
    assert together == list(itertools.chain(*answers_alone(model)))


def test_threads_share_and_copy_the_forecasts_of_a_tracker(model):
    tracker, moments = model.track(), (1.0, 2.0, 3.0)
    tracker.observe("take metal base", 0.0)
    forecasts = [tracker.forecast(now) for now in moments]
    calls = (answers, lambda forecast: answers(copy.deepcopy(forecast)))
    together = on_threads([partial(call, forecast) for forecast in forecasts for call in calls])
    assert together == [answers(model.forecast(tracker.past(t))) for t in moments for _ in calls]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_give_the_same_answers_whether_asked_or_not(model, clone):
    expected = answers_alone(model)
    assert answers_alone(clone(model)) == expected
    forecasts = list(model.iter_forecasts(requests(model)))
    for version in (clone(forecasts), forecasts):
        assert list(map(answers, version)) == expected
    assert list(map(answers, clone(forecasts))) == expected

    stream = UNLABELLED.streams["sensors"][:8]
    feeds = [[tuple(segment) for segment in LABELLED.segments[:2]]]
    feeds += [list(zip(stream.values, stream.times, strict=True))] * ("features" in model.inputs)
    for *earlier, last in feeds:
        tracker = model.track()
        for observed in earlier:
            tracker.observe(*observed)
        unasked, before = clone(tracker), answers(tracker.forecast())
        asked = clone(tracker)
        tracker.observe(*last)
        for other in (unasked, asked):
            assert answers(other.forecast()) == before
            other.observe(*last)
            assert answers(other.forecast()) == answers(tracker.forecast())


def calls_of(monkeypatch, cls, method):
    """A list that gains a weak reference to the receiver at each call."""
    calls, original = [], getattr(cls, method)

    def counted(self, *arguments):
        calls.append(weakref.ref(self))
        return original(self, *arguments)

    monkeypatch.setattr(cls, method, counted)
    return calls


@pytest.mark.slow
def test_a_batch_or_tracker_samples_once_for_each_history(default_model, monkeypatch):
    samplers = calls_of(monkeypatch, Sampler, "__init__")
    starts = LABELLED.segments.starts[:4]
    pasts = (LABELLED.until(start + delay) for start in starts for delay in (0.1, 0.2, 0.3))
    for _ in default_model.iter_forecasts(map(ForecastRequest, pasts)):
        assert sum(sampler() is not None for sampler in samplers) == 1
    assert len(samplers) == 4
    tracker = default_model.track()
    tracker.forecast(1.0), tracker.forecast(2.0)
    assert len(samplers) == 5


def test_a_batch_filters_each_row_once(default_model, monkeypatch):
    rows, follow = [], RowEncoder.follow

    def counted(self, before, times, values):
        rows.extend(times)
        return follow(self, before, times, values)

    monkeypatch.setattr(RowEncoder, "follow", counted)
    default_model.forecast_many([UNLABELLED.until(now) for now in (5.0, 10.0, 15.0)])
    assert len(rows) == len(UNLABELLED.until(15.0).streams["sensors"])


@pytest.mark.slow
def test_a_subclass_forecast_is_used_by_batches_and_trackers():
    class AlwaysFan(SemiMarkov):
        def forecast(self, past):
            return super().forecast(past, goal="fan")

    model = nextact.fit(simulate(8), AlwaysFan, samples=32)
    for forecast in (*model.forecast_many([Past(0)]), model.track().forecast()):
        assert forecast.goal()["fan"] == 1


def test_earlier_questions_do_not_change_how_far_a_forecast_reaches():
    beeps = [Segment("beep", n, n) for n in range(50)]
    model = nextact.fit(Dataset([Episode("e", beeps, complete=False)]), "markov", samples=4)
    fresh, asked = (model.forecast(Past(3, beeps)) for _ in range(2))
    asked.sequences(5)
    assert asked.sample(1e8, 0).reach == fresh.sample(1e8, 0).reach < 1e8
