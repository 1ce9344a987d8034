"""One language model, or one of its forecasts, in several threads and in a pickle."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import nextact
from nextact.forecasts.forecast import if_answerable
from nextact.models.language.lm import LanguageModel

TEA = ["take cup", "add tea", "pour water", "stir"]
TOAST = ["take bread", "heat bread", "stir", "add jam"]
TUNED = {"tune": True, "epochs": 1, "epoch_size": 8, "learning_rate": 0.05, "average": 0.5}
THREADS = 4


@pytest.fixture(
    scope="module",
    params=[
        ("antgpt", {"base": "llama"}, {"precision": "fp32"}),
        ("antgpt", {"base": "gpt2"}, TUNED),
        ("antgpt", {"base": "t5"}, TUNED),
        ("recipe", {"encoder": "bert"}, {"epochs": 2, "width": 16, "samples": 4}),
        ("retrieval", {}, {}),
    ],
    ids=["antgpt", "tuned", "uncached", "recipe", "retrieval"],
)
def saved(request, tiny, episodes, tmp_path_factory):
    name, pretrained, settings = request.param
    settings = settings | {key: tiny(kind) for key, kind in pretrained.items()}
    path = tmp_path_factory.mktemp("saved") / "model"
    nextact.fit(episodes(TEA, TOAST), name, **settings).save(path)
    return path


@pytest.fixture(scope="module")
def pasts(after):
    return [after(), after(*TEA[:2]), after(TOAST[0], "never seen")]


@pytest.fixture(scope="module")
def alone(saved, pasts):
    return [answers(forecast) for forecast in nextact.load(saved).forecast_many(pasts)]


def answers(forecast):
    return (
        if_answerable(lambda: forecast.next_action().action.array.tolist()),
        if_answerable(lambda: forecast.sequences(3, k=2)),
        if_answerable(lambda: forecast.sentences(2)),
    )


def at_once(call):
    """What `call` gives in each of several threads, which start together."""
    start = threading.Barrier(THREADS)

    def run(_):
        start.wait()
        return call()

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@pytest.mark.slow
def test_threads_share_a_model_from_its_first_forecast(saved, pasts, alone):
    model = nextact.load(saved)
    assert at_once(lambda: [answers(model.forecast(past)) for past in pasts]) == [alone] * THREADS


def test_threads_share_a_forecast(saved, pasts, alone):
    forecast = nextact.load(saved).forecast(pasts[1])
    assert at_once(lambda: answers(forecast)) == [alone[1]] * THREADS


def test_threads_load_and_forecast_at_once(saved, pasts, alone):
    assert at_once(lambda: answers(nextact.load(saved).forecast(pasts[1]))) == [alone[1]] * THREADS


@pytest.mark.slow
def test_models_and_forecasts_pickle_whether_asked_or_not(saved, pasts, alone):
    model = nextact.load(saved)
    forecasts = model.forecast_many(pasts)
    for _ in ("unasked", "asked"):
        copied_model, copied_forecasts = pickle.loads(pickle.dumps((model, forecasts)))
        assert list(map(answers, copied_model.forecast_many(pasts))) == alone
        assert list(map(answers, copied_forecasts)) == alone
        assert list(map(answers, forecasts)) == alone


def test_loading_in_bfloat16_changes_no_other_threads_default_dtype(tiny, episodes):
    model = nextact.fit(episodes(TEA), "recipe", encoder=tiny("bert"), epochs=1, width=8)
    folder, seen = tiny("llama"), set()
    with ThreadPoolExecutor(1) as pool:
        loads = [pool.submit(LanguageModel, folder, torch.bfloat16) for _ in range(8)]
        while not loads[-1].done():
            with model.inferring():
                seen.add(torch.randn(64, 64).sin().dtype)
    assert all(load.result().network.dtype == torch.bfloat16 for load in loads)
    assert seen == {torch.float32}


def test_a_prefix_cache_is_not_taken_for_another_models(tiny, episodes, after):
    def next_action(model):
        return model.forecast(after(TEA[0])).next_action().action

    data, settings = episodes(TEA, TOAST, goals=["tea", "toast"]), {"base": tiny("llama")}
    plain = nextact.fit(data, "antgpt", shots=0, **settings)
    tuned = nextact.fit(data, "antgpt", **TUNED, **settings)
    with ThreadPoolExecutor(1) as pool:
        expected = pool.submit(next_action, tuned).result()
    assert next_action(plain) != expected
    assert next_action(tuned) == expected
