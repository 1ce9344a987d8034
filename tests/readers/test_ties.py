"""Rows with one time keep the order of their file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact.models.leak_guard import LeakGuard
from nextact.readers import write_segments
from nextact.timeline import Episode, Segments
from nextact.timeline.digest import episode_digest

STEPS = [("receive", 1), ("review", 3), ("decide", 3), ("archive", 3), ("notify", 6)]
CASES = "case,date,activity\n" + "".join(
    f"{case},2024-03-{case + day:02},{step}\n" for case in range(20) for step, day in STEPS
)
TIED = [("tea", 0, 9), ("boil", 0, 2), ("pour", 3, 3), ("add", 3, 3)]


def test_the_forecast_follows_the_file(saved):
    data = nextact.read(saved(CASES))
    assert data["7"].segments.actions.tolist() == [step for step, _ in STEPS]
    forecast = nextact.fit(data).forecast(data["7"].until(0))
    assert forecast.next_action().action.top(1)[0][0] == "review"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3), st.integers(3, 6))))
def test_every_view_keeps_the_order(rows):
    right = [action for action, _, _ in sorted(rows, key=lambda row: row[1])]
    episode = Episode("e", rows)
    copied = LeakGuard().copy(episode.until(3)).segments
    for view in (episode.segments[:], episode.segments.shifted(1), copied):
        assert view.actions.tolist() == right


def test_files_count_in_their_order(saved):
    files = [saved(f"case,time,action\n1,2024-03-01,{step}\n", f"{step}.csv") for step in "zam"]
    assert nextact.read(files)["1"].segments.actions.tolist() == ["z", "a", "m"]


def test_of_tied_starts_only_the_last_lasts(segments):
    table = "start,action\n0,wake\n0,rise\n5,wash\n9,sit\n9,eat\n"
    right = [("wake", 0, 0), ("rise", 0, 5), ("wash", 5, 9), ("sit", 9, 9), ("eat", 9, None)]
    assert segments(table) == {"steps": right}


@pytest.mark.parametrize("suffix", [".csv", ".vtt", ".eaf"])
def test_written_ties_read_back(tmp_path, suffix):
    write_segments(path := tmp_path / f"e{suffix}", {"e": TIED})
    assert nextact.read(path)["e"].segments == TIED


def test_finishing_an_action_does_not_move_it_in_a_tracker():
    tracker = nextact.fit(nextact.Dataset([Episode("e", TIED)])).track()
    tracker.observe("tea", 0)
    tracker.observe("boil", 0)
    tracker.observe("tea", 0, 1)
    assert tracker.past().segments == [("tea", 0, 1), ("boil", 0, None)]


def test_the_digest_in_query_files_does_not_depend_on_the_order():
    by_name = Segments(TIED).ties_by_name()
    assert by_name.actions.tolist() == ["boil", "tea", "add", "pour"]
    assert episode_digest(Episode("e", TIED)) == episode_digest(Episode("e", by_name))
