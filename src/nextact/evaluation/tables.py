"""Models' and published scores, laid out as tables of text for any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextact.errors import by_interface
from nextact.evaluation.formats import NAME_COLUMNS, ScoreTable
from nextact.evaluation.measures import Measure, measure
from nextact.evaluation.rows import Row
from nextact.metrics.bootstrap import Interval
from nextact.tasks import HoursAhead

# How many of the published results that cannot be compared are shown in brief.
INCOMPARABLE_IN_BRIEF = 8


@dataclass(frozen=True)
class Reference:
    """A published result for a result's first protocol.

    Attributes:
        method: The method's name.
        scores: Its scores, under the names that the protocol gives them.
        inputs: What it forecast from. It is not compared with a row from other inputs.
        apart: Any other reason why it cannot be compared.
        source: Where it is published.
    """

    method: str
    scores: Mapping[str, float]
    inputs: str = "features"
    apart: str | None = None
    source: str = ""


class Comparison(NamedTuple):
    """A row's headline minus another's on the same queries, with its paired 95% interval."""

    row: Row
    other: Row
    lead: float
    interval: Interval | None

    def judgement(self) -> str | None:
        """Whether the row is "better" or "worse"; None unless the interval excludes zero."""
        return judged(self.row.measure, self.lead, self.interval)


def judged(name: str, lead: float, interval: Interval | None) -> str | None:
    """Whether a `lead` in the score `name` is "better" or "worse"; None if its `interval` has 0."""
    if interval is None or interval[0] <= 0 <= interval[1]:
        return None
    return "better" if (lead < 0) == measure(name).lower_is_better else "worse"


def comparisons_of(rows: Sequence[Row]) -> list[Comparison]:
    """A table's first model against the others with its inputs, and then the best baseline."""
    first = rows[0]
    if first.baseline:
        return []
    name, sign = first.measure, -1 if measure(first.measure).lower_is_better else 1
    rivals = [row for row in rows[1:] if row.inputs == first.inputs and name in row.scores]
    baselines = sorted((r for r in rivals if r.baseline), key=lambda r: -sign * r.scores[name])
    others = [row for row in rivals if not row.baseline] + baselines[:1]
    return [Comparison(first, other, *first.lead_over(other)) for other in others]


def protocol_table(
    name: str, rows: list[Row], references: list[Reference], comparisons: list[Comparison]
) -> ScoreTable:
    """The `rows` of one protocol, and below them the `references` that can be compared."""
    first, names = rows[0], _columns(rows)
    header = _header("model", names, first)
    header.insert(NAME_COLUMNS + 1, ("95%", "interval"))
    lines = [
        _line(r.model, r.inputs_text, r.scores, names, _interval(r, names[0]), spread=r.spread)
        for r in rows
    ]
    lines += [_line(f"{r.method} *", r.inputs, r.scores, names, "") for r in references]
    notes = [*map(_verdict, comparisons), *_sources(references, "* Published. ")]
    caption = f"{name}: {first.protocol.describe()}; {first.queries:,} queries"
    return ScoreTable(caption, header, lines, notes, best=_best([*rows, *references], names))


def incomparable_table(rows: list[Row], every: list[Reference], *, brief: bool) -> ScoreTable:
    """Published results that cannot be compared with `rows`, each with its reason.

    A `brief` one has only the headline of a few, so that it does not bury the result.
    """
    references = every
    if brief:
        references = sorted(every, key=lambda r: r.inputs != rows[0].inputs)[:INCOMPARABLE_IN_BRIEF]
    names = [name for name in _columns(rows) if any(name in r.scores for r in references)]
    names = names[:1] if brief else names
    reasons = list(dict.fromkeys(r.apart for r in references))
    lines = [
        _line(f"{r.method} [{reasons.index(r.apart) + 1}]", r.inputs, r.scores, names)
        for r in references
    ]
    notes = [f"[{number}] {reason}" for number, reason in enumerate(reasons, 1)]
    notes += _sources(references)
    if more := len(every) - len(references):
        markdown = by_interface(python="render('markdown')", command="--format markdown")
        notes.append(f"And {more} more: {markdown} lists them all, with every score.")
    header = _header("method", names, rows[0])
    return ScoreTable("published, but not comparable", header, lines, notes)


def _columns(rows: list[Row]) -> list[str]:
    names = [name for name in rows[0].protocol.columns() if any(name in r.scores for r in rows)]
    return list(dict.fromkeys([rows[0].measure, *names]))


def _header(corner: str, names: list[str], row: Row) -> list[tuple[str, str]]:
    return [(corner, ""), ("inputs", ""), *((measure(n).title, _setting(n, row)) for n in names)]


def _setting(name: str, row: Row) -> str:
    setting = measure(name).setting
    if isinstance(row.protocol, HoursAhead):
        return setting and f"{float(setting) / 3600:g} h"
    return setting and setting + row.protocol.setting_unit


def _line(
    model: str,
    inputs: str,
    scores: Mapping[str, float],
    names: list[str],
    *interval: str,
    spread: Mapping[str, float] = {},
) -> list[str]:
    cells = [
        measure(name).format_with_spread(scores[name], spread.get(name)) if name in scores else "-"
        for name in names
    ]
    return [model, inputs, *cells[:1], *interval, *cells[1:]]


def _best(rows: Sequence[Row | Reference], names: list[str]) -> frozenset[tuple[int, int]]:
    """The cells that show the best of a score, among several rows from one kind of input."""
    # The baselines of a run are the rivals of its models, even of those that read context.
    shown = [r.inputs_text if isinstance(r, Row) and r.from_file else r.inputs for r in rows]
    cells = set()
    for place, name in enumerate(names):
        kind, column = measure(name), NAME_COLUMNS + place + (place > 0)  # After the interval.
        for inputs in set(shown) if kind.has_a_best else ():
            rivals = {
                line: row.scores[name]
                for line, row in enumerate(rows)
                if shown[line] == inputs and name in row.scores
            }
            if len(rivals) > 1:
                best = kind.format((min if kind.lower_is_better else max)(rivals.values()))
                cells |= {(line, column) for line in rivals if kind.format(rivals[line]) == best}
    return frozenset(cells)


def _interval(row: Row, name: str) -> str:
    return _between(measure(name), row.interval(name) if name in row.scores else None)


def _between(kind: Measure, bounds: Interval | None, sign: str = "") -> str:
    return " to ".join(kind.format(bound, sign) for bound in bounds) if bounds else "-"


def _verdict(comparison: Comparison) -> str:
    row, other, lead, interval = comparison
    kind = measure(row.measure)
    name = f"{kind.label} {_setting(row.measure, row)}".strip()
    text = f"{row.model} minus {other.model}, {name}: {kind.format(lead, '+')}"
    if interval is None:
        return f"{text}."
    verdict = comparison.judgement() or "no clear difference"
    return f"{text} ({_between(kind, interval, '+')}), {verdict}."


def _sources(references: Sequence[Reference], mark: str = "") -> list[str]:
    sources = "; ".join(dict.fromkeys(r.source for r in references if r.source))
    return [f"{mark}Sources: {sources}."] if sources else []
