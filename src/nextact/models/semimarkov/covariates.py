"""What is known of each step as it starts, as columns of numbers."""

from typing import Self

import numpy as np

from nextact.utils.arrays import Array, Floats, Ints
from nextact.utils.seconds import DAY, HOUR, WEEK

# An action is timed as its first, second, or any later occurrence in an episode.
MOST_REPEATS = 2

# The steps so far, and how long they took.
ACTIONS = ("action", "previous", "earlier")
TIMES = ("start", "last_duration", "last_gap")
CLOCK = ("hour", "weekday")


class Covariates(dict[str, Array]):
    """Columns of equal length, by name. A value that is not known is NaN, or has no column.

    | Column | Holds |
    |---|---|
    | `action`, `previous`, `earlier` | The step's action, and the two before it |
    | `following` | The action after it |
    | `repeat` | How often its action was done before, up to `MOST_REPEATS` |
    | `goal` | The episode's goal |
    | `start`, `last_start` | When it and the step before began, on the episode's clock |
    | `last_duration`, `last_gap` | How long the step before had run by then, and had been over |
    | `week`, `hour`, `weekday` | The local time then; `week` is in seconds from Monday |

    `context.encoder` adds the subject, further columns and the other subjects.
    """

    def select(self, rows: Array | slice) -> Self:
        """These `rows` of every column."""
        return type(self)({name: column[rows] for name, column in self.items()})

    def knows(self, names: tuple[str, ...]) -> bool:
        """Whether each of these columns has a value in some row."""
        return all(name in self and not np.isnan(self[name]).all() for name in names)

    def set_clock(self, week: Floats) -> None:
        """Set the local time, from the seconds since any Monday began."""
        weekday, seconds = np.divmod(week % WEEK, DAY)
        self.update(week=week, hour=seconds / HOUR, weekday=weekday)

    @classmethod
    def of_steps(
        cls, actions: Ints, starts: Floats, ends: Floats, position: Ints, boundary: int
    ) -> Self:
        """Of whole episodes in turn, each led by a row of `position` 0 for its beginning."""
        leads, back = position == 0, np.arange(-1, len(position) - 1)
        episode = leads.cumsum()
        (repeats,) = earlier_totals(episode * (boundary + 2) + actions, np.ones(len(actions)))

        def before(values: Array, otherwise: int) -> Array:
            return np.where(leads, otherwise, values.take(back))

        previous = before(actions, boundary)
        steps = cls(
            action=actions,
            previous=previous,
            earlier=before(previous, boundary),
            repeat=np.minimum(repeats, MOST_REPEATS).astype(int),
        )
        steps.set_times(starts, before(starts, 0), before(ends, 0))
        steps["last_start"] = before(starts, -1)
        return steps

    def set_times(self, start: Floats, last_start: Floats, last_end: Floats) -> None:
        """Set each step's `start`, and what was known by then of the times of the one before."""
        ended = np.fmin(last_end, start)
        self.update(start=start, last_duration=ended - last_start, last_gap=start - ended)


def earlier_totals(group: Ints, *columns: Floats) -> Floats:
    """For each row, each column's sum over the earlier rows of its group."""
    order = group.argsort(kind="stable")
    values = np.array(columns)[:, order]
    before = values.cumsum(axis=1) - values
    totals = np.empty_like(values)
    totals[:, order] = before - before[:, group[order].searchsorted(group[order])]
    return totals
