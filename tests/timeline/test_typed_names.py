"""Names as people type them."""

import pickle
import warnings

import pytest

import nextact
from nextact import Dataset, Episode, InputError, Past
from nextact.readers import parse_history
from nextact.timeline import Vocabulary, schema

NAMES = Vocabulary(("Caf\u00e9", "add_oil", "step 12", "Cut", "cut", "drill 1-2 holes"))


@pytest.fixture(scope="module")
def line():
    steps = [(name, 10 * n, 10 * n + 10) for n, name in enumerate("ABCDE")]
    return Dataset([Episode(f"e{n}", steps, goal="Big Fan") for n in range(12)])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("CAFE\u0301", "Caf\u00e9"),
        (" Add\u00a0 oil", "add_oil"),
        ("Step\uff11\uff12", "step 12"),
        ("Cut", "Cut"),
        ("cut", "cut"),
    ],
)
def test_another_spelling_of_one_name_is_that_name(typed, meant):
    for names in (NAMES, pickle.loads(pickle.dumps(NAMES))):
        assert names.known(typed) == names.spelling(typed) == meant
        assert names.encode([typed])[0] == names.index[typed] == names.names.index(meant)


@pytest.mark.parametrize("typed", ["CUT", "step 1 2", "cafe"])
def test_a_name_that_could_be_two_or_none_is_unknown(typed):
    assert (NAMES.encode([typed])[0], NAMES.spelling(typed)) == (-1, typed)
    with pytest.raises(InputError, match="Unknown action"):
        NAMES.known(typed)


@pytest.mark.parametrize("name", ["semimarkov", "markov"])
def test_a_forecast_does_not_depend_on_case(line, name):
    model = nextact.fit(line, name)
    typed = model.forecast(Past(12, [("a", 0, 10), ("b", 10, None)]), goal="big fan")
    exact = model.forecast(Past(12, [("A", 0, 10), ("B", 10, None)]), goal="Big Fan")
    assert typed.summary() == exact.summary()
    assert typed.next_action().action.top(1)[0][0] == "C"
    assert typed.time_until("d").median == exact.time_until("D").median


def test_an_alert_is_scored_whatever_its_case(line):
    typed, exact = (nextact.evaluate(line, alert=name, lead=15, folds=2) for name in "cC")
    assert str(typed) == str(exact)


def test_a_history_takes_the_spelling_of_the_model():
    typed = parse_history("add oil 0-4, Drill 1-2 holes 4-", NAMES)
    assert typed == [("add_oil", 0, 4), ("drill 1-2 holes", 4, None)]
    assert parse_history("stir 0-4", NAMES, allow_new=True) == [("stir", 0, 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A 0-10 B 10-", "lacks a comma after 'A 0-10'"),
        ("A 0- B 10-", "lacks a comma after 'A 0-'"),
        ("A 0-10. B 10-", "lacks a comma"),
        ("A 0-10 > B 10-", "lacks a comma"),
        ("A 0 B 10", "a comma between actions"),
        ("A 0 10", "a dash between times"),
        ("A 0 to 10", "a dash between times"),
        ("A 0-10, Bb 10-", "Unknown action 'Bb'"),
        ("A 0-1,5 B 2-", "Unknown action '5 B'"),
        ("A 0-10 min", "Cannot read"),
        ("A, B", "Cannot read"),
    ],
)
def test_a_mistyped_history_is_refused_with_its_cause(line, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_history(text, line.vocabulary)


def test_endless_new_actions_are_not_all_remembered(line):
    with warnings.catch_warnings(action="ignore"):
        for number in range(2 * schema.MOST_WARNED):
            line.schema.encode([f"new {number}"])
    assert len(schema._WARNED[line.schema]) <= schema.MOST_WARNED
