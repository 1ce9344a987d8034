"""How far back the history matters, from many explanations."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.errors import InputError, NextactWarning
from nextact.explain.contributions import Explanation, explain
from nextact.forecasts.forecast import check_count
from nextact.models import Forecaster
from nextact.tasks.targets import starts_or_grid
from nextact.timeline import Dataset
from nextact.utils.progress import progress
from nextact.utils.text import span, table_text


@dataclass(frozen=True)
class Influence:
    """The mean size of a contribution, for the latest action or window, the one before, and so on.

    A past that does not reach so far back counts as zero there. `streams` sums over the windows.
    """

    labels: tuple[str, ...]
    sizes: tuple[float, ...]
    streams: dict[str, float]
    pasts: int

    @classmethod
    def of(cls, explanations: Iterable[Explanation], depth: int) -> Self:
        """From explanations that were all made to this `depth`."""
        listed = list(explanations)
        sizes: dict[int, float] = defaultdict(float)
        streams: dict[str, float] = defaultdict(float)
        reaches: dict[int, float] = defaultdict(float)
        for parts in (explanation.contributions for explanation in listed):
            now = max((part.end for part in parts), default=0.0)
            for part in parts:
                sizes[part.back] += abs(part.value) / len(listed)
                if part.stream is not None:
                    streams[part.stream] += abs(part.value) / len(listed)
                    reaches[part.back] = max(reaches[part.back], round(now - part.start, 6))

        def label(back: int) -> str:
            if back > depth:
                return "earlier"
            if streams:
                return f"up to {span(reaches[back])} ago"
            return "latest action" if back == 1 else f"{back - 1} before it"

        backs = sorted(sizes)
        return cls(
            tuple(map(label, backs)), tuple(sizes[b] for b in backs), dict(streams), len(listed)
        )

    def __repr__(self) -> str:
        total = sum(self.sizes) or 1.0
        rows: list[list[object]] = [
            [label, f"{100 * size:.1f}", f"{size / total:.0%}"]
            for label, size in (*zip(self.labels, self.sizes, strict=True), *self.streams.items())
        ]
        return table_text(
            [f"Mean of {self.pasts:,} pasts", "points", "share"], rows, numeric_from=1
        )


def influence(
    model: Forecaster,
    data: Dataset,
    *,
    features: bool = False,
    sample: int = 200,
    depth: int = 12,
    seed: int = 0,
    **question: Any,
) -> Influence:
    """Sum `explain` over a seeded `sample` of moments, which are the starts of actions.

    With `features`, labels are hidden and the moments come at a regular step. `question` is passed
    to `explain`.
    """
    check_count(sample, "sample", limits.SAMPLES)
    model.check_fitted()
    every = model.schema.usual_seconds if features else None
    moments = [
        (episode, now)
        for episode in data.values()
        for now in starts_or_grid(episode, every, episode.duration).tolist()
    ]
    if not moments:
        raise InputError("The data has no moment to explain. Give labels, or pass features=True.")
    chosen = np.sort(np.random.default_rng(seed).permutation(len(moments))[:sample])
    explanations = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Never seen in training", NextactWarning)
        for episode, now in progress([moments[number] for number in chosen], "Explaining"):
            past = episode.until(now).replace(**({"segments": None} if features else {}))
            ends_at = episode.duration if model.needs_length else None
            explanations.append(explain(model, past, depth=depth, ends_at=ends_at, **question))
    return Influence.of(explanations, depth)
