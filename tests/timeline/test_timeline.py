import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import Dataset, Episode, InputError, Past, Segment, Stream
from nextact.timeline import Segments

times = st.integers(0, 40).map(lambda quarter: quarter / 4)
segment = st.builds(
    lambda action, start, length: Segment(
        action, start, None if length is None else start + length
    ),
    st.sampled_from("abc"),
    times,
    st.none() | times,
)
logs = st.lists(segment, max_size=12)


def seen_at(segments, now):
    begun = [s for s in segments if s.start <= now]
    return [s if s.end is not None and s.end <= now else s._replace(end=None) for s in begun]


def unordered(segments):
    return sorted(segments, key=repr)


@given(logs, times)
def test_until_shows_what_has_begun_and_hides_later_ends(segments, now):
    past = Episode("e", segments).until(now)
    assert unordered(past.segments) == unordered(seen_at(segments, now))
    assert list(past.segments.starts) == sorted(past.segments.starts)


@given(logs, times, times)
def test_the_future_leaves_no_mark_on_the_past(segments, now, delay):
    rewritten = [
        s if s.end is not None and s.end <= now else s._replace(end=now + delay + 1 + len(s.action))
        for s in sorted(segments, key=lambda s: -s.start)
        if s.start <= now
    ] + [Segment("later", now + 0.1, now + 5)]
    assert Episode("e", rewritten).until(now).segments == Episode("e", segments).until(now).segments


@given(logs, times, times)
def test_a_later_cut_of_a_past_reveals_nothing(segments, now, later):
    past = Episode("e", segments).until(now)
    assert Past(now + later, past.segments).segments == past.segments


@given(logs, times, st.integers(0, 5))
def test_recent_keeps_the_last_few_and_all_that_run(segments, now, count):
    past = Episode("e", segments).until(now).segments
    expected = [s for i, s in enumerate(past) if s.end is None or i >= len(past) - count]
    assert past.recent(count) == expected
    assert past.any_running == any(s.end is None for s in past)


def test_a_past_has_no_goal_length_or_id():
    past = Episode("tea-01", [Segment("pour", 0, 9)], duration=20, goal="tea").until(3)
    assert set(vars(past)) == {"now", "segments", "streams", "label_accuracy"} | {
        "context",
        "clock",
        "others",
        "subject",
        "context_history",
    }
    assert not past.recognised


def test_unlabelled_differs_from_empty():
    assert Episode("e", None).until(1).segments is None
    assert Episode("e", []).until(1).segments == []


def test_a_running_action_means_that_the_recording_stopped_early():
    assert not Episode("e", [Segment("a", 0, None)], duration=5).complete


def test_frames_merge_into_segments():
    assert Segments.from_frames(list("aabba"), fps=2) == [("a", 0, 1), ("b", 1, 2), ("a", 2, 2.5)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Segment("a", 2, 1), "ends before it starts"),
        (Segment("a", math.nan, 1), "not a finite number"),
        (Segment("a", 0, math.inf), "not a finite number"),
        (Segment("a", -1, 1), "before zero"),
        (Segment(7, 0, 1), "not text"),
        (Segment("a", "soon", 1), "are seconds"),
    ],
)
def test_impossible_segments_name_the_episode(bad, message):
    with pytest.raises(InputError, match=f"take-7.*{message}"):
        Episode("take-7", [bad])


def test_rows_are_available_from_the_end_of_their_window():
    stream = Stream.at_rate(np.arange(8), rate=2)
    assert stream.until(1.49).values[:, 0].tolist() == [0, 1]
    assert stream.until(1.5).values[:, 0].tolist() == [0, 1, 2]
    assert np.shares_memory(stream.until(2).values, stream.values)


def test_a_stream_extends_only_its_own_earlier_cuts():
    stream = Stream.at_rate(np.arange(16.0).reshape(8, 2), rate=2)
    twin = Stream(stream.times, stream.values)  # The same buffer, which may have been refilled.
    assert stream.until(3).extends(stream.until(1))
    assert not stream.until(1).extends(stream.until(3))
    assert not twin.until(3).extends(stream.until(1))


def test_folds_keep_groups_together_and_cover_everything():
    data = Dataset(Episode(f"e{n}", [Segment("a", 0, 1)], group=f"g{n % 7}") for n in range(30))
    folds = data.folds(5)
    assert sorted(name for fold in folds for name in fold) == sorted(data)
    assert sum(len({data[name].group for name in fold}) for fold in folds) == 7


def test_a_subset_knows_only_its_own_actions():
    data = Dataset([Episode("x", [Segment("a", 0, 1)]), Episode("y", [Segment("b", 0, 1)])])
    assert data.subset(["x"]).vocabulary.names == ("a",)
    with pytest.raises(InputError, match="Unknown episode 'z'"):
        data["z"]
    assert data.get("z") is None


def test_the_schema_counts_time_once():
    segments = [Segment("a", 1, 5), Segment("b", 3, 6), Segment("a", 8, 9)]
    schema = Dataset([Episode("e", segments, duration=10)]).schema
    assert schema.counts.tolist() == [2, 1]
    assert schema.seconds.sum(axis=0) == pytest.approx([5, 3])
    assert schema.idle_seconds == pytest.approx(4)


@given(st.lists(logs, min_size=1, max_size=4), times)
def test_splitting_columns_equals_building_each_part(parts, now):
    rows = [segment for part in parts for segment in part]
    actions = np.array([row.action for row in rows], dtype=object)
    starts, ends = (np.array([row[place] for row in rows], dtype=float) for place in (1, 2))
    split = Segments.split(actions, starts, ends, np.cumsum([0, *map(len, parts)]))
    for found, part in zip(split, parts, strict=True):
        assert found == Segments(part)
        assert found.until(now).running() == Segments(part).until(now).running()
