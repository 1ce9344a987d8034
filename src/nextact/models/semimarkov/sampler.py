"""The futures that follow one state, drawn only as far as questions need.

Unless steps depend on when they come, nothing here depends on the present moment, so one sampler
serves every forecast until the next action starts or ends.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nextact import limits
from nextact.models.semimarkov import rollout
from nextact.models.semimarkov.covariates import ACTIONS, Covariates
from nextact.models.semimarkov.draws import pace_noise
from nextact.models.semimarkov.durations.log_time import TimeDistribution
from nextact.models.semimarkov.durations.timing import TIE, StepTiming
from nextact.models.semimarkov.rollout import Conditions, Frontier, Order, Process, SampledSteps
from nextact.models.semimarkov.state import HistoryState
from nextact.utils.arrays import Floats, Ints, distinct

# The most steps that are drawn beyond those asked for.
LOOK_AHEAD = 16
# The chance that an action which always starts with the latest has yet to be logged.
UNLOGGED_TIE = 0.2
# A batch keeps the orders after so many histories of so many actions, for so many steps.
MOST_KNOWN, LONGEST_RECURRING, LONGEST_KNOWN = 100, 16, 32


class FirstStep(NamedTuple):
    """The next action: its exact `probabilities`, and the `sampled` ones with their `weights`."""

    probabilities: Floats
    sampled: SampledSteps
    weights: Floats


class KnownOrder:
    """The `first` step and the longest `order` that samplers have drawn after one history."""

    first: FirstStep | None = None
    order: Order | None = None


class KnownOrders:
    """Lets the samplers of a batch share their actions, as many episodes begin in the same way.

    The times are not shared, since each episode has its own pace.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, KnownOrder] = {}

    def after(self, state: HistoryState, held: tuple[str, ...], endless: bool) -> KnownOrder:
        """What is known after a `state` of one particle, whose times do not bear on the order."""
        if len(state.histories) > LONGEST_RECURRING:
            return KnownOrder()
        latest = [state.latest.get(name, [np.nan]) for name in (*ACTIONS, "repeat", *held)]
        read = *latest, [endless, state.goal_is_informed], state.goals[:, 0], state.histories[:, 0]
        key = np.concatenate(read).tobytes()
        # The least recently used comes first.
        known = self._known[key] = self._known.pop(key, KnownOrder())
        if len(self._known) > MOST_KNOWN:
            del self._known[next(iter(self._known))]
        return known


class Sampler:
    """Draws `samples` futures from `state`. Where they are `endless`, no episode ends.

    Threads may share it without a lock: all that it keeps is a function of its arguments, and is
    replaced whole. A race can only repeat work.

    Args:
        state: Where the episode stands.
        process: What the steps are drawn from.
        held: The names of the latest covariates that hold through a future.
        seed: Picks the random numbers.
        samples: How many futures there are.
        endless: Whether the end is left to the forecast, which is told when that is.
        favoured: Logits that make the first action's draws go where the present will weigh them.
        orders: Those that other samplers of the same process and settings have drawn.

    Attributes:
        goal: Each sample's goal.
        particle: The column of `state` that each sample continues.
        reads_clock: Whether the steps are dated, and depend on when they come.
    """

    def __init__(
        self,
        state: HistoryState,
        process: Process,
        held: tuple[str, ...],
        seed: int,
        samples: int,
        endless: bool,
        favoured: Floats | None = None,
        orders: KnownOrders | None = None,
    ) -> None:
        self._arguments = state, process, held, seed, samples, endless, favoured
        self.state, self.process, self.samples, self._favoured = state, process, samples, favoured
        self.boundary = process.timing.boundary
        # Systematic sampling spreads the futures evenly over pairs of a goal and a particle.
        below = (state.goals * state.weights).ravel().cumsum()
        self._pairs = below.searchsorted((np.arange(samples) + 0.5) / samples * below[-1])
        self.goal, self.particle = np.divmod(self._pairs, len(state.weights))
        self._latest = latest = Covariates(state.latest.select(self.particle), goal=self.goal)
        lasting = Covariates({name: latest[name] for name in (*held, "goal") if name in latest})
        start = state.start[self.particle]
        zero = Covariates(start=latest.get("start", start) - start)
        if "week" in latest:
            zero["week"] = latest["week"] - start
        noise = pace_noise(seed, samples)
        self.conditions = Conditions(seed, endless, state.paces, noise, lasting, zero)
        self.can_end = self.conditions.can_end(process.timing)
        self.reads_clock = process.reads_times and "week" in latest
        self._placed: SampledSteps | None = None
        self._sampled: SampledSteps | None = None
        self._known = KnownOrder()
        if orders and favoured is None and len(state.weights) == 1 and not process.reads_times:
            self._known = orders.after(state, held, endless)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy samples again, so it is small and can be made while another thread samples."""
        return type(self), self._arguments

    def starting(self, start: Floats, last_end: Floats, until: float = math.inf) -> Self:
        """The sampler of the steps after the first, given its `start` and the end before it.

        It need not follow any future past the time `until`.
        """
        if not self.process.reads_times:
            return self
        times = start, self.state.start[self.particle], last_end
        first, later = self.first, object.__new__(type(self))
        vars(later).update(vars(self).copy(), conditions=self.conditions._replace(until=until))
        later._placed = rollout.placed(first.sampled, later.conditions, *times)
        return later

    def steps(self, count: int = 0) -> SampledSteps:
        """At least `count` steps with their durations, unless sampling finishes sooner."""
        sampled = self._sampled or self._placed or self.first.sampled
        while (done := len(sampled.durations)) < count and not sampled.finished:
            limits.SAMPLED_STEPS.check(self.samples * count)
            # Few at first, since most questions look only a little ahead.
            more = max(count - done, min(done // 2, LOOK_AHEAD))
            more = min(more, 4 * LOOK_AHEAD, int(limits.STEPS.most) - done)
            sampled = self._sampled = self._extended(sampled, more)
        return sampled

    def steps_within(self, seconds: Floats) -> SampledSteps:
        """The steps that start within each sample's own `seconds` of its first, and one more.

        Most futures need one or two, so this is far less work than as many steps for all.
        """
        sampled = self._placed or self.first.sampled
        while not sampled.finished:
            limits.SAMPLED_STEPS.check(self.samples * len(sampled.actions))
            sampled = rollout.extended(self.process, self.conditions, sampled, 1)
            # No future is left off before its first step is timed, so other questions can use that.
            self._sampled = self._sampled or sampled
            sampled = rollout.due_within(sampled, seconds)
        return sampled

    def _extended(self, sampled: SampledSteps, count: int) -> SampledSteps:
        if (known := self._known.order) and len(known.steps) > len(sampled.order.steps):
            sampled = sampled._replace(order=known)
        sampled = rollout.extended(self.process, self.conditions, sampled, count)
        if len(sampled.order.steps) <= LONGEST_KNOWN and not self.process.reads_times:
            self._known.order = sampled.order
        return sampled

    def next_action(self, now: float) -> Floats:
        """The exact distribution of the first step, given how long the wait has been by `now`."""
        state, exact = self.state, self.first.probabilities
        if len(state.weights) == 1:
            start, end = ((t - now).repeat(len(exact)) for t in (state.start, state.end))
            median = np.full((3, len(exact)), 0.5)
            exact = exact * self._timing_by_next_action.given_wait(start, end, median)[2]
        return np.asarray(exact / exact.sum())

    @property
    def first(self) -> FirstStep:
        """The next action, before the wait for it is taken into account."""
        first = self._known.first = self._known.first or self._first()
        return first

    def _first(self) -> FirstStep:
        state, process, samples = self.state, self.process, self.samples
        first, pair = distinct(self._pairs, state.goals.size)
        steps, histories_of = self._latest.select(first), process.transitions.carried
        histories = histories_of(state.histories[:, self.particle[first]], steps["goal"])
        probabilities = process.tilted(
            process.transitions.next_after(histories, steps["goal"]), steps
        )
        probabilities = self._given_wait(probabilities, self.particle[first])
        shares = np.bincount(pair) / samples
        if len(state.weights) == 1:
            shares = state.goals[self.goal[first], 0]
        exact = probabilities @ (shares / shares.sum())
        if len(state.goals) > 1 and not (state.goal_is_given or state.goal_is_informed):
            # The samples cannot hold every goal, so the answer that ignores it has an equal say.
            unknown = np.full(len(state.weights), len(state.goals))
            ignoring = process.transitions.next_action(state.histories, unknown)
            ignoring = self._given_wait(process.tilted(ignoring, state.latest), slice(None))
            exact = (exact + ignoring @ state.weights) / 2
        before = Frontier(np.arange(samples), histories, self._latest, np.ones(samples), pair)
        if self._favoured is None:
            sampled = rollout.first_step(process, self.conditions, before, probabilities[:, pair])
            if state.end_evidence is None:
                return FirstStep(exact, sampled, np.ones(samples))
            # The forecast weighs each sample by its own wait, which must not count twice.
            ends = sampled.actions[0] == self.boundary
            return FirstStep(exact, sampled, 1 / state.end_evidence[self.particle] ** ends)
        proposal = probabilities * np.exp(self._favoured)[:, None]
        totals = proposal.sum(axis=0)
        sampled = rollout.first_step(process, self.conditions, before, (proposal / totals)[:, pair])
        return FirstStep(exact, sampled, totals[pair] * np.exp(-self._favoured[sampled.actions[0]]))

    def _given_wait(self, probabilities: Floats, particles: Ints | slice) -> Floats:
        """The `probabilities` of what follows these `particles`, given any `end_evidence`."""
        if self.state.end_evidence is None:
            return probabilities
        weighed = probabilities.astype(float)
        weighed[-1] *= self.state.end_evidence[particles]
        return np.asarray(weighed / weighed.sum(axis=0))

    @cached_property
    def latest_timing(self) -> StepTiming:
        """The timing of the latest action to have begun, in each sample."""
        covariates = Covariates(self._latest, following=self.first.sampled.actions[0])
        noise = self.conditions.pace_noise
        return StepTiming(self.process.timing, covariates, self.state.paces, noise, self._unlogged)

    @cached_property
    def _unlogged(self) -> float:
        """If another action all but always starts with the latest, it is still what comes next.

        That is so where dates have no time of day, and a history stops amid one day's steps.
        """
        if len(self.state.weights) > 1 or not self.process.timing.relations.mean[TIE]:
            return 0.0
        timing = self.process.timing.step_timing(self._by_next_action, self.state.paces)
        return UNLOGGED_TIE * float(self.first.probabilities @ timing.relations[TIE]) ** 16

    @cached_property
    def _by_next_action(self) -> Covariates:
        """The first particle's latest action, with each thing that may follow it."""
        following = np.arange(self.boundary + 1)
        covariates = self.state.latest.select(np.zeros(len(following), dtype=int))
        covariates["following"] = following
        return covariates

    @cached_property
    def _timing_by_next_action(self) -> StepTiming:
        timing, paces = self.process.timing, self.state.paces
        return StepTiming(timing, self._by_next_action, paces, unlogged=self._unlogged)

    @cached_property
    def concurrent_durations(self) -> TimeDistribution:
        """The duration of each earlier action that is still running, in turn, for every sample."""
        count, duration = len(self.state.concurrent_starts), self.process.timing.duration
        covariates = self.state.concurrent.select(np.arange(count).repeat(self.samples))
        noise = np.tile(self.conditions.pace_noise[0], count)
        return duration.distribution(covariates, self.state.paces.duration, noise)
