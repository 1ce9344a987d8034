"""What each past action, or each window of each stream, adds to one probability.

The model is shown nothing, then the latest stretch of the past, then the one before as well, and
so on. Each stretch is credited with the change that it brings, so the credits add up exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from nextact.explain.questions import Question, question_for
from nextact.explain.stretches import (
    action_stretches,
    latest_actions,
    latest_rows,
    time_stretches,
)
from nextact.forecasts import Forecast
from nextact.forecasts.forecast import check_count
from nextact.models import Model
from nextact.tasks.defaults import round_number
from nextact.timeline import Past
from nextact.utils.text import printable, span, table_text

DEPTH = 128
SHOWN = 8
BAR_WIDTH = 20

# The probability that is being explained, given some past.
Chance = Callable[[Past], float]


class Contribution(NamedTuple):
    """How far one stretch of the past, from `start` to `end`, raises the probability.

    It is one `action`, one window of a `stream`, or all that lies beyond the explanation's depth.
    `back` counts stretches from the latest, which is 1.
    """

    value: float
    label: str
    start: float
    end: float
    back: int
    action: str | None = None
    stream: str | None = None


@dataclass(frozen=True)
class Explanation:
    """`baseline`, from an empty past, and the `contributions` add up to `probability`.

    The contributions are ranked by size, whatever their sign.
    """

    question: Question
    answer: str
    probability: float
    baseline: float
    contributions: tuple[Contribution, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "question": self.question.name,
            "seconds": self.question.seconds,
            "answer": self.answer,
            "probability": self.probability,
            "baseline": self.baseline,
            "contributions": [part._asdict() for part in self.contributions],
        }

    def __repr__(self) -> str:
        title = (
            f"Why {printable(self.answer)} {self.question.describe()}: {self.probability:.0%}, "
            f"against {self.baseline:.0%} from an empty past"
        )
        rows: list[list[object]] = [
            [part.label, f"{part.start:.1f} s", f"{100 * part.value:+z.1f}", _bar(part.value)]
            for part in self.contributions[:SHOWN]
        ]
        if rest := self.contributions[SHOWN:]:
            total = sum(part.value for part in rest)
            rows.append([f"{len(rest)} others", "", f"{100 * total:+z.1f}", _bar(total)])
        return f"{title}\n\n{table_text(['', 'from', 'points', ''], rows)}" if rows else title


def explain(
    model: Model,
    past: Past,
    *,
    question: str | None = None,
    answer: str | None = None,
    seconds: float | None = None,
    goal: str | None = None,
    ends_at: float | None = None,
    depth: int = DEPTH,
    forecast: Forecast | None = None,
) -> Explanation:
    """Each past action's, or each window's and stream's, signed contribution to one answer.

    Args:
        question: "next_action", "goal", "final_action", "at", "starting_at" or "occurs". The
            default is the first of a model's answers, which for most is the next action.
        answer: The action or goal whose probability is explained; by default, the likeliest.
        seconds: How far ahead "at", "starting_at" and "occurs" look.
        goal: What the episode is known to be for, as in `forecast`.
        ends_at: When it is known to end, as in `forecast`.
        depth: So many actions or windows are told apart. All that is older counts as one.
        forecast: The model's forecast from all of `past`, if it is at hand.
    """

    def forecast_from(shown: Past) -> Forecast:
        # A shorter past has its own clock, but as much time is left.
        end = None if ends_at is None else shown.now + (ends_at - past.now)
        return model.forecast_many([shown], goals=[goal], ends_at=[end])[0]

    check_count(depth, "depth")
    model.check(past, goal, ends_at)
    whole = forecast or model.forecast_many([past], goals=[goal], ends_at=[ends_at])[0]
    asked = question_for(whole, question, seconds)
    chances = asked.ask(whole)
    name = chances.top(1)[0][0] if answer is None else answer
    chances.vocabulary.number(name, "goal" if asked.name == "goal" else "action")

    def chance(shown: Past) -> float:
        return (chances if shown is past else asked.ask(forecast_from(shown)))[name]

    by_action = _reads_labels(chance, past, model)
    parts = list(
        _of_actions(chance, past, depth) if by_action else _of_windows(chance, past, depth, model)
    )
    baseline = chances[name] - sum(part.value for part in parts)
    ranked = sorted(parts, key=lambda part: -abs(part.value))
    return Explanation(asked, name, chances[name], max(baseline, 0.0), tuple(ranked))


def _reads_labels(chance: Chance, past: Past, model: Model) -> bool:
    """Given both labels and features, a model may ignore the labels. Taking them away tells."""
    if past.segments is None or "labels" not in model.inputs:
        return False
    if "features" not in model.inputs or model.schema.streams.keys().isdisjoint(past.streams):
        return True
    return any(chance(past.replace(segments=none)) != chance(past) for none in ((), None))


def _of_actions(chance: Chance, past: Past, depth: int) -> Iterator[Contribution]:
    if not past.segments:
        return
    before, count = chance(latest_actions(past, 0)), 0
    for back, (start, end, actions) in enumerate(action_stretches(past, depth), 1):
        count += actions
        after = chance(past if count == len(past.segments) else latest_actions(past, count))
        action = past.segments[-count].action if actions == 1 else None
        label = f"{actions:,} earlier actions" if action is None else action
        yield Contribution(after - before, label, start, end, back, action)
        before = after


def _of_windows(chance: Chance, past: Past, depth: int, model: Model) -> Iterator[Contribution]:
    specs = {name: spec for name, spec in model.schema.streams.items() if name in past.streams}
    # The first window is short beside an action, but holds a row of the slowest stream.
    slowest = min(spec.rate for spec in specs.values())
    first = round_number(max(model.schema.usual_seconds / 8, 2 / slowest))

    @cache
    def chance_since(*times: float) -> float:
        return chance(
            latest_rows(past, dict(zip(specs, times, strict=True))) if any(times) else past
        )

    for back, (start, end, _) in enumerate(time_stretches(past, first, depth), 1):
        when = f"last {span(past.now - start)}"
        if end < past.now:
            when = f"{span(past.now - end)} to {span(past.now - start)} ago"
        for place, name in enumerate(specs):
            # A stream is added after those listed before it, and again after those listed later.
            value = 0.0
            for others in (range(place), range(place + 1, len(specs))):
                times = [start if other in others else end for other in range(len(specs))]
                before = chance_since(*times)
                times[place] = start
                value += (chance_since(*times) - before) / 2
            yield Contribution(value, f"{name}, {when}", start, end, back, stream=name)


def _bar(value: float) -> str:
    return ("+" if value > 0 else "-") * round(min(abs(value), 1) * BAR_WIDTH)
