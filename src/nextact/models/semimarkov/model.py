"""The default model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError, UnknownTimeError, option_name, unknown
from nextact.forecasts import Forecast, SampledForecast
from nextact.forecasts.partly_timed import PartlyTimedForecast
from nextact.models.base import Model, PlanEnd
from nextact.models.semimarkov.base import NO_CONTEXT, SemiMarkovBase
from nextact.models.semimarkov.context.encoder import ContextEncoder
from nextact.models.semimarkov.context.model import Adjustment, ContextModel
from nextact.models.semimarkov.covariates import Covariates
from nextact.models.semimarkov.durations.timing import TimingModel
from nextact.models.semimarkov.events import EventTable
from nextact.models.semimarkov.forecast import SemiMarkovForecast
from nextact.models.semimarkov.label_sample import LabelSample
from nextact.models.semimarkov.optimiser import Weights
from nextact.models.semimarkov.planning import StateSequences
from nextact.models.semimarkov.procedure.matching import MatchedData
from nextact.models.semimarkov.procedure.prior import ProcedurePrior
from nextact.models.semimarkov.procedure.timing import timing_without_logs, with_written_times
from nextact.models.semimarkov.recognition.estimator import Estimate, StateEstimator
from nextact.models.semimarkov.recognition.forecast import PooledForecast
from nextact.models.semimarkov.recognition.held_out import HeldOut
from nextact.models.semimarkov.recognition.moments import Moments
from nextact.models.semimarkov.recognition.particle_filter import ParticleFilter
from nextact.models.semimarkov.recognition.pool import Pool
from nextact.models.semimarkov.recognition.recognised_labels import particles_of_recognised
from nextact.models.semimarkov.recognition.recogniser import fit_recogniser, observed_rows
from nextact.models.semimarkov.recognition.released import ParticleEstimator
from nextact.models.semimarkov.replay import fit_routine
from nextact.models.semimarkov.rollout import Process
from nextact.models.semimarkov.transitions.base import TransitionModel
from nextact.models.semimarkov.transitions.network import NetworkTransitions, TransitionNetwork
from nextact.models.semimarkov.transitions.occurrence import OccurrenceModel
from nextact.models.semimarkov.transitions.training import Trial, fit_transitions
from nextact.models.tracker import Tracker
from nextact.tasks import Task
from nextact.timeline import Dataset, Observation, Past, Stream
from nextact.timeline.procedure import Procedure
from nextact.utils.arrays import Array, Floats
from nextact.utils.files import PathLike
from nextact.utils.storable import SavedFormat

# How many steps are held out in turn, to learn from what the network gets wrong on them.
HELD_OUT, HELD_OUT_WITH_CONTEXT = 1500, 30_000


def _rename_prospects_and_traces(settings: dict[str, Any], state: dict[str, Any]) -> None:
    state["occurrence"] = state.pop("prospects")
    state["weights"]["features"] = state["weights"].pop("traces")


def _add_ngrams(settings: dict[str, Any], state: dict[str, Any]) -> None:
    state["ngrams"] = state["goal_ngrams"] = ()


def _add_pool(settings: dict[str, Any], state: dict[str, Any]) -> None:
    state["pool"] = state["held_out"] = None


def _add_label_sample(settings: dict[str, Any], state: dict[str, Any]) -> None:
    state["label_sample"] = None


def _add_prior(settings: dict[str, Any], state: dict[str, Any]) -> None:
    state["prior"] = None


class SemiMarkov(SemiMarkovBase):
    """The default model: transitions, durations, gaps, pace, the goal and the episode's end.

    It forecasts from a past's labels if there are any, and otherwise recognises the past from its
    streams. One fit answers every task, and it needs no settings.

    Args:
        seed: Seeds fitting and sampling.
        samples: The number of futures behind each forecast. The default is 512, and as few as 64
            in a large vocabulary.
        procedure: A file of written steps, or what `read_procedure` made of one. It is a prior
            that the data outweighs as it grows, and with it the data may be empty.

    Examples:
        >>> import nextact
        >>> model = SemiMarkov(samples=128).fit(nextact.datasets.simulate(20))
        >>> past = Past(12.0, [("take metal base", 0, 5), ("fit motor", 5, None)])
        >>> model.forecast(past).goal().top(1)[0][0]
        'fan'
    """

    reads_context = True
    # Those of a model file of version 0.1 are of another class, and it has no pool.
    recognisers: dict[str, Any]
    pool: Pool | None
    held_out: HeldOut | None
    label_sample: LabelSample | None
    procedure: Procedure | None = None
    prior: ProcedurePrior | None
    # The network's. There are none without logs.
    weights: Weights
    saved_format = SavedFormat(
        "semimarkov",
        [_rename_prospects_and_traces, _add_ngrams, _add_pool, _add_label_sample, _add_prior],
    )

    def __init__(
        self,
        seed: int = 0,
        samples: int | None = None,
        procedure: PathLike | Procedure | None = None,
    ) -> None:
        super().__init__(seed, samples)
        if not isinstance(procedure, Procedure | None):
            from nextact.readers.procedure.pipeline import read_procedure

            procedure = read_procedure(procedure)
        self.procedure = procedure

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k != "procedure" or v is not None}

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        if self.procedure is None:
            return super().fit(data, task)
        data = MatchedData(data, self.procedure)
        if data.schema.counts.any():
            return super().fit(data, task)
        Model.fit(self, data, task)
        self.context, self.recognisers, self.weights = NO_CONTEXT, {}, {}
        self.pool = self.held_out = self.label_sample = self._cache = None
        self.timing = timing_without_logs(data.procedure, self.schema)
        self.sequences = StateSequences.empty(len(self.schema.actions), self.schema.goal_kinds)
        self._fit_prior(data, None, [])
        self._build()
        return self

    def _fit(self, data: Dataset, events: EventTable) -> None:
        network = TransitionNetwork(self.schema)
        encoder, steps = ContextEncoder.of(events)
        lasting, changing = encoder.sources("week" in steps)
        self.timing = TimingModel.fit(events, self.schema, steps, [*lasting, *changing])
        rich = lasting or changing or any(episode.participants for episode in events.episodes)
        wanted = HELD_OUT_WITH_CONTEXT if rich else HELD_OUT
        fitted, trials = fit_transitions(network, events, self.seed, wanted)
        self.weights, self.corrections = fitted.weights, fitted.corrections
        self.ngrams, self.goal_ngrams = fitted.ngrams, fitted.goal_ngrams
        self._fit_prior(data, events, trials)
        transitions: TransitionModel = fitted
        if self.prior:
            # Context amends the answers that the procedure has had its say in.
            transitions = self.prior.transitions(self.schema, fitted)
            trials = [self.prior.in_trial(trial, self.schema, events) for trial in trials]
        self.context = ContextModel.fit(encoder, self.schema, events, steps, trials, self.timing)
        if not self.context.overlapping:
            process = Process(transitions, self.timing, self.context.order)
            routine = fit_routine(process, self.schema, events, steps, encoder.held)
            self.context = replace(self.context, routine=routine)
        self.occurrence = OccurrenceModel.fit(network.encoder, events, self.seed)
        self.label_sample = LabelSample.of(data, self.seed)
        self._fit_recognition(data)

    def _fit_prior(self, data: Dataset, events: EventTable | None, trials: list[Trial]) -> None:
        self.prior = None
        if isinstance(data, MatchedData):
            self.prior = ProcedurePrior.fit(data, events, trials)
            self.sequences = self.prior.with_passes(self.sequences, self.seed)
            written = data.procedure, self.schema, data.followed
            self.timing = with_written_times(self.timing, *written, events)

    def _fit_recognition(self, data: Dataset) -> None:
        self.recognisers, self.pool, self.held_out = {}, None, None
        if self.schema.streams:
            moments = Moments(data)
            streams = {name: fit_recogniser(moments, name) for name in sorted(self.schema.streams)}
            self.recognisers = {name: stream.recogniser for name, stream in streams.items()}
            self.pool, self.held_out = Pool.fit(moments, list(streams.values()))

    def _build(self) -> None:
        logged = None
        if self.weights:
            network, counts = TransitionNetwork(self.schema), (self.ngrams, self.goal_ngrams)
            self._transitions = logged = NetworkTransitions(
                network.goals, network, self.weights, self.corrections, *counts, self.occurrence
            )
        self._untimed = self.prior.untimed(self.schema) if self.prior else ()
        if self.prior:
            self._transitions = self.prior.transitions(self.schema, logged)
        self._particle_filter = ParticleFilter(self.schema, self._transitions, self.timing)
        self._estimator = (
            ParticleEstimator(self.schema, self._particle_filter, self.recognisers)
            if self.pool is None
            else StateEstimator(self.schema, self.pool, self.recognisers)
        )

    @property
    def untimed(self) -> tuple[str, ...]:
        self.check_fitted()
        return self._untimed

    @property
    def context_used(self) -> tuple[str, ...]:
        """What forecasts read, of "clock", "subject", "others" and the names of columns."""
        self.check_fitted()
        return self.context.encoder.names(self.context.columns | self.timing.columns)

    def forecast(
        self, past: Past, *, goal: str | None = None, ends_at: float | None = None
    ) -> Forecast:
        self.check(past, goal, ends_at)
        if ends_at is not None and self._untimed and not self.weights:
            raise UnknownTimeError(
                f"No time is given for {self._untimed[0]}, so the end's time tells nothing. "
                f"Drop {option_name('ends_at')}."
            )
        if past.segments is not None and not past.recognised:
            return self._as_far_as_timed(super().forecast(past, goal=goal, ends_at=ends_at))
        if past.segments is None:
            estimate = self._estimator.estimate(self._filtered(past), past.now)
        else:
            particles = particles_of_recognised(past, self.schema, self._particle_filter)
            estimate = Estimate(particles.hypotheses, np.zeros(1))
        return self._forecast_of(estimate, past, goal, ends_at)

    def track(self) -> Tracker:
        self.check_fitted()
        return FilterTracker(self._with_cache())

    def unfamiliarity(self, stream: str, row: ArrayLike) -> float:
        """How far a `row` of this `stream` is from the rows of training. Above 1 is unfamiliar.

        It is 0 for a model file of version 0.1, which keeps no rows.
        """
        self.check_fitted()
        if stream not in self.recognisers:
            raise unknown("stream", stream, self.recognisers)
        rows, recogniser = Stream([0], np.reshape(row, (1, -1))), self.recognisers[stream]
        self.schema.streams[stream].check(stream, rows)
        if self.pool is None:
            return 0.0
        standard = recogniser.encoder.standardised(observed_rows(repr(stream), rows)[1])
        return float(recogniser.familiarity(standard)[0])

    def _forecast_of(
        self, estimate: Estimate, past: Past, goal: str | None, ends_at: float | None
    ) -> Forecast:
        hypotheses, evidence, near = estimate
        if near is not None and self.pool is not None:
            hypotheses = hypotheses.under(self._transitions, self.pool.chain.following)
        state = hypotheses.state(self._transitions, self.timing, evidence, self._goal_number(goal))
        known = self.context.encoder.in_past(past, np.array([past.now]), np.array([-1.0]))
        latest = Covariates(state.latest | known.select(np.zeros(len(state.start), dtype=int)))
        if "week" in known:
            latest.set_clock(known["week"] - past.now + state.start)
        state = self.context.informed(replace(state, latest=latest))
        # A model file of version 0.1 has no `near`, and answers from rows as it did.
        if ends_at is None and (near is not None or past.recognised):
            state = state.waited_until(past.now, self.timing)
        sampler = self._sampler(state, ends_at)
        if near is None:
            forecast = SemiMarkovForecast(self.schema, past.now, ends_at, sampler, Adjustment())
        else:
            forecast = PooledForecast(self.schema, past.now, ends_at, sampler, near)
        return self._as_far_as_timed(forecast)

    def _as_far_as_timed(self, forecast: Forecast) -> Forecast:
        if self.weights and not self._untimed:
            return forecast
        assert isinstance(forecast, SampledForecast)
        return PartlyTimedForecast(forecast, self._untimed)

    def _filtered(self, past: Past) -> Any:
        """Filter the past's rows. A later cut of the streams last filtered goes on from there."""
        cache = self._shared_work()
        streams = {name: s for name, s in past.streams.items() if name in self.recognisers}
        done, belief = cache.get("belief", ({}, None))
        if done.keys() != streams.keys() or not all(streams[n].extends(done[n]) for n in done):
            done, belief = {}, self._estimator.initial()
        new = {name: stream[len(done.get(name, ())) :] for name, stream in streams.items()}
        belief = self._estimator.observe(belief, new)
        cache["belief"] = streams, belief
        return belief

    def _plan_end(self, end: PlanEnd, which: int) -> Floats:
        if not (isinstance(end, Observation) and self.recognisers):
            return super()._plan_end(end, which)
        seen = {name: np.atleast_2d(r) for name, r in end.rows.items() if name in self.recognisers}
        if not seen:
            raise InputError(f"An observation needs rows of {' or '.join(self.recognisers)}.")
        for name, rows in seen.items():
            self.schema.streams[name].check(name, Stream(np.zeros(len(rows)), rows))
        evidence = np.zeros(len(self.schema.actions))
        for name, rows in seen.items():
            three = rows[np.linspace(0, len(rows) - 1, 3).round().astype(int)].astype(np.float32)
            evidence += self.recognisers[name].plan_ends[which].evidence(three)
        return np.asarray(np.exp(evidence) * (self.schema.counts + 0.1))


class FilterTracker(Tracker):
    """Filters each row as it comes, at constant cost, and keeps none."""

    model: SemiMarkov

    def reset(self) -> None:
        super().reset()
        self._belief: Any = None

    def add_row(self, name: str, time: float, row: Array) -> None:
        self.add_masked_row(name, Stream([time], row[None]))

    def add_masked_row(self, name: str, row: Stream) -> None:
        estimator = self.model._estimator
        belief: Any = self._belief or estimator.initial()
        self._belief = estimator.observe(belief, {name: row})

    def forecast_from(self, past: Past, goal: str | None, ends_at: float | None) -> Forecast:
        if past.segments is not None or self._belief is None:
            return super().forecast_from(past, goal, ends_at)
        self.model.check(past, goal, ends_at)
        estimate = self.model._estimator.estimate(self._belief, past.now)
        return self.model._forecast_of(estimate, past, goal, ends_at)
