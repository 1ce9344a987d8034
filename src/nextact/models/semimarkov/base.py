"""Forecasting and planning from labels, given any model of order."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from nextact import limits
from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count
from nextact.models.base import Forecaster, Plan, PlanEnd, Planner
from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.forecast import RolloutForecast
from nextact.models.semimarkov.order import Order
from nextact.models.semimarkov.plans import Procedures
from nextact.models.semimarkov.rollout import Dice, Rollout
from nextact.models.semimarkov.situation import Situation
from nextact.models.semimarkov.timing import Timing
from nextact.models.semimarkov.traces import MEMORY
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past
from nextact.utils.arrays import Floats


class RolloutModel(Forecaster, Planner):
    """Samples futures from an order of actions and their timing.

    `samples` is the number of futures: by default 512, or 2,048 when the episode's end is known,
    and fewer in a large vocabulary.
    """

    fits_all_tasks = True
    memory = MEMORY
    counts_whole_plans: ClassVar[bool] = True

    def __init__(self, seed: int = 0, samples: int | None = None) -> None:
        if samples is not None:
            check_count(samples, "samples", limits.SAMPLES)
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"The seed is {seed!r}. Give a whole number from 0 on.")
        self.seed: int = int(seed)
        self.samples: int | None = samples

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        self._forget_caches()
        super().fit(data, task)
        events = Events.of(data, self.seed)
        self.timing = Timing.fit(events, self.schema)
        self.procedures = Procedures.of(events, self.schema.goal_kinds)
        self._fit_order(events)
        return self

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        assert past.segments is not None
        segments = past.segments.recent(MEMORY)
        endless = ends_at is not None
        # Consecutive forecasts with nothing new between them share one rollout.
        key = (
            segments.actions.tolist(),
            segments.starts.tobytes(),
            segments.ends.tobytes(),
            goal,
            endless,
        )
        latest = self._latest
        if latest is None or latest[0] != key:
            self.schema.encode(key[0])
            situation = partial(
                Situation.of_labels,
                segments,
                self._goal_number(goal),
                self.schema,
                self._order,
                self.timing,
            )
            latest = self._latest = key, self._roll_later(situation, endless)
        return RolloutForecast(self.schema, past.now, ends_at, latest[1])

    def plan(
        self, first: PlanEnd, last: PlanEnd, steps: int, *, goal: str | None = None, k: int = 5
    ) -> list[Plan]:
        self.check_plan(steps, goal, k)
        ends = self._end_chances(first, 0), self._end_chances(last, 1)
        found = self.procedures.plans(
            *ends, steps, self._goal_number(goal), k, self.counts_whole_plans
        )
        names = self.schema.actions.names
        return [Plan(tuple(names[number] for number in plan), chance) for plan, chance in found]

    @abstractmethod
    def _fit_order(self, events: Events) -> None: ...

    @cached_property
    @abstractmethod
    def _order(self) -> Order: ...

    _latest: tuple[Any, Callable[[], Rollout]] | None = None

    @cached_property
    def _dice(self) -> tuple[Dice, ...]:
        """For any ending, and for a known one, which leaves many samples little weight."""
        affordable = max(2**18 // len(self.schema.actions), 64)
        return tuple(Dice(self.seed, self.samples or min(affordable, most)) for most in (512, 2048))

    def _roll_later(
        self, situation: Callable[[], Situation], endless: bool
    ) -> Callable[[], Rollout]:
        order, timing, dice = self._order, self.timing, self._dice[endless]
        return cache(lambda: Rollout(situation(), order, timing, dice, endless))

    def _goal_number(self, goal: str | None) -> int | None:
        return None if goal is None else self.schema.goals.index[goal]

    def _end_chances(self, end: PlanEnd, which: int) -> Floats:
        """Each action's chance of being the first (0) or the last (1) of a plan."""
        if isinstance(end, Observation):
            raise InputError("This model plans between labels. Fit one on features instead.")
        given: Mapping[str, float] = {end: 1.0} if isinstance(end, str) else end
        chances = np.zeros(len(self.schema.actions))
        chances[[self.schema.actions.number(name) for name in given]] = list(given.values())
        if not (np.isfinite(chances).all() and chances.min() >= 0 and chances.any()):
            raise InputError("An end of a plan needs chances from zero up, not all of them zero.")
        return chances

    def _forget_caches(self) -> None:
        for name in [name for name in vars(self) if name.startswith("_")]:
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        """Copies leave the caches behind."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
