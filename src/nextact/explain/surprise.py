"""How surprising each action was when it came, which shows skipped and out-of-order steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nextact.errors import InputError
from nextact.explain.cuts import forecast_cuts, just_before
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import if_answerable
from nextact.models import Model
from nextact.timeline import Episode

# At most this share of ordinary steps is flagged, if the model's probabilities are right.
FLAG_BELOW = 0.05
LONGEST_SKIP = 3
LEAST_PROBABILITY = 1e-9


class Surprise(NamedTuple):
    """An action, against the forecast from just before it began.

    Attributes:
        action: What began.
        probability: The probability that it would come next.
        bits: Minus the base-2 logarithm of that, and at most about 30.
        rarity: The probability of any outcome that was no likelier. Unlike `probability`, it means
            the same with ten actions as with thousands.
        flagged: Whether `rarity` is below the limit, which by default is 5%.
        expected: The action that was likeliest.
        skipped: The steps that should have come first, if a flagged action was due after them.
    """

    action: str
    probability: float
    bits: float
    rarity: float
    flagged: bool
    expected: str
    skipped: tuple[str, ...]


def surprise_of(forecast: Forecast, action: str, flag_below: float = FLAG_BELOW) -> Surprise:
    """How surprising one action was.

    Args:
        forecast: The forecast from just before it began.
        action: What came next. One that was never seen in training had a probability of zero.
        flag_below: The rarity under which it is flagged.
    """
    answer = forecast.next_action().action
    probabilities = answer.array * (1 - answer.over)
    probability = answer.get(action, 0.0) * (1 - answer.over)
    rarity = float(probabilities[probabilities <= probability].sum())
    rarity += answer.over if answer.over <= probability else 0.0
    flagged = rarity < flag_below
    return Surprise(
        action,
        probability,
        math.log2(1 / max(probability, LEAST_PROBABILITY)),
        min(rarity, 1.0),
        flagged,
        answer.top(1)[0][0],
        _steps_before(forecast, action) if flagged else (),
    )


def surprises(model: Model, episode: Episode, flag_below: float = FLAG_BELOW) -> list[Surprise]:
    """How surprising each action of an episode was, given all that came before it.

    Args:
        model: A fitted model that forecasts the next action. One that needs the episode's length
            is told it.
        episode: A labelled episode.
        flag_below: The rarity under which an action is flagged. A calibrated model flags at most
            this share of ordinary steps.

    Returns:
        One `Surprise` for each segment, in order.

    Raises:
        InputError: The episode has no labels.
        UnanswerableError: The model only plans, or does not forecast the next action.

    Examples:
        >>> import nextact
        >>> model = nextact.fit(nextact.datasets.simulate(40), "markov")
        >>> steps = [("take metal base", 0, 5), ("fit socket", 5, 17), ("fit shade", 17, 26)]
        >>> found = surprises(model, nextact.Episode("hasty", steps))
        >>> remarks(found)
        [None, None, 'skipped: wire switch']
    """
    if episode.segments is None:
        raise InputError(f"Episode {episode.id!r} has no labels. Give one whose steps are known.")
    pasts = (just_before(episode, start) for _, start, _ in episode.segments)
    steps = zip(forecast_cuts(model, episode, pasts), episode.segments.actions, strict=True)
    return [surprise_of(forecast, action, flag_below) for forecast, action in steps]


def remarks(found: Sequence[Surprise]) -> list[str | None]:
    """For each of an episode's steps, what seems to have gone wrong; None if it is not flagged.

    A step that was passed over was skipped, unless it comes later: then it is out of order.

    Args:
        found: What `surprises` gave for one episode.
    """
    owed: set[str] = set()
    said: list[str | None] = []
    for place, step in enumerate(found):
        later = {other.action for other in found[place + 1 : place + 2 + LONGEST_SKIP]}
        if not step.flagged:
            said.append(None)
        elif step.action in owed:
            said.append("out of order: it was due earlier")
        elif late := [action for action in step.skipped if action in later]:
            said.append(f"out of order: it came before {', '.join(late)}")
        elif step.skipped:
            said.append(f"skipped: {', '.join(step.skipped)}")
        else:
            said.append(f"unexpected: {step.expected} was likeliest")
        owed = owed.union(step.skipped) - {step.action}
    return said


def _steps_before(forecast: Forecast, action: str) -> tuple[str, ...]:
    for steps in if_answerable(lambda: forecast.sequences(LONGEST_SKIP + 1)) or ():
        if action in steps:
            return tuple(steps[: steps.index(action)])
    return ()
