"""How unusual it is for an action to start at some hour and weekday."""

import numpy as np
from scipy.special import softmax

from nextact.timeline.start_times import SLOTS, WEEKDAYS, StartTimes
from nextact.utils.arrays import Array, Floats, Ints

BANDWIDTH_HOURS = (0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5)
DEGREES_OF_FREEDOM = (3, 10)
# The shares that a wider distribution may keep beside the smoothed counts.
BACK_OFF = np.array([0.001, 0.01, 0.1, 0.5, 0.9])
# A time that is a little likelier counts as almost as rare, or a flat habit would have rare hours.
SOFTNESS = 20
USUAL_SHARE = 0.8
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _normalised(kernels: Array) -> Floats:
    return np.asarray(kernels / kernels.sum(axis=-1, keepdims=True))


def _hour_kernels() -> Floats:
    """Student's t around the clock, so that further is always rarer."""
    slots = np.arange(SLOTS)
    hours = 24 / np.pi * np.sin(np.pi * (slots[:, None] - slots) / SLOTS)
    kernels = [
        (freedom + (hours / width) ** 2) ** (-(freedom + 1) / 2)
        for freedom in DEGREES_OF_FREEDOM
        for width in BANDWIDTH_HOURS
    ]
    return _normalised(np.array(kernels))


_WEEKEND = np.arange(WEEKDAYS) >= 5
# (kernels, from, to). A weekday is like itself alone, or like the other working days or days off.
HOUR_KERNELS = _hour_kernels()
DAY_KERNELS = _normalised(np.array([np.eye(WEEKDAYS), _WEEKEND[:, None] == _WEEKEND]))


class Habit:
    """When one `action` starts by the `table`: for a `subject` of it, or for everyone."""

    def __init__(self, table: StartTimes, action: int, subject: int | None) -> None:
        self.hours, self.days = np.full(SLOTS, 1 / SLOTS), np.full(WEEKDAYS, 1 / WEEKDAYS)
        for whose in dict.fromkeys((None, subject)):
            hours, days = table.counts_of(action, whose)
            self.hours = _smoothed(hours, HOUR_KERNELS, self.hours)
            self.days = _smoothed(days, DAY_KERNELS, self.days)

    def tail(self, slot: int, weekday: int) -> float:
        """The probability of starting at a time no likelier than this `slot` of this `weekday`."""
        return _rarity(np.outer(self.hours, self.days), self.hours[slot] * self.days[weekday])

    def contrast(self, slot: int, weekday: int) -> str:
        """What is usual in place of this `slot` or this `weekday`, whichever is the rarer."""
        if _rarity(self.days, self.days[weekday]) < _rarity(self.hours, self.hours[slot]):
            return f"unusual day: it seldom starts on a {WEEKDAY_NAMES[weekday]}"
        return f"unusual hour: it mostly starts {self._usual_hours()}"

    def _usual_hours(self) -> str:
        """The stretches of the day that hold most starts."""
        ranked = np.sort(self.hours)[::-1]
        usual = self.hours >= ranked[ranked.cumsum().searchsorted(USUAL_SHARE)]
        firsts = np.flatnonzero(usual & ~np.roll(usual, 1))
        lasts = np.flatnonzero(usual & ~np.roll(usual, -1))
        ends = np.roll(lasts, -1) if usual[0] and usual[-1] else lasts
        pairs = zip(firsts.tolist(), ends.tolist(), strict=True)
        stretches = (f"{_hour_text(first)} to {_hour_text(last + 1)}" for first, last in pairs)
        return " or ".join(stretches) or "at any hour"


def _smoothed(counts: Ints, kernels: Floats, wider: Floats) -> Floats:
    """Mix smoothed `counts` with a `wider` distribution.

    Each kernel and share is weighed by how well it foresees each count from the others.
    """
    total = counts.sum()
    if total < 2:
        return wider
    spread, share = counts @ kernels, BACK_OFF[:, None, None]
    others = (spread - kernels.diagonal(axis1=1, axis2=2)).clip(0) / (total - 1)
    weights = softmax(np.log((1 - share) * others + share * wider) @ counts)
    mixed = (1 - share) * spread / total + share * wider
    return np.asarray(np.tensordot(weights, mixed))


def _rarity(probabilities: Floats, seen: float) -> float:
    return min(float((probabilities * np.minimum(seen / probabilities, 1) ** SOFTNESS).sum()), 1.0)


def _hour_text(slot: int) -> str:
    minutes = slot * 24 * 60 // SLOTS
    return f"{minutes // 60:02}:{minutes % 60:02}"
