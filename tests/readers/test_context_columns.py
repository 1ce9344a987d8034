"""Columns to forecast from: when each value is known, and whether it gives answers away."""

import json

import numpy as np
import pandas as pd
import pytest

import nextact
from nextact import InputError
from nextact.cli.options import ReadOptions
from nextact.readers.hindsight import hindsight_checks

LOG = """episode,start,end,action,Team,Start X,code
a,0,4,pass,,NaN,07
a,5,6,shot,Home,0.5,08
a,9,9,out,,-1,07
b,2,3,pass,2,,08
"""
CASES = "id;Frames;Surgeon;Weight\na;500;ann;71,5\nc;100;bob;80\n"


def test_no_column_is_used_unless_named(saved):
    data = nextact.read(saved(LOG), attributes=saved(CASES, "cases.csv"))
    assert not any(episode.context for episode in data.values())
    assert "'Team', 'Start X', 'code', 'Frames', 'Surgeon', 'Weight'" in "".join(data.notes)


def test_a_value_is_known_from_the_start_of_its_row(saved):
    data = nextact.read(saved(LOG), context=["Team", "Start X", "code"])
    assert data["a"].until(4.9).context == {"code": "07"}
    assert data["a"].until(5).context == {"Team": "Home", "Start X": 0.5, "code": "08"}
    assert data["a"].until(9).context == {"Team": "Home", "Start X": -1, "code": "07"}
    assert data["b"].until(1).context == {}
    assert data["b"].until(2).context == {"Team": "2", "code": "08"}


def test_what_a_stop_says_is_not_known_at_the_start(saved):
    log = saved("time,status,action,cost\n0,start,x,\n5,stop,x,9\n")
    assert nextact.read(log, context="cost")["steps"].until(1).context == {}


def test_a_value_outlasts_the_cut_into_days(saved):
    log = saved("time,action,season\n2024-03-01 12:00,x,spring\n2024-03-02 12:00,x,\n")
    days = nextact.read(log, context="season", day_starts=4).values()
    assert [day.until(day.duration).context for day in days] == [{"season": "spring"}] * 2


def test_attributes_hold_throughout_and_may_fill_roles(saved):
    cases = saved(CASES, "cases.csv")
    log = saved("video,start,action\na,25,x\na,50,y\nb,0,x\n")
    roles = {"episode_duration": "Frames", "group": "Surgeon"}
    data = nextact.read(log, attributes=cases, context="Weight", columns=roles, fps=25)
    assert data["a"].until(0).context == {"Weight": 71.5}
    assert (data["a"].segments[-1], data["a"].group) == (("y", 2, 20), "ann")
    assert (data["b"].context, data["b"].group) == ({}, None)
    assert f"{cases} has no row for 'b'." in data.notes
    assert f"{cases} has rows for no episode: 'c'." in data.notes


def test_attributes_may_be_a_frame_of_subjects(saved):
    log = saved("video,subject,start,end,action\nv,1,0,1,x\nv,2,0,1,x\n")
    people = pd.DataFrame({"who": [1, 2], "age": [30.0, None]})
    data = nextact.read(log, attributes=people, context="age")
    assert [episode.context for episode in data.values()] == [{"age": 30}, {}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": "Teams"}, "Did you mean 'Team'"),
        ({"attributes": "id,n\na,1.5\nb,2\nc,ca. 3", "context": "n"}, "numbers, but also 'ca. 3'"),
        ({"context": "end"}, "'end' is the end, which is not known"),
        ({"attributes": "id,n\nx,1\n"}, "no column with the ids.*'a', 'b'"),
        ({"attributes": "id,n\na,1\na,2\n"}, "row 3 has the id 'a', as row 2"),
        ({"attributes": 'id,n\na,"1,234"\n', "context": "n"}, "two ways.*decimal="),
        (
            {"attributes": "id,n\na,10\n", "context": "n", "columns": {"episode_duration": "n"}},
            "'n' is the episode's length",
        ),
    ],
)
def test_context_that_cannot_be_used(saved, options, message):
    if "attributes" in options:
        options = options | {"attributes": saved(options["attributes"], "cases.csv")}
    with pytest.raises(InputError, match=message):
        nextact.read(saved(LOG + "c,0,1,pass,,,\n"), **options)


def test_the_command_line_takes_several_columns(saved, cli):
    options = ["--context", "Team", "Weight", "--attributes", saved(CASES, "cases.csv"), "--json"]
    notes = json.loads(cli("inspect", saved(LOG), *options).out)["notes"]
    assert "not used: 'Start X', 'code', 'Frames', 'Surgeon'." in "".join(notes)


def test_a_models_columns_are_read_where_present(saved):
    data = ReadOptions().read(saved(LOG), ["Team", "Weather"])
    assert data["a"].until(5).context == {"Team": "Home"}
    assert any("'Weather'" in note for note in data.notes)


def cases(seed):
    """Forty cases, the last five still open, with columns that are fair and columns that leak."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(40):
        skill, outcome = rng.integers(3), rng.choice(["accept", "reject"])
        actions = ["open", *rng.choice(["ask", "check", "call"], rng.integers(2, 7)), outcome]
        ends = np.cumsum(rng.exponential(10 + 5 * skill, len(actions)))
        fixed = {"skill": skill, "age": rng.uniform(20, 80), "name": f"n{case}", "case": case}
        fixed |= {"total": ends[-1], "result": outcome.upper(), "rating": rng.integers(5)}
        fixed |= {"episode_complete": case < 35} | ({"rating": None} if case >= 35 else {})
        for step, (action, start, end) in enumerate(zip(actions, [0, *ends], ends, strict=False)):
            row = {"action": action, "start": start, "end": end, "place": step, "x": rng.random()}
            row |= {"cost": 3 * (end - start), "sent": [*actions, "-"][step + 1]}
            rows.append(fixed | row | {"begun": start * 25, "logged": end * 25})
    return pd.DataFrame(rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_was_filled_in_afterwards_is_found(seed):
    signs = {
        "total": "the episode's length",
        "result": "last action",
        "rating": "still open",
        "cost": "how long its own row lasts",
        "sent": "the next action",
        "logged": "when its own row ends",
    }
    fair = ["skill", "age", "name", "place", "x", "begun"]
    inspection = nextact.readers.inspect(cases(seed), context=[*fair, *signs])
    complete = np.array([episode.complete for episode in inspection.data.values()])
    found = [message for _, message, _ in hindsight_checks(inspection.episodes, complete)]
    assert len(found) == len(signs)
    for message, (name, sign) in zip(found, signs.items(), strict=True):
        assert message.startswith(repr(name))
        assert sign in message
