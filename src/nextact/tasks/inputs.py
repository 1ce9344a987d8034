"""The kinds of input that a forecast is made from, and showing a model no more than those."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nextact.errors import NextactWarning
from nextact.timeline import Dataset

# What a run may declare, and the kinds of input that a model must take for it.
INPUTS = {
    "labels": ("labels",),
    "inferred": ("labels",),
    "features": ("features",),
    "labels+features": ("labels", "features"),
}


def with_only(data: Dataset, inputs: str) -> Dataset:
    """`data` without what `inputs` does not declare. Its subjects see each other likewise."""
    if inputs == "features":
        return data.with_episodes(episode.replace(segments=None) for episode in data.values())
    if inputs != "labels+features" and any(episode.streams for episode in data.values()):
        return data.with_episodes(episode.replace(streams=None) for episode in data.values())
    return data


@contextmanager
def ignoring_unseen_actions() -> Iterator[None]:
    """Within this, an action that training lacks gives no warning. Held-out data often has one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Never seen in training", NextactWarning)
        yield
