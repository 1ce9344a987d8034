import pytest

import nextact
from nextact import Dataset, Episode
from nextact.evaluation import Fold
from nextact.evaluation.alerts import Alerts
from nextact.evaluation.rows import score_fold
from nextact.tasks import Classes


def replay(episode, probabilities):
    data, protocol = Dataset([episode]), Alerts("fall", lead=5, step=1, thresholds=(0.5, 0.9))
    queries = protocol.queries(data)
    ticks = [(probabilities.get(query.now, 0.0), False) for query in queries]
    return score_fold(protocol, Fold(data, data), queries, ticks, Classes(data, data)).scores


def test_hits_lead_time_and_false_alerts_by_threshold():
    episode = Episode("e", [("fall", 20, 21), ("fall", 50, 51)], duration=360)
    # The first fall is warned of twice, at 16 s and 19 s. The alert at 30 s stays on for 3 ticks.
    scores = replay(episode, {16: 0.6, 19: 0.95, 30: 0.6, 31: 0.6, 32: 0.6})
    assert (scores["hits@0.5"], scores["lead_time@0.5"]) == (50, 4)
    assert (scores["hits@0.5"], scores["lead_time@0.9"]) == (50, 1)
    assert [scores["false_alerts@0.5"], scores["false_alerts@0.9"]] == pytest.approx([10, 0])


def test_an_alert_whose_outcome_was_not_recorded_is_not_false():
    episode = Episode("e", [("fall", 2, 3)], duration=20, complete=False)
    assert replay(episode, {18: 1.0})["false_alerts@0.5"] == 0
    assert replay(episode.replace(complete=True), {18: 1.0})["false_alerts@0.5"] > 0


def test_evaluate_replays_every_tick_whatever_the_sample():
    data = Dataset(Episode(n, [("walk", 0, 10.5), ("fall", 10.5, 12)]) for n in "abcdefghijkl")
    result = nextact.evaluate(data, "markov", alert="fall", lead=5, folds=2, sample=3)
    assert {row.protocol.form for row in result.rows} == {"alert"}
    assert result.rows[0].queries == 12 * 12
    assert result.row(model="markov").scores["hits@0.5"] == 100
    assert result.row(model="persistence").scores["hits@0.5"] == 0
