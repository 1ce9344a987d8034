"""Each rule of consistency passes a sound forecast, and catches one that breaks it."""

import math
from dataclasses import replace

import numpy as np
import pytest

import nextact
from nextact import Dataset, Episode, Forecaster, SampledForecast, ScoredForecast, Segment
from nextact.forecasts import Futures, Probabilities, Time
from nextact.forecasts.display import forecast_text
from nextact.testing import ContractError, check_forecaster, consistency
from nextact.testing.consistency import require_consistent

SCHEMA = Dataset([Episode("e", [("a", 0, 1), ("b", 1, 2), ("c", 2, 3)])]).schema
HORIZONS = (1.0, 15.0, 40.0)


def sound(ends_at=None):
    """At 100 s, `a` has 10 s left. Then `b` takes 20 s, and the episode ends."""
    starts, ends = np.array([[-5.0, 10]]), np.array([[10.0, 30]])
    futures = Futures(np.array([[0, 1]]), starts, ends, np.ones(1), np.array([30.0]))
    return SampledForecast(SCHEMA, 100.0, futures, ends_at=ends_at)


def scores(*array, **unnamed):
    return Probabilities(SCHEMA.actions, array, **unnamed)


def upcoming(**changes):
    return lambda: sound().next_action()._replace(**changes)


def occurs_but(seconds, answer):
    return lambda within=math.inf: answer if within == seconds else sound().occurs(within)


def at_but(seconds, answer):
    return lambda offsets: [answer if t == seconds else sound().at(t) for t in offsets]


FAULTS = {
    "the_end_is_no_further_than_for_ever": ("occurs", occurs_but(math.inf, scores(0, 1, 0.3))),
    "no_next_action_never_starts": ("next_action", upcoming(starts_in=Time([10, math.inf]))),
    "the_next_action_occurs": ("next_action", upcoming(action=scores(0, 0.5, 0.5))),
    "the_final_action_occurs_unless_it_has_begun": ("final_action", lambda: scores(0, 0, 1)),
    "a_certain_next_action_begins_a_sequence": ("sequences", lambda steps: [["c"]]),
    "the_next_action_lasts_as_in_the_whole_futures": ("next_action", upcoming(duration=Time(5))),
    "a_known_end_is_kept": ("ends_at", 120.0),
    "what_occurs_starts_in_time": ("time_until", lambda action: Time(math.inf)),
    "something_occurs_once_the_next_action_starts": ("next_action", upcoming(starts_in=Time(0.5))),
    "what_is_under_way_has_begun": ("at_each", at_but(15, scores(0, 0, 1))),
    "it_is_busy_idle_or_over": ("at_each", at_but(15, scores(0, 1, 0, idle=0.5))),
    "it_is_over_once_no_time_remains": ("remaining", lambda: Time(144)),
    "the_timeline_holds_what_is_under_way": ("segments", lambda horizon: []),
    "the_timeline_holds_only_what_can_begin": ("segments", lambda h: [Segment("c", 100, 100.1)]),
}
EVERY_RULE = {
    rule.__name__[1:]: rule for rule in consistency.RULES + consistency.RULES_AT_A_HORIZON
}


def keep_only(monkeypatch, rule):
    for table in ("RULES", "RULES_AT_A_HORIZON"):
        monkeypatch.setattr(
            consistency, table, [r for r in getattr(consistency, table) if r is rule]
        )


def test_a_sound_forecast_is_consistent():
    require_consistent(sound(), HORIZONS)
    require_consistent(sound(ends_at=130.0), HORIZONS)


@pytest.mark.parametrize("name", EVERY_RULE)
def test_each_rule_alone_catches_its_contradiction(name, monkeypatch):
    setattr(forecast := sound(), *FAULTS[name])
    keep_only(monkeypatch, EVERY_RULE[name])
    with pytest.raises(ContractError):
        require_consistent(forecast, HORIZONS)
    keep_only(monkeypatch, None)
    require_consistent(forecast, HORIZONS)


@pytest.mark.parametrize(
    ("question", "answer", "message"),
    [
        ("occurs", occurs_but(40, scores(0, 0.5, 0)), r"occurs\(15\) is 1.00 for 'b', but"),
        ("at_each", at_but(1, scores(0, 0, 0, over=1)), r"at\(1\).over is 1.00, but"),
    ],
)
def test_a_longer_horizon_cannot_hold_less(question, answer, message, monkeypatch):
    keep_only(monkeypatch, None)
    setattr(forecast := sound(), question, answer)
    with pytest.raises(ContractError, match=message):
        require_consistent(forecast, HORIZONS)


def test_sampling_noise_is_no_contradiction():
    forecast = sound()
    forecast.occurs = occurs_but(math.inf, scores(0, 0.94, 0.06))
    require_consistent(forecast, HORIZONS)


class NothingMore(Forecaster):
    tasks, fits_all_tasks = ("next-action",), True

    def left(self, past):
        return 0.0

    def forecast(self, past, *, goal=None, ends_at=None):
        left = self.left(past) if ends_at is None else ends_at - past.now
        never = np.full((1, 1), math.inf)
        futures = Futures(np.array([[-1]]), never, never, np.ones(1), np.array([left]))
        return SampledForecast(self.schema, past.now, futures, ends_at=ends_at)


class NeverQuiteOver(NothingMore):
    def left(self, past):
        return 144.0


class ForgetsLongEpisodes(NothingMore):
    def forecast(self, past, *, goal=None, ends_at=None):
        forecast = super().forecast(past, ends_at=ends_at)
        if len(past.segments) > 30:
            actions = self.schema.actions
            forecast.occurs = lambda within=math.inf: Probabilities(
                actions, np.full(len(actions), 0.3 * (within == math.inf))
            )
        return forecast


class WrongOnceTheLastActionBegins(NothingMore):
    def forecast(self, past, *, goal=None, ends_at=None):
        forecast = super().forecast(past, ends_at=ends_at)
        if past.segments.any_running and past.segments[-1].action.startswith("pack"):
            forecast.remaining = lambda: Time(60)
        return forecast


@pytest.mark.parametrize(
    "model", [NeverQuiteOver, ForgetsLongEpisodes, WrongOnceTheLastActionBegins]
)
def test_the_check_asks_late_in_episodes_after_them_and_in_long_ones(model):
    assert "consistent (labels)" in check_forecaster(NothingMore)
    with pytest.raises(ContractError, match=r"consistent \(labels\): At .* s of") as raised:
        check_forecaster(model)
    assert raised.value.failures == ("consistent",)


def test_scores_say_that_it_is_over_as_their_times_do():
    forecast = ScoredForecast(
        SCHEMA,
        0.0,
        next_action={"b": 1},
        starts_in=Time([1, math.inf]),
        remaining=Time([2, 9]),
        at={5.0: {"b": 0.25}},
    )
    assert forecast.next_action().action.over == 0.5
    assert (forecast.at(5).idle, forecast.at(5).over) == (0.25, 0.5)


def test_scores_hold_nothing_after_a_known_end():
    forecast = ScoredForecast(SCHEMA, 10.0, timeline=([0, 60], [[0, 1, 0]]), ends_at=30.0)
    assert forecast.segments(60) == [Segment("b", 10, 30)]
    assert (forecast.at(19)["b"], forecast.at(21)["b"], forecast.at(21).over) == (1, 0, 1)


def test_futures_that_stop_short_do_not_say_how_the_episode_ends():
    futures = replace(sound().futures(), over=np.array([math.inf]), reach=30.0)
    forecast = SampledForecast(SCHEMA, 100.0, futures)
    for question in (forecast.remaining, forecast.final_action):
        with pytest.raises(nextact.UnanswerableError, match="reaches 30 s"):
            question()


def test_nothing_more_is_shown_with_no_wait_for_the_end():
    data = Dataset([episode := Episode("e", [("a", 0, 1)])])
    forecast = nextact.fit(data, NeverQuiteOver).forecast(episode.until(500))
    text = forecast_text("e", forecast.full_summary())
    assert "nothing more (100%)" in text
    assert "Ends in" not in text
    running = replace(sound().futures(), actions=np.array([[0, -1]]))
    assert "Ends in" in forecast_text("e", SampledForecast(SCHEMA, 0.0, running).full_summary())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["segment-rnn", "uaaa"])
def test_a_network_that_has_learnt_where_episodes_end_is_consistent(name):
    skip = ["order", "batch", "seed", "saving", "future", "live", "tracker"]
    settings = {"width": 32, "epochs": 12, "epoch_size": 512}
    data = nextact.datasets.simulate(10)
    passed = check_forecaster(name, data=data, tasks=["segments"], skip=skip, **settings)
    assert "consistent (segments, labels)" in passed
