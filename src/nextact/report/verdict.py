"""What the scores come to, in plain words."""

from typing import NamedTuple

import numpy as np

from nextact.evaluation.measures import measure
from nextact.evaluation.rows import Row
from nextact.report.study import Study
from nextact.tasks import PerFrame
from nextact.utils.text import printable, span

BASELINES = {
    "markov": "what usually follows the last action",
    "persistence": "holding the current action",
    "prior": "what is commonest",
}


class Verdict(NamedTuple):
    """`figures` pairs a number with what it is."""

    headline: str
    sentences: list[str]
    figures: list[tuple[str, str]]

    def __str__(self) -> str:
        return "\n".join(map(printable, [self.headline, *self.sentences]))


def verdict_of(study: Study) -> Verdict:
    row = study.next_action or study.subject
    sentences = [_against_baseline(study, row), _reach(study), _inputs(study, row)]
    return Verdict(_headline(study, row), [s for s in sentences if s], _figures(study, row))


def _headline(study: Study, row: Row) -> str:
    if row is not study.next_action:
        return f"{row.model} scores {_score(row)} on the task {row.task}."
    waits = [query.truth.starts_in for fold in row.folds for query in fold.queries]
    return (
        f"The next action is right {row.headline:.0f}% of the time, "
        f"typically {span(float(np.median(waits)))} before it starts."
    )


def _against_baseline(study: Study, row: Row) -> str | None:
    comparisons = study.result.comparisons(study.table(row.protocol))
    found = next((comparison for comparison in comparisons if comparison.other.baseline), None)
    if found is None:
        return None
    kind, other = measure(row.measure), found.other
    meaning = f" ({BASELINES[other.model]})" if other.model in BASELINES else ""
    theirs = f"The best baseline, {other.model}{meaning}, gets {_score(other)}."
    if found.interval is None:
        return f"{theirs} There is too little data to say which is better."
    low, high = (kind.format(bound, "+") for bound in found.interval)
    gap = f"{kind.format(found.lead, '+')} {'points' if kind.unit == '%' else kind.unit}"
    judgement = "better" if (found.lead < 0) == kind.lower_is_better else "worse"
    if found.interval[0] <= 0 <= found.interval[1]:
        judgement = "not clearly different"
    return f"{theirs} {row.model} is {judgement}: {gap} (95% interval {low} to {high})."


def _reach(study: Study) -> str | None:
    """The lead times at which the model clearly beats every baseline."""
    rows = study.table(study.asked.lead_times)
    baselines = [row for row in rows if row.baseline]
    if not baselines:
        return None
    offsets = [o for o in study.asked.lead_times.offsets if study.lead_score(o) in rows[0].scores]

    def wins(offset: float) -> bool:
        intervals = (rows[0].lead_over(other, study.lead_score(offset))[1] for other in baselines)
        return all(interval and interval[0] > 0 for interval in intervals)

    won = [offset for offset in offsets if wins(offset)]
    lasting = isinstance(study.asked.lead_times, PerFrame)
    topic = (
        "At saying what will be under way" if lasting else "At naming an action before it starts"
    )
    if not won:
        return f"{topic}, it does not clearly beat every baseline at any lead time."
    if len(won) > 1 and won == [o for o in offsets if won[0] <= o <= won[-1]]:
        ahead = f"from {span(won[0])} to {span(won[-1])}"
    else:
        *earlier, last = map(span, won)
        ahead = f"{', '.join(earlier)} and {last}" if earlier else last
    return f"{topic}, it clearly beats every baseline {ahead} ahead."


def _inputs(study: Study, row: Row) -> str:
    if row.inputs == "labels":
        return "Forecasts were given the true labels of the past, which a camera does not give."
    text = f"Forecasts were made from {' and '.join(study.data.schema.streams)} features alone."
    for other in study.result.rows:
        if (other.protocol, other.model, other.inputs) == (row.protocol, row.model, "labels"):
            return f"{text} Given the true labels of the past, it gets {_score(other)}."
    return text


def _figures(study: Study, row: Row) -> list[tuple[str, str]]:
    if row is not study.next_action:
        return []
    scores, interval = row.scores, row.interval()
    sure = f" (95% interval {interval[0]:.0f} to {interval[1]:.0f})" if interval else ""
    figures = [
        (f"{row.headline:.0f}%", f"right, of {row.queries:,}{sure}"),
        (f"{scores['top5']:.0f}%", "right within five guesses"),
    ]
    if "start_mae" in scores:
        figures += [
            (span(scores["start_mae"]), "mean error in when it starts"),
            (f"{scores['start_coverage']:.0f}%", "of starts fall within the 80% interval"),
        ]
    return figures


def _score(row: Row) -> str:
    kind = measure(row.measure)
    if row.task == "next-action" and row.measure == "accuracy":
        return f"{row.headline:.0f}%"
    return f"{kind.format(row.headline)}{' ' * (kind.unit != '%')}{kind.unit} ({kind.label})"
