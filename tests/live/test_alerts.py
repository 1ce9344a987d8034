"""When an alert fires, and how its firings are judged, on readings that are written out."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextact import InputError
from nextact.live import Alert
from nextact.live.alerts.reading import Reading
from nextact.live.alerts.replay import Occurrences, Stretch, best_thresholds
from nextact.live.alerts.trigger import Thresholds, Trigger

CUT, DOWN = Alert("cut", lead=2), Alert("down", lasting=30)


def firings(soon=(), under_way=(), alert=CUT, lapse=0.0):
    """A tick each second. Those in `under_way` recognise the action."""
    trigger = Trigger(alert, Thresholds(0.6, 0.5), lapse)
    ticks = range(max(len(soon), max(under_way, default=0) + 1))
    readings = (Reading(n, soon[n] if n < len(soon) else 0, float(n in under_way)) for n in ticks)
    return [(each.time, reason) for each in readings if (reason := trigger.update(each))]


def stretch(soon, under_way, spans, alert=CUT, lapse=0.0, seconds=360, until=math.inf):
    readings = [(n, soon.get(n, 0), under_way.get(n, 0), -np.inf) for n in range(seconds)]
    truth = Occurrences.of(alert, *np.reshape(spans, (-1, 2)).T.astype(float), lapse, until)
    return Stretch(alert, lapse, np.array(readings), truth, 0, seconds)


def test_it_fires_once_while_the_probability_wavers():
    assert firings([0.1, 0.6, 0.5, 0.7, 0.4, 0.9]) == [(1, "forecast")]


def test_it_re_arms_when_the_probability_has_faded():
    assert firings([0.7, 0.29, 0.7]) == [(0, "forecast"), (2, "forecast")]


def test_it_re_arms_when_the_action_has_happened_and_is_silent_meanwhile():
    assert firings([0.9] * 5, under_way={1, 2}) == [(0, "forecast"), (3, "forecast")]


def test_it_fires_on_recognition_unless_a_warning_stands():
    assert firings([0.1] * 5, under_way={2, 3}) == [(2, "recognised")]
    assert firings([0.9] * 4, under_way={4}) == [(0, "forecast")]
    assert firings([0.9] * 5, under_way={5}) == [(0, "forecast"), (5, "recognised")]
    assert firings([0.9, 0.1], under_way={2}) == [(0, "forecast"), (2, "recognised")]


def test_a_flicker_in_recognition_is_one_action():
    assert firings(under_way={1, 2, 4, 5, 9}, lapse=1.5) == [(1, "recognised"), (9, "recognised")]


@pytest.mark.parametrize(
    ("down", "expected"),
    [
        (range(10, 100), [(40, "lasted")]),
        (range(10, 39), []),
        ([n for n in range(10, 100) if n % 5 != 4], [(40, "lasted")]),
        ([*range(10, 38), *range(43, 100)], [(43, "lasted")]),
        ([*range(10, 30), *range(40, 100)], [(70, "lasted")]),
        (range(10, 200, 3), []),
    ],
)
def test_a_state_lasts_through_flicker_but_blips_do_not_add_up(down, expected):
    assert firings([0.9] * 100, set(down), DOWN, lapse=6) == expected


@given(st.lists(st.floats(0, 1)))
def test_two_firings_have_a_fade_between_them(probabilities):
    fired = [time for time, _ in firings(probabilities)]
    assert all(probabilities[n] >= 0.6 for n in fired)
    assert all(min(probabilities[a:b]) < 0.3 for a, b in pairwise(fired))
    assert bool(fired) == any(probability >= 0.6 for probability in probabilities)


LEVEL = st.sampled_from([0, 0, 0, 0, 0.2, 0.28, 0.4, 0.9])


@given(
    st.lists(st.tuples(LEVEL, LEVEL, st.sampled_from([0] * 9 + [1])), min_size=1, max_size=60),
    st.sampled_from([CUT, Alert("down", lasting=4)]),
    st.sampled_from([0, 1.5, 3]),
)
def test_a_replay_that_skips_quiet_ticks_fires_as_every_tick_would(ticks, alert, lapse):
    soon, under_way, begins = np.transpose(ticks)
    times, thresholds = np.arange(len(ticks)), Thresholds(0.6, 0.5)
    onsets = np.maximum.accumulate(np.where(begins, times, -np.inf))
    readings = np.column_stack([times, soon, under_way, onsets])
    trigger = Trigger(alert, thresholds, lapse)
    expected = [(row[0], why) for row in readings if (why := trigger.update(Reading(*row)))]
    replayed = Stretch(alert, lapse, readings, Occurrences([], [], math.inf), 0, len(ticks))
    assert list(replayed.firings(thresholds)) == expected


def test_delays_and_false_alerts_by_threshold():
    # The first is warned of twice, at 16 s and 19 s. The alert at 30 s stays on for 3 ticks.
    soon = {16: 0.6, 19: 0.95, 30: 0.6, 31: 0.6, 32: 0.6, 93: 0.6}
    spans = [(20, 21), (50, 54), (70, 71), (100, 101)]
    replayed = stretch(soon, {52: 1, 53: 1}, spans, Alert("fall", 5))
    assert replayed.outcome(Thresholds(0.5)) == ([-4, 2, math.inf, -math.inf], 2)
    assert replayed.outcome(Thresholds(0.9)) == ([-1, 2, math.inf, math.inf], 0)
    assert replayed.hours == 0.1


def test_an_alert_whose_outcome_was_not_recorded_is_not_false():
    cut_off, whole = (stretch({19: 1}, {}, [2, 3], seconds=20, until=end) for end in (20, math.inf))
    assert (cut_off.outcome(Thresholds()).false, whole.outcome(Thresholds()).false) == (0, 1)


def test_a_lasting_alert_is_due_only_where_the_state_lasts():
    spans = [(10, 30), (32, 60), (100, 120)]
    down = dict.fromkeys([*range(12, 60), *range(100, 140)], 1)
    assert stretch({}, down, spans, DOWN, lapse=6).outcome(Thresholds()) == ([2], 1)


@pytest.mark.parametrize(("budget", "expected"), [(0, 0.45), (20, 0.2), (1000, 0.2)])
def test_the_best_threshold_spends_the_budget_only_on_hits(budget, expected):
    under_way = {20: 0.45, 50: 0.2, 100: 0.4, 150: 0.3, 200: 0.1, 250: 0.1}
    replayed = stretch({}, under_way, [(20, 22), (50, 52)], Alert("fall", budget=budget))
    assert best_thresholds([replayed]) == (0.5, expected)


def test_one_false_alert_in_short_data_does_not_silence_an_alert():
    soon, spans = {4: 0.7, 14: 0.7, 24: 0.7}, [(5, 6), (15, 16)]
    assert best_thresholds([stretch(soon, {}, spans, seconds=30)]).forecast == 0.5


@pytest.mark.parametrize(
    "settings",
    [
        *({"lead": lead} for lead in (0, math.nan)),
        *({name: level} for name in ("threshold", "recognition") for level in (0, 50)),
        *({name: value} for name in ("lasting", "budget") for value in (-1, math.nan)),
        {"action": []},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        Alert(**{"action": "cut"} | settings)
