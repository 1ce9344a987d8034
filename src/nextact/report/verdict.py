"""What the scores come to, in plain words."""

from typing import NamedTuple

import numpy as np

from nextact.evaluation.alert_tables import alert_sentence, is_alert
from nextact.evaluation.rows import Row
from nextact.evaluation.wording import against_baseline, inputs_sentence, score_text
from nextact.report.scores import ReportScores, waits_of
from nextact.utils.text import printable, span


class Verdict(NamedTuple):
    """What the scores come to. Printed, it is the headline and the sentences.

    Attributes:
        headline: The main score, in one sentence.
        sentences: How it compares with the baselines, and which inputs it had.
        figures: The page's large numbers, each with what it is.
    """

    headline: str
    sentences: list[str]
    figures: list[tuple[str, str]]

    def __str__(self) -> str:
        return "\n".join(map(printable, [self.headline, *self.sentences]))


def verdict_of(scores: ReportScores) -> Verdict:
    """The verdict on the model that the page follows: on its next action, if it has one."""
    row = scores.next_action or scores.followed
    inputs = inputs_sentence(row, scores.result.rows, " and ".join(scores.data.schema.streams))
    said = [_against_baseline(scores, row), _winning_leads(scores), inputs]
    alerts = [
        scores.table(rows[0].protocol) for rows in scores.result.by_protocol() if is_alert(rows)
    ]
    sentences = [*filter(None, said), *(alert_sentence(rows[0]) for rows in alerts if rows)]
    if scores.next_action is None:
        return Verdict(
            f"{row.model} scores {score_text(row)} on the task {row.task}.", sentences, []
        )
    headline = (
        f"The next action is right {row.headline:.0f}% of the time, "
        f"typically {span(float(np.median(waits_of(row))))} before it starts."
    )
    return Verdict(headline, sentences, _figures(row) + _time_left_figures(scores.time_left))


def _against_baseline(scores: ReportScores, row: Row) -> str | None:
    comparisons = scores.result.comparisons(scores.table(row.protocol))
    found = next((comparison for comparison in comparisons if comparison.other.baseline), None)
    return found and against_baseline(found)


def _winning_leads(scores: ReportScores) -> str | None:
    """The lead times at which the model clearly beats every baseline."""
    if not (baselines := [row for row in scores.lead_rows if row.baseline]):
        return None

    def wins(score: str) -> bool:
        intervals = (scores.lead_rows[0].lead_over(other, score)[1] for other in baselines)
        return all(interval and interval[0] > 0 for interval in intervals)

    won = [offset for offset, score in scores.lead_scores.items() if wins(score)]
    topic = "naming an action before it starts"
    if scores.per_frame:
        topic = "saying what will be under way"
    if not won:
        return f"At {topic}, it does not clearly beat every baseline at any lead time."
    if len(won) > 1 and won == [o for o in scores.lead_scores if won[0] <= o <= won[-1]]:
        ahead = f"from {span(won[0])} to {span(won[-1])}"
    else:
        *earlier, last = map(span, won)
        ahead = f"{', '.join(earlier)} and {last}" if earlier else last
    return f"At {topic}, it clearly beats every baseline {ahead} ahead."


def _figures(row: Row) -> list[tuple[str, str]]:
    interval = row.interval()
    sure = f" (95% interval {interval[0]:.0f} to {interval[1]:.0f})" if interval else ""
    figures = [
        (f"{row.headline:.0f}%", f"right, of {row.queries:,}{sure}"),
        (f"{row.scores['top5']:.0f}%", "right within five guesses"),
    ]
    if "start_mae" in row.scores:
        figures += [
            (span(row.scores["start_mae"]), "mean error in when it starts"),
            (f"{row.scores['start_coverage']:.0f}%", "of starts fall within the 80% interval"),
        ]
    return figures


def _time_left_figures(row: Row | None) -> list[tuple[str, str]]:
    if row is None or "remaining_mae" not in row.scores:
        return []
    words = "mean error in the time left"
    if (held := row.scores.get("remaining_coverage")) is not None:
        words += f"; its 80% interval holds {held:.0f}%"
    return [(span(row.scores["remaining_mae"]), words)]
