"""How the streams' answers and the filter's are put together, and fitting that on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextact.models.semimarkov.optimiser import log_frequencies, softmax
from nextact.models.semimarkov.recognition.chain import Chain, Filtered, Runs, under_way, weighed
from nextact.models.semimarkov.recognition.classifier import PRIOR_SHARE
from nextact.models.semimarkov.recognition.held_out import HeldOut
from nextact.models.semimarkov.recognition.moments import (
    Moments,
    horizons,
    latest_rows,
    update_interval,
)
from nextact.models.semimarkov.recognition.pooling import (
    DirectAnswers,
    evidence_of,
    fit_powers,
)
from nextact.models.semimarkov.recognition.recogniser import (
    Validated,
    goal_cases,
    goal_labels,
)
from nextact.timeline import Schema
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.storable import storable

# A classifier's mistakes last, so its rows count as one observation in so many usual actions.
CORRELATION_TIME = 0.3
# After a longer silence, the filter goes on as if only so many updates had passed.
LONGEST_SILENCE = 320
# Keeps news from resting on the ratio of two tiny probabilities.
NEWS_FLOOR = 0.1
CELLS_AT_ONCE = 200_000


@storable("Pool")
@dataclass(frozen=True, eq=False)
class Pool:
    """The filter, and how far it and each stream count. Streams are in the order of their names.

    Attributes:
        prior: (classes, targets): the frequencies in training.
        forgetting: For each target, how far the filter gives way when all streams are present.
        powers: (2, streams, targets): how far each stream's direct answer counts, and its news.
        sequels: (targets, classes, classes): the frequencies of each target, given what is under
            way. It is empty in a large vocabulary, where no news is told apart.
        shares: Each stream's share of what they tell. The filter gives way only to those present.
        goal_powers: How far each stream counts for the goal.
    """

    chain: Chain
    prior: Floats
    forgetting: Floats
    powers: Floats
    sequels: Floats
    shares: Floats
    goal_powers: Floats

    def likelihoods(self, schema: Schema, evidence: Floats) -> Floats:
        """(updates, classes) for the filter, from each stream's `evidence` of the present."""
        prior = self.prior[:, :1]
        floored = sum(evidence_of(softmax(e + np.log(prior)), prior, PRIOR_SHARE) for e in evidence)
        tempering = min(update_interval(schema) / (CORRELATION_TIME * schema.usual_seconds), 1)
        return np.asarray(np.exp(tempering * floored).T)

    def direct(self, evidence: Floats, present: Bools) -> DirectAnswers:
        """From each stream's `evidence`, (classes, targets, ...), and whether it is `present`."""
        forgetting = np.multiply.outer(self.forgetting, self.shares @ present)
        whole, news = np.einsum(
            "kst,ksct...->kct...", self.powers, [evidence, self._news(evidence)]
        )
        return DirectAnswers(whole + news, news, forgetting, self.prior)

    def _news(self, evidence: Floats) -> Floats:
        """Each stream's `evidence`, less what would follow from its view of the present alone."""
        news, prior = np.zeros_like(evidence), self.prior[..., None]
        if not len(self.sequels):
            return news
        for found, own in zip(news, evidence, strict=True):
            found, own = (each.reshape(*self.prior.shape, -1) for each in (found, own))
            told = softmax(own + np.log(prior))
            implied = (self.sequels[1:] @ told[:, 0]).swapaxes(0, 1)
            found[:, 1:] = evidence_of(told[:, 1:], prior[:, 1:], NEWS_FLOOR)
            found[:, 1:] -= evidence_of(implied, prior[:, 1:], NEWS_FLOOR)
        return np.asarray(news * np.any(evidence, axis=(1, 2), keepdims=True))

    @classmethod
    def fit(cls, moments: Moments, streams: list[Validated]) -> tuple[Self, HeldOut]:
        """From the held-out evidence of the `streams`, with the filter run over it."""
        schema, (runs, run_folds) = moments.schema, moments.runs()
        actions, ahead = len(schema.actions), horizons(schema)
        evidence = np.array([stream.action for stream in streams])
        present = np.array([stream.present for stream in streams])
        count = present.shape[1]
        labels, rows = moments.labels[:count], np.arange(count)
        prior = np.exp(log_frequencies(moments.labels, actions + 1)).astype(float)
        gains = [
            np.log(softmax(e[:, 0] + np.log(prior[:, :1])) / prior[:, :1])[
                labels[:, 0], rows
            ].mean()
            for e in evidence
        ]
        shares = np.maximum(gains, 0) + 1e-3
        usual = np.append(0.5, np.repeat([len(streams) ** -0.5, 0], len(streams)))
        powers = np.tile(usual[:, None], labels.shape[1])
        chains = [
            Chain.fit(Runs(*(column[run_folds != fold] for column in runs)), actions)
            for fold in range(moments.fold_count)
        ]
        chain, goal_powers = Chain.fit(runs, actions), _goal_powers(moments, streams)
        # It holds views of the powers, so it follows them as they are fitted.
        by_stream, sequels = powers[1:].reshape(2, len(streams), -1), _sequels(moments, prior)
        pool = cls(chain, prior, powers[0], by_stream, sequels, shares / shares.sum(), goal_powers)
        sources = np.concatenate([evidence, pool._news(evidence)])
        likelihoods = pool.likelihoods(schema, evidence[:, :, 0])

        def fit_target(target: int, expected: Floats) -> None:
            classes = len(expected)
            away = -(pool.shares @ present) * evidence_of(expected, prior[:classes, target, None])
            opinions = np.concatenate([away[None], sources[:, :classes, target]])
            known = labels[:, target] < classes
            base, truth = np.log(expected[:, known] + 1e-12), labels[known, target]
            powers[:, target] = fit_powers(
                base, opinions[..., known], truth, usual, moments.segments
            )

        # Later horizons start from the pooled present, so that is fitted first.
        now = np.hstack([under_way(c).T for _, _, c in _replayed(moments, chains, likelihoods)])
        fit_target(0, now)
        factors = (pool.direct(evidence, present).pooled(0, now) / (now + 1e-300)).T
        lots = [
            chain.expected(weighed(cells, factors[places]), ahead)
            for chain, places, cells in _replayed(moments, chains, likelihoods)
        ]
        expected = [now, *(np.vstack(each).T for each in zip(*lots, strict=True))]
        for target in range(1, len(expected)):
            fit_target(target, expected[target])
        direct = pool.direct(evidence, present)
        held_out = HeldOut.of(
            update_interval(schema) * np.array(ahead),
            np.array([direct.pooled(*each) for each in enumerate(expected[:-1])]),
            labels.T[:-1],
            moments.episode[:count],
            moments.times[:count],
            moments.spacing,
        )
        return replace(pool, forgetting=powers[0].copy(), powers=by_stream.copy()), held_out


def updates_before(times: Floats, interval: float) -> Ints:
    """The number of the last update before each time. One at that very time is yet to be made."""
    return np.asarray(np.maximum(np.ceil(times / interval - 1e-3) - 1, 0), int)


def _replayed(
    moments: Moments, chains: list[Chain], likelihoods: Floats
) -> Iterator[tuple[Chain, slice, Floats]]:
    """The filter's cells at the first moments, in lots, each with its chain and their places."""
    interval, count = update_interval(moments.schema), len(likelihoods)
    at_once = max(CELLS_AT_ONCE // chains[0].hazard.size, 1)
    likelihoods = np.vstack([likelihoods, np.ones(likelihoods.shape[1])])
    for _, places in moments.each():
        first, stop = places.start, min(places.stop, count)
        if first >= stop:
            continue
        chain, times = chains[moments.folds[first]], moments.times[first:stop]
        filtered, due = chain.initial(), updates_before(times, interval)
        for start in range(0, len(times), at_once):
            cells = []
            for number in due[start : start + at_once].tolist():
                if number > filtered.updates:
                    numbers = np.arange(filtered.updates, number)[-LONGEST_SILENCE:] + 1
                    latest, fresh = latest_rows(times, numbers * interval, 1 / moments.spacing)
                    filtered = chain.advance(
                        filtered, likelihoods[np.where(fresh, first + latest, -1)]
                    )
                    filtered = Filtered(number, filtered.cells, filtered.trail[:0])
                cells.append(filtered.cells)
            lot = slice(start, start + len(cells))
            share = (times[lot] / interval - due[lot]).clip(0, 1)[:, None, None, None]
            yield (
                chain,
                slice(first + lot.start, first + lot.stop),
                chain.step(np.array(cells), share)[0],
            )


def _sequels(moments: Moments, prior: Floats) -> Floats:
    if len(horizons(moments.schema)) == 1:
        return np.zeros((0, 0, 0))
    counts = np.repeat(prior.T[:, :, None], len(prior), axis=2)
    np.add.at(counts, (np.arange(len(counts)), moments.labels, moments.labels[:, :1]), 1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _goal_powers(moments: Moments, streams: list[Validated]) -> Floats:
    usual = np.full(len(streams), len(streams) ** -0.5)
    evidence = np.array([stream.goal[:, 0] for stream in streams if stream.goal is not None])
    if not len(evidence):
        return usual
    labels, count = goal_labels(moments), evidence.shape[2]
    base = log_frequencies(labels[:, None], evidence.shape[1]).repeat(count, axis=1)
    return fit_powers(base, evidence, labels[:count], usual, goal_cases(moments))
