"""Sampled steps seen from one moment: what is left of the running actions, then those steps."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts import Futures, NextActionForecast, Probabilities, SampledForecast, Time
from nextact.forecasts.forecast import Departure, check_seconds, check_within
from nextact.forecasts.sampled import nearness
from nextact.models.semimarkov.context.model import Adjustment
from nextact.models.semimarkov.draws import PRESENT_BLOCK, thinned
from nextact.models.semimarkov.durations.log_time import TINY
from nextact.models.semimarkov.rollout import LONGEST_TO_FINISH, SampledSteps
from nextact.models.semimarkov.sampler import LOOK_AHEAD, Sampler
from nextact.timeline import Schema
from nextact.timeline.clock import Duration
from nextact.utils.arrays import Floats, Ints
from nextact.utils.seconds import DAY, HOUR

# A future counts as ending at a known time if it ends within about this share of the time left.
ENDING_TOLERANCE = 0.3
# One sampled order serves several endings: at most this many on average.
ENDINGS_A_SAMPLE = 3
# So many sampled steps are trusted over a direct answer of what is still to come.
SURE_STEPS = 8
# How far a question with no horizon looks, where the end is too far off to sample.
STEPS_WITHOUT_HORIZON = 100


class Present(NamedTuple):
    """For each sample: the segments already begun, (segments, samples), and the next start."""

    actions: Ints
    starts: Floats
    ends: Floats
    wait: Floats
    weights: Floats


class SemiMarkovForecast(SampledForecast):
    """Answers from a sampler's futures, and more exactly where rare actions need it.

    Like the sampler, it keeps only values that never change, so threads may share it.
    """

    def __init__(
        self,
        schema: Schema,
        now: float,
        ends_at: float | None,
        sampler: Sampler,
        adjustment: Adjustment,
    ) -> None:
        super().__init__(schema, now, None, ends_at=ends_at)
        self._sampler, self._state, self._adjustment = sampler, sampler.state, adjustment
        self._futures_by_depth: dict[int, Futures] = {}
        self._futures_by_horizon: dict[float, Futures] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves behind what was computed for earlier questions."""
        return type(self), (self.schema, self.now, self.ends_at, self._sampler, self._adjustment)

    def next_action(self) -> NextActionForecast:
        sampled = super().next_action()
        return sampled._replace(action=self._exact_next(sampled.action.over))

    def which_next(self) -> Probabilities:
        return self._exact_next(0.0) if self.ends_at is None else self.next_action().action

    def _exact_next(self, sampled_over: float) -> Probabilities:
        exact = self._next_probabilities
        over = exact[-1] if self.ends_at is None else sampled_over
        return Probabilities(self.schema.actions, exact[:-1] / exact[:-1].sum(), over=over)

    def starting_at(self, seconds: Duration) -> Probabilities:
        seconds = check_seconds(seconds)
        if self.ends_at is not None:
            return super().starting_at(seconds)
        # The few samples with many steps in this time are not worth waiting for.
        sampled, depth = self._steps_until(self._later, seconds, but_for=0.1)
        actions, starts = sampled.actions[: depth + 1], sampled.starts[: depth + 1]
        starts = np.where(actions < self._sampler.boundary, self._present.wait + starts, np.inf)
        weights = self._present.weights * nearness(starts, seconds)
        total = weights.sum()
        if not total:
            return Probabilities(self.schema.actions, self.next_action().action.array)
        steps = np.array([self._next_probabilities, *sampled.order.marginals[:depth]])
        steps = steps[:, :-1] + TINY
        smooth = weights.sum(axis=1) / steps.sum(axis=1) @ steps / total
        counted = np.bincount(actions.ravel(), weights.ravel(), len(smooth))[: len(smooth)] / total
        # Counts know which action suits this very moment, but are coarse in a large vocabulary.
        effective = total**2 / np.square(weights).sum()
        trust = effective**2 / (effective**2 + len(smooth) ** 2)
        return Probabilities(self.schema.actions, trust * counted + (1 - trust) * smooth)

    def occurs(self, within: Duration = math.inf) -> Probabilities:
        within = check_within(within)
        actions, ever = self.schema.actions, self._ever
        if ever and within == math.inf:
            return Probabilities(actions, ever[None], over=1, regroup=ever.__getitem__)
        sampled = super().occurs(within)

        def by(part: str | None) -> Floats:
            so_far = sampled.array if part is None else sampled.by(part).array
            if self._week is not None:
                so_far = np.maximum(so_far, self._begun_by_routine(within)[1][-1])
            return _toward(so_far, ever[part], sampled.over) if ever else so_far

        return Probabilities(actions, by(None), over=sampled.over, regroup=by)

    def time_until(self, action: str) -> Time:
        if self._ever is None and self._week is None:
            return super().time_until(action)
        futures, number = self.futures(), self.schema.actions.number(action)
        hits = futures.ahead & (futures.actions == number)
        starts = futures.first(hits, futures.starts, math.inf)
        grid, least = self._begun_by_routine(math.inf)
        times = np.unique(np.concatenate([starts, futures.over, grid, [math.inf]]))
        begun, over = ((t <= times[:, None]) @ futures.weights for t in (starts, futures.over))
        begun = np.maximum(begun, np.interp(times, grid, least[:, number]))
        if self._ever:
            begun = _toward(begun, self._ever[None][number], over)
        return Time(times, np.diff(begun[:-1], prepend=0, append=1).clip(0), clock=self.clock)

    def departure(self, action: str) -> Departure | None:
        state, actions, transitions = (
            self._state,
            self.schema.actions,
            self._sampler.process.transitions,
        )
        if len(state.weights) > 1 or (number := actions.index.find(action)) < 0:
            return None
        if (found := transitions.by_procedure(state.histories, state.goals[:, 0], number)) is None:
            return None
        usual, skipped = found
        answer = Probabilities(actions, usual[:-1] / usual[:-1].sum(), over=usual[-1])
        return Departure(answer, tuple(actions.names[each] for each in skipped))

    def final_action(self) -> Probabilities:
        self._check_it_ends()
        return super().final_action()

    def remaining(self) -> Time:
        self._check_it_ends()
        return super().remaining()

    def sample(self, seconds: float, steps: int) -> Futures:
        if self.ends_at is not None:
            return self._futures_to_known_end
        if seconds == math.inf and not self._sampler.can_end:
            seconds, steps = 0, max(steps, STEPS_WITHOUT_HORIZON)
        if not steps and 0 < seconds < math.inf and self._sampler.reads_clock:
            # A day's steps differ so in length that a few futures need far more than the rest.
            if seconds not in self._futures_by_horizon:
                later = self._later_until((self.now + seconds) * (1 + 1e-9))
                self._futures_by_horizon[seconds] = self._futures(
                    *self._steps_until(later, seconds)
                )
            return self._futures_by_horizon[seconds]
        sampled, depth = self._steps_until(self._later, seconds, at_least=steps)
        if depth not in self._futures_by_depth:
            self._futures_by_depth[depth] = self._futures(sampled, depth)
        return self._futures_by_depth[depth]

    def _occupancy(self, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        probabilities, idle, over = super()._occupancy(offsets)
        if (routine := self._sampler.process.routine) and self._week is not None:
            shares = np.column_stack([probabilities, idle])
            shares = routine(shares, self._state.latest.select(slice(1)), self._week, offsets)
            probabilities, idle = shares[:, :-1], shares[:, -1]
        return probabilities, idle, over

    def _begun_by_routine(self, seconds: float) -> tuple[Floats, Floats]:
        """Offsets up to `seconds`, and (offsets, actions): the least chance of having started.

        What the routine puts under way must have begun, though the samples may say less.
        """
        if self._week is None:
            return np.zeros(1), np.zeros((1, len(self.schema.actions)))
        last = min(seconds, DAY)
        offsets = np.append(np.arange(0, last, HOUR / 4), last)
        under_way = self._occupancy(offsets)[0]
        return offsets, np.maximum.accumulate(under_way - under_way[0]).clip(0)

    @cached_property
    def _week(self) -> float | None:
        """The moment of the week that is now, if there is a routine to go by."""
        state = self._state
        if self._sampler.process.routine is None or "week" not in state.latest:
            return None
        return float(state.latest["week"][0] + self.now - state.start[0])

    def _check_it_ends(self) -> None:
        if self.ends_at is None and not self._sampler.can_end:
            raise UnanswerableError(
                f"This model saw less than one ending in {LONGEST_TO_FINISH} actions, so it "
                "cannot say how an episode ends. Give ends_at, or fit on shorter, whole episodes."
            )

    def _goal_probabilities(self) -> Floats:
        prior = self._state.goals @ self._state.weights
        weights = self._present.weights if self.ends_at is None else self._endings.sum(axis=0)
        named = _reweighted(prior, self._sampler.goal, weights)[: len(self.schema.goals)]
        return np.asarray(named / named.sum())

    def _near_futures(self, seconds: float) -> Futures:
        """Futures that are each drawn only as far as `seconds`."""
        sampled = self._later.steps_within(seconds - self._present.wait)
        return self._futures(sampled, len(sampled.durations))

    def _steps_until(
        self, sampler: Sampler, seconds: float, *, but_for: float = 0.0, at_least: int = 0
    ) -> tuple[SampledSteps, int]:
        """The steps, and how many of them cover `seconds` in all samples `but_for` a share."""
        sampled, wait = sampler.steps(at_least), self._present.wait
        while True:
            due = (wait + sampled.starts <= seconds) & (sampled.actions < sampler.boundary)
            needed = due.sum(axis=1) > but_for * len(wait) if but_for else due.any(axis=1)
            depth = int(np.count_nonzero(needed))
            if depth < len(due) or sampled.finished:
                return sampled, min(max(depth, at_least), len(sampled.durations))
            sampled = sampler.steps(depth)

    @cached_property
    def _present(self) -> Present:
        sampler, state = self._sampler, self._state
        particle, samples = sampler.particle, sampler.samples
        start, before = state.start[particle] - self.now, state.end[particle] - self.now
        uniforms = sampler.conditions.uniforms(PRESENT_BLOCK)
        end, wait, likelihood = sampler.latest_timing.given_wait(start, before, uniforms)
        logits, shift, narrowing = self._adjustment
        likelihood = likelihood * sampler.first.weights
        if logits is not None:
            likelihood = likelihood * np.exp(logits)[sampler.first.sampled.actions[0]]
        if narrowing != 1:
            usual = sampler.latest_timing.given_wait(start, before, np.full_like(uniforms, 0.5))[1]
            factor = math.exp(shift) * (usual / wait.clip(TINY)).clip(1e-3, 1e3) ** (1 - narrowing)
            end, wait = np.where(end > 0, end * factor, end), wait * factor
        # The particles' own weights already allow for their waits.
        scale = np.bincount(particle) / np.maximum(np.bincount(particle, likelihood), TINY)
        actions = state.latest["action"][particle]
        if concurrent := len(state.concurrent_starts):
            starts = np.repeat(state.concurrent_starts - self.now, samples)
            rows = [sampler.conditions.uniforms(PRESENT_BLOCK + n)[4] for n in range(concurrent)]
            ends = sampler.concurrent_durations.draw_remaining(-starts, np.concatenate(rows))[0]
            actions = np.append(state.concurrent["action"].repeat(samples), actions)
            start, end = np.append(starts, start), np.append(ends, end)
        actions = np.where(actions < sampler.boundary, actions, -1)
        weights, shape = likelihood * scale[particle] / samples, (concurrent + 1, samples)
        return Present(
            actions.reshape(shape), start.reshape(shape), end.reshape(shape), wait, weights
        )

    @cached_property
    def _ever(self) -> dict[str | None, Floats] | None:
        """For actions (None) and each part, the direct probability of starting before the end.

        It is kept within what the first sampled steps allow, which near the end is everything.
        """
        state, actions = self._state, self.schema.actions
        # The direct answer knows nothing of a goal or an end that was given.
        if state.goal_is_given or not self._sampler.can_end:
            return None
        levels = self._sampler.process.transitions.occurrence(state.histories)
        if levels is None:
            return None
        futures, ever = self.futures(0, SURE_STEPS), {}
        ahead = futures.ahead & (futures.ahead.cumsum(axis=1) <= SURE_STEPS)
        goes_on = futures.weights @ (ahead.sum(axis=1) == SURE_STEPS)
        for part, level in zip((None, *actions.parts), levels, strict=True):
            labels = futures.actions if part is None else actions.part(part)[1][futures.actions]
            soon = futures.probability_of_any(ahead, labels, len(level))
            most = np.minimum(soon + goes_on, 1 - self._next_probabilities[-1])
            noise = np.minimum(2 * np.sqrt(soon * (1 - soon) / len(ahead)), 0.05)
            ever[part] = np.minimum(np.maximum(level @ state.weights, soon - noise), most)
        return ever

    @cached_property
    def _later(self) -> Sampler:
        """The sampler of the steps after the first."""
        return self._later_until(math.inf)

    def _later_until(self, time: float) -> Sampler:
        present = self._present
        return self._sampler.starting(self.now + present.wait, self.now + present.ends[-1], time)

    def _next_given_wait(self) -> Floats:
        """In proportion to the exact distribution of the first step, whenever the episode ends."""
        exact, logits = self._sampler.next_action(self.now), self._adjustment.logits
        return exact if logits is None else exact * np.exp(logits)

    @cached_property
    def _next_probabilities(self) -> Floats:
        """The exact distribution of the first step, given all that is known."""
        exact = self._next_given_wait()
        if self.ends_at is not None:
            ratio = self._endings.sum(axis=0) / self._present.weights
            exact = _reweighted(exact, self._sampler.first.sampled.actions[0], ratio)
        return np.asarray(exact / exact.sum())

    @cached_property
    def _endings(self) -> Floats:
        """(steps, samples): the weight of each future, if it ended in place of each step."""
        assert self.ends_at is not None
        left, present = max(self.ends_at - self.now, 1e-9), self._present
        # Steps are quickest drawn many at a time, so begin with as many as usually fill the time.
        schema = self.schema
        mean = (schema.seconds.sum() + schema.idle_seconds) / (
            schema.counts.sum() or len(schema.actions)
        )
        self._later.steps(int(left / max(mean, left / (4 * LOOK_AHEAD))))
        latest = left * (1 + 1.5 * ENDING_TOLERANCE)
        sampled, depth = self._steps_until(self._later, latest, but_for=0.1)
        starts = present.wait + sampled.starts[: depth + 1]
        miss = np.log(np.maximum(starts, TINY) / left) / ENDING_TOLERANCE
        # The kernel is Student's t with 5 degrees of freedom.
        distance = 1 + miss * miss / 5
        weights: Floats = np.array(sampled.order.endings[: depth + 1])
        weights /= distance * distance * distance
        weights[0] += TINY
        return np.asarray(weights * present.weights)

    @cached_property
    def _futures_to_known_end(self) -> Futures:
        """Cut endless samples where they could well end on time, and stretch them to fit."""
        assert self.ends_at is not None
        left, present, endings = max(self.ends_at - self.now, 1e-9), self._present, self._endings
        cuts, weights = thinned(endings.T.ravel(), ENDINGS_A_SAMPLE * endings.shape[1])
        chosen, steps = np.divmod(cuts, len(endings))
        sampled, depth = self._later.steps(len(endings) - 1), steps.max()
        starts = (present.wait + sampled.starts[: depth + 1]).take(chosen, axis=1)
        stretch = left / np.maximum(starts[steps, np.arange(len(steps))], left * 1e-9)
        kept = np.arange(depth)[:, None] < steps
        ends = np.vstack([present.ends[:, chosen], starts[:-1] + sampled.durations[:depth, chosen]])
        ends = np.minimum(np.where(ends > 0, ends * stretch, ends), left)
        ends[len(present.ends) :][~kept] = np.inf
        starts = np.where(kept, starts[:-1] * stretch, np.inf)
        actions = np.where(kept, sampled.actions[:depth, chosen], -1)
        return Futures(
            np.vstack([present.actions[:, chosen], actions]).T,
            np.vstack([present.starts[:, chosen], starts]).T,
            ends.T,
            weights,
            np.full(len(steps), left),
        )

    def _futures(self, sampled: SampledSteps, depth: int) -> Futures:
        """The segments already begun, followed by so many of the `sampled` steps."""
        present, boundary = self._present, self._sampler.boundary
        actions, starts = sampled.actions[: depth + 1], present.wait + sampled.starts[: depth + 1]
        over, reach = np.where(actions == boundary, starts, np.inf).min(axis=0), math.inf
        if depth >= limits.STEPS.most and np.isinf(over).mean() > 0.1:
            reach = float(np.median(starts[-1, np.isinf(over)]))
        # Only real steps have a duration.
        ends = np.concatenate([present.ends, starts[:-1] + sampled.durations[:depth]])
        real = ends < np.inf
        return Futures(
            np.where(real, np.concatenate([present.actions, actions[:-1]]), -1).T,
            np.where(real, np.concatenate([present.starts, starts[:-1]]), np.inf).T,
            ends.T,
            present.weights,
            np.maximum(over, np.where(real, ends, 0).max(axis=0)),
            reach,
        )


def _toward(sampled: Floats, ever: Floats, over: Floats | float) -> Floats:
    """The chance of having started: as `sampled` at first, and `ever` once it is `over`."""
    return np.asarray((1 - over) * np.minimum(sampled, ever) + over * ever)


def _reweighted(prior: Floats, drawn: Ints, weights: Floats) -> Floats:
    """Scale each outcome's prior by the mean weight of its samples, or of all if it has few."""
    totals = np.bincount(drawn, weights, len(prior)) + 2 * weights.mean()
    posterior: Floats = prior * totals / (np.bincount(drawn, minlength=len(prior)) + 2)
    return np.asarray(posterior / posterior.sum())
