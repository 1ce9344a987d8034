"""Forecasting and planning from labels, given any model of transitions."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nextact import limits
from nextact.errors import InputError
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count
from nextact.models.base import Forecaster, ForecastRequest, Plan, PlanEnd, Planner
from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.forecast import SemiMarkovForecast
from nextact.models.semimarkov.order import Order
from nextact.models.semimarkov.planning import PlanSearch, Procedures
from nextact.models.semimarkov.sampler import Sampler
from nextact.models.semimarkov.situation import Situation
from nextact.models.semimarkov.timing import Timing
from nextact.models.semimarkov.traces import MEMORY
from nextact.models.tracker import Tracker
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past
from nextact.utils.arrays import Floats
from nextact.utils.threads import one_thread


class SemiMarkovBase(Forecaster, Planner):
    """A semi-Markov model that lacks only its transitions: a subclass writes `_fit` and `_build`.

    A fitted model never changes. Each tracker and each batch of forecasts or plans works through
    its own shallow copy, whose `_cache` holds the latest work of each kind for the next call.
    """

    fits_all_tasks = True
    memory = MEMORY
    counts_whole_plans: ClassVar[bool] = True

    _transitions: Order
    _cache: dict[str, Any] | None = None

    def __init__(self, seed: int = 0, samples: int | None = None) -> None:
        if samples is not None:
            check_count(samples, "samples", limits.SAMPLES)
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"The seed is {seed!r}. Give a whole number from 0 on.")
        self.seed: int = int(seed)
        self.samples: int | None = samples

    @abstractmethod
    def _fit(self, data: Dataset, events: Events) -> None:
        """Learn the transitions, and anything else that the subclass saves."""

    @abstractmethod
    def _build(self) -> None:
        """Derive `_transitions`, and anything else that is not saved, from the fitted state."""

    @one_thread()
    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        super().fit(data, task)
        events = Events.of(data, self.seed)
        self.timing = Timing.fit(events, self.schema)
        self.procedures = Procedures.of(events, self.schema.goal_kinds)
        self._fit(data, events)
        self._build()
        self._cache = None
        return self

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._build()

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        assert past.segments is not None
        segments = past.segments.recent(MEMORY)
        # Consecutive forecasts with nothing new between them share their sampled steps.
        names, starts, ends = segments.actions.tolist(), segments.starts, segments.ends
        key = names, starts.tobytes(), ends.tobytes(), goal, ends_at is None
        cache = self._shared_work()
        cached_key, sampler = cache.get("sampler", (None, None))
        if cached_key != key:
            actions, number = self.schema.encode(names), self._goal_number(goal)
            goals = self.schema.goal_kinds
            state = Situation.of_labels(
                actions, starts, ends, number, goals, self._transitions, self.timing
            )
            sampler = self._sampler(state, ends_at)
            cache["sampler"] = key, sampler
        return SemiMarkovForecast(self.schema, past.now, ends_at, sampler)

    def iter_forecasts(self, requests: Iterable[ForecastRequest]) -> Iterator[Forecast]:
        return super(SemiMarkovBase, self._with_cache()).iter_forecasts(requests)

    def track(self) -> Tracker:
        self.check_fitted()
        return Tracker(self._with_cache())

    def plan(
        self, first: PlanEnd, last: PlanEnd, steps: int, *, goal: str | None = None, k: int = 5
    ) -> list[Plan]:
        self.check_plan(steps, goal, k)
        ends = self._plan_end(first, 0), self._plan_end(last, 1)
        cache = self._shared_work()
        search = cache.get("plans")
        if search is None or search.steps != steps:
            search = cache["plans"] = PlanSearch(self.procedures, steps, self.counts_whole_plans)
        names = self.schema.actions.names
        return [
            Plan(tuple(names[number] for number in plan), probability)
            for plan, probability in search.likeliest(*ends, self._goal_number(goal), k)
        ]

    def plan_many(
        self, ends: Sequence[tuple[PlanEnd, PlanEnd]], steps: int, **options: Any
    ) -> list[list[Plan]]:
        return super(SemiMarkovBase, self._with_cache()).plan_many(ends, steps, **options)

    def _with_cache(self) -> Self:
        """A copy that shares work between calls. A subclass's overrides apply to it as well."""
        if self._cache is not None:
            return self
        worker = copy.copy(self)
        worker._cache = {}
        return worker

    def _shared_work(self) -> dict[str, Any]:
        """The cache of the tracker or batch, or else an empty one for this call alone."""
        return {} if self._cache is None else self._cache

    def _sampler(self, state: Situation, ends_at: float | None) -> Sampler:
        # A known end leaves many samples little weight, so it needs more of them.
        endless = ends_at is not None
        affordable = max(2**18 // len(self.schema.actions), 64)
        samples = self.samples or min(affordable, 2048 if endless else 512)
        return Sampler(state, self._transitions, self.timing, self.seed, samples, endless)

    def _goal_number(self, goal: str | None) -> int | None:
        return None if goal is None else self.schema.goals.index[goal]

    def _plan_end(self, end: PlanEnd, which: int) -> Floats:
        """Each action's weight as the first (0) or the last (1) of a plan."""
        if isinstance(end, Observation):
            raise InputError("This model plans between labels. Fit one on features instead.")
        return self.end_probabilities(end)
