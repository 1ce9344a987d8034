"""Checking that the answers of one forecast agree with each other."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from nextact import limits
from nextact.errors import UnanswerableError
from nextact.forecasts import Forecast, SampledForecast
from nextact.testing.checks import ContractError, require

# How far two probabilities may disagree, since one may be sampled and the other exact.
SAMPLING_ERROR = 0.1
CERTAIN = 0.9
FOR_EVER = limits.HORIZON.most
# The times at which a timeline is compared with `at`.
MOMENTS = 24
MOST_ACTIONS_TIMED = 30


def require_consistent(forecast: Forecast, horizons: Sequence[float]) -> None:
    """Fail if two answers contradict each other. `horizons` ascend.

    A rule that needs an answer which the forecast lacks is passed over.
    """
    horizons = [*horizons, FOR_EVER]
    for rule in RULES:
        with suppress(UnanswerableError):
            rule(forecast)
    for rule_at in RULES_AT_A_HORIZON:
        for seconds in horizons:
            with suppress(UnanswerableError):
                rule_at(forecast, seconds)
    for near, far in pairwise([*horizons, math.inf]):
        with suppress(UnanswerableError):
            sooner, later = forecast.occurs(near).array, forecast.occurs(far).array
            _at_most(forecast, f"occurs({near:g})", sooner, f"occurs({far:g})", later)
    for near, far in pairwise(horizons):
        with suppress(UnanswerableError):
            first, second = (at.over for at in forecast.at_each([near, far]))
            _at_most(forecast, f"at({near:g}).over", first, f"at({far:g}).over", second)


def require_over_if_nothing_follows(forecast: Forecast) -> None:
    """For a past that has been idle for longer than any episode lasts."""
    with suppress(UnanswerableError):
        over, ended = forecast.next_action().action.over, forecast.remaining().within(0)
        _at_most(forecast, "next_action().action.over", over, "remaining().within(0)", ended)


def _the_end_is_no_further_than_for_ever(f: Forecast) -> None:
    _equal(f, "occurs()", f.occurs().array, f"occurs({FOR_EVER:g})", f.occurs(FOR_EVER).array)


def _no_next_action_never_starts(f: Forecast) -> None:
    action, starts_in, _ = f.next_action()
    if starts_in is not None:
        _equal(f, "next_action().action.over", action.over, "starts_in.never", starts_in.never)


def _the_next_action_occurs(f: Forecast) -> None:
    action, occurs = f.next_action().action, f.occurs().array
    _at_most(f, "next_action()", (1 - action.over) * action.array, "occurs()", occurs)
    _at_most(f, "occurs()", occurs, "1 - next_action().action.over", 1 - action.over)


def _the_final_action_occurs_unless_it_has_begun(f: Forecast) -> None:
    most = f.occurs().array + f.next_action().action.over
    _at_most(f, "final_action()", f.final_action().array, "occurs() and none following", most)


def _a_certain_next_action_begins_a_sequence(f: Forecast) -> None:
    action, lists = f.next_action().action, f.sequences(1)
    ((likeliest, probability),) = action.top(1)
    if (1 - action.over) * probability > CERTAIN:
        require([likeliest] in lists, f"next_action() is {likeliest!r}, but sequences() {lists}.")
    if action.over > CERTAIN:
        require([] in lists, f"next_action() is none, but sequences() {lists}.")


def _the_next_action_lasts_as_in_the_whole_futures(f: Forecast) -> None:
    if isinstance(f, SampledForecast) and (told := f.next_action().duration) is not None:
        whole = SampledForecast(f.schema, f.now, f.futures()).next_action().duration
        assert whole is not None
        for seconds in (1.01 * time.median for time in (told, whole)):
            asked = f"next_action().duration.within({seconds:g})"
            _equal(f, asked, told.within(seconds), "that of futures()", whole.within(seconds))


def _a_known_end_is_kept(f: Forecast) -> None:
    if f.ends_at is None:
        return
    left = f.ends_at - f.now
    before, after = 0.99 * left - 1e-6, 1.01 * left + 1e-6
    with suppress(UnanswerableError):
        on_time = f.remaining().within(after) - f.remaining().within(before)
        _equal(f, "the chance that remaining() meets ends_at", on_time, "certainty", 1)
    with suppress(UnanswerableError):
        _equal(f, "at().over after ends_at", f.at(min(after, FOR_EVER)).over, "certainty", 1)
    if (starts_in := f.next_action().starts_in) is not None:
        late = 1 - starts_in.never - starts_in.within(after)
        _equal(f, "the chance of a next start after ends_at", late, "none", 0)


def _what_occurs_starts_in_time(f: Forecast, seconds: float) -> None:
    occurs = f.occurs(seconds)
    timed = occurs.array.copy()
    for action, _ in occurs.top(MOST_ACTIONS_TIMED):
        timed[occurs.vocabulary.index[action]] = f.time_until(action).within(seconds)
    _equal(f, f"occurs({seconds:g})", occurs.array, f"time_until().within({seconds:g})", timed)


def _something_occurs_once_the_next_action_starts(f: Forecast, seconds: float) -> None:
    if (starts_in := f.next_action().starts_in) is not None:
        occurs, started = f.occurs(seconds).array, starts_in.within(seconds)
        asked, begun = f"occurs({seconds:g})", f"next_action().starts_in.within({seconds:g})"
        _at_most(f, asked, occurs, begun, started)
        _at_most(f, begun, started, f"the sum of {asked}", occurs.sum())


def _what_is_under_way_has_begun(f: Forecast, seconds: float) -> None:
    most = f.at(0).array + f.occurs(seconds).array
    _at_most(f, f"at({seconds:g})", f.at(seconds).array, f"at(0) + occurs({seconds:g})", most)


def _it_is_busy_idle_or_over(f: Forecast, seconds: float) -> None:
    at, asked = f.at(seconds), f"at({seconds:g})"
    busy = 1 - at.idle - at.over
    _at_most(f, asked, at.array, "1 - idle - over", busy)


def _it_is_over_once_no_time_remains(f: Forecast, seconds: float) -> None:
    ended, asked = f.remaining().within(seconds), f"remaining().within({seconds:g})"
    with suppress(UnanswerableError):
        _equal(f, f"at({seconds:g}).over", f.at(seconds).over, asked, ended)
    action, starts_in, _ = f.next_action()
    if starts_in is not None:
        most = action.over + starts_in.within(seconds)
        _at_most(f, asked, ended, "the chance that no next action is still to start", most)


def _the_timeline_holds_what_is_under_way(f: Forecast, seconds: float) -> None:
    if seconds == FOR_EVER:
        return
    timeline, offsets = f.segments(seconds), (np.arange(MOMENTS) + 0.5) * seconds / MOMENTS
    table = np.array([at.array for at in f.at_each(offsets)])
    shown = np.zeros(table.shape, bool)
    for action, start, end in timeline:
        during = (start <= f.now + offsets) & (f.now + offsets < (end or 0))
        shown[during, f.schema.actions.index[action]] = True
    # A timeline is smoothed, so only what holds for three moments running is compared.
    steady = np.lib.stride_tricks.sliding_window_view(table, 3, axis=0)
    missing = (steady.min(axis=2) > CERTAIN) & ~shown[1:-1]
    impossible = (steady.max(axis=2) == 0) & shown[:-2] & shown[1:-1] & shown[2:]
    for row, number in np.argwhere(missing | impossible)[:1]:
        raise ContractError(
            f"segments({seconds:g}) {'lacks' if missing[row, number] else 'has'} "
            f"{f.schema.actions.names[number]!r} in {offsets[row + 1]:g} s, "
            f"where at() gives it {table[row + 1, number]:.2f}."
        )


def _the_timeline_holds_only_what_can_begin(f: Forecast, seconds: float) -> None:
    possible = f.at(0).array + f.occurs(seconds).array > 0
    for action, _, _ in f.segments(seconds):
        fault = f"segments({seconds:g}) has {action!r}, which at(0) and occurs() rule out."
        require(possible[f.schema.actions.index[action]], fault)


RULES: tuple[Callable[[Forecast], None], ...] = (
    _the_end_is_no_further_than_for_ever,
    _no_next_action_never_starts,
    _the_next_action_occurs,
    _the_final_action_occurs_unless_it_has_begun,
    _a_certain_next_action_begins_a_sequence,
    _the_next_action_lasts_as_in_the_whole_futures,
    _a_known_end_is_kept,
)
RULES_AT_A_HORIZON: tuple[Callable[[Forecast, float], None], ...] = (
    _what_occurs_starts_in_time,
    _something_occurs_once_the_next_action_starts,
    _what_is_under_way_has_begun,
    _it_is_busy_idle_or_over,
    _it_is_over_once_no_time_remains,
    _the_timeline_holds_what_is_under_way,
    _the_timeline_holds_only_what_can_begin,
)


def _at_most(f: Forecast, name: str, value: ArrayLike, other_name: str, other: ArrayLike) -> None:
    """Each of the two is one probability, or one for each action."""
    ours, theirs = np.broadcast_arrays(np.atleast_1d(value), np.atleast_1d(other))
    worst = int((ours - theirs).argmax())
    which = f" for {f.schema.actions.names[worst]!r}" if len(ours) > 1 else ""
    fault = f"{name} is {ours[worst]:.2f}{which}, but {other_name} is {theirs[worst]:.2f}."
    require(ours[worst] <= theirs[worst] + SAMPLING_ERROR, fault)


def _equal(f: Forecast, name: str, value: ArrayLike, other_name: str, other: ArrayLike) -> None:
    _at_most(f, name, value, other_name, other)
    _at_most(f, other_name, other, name, value)
