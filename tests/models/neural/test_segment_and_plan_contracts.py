"""What holds for every segment method and every neural planner in the registry."""

import numpy as np
import pytest

import nextact
from nextact.datasets import simulate
from nextact.errors import InputError, UnanswerableError
from nextact.models import MODELS, create
from nextact.models.factory import model_class
from nextact.models.neural.planning import NeuralPlanner
from nextact.models.neural.segments.codec import Cuts, PieceTable
from nextact.models.neural.segments.forecaster import SegmentForecaster
from nextact.models.neural.segments.rollout import AutoregressiveForecaster
from nextact.tasks import Task
from nextact.testing import check_forecaster, check_planner
from nextact.timeline import Dataset, Episode, Observation, Stream


def family(base):
    """The names of the registry's methods that are built on this base class."""
    neural = (name for name, row in MODELS.items() if row.extra == "torch")
    return [name for name in neural if issubclass(model_class(name), base)]


FORECASTERS, PLANNERS = family(SegmentForecaster), family(NeuralPlanner)
TINY = {"epochs": 1, "epoch_size": 16, "width": 8}
PUBLISHED = Task("segments", observed=(0.2, 0.3), predicted=0.5)


@pytest.fixture(scope="module")
def data():
    return simulate(6, features=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORECASTERS)
def test_forecasters_meet_the_contract_with_their_own_batches_and_samples(name):
    check_forecaster(name, **TINY)


@pytest.mark.parametrize("name", PLANNERS)
def test_planners_meet_the_contract_with_their_own_batches_and_samples(name):
    check_planner(name, **TINY)


@pytest.mark.parametrize("name", FORECASTERS + PLANNERS)
def test_the_papers_preset_trains(name, data):
    assert create(name, preset="paper").settings().items() >= create(name).paper.items()
    assert nextact.fit(data, name, preset="paper", epochs=1, epoch_size=2, width=8).history


@pytest.mark.parametrize("name", FORECASTERS)
def test_the_published_task_needs_the_length_and_reaches_its_share(name, data):
    model, past = nextact.fit(data, name, task=PUBLISHED, **TINY), data["unit-001"].until(30)
    with pytest.raises(InputError, match="needs the episode's length"):
        model.forecast(past)
    forecast = model.forecast(past, ends_at=200)
    assert all(30 <= s.start < s.end <= 130.001 for s in forecast.segments(100, balanced=True))
    if not isinstance(model, AutoregressiveForecaster):
        with pytest.raises(UnanswerableError):
            forecast.segments(101)


@pytest.mark.parametrize("name", FORECASTERS + PLANNERS)
def test_untidy_logs_are_learnt_from(name):
    rows = {"s": Stream.at_rate(np.arange(20.0).reshape(10, 2), 1)}
    untidy = Dataset(
        [
            Episode("overlaps", [("a", 1, 9), ("b", 2, 3), ("c", 2, 2)], goal="x", streams=rows),
            Episode("running", [("a", 0, 2), ("b", 4, None)], streams=rows),
            Episode("no rows", [("c", 0, 5), ("a", 5, 6)]),
            Episode("instant", [("a", 0, 0)]),
            Episode("empty", [], duration=3),
            Episode("unlabelled", None, streams=rows),
        ]
    )
    model = nextact.fit(untidy, name, **TINY)
    if name in PLANNERS:
        assert model.plan("a", "c", 2)[0].actions == ("a", "c")
    else:
        assert model.forecast(untidy["running"].until(5)).at(1).array.sum() <= 1 + 1e-6


@pytest.mark.parametrize("fusion", ["gate", "attention"])
def test_streams_are_fused_as_asked(fusion, data):
    two = data.with_episodes(
        e.replace(streams={**e.streams, "other": e.streams["sensors"]}) for e in data.values()
    )
    check_forecaster("futr", data=two, fusion=fusion, **TINY)


def test_a_planner_refuses_what_it_did_not_learn():
    model = nextact.fit(simulate(6), "ddn", task=Task("planning", steps=3), **TINY)
    action = model.schema.actions.names[0]
    with pytest.raises(UnanswerableError, match="plans 3 steps, not 4"):
        model.plan(action, action, 4)
    with pytest.raises(InputError, match="not fitted on the features"):
        model.plan(Observation({"sensors": np.zeros((3, 12))}), action, 3)
    with pytest.raises(InputError, match="Unknown action"):
        model.plan("juggle", action, 3)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ddn", {"task": Task("planning", steps=50)}, "No episode has 50 actions"),
        ("ddn", {"task": Task("planning", steps=1)}, "2 steps or more"),
        ("segment-cnn", {"maps": 0}, "maps is 0"),
        ("futr", {"blending": 5}, "blending is 5"),
        ("uaaa", {"samples": 10**9}, "samples is over the limit"),
    ],
)
def test_what_cannot_be_learnt_is_refused(name, settings, message, data):
    with pytest.raises(InputError, match=message):
        nextact.fit(data, name, **TINY, **settings)


@pytest.mark.parametrize("name", FORECASTERS)
def test_training_reads_at_a_cut_what_a_forecast_would(name, data):
    model, episode = nextact.fit(data, name, **TINY), data["unit-001"]
    for now in (0.1, 17.3, 41.9):
        whole = PieceTable.of_episodes([episode], model.schema)
        past = PieceTable.of_pasts([episode.until(now)], model.schema, memory=99)
        cuts = model.cut(whole, np.array([0]), np.array([now]))
        asked = Cuts(past, cuts.episodes, cuts.now, np.array([model.typical]), model.typical)
        np.testing.assert_equal(model.read(cuts), model.read(asked))
