import pytest

from nextact import Dataset, Episode, Segment


@pytest.fixture(scope="session")
def episodes():
    """`episodes(["a", "b"], ..., goals=[...])` is a dataset in which each action takes a second."""

    def build(*lists, goals=None):
        return Dataset(
            Episode(f"e{n}", [Segment(a, t, t + 1) for t, a in enumerate(actions)], goal=goal)
            for n, (actions, goal) in enumerate(
                zip(lists, goals or [None] * len(lists), strict=True)
            )
        )

    return build


@pytest.fixture(scope="session")
def after(episodes):
    """`after("a", "b")` is the past in which those were done."""
    return lambda *actions: episodes(actions)["e0"].until(len(actions))
