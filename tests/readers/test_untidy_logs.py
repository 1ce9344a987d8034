import json

import pytest

import nextact
from nextact import InputError, Segment
from nextact.readers import parse_history


def test_events_without_ends_are_instants(saved, segments):
    table = "case,time,activity\na,0,open\na,5,check\na,5,sign\na,9,close\n"
    assert all(s.start == s.end for s in segments(table)["a"])
    assert nextact.read(saved(table))["a"].complete
    lasting = [("open", 0, 5), ("check", 5, 5), ("sign", 5, 9), ("close", 9, None)]
    assert segments(table, until_next=True) == {"a": lasting}


def test_steps_with_only_starts_last_until_the_next(saved, segments):
    table = "video,start,step\na,0,wash\na,5,cut\na,9,done\nb,0,cut\nb,3,done\nc,0,wash\n"
    right = {
        "a": [("wash", 0, 5), ("cut", 5, 9), ("done", 9, 9)],
        "b": [("cut", 0, 3), ("done", 3, 3)],
        "c": [("wash", 0, None)],
    }
    assert segments(table) == right
    assert [e.complete for e in nextact.read(saved(table)).values()] == [True, True, False]
    assert segments(table, until_next=False)["c"] == [("wash", 0, 0)]
    files = [
        saved("start,step\n" + "".join(f"{start},{step}\n" for step, start, _ in rows), f"{k}.csv")
        for k, rows in right.items()
    ]
    assert {key: list(e.segments) for key, e in nextact.read(files).items()} == right
    assert segments("start,step,video_length\n2,wash,7\n") == {"steps": [("wash", 2, 7)]}


def test_an_action_lasts_until_the_next_of_its_own_tier(segments):
    table = "tier,start,action\nleft,0,hold\nright,1,cut\nleft,5,drop\n"
    assert segments(table)["steps"][0] == ("hold", 0, 5)


def test_a_forgotten_end_is_no_instant(segments):
    table = "start,end,action\n0,,wash\n5,9,cut\n9,12,wash\n"
    assert segments(table)["steps"][0] == ("wash", 0, 5)


def test_the_command_line_chooses_instants(cli, saved):
    path = saved("start,action\n0,wash\n5,cut\n")
    for options, longest in (((), 5), (("--instants",), 0)):
        printed = cli("inspect", path, "--json", *options).out
        assert json.loads(printed)["segments"]["most"] == longest


def test_a_last_action_without_an_end_is_censored(saved):
    data = nextact.read(saved("episode,start,end,action\na,0,4,wash\na,4,,cut\nb,0,3,cut\n"))
    assert list(data["a"].segments) == [("wash", 0, 4), ("cut", 4, None)]
    assert (data["a"].complete, data["b"].complete) == (False, True)


def test_events_among_segments(segments):
    table = "start,end,action\n0,running,cook\n1,,beep\n2,3,stir\n4,,beep\n"
    right = [("cook", 0, None), ("beep", 1, 1), ("stir", 2, 3), ("beep", 4, 4)]
    assert segments(table) == {"steps": right}


def test_ties_and_nesting_survive(segments):
    table = "start,end,action\n0,9,tea\n0,2,boil\n3,4,pour\n3,4,pour\n"
    assert segments(table)["steps"] == [("tea", 0, 9), ("boil", 0, 2), *[("pour", 3, 4)] * 2]


def test_starts_and_stops_in_separate_rows(segments):
    table = (
        "case:concept:name,concept:name,lifecycle:transition,time:timestamp\n"
        "a,cut,start,0\na,cut,start,2\na,cut,complete,2\na,cut,complete,5\n"
        "a,sign,complete,6\na,pack,start,7\n"
    )
    assert segments(table) == {
        "a": [("cut", 0, 2), ("cut", 2, 5), ("sign", 6, 6), ("pack", 7, None)]
    }


def test_verbs_and_nouns_become_parts(saved):
    data = nextact.read(saved("start,end,narration,verb,noun\n0,1,so,cut,onion\n1,2,hm,wait,\n"))
    assert data.vocabulary.names == ("cut onion", "wait")
    assert data.parts == {
        "verb": {"cut onion": "cut", "wait": "wait"},
        "noun": {"cut onion": "onion"},
    }
    varying = nextact.read(saved("start,end,action,object\n0,1,take,cup\n1,2,take,pan\n"))
    assert not varying.parts
    assert "noun varies" in varying.notes[0]


def test_each_person_is_an_episode_on_the_recordings_clock(saved, segments):
    table = (
        "video,subject,time,action\nv,ann,2024-03-01T09:00:00,wave\n"
        "v,bob,2024-03-01T09:00:20,nod\nw,ann,2024-03-02T09:00:00,nod\n"
    )
    everyone = {"v#ann": [("wave", 0, 0)], "v#bob": [("nod", 20, 20)], "w": [("nod", 0, 0)]}
    assert segments(table) == everyone
    assert [e.group for e in nextact.read(saved(table)).values()] == ["ann", "bob", "ann"]
    assert segments(table, subject="bob") == {"v": [("nod", 20, 20)]}
    with pytest.raises(InputError, match=r"Unknown subject 'anne'. Did you mean 'ann'"):
        segments(table, subject="anne")


def test_a_goal_may_stand_in_one_row(saved):
    data = nextact.read(saved("episode,start,end,action,goal,group\na,0,1,x,,p1\na,1,2,y,tea,\n"))
    assert (data["a"].goal, data["a"].group) == ("tea", "p1")


def test_several_files_and_folders(saved, tmp_path):
    files = [saved(f"start,end,action\n0,{n},wash\n", f"logs/take{n}.csv") for n in (1, 2)]
    saved("0\t3\tcut\n", "logs/take3.txt")
    for ignored in ("README.txt", "._take1.csv", "~$take1.xlsx", "take1.mp4"):
        saved("not labels", f"logs/{ignored}")
    assert list(nextact.read(files)) == ["take1", "take2"]
    assert [e.duration for e in nextact.read(tmp_path / "logs").values()] == [1, 2, 3]
    with pytest.raises(InputError, match="no file or folder"):
        nextact.read(tmp_path / "nowhere")


def test_one_id_in_two_files(saved):
    counted = [saved("episode,start,end,action\n1,0,5,wash\n", f"{day}.csv") for day in "ab"]
    assert list(nextact.read(counted)) == ["a.csv/1", "b.csv/1"]
    dated = [saved(f"case,time,action\n1,2024-03-0{day},wash\n", f"{day}.csv") for day in "12"]
    assert nextact.read(dated)["1"].segments.starts.tolist() == [0, 86_400]


@pytest.mark.parametrize(
    "text",
    [
        "SIL\nSIL\ncut\nSIL\n",
        "\ufeffSIL\r\nSIL \r\ncut\r\nSIL\r\n\r\n",
        "### Frame level recognition: ###\nSIL SIL cut SIL",
        "1-2 SIL \n3-3 cut\n4-4 SIL\n",
    ],
)
def test_a_label_for_each_frame(segments, text):
    right = [("SIL", 0, 1), ("cut", 1, 1.5), ("SIL", 1.5, 2)]
    assert segments(text, "p1.txt", fps=2) == {"p1": right}
    with pytest.raises(InputError, match="fps=30"):
        segments(text, "p1.txt")


def test_a_folder_in_the_ground_truth_layout(saved, tmp_path):
    saved("cut\ncut\ncut_bread\n", "groundTruth/p1.txt")
    saved("1 cut_bread\n0 cut\n", "mapping.txt")
    assert nextact.read(tmp_path, fps=2)["p1"].segments == [("cut", 0, 1), ("cut_bread", 1, 1.5)]


def test_a_typed_history():
    assert parse_history(" ") == []
    assert parse_history("wash 0-40, step 2 0:41; 'cut, dice' 42s - 43.5s, pick-up 44-") == [
        Segment("wash", 0, 40),
        Segment("step 2", 41, 41),
        Segment("cut, dice", 42, 43.5),
        Segment("pick-up", 44, None),
    ]


@pytest.mark.parametrize("text", ["wash", "wash, cut 4-5", "wash 5-4", "wash 1.2.3-4", "0-40"])
def test_a_mistyped_history(text):
    with pytest.raises(InputError, match="wash"):
        parse_history(text)
