"""A sound model passes, and each check catches the fault that it is there for."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

from nextact import Forecaster, InputError, ScoredForecast, Segment
from nextact.datasets import simulate
from nextact.forecasts import NextActionForecast, Probabilities, Time
from nextact.models import Tracker
from nextact.testing import ContractError, check_forecaster
from nextact.timeline.context import ContextSeries


class Sound(Forecaster):
    tasks = ("next-action",)
    inputs = ("labels", "features")

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, data, task=None):
        super().fit(data, task)
        self.weights = np.random.default_rng(self.seed).random(len(self.schema.actions))
        return self

    def signal(self, past):
        if past.segments is None:
            return float(past.streams["sensors"].values.sum())
        return len(past.segments) + float(np.nansum(past.segments.ends))

    def forecast(self, past, *, goal=None, ends_at=None):
        return self.answer(past, self.signal(past))

    def answer(self, past, signal):
        return ScoredForecast(self.schema, past.now, next_action=2 + np.sin(self.weights * signal))


class PeeksAtStarts(Sound):
    inputs = ("labels",)

    def signal(self, past):
        starts = past.segments.starts
        return float(starts.base.sum()) if len(starts) else 0.0


class PeeksAtTheNextAction(Sound):
    inputs = ("labels",)

    def signal(self, past):
        everything = past.segments.actions.base
        upcoming = everything[len(past.segments) :][:1]
        return float(self.schema.actions.encode(upcoming).sum())


class PeeksAtTheRunningEnd(Sound):
    inputs = ("labels",)

    def signal(self, past):
        return float(np.nansum(past.segments._ends))


class PeeksAtRows(Sound):
    inputs = ("features",)

    def signal(self, past):
        values = past.streams["sensors"].values
        return float(values.base.reshape(-1, values.shape[1])[: len(values) + 1].sum())


class PeeksAtTheContext(Sound):
    def signal(self, past):
        load = past.context_history.get("load")
        return sum(load._values) if load else 0.0


class PeeksAtWhenTheContextChanges(Sound):
    def signal(self, past):
        load = past.context_history.get("load")
        return float(load.times.base.sum()) if load else 0.0


class PeeksAtTheOthers(Sound):
    inputs = ("labels",)

    def signal(self, past):
        return sum(float(other.segments.starts.base.sum()) for other in past.others.values())


class PeeksAtTheOthersContext(PeeksAtTheContext):
    def signal(self, past):
        return sum(map(super().signal, past.others.values()))


class PeeksAtTheOthersRows(PeeksAtRows):
    def signal(self, past):
        return sum(map(super().signal, past.others.values()))


class LearnsFromTheBatch(Sound):
    def forecast_many(self, pasts, *, goals=None, ends_at=None):
        return [self.answer(past, max(map(self.signal, pasts))) for past in pasts]


class ForgetsLive(Sound):
    inputs = ("features",)
    window = 1.0


class RestlessTracker(Tracker):
    def reset(self):
        super().reset()
        self.asked = 0

    def forecast_from(self, past, goal, ends_at):
        self.asked += 1
        return self.model.answer(past, self.model.signal(past) + self.asked - 1)


class DisturbedByAsking(Sound):
    def track(self):
        return RestlessTracker(self)


class LateTracker(Tracker):
    def forecast_from(self, past, goal, ends_at):
        forecast = self.model.forecast(past)
        forecast.next_action = lambda: self.model.forecast(
            self.past(max(past.now, self.latest))
        ).next_action()
        return forecast


class AnswersFromLaterEvents(Sound):
    def track(self):
        return LateTracker(self)


class SharesRandomNumbers(Sound):
    def forecast(self, past, *, goal=None, ends_at=None):
        random = np.random.default_rng(0)

        def draw(seconds):
            return random.random(len(self.weights))

        def lists(steps, k):
            return [[str(random.choice(self.schema.actions.names))]]

        return ScoredForecast(
            self.schema, past.now, next_action=self.weights, starting_at=draw, sequences=lists
        )


class IgnoresItsSeed(Sound):
    fits = itertools.count()

    def fit(self, data, task=None):
        super().fit(data, task)
        self.weights += next(self.fits) * 1e-9
        return self


class SavesRoughly(Sound):
    def state(self):
        return {**super().state(), "weights": self.weights.astype(np.float32)}


class NeedsAPast(Sound):
    inputs = ("labels",)

    def signal(self, past):
        return past.segments[-1].start


class NeedsKnownActions(Sound):
    inputs = ("labels",)

    def signal(self, past):
        return sum(self.schema.actions.index[action] for action in past.segments.actions)


class PromisesTooMuch(Sound):
    tasks = ("next-action", "segments")


class PromisesFeatures(Sound):
    def signal(self, past):
        return len(past.segments)


def failures(model, **options):
    with pytest.raises(ContractError) as raised:
        check_forecaster(model, **options)
    return set(raised.value.failures)


@pytest.mark.parametrize("model", [Sound, Sound(seed=3), f"{__name__}:Sound"])
def test_a_sound_model_passes_every_check_on_every_input(model):
    passed = check_forecaster(model)
    assert len(passed) == 24
    assert {"future (next-action, labels)", "live (next-action, features)"} <= set(passed)


@pytest.mark.parametrize(
    "model", [PeeksAtStarts, PeeksAtTheNextAction, PeeksAtTheRunningEnd, PeeksAtRows]
)
def test_a_model_that_peeks_behind_a_view_is_caught(model):
    assert "future" in failures(model)


@pytest.mark.parametrize(
    "model",
    [
        PeeksAtTheContext,
        PeeksAtWhenTheContextChanges,
        PeeksAtTheOthers,
        PeeksAtTheOthersContext,
        PeeksAtTheOthersRows,
    ],
)
def test_a_model_that_peeks_at_later_context_or_other_subjects_is_caught(model):
    # A tracker holds no future to peek at, so its forecast differs as well.
    assert failures(model) == {"future", "live"}


def test_a_model_that_reads_only_the_past_of_its_surroundings_passes():
    class ReadsSurroundings(Sound):
        def signal(self, past):
            pasts = [past, *past.others.values()]
            loads = [sum(p.context_history["load"].values) for p in pasts if p.context]
            hour = past.clock.hour if past.clock else 0
            return sum(map(super().signal, pasts)) + sum(loads) + hour + len(past.subject or "")

    assert len(check_forecaster(ReadsSurroundings)) == 24


@pytest.mark.parametrize(
    ("model", "check"),
    [
        (LearnsFromTheBatch, "batch"),
        (ForgetsLive, "live"),
        (DisturbedByAsking, "tracker"),
        (AnswersFromLaterEvents, "tracker"),
        (SharesRandomNumbers, "order"),
        (IgnoresItsSeed, "seed"),
        (SavesRoughly, "saving"),
        (NeedsAPast, "empty-past"),
        (NeedsKnownActions, "unseen-action"),
        (PromisesTooMuch, "tasks"),
        (PromisesFeatures, "valid"),
    ],
)
def test_each_fault_fails_its_own_check_alone(model, check):
    assert failures(model) == {check}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (
            "next_action",
            lambda names: NextActionForecast(Probabilities(names, np.full(len(names), 0.5))),
        ),
        (
            "next_action",
            lambda names: NextActionForecast(
                Probabilities(names, np.eye(len(names))[0]), Time([-1])
            ),
        ),
        ("occurs", lambda names: Probabilities(names, np.full(len(names), np.nan))),
        ("sequences", lambda names: [["no such action"]]),
        ("sentences", lambda names: ["twice", "twice"]),
        ("sampled_segments", lambda names: [[Segment(names.names[0], 0, 1e6)]]),
    ],
)
def test_an_invalid_answer_is_caught(question, answer):
    class Invalid(Sound):
        def forecast(self, past, *, goal=None, ends_at=None):
            forecast = super().forecast(past)
            setattr(forecast, question, lambda *_: answer(self.schema.actions))
            return forecast

    assert failures(Invalid) == {"valid"}


def test_the_message_names_the_check_the_case_and_the_question():
    message = r"future \(next-action, labels\): next_action\(\) changes when the future"
    with pytest.raises(ContractError, match=message):
        check_forecaster(PeeksAtStarts)


def test_checks_tasks_and_inputs_can_be_chosen():
    assert check_forecaster(SavesRoughly, skip=["saving"])
    assert check_forecaster(PromisesTooMuch, tasks=["next-action"])
    assert check_forecaster(PromisesFeatures, inputs=["labels"], data=simulate(5, seed=1), seed=2)
    with pytest.raises(InputError, match="Did you mean 'saving'"):
        check_forecaster(Sound, skip=["savin"])


def test_a_rewritten_future_keeps_the_context_the_clock_and_the_others():
    class ReadsSurroundings(Sound):
        inputs = ("labels",)

        def signal(self, past):
            (other,) = past.others.values()
            return past.context["load"] + past.clock.second + len(other.segments)

    data, load = simulate(8), ContextSeries([0, 20, 60], [1.0, 2.0, 3.0])
    pairs = data.with_episodes(
        episode.replace(
            recording=str(n // 2), subject=str(n % 2), origin=n // 2, context={"load": load}
        )
        for n, episode in enumerate(data.values())
    )
    # A tracker is fed only a subject's own actions and rows.
    passed = check_forecaster(ReadsSurroundings, data=pairs, skip=["live", "tracker"])
    assert "future (next-action, labels)" in passed


def test_it_needs_neither_pytest_nor_torch():
    code = (
        "import sys; from nextact.testing import check_forecaster;"
        "check_forecaster(lambda past: {});"
        "assert not {'pytest', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
