import html

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import InputError, ScoredForecast
from nextact.plotting.figures import as_text
from nextact.utils.text import printable

SCRIPT = "</script><img src=x>"


@pytest.fixture(scope="module")
def hostile_data():
    """Simulated episodes with an action that would do harm if read as markup."""

    def renamed(episode):
        steps = [(SCRIPT if a == "wire switch" else a, *times) for a, *times in episode.segments]
        return episode.replace(segments=steps)

    data = nextact.datasets.simulate(12)
    return data.with_episodes(map(renamed, data.values()))


@pytest.fixture(scope="module")
def forecast(hostile_data):
    episode = next(iter(hostile_data.values()))
    return nextact.fit(hostile_data, "markov").forecast(episode.until(20))


def test_a_sampled_forecast_is_drawn_as_its_own_probabilities(forecast):
    (line,) = (line for line in forecast.plot(30).data if line.name == as_text(SCRIPT))
    assert (line.x[0], line.x[-1]) == (0, 30)
    assert line.y[100] == pytest.approx(forecast.at(line.x[100])[SCRIPT])
    assert "simulated" in forecast.plot().layout.title.text


def test_a_scored_forecast_is_drawn_as_far_as_it_goes(forecast):
    def figure(**scores):
        return ScoredForecast(forecast.schema, 0, **scores).plot(60).data[0]

    trained = figure(at={1.0: {SCRIPT: 0.7}, 2.0: {SCRIPT: 0.4}})
    assert (list(trained.x), list(trained.y)) == ([1, 2], [0.7, 0.4])
    cells = np.eye(len(forecast.schema.actions))[:1]
    assert figure(timeline=([0, 8], cells)).x[-1] == 8
    bars = figure(next_action={SCRIPT: 1.0})
    assert (bars.y[0], bars.x[0]) == (as_text(SCRIPT), 1)


@pytest.mark.parametrize("horizon", [0, -1, float("nan")])
def test_a_horizon_must_lie_ahead(forecast, horizon):
    with pytest.raises(InputError):
        forecast.plot(horizon)


def test_a_notebook_shows_labels_as_text(forecast):
    scored = ScoredForecast(forecast.schema, 0, next_action={SCRIPT: 1.0})
    for shown in (forecast._repr_html_(), scored._repr_html_()):
        assert html.escape(SCRIPT) in shown
        assert "<img" not in shown


def test_a_result_is_drawn_with_its_intervals(hostile_data):
    tasks = ["next-action", "goal"]
    result = nextact.evaluate(hostile_data, "markov", task=tasks, folds=2, sample=30)
    for bars, rows in zip(result.plot().data, result.by_protocol(), strict=True):
        assert list(bars.x) == [row.headline for row in rows]
        assert bars.x[0] + bars.error_x.array[0] == pytest.approx(rows[0].interval()[1])


@given(st.text("<>&$%{};#ab\n"))
def test_no_label_reaches_plotly_as_markup(label):
    assert not any(sign in as_text(label) for sign in ("<", ">", "$", "%{"))
    assert html.unescape(as_text(label)) == printable(label)
