"""What a model keeps of its training data, whatever else it learns."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nextact.errors import InputError, NextactWarning
from nextact.timeline.description import UNDESCRIBED, StreamDescription
from nextact.timeline.episode import Episode, Past
from nextact.timeline.stream import Stream
from nextact.timeline.vocabulary import Vocabulary
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

PHASES = 20
# So many unseen actions are remembered, since a live source may go on sending new ones.
MOST_WARNED = 1000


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


@storable("Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The actions, goals and streams of a dataset, and how common each action is.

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
        )

    def check(self, past: Past) -> None:
        """Raise an `InputError` if a stream of `past` is of another kind than in training."""
        for name, stream in past.streams.items():
            if name in self.streams:
                self.streams[name].check(name, stream)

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
