"""What models are shown, how often they are fitted, and what peeking gains them."""

import weakref

import numpy as np
import pytest

from nextact import Dataset, Episode, Forecaster, InputError, ScoredForecast, Stream
from nextact.datasets import simulate
from nextact.evaluation import Entrant, Fold, run
from nextact.evaluation.folds import choose_queries, fingerprint
from nextact.evaluation.splits import held_out_folds
from nextact.models.baselines.prior import Prior
from nextact.models.leak_guard import LeakGuard
from nextact.tasks import Anchored, FutureSegments, NextAction, Planning
from nextact.timeline import ContextSeries

DATA = simulate(8, features=True)
FOLDS, _ = held_out_folds(DATA, 2, seed=0)


class Spy(Forecaster):
    """Answers with the commonest actions, and tells `seen` what it was given."""

    inputs = ("labels", "features")
    seen = None

    def fit(self, data, task=None):
        self.seen.append(("fit", task, bool(data.schema.streams)))
        return self

    def forecast(self, past, *, goal=None, ends_at=None):
        self.seen.append(("forecast", past.segments is not None, bool(past.streams)))
        counts = self.schema.counts
        return ScoredForecast(self.schema, past.now, next_action=counts, starting_at={1: counts})


@pytest.fixture
def seen(monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    return Spy.seen


@pytest.mark.parametrize(
    ("inputs", "labels", "streams"),
    [("labels", True, False), ("features", False, True), ("labels+features", True, True)],
)
def test_a_model_is_shown_only_the_declared_inputs(seen, inputs, labels, streams):
    run(NextAction(), FOLDS, [Entrant(Spy, inputs)])
    assert set(seen) == {("fit", NextAction().task(), streams), ("forecast", labels, streams)}


@pytest.mark.parametrize(("fits_all_tasks", "fits"), [(True, 2), (False, 4)])
def test_fits_once_a_fold_or_once_a_task(seen, monkeypatch, fits_all_tasks, fits):
    monkeypatch.setattr(Spy, "fits_all_tasks", fits_all_tasks)
    run([NextAction(), Anchored()], FOLDS, [Entrant(Spy)])
    assert sum(event[0] == "fit" for event in seen) == fits


def test_a_question_that_a_model_cannot_answer_is_noted(seen):
    result = run([NextAction(), FutureSegments(), Planning()], FOLDS, [Entrant(Spy)])
    assert [row.task for row in result.rows] == ["next-action"]
    assert "cannot answer segments()" in " ".join(result.notes)
    with pytest.raises(InputError, match="cannot answer segments"):
        run(FutureSegments(), FOLDS, [Entrant(Spy)])


def test_a_model_that_cannot_take_the_inputs_is_refused_before_any_fit(seen):
    with pytest.raises(InputError, match="markov cannot forecast from features"):
        run(NextAction(), FOLDS, [Entrant(Spy), Entrant("markov", "features")])
    assert not seen


def test_inferred_labels_replace_the_true_past_but_not_the_truth():
    test = Dataset([Episode("e", [("a", 0, 10)])], actions=["a", "b"])
    wrong = Episode("e", [("b", 0, 10)], label_accuracy=0.4)
    fold = Fold(test, test, recognised=lambda query: wrong)
    entrants = [Entrant("persistence", inputs) for inputs in ("labels", "inferred")]
    assert [row.headline for row in run(FutureSegments(), [fold], entrants).rows] == [100, 0]


def behind_the_view(past):
    everything = past.segments.actions
    while everything.base is not None:
        everything = everything.base
    return {everything[min(len(past.segments), len(everything) - 1)]: 1.0}


def test_a_model_that_reaches_behind_the_past_finds_nothing():
    episode = DATA["unit-001"]
    assert behind_the_view(episode.until(episode.segments.starts[0])) == {
        episode.segments.actions[1]: 1.0
    }
    assert run(NextAction(), FOLDS, [Entrant(behind_the_view)]).headline < 5


def test_a_model_that_reads_later_cuts_in_its_batch_finds_none():
    class ReadsAhead(Spy):
        seen = []  # noqa: RUF012

        def forecast_many(self, pasts, **knowledge):
            later = [*pasts[1:], pasts[-1]]
            return [
                ScoredForecast(self.schema, past.now, next_action={ahead.segments[-1].action: 1})
                for past, ahead in zip(pasts, later, strict=True)
            ]

    assert run(NextAction(), [Fold(DATA, DATA)], [Entrant(ReadsAhead)]).headline < 5


def test_copied_rows_equal_the_past_and_hold_nothing_later():
    guard = LeakGuard()
    for offset in (0, 100):
        values = np.arange(1.0, 41) + offset
        episode = Episode("e", None, streams={"s": Stream.at_rate(values, 1)})
        for now in (0, 1, 2, 3, 9, 10, 30):
            rows = guard.copy(episode.until(now)).streams["s"].values
            assert rows.ravel().tolist() == values[:now].tolist()
            assert rows.base.sum() == values[:now].sum()


def team():
    """Two subjects of one recording. Every value of their rows and context is its own time."""
    times = np.arange(1.0, 21)
    return Dataset(
        Episode(
            subject,
            [(f"at {start}", start, start + 4) for start in range(0, 20, 4)],
            streams={"s": Stream(times, times, mask=times % 3 > 0)},
            context={"time": ContextSeries(times, times.tolist())},
            subject=subject,
            recording="shift",
        )
        for subject in ("left", "right")
    )


def pasts_shown(protocol, fold, inputs, inspect=lambda past: None):
    """What an unlisted model is given. `inspect` sees each past before the next is made."""
    pasts = []

    class Keeps(Forecaster):
        inputs = ("labels", "features")

        def forecast(self, past, *, goal=None, ends_at=None):
            inspect(past)
            pasts.append(past)
            counts = self.schema.counts
            return ScoredForecast(
                self.schema, past.now, next_action=counts, timeline=([0, 99], [counts])
            )

    run(protocol, [fold], [Entrant(Keeps, inputs)])
    assert pasts
    return pasts


def whole(array):
    while array.base is not None:
        array = array.base
    return array


@pytest.mark.parametrize(
    ("inputs", "labels", "streams"),
    [("labels", True, False), ("features", False, True), ("labels+features", True, True)],
)
def test_other_subjects_are_shown_only_in_the_declared_inputs(inputs, labels, streams):
    for past in pasts_shown(NextAction(), Fold(team(), team()), inputs):
        (other,) = past.others.values()
        assert (other.segments is not None, bool(other.streams)) == (labels, streams)


@pytest.mark.parametrize("everyone", [False, True])
def test_recognised_labels_come_with_no_true_labels_of_others(everyone):
    data = team()
    recognised = {name: episode.replace(label_accuracy=0.5) for name, episode in data.items()}
    if everyone:
        recognised = Dataset(recognised)
    fold = Fold(data, data, recognised=lambda query: recognised[query.episode])
    for past in pasts_shown(NextAction(), fold, "inferred"):
        shown = [(each.label_accuracy, each.streams) for each in (past, *past.others.values())]
        assert shown == [(0.5, {})] * (1 + everyone)


def test_a_label_that_begins_with_the_first_predicted_frame_is_hidden_of_others_too():
    protocol = FutureSegments(observed=(0.2,), fps=1)
    for past in pasts_shown(protocol, Fold(team(), team()), "labels"):
        (other,) = past.others.values()
        assert (past.now, other.segments) == (4, [("at 0", 0, None)])


def test_nothing_later_lies_behind_the_others_the_context_or_a_mask():
    def require_nothing_later(past):
        (other,) = past.others.values()
        assert not any(isinstance(each, Episode) for each in past.others._everyone.values())
        for each in (past, other):
            stream = each.streams["s"]
            assert whole(stream.mask).size == len(stream) == past.now
            assert stream.mask.ravel().tolist() == (stream.times % 3 > 0).tolist()
            for array in (stream.times, stream.values, each.segments.starts, each.segments._ends):
                assert not (whole(array) > past.now).any()
            assert len(whole(each.segments.actions)) == len(each.segments)
            assert each.context == ({"time": past.now} if past.now else {})

    with pytest.raises(AssertionError):
        require_nothing_later(team()["left"].until(4))
    pasts_shown(NextAction(), Fold(team(), team()), "labels+features", require_nothing_later)


def test_a_listed_model_is_asked_once_a_fold_and_each_forecast_is_let_go(monkeypatch):
    calls, alive = [], []

    def iter_forecasts(self, requests):
        calls.append(iter(requests) is requests)
        made = weakref.WeakValueDictionary()

        def forecast(request):
            alive.append(len(made))
            made[len(alive)] = answer = self.forecast(request.past)
            return answer

        return map(forecast, requests)

    monkeypatch.setattr(Prior, "iter_forecasts", iter_forecasts)
    result = run(NextAction(every=1.0), FOLDS, [Entrant("prior")], sample=400)
    assert (calls, alive) == ([True, True], [0] * result.rows[0].queries)


def test_an_action_that_training_lacks_is_a_miss():
    train = Dataset([Episode("t", [("a", 0, 1), ("b", 1, 2), ("a", 2, 3)])])
    test = Dataset([Episode("e", [("a", 0, 1), ("new", 2, 3), ("new", 4, 5)])])
    result = run([NextAction(), Planning(3)], [Fold(train, test)], [Entrant("markov")])
    assert [row.headline for row in result.rows] == [0, 0]
    assert result.scores["top5"] == 0


def test_a_sample_is_seeded_stated_and_the_same_for_every_model():
    def ids(seed):
        return [q.id for fold in choose_queries(NextAction(), FOLDS, 20, seed)[0] for q in fold]

    assert ids(0) == ids(0) != ids(1)
    result = run(NextAction(), FOLDS, [Entrant("prior"), Entrant("persistence")], sample=20)
    assert [[q.id for f in row.folds for q in f.queries] for row in result.rows] == [ids(0)] * 2
    assert "A sample of 20 of the" in result.render()


def test_models_and_predictions_are_kept_only_on_request():
    kept, dropped = (
        run(NextAction(), FOLDS, [Entrant("prior")], keep=keep).rows[0].folds[0]
        for keep in (True, False)
    )
    assert (kept.model.name, len(kept.predictions)) == ("prior", len(kept.queries))
    assert dropped.model is dropped.predictions is None


def test_groups_stay_together_and_each_episode_is_held_out_once():
    for fold in FOLDS:
        assert not {e.group for e in fold.train.values()} & {e.group for e in fold.test.values()}
    assert sorted(name for fold in FOLDS for name in fold.test) == sorted(DATA)


def test_one_recording_is_trained_only_on_what_came_before():
    rows = [(f"step {t}", t, t + 3) for t in range(0, 60, 2)]
    data = Dataset([Episode("e", rows, streams={"s": Stream.at_rate(np.arange(61), 1)})])
    folds, _ = held_out_folds(data, 4, seed=0)
    queries, _ = choose_queries(NextAction(), folds, None, 0)
    assert [query.now for asked in queries for query in asked] == list(range(20, 58, 2))
    for fold, asked in zip(folds, queries, strict=True):
        trained = fold.train["e"]
        assert max(trained.segments.last_time, trained.streams["s"].times[-1]) <= asked[0].now
        assert not any(query.truth.actions[0] in fold.train.vocabulary for query in asked)


def test_the_fingerprint_changes_with_labels_features_and_splits():
    episode = DATA["unit-001"]
    edited = [
        episode,
        episode.replace(segments=episode.segments[:-1]),
        episode.replace(streams={"sensors": episode.streams["sensors"][1:]}),
    ]
    prints = [fingerprint([Fold(DATA, Dataset([each]))]) for each in edited]
    assert len({*prints, fingerprint([Fold(Dataset([episode]), DATA)])}) == 4
    assert fingerprint(held_out_folds(simulate(8, features=True), 2, 0)[0]) == fingerprint(FOLDS)
