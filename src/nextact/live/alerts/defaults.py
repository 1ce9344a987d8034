"""The thresholds that a model's held-out training data gives an alert."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nextact.live.alerts.alert import Alert
from nextact.live.alerts.reading import read
from nextact.live.alerts.replay import Occurrences, Stretch, best_thresholds
from nextact.live.alerts.trigger import Thresholds, Trigger, longest_lapse
from nextact.models import Model
from nextact.models.base import ForecastRequest
from nextact.models.semimarkov import HeldOut, LabelSample
from nextact.tasks.inputs import ignoring_unseen_actions
from nextact.tasks.targets import labels_of
from nextact.timeline import Episode, Schema
from nextact.utils.arrays import Floats
from nextact.utils.text import span

HeldOutPieces = list[tuple[Model, Episode]]
# The refits and the thresholds from labels take seconds, and many sessions may share a model.
_FOUND: WeakKeyDictionary[LabelSample, tuple[HeldOutPieces, dict[Alert, float]]]
_FOUND = WeakKeyDictionary()


class Settled(NamedTuple):
    """An `alert` with its `thresholds` and longest `lapse`, and the `basis` of them in words."""

    alert: Alert
    thresholds: Thresholds
    lapse: float
    basis: str

    def trigger(self) -> Trigger:
        """One that has seen nothing."""
        return Trigger(self.alert, self.thresholds, self.lapse)


def settle(alerts: Sequence[Alert], model: Model, *, from_rows: bool) -> list[Settled]:
    """Fill in the thresholds that `alerts` leave open, for a `model` that reads rows or labels."""
    held_out, sample = getattr(model, "held_out", None), getattr(model, "label_sample", None)
    unset = [alert for alert in alerts if alert.threshold is None and not alert.lasting]
    from_labels = _from_labels(unset, model, sample) if unset and sample and not from_rows else {}
    settled = []
    for alert in alerts:
        lapse = longest_lapse(alert, model.schema, from_rows=from_rows)
        forecast, recognition = alert.threshold, alert.recognition
        basis = f"from held-out training data, for at most {alert.budget:g} false alerts an hour"
        if (forecast or alert.lasting) and (recognition or not from_rows):
            basis = "as given"
        elif from_rows and held_out:
            if forecast:
                basis = f"the threshold as given, and recognition {basis}"
            elif not alert.lasting and alert.lead > held_out.reach:
                forecast = Thresholds().forecast
                basis = f"recognition {basis}; that data looks only {span(held_out.reach)} ahead"
            stretches = _replayed_rows(alert, held_out, model.schema, lapse)
            forecast, recognition = best_thresholds(stretches, forecast, recognition)
        elif alert in from_labels:
            forecast = from_labels[alert]
        else:
            basis = "not tuned, since this model keeps no held-out data"
        thresholds = Thresholds(forecast or 0.5, (recognition or 0.5) if from_rows else 0.5)
        settled.append(Settled(alert, thresholds, lapse, basis))
    return settled


def occurrences_in(episode: Episode, alert: Alert, lapse: float) -> Occurrences:
    """When an `alert` is due in a labelled `episode`, given the longest `lapse`."""
    segments = labels_of(episode)
    own = np.isin(segments.actions, alert.actions)
    until = math.inf if episode.complete else episode.duration
    return Occurrences.of(alert, segments.starts[own], segments.ends[own], lapse, until)


def _replayed_rows(alert: Alert, held_out: HeldOut, schema: Schema, lapse: float) -> list[Stretch]:
    numbers = schema.encode([name for name in alert.actions if name in schema.actions])
    under_way = held_out.chances(numbers, 0)
    soon = (held_out.chances(numbers, alert.lead) - under_way).clip(0) * (not alert.lasting)
    times, due = held_out.times, np.isin(held_out.under_way, numbers)
    readings = np.column_stack([times, soon, under_way, np.full(len(times), -np.inf)])
    # Where rows are missing there are no moments, and no alert could have fired.
    breaks = (np.diff(held_out.episodes) != 0) | (np.diff(times) > 2.5 * held_out.spacing)
    stretches = []
    for first, stop in pairwise([0, *np.flatnonzero(breaks) + 1, len(times)]):
        own = slice(first, stop)
        starts = times[own][due[own]]
        # A little over the spacing, so that rounding does not part one moment from the next.
        truth = Occurrences.of(alert, starts, starts + 1.001 * held_out.spacing, lapse, math.inf)
        bounds = times[first], times[stop - 1] + held_out.spacing
        stretches.append(Stretch(alert, lapse, readings[own], truth, *bounds))
    return stretches


def _from_labels(alerts: Sequence[Alert], model: Model, sample: LabelSample) -> dict[Alert, float]:
    if sample not in _FOUND:
        unfitted = partial(type(model), **model.settings())
        _FOUND[sample] = list(sample.held_out(model.schema, unfitted)), {}
    pieces, known = _FOUND[sample]
    if new := [alert for alert in alerts if alert not in known]:
        for alert, stretches in _replayed_labels(new, pieces).items():
            known[alert] = best_thresholds(stretches, recognition=0.5).forecast
    return known


def _replayed_labels(alerts: Sequence[Alert], pieces: HeldOutPieces) -> dict[Alert, list[Stretch]]:
    stretches: dict[Alert, list[Stretch]] = {alert: [] for alert in alerts}
    with ignoring_unseen_actions():
        for model, episode in pieces:
            truths = {alert: occurrences_in(episode, alert, 0.0) for alert in alerts}
            pasts = [episode.until(time) for time in _telling_moments(episode, truths).tolist()]
            forecasts = model.iter_forecasts(map(ForecastRequest, pasts))
            ticks = [
                [read(alert, model, past, forecast).numbers for alert in truths]
                for past, forecast in zip(pasts, forecasts, strict=True)
            ]
            for alert, readings in zip(truths, np.swapaxes(ticks, 0, 1), strict=True):
                stretch = Stretch(alert, 0.0, readings, truths[alert], 0.0, episode.duration)
                stretches[alert].append(stretch)
    return stretches


def _telling_moments(episode: Episode, truths: dict[Alert, Occurrences]) -> Floats:
    """Between labels a probability changes smoothly, so a few ticks tell a hit from a false alert.

    They are at each change, just before it and halfway to it, and where an alert is just too early.
    """
    segments = labels_of(episode)
    changes = np.unique([0, *segments.starts, *segments.ends])
    between = changes[:-1] + np.outer([0.5, 0.999], np.diff(changes))
    early = [start - 1.001 * alert.lead for alert, due in truths.items() for start in due.starts]
    return np.unique(np.concatenate([changes, *between, early]).clip(0, episode.duration))
