"""From a log's rows to episodes."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from nextact import limits
from nextact.errors import InputError, unknown
from nextact.readers.columns.missing_ends import with_implied_ends
from nextact.readers.log import Log, firsts, numbered
from nextact.readers.matching import PERSON_MARK
from nextact.readers.settings import ReadSettings
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.arrays import Array, Floats, Ints


def _chosen(log: Log, settings: ReadSettings) -> Log:
    """The rows of the chosen tiers and subjects."""
    for kind, choice in (("tier", settings.tier), ("subject", settings.subject)):
        chosen = [choice] if isinstance(choice, str) else choice
        column = getattr(log, kind)
        known = [name for name in dict.fromkeys(column.tolist()) if name]
        for name in chosen:
            if name not in known:
                raise InputError(f"{log.source[0]}: {unknown(kind, name, known)}")
        if chosen:
            log = log.where(np.fromiter(map(set(chosen).__contains__, column), dtype=bool))
        elif kind == "tier" and len(known) > 1:
            listed = ", ".join(map(repr, known[:12])) + (", ..." if len(known) > 12 else "")
            log.notes.append(f"All {len(known)} tiers were read: {listed}. Choose with --tier.")
    return log


class Episodes:
    """A log's rows, dealt into episodes: one for each person in each recording.

    `number[row]` is the position of a row's episode in `ids`.
    """

    def __init__(self, log: Log, settings: ReadSettings) -> None:
        log = _on_own_clocks(_with_distinct_recordings(log))
        self.log = log = _chosen(with_implied_ends(log, settings.until_next), settings)
        if not len(log):
            raise InputError("No row has both that tier and that subject. Choose only one.")
        self.number = numbered(log.recording, log.subject)
        self._first = firsts(self.number)
        self.ids = self._ids()

    def in_order(self) -> Ints:
        """The rows that hold a segment, by episode and start."""
        labelled = np.flatnonzero(self.log.action != "")
        return labelled[np.lexsort((self.log.start[labelled], self.number[labelled]))]

    def dataset(self) -> Dataset:
        log, count = self.log, len(self.ids)
        limits.CLASSES.check(len(set(log.action.tolist()) - {""}), log.source[0])
        order = self.in_order()
        edges = self.number[order].searchsorted(np.arange(count + 1)).tolist()
        actions, starts = log.action[order], log.start[order]
        ends = np.where(np.isinf(log.end), np.nan, log.end)[order]

        stated = _largest(log.length, self.number, count)
        last = _largest(np.fmax(starts, ends), self.number[order], count)
        durations = np.where(np.isnan(stated), np.nan_to_num(last), stated).tolist()
        unfinished = ~log.complete | np.isinf(log.end)
        complete = (np.bincount(self.number, unfinished, count) == 0).tolist()
        goals = self._one_each("goal")
        groups = np.where((own := self._one_each("group")) == "", log.subject[self._first], own)
        origins = log.origin[self._first].tolist()
        episodes = (
            Episode(
                self.ids[i],
                Segments.from_columns(actions[rows], starts[rows], ends[rows]),
                durations[i],
                goals[i] or None,
                groups[i] or None,
                complete=complete[i],
                origin=None if math.isnan(origins[i]) else origins[i],
            )
            for i, rows in enumerate(map(slice, edges, edges[1:]))
        )
        return Dataset(episodes, parts=self._parts(), notes=log.notes)

    def _ids(self) -> list[str]:
        recordings = self.log.recording[self._first].tolist()
        people = Counter(recordings)
        if len(people) < len(recordings):
            self.log.notes.append(
                "Each person in a recording is an episode of their own, named "
                f"recording{PERSON_MARK}person. Choose with --subject."
            )
        return [
            f"{recording}{PERSON_MARK}{subject}" if subject and people[recording] > 1 else recording
            for recording, subject in zip(recordings, self.log.subject[self._first], strict=True)
        ]

    def _one_each(self, role: str) -> Array:
        """An episode's goal or group, which any of its rows may give."""
        column = getattr(self.log, role)
        given = np.flatnonzero(column != "")
        values = np.full(len(self.ids), "", dtype=object)
        values[self.number[given[::-1]]] = column[given[::-1]]
        if (differing := given[values[self.number[given]] != column[given]]).size:
            at, episode = differing[0], self.number[differing[0]]
            raise InputError(
                f"{self.log.place(at)}: the episode {self.ids[episode]!r} has the {role} "
                f"{column[at]!r} here and {values[episode]!r} above. Give each episode one, "
                f"or leave the column out with --columns {role}=."
            )
        return values

    def _parts(self) -> dict[str, dict[str, str]]:
        parts = {}
        for part in ("verb", "noun"):
            column = getattr(self.log, part)
            given = (column != "") & (self.log.action != "")
            pairs = set(zip(self.log.action[given], column[given], strict=True))
            if len(of := dict(sorted(pairs))) < len(pairs):
                self.log.notes.append(
                    f"The {part} varies within an action, and is left out. To build actions from "
                    "verb and noun, give --columns action=,verb=NAME,noun=NAME."
                )
            elif pairs:
                parts[part] = of
        return parts


def _largest(values: Floats, number: Ints, count: int) -> Floats:
    largest = np.full(count, np.nan)
    np.fmax.at(largest, number, values)
    return largest


def _on_own_clocks(log: Log) -> Log:
    """A dated recording's zero is its first start, whoever made it."""
    if not log.dated.any():
        return log
    recording = numbered(log.recording)
    earliest = np.nan_to_num(-_largest(-log.start, recording, recording.max() + 1))
    origin = np.where(log.dated, earliest[recording], np.nan)
    # Seconds since 1970 are exact to about the seventh decimal.
    start, end = (np.where(log.dated, np.round(t - origin, 6), t) for t in (log.start, log.end))
    return replace(log, start=start, end=end, origin=origin)


def _with_distinct_recordings(log: Log) -> Log:
    """Two files that use one id for one person hold two recordings, unless both are dated."""
    if len(sources := set(log.source.tolist())) == 1:
        return log
    file = log.source if not log.dated.all() else np.zeros(len(log))
    person = numbered(log.recording, log.subject)
    files_of = np.bincount(person[firsts(numbered(person, file))])
    kinds_of = np.bincount(
        (recording := numbered(log.recording))[firsts(numbered(recording, log.dated))]
    )
    shared = np.isin(recording, recording[files_of[person] > 1]) | (kinds_of[recording] > 1)
    if not shared.any():
        return log
    short = {source: PurePath(source).name for source in sources}
    prefix = short if len(set(short.values())) == len(short) else {s: s for s in sources}
    renamed = log.recording.copy()
    renamed[shared] = [
        f"{prefix[source]}/{name}"
        for source, name in zip(log.source[shared], log.recording[shared], strict=True)
    ]
    note = f"Ids that several files use are kept apart, as in {renamed[shared][0]!r}."
    return replace(log, recording=renamed, notes=[*log.notes, note])
