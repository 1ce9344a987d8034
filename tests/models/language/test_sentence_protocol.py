import json

import pytest

from nextact.errors import InputError
from nextact.evaluation import Entrant, Fold, run
from nextact.tasks import Sentences

SOUP = ["chop the red onion finely", "boil it in a large pot", "serve the soup with bread"]


def test_each_step_but_the_first_is_asked_from_those_before_it(episodes):
    data, protocol = episodes(SOUP), Sentences()
    queries = protocol.queries(data)
    assert [query.truth for query in queries] == SOUP[1:]
    shown = [list(protocol.past(data["e0"], query).segments.actions) for query in queries]
    assert shown == [SOUP[:1], SOUP[:2]]


def test_the_first_and_the_best_candidate_are_scored_apart(episodes):
    protocol = Sentences(k=3)
    said = [["wait", SOUP[1]], ["wait", "stir", SOUP[2]]]
    scores = protocol.score(protocol.queries(episodes(SOUP)), said, None)
    assert [scores[name].value() for name in ("meteor", "bleu1", "bleu4")] == [0, 0, 0]
    assert scores["best_bleu4"].value() == pytest.approx(1)
    assert scores["best_meteor"].value() > 0.99


@pytest.mark.parametrize("model", ["retrieval", "markov"])
def test_a_model_answers_in_sentences_or_with_its_likeliest_names(episodes, model):
    data = episodes(SOUP, SOUP, SOUP)
    fold = Fold(data.subset(["e0", "e1"]), data.subset(["e2"]), "one")
    result = run(Sentences(), [fold], [Entrant(model)])
    assert result.rows[0].scores["bleu4"] == pytest.approx(100)
    assert json.dumps(result.to_dict())


def test_a_file_may_not_give_more_candidates_than_are_asked():
    with pytest.raises(InputError, match="at most 2"):
        Sentences(k=2).read({"sentences": SOUP}, None, None)
