"""What holds for every model in the registry. A new row is tested here with no further edit."""

import gc
import inspect
import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from types import FunctionType, ModuleType

import pytest

import nextact
from nextact import Forecaster, Planner, Task
from nextact.datasets import simulate
from nextact.forecasts.forecast import if_answerable
from nextact.models import MODELS
from nextact.models.factory import model_class
from nextact.testing import check_forecaster, check_planner

# A model of an extra gets those of these that its constructor takes, to be quick.
TINY = {"width": 8, "epochs": 1, "epoch_size": 16, "batch_size": 16, "samples": 4, "denoising": 2}
# The settings that name a pretrained model, and the tiny one that stands in.
PRETRAINED = {"base": "llama", "encoder": "bert"}
THREADS = 4


@pytest.fixture(params=MODELS, scope="module")
def listed(request, tiny):
    """A model's name and its quick settings."""
    takes = inspect.signature(model_class(request.param)).parameters
    settings = {} if MODELS[request.param].extra is None else TINY
    settings = {key: value for key, value in settings.items() if key in takes}
    return request.param, settings | {k: tiny(kind) for k, kind in PRETRAINED.items() if k in takes}


@pytest.mark.slow
def test_it_meets_the_contract(listed):
    name, settings = listed
    checks = {Forecaster: check_forecaster, Planner: check_planner}
    applying = [check for kind, check in checks.items() if issubclass(model_class(name), kind)]
    assert applying
    for check in applying:
        assert check(name, **settings)


def fit_with_pasts(name, settings):
    """The model, and pasts of two episodes in every kind of input that it takes."""
    row, data = MODELS[name], simulate(6, features="features" in MODELS[name].inputs)
    task = Task("planning", steps=3) if row.tasks == ("planning",) else None
    episodes = [data["unit-001"], data["unit-002"]]
    shown = [
        e if kind == "labels" else e.replace(segments=None) for kind in row.inputs for e in episodes
    ]
    pasts = [episode.until(now) for now in (9.0, 21.0) for episode in shown]
    return nextact.fit(data, name, task=task, **settings), pasts


@pytest.fixture(scope="module")
def fitted(listed):
    return fit_with_pasts(*listed)


def everything(forecast):
    return forecast.full_summary(), if_answerable(lambda: forecast.sampled_segments(20.0, 2))


def calls(model, pasts):
    asked = []
    if isinstance(model, Forecaster):
        asked += [lambda past=past: everything(model.forecast(past)) for past in pasts]
    if isinstance(model, Planner):
        asked += [partial(model.plan, end, "fit blades", 3) for end in ("fit motor", "wire switch")]
    return asked


def at_once(asked):
    """Each call made by every thread, with threads switched as often as Python can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda call: call(), [c for c in asked for _ in range(THREADS)]))
    finally:
        sys.setswitchinterval(interval)


def reachable(model):
    """By id, each object within a model and what it refers to, even if no pickle would hold it."""
    found, waiting = {}, [model]
    while waiting:
        thing = waiting.pop()
        if id(thing) in found or isinstance(thing, type | ModuleType):
            continue
        getattr(thing, "__dict__", None)  # Python makes this only once it is asked for.
        inner = thing.__closure__ if isinstance(thing, FunctionType) else gc.get_referents(thing)
        inner = [*(inner or ()), *(thing if isinstance(thing, dict) else ())]
        found[id(thing)] = thing, inner
        waiting += inner
    return found


def changed_since(before):
    """The kinds of those objects that have come to refer to others."""
    now = reachable(next(iter(before.values()))[0])
    return [
        type(thing).__name__
        for key, (thing, inner) in before.items()
        if key in now and list(map(id, now[key][1])) != list(map(id, inner))
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Never seen in training")
def test_asking_a_model_changes_nothing_within_it(listed, tmp_path):
    model, pasts = fit_with_pasts(*listed)
    model.save(tmp_path / "model")
    if "labels" in model.inputs:
        pasts.append(pasts[0].replace(segments=[("a new action", 0, 5)]))
    for fresh in (model, nextact.load(tmp_path / "model")):
        pickled, before = pickle.dumps(fresh), reachable(fresh)
        for call in calls(fresh, pasts):
            call()
        if isinstance(fresh, Forecaster):
            for forecast in (*fresh.forecast_many(pasts[:2]), fresh.track().forecast(1.0)):
                everything(forecast)
        assert changed_since(before) == []
        assert pickle.dumps(fresh) == pickled


@pytest.mark.slow
def test_every_forecast_has_the_clock_of_its_past(fitted):
    model, pasts = fitted
    if isinstance(model, Forecaster):
        dated = [past.replace(clock=datetime(2024, 3, day)) for day, past in enumerate(pasts, 1)]
        ends = [past.clock + timedelta(minutes=5) for past in dated]
        forecasts = [*model.forecast_many(dated, ends_at=ends), model.forecast(dated[0])]
        for copies in (forecasts, pickle.loads(pickle.dumps(forecasts))):
            assert [f.clock for f in copies] == [past.clock for past in (*dated, dated[0])]
        assert forecasts[0].ends_at in (None, dated[0].now + 300)


@pytest.mark.slow
def test_threads_share_a_model(fitted):
    model, pasts = fitted
    together = at_once(calls(model, pasts))
    alone = [call() for call in calls(pickle.loads(pickle.dumps(model)), pasts)]
    assert together == [answer for answer in alone for _ in range(THREADS)]


def walked_by_a_copy(value):
    """Each collection that a copy of `value` goes through, with its length."""
    found = []

    class Walk(pickle.Pickler):
        def persistent_id(self, thing):
            if isinstance(thing, dict | list | set):
                found.append((thing, len(thing)))

    Walk(io.BytesIO()).dump(value)
    return found


@pytest.mark.slow
def test_forecasts_can_be_pickled_and_shared_between_threads(fitted):
    model, pasts = fitted
    if not isinstance(model, Forecaster):
        with pytest.raises(nextact.UnanswerableError, match="only plans"):
            model.forecast(pasts[0])
        return
    twice = [pasts[0], pasts[0], pasts[-1]]
    forecasts = model.forecast_many(twice)
    unasked = pickle.loads(pickle.dumps(forecasts))
    walked = walked_by_a_copy(forecasts)
    together = at_once([partial(everything, forecast) for forecast in forecasts])
    # One that grew would break a copy that another thread was making.
    assert [list(thing) for thing, length in walked if len(thing) != length] == []
    expected = [everything(forecast) for forecast in model.forecast_many(twice)]
    assert together == [answer for answer in expected for _ in range(THREADS)]
    assert list(map(everything, unasked)) == expected
    assert list(map(everything, pickle.loads(pickle.dumps(forecasts)))) == expected
    for question in ("next_action", "occurs", "remaining", "fixed_offsets"):
        answer = if_answerable(getattr(forecasts[0], question))
        assert repr(pickle.loads(pickle.dumps(answer))) == repr(answer)


def test_asking_a_partly_timed_forecast_grows_nothing_that_a_copy_walks(tmp_path):
    (procedure := tmp_path / "steps.md").write_text("1. a (10 s)\n2. b\n3. c (5 s)")
    forecast = nextact.fit(procedure=procedure).forecast(nextact.Past(2.0, [("a", 0, None)]))
    walked = walked_by_a_copy(forecast)
    assert forecast.next_action().duration is None
    assert [list(thing) for thing, length in walked if len(thing) != length] == []
