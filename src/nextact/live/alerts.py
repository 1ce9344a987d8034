"""When to warn that an action is about to start."""

import math
from dataclasses import dataclass, field

from nextact.errors import InputError, option_name
from nextact.forecasts import Forecast, Probabilities
from nextact.forecasts.forecast import if_answerable
from nextact.timeline.clock import store_as_seconds

# An alert re-arms below this share of its threshold. The margin keeps it from chattering.
REARM_SHARE = 0.5
# An action counts as under way from this probability on.
UNDER_WAY = 0.5


@dataclass
class Alert:
    """Fires once when an action is likely to start soon. Give it to a `Session`.

    It is silent while the action is under way. It re-arms when the action has happened, or when
    the probability has fallen below half the threshold.

    Args:
        action: The action to watch for.
        lead: How many seconds ahead it looks, or a `timedelta`.
        threshold: It fires when the probability of a start within `lead` reaches this.

    Examples:
        >>> alert = Alert("fetch screws", lead=5, threshold=0.6)
        >>> [alert.update(probability) for probability in (0.2, 0.7, 0.9, 0.1, 0.8)]
        [False, True, False, False, True]
    """

    action: str
    lead: float
    threshold: float = 0.5
    armed: bool = field(default=True, init=False)

    def __post_init__(self) -> None:
        store_as_seconds(self, "lead")
        if not 0 < self.lead < math.inf:
            raise InputError(
                f"An alert's {option_name('lead')} is {self.lead} s. Give a time above zero."
            )
        if not 0 < self.threshold <= 1:
            raise InputError(
                f"An alert's {option_name('threshold')} is {self.threshold}. "
                "Give a probability above 0, up to 1."
            )

    def read(self, forecast: Forecast, current: Probabilities | None = None) -> tuple[float, bool]:
        """A `forecast`'s probability of a start in the lead, and whether it is under way.

        `current` is its answer to `at(0)`, if the caller has that already.
        """
        number = forecast.schema.actions.number(self.action)
        if current is None:
            current = if_answerable(lambda: forecast.at(0))
        under_way = current is not None and bool(current.array[number] >= UNDER_WAY)
        return float(forecast.occurs(self.lead).array[number]), under_way

    def update(self, probability: float, under_way: bool = False) -> bool:
        """Take one tick's `probability` and `under_way`, from `read`. Say whether it fires."""
        if under_way or probability < REARM_SHARE * self.threshold:
            self.armed = True
        elif self.armed and probability >= self.threshold:
            self.armed = False
            return True
        return False
