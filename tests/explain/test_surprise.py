import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import nextact
from nextact import Episode, Segment
from nextact.datasets.simulator import OPTIONAL
from nextact.explain import remarks, surprises


@pytest.fixture(scope="module")
def model():
    return nextact.fit(nextact.datasets.simulate(60, seed=0))


def episode_of(*actions):
    return Episode("one", [Segment(name, 10 * n, 10 * n + 10) for n, name in enumerate(actions)])


@pytest.mark.slow
def test_skipped_steps_stand_out_from_ordinary_ones(model):
    rng = np.random.default_rng(0)
    ordinary, after_a_skip = [], []
    for episode in nextact.datasets.simulate(12, seed=1).values():
        ordinary += surprises(model, episode)
        steps = list(episode.segments)
        skip = rng.choice([n for n in range(1, 6) if steps[n].action not in OPTIONAL])
        early = Segment(steps[skip + 1].action, steps[skip].start)
        after_a_skip += surprises(model, Episode("skip", [*steps[:skip], early]))[-1:]
    is_skip = [False] * len(ordinary) + [True] * len(after_a_skip)
    assert roc_auc_score(is_skip, [s.bits for s in ordinary + after_a_skip]) > 0.95
    assert np.mean([s.flagged for s in ordinary]) < 0.05
    assert np.mean([s.flagged for s in after_a_skip]) > 0.7


def test_the_skipped_step_is_named(model):
    *before, last = surprises(model, episode_of("take metal base", "fit socket", "fit shade"))
    assert not any(surprise.flagged for surprise in before)
    assert (last.flagged, last.expected, last.skipped) == (True, "wire switch", ("wire switch",))


@pytest.mark.filterwarnings("ignore:Never seen")
def test_an_action_never_seen_is_flagged(model):
    (surprise,) = surprises(model, episode_of("juggle"))
    assert (surprise.probability, surprise.flagged) == (0, True)
    assert np.isfinite(surprise.bits)


def test_a_skipped_step_is_told_from_one_that_comes_late(model):
    start = "take metal base", "fit socket"
    skipped = remarks(surprises(model, episode_of(*start, "fit shade", "screw on cover")))
    swapped = remarks(surprises(model, episode_of(*start, "fit shade", "wire switch")))
    assert skipped[:3] == [None, None, "skipped: wire switch"]
    assert swapped[:3] == [None, None, "out of order: it came before wire switch"]
