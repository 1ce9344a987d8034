"""The clock, the subject, columns and other subjects as reasons."""

from datetime import datetime

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Forecaster, Past, ScoredForecast
from nextact.explain import explain

DATA = Dataset([Episode("one", [("coffee", 0, 1), ("tea", 1, 2)])])


class Additive(Forecaster):
    """The chance of tea is a half, and a term for each thing that it knows."""

    def forecast(self, past, *, goal=None, ends_at=None):
        tea = 0.5 + 0.2 * (past.clock is not None) - 0.1 * (past.subject == "Ann")
        tea += 0.05 * ("room" in past.context) - 0.15 * ("Bob" in past.others)
        tea += 0.01 * len(past.segments)
        return ScoredForecast(self.schema, past.now, next_action=[1 - tea, tea])


@pytest.fixture
def past():
    return Past(
        200.0,
        [("coffee", 0, 10)],
        clock=datetime(2024, 3, 10, 18, 30),
        subject="Ann",
        context={"room": "kitchen", "guests": 3.0},
        others={"Bob": Past(200.0, [("tea", 20, None)]), "Cy": Past(200.0, [("tea", 0, 5)])},
    )


def test_each_part_gets_its_own_term_and_the_actions_still_add_up(past):
    reasons = explain(Additive().fit(DATA), past, answer="tea")
    assert [(round(part.value, 9), *part[1:]) for part in reasons.context] == [
        (0.2, "day and hour: Sun 2024-03-10 18:30:00", "clock", None),
        (-0.15, "Bob: tea, for 3.0 min so far", "other", "Bob"),
        (-0.1, "who acts: Ann", "subject", None),
        (0.05, "room: kitchen", "column", "room"),
        (0, "guests: 3", "column", "guests"),
        (0, "Cy: tea, ended 3.2 min ago", "other", "Cy"),
    ]
    assert (reasons.baseline, reasons.contributions[0].value) == pytest.approx((0.5, 0.01))
    assert "who acts: Ann" in str(reasons)
    assert "guests" not in str(reasons)
    assert reasons.to_dict()["context"][0]["source"] == "clock"


def test_a_crowd_counts_as_one_beyond_the_latest_to_act(past):
    crowd = {f"guest {n}": Past(200.0, [("tea", 30 + n, None)]) for n in range(40)}
    reasons = explain(Additive().fit(DATA), past.replace(others=crowd | dict(past.others)))
    others = {part.name: part for part in reasons.context if part.source == "other"}
    assert set(others) == {None, *(f"guest {n}" for n in range(34, 40))}
    assert abs(others[None].value) == pytest.approx(0.15)


def test_a_part_that_a_users_model_cannot_do_without_is_left_out(past):
    class NeedsItsRoom(Additive):
        def forecast(self, past, *, goal=None, ends_at=None):
            assert past.context["room"]
            return super().forecast(past)

    names = [part.name for part in explain(NeedsItsRoom().fit(DATA), past).context]
    assert ("room" in names, "guests" in names) == (False, True)


@pytest.mark.slow
def test_the_default_model_credits_the_column_that_decides():
    def visit(number, order, table):
        steps = [("greet", 0, 5), (f"serve {order}", 5, 20), ("pay", 20, 25)]
        return Episode(f"{number}", steps, context={"order": order, "table": table})

    choose = np.random.default_rng(0).choice
    visits = [visit(n, str(choose(["tea", "soup"])), str(choose(["A", "B"]))) for n in range(120)]
    model, past = nextact.fit(Dataset(visits)), visit(0, "tea", "A").until(3)
    first, second = model.explain(past, answer="serve tea").context
    assert (first.label, first.value > 0.3, abs(second.value) < 0.05) == ("order: tea", True, True)
    assert model.explain(past, answer="serve soup").context[0].value < -0.3
