"""Each protocol's cuts, truths and scores, on cases small enough to work out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import Dataset, Episode, InputError, Stream, metrics
from nextact.datasets import simulate
from nextact.evaluation import Entrant, Fold, run
from nextact.evaluation.rows import score_fold
from nextact.tasks import (
    TASKS,
    Anchored,
    Classes,
    FutureSegments,
    Goal,
    NextAction,
    Occurs,
    PerFrame,
    Planning,
    Sequences,
    Subset,
    protocols_for,
    targets,
)
from nextact.timeline import Segments

TEA = Episode("tea", [("boil", 0, 4), ("pour", 4, 6), ("stir", 8, 10)], goal="tea")
PARTS = {"verb": {"cut bread": "cut", "cut ham": "cut", "eat ham": "eat"}}


def scores_of(protocol, data, answer, train=None, **options):
    """Score `answer(query)`, given as a line of a predictions file."""
    data = Dataset([data]) if isinstance(data, Episode) else data
    classes, queries = Classes(train or data, data, **options), protocol.queries(data)
    predictions = [protocol.read(answer(query), query, classes) for query in queries]
    return score_fold(protocol, Fold(data, data), queries, predictions, classes).scores


def test_next_action_is_asked_at_each_start_that_has_a_successor():
    queries = NextAction().queries(Dataset([TEA]))
    assert [(q.now, *q.truth) for q in queries] == [(0, ("pour",), 4, 2), (4, ("stir",), 4, 2)]


def test_next_action_scores():
    scores = scores_of(
        NextAction(),
        TEA,
        lambda query: {
            "action": {"pour": 0.8, "stir": 0.2},
            "starts_in": [1, 3, 4] if query.now else [1, 2, 3],
        },
    )
    assert scores["accuracy"] == 50
    assert scores["log_loss"] == pytest.approx(-np.log([0.8, 0.2]).mean())
    assert scores["calibration_error"] == pytest.approx(30)
    assert (scores["start_coverage"], scores["start_mae"]) == (50, 1.5)
    assert "duration_coverage" not in scores


def test_leaving_out_an_optional_answer_at_times_is_a_miss():
    said = {"action": {}, "final_action": {"stir": 1}}
    more = {"starts_in": [0, 4, 9], "goal": {"tea": 1}}
    timed, goals = (
        scores_of(protocol, TEA, lambda query: said | (more if query.now > 3 else {}))
        for protocol in (NextAction(), Goal())
    )
    assert (timed["start_coverage"], timed["start_answered"], goals["goal"]) == (50, 50, 50)
    assert scores_of(Goal((0.5,)), TEA, lambda query: said).keys() == {
        "final_action",
        "final_action@50",
    }


def test_any_of_the_actions_that_start_together_is_a_hit():
    episode = Episode("e", [("a", 0, 1), ("b", 2, 3), ("c", 2, 4)])
    scores = scores_of(NextAction(), episode, lambda query: {"action": {"c": 0.6, "b": 0.4}})
    assert scores["accuracy"] == 100
    assert scores["log_loss"] == pytest.approx(0)


def test_a_censored_action_has_no_duration_and_is_not_the_final_one():
    episode = Episode("e", [("a", 0, 1), ("b", 2, None)], duration=5, goal="g")
    said = {"action": {"b": 1}, "duration": [0, 1, 2]}
    assert "duration_mae" not in scores_of(NextAction(), episode, lambda query: said)
    assert {query.truth for query in Goal().queries(Dataset([episode]))} == {(("g",), ())}
    assert targets.under_way(episode, np.array([4.9])) == [("b",)]


def test_goal_is_scored_at_each_share_and_on_average():
    def answer(query):
        return {"goal": {"tea": query.now / 10, "soup": 0.2}, "final_action": {"stir": 1}}

    soup = Dataset([TEA.replace(id="soup", goal="soup")])
    scores = scores_of(Goal(), TEA, answer, train=soup)
    assert [scores[f"goal@{share}"] for share in (10, 25, 50, 75)] == [0, 100, 100, 100]
    assert (scores["goal"], scores["final_action"]) == (75, 100)


def test_a_positive_goal_gives_binary_scores():
    chances = {"a": 0.9, "b": 0.4, "c": 0.6, "d": 0.1}
    data = Dataset(TEA.replace(id=n, goal="go" if n in "ab" else "stay") for n in chances)
    protocol = Goal((0.5,), positive="go")
    scores = scores_of(protocol, data, lambda query: {"goal": {"go": chances[query.episode]}})
    assert (scores["accuracy"], scores["auc"], scores["f1"]) == (50, 75, 50)


def test_per_frame_scores_idle_moments_and_changes_apart():
    # Asked at 1 to 8 s. One second on: boil, boil, pour, pour, idle, idle, stir, stir.
    def hold(query):
        return {"at": [dict.fromkeys(query.truth.now, 1)]}

    scores = scores_of(PerFrame((1.0,), step=1.0), TEA, hold)
    assert (scores["accuracy@1"], scores["changes@1"]) == (62.5, 0)


def test_per_frame_leaves_out_ignored_targets_and_those_past_the_end():
    protocol = PerFrame((1.0, 5.0), step=1.0, ignore=("boil",))
    scores = scores_of(protocol, TEA, lambda query: {"at": [{"stir": 1}] * 2})
    assert scores["accuracy@1"] == pytest.approx(100 * 2 / 6)
    assert scores["accuracy@5"] == pytest.approx(100 * 2 / 4)


def test_a_lag_reads_labels_at_the_centre_of_a_step():
    protocol = PerFrame((1.0,), step=1.0, lag=0.5)
    query = protocol.queries(Dataset([TEA]))[3]
    assert (query.now, query.truth) == (4, (("boil",), (("pour",),)))
    assert protocol.past(TEA, query).segments == [("boil", 0, None)]


def test_an_action_in_the_first_second_is_asked_about_with_nothing_shown():
    episode = TEA.replace(streams={"s": Stream([0.0, 1.0], [1, 2])})
    past = Anchored().past(episode, Anchored().queries(Dataset([episode]))[0])
    assert (past.now, len(past.segments), len(past.streams["s"])) == (0, 0, 0)


def test_anchored_scores_parts_and_subsets():
    rows = [("cut bread", 2, 3), ("cut ham", 4, 5), ("cut ham", 6, 7), ("eat ham", 8, 9)]
    data = Dataset([Episode("e", rows)], parts=PARTS)
    tail = Subset("tail", {"action": {"eat ham"}, "verb": {"cut"}})
    protocol = Anchored(parts=("verb",), subsets=(tail, Subset("unseen", episodes={"other"})))
    said = {"action": {"cut ham": 0.6, "cut bread": 0.4}}
    scores = scores_of(protocol, data, lambda query: said, favour_rare=False)
    assert (scores["action_top1"], scores["verb_top1"]) == (50, 75)
    # Five places are open, but an action that was given no chance takes none.
    assert scores["action_recall5"] == pytest.approx(200 / 3)
    assert (scores["tail_action_recall5"], scores["tail_verb_recall5"]) == (0, 100)
    assert "unseen_action_top1" not in scores


def test_mean_recall_favours_rare_classes_and_accuracy_does_not():
    train = Dataset([Episode("t", [("usual", t, t + 1) for t in range(16)] + [("rare", 20, 21)])])
    test, said = Episode("e", [("rare", 5, 6)]), {"action": {"usual": 0.7, "rare": 0.3}}
    scores = scores_of(Anchored(), test, lambda query: said, train)
    assert (scores["action_recall1"], scores["action_top1"]) == (100, 0)


def test_time_to_action_is_the_largest_offset_with_a_hit():
    def answer(query):
        known = query.asks["offset"] <= {"boil": 0, "pour": 1, "stir": 2}[query.truth]
        return {"action": {query.truth: float(known)}}

    assert scores_of(Anchored((2.0, 1.0)), TEA, answer)["action_time_to_action"] == 1


def test_a_sequence_that_stops_short_is_wrong_where_it_stops():
    scores = scores_of(Sequences(2), TEA, lambda query: {"sequences": [["boil"], ["pour"]]})
    assert (scores["action_ed"], scores["first_list_ed"]) == (50, 100)


def test_a_window_of_actions_hides_the_next_even_if_it_has_begun():
    episode = Episode("e", [("a", 0, 1), ("b", 1, 5), ("c", 3, 6), ("d", 6, 7)])
    protocol = Sequences(2, history=1)
    queries = protocol.queries(Dataset([episode]))
    assert [query.truth for query in queries] == [("b", "c"), ("c", "d")]
    assert protocol.past(episode, queries[1]).segments == [("b", 1, 5)]


def test_occurs_puts_a_straddling_action_on_neither_side():
    protocol = Occurs((0.05, 0.5), at_least=1, finished_only=True)
    (query,) = protocol.queries(Dataset([TEA]))
    assert (query.now, query.truth) == (5, ("stir",))
    assert protocol.past(TEA, query).segments == [("boil", 0, 4)]


def test_the_frame_at_the_cut_is_hidden_but_the_last_feature_row_is_not():
    labels = Segments.from_frames(list("aabbbbbbbb"), 15)
    episode = Episode("e", labels, streams={"s": Stream.at_rate(np.arange(10), 15)})
    protocol = FutureSegments((0.2,), (0.5,), fps=15)
    past = protocol.past(episode, protocol.queries(Dataset([episode]))[0])
    assert (past.segments, len(past.streams["s"])) == ([("a", 0, None)], 2)


@given(st.lists(st.lists(st.integers(0, 3), min_size=10, max_size=97), min_size=1, max_size=4))
def test_moc_of_holding_the_label_equals_the_arithmetic_on_frames(videos):
    data = Dataset(
        Episode(str(number), Segments.from_frames(list(map(str, frames)), 15))
        for number, frames in enumerate(videos)
    )
    scores = run(FutureSegments(fps=15), [Fold(data, data)], [Entrant("persistence")]).scores
    for seen, ahead in ((0.2, 0.5), (0.3, 0.3)):
        truths = [v[int(seen * len(v)) : int((seen + ahead) * len(v))] for v in videos]
        held = [[v[int(seen * len(v)) - 1]] * len(v) for v in videos]
        expected = 100 * metrics.mean_over_classes(truths, held)
        assert scores[f"moc@{seen * 100:g}/{ahead * 100:g}"] == pytest.approx(expected)


def test_a_timeline_that_stops_short_is_wrong_where_it_stops():
    # From 2 s to 7 s: two seconds each of boil and pour, then a gap.
    protocol = FutureSegments((0.2,), (0.5,), samples=2)
    said = {
        "segments": [["boil", 2, 4], ["pour", 4, 5]],
        "samples": [[["boil", 0, 9]], [["boil", 0, 4], ["pour", 4, 6]]],
    }
    scores = scores_of(protocol, TEA, lambda query: said)
    assert [scores[name] for name in ("moc", "mean_moc", "best_moc")] == pytest.approx(
        [75, 75, 100]
    )
    assert scores["f1_50"] == 100


def test_the_length_is_given_only_where_it_is_declared_and_known():
    def told(protocol, episode):
        return protocol.queries(Dataset([episode]))[0].asks.get("ends_at")

    assert told(FutureSegments(), TEA) == 10
    assert told(FutureSegments(length=False), TEA) is None
    assert told(FutureSegments(), TEA.replace(complete=False)) is None


def test_planning_scores():
    protocol = Planning(3, samples=4)
    plans = [["boil", "stir", "stir"]] * 3 + [["boil", "pour", "stir"]]
    scores = scores_of(protocol, TEA, lambda query: {"plans": plans})
    assert (scores["success"], scores["inner_accuracy"]) == (0, 0)
    assert scores["accuracy"] == scores["set_iou"] == pytest.approx(200 / 3)
    assert (scores["mode_precision"], scores["mode_recall"]) == (25, 100)


def test_the_inputs_decide_a_plans_ends():
    episode = TEA.replace(streams={"s": Stream.at_rate(np.arange(10), 1)})
    protocol = Planning(3, predicted={"tea#0": ("pour", "boil")})
    (query,) = protocol.queries(Dataset([episode]))
    assert protocol.ends(episode, query, "labels") == ("boil", "stir")
    assert protocol.ends(episode, query, "inferred") == ("pour", "boil")
    assert protocol.ends(episode, query, "features")[0].rows["s"].ravel().tolist() == [0, 0, 1]
    assert "first" not in protocol.question(query, "features")


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 20), st.integers(0, 6)), max_size=12)
)
def test_under_way_agrees_with_looking_at_each_segment(rows):
    episode = Episode("e", [(action, start, start + length) for action, start, length in rows])
    expected = [
        tuple(sorted({a for a, start, length in rows if start <= t < start + length}))
        for t in range(27)
    ]
    assert targets.under_way(episode, np.arange(27.0)) == expected


@pytest.mark.parametrize(
    "protocol", [NextAction(), NextAction(3.0), Sequences(2), PerFrame((1.0,), 2.0)], ids=repr
)
def test_rewriting_the_future_moves_no_earlier_cut(protocol):
    episode = simulate(1)["unit-001"]
    now = episode.segments.starts[4] + 0.01
    slower = [
        (action, *(t if t <= now else now + 3 * (t - now) for t in (start, end)))
        for action, start, end in episode.segments
    ]
    cuts = [protocol.cuts(each) for each in (episode, Episode("slower", slower))]
    assert cuts[0][cuts[0] <= now].tolist() == cuts[1][cuts[1] <= now].tolist() != []


def test_offsets_follow_the_time_scale():
    def offsets(scale):
        rows = [("ab"[step % 2], 8 * step * scale, 8 * (step + 1) * scale) for step in range(9)]
        return protocols_for("short-term", Dataset([Episode("e", rows)]))[0].offsets

    assert [offsets(scale) for scale in (1, 10, 1000, 0.001)] == [
        (1, 5),
        (1, 5),
        (1000, 5000),
        (0.001, 0.005),
    ]


def test_point_events_have_no_timeline_and_are_asked_about_before_each_start():
    data = Dataset(Episode(n, [("ab"[t % 2], 5 * t, 5 * t) for t in range(9)]) for n in "xyz")
    reasons = {task: protocols_for(task, data)[0].why_unscorable(data) for task in TASKS}
    assert [task for task, reason in reasons.items() if reason] == ["segments"]
    assert isinstance(protocols_for("short-term", data)[0], Anchored)


@pytest.mark.parametrize(
    "make",
    [
        lambda: NextAction(every=0),
        lambda: PerFrame(step=-1),
        lambda: PerFrame(offsets=()),
        lambda: PerFrame(headline="f1"),
        lambda: Anchored(headline="recal5"),
        lambda: Anchored(offsets=(float("nan"),)),
        lambda: FutureSegments(observed=(20,)),
        lambda: Sequences(steps=0),
        lambda: Planning(steps=1),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
