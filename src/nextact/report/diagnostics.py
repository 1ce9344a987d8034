"""The numbers behind the page's charts, from held-out predictions. Shares are in percent."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nextact import metrics
from nextact.evaluation.rows import Row
from nextact.metrics.statistics import Pooled, Ratios
from nextact.report.procedure import procedures
from nextact.report.scores import ReportScores, waits_of
from nextact.utils.arrays import Array
from nextact.utils.text import span

CONFUSIONS = 8
TIME_GROUPS = 3


def chart_data(scores: ReportScores) -> dict[str, Any]:
    """For the page's script. A chart that the model has no answers for is None."""
    row, followed = scores.next_action, scores.followed
    return {
        "heldOut": sum(len(part.fold.test) for part in followed.folds),
        "unit": "held-out part" if followed.folds[0].fold.start else "held-out episode",
        "inputs": followed.inputs,
        "waits": row and _by_wait(row),
        "leadTimes": _lead_times(scores),
        "calibration": row and _calibration(row),
        "coverage": row and (_coverage(row) or None),
        "confusions": row and (_confusions(row) or None),
        "procedures": row and (procedures(row) or None),
    }


def _by_wait(row: Row) -> dict[str, Any]:
    """The headline's own forecasts: all of them, and by how soon the action started."""
    waits = waits_of(row)
    hits = {name: _hits(row, name) for name in ("accuracy", "top5")}

    def group(times: str | None, members: Array) -> dict[str, Any]:
        return {
            "times": times,
            "median": span(float(np.median(waits[members]))),
            "forecasts": int(members.sum()),
            **{name: 100 * float(hit[members].mean()) for name, hit in hits.items()},
        }

    groups = [group(*pair) for pair in _by_length(waits)]
    whole = group(None, np.ones(len(waits), bool)) | {name: row.scores[name] for name in hits}
    return {"question": row.protocol.describe(), "groups": [whole, *groups * (len(groups) > 1)]}


def _lead_times(scores: ReportScores) -> dict[str, Any] | None:
    """Each model's accuracy at each lead time, with the followed model's 95% intervals."""
    if not (rows := scores.lead_rows):
        return None
    names = scores.lead_scores.values()
    return {
        "title": "What will be under way" if scores.per_frame else "What will start",
        "question": "Which action will be under way so far ahead, be it the current one, "
        "the next or a later one."
        if scores.per_frame
        else "Which action will start so far ahead, though others may come before it.",
        "leads": [span(offset) for offset in scores.lead_scores],
        "intervals": [rows[0].interval(name) for name in names],
        "lines": [
            {
                "model": row.model,
                "baseline": row.baseline,
                "accuracy": [row.scores.get(name) for name in names],
            }
            for row in rows
        ],
    }


def _calibration(row: Row) -> dict[str, Any]:
    """How often the likeliest next action was right, by how sure it was."""
    statistics = [fold.statistics["calibration_error"] for fold in row.folds]
    pooled = [
        (statistic.truth, statistic.predicted)
        for statistic in statistics
        if isinstance(statistic, Pooled)
    ]
    right, said = map(np.concatenate, zip(*pooled, strict=True))
    curve = metrics.reliability(right, said)
    return {
        "said": (100 * curve.confidence).tolist(),
        "right": (100 * curve.frequency).tolist(),
        "forecasts": curve.rows.tolist(),
    }


def _coverage(row: Row) -> list[dict[str, Any]]:
    """How often the 80% intervals held, for the shortest, middle and longest forecast times."""
    groups = []
    for what, field in (("start", "starts_in"), ("duration", "duration")):
        medians, held = _medians_and_hits(row, f"{what}_coverage", field)
        if not len(medians):
            continue
        groups += [
            {
                "what": what,
                "times": times,
                "held": 100 * float(held[members].mean()),
                "forecasts": int(members.sum()),
            }
            for times, members in _by_length(medians)
        ]
    return groups


def _confusions(row: Row) -> list[dict[str, Any]]:
    """The commonest pairs of what came next and what was wrongly said."""
    pairs: Counter[tuple[str, str]] = Counter()
    came: Counter[str] = Counter()
    for fold in row.folds:
        for query, guess in zip(fold.queries, fold.predictions or (), strict=True):
            said = fold.classes.actions.names[int(guess.action.argmax())]
            came[query.truth.actions[0]] += 1
            if said not in query.truth.actions:
                pairs[query.truth.actions[0], said] += 1
    return [
        {"came": truth, "said": said, "times": times, "of": came[truth]}
        for (truth, said), times in pairs.most_common(CONFUSIONS)
    ]


def _by_length(seconds: Array) -> Iterator[tuple[str, Array]]:
    """The shortest, middle and longest of these times: their range in words, and their mask."""
    shares = np.arange(1, TIME_GROUPS) / TIME_GROUPS
    # Times are differences of floats, so equal ones may differ by a hair.
    seconds = seconds.round(6)
    places = np.quantile(seconds, shares, method="lower").searchsorted(seconds)
    for members in (places == place for place in np.unique(places)):
        ends = dict.fromkeys(span(float(f(seconds[members]))) for f in (np.min, np.max))
        yield " to ".join(ends), members


def _hits(row: Row, score: str) -> Array:
    statistics = (fold.statistics[score] for fold in row.folds)
    return np.concatenate([each.values for each in statistics if isinstance(each, Ratios)])


def _medians_and_hits(row: Row, score: str, field: str) -> tuple[Array, Array]:
    medians, held = [], []
    for fold in row.folds:
        if isinstance(statistic := fold.statistics.get(score), Ratios) and fold.predictions:
            medians += [getattr(fold.predictions[number], field)[1] for number in statistic.rows]
            held += statistic.values.tolist()
    # A time that was not given is a miss, and is grouped with "never".
    return np.nan_to_num(medians, nan=np.inf, posinf=np.inf), np.array(held)
