"""A forecast's summary as text for the terminal."""

from nextact.forecasts.summary import FullSummary, SegmentRecord
from nextact.forecasts.wording import TIMELINE_ROWS, summary_rows, summary_title
from nextact.utils.text import printable, span, table_text

TIMELINE_WIDTH = 40


def forecast_text(episode: str, summary: FullSummary) -> str:
    """The answers as a table, and the timeline as bars."""
    parts = [
        printable(summary_title(episode, summary)),
        table_text(None, summary_rows(summary)),
    ]
    if summary["segments"]:
        parts.append(_timeline(summary["segments"], summary["time"], summary["horizon"]))
    return "\n\n".join(part for part in parts if part)


def _timeline(segments: list[SegmentRecord], now: float, horizon: float) -> str:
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
