"""A forecast's summary in words, for the terminal and for notebooks."""

from collections.abc import Mapping, Sequence
from typing import Any

from nextact.forecasts.summary import FullSummary, TimeSummary
from nextact.utils.text import span

# The most segments of a timeline that are drawn.
TIMELINE_ROWS = 12


def summary_title(name: str, summary: FullSummary) -> str:
    """Whose forecast it is, and of when."""
    return f"{name} at {summary['time']:g} s" + " (a model of simulated data)" * bool(
        summary["simulated"]
    )


def summary_rows(summary: FullSummary) -> list[list[object]]:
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
