"""What a model is shown while it is explained, and while surprises are found."""

from datetime import datetime

import pytest

import nextact
from nextact import Dataset, Episode, Forecaster, ScoredForecast, Stream, UnanswerableError
from nextact.datasets import simulate
from nextact.explain import explain, influence, surprise_of, surprises
from nextact.explain.cuts import just_before
from nextact.timeline.context import ContextSeries


class Recorder(Forecaster):
    """Keeps the arguments of each call of its own `forecast_many`."""

    def fit(self, data, task=None):
        self.calls = []
        return super().fit(data, task)

    def forecast(self, past, *, goal=None, ends_at=None):
        return ScoredForecast(self.schema, past.now, next_action=self.schema.counts)

    def forecast_many(self, pasts, *, goals=None, ends_at=None):
        self.calls.append((pasts, ends_at))
        return super().forecast_many(pasts, goals=goals, ends_at=ends_at)


@pytest.fixture
def data():
    """Two subjects of one recording, with a date and a column of context."""
    cook = [("wash", 0, 10), ("cut", 10, 20), ("fry", 20, 40)]
    helper = [("fetch", 0, 3), ("wipe", 3, 12), ("stir", 24, 40), ("serve", 40, 45)]
    shared = {
        "recording": "lunch",
        "origin": 3600.0,
        "streams": {"heat": Stream([1, 15, 23, 30], [1, 2, 3, 4])},
        "context": {"room": "kitchen", "pan": ContextSeries([0, 20], ["cold", "hot"])},
    }
    subjects = {"cook": cook, "helper": helper}
    return Dataset(Episode(who, steps, subject=who, **shared) for who, steps in subjects.items())


def test_a_shorter_past_keeps_its_context_its_date_and_all_that_others_did(data):
    model = Recorder().fit(data)
    explain(model, data["cook"].until(25), context=False)
    shown = [past for (past,), _ in model.calls]
    assert sorted(past.now for past in shown) == [0, 5, 15, 25]
    for past in shown:
        assert past.context == {"room": "kitchen", "pan": "hot"}
        assert past.clock == datetime(1970, 1, 1, 1, 0, 25)
        helper, now = past.others["helper"], past.now
        assert helper.now == now
        assert [(a, now - s, None if e is None else now - e) for a, s, e in helper.segments] == [
            ("fetch", 25, 22),
            ("wipe", 22, 13),
            ("stir", 1, None),
        ]
        assert [segment.action for segment in helper.segments.running()] == ["stir"]
        assert (now - helper.streams["heat"].times).tolist() == [24, 10, 2]


def test_nothing_that_begins_with_an_action_is_known_just_before_it(data):
    first, third = just_before(data["cook"], 0), just_before(data["cook"], 20)
    assert (first.context, list(first.others["helper"].segments)) == ({"room": "kitchen"}, [])
    assert (third.context["pan"], len(third.others["helper"].segments)) == ("cold", 2)


@pytest.mark.parametrize(("needs_length", "told"), [(False, None), (True, 40)])
def test_a_users_forecast_many_gets_one_cut_at_a_time(data, needs_length, told):
    model = Recorder().fit(data)
    model.needs_length = needs_length
    surprises(model, data["cook"])
    assert [(len(past.segments), end) for (past,), (end,) in model.calls] == [
        (0, told),
        (1, told),
        (2, told),
    ]
    assert influence(model, data).pasts == 7
    assert {len(pasts) for pasts, _ in model.calls} == {1}


def test_influence_from_features_is_shown_nobodys_labels(data):
    class FromFeatures(Recorder):
        inputs = ("labels", "features")

    model = FromFeatures().fit(data)
    influence(model, data, features=True)
    shown = [each for (past,), _ in model.calls for each in (past, *past.others.values())]
    assert len(shown) == 2 * len(model.calls) > 0
    assert all(past.segments is None and past.streams for past in shown)


@pytest.mark.slow
def test_work_that_is_shared_between_cuts_changes_no_answer():
    model = nextact.fit(simulate(6, features=True))
    data = simulate(1, seed=1, features=True)
    (episode,) = data.values()
    assert surprises(model, episode) == [
        surprise_of(model.forecast(just_before(episode, start)), action)
        for action, start, _ in episode.segments
    ]


def test_a_planner_has_nothing_to_explain(data):
    planner, episode = nextact.fit(data, lambda first, last, steps: []), data["cook"]
    for function, argument in (explain, episode.until(5)), (influence, data), (surprises, episode):
        with pytest.raises(UnanswerableError, match="only plans"):
            function(planner, argument)
