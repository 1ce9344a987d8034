"""The parts of a past's context, each in words and with the past that lacks it."""

from collections.abc import Iterator
from typing import NamedTuple

from nextact.explain.cuts import JUST_BEFORE
from nextact.timeline import Past
from nextact.timeline.clock import clock_after
from nextact.timeline.context import ContextValue
from nextact.utils.text import date_text, span

# So many other subjects are told apart. Those who acted longer ago count as one.
MOST_OTHERS = 6


class ContextPart(NamedTuple):
    """One thing that is known beside the subject's own actions.

    Attributes:
        source: "clock", "subject", "column" or "other".
        name: The column, or the other subject.
        title: What it is, in words.
        value: What it holds now, in words.
        without: The past with this part withheld.
    """

    source: str
    name: str | None
    title: str
    value: str
    without: Past


def context_parts(past: Past) -> Iterator[ContextPart]:
    """The clock, the subject, each column and each other subject that a `past` has."""
    if past.clock is not None:
        others = past.each_other(lambda _, other: other.replace(clock=None))
        # A cut just before a start would otherwise read a whole second earlier.
        clock = clock_after(past.clock, JUST_BEFORE)
        undated = past.replace(clock=None, others=others)
        yield ContextPart("clock", None, "day and hour", date_text(clock), undated)
    if past.subject is not None:
        yield ContextPart("subject", None, "who acts", past.subject, past.replace(subject=None))
    for name, value in past.context.items():
        rest = {column: series for column, series in past.context_history.items() if column != name}
        yield ContextPart("column", name, name, _value_text(value), past.replace(context=rest))
    others = dict(past.others)
    latest_first = sorted(others, key=lambda subject: -_latest_start(others[subject]))
    named, rest_of_them = latest_first[:MOST_OTHERS], latest_first[MOST_OTHERS:]
    for subject in named:
        without = past.replace(others={s: other for s, other in others.items() if s != subject})
        yield ContextPart("other", subject, subject, _doing(others[subject]), without)
    if rest_of_them:
        without = past.replace(others={s: other for s, other in others.items() if s in named})
        yield ContextPart("other", None, "further subjects", f"{len(rest_of_them):,}", without)


def _value_text(value: ContextValue) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _latest_start(past: Past) -> float:
    return past.segments[-1].start if past.segments else -1.0


def _doing(past: Past) -> str:
    if not past.segments:
        return "not labelled" if past.segments is None else "nothing yet"
    action, start, end = (past.segments.running() or past.segments)[-1]
    if end is None:
        return f"{action}, for {span(past.now - start)} so far"
    return f"{action}, ended {span(past.now - end)} ago"
