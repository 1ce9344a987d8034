import pickle
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import ContextSeries, Dataset, Episode, InputError, Stream
from nextact.evaluation.splits import held_out_folds
from nextact.tasks import NextAction, Query
from nextact.timeline.digest import episode_digest


@pytest.fixture
def hands():
    def hand(subject, segments, recording="r"):
        return Episode(f"{recording}#{subject}", segments, subject=subject, recording=recording)

    left, right = [("hold", 0, 9), ("lift", 9, 12)], [("cut", 0, 4), ("stir", 6, 10)]
    return Dataset([hand("left", left), hand("right", right), hand("left", left, "elsewhere")])


@given(
    st.lists(st.tuples(st.integers(0, 9), st.none() | st.sampled_from(["a", "b", 0.0]))),
    st.integers(0, 9),
)
def test_a_past_has_the_latest_value_known_by_then(rows, now):
    rows.sort(key=lambda row: row[0])
    series = ContextSeries([time for time, _ in rows], [value for _, value in rows])
    past = Episode("e", [], context={"team": series, "cook": "A", "age": None}).until(now)
    known = [value for time, value in rows if time <= now and value is not None]
    assert past.context == {"cook": "A"} | ({"team": known[-1]} if known else {})


@pytest.mark.parametrize(("times", "message"), [([1, 0], "in order"), ([0], "for each time")])
def test_a_series_that_makes_no_sense_is_refused(times, message):
    with pytest.raises(InputError, match=message):
        ContextSeries(times, ["a", "b"])


def test_the_clock_is_local_time():
    plain = Episode("e", [], origin=1710095400.0)
    assert plain.until(90).clock == datetime(2024, 3, 10, 18, 31, 30)
    assert plain.replace(timezone=timezone(timedelta(hours=9))).until(0).clock.hour == 3
    assert plain.replace(origin=None).until(0).clock is None
    assert plain.until(1e15).clock is None


def test_others_are_the_rest_of_the_recording_cut_at_the_same_moment(hands):
    past = hands["r#left"].until(3)
    assert {name: other.segments for name, other in past.others.items()} == {
        "right": [("cut", 0, None)]
    }
    assert (len(past.others), "left" in past.others) == (1, False)
    assert not past.others["right"].others
    assert not hands["elsewhere#left"].until(3).others
    assert len(hands["r#left"].until(8).replace(now=3).others["right"].segments) == 1


def test_a_subset_does_not_show_those_that_it_leaves_out(hands):
    assert not hands.subset(["r#left"])["r#left"].until(8).others
    unlabelled = hands.with_episodes(e.replace(segments=None) for e in hands.values())
    assert unlabelled["r#left"].until(8).others["right"].segments is None


def test_copies_and_episodes_on_other_clocks_are_not_shown_one_another(hands):
    copied = Dataset([*hands.values(), hands["r#left"].replace(id="again")])
    later = Dataset([hands["r#left"].replace(origin=0.0), hands["r#right"].replace(origin=900.0)])
    assert not any(e.until(8).others for data in (copied, later) for e in data.values())


def test_a_pickled_past_holds_no_later_action_and_no_id(hands):
    pickled = pickle.dumps(hands["r#left"].until(3))
    assert b"cut" in pickled
    assert not any(word in pickled for word in (b"stir", b"lift", b"r#"))


def test_a_split_by_time_trains_on_no_later_context():
    steps = [("ab"[n % 2], n, n + 1) for n in range(100)]
    context = {"shift": ContextSeries([0, 90], ["early", "late"]), "cook": "A"}
    folds, _ = held_out_folds(Dataset([Episode("e", steps, context=context)]), 2, seed=0)
    assert [fold.train["e"].until(1e6).context for fold in folds] == [
        {"shift": "early", "cook": "A"}
    ] * 2
    assert folds[-1].test["e"].until(95).context["shift"] == "late"


def test_every_field_survives_a_protocol_a_change_and_a_pickle(hands):
    episode = hands["r#left"].replace(context={"cook": "A"}, origin=0.0)
    cut = NextAction().past(episode, Query("q", episode.id, 7.0, None))
    for past in (cut, cut.replace(segments=None), pickle.loads(pickle.dumps(cut))):
        assert (past.context, past.clock) == ({"cook": "A"}, datetime(1970, 1, 1, 0, 0, 7))
        assert past.others["right"].segments[-1] == ("stir", 6, None)


def test_before_the_start_nothing_that_happens_at_zero_is_shown(hands):
    episode = hands["r#left"].replace(context={"team": ContextSeries([0], ["Home"])})
    past = NextAction().past(episode, Query("q", episode.id, -1.0, None))
    assert (list(past.segments), past.context, dict(past.others)) == ([], {}, {})


def test_what_a_mask_hides_reaches_no_model():
    stream = Stream([1, 2], [[5.0, np.nan], [7.0, 8.0]], mask=[[True, False], [False, True]])
    seen = Episode("e", None, streams={"pose": stream}).until(1).streams["pose"]
    assert (seen.values.tolist(), seen.mask.tolist()) == ([[5, 0]], [[True, False]])
    assert seen.replace(times=[0]).mask.tolist() == [[True, False]]


@pytest.mark.parametrize(
    "change",
    [
        {"context": {"team": ContextSeries([0], ["Away"])}},
        {"origin": 5.0},
        {"subject": "B"},
        {"complete": False},
        {"streams": {"s": Stream(range(9), [0, 1, 0, 0, 0, 0, 0, 0, 0])}},
    ],
)
def test_the_full_digest_notices_any_change(change):
    context = {"team": ContextSeries([0], ["Home"])}
    episode = Episode("e", [], streams={"s": Stream(range(9), [0] * 9)}, context=context)
    digests = [episode_digest(e, every_row=True) for e in (episode, episode.replace(**change))]
    assert episode_digest(episode.replace(), every_row=True) == digests[0] != digests[1]
