"""What a model keeps of its training data, whatever else it learns."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

import numpy as np

from nextact.errors import InputError, NextactWarning, option, unknown
from nextact.timeline.context import ContextSeries, ContextValue, category_text
from nextact.timeline.description import UNDESCRIBED, StreamDescription
from nextact.timeline.episode import Episode, Past
from nextact.timeline.start_times import StartTimes
from nextact.timeline.stream import Stream
from nextact.timeline.vocabulary import Vocabulary
from nextact.timeline.zones import ChangingZone, named_zone
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

PHASES = 20
# So many unseen actions are remembered, since a live source may go on sending new ones.
MOST_WARNED = 1000
# Only the commonest subjects, and the commonest categories of a column, are kept.
MOST_CATEGORIES = 1000


def _parse_encoder_line(fields: dict[str, Any]) -> None:
    fields["description"] = StreamDescription.parse(fields.pop("encoder"))


@storable("StreamSpec", _parse_encoder_line)
@dataclass(frozen=True)
class StreamSpec:
    """What a model expects of a stream, having been fitted on it.

    Attributes:
        width: The number of values in a row.
        rate: Rows a second.
        description: What the rows hold and what made them.
    """

    width: int
    rate: float
    description: StreamDescription = UNDESCRIBED

    def check(self, name: str, stream: Stream) -> None:
        """Raise an `InputError` that calls `stream` by `name`, if its rows are of another kind."""
        found, expected = stream.description, self.description
        if found != expected and UNDESCRIBED not in (found, expected):
            if found.framing != expected.framing and found.encoder == expected.encoder:
                given, wanted = (f"{d.framing or 'whole frame'}s" for d in (found, expected))
                raise InputError(
                    f"The stream {name!r} is of {given}, but one of {wanted} is expected. "
                    "Extract it again from those."
                )
            show = repr if str(found) == str(expected) else str
            raise InputError(
                f"The stream {name!r} comes from {show(found)}, but {show(expected)} is "
                "expected. Extract it again with that encoder."
            )
        if len(stream) and stream.width != self.width:
            raise InputError(
                f"The stream {name!r} has {stream.width} values a row, but {self.width} are "
                "expected. Use the same kind of features throughout."
            )

    def including(self, name: str, stream: Stream) -> StreamSpec:
        """Check `stream` as `check` does with `name`, and take its description if this has none."""
        self.check(name, stream)
        described = self.description != UNDESCRIBED
        return self if described else replace(self, description=stream.description)


def _add_context(fields: dict[str, Any]) -> None:
    fields.update(context={}, ranges={}, subjects=(), shared_recordings=False)
    fields.update(dated=False, timezone=None, utc_offsets=())


@storable("Schema", _add_context, lambda fields: fields.update(start_times=None))
@dataclass(frozen=True, eq=False)
class Schema:
    """The actions, goals, streams and context of a dataset, and how common each action is.

    `dataset.schema` makes one, and a fitted model keeps its training data's as `model.schema`.

    Attributes:
        actions: The actions, in the order that numbers them.
        goals: The goals that episodes name.
        streams: What is expected of each stream, by name.
        counts: (actions,), each action's number of segments.
        seconds: (20, actions), the time that each action fills in each twentieth of an episode.
        idle_seconds: The time that no action fills.
        usual_seconds: The median time from one start to the next.
        goal_kinds: The number of goals, and one more if only some episodes name theirs.
        simulated: Whether the data came from the simulator.
        context: The further columns, by name: each one's categories, or None if it holds numbers.
        ranges: The least and the greatest value of each column of numbers.
        subjects: The subjects that episodes name, but for a tracker's numbers.
        shared_recordings: Whether some subjects see others in their recording.
        dated: Whether episodes have dates.
        timezone: The name of their time zone, if they share one that has a name.
        utc_offsets: Otherwise, each offset that the dates have, as the Unix time at which it is
            first seen and its seconds. Dates that were written with no zone have neither.
        start_times: The hours and weekdays at which each action starts, if there are dates.

    Examples:
        >>> from nextact import Dataset
        >>> schema = Dataset([Episode("take-1", [("wash", 0, 40), ("cut", 40, 90)])]).schema
        >>> list(schema.actions), schema.encode(["wash", "cut"]).tolist()
        (['cut', 'wash'], [1, 0])
    """

    actions: Vocabulary
    goals: Vocabulary
    streams: Mapping[str, StreamSpec]
    counts: Ints
    seconds: Floats
    idle_seconds: float
    usual_seconds: float
    goal_kinds: int
    simulated: bool = False
    context: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    subjects: tuple[str, ...] = ()
    shared_recordings: bool = False
    dated: bool = False
    timezone: str | None = None
    utc_offsets: tuple[tuple[float, float], ...] = ()
    start_times: StartTimes | None = None

    @classmethod
    def of(cls, episodes: Sequence[Episode], actions: Vocabulary, simulated: bool) -> Schema:
        """The schema of `episodes`, whose labels are among `actions` and may be `simulated`."""
        counts = np.zeros(len(actions), dtype=np.int64)
        seconds = np.zeros((len(actions), PHASES))
        idle = 0.0
        phases = np.linspace(0, 1, PHASES + 1)
        for episode in episodes:
            if segments := episode.segments:
                numbers = actions.encode(segments.actions)
                ends = np.fmin(segments.ends, episode.duration)[:, None]
                edges = np.minimum(
                    np.maximum(phases * episode.duration, segments.starts[:, None]), ends
                )
                reached = np.maximum.accumulate(np.append(0, ends))
                idle += np.maximum(np.append(segments.starts, episode.duration) - reached, 0).sum()
                np.add.at(counts, numbers, 1)
                np.add.at(seconds, numbers, np.diff(edges))
        strides = np.concatenate(
            [np.diff(e.segments.starts, append=e.duration) for e in episodes if e.segments]
        )
        usual = float(np.median(strides[strides > 0])) if (strides > 0).any() else 1.0
        goals = Vocabulary(tuple(sorted({e.goal for e in episodes if e.goal is not None})))
        unnamed = any(e.goal is None and e.segments is not None for e in episodes)
        names = sorted({name for episode in episodes for name in episode.context})
        columns = {name: values for name in names if (values := _values(name, episodes))}
        context = {name: _categories(values) for name, values in columns.items()}
        measures = {n: np.array(columns[n], float) for n, kinds in context.items() if kinds is None}
        dated = [episode for episode in episodes if episode.origin is not None]
        zones = {e.timezone.key if isinstance(e.timezone, ZoneInfo) else None for e in dated}
        zone = zones.pop() if len(zones) == 1 else None
        return cls(
            actions,
            goals,
            _stream_specs(episodes),
            counts,
            seconds.T.copy(),
            idle,
            usual,
            len(goals) + bool(goals and unnamed),
            simulated,
            context,
            {n: (float(np.fmin.reduce(v)), float(np.fmax.reduce(v))) for n, v in measures.items()},
            _commonest(lasting_subjects(episodes)),
            any(episode.participants for episode in episodes),
            bool(dated),
            zone,
            () if zone else _utc_offsets(dated),
            StartTimes.of(dated, actions),
        )

    @property
    def zone(self) -> tzinfo | None:
        """The time zone of the dates, if it is known. After the last date, its offset holds."""
        if self.timezone:
            return named_zone(self.timezone)
        return ChangingZone.of(self.utc_offsets) if self.utc_offsets else None

    def check(self, past: Past) -> None:
        """Raise an `InputError` if a stream of `past` is of another kind than in training."""
        for name, stream in past.streams.items():
            if name in self.streams:
                self.streams[name].check(name, stream)

    def check_context(self, name: str, value: ContextValue | None) -> None:
        """Raise an `InputError` if `name` is no column, or its `value` should be a number."""
        if not self.context:
            raise InputError(
                f"This model was fitted on no columns, so it cannot use {name!r}. Fit one with "
                f"{option('context')}."
            )
        if name not in self.context:
            raise unknown("column", name, self.context)
        if self.context[name] is None and value is not None:
            with suppress(ValueError, TypeError, OverflowError):
                if math.isfinite(float(value)):
                    return
            raise InputError(
                f"The column {name!r} holds numbers, not {value!r}. Give one, or leave it out."
            )

    def encode(self, names: Iterable[str]) -> Ints:
        """The numbers of the actions in `names`. An unknown one is -1, and warns the first time."""
        listed = list(names)
        numbers = self.actions.encode(listed)
        unseen = {listed[row] for row in np.flatnonzero(numbers < 0)}
        if new := unseen and unseen - _WARNED.setdefault(self, set()):
            if len(warned := _WARNED[self] | new) > MOST_WARNED:
                warned = set(sorted(new)[:MOST_WARNED])
            _WARNED[self] = warned
            warnings.warn(
                f"Never seen in training: {', '.join(map(repr, sorted(new)))}. "
                "The forecast rests on the other actions.",
                NextactWarning,
                stacklevel=3,
            )
        return numbers


# The unseen actions that each schema has warned of. Kept apart, as a fitted model never changes.
_WARNED: WeakKeyDictionary[Schema, set[str]] = WeakKeyDictionary()


def lasting_subjects(episodes: Iterable[Episode]) -> list[str]:
    """Each episode's subject, unless it is a tracker's number, which every video gives out anew."""

    def is_tracked(episode: Episode) -> bool:
        return any(stream.description.kind == "boxes" for stream in episode.streams.values())

    return [
        e.subject
        for e in episodes
        if e.subject is not None and not (e.subject.isdecimal() and is_tracked(e))
    ]


def _values(name: str, episodes: Sequence[Episode]) -> list[ContextValue]:
    columns = [c for episode in episodes if (c := episode.context.get(name)) is not None]
    return [v for c in columns for v in (c.values if isinstance(c, ContextSeries) else [c])]


def _categories(values: Sequence[ContextValue]) -> tuple[str, ...] | None:
    has_text = any(isinstance(value, str) for value in values)
    return _commonest(map(category_text, values)) if has_text else None


def _commonest(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name, _ in Counter(sorted(names)).most_common(MOST_CATEGORIES)))


def _utc_offsets(episodes: Sequence[Episode]) -> tuple[tuple[float, float], ...]:
    seen = []
    for episode in episodes:
        origin, zone = episode.origin or 0.0, episode.timezone
        changes = zone.changes if isinstance(zone, ChangingZone) else ()
        for time in (origin, *changes, origin + episode.duration) if zone else ():
            if (clock := episode.clock_at(time - origin)) and clock.tzinfo:
                seen.append((time, (clock.utcoffset() or timedelta()).total_seconds()))
    return tuple(next(run) for _, run in groupby(sorted(seen), itemgetter(1)))


def _stream_specs(episodes: Sequence[Episode]) -> dict[str, StreamSpec]:
    specs = {}
    for name in dict.fromkeys(name for episode in episodes for name in episode.streams):
        streams = {e.id: e.streams[name] for e in episodes if len(e.streams.get(name, ()))}
        if not streams:
            continue
        steps = np.concatenate([np.diff(stream.times[:1000]) for stream in streams.values()])
        rate = round(1 / float(np.median(steps[steps > 0])), 6) if (steps > 0).any() else 1.0
        specs[name] = StreamSpec(next(iter(streams.values())).width, rate)
        for episode_id, stream in streams.items():
            specs[name] = specs[name].including(f"{name} of {episode_id}", stream)
    return specs
