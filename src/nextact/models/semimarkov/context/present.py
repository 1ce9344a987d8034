"""Covariates of a moment between two starts: the wait so far, and what else is under way.

Each function reads whole columns of segments, but only what was known at each moment.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from nextact.models.semimarkov.boosting.sources import ColumnGroup
from nextact.models.semimarkov.context.encoder import ContextEncoder
from nextact.models.semimarkov.covariates import Covariates
from nextact.timeline import Segments, Vocabulary
from nextact.utils.arrays import Floats

WAITING = ColumnGroup(numbers=("age", "duration", "idle"))
OTHERS = ColumnGroup(
    ("other action", "other news", "other previous", "other earlier", "other subject"),
    ("other age", "other idle", "other lead", "others running", "other last age"),
)


class Steps(NamedTuple):
    """Segments in order of start, with the number of each one's action and subject, or NaN."""

    actions: Floats
    starts: Floats
    ends: Floats
    subjects: Floats

    @classmethod
    def of(
        cls, people: Mapping[str, Segments], actions: Vocabulary, encoder: ContextEncoder
    ) -> Self:
        """Those of all these `people` together."""
        columns = [np.empty((4, 0))]
        for subject, segments in sorted(people.items()):
            if segments:
                numbers = actions.encode(segments.actions)
                who = np.full(len(segments), encoder.subject_number(subject))
                known = np.where(numbers < 0, np.nan, numbers)
                columns.append(np.array([known, segments.starts, segments.ends, who]))
        table = np.hstack(columns)
        return cls(*table[:, table[1].argsort(kind="stable")])


def waiting(start: Floats, end: Floats, now: Floats) -> Covariates:
    """Of the latest action: its age, and once it is over its duration and the time since."""
    over = end <= now
    duration, idle = np.where(over, end - start, np.nan), np.where(over, now - end, -1)
    return Covariates(age=now - start, duration=duration, idle=idle)


def concurrent(steps: Steps, actions: Iterable[int], now: Floats) -> Covariates:
    """For each of `actions`, how long it has been running, or -1 if it is not."""
    found = Covariates()
    for action in actions:
        own = steps.actions == action
        starts, ends = np.append(steps.starts[own], np.inf), np.append(steps.ends[own], np.inf)
        # The first whose end is beyond now is the oldest that runs, if it has begun.
        reach = np.maximum.accumulate(np.nan_to_num(ends, nan=np.inf, posinf=np.inf))
        age = now - starts[reach.searchsorted(now, side="right")]
        found[f"running {action}"] = np.where(age >= 0, age, -1)
    return found


def others(steps: Steps, start: Floats, now: Floats) -> Covariates:
    """The other subjects' latest three actions, beside this subject's latest `start`."""
    begun = steps.starts.searchsorted(now, side="right")

    def back(column: Floats, lag: int) -> Floats:
        return np.append(np.nan, column)[np.maximum(begun - lag + 1, 0)]

    latest = waiting(back(steps.starts, 1), back(steps.ends, 1), now)
    ended = np.sort(steps.ends).searchsorted(now, side="right")
    return Covariates(
        {
            "other action": back(steps.actions, 1),
            # What began since this subject last did is what they may be answering.
            "other news": np.where(back(steps.starts, 1) > start, back(steps.actions, 1), -1),
            "other previous": back(steps.actions, 2),
            "other earlier": back(steps.actions, 3),
            "other subject": back(steps.subjects, 1),
            "other age": latest["age"],
            "other idle": latest["idle"],
            "other lead": back(steps.starts, 1) - start,
            "others running": (begun - ended).astype(float),
            "other last age": now - back(steps.starts, 2),
        }
    )
