"""A forecast's summary as text for the terminal, and as HTML with no script for a notebook."""

from collections.abc import Mapping, Sequence
from typing import Any

from nextact.forecasts.summary import FullSummary, SegmentRecord, TimeSummary
from nextact.utils.text import printable, span, table_text

# The most segments of a timeline that are drawn.
TIMELINE_ROWS = 12
TIMELINE_WIDTH = 40
CELL = 'style="text-align:left"'


def forecast_text(episode: str, summary: FullSummary) -> str:
    """The answers as a table, and the timeline as bars."""
    parts = [
        printable(forecast_title(episode, summary["time"], summary["simulated"])),
        table_text(None, _answer_rows(summary)),
    ]
    if summary["segments"]:
        parts.append(_text_timeline(summary["segments"], summary["time"], summary["horizon"]))
    return "\n\n".join(part for part in parts if part)


def forecast_html(summary: FullSummary, otherwise: str) -> str:
    """The main answers and the likeliest timeline, or the text `otherwise` if there are none."""
    rows = [_html_row(heading, _escaped(text)) for heading, text in _answer_rows(summary)]
    rows += [
        _html_row(segment["action"], _html_bar(segment, summary["time"], summary["horizon"]))
        for segment in (summary["segments"] or ())[:TIMELINE_ROWS]
    ]
    body = "".join(rows) or _html_row("", _escaped(otherwise))
    title = forecast_title("Forecast", summary["time"], summary["simulated"])
    # These classes keep a notebook from reading $...$ in a label as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{title}</strong><table>{body}</table></div>"
    )


def forecast_title(name: str, now: float, simulated: bool) -> str:
    """Whose forecast it is, and of when."""
    return f"{name} at {now:g} s" + " (a model of simulated data)" * simulated


def _answer_rows(summary: FullSummary) -> list[list[object]]:
    """A heading and a text for each answer that the summary has."""
    rows: list[list[object]] = []

    def add(heading: str, text: str | None) -> None:
        if text:
            rows.append([heading, text])

    add("Now", _probabilities(summary["current"], nothing=summary["idle"]) or _unknown(summary))
    over = summary["starts_in"]["never"] if summary["starts_in"] else 0
    if over >= 0.5:
        add("Next", f"probably nothing more ({over:.0%})")
    if over < 0.99:
        add("If more" if over >= 0.5 else "Next", _probabilities(summary["next"]))
        add("Starts in", _time(summary["starts_in"]))
        add("Lasts", _time(summary["duration"]))
    add("Goal", _probabilities(summary["goal"], "goal"))
    add("Ends with", _probabilities(summary["final_action"]))
    add("Ends in", _time(summary["remaining"]))
    if not summary["sequences"]:
        add("To come", _probabilities(summary["occurs"]))
    for offset, answer in (summary["ahead"] or {}).items():
        add(f"In {offset} s", _probabilities(answer))
    lists = summary["sequences"] if over < 0.99 else None
    for heading, candidates in (("Then", lists), ("In words", summary["sentences"])):
        for position, candidate in enumerate(candidates or ()):
            text = candidate if isinstance(candidate, str) else " > ".join(candidate) or "(ends)"
            add("" if position else heading, text)
    return rows


def _unknown(summary: FullSummary) -> str | None:
    """Something is under way, yet no known action is."""
    return "(an action never seen in training)" if summary["idle"] == 0 else None


def _probabilities(
    ranked: Sequence[Mapping[str, Any]] | None, key: str = "action", nothing: float | None = None
) -> str:
    pairs = [(entry[key], entry["probability"]) for entry in ranked or ()]
    pairs = sorted([*pairs, ("(nothing)", nothing or 0.0)], key=lambda pair: -pair[1])
    shown = [pair for pair in pairs if pair[1] >= min(0.005, pairs[0][1]) and pair[1] > 0]
    return ", ".join(f"{name} {probability:.0%}" for name, probability in shown)


def _time(time: TimeSummary | None) -> str | None:
    if time is None or time["median"] is None or time["never"] > 0.9:
        return None
    low, high = (span(end or 0.0) for end in time["interval"])
    return span(time["median"]) + ("" if low == high else f" (80%: {low} to {high})")


def _text_timeline(segments: list[SegmentRecord], now: float, horizon: float) -> str:
    rows: list[list[object]] = []
    for segment in segments[:TIMELINE_ROWS]:
        first, last = (
            round((time - now) / horizon * TIMELINE_WIDTH)
            for time in (segment["start"], segment["end"])
        )
        first = min(first, TIMELINE_WIDTH - 1)
        bar = ("." * first + "#" * max(last - first, 1)).ljust(TIMELINE_WIDTH, ".")
        rows.append([segment["action"], bar, f"{segment['start']:.1f} to {segment['end']:.1f} s"])
    if len(segments) > TIMELINE_ROWS:
        rows.append([f"and {len(segments) - TIMELINE_ROWS} more", "", ""])
    end = f"+{span(horizon)}"
    return table_text(["", "now".ljust(TIMELINE_WIDTH - len(end)) + end, ""], rows)


def _html_row(heading: object, content: str) -> str:
    return f"<tr><th {CELL}>{_escaped(heading)}</th><td {CELL}>{content}</td></tr>"


def _html_bar(segment: SegmentRecord, now: float, horizon: float) -> str:
    first, last = segment["start"] - now, segment["end"] - now
    return (
        '<span style="display:inline-block;width:16em;margin-right:1em;background:#8882">'
        f'<span style="display:block;height:.8em;background:#0072b2;min-width:2px;'
        f'margin-left:{first / horizon:.1%};width:{(last - first) / horizon:.1%}"></span></span>'
        f"{span(first)} to {span(last)} from now"
    )


def _escaped(text: object) -> str:
    from html import escape

    return escape(printable(text))
