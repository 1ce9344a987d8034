"""Which of a forecast's probabilities is to be explained."""

import math
from functools import partial
from typing import NamedTuple

from nextact.errors import InputError, UnanswerableError, unknown
from nextact.forecasts import Forecast, Probabilities
from nextact.forecasts.forecast import if_answerable
from nextact.utils.text import span

WORDING = {
    "next_action": "comes next",
    "goal": "is the goal",
    "final_action": "comes last",
    "at": "is under way in {}",
    "starting_at": "is what starts in {}",
    "occurs": "starts within {}",
}
ABOUT_A_MOMENT = ("at", "starting_at")


class ForecastQuestion(NamedTuple):
    """The name of a method of `Forecast`, and the seconds ahead if it takes them."""

    name: str
    seconds: float | None = None

    def ask(self, forecast: Forecast) -> Probabilities:
        """What `forecast` answers."""
        if self.name == "next_action":
            return forecast.next_action().action
        method = getattr(forecast, self.name)
        answer: Probabilities = method() if self.seconds is None else method(self.seconds)
        return answer

    def describe(self) -> str:
        """What is said of the answer, as in "comes next"."""
        if self.seconds is not None:
            return WORDING[self.name].format(span(self.seconds))
        return "is still to come" if self.name == "occurs" else WORDING[self.name]


def question_for(forecast: Forecast, name: str | None, seconds: float | None) -> ForecastQuestion:
    """The question that a user named, or else the first that this forecast can answer."""
    if name is None and seconds is None:
        return _first_answerable(forecast)
    name = name or "at"
    if name not in WORDING:
        raise unknown("question", name, WORDING)
    if seconds is None and name in ABOUT_A_MOMENT:
        raise InputError(f"The question {name!r} is about a moment ahead. Give seconds.")
    if seconds is not None and "{}" not in WORDING[name]:
        raise InputError(f"The question {name!r} is not about a moment ahead. Drop seconds.")
    return ForecastQuestion(name, None if name == "occurs" and seconds == math.inf else seconds)


def _first_answerable(forecast: Forecast) -> ForecastQuestion:
    if if_answerable(forecast.next_action):
        return ForecastQuestion("next_action")
    ahead = min(forecast.fixed_offsets(), default=forecast.natural_horizon() / 4)
    for name in (*ABOUT_A_MOMENT, "occurs", "goal", "final_action"):
        question = ForecastQuestion(name, ahead if name in ABOUT_A_MOMENT else None)
        if if_answerable(partial(question.ask, forecast)) is not None:
            return question
    raise UnanswerableError("This model gives no probability that could be explained.")
