import pytest

import nextact
from nextact import Dataset, Episode
from nextact.explain import remarks, surprises


def episode_of(actions, name="one"):
    return Episode(name, [(action, 10 * n, 10 * n + 10) for n, action in enumerate(actions)])


@pytest.fixture(scope="module")
def model():
    return nextact.fit(Dataset(episode_of("abcdefgh", str(n)) for n in range(40)), "markov")


def test_at_the_end_it_is_nothing_more_that_is_explained(model):
    past = episode_of("abcdefgh").until(75)
    upcoming, reasons = model.forecast(past).next_action().action, model.explain(past)
    assert (reasons.answer, reasons.probability) == ("nothing more", upcoming.over)
    assert reasons.contributions[0].action == "h"
    assert str(reasons).startswith("Why nothing more comes next")
    assert model.explain(past, answer="a").probability == upcoming["a"]
    assert model.explain(past, question="next_action").answer == upcoming.top(1)[0][0]
    assert model.explain(episode_of("ab").until(15), question="over").probability < 0.1


def test_a_step_after_the_end_is_not_blamed_on_another_action(model):
    said = remarks(surprises(model, episode_of("abcdefgha")))
    assert said == [None] * 8 + ["unexpected: nothing more was likeliest"]


def test_a_step_that_comes_much_too_late_is_not_also_called_skipped(model):
    said = remarks(surprises(model, episode_of("acdefghb")))
    assert said[1] == "out of order: it came before b"
    assert said[-1] == "out of order: it was due earlier"


@pytest.mark.parametrize("name", ["markov", "semimarkov"])
@pytest.mark.parametrize("start", [0, 5])
def test_steps_that_always_start_together_are_no_surprise(name, start):
    steps = [("a", start, 10), ("b", start, 10), ("c", 10, 20), ("d", 10, 20), ("e", 20, 30)]
    model = nextact.fit(Dataset(Episode(str(n), steps) for n in range(30)), name)
    assert remarks(surprises(model, Episode("new", steps))) == [None] * 5


def test_instants_of_one_time_are_judged_in_their_order():
    def instants(actions, name):
        return Episode(name, [(a, 10 * (n // 3), 10 * (n // 3)) for n, a in enumerate(actions)])

    model = nextact.fit(Dataset(instants("abcdef", str(n)) for n in range(40)))
    assert remarks(surprises(model, instants("abcdef", "usual"))) == [None] * 6
    assert remarks(surprises(model, instants("ac", "hasty"))) == [None, "skipped: b"]
