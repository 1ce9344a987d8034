"""The question that a model is asked to learn."""

from dataclasses import dataclass

from nextact import limits
from nextact.errors import InputError, option, option_name, unknown
from nextact.forecasts.forecast import check_count, check_seconds
from nextact.timeline.clock import store_as_seconds
from nextact.utils.storable import storable

TASKS = (
    "next-action",
    "goal",
    "short-term",
    "fixed-interval",
    "long-term",
    "segments",
    "planning",
)


@storable("Task")
@dataclass(frozen=True)
class Task:
    """One of the seven tasks, with whichever settings are fixed. A model chooses the rest.

    Give it to `nextact.fit` for a model that learns one question at a time. A protocol's `task()`
    is the one that it asks.

    Attributes:
        name: "next-action", "goal", "short-term", "fixed-interval", "long-term", "segments" or
            "planning".
        offsets: The seconds ahead that will be asked about (short-term, fixed-interval).
        anchored: Those questions are `starting_at`, asked before each start, rather than `at`.
        observed: The fractions of an episode at which it will be cut (goal, segments, `occurs`).
        horizon: The seconds ahead that `segments` or `occurs` will be asked for.
        predicted: The same as a fraction of the episode, whose length is then given.
        steps: The number of future actions (long-term), or the length of a plan. A long-term task
            without it asks `occurs`.

    Raises:
        InputError: The name is unknown, or a setting is out of range.

    Examples:
        >>> import nextact
        >>> task = Task("short-term", offsets=(1.0, 5.0))
        >>> nextact.fit(nextact.datasets.simulate(5), "markov", task=task).task.offsets
        (1.0, 5.0)
    """

    name: str
    offsets: tuple[float, ...] = ()
    anchored: bool = False
    observed: tuple[float, ...] = ()
    horizon: float | None = None
    predicted: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        store_as_seconds(self, "offsets", "horizon")
        if self.name not in TASKS:
            raise unknown("task", self.name, TASKS)
        for offset in self.offsets:
            check_seconds(offset)
        if self.horizon is not None and not check_seconds(self.horizon):
            raise InputError("A horizon of 0 s holds nothing to learn. Give a longer one.")
        if self.steps is not None:
            check_count(self.steps, option_name("steps"))
        shares = [*self.observed, *([] if self.predicted is None else [self.predicted])]
        if not all(0 <= share <= 1 for share in shares):
            raise InputError(f"Shares of an episode are from 0 to 1, unlike some of {shares}.")


def check_plan_length(steps: int) -> None:
    """Refuse a number of `steps` that cannot be a plan."""
    if check_count(steps, option_name("steps"), limits.PLAN_LENGTH) < 2:
        example = option("steps", 3)
        raise InputError(
            f"A plan includes both of its ends. Ask for 2 steps or more, as in {example}."
        )
