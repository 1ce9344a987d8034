import json
from datetime import datetime

import pytest

import nextact
from nextact.cli.times import parse_duration, parse_moment

DAY = (("work", "09:00", "17:00"), ("cook", "18:00", "19:00"), ("read", "20:00", "22:00"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    log = tmp_path_factory.mktemp("home") / "days.csv"
    rows = [
        f"day-{day},{action},2024-03-{day} {start},2024-03-{day} {end}\n"
        for day in range(10, 20)
        for action, start, end in DAY
    ]
    log.write_text("episode,action,start,end\n" + "".join(rows))
    nextact.fit(nextact.read(log), "markov").save(model := log.with_suffix(".nextact"))
    return model, log


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("42", 42), ("1e3", 1000), ("90min", 5400), ("1.5 h", 5400), ("1h30m", 5400), ("250ms", 0.25)],
)
def test_a_duration_may_have_units(text, seconds):
    assert parse_duration(text, "--horizon") == parse_moment(text, "--at") == seconds


@pytest.mark.parametrize("text", ["", "h", "1h30", "18:30", "3 months", "1M", "-4h", "1,5h"])
def test_what_is_unclear_is_refused(text):
    with pytest.raises(nextact.InputError, match=r"--at is .* such as 90min"):
        parse_moment(text, "--at")


def test_a_date_forecasts_the_episode_that_is_under_way(cli, files):
    assert parse_moment("2024-03-12 18:30", "--at") == datetime(2024, 3, 12, 18, 30)
    dates = "--at", "2024-03-12 18:30", "--ends-at", "2024-03-12 22:00"
    dated = cli("predict", *files, *dates, "--horizon", "2h", "--json")
    record = json.loads(dated.out)
    assert (record["episode"], record["clock"]) == ("day-12", "2024-03-12T18:30:00.000")
    assert (record["time"], record["horizon"]) == (34_200, 7200)
    assert record["end_date"]["median"] == "2024-03-12T22:00:00.000"
    spans = "--episode", "day-12", "--at", "9.5h", "--ends-at", "13h", "--horizon", "7200"
    assert cli("predict", *files, *spans, "--json").out == dated.out
    assert "day-12 at Tue 2024-03-12 18:30:00" in cli("predict", *files, *dates).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--at", "2023-03-12 18:30"], "No episode is under way at 2023-03-12 18:30"),
        (["--at", "2024-03-12 18:30", "--episode", "day-10"], "runs from Sun 2024-03-10 09:00"),
        (["--horizon", "soon"], "--horizon is 'soon'. Give seconds"),
    ],
)
def test_a_time_that_cannot_be_used_is_a_mistake(cli, files, flags, message):
    ran = cli("predict", *files, *flags)
    assert ran.status == 2
    assert message in ran.err


def test_a_history_in_seconds_cannot_be_cut_at_a_date(cli, files):
    ran = cli("predict", files[0], "--history", "work 0-", "--at", "2024-03-12 18:30")
    assert (ran.status, "must be a time of day" in ran.err) == (2, True)


def test_other_commands_take_units(cli, files, tmp_path):
    flags = "--task", "short-term", "--offset", "1h", "--offset", "90", "--model", "prior"
    assert cli("fit", files[1], "-o", tmp_path / "m.nextact", *flags).status == 0
    assert nextact.load(tmp_path / "m.nextact").task.offsets == (3600, 90)
    flags = "--model", "prior", "--task", "next-action", "--alert", "cook", "--folds", "2"
    spelt, plain = (cli("evaluate", files[1], *flags, "--lead", lead) for lead in ("1h", "3600"))
    assert (spelt.status, spelt.out) == (0, plain.out)
