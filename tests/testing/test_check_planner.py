import itertools

import numpy as np
import pytest

from nextact import InputError, Observation, Plan, Planner
from nextact.testing import ContractError, check_forecaster, check_planner


class Sound(Planner):
    inputs = ("labels", "features")

    def fit(self, data, task=None):
        super().fit(data, task)
        self.probability = np.array(0.1)
        return self

    def label(self, end):
        if isinstance(end, Observation):
            return self.schema.actions.names[end.rows["sensors"][1].argmax()]
        return end if isinstance(end, str) else max(end, key=end.get)

    def plan(self, first, last, steps, *, goal=None, k=5):
        return [
            Plan((self.label(first),) * (steps - 1) + (self.label(last),), float(self.probability))
        ]


class LearnsFromTheBatch(Sound):
    def plan_many(self, ends, steps, *, goals=None, k=5):
        plans = super().plan_many(ends, steps, goals=goals, k=k)
        return [[plan._replace(probability=1 / len(ends))] for (plan,) in plans]


class IgnoresItsSeed(Sound):
    fits = itertools.count(2)

    def fit(self, data, task=None):
        super().fit(data, task).probability = 1 / next(self.fits)
        return self


class SavesRoughly(Sound):
    def state(self):
        return {**super().state(), "probability": self.probability.astype(np.float32)}


class NeedsLabels(Sound):
    inputs = ("labels",)

    def label(self, end):
        return end.strip()


class NeedsSeenOrder(Sound):
    inputs = ("labels",)

    def fit(self, data, task=None):
        self.openers = [e.segments[i].action for e in data.values() for i in (0, 1)]
        return super().fit(data, task)

    def plan(self, first, last, steps, *, goal=None, k=5):
        return super().plan(first, last, steps) if self.label(first) in self.openers else []


class Drifts(Sound):
    def plan(self, first, last, steps, *, goal=None, k=5):
        self.probability = self.probability / 2
        return super().plan(first, last, steps)


def failures(model):
    with pytest.raises(ContractError) as raised:
        check_planner(model)
    return set(raised.value.failures)


def test_a_sound_planner_passes_every_check_on_every_input():
    assert len(check_planner(Sound)) == 14


@pytest.mark.parametrize(
    ("model", "check"),
    [
        (LearnsFromTheBatch, "batch"),
        (IgnoresItsSeed, "seed"),
        (SavesRoughly, "saving"),
        (NeedsLabels, "uncertain-ends"),
        (NeedsSeenOrder, "unseen-ends"),
    ],
)
def test_each_fault_fails_its_own_check_alone(model, check):
    assert failures(model) == {check}


def test_a_planner_that_changes_as_it_is_asked_is_caught():
    assert "order" in failures(Drifts)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda plan: [plan, plan],
        lambda plan: [plan._replace(probability=1.5)],
        lambda plan: [plan._replace(actions=plan.actions[1:])],
        lambda plan: [plan._replace(actions=plan.actions[::-1])],
        lambda plan: [plan._replace(actions=(plan.actions[0], "?", *plan.actions[2:]))],
        lambda plan: [plan, Plan(plan.actions[:2] + plan.actions[-1:] * 2, 0.5)],
    ],
)
def test_an_invalid_plan_is_caught(spoil):
    class Invalid(Sound):
        def plan(self, first, last, steps, *, goal=None, k=5):
            return spoil(*super().plan(first, last, steps))

    assert failures(Invalid) == {"valid"}


def test_the_wrong_kind_of_model_is_sent_to_the_other_suite():
    with pytest.raises(InputError, match="Use check_planner"):
        check_forecaster(Sound)
    with pytest.raises(InputError, match="Use check_forecaster"):
        check_planner(lambda past: {})
