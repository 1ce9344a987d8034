"""A forecast as plain HTML, with no script, for a notebook's output cell."""

from html import escape

from nextact.forecasts.summary import FullSummary, SegmentRecord
from nextact.forecasts.wording import TIMELINE_ROWS, summary_rows, summary_title
from nextact.utils.text import printable, span

CELL = 'style="text-align:left"'


def summary_html(summary: FullSummary, otherwise: str) -> str:
    """The main answers and the likeliest timeline, or the text `otherwise` if there are none."""
    rows = [_row(heading, _text(text)) for heading, text in summary_rows(summary)]
    rows += [
        _row(segment["action"], _bar(segment, summary["time"], summary["horizon"]))
        for segment in (summary["segments"] or ())[:TIMELINE_ROWS]
    ]
    body = "".join(rows) or _row("", _text(otherwise))
    # These classes keep a notebook from reading $...$ in a label as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{summary_title('Forecast', summary)}</strong><table>{body}</table></div>"
    )


def _row(heading: object, content: str) -> str:
    return f"<tr><th {CELL}>{_text(heading)}</th><td {CELL}>{content}</td></tr>"


def _bar(segment: SegmentRecord, now: float, horizon: float) -> str:
    first, last = segment["start"] - now, segment["end"] - now
    return (
        '<span style="display:inline-block;width:16em;margin-right:1em;background:#8882">'
        f'<span style="display:block;height:.8em;background:#0072b2;min-width:2px;'
        f'margin-left:{first / horizon:.1%};width:{(last - first) / horizon:.1%}"></span></span>'
        f"{span(first)} to {span(last)} from now"
    )


def _text(text: object) -> str:
    return escape(printable(text))
