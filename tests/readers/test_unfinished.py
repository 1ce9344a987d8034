"""Episodes that stop only because their log does, and exports that overlap."""

import random
from datetime import datetime, timedelta

import pytest

import nextact
from nextact import InputError
from nextact.readers import inspect

STEPS = ("open", "check", "fix", "test", "close")
ROUTINE = (("eat", 7, 8), ("work", 9, 17), ("tv", 20, 21))


def at(days=0, **more):
    return datetime(2024, 3, 1) + timedelta(days, **more)


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def cases(first=0, last=1000):
    rows = [(c, c + 5 * i, step) for c in range(40) for i, step in enumerate(STEPS)]
    return table("case,time,activity", [(c, at(d), s) for c, d, s in rows if first <= d <= last])


def routine(days, *who):
    return [(*who, at(d, hours=a), at(d, hours=b), name) for d in days for name, a, b in ROUTINE]


def unfinished(data):
    return [name for name, episode in data.items() if not episode.complete]


def test_cases_that_the_export_cut_off(saved):
    data = nextact.read(saved(cases(last=40)))
    assert unfinished(data) == [str(case) for case in range(21, 40)]
    assert "19 of 40 episodes ('21', '22', '23', ...): still under way" in data.notes[-1]
    final = nextact.fit(data).forecast(data["0"].until(0)).final_action().top(1)[0]
    assert final[0] == "close"
    assert final[1] > 0.9
    assert not unfinished(nextact.read(saved(cases())))


def test_a_case_that_was_dropped_long_ago_is_over(saved):
    data = nextact.read(saved(cases(last=40) + f"old,{at(0)},open\nold,{at(5)},check\n"))
    assert data["old"].complete


def test_a_cut_beginning_is_found_and_is_no_open_end(saved):
    inspection = inspect(saved(cases(first=12)))
    assert not unfinished(inspection.data)
    (found,) = [finding for finding in inspection.findings if finding.kind == "cut off"]
    assert len(found.rows) == 12


def test_the_last_of_cases_in_a_row(saved):
    rows = [(c, at(hours=c, minutes=i), step) for c in range(6) for i, step in enumerate(STEPS)]
    assert unfinished(nextact.read(saved(table("case,time,activity", rows[:-2])))) == ["5"]


@pytest.mark.parametrize("apart", [0, 3, 1440])
@pytest.mark.parametrize("seed", range(5))
def test_ordinary_dated_recordings_are_complete(saved, apart, seed):
    rng = random.Random(seed)
    rows = [
        (take, at(minutes=apart * take + i), rng.choice(STEPS))
        for take in range(15)
        for i in range(rng.randint(8, 12))
    ]
    assert not unfinished(nextact.read(saved(table("video,time,action", rows))))


def test_a_continuous_log_has_no_end(saved):
    data = nextact.read(saved(table("start,end,action", routine(range(30)))))
    assert unfinished(data) == ["steps"]
    assert "day_starts=4" in data.notes[-1]
    cycles = [(i, i + 1, STEPS[i % 5]) for i in range(50)]
    assert unfinished(nextact.read(saved(table("start,end,action", cycles))))
    assert not unfinished(nextact.read(saved(table("start,end,action", [*cycles, (50, 51, "x")]))))


@pytest.mark.parametrize("column", ["person", "episode"])
def test_people_who_never_meet(saved, column):
    rows = [row for n, who in enumerate("abc") for row in routine(range(n * 9, n * 9 + 3), who)]
    data = nextact.read(saved(table(f"{column},start,end,action", rows)))
    assert [(e.duration, e.complete) for e in data.values()] == [(62 * 3600, False)] * 3
    assert not any(episode.until(0).others for episode in data.values())


def test_people_who_meet_share_a_clock(saved):
    rows = routine([0, 1], "a") + routine([1, 2], "b") + routine([50], "c")
    data = nextact.read(saved(table("video,subject,start,end,action", [("v", *r) for r in rows])))
    assert [e.segments.starts[0] for e in data.values()] == [0, 86_400, 0]
    assert [list(e.until(0).others) for e in data.values()] == [["b"], ["a"], []]


def test_a_case_that_is_handed_on_keeps_its_clock(saved):
    rows = [(1, "clerk", at(0), "open"), (1, "manager", at(3), "approve")]
    data = nextact.read(saved(table("case,subject,time,action", rows)))
    assert data["1#manager"].until(3 * 86_400).others["clerk"].segments == [("open", 0, 0)]


@pytest.mark.parametrize(("name", "others"), [("1", []), ("v.mp4", ["bob"])])
def test_an_id_in_each_persons_undated_file(saved, name, others):
    files = [
        saved(f"episode,subject,start,end,action\n{name},{who},0,1,x\n", f"{who}.csv")
        for who in ("ann", "bob")
    ]
    assert list(nextact.read(files)[f"{name}#ann"].until(1).others) == others


@pytest.mark.parametrize("end", ["", "running", at(hours=1.5)])
@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_exports_count_once(saved, end, step):
    header, rows = (
        "case,start,end,action",
        [(1, at(hours=i), at(hours=i + 1), STEPS[i]) for i in range(4)],
    )
    early = saved(table(header, [rows[0], (1, at(hours=1), end, "check")]), "early.csv")
    late = saved(table(header, rows[1:]), "late.csv")
    data = nextact.read([early, late][::step])
    assert data["1"].segments == [(STEPS[i], i * 3600, i * 3600 + 3600) for i in range(4)]
    assert data["1"].complete
    assert "early.csv, row 3: also in another file" in data.notes[0]


def test_repeats_within_a_file_are_kept_and_noted(saved):
    twice = table("case,time,action", [(1, at(0), "scan")] * 2)
    data = nextact.read([saved(twice, "a.csv"), saved(twice, "b.csv")])
    assert len(data["1"].segments) == 2
    assert "rows 2, 3: alike" in data.notes[-1]


def test_exports_without_ids(saved):
    def files(*weeks):
        return [saved(table("start,end,action", rows), f"{n}.csv") for n, rows in enumerate(weeks)]

    data = nextact.read(files(routine(range(7)), routine(range(4, 12))))
    assert [len(episode.segments) for episode in data.values()] == [36]
    another = [*routine(range(7)), (at(3), at(3, hours=1), "snack")]
    assert len(nextact.read(files(routine(range(7)), another))) == 2


def test_a_time_without_a_zone_in_another_file(saved):
    files = [saved(f"case,time,action\n1,{at()}{z},x\n", f"{len(z)}.csv") for z in ("+01:00", "")]
    with pytest.raises(InputError, match=r"0.csv, row 2: the time has no zone"):
        nextact.read(files)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 10, "a"), (10, 250_000_000_000, "b")], "row 3: 'b' lasts 7,922 years"),
        ([(at(0), at(1), "a"), (at(1), "9999-12-31 00:00:00", "b")], "row 3: 'b' lasts"),
        ([("1924-03-01", "1924-03-02", "a"), (at(1), at(2), "b")], "rows 2, 3: 'b' starts after"),
    ],
)
def test_a_far_time_is_refused_by_its_row(saved, rows, message):
    with pytest.raises(InputError, match=message):
        nextact.read(saved(table("start,end,action", rows)))


def test_a_long_life_is_no_far_time(saved):
    rows = [("1980-01-01", "1986-01-01", "school"), ("1986-01-01", "2020-01-01", "work")]
    assert len(nextact.read(saved(table("start,end,action", rows)))["steps"].segments) == 2


@pytest.mark.parametrize(
    ("usual", "rare"),
    [("Release A", "Release B"), ("taskA", "taskB"), ("Phase II", "Phase III"), ("1-12", "11-2")],
)
def test_a_code_is_no_typo(saved, usual, rare):
    rows = [(i, i + 1, usual if i else rare) for i in range(9)]
    assert [f.kind for f in inspect(saved(table("start,end,action", rows))).findings] == ["rare"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("episode,start,end,action\n" + "".join(f"{i},0,1,x\n" for i in range(3)), "one action"),
        ("episode,start,end,action,episode_duration\na,,,,9\n", "no labels"),
        ("time,action\n5,x\n3,y\n3,x\n", "order"),
    ],
)
def test_labels_that_would_mislead_are_found(saved, content, kind):
    assert inspect(saved(content)).findings[0].kind == kind


@pytest.mark.parametrize("exported", [60, 1000])
def test_cases_of_any_length_that_end_anyhow(saved, exported):
    rng, rows, last = random.Random(0), [], {}
    for case in range(200):
        day = rng.uniform(0, 60)
        for _ in range(1 + int(rng.expovariate(1 / 15))):
            last[str(case)] = day = day + rng.expovariate(1)
            rows += [(case, at(day), rng.choice(STEPS))] * (day <= exported)
    data = nextact.read(saved(table("case,time,action", rows)))
    cut, found = {case for case in data if last[case] > exported}, set(unfinished(data))
    assert len(cut & found) >= 0.9 * len(cut)
    # Nothing tells a case that has just ended from one that is waiting.
    assert all(last[case] > exported - 4 for case in found)


def test_a_stated_completeness_holds(saved):
    rows = [(*row, "yes") for row in routine(range(30))]
    assert not unfinished(nextact.read(saved(table("start,end,action,episode_complete", rows))))
