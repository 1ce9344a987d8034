from collections import Counter

import numpy as np
import pytest

from nextact import InputError
from nextact.datasets import simulate, simulator


@pytest.fixture(scope="module")
def station():
    return simulate(1500)


def steps(episode):
    return episode.segments.actions.tolist()


def test_a_seed_fixes_the_labels_whatever_else_is_asked():
    plain, longer, other = simulate(5), simulate(9, features=True), simulate(5, seed=1)
    assert all(plain[name].segments == longer[name].segments for name in plain)
    assert all(plain[name].segments != other[name].segments for name in plain)
    assert plain.simulated


def test_steps_are_as_common_as_the_constants_say(station):
    done = Counter(step for episode in station.values() for step in steps(episode))
    for step, probability in (simulator.OPTIONAL | simulator.BASES).items():
        assert done[step] / len(station) == pytest.approx(probability, abs=0.04)
    assert done["pack lamp"] / len(station) == pytest.approx(simulator.PRODUCTS["lamp"], abs=0.04)
    assert done["fix wiring"] / done["test unit"] == pytest.approx(
        simulator.REWORK_PROBABILITY, abs=0.03
    )


def test_lengths_and_pauses_are_as_the_constants_say(station):
    segments = [segment for episode in station.values() for segment in episode.segments]
    for step, median in simulator.MEDIAN_SECONDS.items():
        lengths = [segment.duration for segment in segments if segment.action == step]
        assert np.median(lengths) == pytest.approx(median, rel=0.05)
    gaps = np.concatenate([e.segments.starts[1:] - e.segments.ends[:-1] for e in station.values()])
    assert (gaps > 0).mean() == pytest.approx(simulator.PAUSE_PROBABILITY, abs=0.02)


def test_the_first_step_decides_the_cover_and_the_goal_the_last_step(station):
    for episode in station.values():
        covers = set(steps(episode)) & set(simulator.COVER_FOR.values())
        assert covers == {simulator.COVER_FOR[steps(episode)[0]]}
        assert steps(episode)[-1] == f"pack {episode.goal}"


def test_sensors_show_the_current_action_alike_for_every_seed():
    def mean_row(seed, action):
        rows = []
        for episode in simulate(20, seed, features=True).values():
            stream = episode.streams[simulator.STREAM]
            _, start, end = next(s for s in episode.segments if s.action == action)
            rows.extend(stream.values[(stream.times > start) & (stream.times <= end)])
        return np.mean(rows, axis=0)

    wiring = mean_row(0, "wire switch")
    assert np.linalg.norm(wiring - mean_row(1, "wire switch")) < 0.5
    assert np.linalg.norm(wiring - mean_row(0, "test unit")) > 2


def test_no_episodes_is_refused():
    with pytest.raises(InputError, match="at least one"):
        simulate(0)
