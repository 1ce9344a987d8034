"""Following the rows of an episode, at a constant cost for each, and saying where it stands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.recognition.averages import Averages
from nextact.models.semimarkov.recognition.chain import Filtered, under_way, weighed
from nextact.models.semimarkov.recognition.hypotheses import Hypotheses
from nextact.models.semimarkov.recognition.moments import horizons, latest_rows, update_interval
from nextact.models.semimarkov.recognition.pool import LONGEST_SILENCE, Pool, updates_before
from nextact.models.semimarkov.recognition.pooling import DirectAnswers
from nextact.models.semimarkov.recognition.recogniser import ROWS_AT_ONCE, Recogniser, observed_rows
from nextact.timeline import Schema, Stream
from nextact.utils.arrays import Floats


class Latest(NamedTuple):
    """A stream's `averages`, and the classifiers' `inputs` at its latest row."""

    averages: Averages
    inputs: Floats


class Belief(NamedTuple):
    """All that is kept of the rows so far. It is never changed, so it can be shared."""

    filtered: Filtered
    streams: Mapping[str, Latest]


class NearFuture(NamedTuple):
    """The `direct` answers for these `horizons`, in seconds, and as `pooled` with the filter's."""

    horizons: Floats
    direct: DirectAnswers
    pooled: Floats


class Estimate(NamedTuple):
    """The `hypotheses` of the past, the log evidence for each goal, and what lies just ahead."""

    hypotheses: Hypotheses
    goal_evidence: Floats
    near: NearFuture | None = None


@dataclass(frozen=True)
class StateEstimator:
    """Updates the filter of the `pool` at regular intervals, on the `recognisers`' evidence."""

    schema: Schema
    pool: Pool
    recognisers: Mapping[str, Recogniser]

    def initial(self) -> Belief:
        """The belief before any row."""
        return Belief(self.pool.chain.initial(), {})

    def observe(self, belief: Belief, streams: Mapping[str, Stream]) -> Belief:
        """The belief after the further rows of these `streams`, however they are batched."""
        while streams := {name: stream for name, stream in streams.items() if len(stream)}:
            until = min(stream.times[:ROWS_AT_ONCE][-1] for stream in streams.values())
            if all(len(stream) <= ROWS_AT_ONCE for stream in streams.values()):
                until = np.inf
            lots = {name: stream.until(until) for name, stream in streams.items()}
            belief = self._observe(belief, lots)
            streams = {name: streams[name][len(lot) :] for name, lot in lots.items()}
        return belief

    def estimate(self, belief: Belief, now: float) -> Estimate:
        """Where the episode stands at `now`."""
        pool, interval, ahead = self.pool, update_interval(self.schema), horizons(self.schema)
        evidence = np.zeros((len(self.recognisers), *pool.prior.shape))
        present, goal = np.zeros(len(evidence), bool), np.zeros(max(self.schema.goal_kinds, 1))
        recent = self._recent(belief)
        for number, (name, recogniser) in enumerate(sorted(self.recognisers.items())):
            if name in recent:
                times, inputs = recent[name]
                if latest_rows(times, np.array([now]), self.schema.streams[name].rate)[1][0]:
                    present[number] = True
                    evidence[number] = recogniser.action.evidence(inputs)[..., 0]
                if recogniser.goal is not None:
                    goal += pool.goal_powers[number] * recogniser.goal.evidence(inputs)[:, 0, 0]
        direct = pool.direct(evidence, present)

        filtered = self._advanced(belief.filtered, recent, np.array([now]))
        share = min(max(now / interval - filtered.updates, 0), 1)
        cells, followed = pool.chain.step(filtered.cells, share)
        expected = under_way(cells)
        pooled = [direct.pooled(0, expected)]
        weighed(cells, pooled[0] / (expected + 1e-300))
        later = pool.chain.expected(cells, ahead)[:-1]
        pooled += [direct.pooled(*each) for each in enumerate(later, 1)]
        found = pool.chain.traced(filtered, cells, followed, share)
        start, end = (np.maximum(now + interval * time, 0) for time in (found.start, found.end))
        near = NearFuture(interval * np.array(ahead), direct, np.array(pooled))
        return Estimate(found._replace(start=start, end=end), goal, near)

    def _observe(self, belief: Belief, streams: Mapping[str, Stream]) -> Belief:
        latest, recent = dict(belief.streams), self._recent(belief)
        arrivals: list[Floats] = [np.zeros(1)]
        for name, stream in streams.items():
            times, rows = observed_rows(repr(name), stream)
            if len(times):
                before = latest[name].averages if name in latest else None
                inputs, after = self.recognisers[name].encoder.follow(before, times, rows)
                latest[name] = Latest(after, inputs[-1:].copy())
                arrivals.append(times)
                if name in recent:
                    times, inputs = (
                        np.append(recent[name][0], times),
                        np.vstack([recent[name][1], inputs]),
                    )
                recent[name] = times, inputs
        return Belief(self._advanced(belief.filtered, recent, np.concatenate(arrivals)), latest)

    def _recent(self, belief: Belief) -> dict[str, tuple[Floats, Floats]]:
        return {n: (np.array([s.averages.time]), s.inputs) for n, s in belief.streams.items()}

    def _advanced(
        self, filtered: Filtered, recent: Mapping[str, tuple[Floats, Floats]], until: Floats
    ) -> Filtered:
        """After the updates before the times `until`, given each stream's `recent` inputs."""
        interval = update_interval(self.schema)
        due = updates_before(until, interval)
        if due.max() <= filtered.updates:
            return filtered
        due = np.unique(np.append(due, 0).clip(filtered.updates))
        counts = np.minimum(np.diff(due), LONGEST_SILENCE)
        numbers = np.arange(1, counts.sum() + 1) + (due[:-1] + counts - counts.cumsum()).repeat(
            counts
        )
        evidence = np.zeros((len(recent) or 1, len(self.pool.prior), len(numbers)))
        for found, (name, (times, inputs)) in zip(evidence, sorted(recent.items()), strict=False):
            rows, fresh = latest_rows(times, numbers * interval, self.schema.streams[name].rate)
            if fresh.any():
                found[:, fresh] = self.recognisers[name].action.evidence(inputs[rows[fresh]], 1)[
                    :, 0
                ]
        filtered = self.pool.chain.advance(filtered, self.pool.likelihoods(self.schema, evidence))
        return filtered._replace(updates=int(due[-1]))
