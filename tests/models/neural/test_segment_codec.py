import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact.models.neural.losses import UNKNOWN
from nextact.models.neural.segments.codec import Cuts, PieceTable, flatten
from nextact.models.neural.segments.forecaster import CutTime
from nextact.models.neural.segments.rollout import to_futures
from nextact.timeline import Dataset, Episode, Segments

SCHEMA = Dataset([Episode("e", [("a", 0, 1), ("b", 1, 2), ("c", 2, 3)])]).schema
A, B, C, IDLE, OVER = range(5)


def cuts_of(table, *now):
    return Cuts(table, np.zeros(len(now), int), np.array(now, float), np.ones(len(now)), 1.0)


@pytest.mark.parametrize(
    ("segments", "labels", "starts"),
    [
        ([], [IDLE], [0]),
        ([("a", 1, 2), ("a", 2, 3)], [IDLE, A, A, IDLE], [0, 1, 2, 3]),
        ([("a", 0, 9), ("b", 2, 3)], [A, B, A, IDLE], [0, 2, 3, 9]),
        ([("a", 0, 0), ("b", 4, 4)], [A, B], [0, 4]),
        ([("a", 1e-12, 0.3), ("b", 0.1 + 0.2, 1)], [A, B, IDLE], [0, 0.1 + 0.2, 1]),
        ([("a", 0, None)], [A], [0]),
    ],
)
def test_flatten(segments, labels, starts):
    assert [part.tolist() for part in flatten(Segments(segments), SCHEMA)] == [labels, starts]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9), st.integers(0, 5)), max_size=6),
    st.integers(0, 14),
)
def test_a_past_reads_as_its_episode_did_in_training(drawn, whole):
    # Segments of one label that start together are ordered by their ends, which a past hides.
    segments = {(action, start): (action, start, start + n) for action, start, n in drawn}
    episode, now = Episode("e", segments.values(), duration=20), whole + 0.5
    trained = cuts_of(PieceTable.of_episodes([episode], SCHEMA), now)
    asked = cuts_of(PieceTable.of_pasts([episode.until(now)], SCHEMA, memory=10), now)
    np.testing.assert_equal(asked.finished(4), trained.finished(4))
    np.testing.assert_equal(asked.running(), trained.running())


@pytest.mark.parametrize(("complete", "closing"), [(True, OVER), (False, UNKNOWN)])
def test_pieces_ahead_share_the_horizon(complete, closing):
    episode = Episode("e", [("a", 0, 4), ("b", 5, 8)], complete=complete)
    labels, shares = cuts_of(PieceTable.of_episodes([episode], SCHEMA), 2).pieces_ahead(5, 10.0)
    assert labels[0, :4].tolist() == [A, IDLE, B, closing]
    assert shares[0] == pytest.approx([0.2, 0.1, 0.3, 0.4, 0])


def test_labels_that_stop_exactly_now_are_not_followed_by_idling():
    past = Episode("e", [("a", 0, 4)]).until(4)
    assert cuts_of(PieceTable.of_pasts([past], SCHEMA, 10), 4).running()["label"] == A


@pytest.mark.parametrize(
    ("ends_at", "actions", "ends", "over"),
    [(None, [A, B], [2, 8], 8), (30.0, [A, B], [2, 20], 20), (11.0, [A], [1], 1)],
)
def test_futures_drop_idling_and_fit_a_known_end(ends_at, actions, ends, over):
    labels, lengths = np.array([[A, IDLE, B, OVER, C]]), np.array([[1.0, 1, 2, 1, 1]])
    futures = to_futures(SCHEMA, CutTime(10.0, 2.0, ends_at), labels, lengths, elapsed=0.5)
    unused = 5 - len(actions)
    assert futures.actions[0].tolist() == actions + [-1] * unused
    assert futures.ends[0].tolist() == ends + [math.inf] * unused
    assert (futures.starts[0, 0], futures.over[0]) == (-1, over)
