"""Whether rows that have times of their own are on the clock of their labels, and in its unit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError, by_interface
from nextact.timeline import Episode, Stream, StreamSpec
from nextact.utils.arrays import Array
from nextact.utils.text import span

# Rows may outlast their labels or stop short by these factors: in most episodes, and in any one.
_USUALLY, _AT_MOST = 1.75, 20
_SLACK_SECONDS = 5
_LEAST_ZONE = 1500  # Seconds. Zones differ by half an hour or more.
_CLOCKS = "Check that both use the same clock and time zone."
_UNITS = "If its times do not count seconds, put their unit in the header, as in 'time (ms)'."


class Extent(NamedTuple):
    """The `first` and `last` time of an episode's rows on its clock, and the `step` between."""

    first: float
    last: float
    step: float

    @classmethod
    def of(cls, times: Array) -> "Extent":
        """Of `times`, which are in order and not empty."""
        steps = np.diff(times[:1000])
        step = float(np.median(steps[steps > 0])) if steps.any() else 0.0
        return cls(float(times[0]), float(times[-1]), step)


def check_extents(
    extents: Mapping[str, Extent], episodes: Mapping[str, Episode], place: object, *, trim: bool
) -> None:
    """Refuse rows that fit their labels so badly that the unit or the clock must be another.

    `trim` says that they are meant to begin and end elsewhere than the labels.
    """
    misfits = {key: _misfit(extent, episodes[key], trim) for key, extent in extents.items()}
    usual = not trim and sum(map(bool, misfits.values())) > len(misfits) / 2
    for key, misfit in misfits.items():
        if misfit and (usual or misfit.gross):
            first, last, _ = extents[key]
            keep = by_interface(python="attach_features(trim=True)", command="--trim")
            raise InputError(
                f"{place} has rows from {first:,g} to {last:,g} s for {key!r}, whose labels last "
                f"{episodes[key].duration:,g} s. {misfit.remedy}"
                + f" If the times are right, give {keep}."
                * misfit.may_be_meant
            )


class _Misfit(NamedTuple):
    remedy: str
    gross: bool  # Refused even if the other episodes fit.
    may_be_meant: bool = True


def _misfit(extent: Extent, episode: Episode, trim: bool) -> _Misfit | None:
    if not episode.segments:
        return None
    (first, last, step), stops, dated = extent, episode.duration, episode.origin is not None
    if first > stops or last < 0:
        return _Misfit(_CLOCKS if dated else f"{_CLOCKS} {_UNITS}", True, may_be_meant=False)
    if not (step and stops):
        return None
    begins = float(episode.segments.starts[0]) if dated else 0.0
    early, late = first - begins, last + step - stops
    slack = max(_SLACK_SECONDS, 2 * step, min((stops - begins) / 5, _LEAST_ZONE))
    if abs(late) > slack and abs(early - late) < abs(late) / 4:
        return _Misfit(f"They seem {span(abs(late))} apart. {_CLOCKS}", False)
    if dated:  # Dates leave no doubt of the unit.
        return None
    if step > stops and last > stops * _AT_MOST:
        return _Misfit(_UNITS, True, may_be_meant=False)
    longer = 0 if episode.segments.any_running else (last + step - _SLACK_SECONDS) / stops
    factor = max(longer, (stops - _SLACK_SECONDS) / (last + step))
    return _Misfit(_UNITS, factor > _AT_MOST and not trim) if factor > _USUALLY else None


def check_rate_as_fitted(stream: Stream, spec: StreamSpec, place: object) -> None:
    """Refuse rows whose times are too far from a model's rate to be in the same unit."""
    step = Extent.of(stream.times).step if len(stream) > 2 else 0
    if step and not 1 / _AT_MOST < step * spec.rate < _AT_MOST:
        raise InputError(
            f"{place} has a row every {step:g} s, but the model was fitted on one every "
            f"{1 / spec.rate:g} s. {_UNITS}"
        )
