"""One held-out episode as the viewer shows it: a forecast for each place where "now" can stop."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from nextact.explain import Explanation, explain, remarks, surprise_of
from nextact.explain.cuts import forecast_cuts, just_before
from nextact.forecasts import Forecast, SampledForecast, Time
from nextact.forecasts.forecast import if_answerable
from nextact.forecasts.summary import ranked
from nextact.models import Forecaster
from nextact.plotting.curves import curves_of
from nextact.tasks.defaults import round_number
from nextact.tasks.targets import labels_of, spans
from nextact.timeline import Episode, Past
from nextact.utils.arrays import Floats
from nextact.utils.text import span

MOMENTS = 40
POINTS = 80
LISTED = 4
# Lanes for actions that were forecast but did not happen.
EXTRA_LANES = 4
VISIBLE = 0.005
# A replay from features has to read the past again for each window, so it explains less.
DEPTH = {"labels": 12, "features": 4}
EXPLAINED_FROM_FEATURES = 10
FEWEST_SAMPLES = 10


class ViewerForecast(NamedTuple):
    """What the viewer shows from one past.

    `curves` holds, for each action whose probability is visible, that at each of `offsets`.
    """

    past: Past
    offsets: Floats
    curves: dict[str, Floats]
    answers: dict[str, Any]


class Replay:
    """An episode from `start` to `end`, as forecast by the `models` of the fold that held it out.

    They see only `shown`, which is the episode with its `inputs` alone. Each question goes to the
    first model that answers it. `meaning` says what the curves show.
    """

    def __init__(
        self,
        episode: Episode,
        shown: Episode,
        start: float,
        end: float,
        models: Sequence[Forecaster],
        inputs: str,
    ) -> None:
        self.episode, self.shown, self.start, self.end = episode, shown, start, end
        self.models, self.inputs = models, inputs
        self.meaning: str | None = None
        starts, ends = spans(episode)
        begun = (starts < end) | (end == episode.duration)
        self.rows = np.flatnonzero(begun & ((starts >= start) | (ends > start)))

        step = round_number((end - start) / MOMENTS)
        grid = step * np.arange(np.ceil(start / step), np.ceil(end / step))
        times = np.unique([start, *grid.round(9), *starts[self.rows]])
        pasts = [self.shown.until(now) for now in times[(start <= times) & (times <= end)].tolist()]
        self.moments = list(map(self._moment, pasts, self._forecasts(pasts)))
        self.explanations = self._explanations()
        self.remarks = self._remarks()

    def record(self) -> dict[str, Any]:
        """For the page's script."""
        episode, lanes = self.episode, self._lanes()
        actions, (starts, ends) = labels_of(episode).actions, spans(episode)
        # Some tools name an episode by the full path of its video.
        location = PureWindowsPath(episode.id)
        return {
            "name": location.name if location.anchor else episode.id,
            "goal": episode.goal,
            "whole": self.start == 0 and self.end == episode.duration,
            "start": self.start,
            "end": self.end,
            "knewLength": self.models[0].needs_length,
            "meaning": self.meaning,
            "lanes": lanes,
            "truth": [
                {"lane": lanes.index(actions[row]), "start": starts[row], "end": ends[row]}
                | self.remarks.get(row, {})
                for row in self.rows.tolist()
            ],
            "moments": [_moment_record(moment, lanes) for moment in self.moments],
            "reasons": [_reasons_record(*pair) for pair in self.explanations.items()],
        }

    def _forecasts(self, pasts: Sequence[Past]) -> Iterator[Sequence[Forecast]]:
        """For each past, every model's forecast."""
        each = (forecast_cuts(model, self.episode, pasts) for model in self.models)
        return zip(*each, strict=True)

    def _moment(self, past: Past, forecasts: Sequence[Forecast]) -> ViewerForecast:
        left = self.end - past.now
        points = 2 + round(POINTS * left / (self.end - self.start))
        answers = _first(forecasts, _upcoming) or {}
        answers["goals"] = _first(forecasts, lambda f: ranked(f.goal(), LISTED - 1, "name"))
        answers["came"] = self._came_next(past.now)
        curves = _first(forecasts, lambda forecast: curves_of(forecast, left, points))
        if curves is None:
            return ViewerForecast(past, np.empty(0), {}, answers)
        offsets, probabilities, self.meaning = curves
        names, peaks = self.models[0].schema.actions.names, probabilities.max(axis=0)
        visible = {names[n]: probabilities[:, n].copy() for n in np.flatnonzero(peaks >= VISIBLE)}
        return ViewerForecast(past, offsets, visible, answers)

    def _came_next(self, now: float) -> dict[str, Any] | None:
        segments = labels_of(self.episode)
        first = int(segments.starts.searchsorted(now, side="right"))
        if first == len(segments):
            return None
        start = segments.starts[first]
        together = segments.actions[first : segments.starts.searchsorted(start, side="right")]
        return {"names": together.tolist(), "after": span(start - now)}

    def _explanations(self) -> dict[float, Explanation]:
        """By time: from labels, whenever an action starts or another becomes likeliest."""
        if self.inputs == "features":
            chosen = self.moments[:: -(-len(self.moments) // EXPLAINED_FROM_FEATURES)]
        else:
            states = [(len(m.past.segments or ()), _likeliest(m)) for m in self.moments]
            chosen = [m for n, m in enumerate(self.moments) if not n or states[n] != states[n - 1]]
        ends_at = self.episode.duration if self.models[0].needs_length else None
        ask = partial(explain, self.models[0], depth=DEPTH[self.inputs], ends_at=ends_at)
        pasts = (moment.past for moment in chosen)
        return {past.now: found for past in pasts if (found := if_answerable(partial(ask, past)))}

    def _remarks(self) -> dict[int, dict[str, Any]]:
        """For each action that starts in view, its probability just before, and any flag."""
        segments, found = labels_of(self.episode), {}
        rows = self.rows[segments.starts[self.rows] >= self.start].tolist()
        pasts = [just_before(self.shown, segments[row].start) for row in rows]
        for row, forecasts in zip(rows, self._forecasts(pasts), strict=True):
            if surprise := _first(forecasts, partial(surprise_of, action=segments.actions[row])):
                found[row] = surprise
        said = remarks(list(found.values()))
        return {
            row: {"probability": found[row].probability, "remark": remark}
            for row, remark in zip(found, said, strict=True)
        }

    def _lanes(self) -> list[str]:
        """What happened and what else was most forecast, in order of time."""
        mass: dict[str, float] = defaultdict(float)
        peaks: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for moment in self.moments:
            for action, curve in moment.curves.items():
                mass[action] += curve.sum()
                peak = curve.argmax()
                peaks[action].append((curve[peak], moment.past.now + moment.offsets[peak]))
        segments = labels_of(self.episode)
        when = {segments.actions[row]: segments.starts[row] for row in self.rows[::-1]}
        extra = sorted(mass.keys() - when.keys(), key=lambda action: (-mass[action], action))
        when |= {action: max(peaks[action])[1] for action in extra[:EXTRA_LANES]}
        return sorted(when, key=lambda action: (when[action], action))


def _first(forecasts: Sequence[Forecast], question: Callable[[Forecast], Any]) -> Any:
    answers = (if_answerable(partial(question, forecast)) for forecast in forecasts)
    return next((answer for answer in answers if answer is not None), None)


def _upcoming(forecast: Forecast) -> dict[str, Any]:
    action, starts_in, _ = forecast.next_action()
    listed = ranked(action, LISTED, "name") or []
    for entry in listed:
        entry["when"] = _interval_text(_start_if_next(forecast, entry["name"]) or starts_in)
    return {"next": listed, "over": action.over}


def _start_if_next(forecast: Forecast, action: str) -> Time | None:
    """When an action starts in the sampled futures where it is next, if there are enough."""
    if not isinstance(forecast, SampledForecast):
        return None
    futures = forecast.futures(0, 1)
    rows = futures.upcoming(1)[:, 0] == forecast.schema.actions.index[action]
    rows &= futures.weights > 0
    if rows.sum() < FEWEST_SAMPLES:
        return None
    return Time(futures.first(futures.ahead, futures.starts, np.inf)[rows], futures.weights[rows])


def _interval_text(time: Time | None) -> str | None:
    if time is None or not np.isfinite(time.median):
        return None
    low, high = map(span, time.interval(0.8))
    return f"in {span(time.median)}" + ("" if low == high else f" ({low} to {high})")


def _likeliest(moment: ViewerForecast) -> Any:
    """The next action's name or, for a model that has none, something that always changes."""
    return moment.answers["next"][0]["name"] if moment.answers.get("next") else moment.past.now


def _moment_record(moment: ViewerForecast, lanes: list[str]) -> dict[str, Any]:
    """The curve after the last lane's is the sum of all the actions that have no lane."""
    rest = [curve for action, curve in moment.curves.items() if action not in lanes]
    curves = [*map(moment.curves.get, lanes), np.sum(rest, axis=0) if rest else None]
    return {
        "now": moment.past.now,
        "offsets": [float(f"{offset:.4g}") for offset in moment.offsets],
        "curves": [
            None if curve is None else np.rint(100 * curve.clip(0, 1)).astype(int).tolist()
            for curve in curves
        ],
        **moment.answers,
    }


def _reasons_record(now: float, explanation: Explanation) -> dict[str, Any]:
    return {
        "now": now,
        "claim": f"{explanation.answer} {explanation.question.describe()}",
        "probability": explanation.probability,
        "baseline": explanation.baseline,
        "parts": [{"label": p.label, "value": p.value} for p in explanation.contributions],
    }
