"""What every model does. A new one needs only `fit` and `forecast`."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from nextact import limits
from nextact.errors import InputError, UnanswerableError
from nextact.files import PathLike
from nextact.forecasts import Forecast
from nextact.models.saving import ModelFile, saved_formats
from nextact.models.tracker import Tracker
from nextact.tasks import TASKS, Task
from nextact.timeline import Dataset, Past, Schema

if TYPE_CHECKING:
    from nextact.explain import Explanation


class Model(ABC):
    """Something that is configured by its constructor, fitted, and saved.

    Keep each constructor argument as an attribute of the same name. Every other attribute that
    has no leading underscore is saved as fitted state.
    """

    # The tasks that it can learn, and what it can forecast from: "labels", "features" or both.
    tasks: ClassVar[tuple[str, ...]] = TASKS[:-1]
    inputs: ClassVar[tuple[str, ...]] = ("labels",)
    # Whether one fit answers all of its tasks, so that it need not be fitted again for each.
    fits_all_tasks: ClassVar[bool] = False

    schema: Schema
    task: Task | None = None

    @abstractmethod
    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        """Learn from `data`, starting with `self.remember(data, task)`."""

    def remember(self, data: Dataset, task: Task | str | None = None) -> None:
        """Keep the data's schema and the task, which are saved with the model."""
        self.task = Task(task) if isinstance(task, str) else task
        if self.task and self.task.name not in self.tasks:
            raise UnanswerableError(
                f"{self.name} cannot learn the task {self.task.name}. "
                f"It learns {', '.join(self.tasks)}."
            )
        self.schema = data.schema
        if "labels" not in self.inputs and not self.schema.streams:
            raise InputError(f"{self.name} needs features. Give --features or --videos.")

    @property
    def name(self) -> str:
        """The name in `nextact list models`, or else the name of the class."""
        from nextact.models.catalogue import name_of

        return name_of(type(self))

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        parameters = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in parameters if hasattr(self, name)}

    def state(self) -> dict[str, Any]:
        """What fitting found: JSON values, NumPy arrays and `storable` dataclasses, nested."""
        settings = self.settings()
        return {k: v for k, v in vars(self).items() if k not in settings and not k.startswith("_")}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take back the result of `state`."""
        vars(self).update(state)

    def save(self, path: PathLike) -> None:
        """Write one file of JSON and arrays. An earlier file stays whole until this one is."""
        self.check_fitted()
        ModelFile(path, self.name).write(self.settings(), self.state(), saved_formats(type(self)))

    def check_fitted(self) -> None:
        if not hasattr(self, "schema"):
            raise InputError(f"{self.name} is not fitted. Call fit(data) first.")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"


class Forecaster(Model):
    """A model that turns a past into a forecast."""

    # How much of the past it reads, if not all: the latest segments, and seconds of feature rows.
    # A tracker keeps only that much, so its cost stays constant.
    memory: int | None = None
    window: float | None = None
    # Whether it cannot forecast without `ends_at`, and so cannot run live.
    needs_length: bool = False

    @abstractmethod
    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        """What may follow `past`. A known goal or time of ending sharpens the answer."""

    def forecast_many(
        self,
        pasts: Sequence[Past],
        *,
        goals: Sequence[str | None] | None = None,
        ends_at: Sequence[float | None] | None = None,
    ) -> list[Forecast]:
        """`forecast` for each past. Cuts of one episode go quickest in order of time."""
        unknown = [None] * len(pasts)
        known = zip(
            pasts,
            unknown if goals is None else goals,
            unknown if ends_at is None else ends_at,
            strict=True,
        )
        # Only what is known is passed on, so a model that uses neither need not name them.
        return [self.forecast(past, **_given(goal=goal, ends_at=end)) for past, goal, end in known]

    def track(self) -> Tracker:
        """A tracker that takes actions or feature rows as they come, and forecasts at any time."""
        return Tracker(self)

    def explain(self, past: Past, **question: Any) -> Explanation:
        """Each past action's, or each time window's, signed contribution to one answer."""
        from nextact.explain import explain

        return explain(self, past, **question)

    def check(self, past: Past, goal: str | None = None, ends_at: float | None = None) -> None:
        """Refuse a question that this model cannot take. `forecast` starts with this."""
        self.check_fitted()
        if not isinstance(past, Past):
            raise InputError(
                f"A forecast is made from a Past, not {type(past).__name__}. "
                "Cut an episode with episode.until(seconds)."
            )
        self.schema.check(past)
        has_labels = "labels" in self.inputs and past.segments is not None
        has_features = "features" in self.inputs and self.schema.streams.keys() & past.streams
        if not (has_labels or has_features):
            wanted = ["labels"] * ("labels" in self.inputs)
            if "features" in self.inputs:
                wanted += [f"the stream {name!r}" for name in self.schema.streams]
            raise InputError(
                f"This {self.name} model forecasts from {' or '.join(wanted)}, which this past "
                "does not have. Give it that, or fit a model on the inputs that you have."
            )
        if goal is not None:
            self.schema.goals.number(goal, "goal")
        if ends_at is None and self.needs_length:
            raise InputError(f"This {self.name} model needs the episode's length. Give ends_at.")
        if ends_at is not None:
            if not past.now <= ends_at < math.inf:
                raise InputError(f"The episode cannot end at {ends_at:g} s: now is {past.now:g} s.")
            limits.HORIZON.check(ends_at - past.now)


def _given(**knowledge: Any) -> dict[str, Any]:
    return {name: value for name, value in knowledge.items() if value is not None}
