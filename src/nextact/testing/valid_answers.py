"""Asking a forecast everything, and checking that each answer is a valid one."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nextact.errors import UnanswerableError
from nextact.forecasts import Forecast, Probabilities, Time
from nextact.tasks import Task
from nextact.testing.checks import Answers, ContractError, require
from nextact.timeline import Segment

INTERVAL, STEPS, CANDIDATES, HORIZON = 0.5, 4, 2, 15.0
OFFSETS = tuple(INTERVAL * step for step in range(1, STEPS + 1))
OBSERVED = (0.25, 0.5)

# The forms in which each task can be learnt, with the questions of which one must be answered.
FORMS: dict[str, dict[Task, tuple[str, ...]]] = {
    "next-action": {Task("next-action"): ("next_action()", "sentences()")},
    "goal": {Task("goal", observed=OBSERVED): ("goal()", "final_action()")},
    "short-term": {
        Task("short-term", offsets=(1.0,), anchored=True): ("starting_at()",),
        Task("short-term", offsets=(1.0,)): ("at()",),
    },
    "fixed-interval": {Task("fixed-interval", offsets=OFFSETS): ("every()",)},
    "long-term": {
        Task("long-term", steps=STEPS): ("sequences()",),
        Task("long-term", observed=OBSERVED): ("occurs()",),
    },
    "segments": {Task("segments", observed=OBSERVED, horizon=HORIZON): ("segments()",)},
}


def _probabilities(*answers: Probabilities) -> list[Any]:
    values = np.concatenate([[*answer.array, answer.idle, answer.over] for answer in answers])
    require(((values >= 0) & (values <= 1 + 1e-6)).all(), "a probability is not from 0 to 1")
    return list(values.tolist())


def _distribution(answer: Probabilities) -> list[Any]:
    total = answer.array.sum()
    require(abs(total - 1) < 1e-5, f"the probabilities sum to {total:g}, not 1")
    return _probabilities(answer)


def _time(answer: Time | None) -> list[Any]:
    if answer is None:
        return []
    require((answer.samples >= 0).all(), "a time is negative or NaN")
    require((answer.weights >= 0).all(), "a time's weight is negative or NaN")
    return [answer.never, answer.mean, answer.median, *answer.interval(0.8)]


def _next_action(forecast: Forecast) -> list[Any]:
    action, starts_in, duration = forecast.next_action()
    return _distribution(action) + _time(starts_in) + _time(duration)


def _sequences(forecast: Forecast) -> list[Any]:
    lists = forecast.sequences(STEPS, CANDIDATES)
    _require_candidates(list(map(tuple, lists)))
    require(all(len(actions) <= STEPS for actions in lists), "a list is longer than was asked")
    _require_known(forecast, (action for actions in lists for action in actions))
    return [repr(list(actions)) for actions in lists]


def _sentences(forecast: Forecast) -> list[Any]:
    sentences = forecast.sentences(CANDIDATES)
    _require_candidates(sentences)
    require(all(isinstance(sentence, str) for sentence in sentences), "a candidate is not text")
    return sentences


def _timelines(forecast: Forecast, *timelines: list[Segment]) -> list[Any]:
    segments = [segment for timeline in timelines for segment in timeline]
    _require_known(forecast, (segment.action for segment in segments))
    first, last = forecast.now - 1e-6, forecast.now + HORIZON + 1e-6
    for _, start, end in segments:
        require(end is not None and first <= start <= end <= last, "a segment is out of range")
    return [field for segment in segments for field in segment]


def _require_candidates(candidates: list[Any]) -> None:
    require(0 < len(candidates) <= CANDIDATES, f"there are not from 1 to {CANDIDATES} candidates")
    require(len(set(candidates)) == len(candidates), "a candidate is given twice")


def _require_known(forecast: Forecast, actions: Iterable[str]) -> None:
    for action in actions:
        require(action in forecast.schema.actions, f"{action!r} is not an action of the data")


QUESTIONS: dict[str, Callable[[Forecast], list[Any]]] = {
    "next_action()": _next_action,
    "starting_at()": lambda f: _distribution(f.starting_at(1.0)),
    "at()": lambda f: _probabilities(f.at(1.0)),
    "every()": lambda f: _probabilities(*f.every(INTERVAL, STEPS)),
    "segments()": lambda f: _timelines(f, f.segments(HORIZON)),
    "sampled_segments()": lambda f: _timelines(f, *f.sampled_segments(HORIZON, CANDIDATES)),
    "sequences()": _sequences,
    "sentences()": _sentences,
    "occurs()": lambda f: _probabilities(f.occurs()),
    "time_until()": lambda f: _time(f.time_until(f.schema.actions.names[0])),
    "goal()": lambda f: _distribution(f.goal()),
    "final_action()": lambda f: _distribution(f.final_action()),
    "remaining()": lambda f: _time(f.remaining()),
}


def ask(forecast: Forecast, questions: Iterable[str] = QUESTIONS) -> Answers:
    """Every answer that this forecast has. Raises if one is not valid."""
    require(
        isinstance(forecast, Forecast),
        f"The model answers with {type(forecast).__name__}. Return a Forecast.",
    )
    answers = {}
    for question in questions:
        try:
            answers[question] = QUESTIONS[question](forecast)
        except UnanswerableError:
            continue
        except ContractError as error:
            raise ContractError(f"In {question}, {error}.") from None
    return answers
