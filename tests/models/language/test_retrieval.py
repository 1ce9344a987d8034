import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact.models.language.text import representative_sentences
from nextact.testing import check_forecaster

SOUP = ["chop the onion", "boil it", "serve the soup"]
EGGS = ["crack two eggs", "fry them", "serve on toast"]


def test_it_keeps_the_contract():
    assert check_forecaster("retrieval")


def test_new_wording_finds_the_similar_past(episodes, after):
    forecast = nextact.fit(episodes(SOUP, EGGS), "retrieval").forecast(after("crack the eggs"))
    assert forecast.sentences(1) == ["fry them"]
    assert forecast.next_action().action.top(1)[0][0] == "fry them"
    assert forecast.sequences(5, 1) == [EGGS[1:]]


def test_an_empty_past_finds_the_starts_of_the_goal(episodes, after):
    model = nextact.fit(episodes(SOUP, EGGS, goals=["soup", "eggs"]), "retrieval")
    assert set(model.forecast(after()).sentences()) == {SOUP[0], EGGS[0]}
    assert model.forecast(after(), goal="eggs").sentences() == [EGGS[0]]


def test_it_needs_no_torch():
    code = "import sys, nextact.models.language.retrieval; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_second_candidate_is_not_a_rewording_of_the_first():
    drawn = ["add salt", "add salt", "add some salt", "add some salt", "flip the fish"]
    assert representative_sentences(drawn, [3, 1, 1, 1, 1], 2) == ["add salt", "flip the fish"]


@given(st.lists(st.text("ab \n", max_size=6), min_size=1, max_size=8), st.integers(1, 9))
def test_candidates_are_different_ones_of_those_given(drawn, k):
    chosen = representative_sentences(drawn, [1] * len(drawn), k)
    assert len(chosen) == len(set(chosen) & set(drawn)) == min(k, len(set(drawn)))
