"""The questions that the page asks, and the rows of the model that it follows."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from nextact.evaluation.result import Result
from nextact.evaluation.rows import Row
from nextact.tasks import Anchored, PerFrame, Protocol, protocols_for
from nextact.tasks.defaults import round_number
from nextact.timeline import Dataset

# The lead times, in usual actions.
LEADS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)


class Asked(NamedTuple):
    next_action: Protocol
    lead_times: PerFrame | Anchored


def page_protocols(data: Dataset) -> Asked:
    """As `evaluate` asks them, but with lead times that reach several actions ahead."""
    (next_action,), (ahead,) = (
        protocols_for(task, data, features=bool(data.schema.streams))
        for task in ("next-action", "fixed-interval")
    )
    assert isinstance(ahead, PerFrame | Anchored)
    offsets = {round_number(lead * data.schema.usual_seconds) for lead in LEADS}
    return Asked(next_action, replace(ahead, offsets=tuple(sorted(offsets))))


class Study:
    """A result with its models and predictions kept. `subject` is the first model's first row."""

    def __init__(self, data: Dataset, result: Result, asked: Asked) -> None:
        self.data, self.result, self.asked = data, result, asked
        self.subject = next(row for row in result.rows if not row.baseline)

    def table(self, protocol: Protocol) -> list[Row]:
        """The subject's row and then its rivals with the same inputs; empty if it has none."""
        rows = [
            row
            for row in self.result.rows
            if row.protocol is protocol and row.inputs == self.subject.inputs
        ]
        return rows if rows and rows[0].model == self.subject.model else []

    @cached_property
    def rows(self) -> list[Row]:
        """All of the subject's."""
        return [row for t in self.result.by_protocol() for row in self.table(t[0].protocol)[:1]]

    @property
    def next_action(self) -> Row | None:
        return next(iter(self.table(self.asked.next_action)), None)

    def lead_score(self, offset: float) -> str:
        """The name of the accuracy at one lead time."""
        stem = "accuracy" if isinstance(self.asked.lead_times, PerFrame) else "action_top1"
        return f"{stem}@{offset:g}"
