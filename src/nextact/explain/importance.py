"""How far back the history matters, from many explanations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np

from nextact import limits
from nextact.errors import InputError
from nextact.explain.contributions import Explanation, explain
from nextact.explain.cuts import forecast_cuts
from nextact.forecasts.forecast import check_count
from nextact.models import Model
from nextact.tasks.inputs import ignoring_unseen_actions, with_only
from nextact.tasks.targets import starts_or_grid
from nextact.timeline import Dataset
from nextact.utils.progress import progress
from nextact.utils.text import span, table_text


@dataclass(frozen=True)
class Influence:
    """How much each part of the past counts, by how far back it is. Printed, it is a table.

    Attributes:
        labels: The latest action or window, the one before, and so on, in words.
        sizes: For each, the mean size of its contribution. It counts as zero in a past that does
            not go so far back.
        streams: For each stream, the same summed over its windows. Empty, from labels.
        pasts: How many pasts were explained.
    """

    labels: tuple[str, ...]
    sizes: tuple[float, ...]
    streams: dict[str, float]
    pasts: int

    @classmethod
    def of(cls, explanations: Sequence[Explanation], depth: int) -> Self:
        """From explanations that were all made to this `depth`."""
        sizes: dict[int, float] = defaultdict(float)
        streams: dict[str, float] = defaultdict(float)
        ages: dict[int, float] = defaultdict(float)
        for parts in (explanation.contributions for explanation in explanations):
            now = max((part.end for part in parts), default=0.0)
            for part in parts:
                sizes[part.back] += abs(part.value) / len(explanations)
                if part.stream is not None:
                    streams[part.stream] += abs(part.value) / len(explanations)
                    ages[part.back] = max(ages[part.back], round(now - part.start, 6))

        def label(back: int) -> str:
            if back > depth:
                return "earlier"
            if streams:
                return f"up to {span(ages[back])} ago"
            return "latest action" if back == 1 else f"{back - 1} before it"

        backs = sorted(sizes)
        means = tuple(sizes[back] for back in backs)
        return cls(tuple(map(label, backs)), means, dict(streams), len(explanations))

    def __repr__(self) -> str:
        total = sum(self.sizes) or 1.0
        rows = [
            [label, f"{100 * size:.1f}", f"{size / total:.0%}"]
            for label, size in (*zip(self.labels, self.sizes, strict=True), *self.streams.items())
        ]
        header = [f"Mean of {self.pasts:,} pasts", "points", "share"]
        return table_text(header, rows, numeric_from=1)


def influence(
    model: Model,
    data: Dataset,
    *,
    features: bool = False,
    sample: int = 200,
    depth: int = 12,
    seed: int = 0,
    **question: Any,
) -> Influence:
    """How far back the history matters to a model: `explain`, averaged over many moments.

    Args:
        model: A fitted model that forecasts. One that needs an episode's length is told it.
        data: The episodes to explain, best held out from its training.
        features: Hide every subject's labels, and take moments at a regular step. Otherwise the
            moments are the starts of actions.
        sample: The most moments to explain.
        depth: So many actions or windows are told apart. All that is older counts as one.
        seed: Draws the sample.
        question: The keywords of `explain` that say which answer, such as `question="goal"`.

    Raises:
        InputError: The data has no moment to explain, or the model cannot take it.
        UnanswerableError: The model only plans, or does not answer this question.

    Examples:
        >>> import nextact
        >>> model = nextact.fit(nextact.datasets.simulate(20), "markov")
        >>> found = influence(model, nextact.datasets.simulate(2, seed=1), depth=2)
        >>> found.labels
        ('latest action', '1 before it', 'earlier')
        >>> found.sizes[0] > 10 * found.sizes[1]
        True
    """
    check_count(sample, "sample", limits.SAMPLES)
    model.check_fitted()
    every = None
    if features:
        data, every = with_only(data, "features"), model.schema.usual_seconds
    moments = [
        (episode, now)
        for episode in data.values()
        for now in starts_or_grid(episode, every, episode.duration).tolist()
    ]
    if not moments:
        raise InputError("The data has no moment to explain. Give labels, or pass features=True.")
    chosen = np.sort(np.random.default_rng(seed).permutation(len(moments))[:sample])

    question = {"context": False, **question}

    def explanations() -> Iterator[Explanation]:
        for episode, cuts in groupby((moments[number] for number in chosen), key=itemgetter(0)):
            pasts = [episode.until(now) for _, now in cuts]
            forecasts = forecast_cuts(model, episode, pasts, question.get("goal"))
            end = episode.duration if model.needs_length else None
            for past, forecast in zip(pasts, forecasts, strict=True):
                yield explain(model, past, forecast=forecast, depth=depth, ends_at=end, **question)

    with ignoring_unseen_actions():
        return Influence.of(list(progress(explanations(), "Explaining", len(chosen))), depth)
