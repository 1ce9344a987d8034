import pytest

import nextact
from nextact import InputError, Past, Segment, UnanswerableError
from nextact.datasets import simulate


@pytest.fixture(scope="module")
def model():
    return nextact.fit(simulate(10), "markov")


def test_a_tracker_holds_a_bounded_past_and_agrees_with_it(model):
    names = model.schema.actions.names
    segments = [Segment(names[0], 0, None)]
    segments += [Segment(names[n % 5 + 1], n, n + 1) for n in range(1, 400)]
    tracker = model.track()
    for action, start, end in segments:
        tracker.observe(action, start)
        if end is not None:
            tracker.observe(action, start, end)
    assert len(tracker.past().segments) < 200
    live, batch = tracker.forecast(399.5), model.forecast(Past(399.5, segments))
    assert live.at(0)[names[0]] == pytest.approx(1)
    assert live.at(5).array.tolist() == batch.at(5).array.tolist()
    with pytest.raises(InputError, match="after observing 399"):
        tracker.forecast(10)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.forecast(simulate(1)["unit-001"]), "episode.until"),
        (lambda m: m.forecast(Past(5, None)), "forecasts from labels"),
        (lambda m: m.forecast(Past(5), goal="lamb"), "Did you mean 'lamp'"),
        (lambda m: m.forecast(Past(5), ends_at=4), "cannot end at 4"),
        (lambda m: m.plan("test unit", "pack lamp", 1), "2 steps or more"),
        (lambda m: m.plan("test unit", "pack lamp", 10**6), "over the limit"),
        (lambda m: m.plan("tests", "pack lamp", 3), "Unknown action 'tests'"),
        (lambda m: m.track().observe([0.0], 1.0), "labels alone"),
        (lambda m: m.track().observe("fit motor", 5, 4), "ends before it starts"),
        (lambda m: m.track().observe("fit motor", 5, float("inf")), "not a finite number"),
        (lambda m: nextact.fit(simulate(2), "markv"), "Did you mean 'markov'"),
        (lambda m: nextact.fit(simulate(2), sample=3), "Did you mean 'samples'"),
        (lambda m: nextact.fit(simulate(2), samples=10**9), "over the limit"),
        (lambda m: nextact.fit(nextact.Dataset([])), "no labelled action"),
        (lambda m: nextact.models.create(Past), "missing a required argument"),
        (lambda m: nextact.models.create().forecast(Past(0)), "not fitted"),
    ],
)
def test_mistakes_get_a_remedy(model, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(model)


class OnlyForecasts(nextact.Forecaster):
    def forecast(self, past):
        return nextact.ScoredForecast(self.schema, past.now, next_action=self.schema.counts)


def test_a_model_says_so_when_it_only_plans_or_only_forecasts():
    planner = nextact.fit(simulate(2), lambda first, last, steps: [first, last])
    with pytest.raises(UnanswerableError, match="only plans"):
        planner.forecast(Past(0))
    with pytest.raises(UnanswerableError, match="only forecasts"):
        OnlyForecasts().fit(simulate(2)).plan("fit motor", "fit blades", 3)


def test_a_subclass_of_a_listed_model_keeps_its_tasks_but_not_its_name():
    class Own(nextact.models.SemiMarkov):
        pass

    row = nextact.models.MODELS["semimarkov"]
    assert (Own().name, Own.tasks, Own.inputs) == ("Own", row.tasks, row.inputs)


def test_a_subclass_may_use_any_name_that_the_manual_leaves_free(tmp_path):
    class Own(OnlyForecasts):
        saved_format, is_listed = "npz", True

        def forecast_many(self, pasts, ends_at=None):
            assert len(pasts) == 1
            return [self.forecast(past) for past in pasts]

    data = simulate(4)
    assert nextact.evaluate(data, Own, task="next-action", folds=2, baselines=()).headline > 0
    nextact.fit(data, Own).save(tmp_path / "own")
    assert nextact.load(tmp_path / "own", Own).schema.actions == data.vocabulary
