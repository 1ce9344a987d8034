"""From a log to a dataset, with an episode for each subject of each recording."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby

import numpy as np

from nextact import limits
from nextact.errors import InputError, option
from nextact.readers.log import Log, first_rows, largest_each
from nextact.readers.matching import SUBJECT_MARK
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.arrays import Array


class EpisodeRows:
    """A log's rows, grouped into episodes.

    Attributes:
        log: The rows.
        ids: Each episode's id.
        number: For each row, the position of its episode in `ids`.
        order: The rows that hold a segment, by episode and start.
        ends: Each row's end; NaN while it runs.
    """

    def __init__(self, log: Log) -> None:
        self.log, self.number = log, log.episodes()
        self.ends = np.where(np.isinf(log.end), np.nan, log.end)
        labelled = np.flatnonzero(log.action != "")
        self.order = labelled[np.lexsort((log.start[labelled], self.number[labelled]))]
        self._first = first_rows(self.number)
        self._recordings = log.recording[self._first].tolist()
        self._subjects = log.subject[self._first].tolist()
        people = Counter(self._recordings)
        self.ids = [
            f"{name}{SUBJECT_MARK}{subject}" if subject and people[name] > 1 else name
            for name, subject in zip(self._recordings, self._subjects, strict=True)
        ]

    def dataset(self) -> Dataset:
        """The episodes, with the log's notes and those on how they were formed."""
        log, notes, parts = self.log, list(self.log.notes), {}
        limits.CLASSES.check(len(set(log.action.tolist()) - {""}), log.source[0])
        if len(set(self._recordings)) < len(self.ids):
            notes.append(
                "Each person in a recording is an episode of their own, named "
                f"recording{SUBJECT_MARK}person. Choose with {option('subject')}."
            )
        for part, column in (("verb", log.verb), ("noun", log.noun)):
            given = self.order[column[self.order] != ""]
            pairs = set(zip(log.action[given], column[given], strict=True))
            if len(of := dict(sorted(pairs))) < len(pairs):
                remedy = option("columns", {"action": "", "verb": "NAME", "noun": "NAME"})
                notes.append(
                    f"The {part} varies within an action, and is left out. To build actions from "
                    f"verb and noun, give {remedy}."
                )
            elif pairs:
                parts[part] = of
        return Dataset(self._episodes(), parts=parts, notes=notes)

    def _episodes(self) -> Iterator[Episode]:
        log, order, count = self.log, self.order, len(self.ids)
        edges = self.number[order].searchsorted(np.arange(count + 1))
        actions, starts, ends = log.action[order], log.start[order], self.ends[order]
        stated = largest_each(log.length, self.number, count)
        last = largest_each(np.fmax(starts, ends), self.number[order], count)
        durations = np.where(np.isnan(stated), np.nan_to_num(last), stated).tolist()
        unfinished = np.bincount(self.number, ~log.complete | np.isinf(log.end), count).tolist()
        goals, groups = self._one_each("goal"), self._one_each("group")
        origins, zones = log.origin[self._first].tolist(), self._zones()
        for i, segments in enumerate(Segments.split(actions, starts, ends, edges)):
            yield Episode(
                id=self.ids[i],
                segments=segments,
                duration=durations[i],
                goal=goals[i] or None,
                group=groups[i] or self._subjects[i] or None,
                complete=not unfinished[i],
                origin=None if math.isnan(origins[i]) else origins[i],
                timezone=zones[i],
                subject=self._subjects[i] or None,
                recording=self._recordings[i],
            )

    def _zones(self) -> list[tzinfo | None]:
        """The time zone of each episode; None if none of its starts has an offset.

        An offset holds from its row's start until a row has another. Beside rows that have one,
        none is UTC.
        """
        log, order = self.log, self.order
        offsets, episode = np.nan_to_num(log.utc_offset[order]), self.number[order]
        fixed = {s: timezone(timedelta(seconds=s)) for s in np.unique(offsets).tolist()}
        stated = largest_each(log.utc_offset, self.number, len(self.ids)).tolist()
        zones: list[tzinfo | None] = list(map(fixed.get, stated))
        changes = np.flatnonzero((np.diff(offsets) != 0) & (np.diff(episode) == 0)) + 1
        for i, group in groupby(changes.tolist(), episode.__getitem__):
            rows = list(group)
            times = tuple(round(float(log.origin[r] + log.start[r]), 6) for r in order[rows])
            zones[i] = ChangingZone(times, tuple(fixed[offsets[r]] for r in [rows[0] - 1, *rows]))
        return zones

    def _one_each(self, role: str) -> Array:
        """An episode's goal or group, which any of its rows may give."""
        column = getattr(self.log, role)
        given = np.flatnonzero(column != "")
        values = np.full(len(self.ids), "", dtype=object)
        values[self.number[given[::-1]]] = column[given[::-1]]
        if (differing := given[values[self.number[given]] != column[given]]).size:
            at, episode = differing[0], self.number[differing[0]]
            raise InputError(
                f"{self.log.places(differing[:1])}: the episode {self.ids[episode]!r} has the "
                f"{role} {column[at]!r} here and {values[episode]!r} above. Give each episode "
                f"one, or leave the column out with {option('columns', {role: ''})}."
            )
        return values


@dataclass(frozen=True)
class ChangingZone(tzinfo):
    """A zone whose offset changes, as with summer time.

    Attributes:
        changes: The Unix times at which each offset but the first comes into force.
        zones: The offsets, in order.
    """

    changes: tuple[float, ...] = ()
    zones: tuple[timezone, ...] = (UTC,)

    def fromutc(self, dt: datetime) -> datetime:
        moment = dt.replace(tzinfo=UTC)
        return moment.astimezone(self.zones[bisect(self.changes, moment.timestamp())])

    def utcoffset(self, dt: datetime | None) -> timedelta | None:
        later = zip(self.changes, self.zones[1:], strict=True)
        passed = sum(dt is not None and dt.replace(tzinfo=z).timestamp() >= at for at, z in later)
        return self.zones[passed].utcoffset(None)

    def dst(self, dt: datetime | None) -> None:
        """An offset does not say whether it is summer time."""

    def tzname(self, dt: datetime | None) -> None:
        """An offset has no name."""
