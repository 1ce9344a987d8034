import numpy as np
import pytest

import nextact
from nextact.errors import UnanswerableError
from nextact.testing import check_forecaster

SOUP = ["chop the onion", "boil it in a pot", "serve the soup"]
FRIED = ["crack two eggs", "fry them in oil", "serve on toast"]
BAKED = ["crack two eggs", "bake for ten minutes", "let it cool"]
SMALL = {"width": 32, "latent": 4, "samples": 16}


@pytest.fixture(scope="module")
def model(tiny, episodes):
    data = episodes(*[SOUP, FRIED, BAKED] * 4, goals=["soup", "fried eggs", "baked eggs"] * 4)
    learning = {"epochs": 200, "batch_size": 12, "learning_rate": 0.01, "validation": 0}
    return nextact.fit(data, "recipe", encoder=tiny("bert"), dropout=0, **SMALL, **learning)


def test_it_keeps_the_contract(tiny):
    assert check_forecaster("recipe", encoder=tiny("bert"), epochs=1, memory=4, **SMALL)


def test_it_writes_the_step_that_follows(model, after):
    assert model.forecast(after(SOUP[0])).sentences(1) == [SOUP[1]]
    assert model.forecast(after(*BAKED[:2])).sentences(1) == [BAKED[2]]


def test_its_candidates_cover_both_ways_on(model, after):
    assert set(model.forecast(after(FRIED[0])).sentences(2)) == {FRIED[1], BAKED[1]}


def test_a_known_goal_settles_the_way(model, after):
    assert model.forecast(after(FRIED[0]), goal="fried eggs").sentences(1) == [FRIED[1]]
    assert model.forecast(after(FRIED[0]), goal="baked eggs").sentences(1) == [BAKED[1]]


def test_each_candidate_is_continued_to_its_own_end(model, after):
    assert sorted(model.forecast(after(FRIED[0])).continuations(6, k=2)) == [BAKED[1:], FRIED[1:]]


def test_other_questions_are_pointed_to_sentences(model, after):
    with pytest.raises(UnanswerableError, match=r"sentences\(\)"):
        model.forecast(after()).next_action()


@pytest.mark.parametrize("memory", [1, 2, 5, 16])
def test_every_step_of_a_long_episode_is_learned_from(tiny, episodes, memory):
    data = episodes([f"step {n:02}" for n in range(12)], ["step 00"])
    model = nextact.fit(data, "recipe", encoder=tiny("bert"), epochs=1, memory=memory, **SMALL)
    examples = model.examples(data)
    batch = examples.batch(np.arange(len(examples)), np.random.default_rng(0))
    assert len(np.unique(batch["words"], axis=0)) == 12
    assert (batch["ends"] == 1).sum() == 2
