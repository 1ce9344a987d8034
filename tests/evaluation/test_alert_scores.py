import json
import math

import pytest

import nextact
from nextact import Dataset, Episode
from nextact.evaluation.alerts import recommend
from nextact.live import Alert, Session
from nextact.report import write_report

WALKS = Dataset(Episode(n, [("walk", 0, 10.5), ("fall", 10.5, 12)]) for n in "abcdefghijkl")


def test_evaluate_replays_every_tick_whatever_the_sample():
    result = nextact.evaluate(WALKS, "markov", alert="fall", lead=5, folds=2, sample=3)
    assert {row.protocol.form for row in result.rows} == {"alert"}
    assert result.rows[0].queries == 12 * (12 + 2)  # Each second, and as the fall starts and ends.
    assert result.row(model="markov").scores["hits@0.5"] == 100
    held = result.row(model="persistence").scores
    assert (held["hits@0.5"], held["late_hits"], held["delay"]) == (0, 100, 0)


def test_from_labels_a_state_is_told_the_moment_that_it_has_lasted():
    alert = Alert("walk", lasting=7.13)
    scores = nextact.evaluate(WALKS, "markov", alert=alert, folds=2, baselines=()).scores
    assert (scores["caught"], scores["delay"], scores["false_alerts"]) == (100, 0, 0)


def test_several_alerts_fit_one_screen_and_the_json_has_their_thresholds(cli, tmp_path):
    rows = [f"{e.id},{a},{start},{end}" for e in WALKS.values() for a, start, end in e.segments]
    (log := tmp_path / "walks.csv").write_text("\n".join(["episode,action,start,end", *rows]))
    alerts = "fall", "fall, lead=2, threshold=0.9", "walk or fall, for=11s", "walk, for=1min"
    flags = "--model", "markov", "--folds", 2, "--budget", 3, *(f"--alert={a}" for a in alerts)
    out = cli("evaluate", log, *flags, "-o", tmp_path / "scores.json").out
    assert len(out.splitlines()) <= 30
    assert "catches 12 of 12, 12 before the start and 0 after it" in out
    for text in ("given 0.9", "walk or fall, for 11 s", "0 starts", "at most 3 false", "not tuned"):
        assert text in out
    first = json.loads((tmp_path / "scores.json").read_text())["rows"][0]["thresholds"]
    assert (first["folds"][0]["forecast"], 0 < first["recommended"]["forecast"] <= 1) == (0.5, True)
    assert "Give --alert" in cli("evaluate", log, "--budget", 3).err


def test_a_recommended_threshold_is_judged_on_the_other_folds():
    alert = Alert("fall", 5, budget=0)
    parts = nextact.evaluate(WALKS, "markov", alert=alert, folds=2, baselines=()).rows[0].folds
    # Only a threshold from 0.15 to 0.2 suits the first fold, and from 0.75 to 0.8 the second.
    for part, (noise, signal) in zip(parts, [(0.12, 0.2), (0.72, 0.8)], strict=True):
        for stretch in part.stretches.values():
            stretch._outcomes.clear()
            stretch.readings[:, 1] = [
                {1: noise, 8: signal}.get(t, 0) for t in stretch.readings[:, 0]
            ]
    assert recommend(parts, "labels").forecast == 0.75
    assert parts[0].statistics["hits@recommended"].value() == 0
    assert parts[1].statistics["false_alerts@recommended"].value() == pytest.approx(3600 / 12)


@pytest.mark.slow
def test_a_session_fires_from_rows_as_evaluate_says_also_across_a_gap():
    def with_gap(episode):
        rows = episode.streams["sensors"]
        kept = (rows.times < 20) | (rows.times > 30)
        gapped = rows.replace(times=rows.times[kept], values=rows.values[kept])
        return episode.replace(streams={"sensors": gapped})

    data = nextact.datasets.simulate(10, features=True)
    data = data.with_episodes(map(with_gap, data.values()))
    alerts = [Alert("fit motor or fit socket", 3), Alert("test unit", lasting=4)]
    options = {"folds": [1], "baselines": (), "keep": True, "samples": 32}
    rows = nextact.evaluate(data, alert=alerts, **options).rows
    assert [row.inputs for row in rows] == ["features"] * 2
    for row in rows:
        (part,) = row.folds
        assert "held-out" in part.basis
        assert any(map(math.isfinite, part.delays))
        for first, stretch in part.stretches.items():
            stream = data[part.queries[first].episode].streams["sensors"]
            session, live = Session(part.model, alerts=[stretch.alert]), []
            for time, values in zip(stream.times.tolist(), stream.values, strict=True):
                session.see(values, time)
                if reason := session.tick(time)["alerts"][0]["reason"]:
                    live.append((time, reason))
            assert live == list(stretch.firings(part.thresholds))


@pytest.mark.slow
def test_a_report_says_how_each_alert_fared(tmp_path):
    data = Dataset(Episode(n, [("walk", 0, 9), ("<b>", 9, 12)]) for n in "abcd")
    alerts = ["<b>", Alert("walk", lasting=8)]
    report = write_report(data, tmp_path / "r.html", "markov", alert=alerts, folds=2, sample=5)
    assert "Alert for <b>, 5 s ahead: markov catches 4 of 4" in str(report.verdict)
    assert "Alert for walk, for 8 s: markov catches 4 of 4" in str(report.verdict)
    page = (tmp_path / "r.html").read_text()
    assert "<td>&lt;b&gt;, 5 s ahead</td>" in page
    assert "<b>, 5 s" not in page
    assert report.result.plot().data
