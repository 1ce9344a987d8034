"""Folds that keep recordings whole, and splits in time."""

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, InputError
from nextact.evaluation.folds import choose_queries
from nextact.evaluation.splits import held_out_folds, smaller
from nextact.tasks import NextAction, TimeLeft
from nextact.timeline import ContextSeries, Stream

MONDAY = 1_704_067_200.0


def steps(count, seconds=10):
    return [("abc"[n % 3], n * seconds, (n + 1) * seconds) for n in range(count)]


def meetings(*attendance, count=4):
    return Dataset(
        Episode(f"m{n}#{who}", steps(count), group=who, subject=who, recording=f"m{n}")
        for n, people in enumerate(attendance)
        for who in people
    )


def sides(fold, field):
    return [{getattr(e, field) for e in side.values()} for side in (fold.train, fold.test)]


@pytest.mark.parametrize("seed", range(20))
def test_no_recording_is_ever_divided(seed):
    rng = np.random.default_rng(seed)
    people = list("ABCDEFGHIJKL"[: rng.integers(3, 13)])
    data = meetings(*(rng.choice(people, rng.integers(1, 4), replace=False) for _ in range(6)))
    folds, _ = held_out_folds(data, 3, seed)
    assert sorted(name for fold in folds for name in fold.test) == sorted(data)
    assert not any(set.intersection(*sides(fold, "recording")) for fold in folds)


def test_people_who_meet_are_held_out_together():
    folds, how = held_out_folds(meetings("AB", "BC", "DE", "DE", "FG", "H"), 5, 0)
    assert how == "4 folds by group, with each recording whole"
    assert sorted("".join(sorted(sides(f, "group")[1])) for f in folds) == ["ABC", "DE", "FG", "H"]


def test_groups_that_are_in_most_recordings_give_way():
    folds, how = held_out_folds(meetings(*["LR"] * 6, "X"), 3, 0)
    assert how == "3 folds by recording, which the groups cross"
    assert all(len(fold.test) in (4, 5) for fold in folds)


def test_the_bootstrap_draws_whole_recordings():
    result = nextact.evaluate(meetings(*["LR"] * 4), "prior", task="next-action", folds=2)
    assert [len(set(part.units)) for part in result.rows[0].folds] == [2, 2]
    assert "Intervals resample recordings." in str(result)


def test_one_recording_of_several_subjects_is_split_in_time():
    data = meetings("ABC", count=30)
    assert len(data.folds(3)) == 1
    folds, how = held_out_folds(data, 2, 0)
    assert how.startswith("2 stretches of time of one recording")
    queries, _ = choose_queries(NextAction(), folds, None, 0)
    for fold, asked in zip(folds, queries, strict=True):
        assert {e.duration for e in fold.train.values()} == {min(query.now for query in asked)}
        assert fold.train["m0#A"].until(1e6).others["B"].segments.starts[-1] == fold.start
        assert NextAction().past(fold.test["m0#A"], asked[0]).segments.starts[0] == 0
    assert sum(map(len, queries)) == 3 * 19
    result = nextact.evaluate(data, task="next-action", folds=2, sample=20)
    assert result.headline == 100
    assert "share one recording" in str(result)


def cases(count, apart, length=6):
    """They are named against their order in time."""
    return Dataset(
        Episode(
            f"case {count - n}",
            steps(length),
            goal="done",
            origin=MONDAY + n * apart,
            context={"load": ContextSeries(np.arange(length) * 10.0, range(length))},
            streams={"s": Stream.at_rate(np.arange(length * 10), 1)},
        )
        for n in range(count)
    )


@pytest.mark.parametrize(("apart", "length"), [(1000, 6), (25, 6), (1, 40)])
def test_a_split_in_time_trains_on_nothing_later_than_it_asks(apart, length):
    data = cases(12, apart, length)
    folds, _ = held_out_folds(data, 3, 0, "time")
    queries, _ = choose_queries(NextAction(), folds, None, 0)
    assert len(folds) == 3
    assert len({query.id for asked in queries for query in asked}) == sum(map(len, queries))
    for fold, asked in zip(folds, queries, strict=True):
        moment = min(data[query.episode].origin + query.now for query in asked)
        for episode in fold.train.values():
            rows = episode.streams["s"].times
            known = episode.segments.last_time, episode.context["load"].times[-1], *rows[-1:]
            assert episode.origin + max(episode.duration, *known) <= moment
            finished = episode.duration == data[episode.id].duration
            assert (episode.complete, episode.goal == "done") == (finished, finished)
        assert all(len(episode.segments) == length for episode in fold.test.values())


def test_episodes_that_follow_each_other_are_held_out_whole():
    folds, how = held_out_folds(cases(12, 25), 2, 0, "time")
    assert how == "2 folds in time, each forecast from earlier episodes"
    assert [(len(fold.train), len(fold.test)) for fold in folds] == [(4, 4), (8, 4)]
    assert [e.complete for e in folds[0].train.values()] == [True, True, False, False]


def test_undated_episodes_have_no_order_in_time():
    data = cases(4, 100)
    mixed = Dataset([*data.values(), data["case 1"].replace(id="lost", origin=None)])
    with pytest.raises(InputError, match="1 of 5 episodes have no date, such as 'lost'"):
        nextact.evaluate(mixed, split="time")
    with pytest.raises(InputError, match="Unknown split 'date'"):
        nextact.evaluate(data, split="date")


def test_a_fold_that_saw_no_ending_is_not_asked_the_time_left():
    folds, _ = held_out_folds(cases(12, 10), 2, 0, "time")
    queries, _ = choose_queries(TimeLeft(), folds, None, 0)
    assert [len(asked) for asked in queries] == [0, 24]


@pytest.mark.parametrize("data", [meetings(*["LR"] * 8), meetings("LR", count=32)])
def test_smaller_shares_lie_within_larger_ones(data):
    def actions(share):
        less = smaller(data, share, 0)
        return {(name, start) for name in less for start in less[name].segments.starts}

    assert set() < actions(1 / 8) < actions(1 / 4) < actions(1 / 2)
    assert 32 <= len(actions(1 / 2)) <= 34
