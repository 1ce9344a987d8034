"""The scores of alerts in one table, and in words."""

from collections.abc import Sequence
from statistics import median_low

from nextact.evaluation.alerts import RECOMMENDED, Alerts, parts_of
from nextact.evaluation.formats import ScoreTable
from nextact.evaluation.measures import measure
from nextact.evaluation.rows import Row
from nextact.live.alerts import Alert
from nextact.live.alerts.trigger import Thresholds
from nextact.utils.text import span

COLUMNS = {
    "hits": ("hits", "before"),
    "late_hits": ("hits", "after"),
    "too_early": ("too early", ""),
    "lead_time": ("lead (s)", ""),
    "delay": ("delay (s)", ""),
    "false_alerts": ("false /h", ""),
}


def is_alert(rows: Sequence[Row]) -> bool:
    """Whether the `rows` of one protocol score an alert."""
    return isinstance(rows[0].protocol, Alerts)


def alert_table(tables: Sequence[list[Row]], *, brief: bool) -> ScoreTable:
    """Each alert at its own and the recommended thresholds. If `brief`, with one baseline."""
    lines, several_inputs = [], len({rows[0].inputs for rows in tables}) > 1
    for rows in tables:
        alert, starts = _alert(rows[0]), _starts(rows[0])
        baselines = sorted((row for row in rows if row.baseline), key=_merit, reverse=True)
        shown = [(row, s) for row in rows if not row.baseline for s in ("", RECOMMENDED)]
        shown += [(row, RECOMMENDED) for row in baselines[: 1 if brief else None]]
        names = [str(alert), f"  {starts:,} start{'s' * (starts != 1)}"]
        for place, (row, setting) in enumerate(shown):
            model = row.model + f" from {row.inputs}" * several_inputs
            cells = [_cell(row, name + setting) for name in COLUMNS]
            name = names[place] if place < len(names) else ""
            lines.append([name, model, _thresholds(row, setting), *cells])
    from_rows = any(rows[0].inputs == "features" for rows in tables)
    header = [("alert", ""), ("model", ""), ("threshold" + "/recognition" * from_rows, "")]
    budgets = " or ".join(dict.fromkeys(f"{_alert(rows[0]).budget:g}" for rows in tables))
    notes = [
        f"Recommended: for at most {budgets} false alerts an hour. "
        "Each fold is judged at the others' choice."
    ]
    notes += dict.fromkeys(
        f"The default of {row.model} is {basis}."
        for rows in tables
        for row in rows
        if not row.baseline and (basis := parts_of(row)[0].basis) != "as given"
        if not brief or "for at most" not in basis or ";" in basis
    )
    caption = (
        "alerts: % of the starts in all folds; mean lead of hits before, and delay of the rest"
    )
    return ScoreTable(caption, [*header, *COLUMNS.values()], lines, notes, names=3)


def alert_sentence(row: Row) -> str:
    """How the alert of a `row` fared."""
    alert, starts, scores = _alert(row), _starts(row), row.scores
    false = f"{scores.get('false_alerts', 0):.3g} false alerts an hour"
    if not starts:
        return f"Alert for {alert}: it was never due, and {row.model} gives {false}."
    before, after = (round(scores[name] * starts / 100) for name in ("hits", "late_hits"))
    late = f", on average {span(scores['delay'])} late," if scores.get("delay") else ","
    early = round(scores["too_early"] * starts / 100)
    return (
        f"Alert for {alert}: {row.model} catches {before + after:,} of {starts:,}, {before:,} "
        f"before the start and {after:,} after it{late} with {false}."
    ) + f" It warns of {early:,} more too early." * bool(early)


def thresholds_record(row: Row) -> dict[str, object]:
    """An alert's thresholds as JSON values: each fold's, and those that are recommended."""
    return {
        "folds": [part.thresholds._asdict() for part in parts_of(row)],
        "basis": parts_of(row)[0].basis,
        "recommended": row.recommended and row.recommended._asdict(),
    }


def _alert(row: Row) -> Alert:
    assert isinstance(row.protocol, Alerts)
    return row.protocol.alert


def _starts(row: Row) -> int:
    return sum(len(part.delays) for part in parts_of(row))


def _merit(row: Row) -> float:
    return sum(row.scores.get(name + RECOMMENDED, 0) for name in ("hits", "caught"))


def _cell(row: Row, name: str) -> str:
    return measure(name).format(row.scores[name]) if name in row.scores else "-"


def _thresholds(row: Row, setting: str) -> str:
    """A default differs from fold to fold, so its median is shown."""
    alert, used = _alert(row), zip(*(part.thresholds for part in parts_of(row)), strict=True)
    forecast, recognition = (setting and row.recommended) or Thresholds(*map(median_low, used))
    levels = ["-" if alert.lasting else f"{forecast:g}"]
    levels += [f"{recognition:g}"] * (row.inputs == "features")
    is_given = alert.recognition if alert.lasting else alert.threshold
    return f"{setting[1:] or ('given' if is_given else 'default')} {'/'.join(levels)}"
