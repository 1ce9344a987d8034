"""Finding each episode's features, in whichever kind of store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextact.errors import InputError, by_interface, option
from nextact.readers.features import arrays, feature_file, rulstm
from nextact.readers.features.alignment import Extent
from nextact.readers.features.arrays import RawFeatures
from nextact.readers.features.sensors import Readings, read_sensors, sensor_table
from nextact.readers.formats import TABLE_SUFFIXES
from nextact.readers.log import grouped
from nextact.readers.matching import SUBJECT_MARK, match_files, match_names, without_day
from nextact.timeline import Episode, Schema, StreamDescription
from nextact.utils.arrays import Ints
from nextact.utils.overwrite_guard import declare_inputs
from nextact.utils.progress import progress

_ARRAY_READERS = {".npy": arrays.read_npy, ".npz": arrays.read_npz, ".pt": arrays.read_pt}
FEATURE_SUFFIXES = (*_ARRAY_READERS, feature_file.SUFFIX)


@dataclass
class Store:
    """A folder with a file for each episode, an LMDB store, or one file for them all.

    Attributes:
        path: The folder or file.
        rate: The rows a second to take from an LMDB store.
        columns: The columns to read from each table. Without any, the first table settles them.
        fps: The frame rate, for a table that numbers frames.
        places: Each episode's file, once a folder has been read.
        extents: Where each episode's rows lie on its clock, for tables and .npz files with times.
        notes: What the user should know of the reading, each said once.
    """

    path: Path
    rate: float | None = None
    columns: tuple[str, ...] = ()
    fps: float | None = None
    places: dict[str, Path] = field(default_factory=dict)
    extents: dict[str, Extent] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    _last_read: tuple[Path, Readings] | None = None

    def files(self) -> list[Path]:
        """The feature files here, or else the tables."""
        if not self.path.exists():
            raise InputError(f"There is no file or folder {self.path}. Check the name.")
        if not self.path.is_dir():
            return [self.path]
        visible = sorted(path for path in self.path.iterdir() if path.name[0] not in ".~")
        # Tables beside feature files are their labels or notes.
        saved = [path for path in visible if path.suffix.lower() in FEATURE_SUFFIXES]
        return saved or [path for path in visible if path.suffix.lower() in TABLE_SUFFIXES]

    def read(self, episodes: Mapping[str, Episode]) -> dict[str, RawFeatures]:
        """The features of those episodes that have any."""
        arrays.allow_open_files(len(episodes))
        declare_inputs([self.path / "data.mdb", *self.files()])
        if (self.path / "data.mdb").is_file():
            return rulstm.read_lmdb(self.path, episodes, self.rate)
        if self.path.is_file():
            return self._read_shared(episodes)
        # An episode that is alone in its labels does not bear its subject's name.
        own = {f"{key}{SUBJECT_MARK}{e.subject}": key for key, e in episodes.items() if e.subject}
        by_subject = {own[name]: path for name, path in match_files(own, self.files()).items()}
        self.places = _matched(episodes, self.files()) | by_subject
        return {
            episode_id: self.read_file(path, episodes[episode_id])
            for episode_id, path in progress(self.places.items(), "Reading features")
        }

    def read_file(self, path: Path, episode: Episode | None = None) -> RawFeatures:
        """One episode's file. Dated readings are put on the clock of `episode`."""
        suffix = path.suffix.lower()
        if suffix in _ARRAY_READERS:
            raw = _ARRAY_READERS[suffix](path)
            times = np.empty(0) if raw.times is None else raw.times
            if episode and times.ndim == 1 and times.size and times.dtype.kind in "iuf":
                self.extents[episode.id] = Extent.of(times)
            return raw
        if suffix == feature_file.SUFFIX:
            stream, duration, _ = feature_file.read_features(path)
            return RawFeatures(stream.values, stream.times, stream.description, duration)
        if suffix in TABLE_SUFFIXES:
            readings = self._readings(path)
            if readings.episodes is not None and len(set(readings.episodes.tolist())) > 1:
                alone = by_interface(python="to attach_features()", command="as --features")
                raise InputError(f"{path} holds several episodes. Give it alone {alone}.")
            return self._on_clock(readings, slice(None), episode, path)
        kinds = ", ".join(FEATURE_SUFFIXES)
        raise InputError(f"{path} is not a feature file. Give {kinds}, or a table of readings.")

    def _read_shared(self, episodes: Mapping[str, Episode]) -> dict[str, RawFeatures]:
        """An archive with an array for each episode, or a table with an episode column."""
        suffix = self.path.suffix.lower()
        if suffix == ".npz" and (
            found := match_names(episodes, held := arrays.npz_arrays(self.path))
        ):
            return {episode_id: RawFeatures(held[key]) for episode_id, key in found.items()}
        table = self._readings(self.path) if suffix in TABLE_SUFFIXES else None
        if table and (rows := _rows_of_each(table, episodes)) is not None:
            used = np.zeros(len(table.times), dtype=bool)
            for of in rows.values():
                used[of] = True
            if rows and not used.all():
                self.notes[f"{self.path}: {(~used).sum():,} rows are of no labelled episode."] = (
                    None
                )
            return {k: self._on_clock(table, of, episodes[k], self.path) for k, of in rows.items()}
        wholes = set(map(without_day, episodes)) if table else episodes
        owners = episodes if len(wholes) == 1 else _matched(episodes, [self.path])
        return {
            episode_id: self.read_file(self.path, episodes[episode_id]) for episode_id in owners
        }

    def _readings(self, path: Path) -> Readings:
        if self._last_read is None or self._last_read[0] != path:
            self._last_read = path, read_sensors(path, self.columns, self.fps)
        readings = self._last_read[1]
        self.columns = readings.columns
        if left_out := ", ".join(repr(name) for name in readings.left_out if name):
            self.notes[f"{self.path}: not read as features: {left_out}."] = None
        return readings

    def _on_clock(
        self, readings: Readings, rows: slice | Ints, episode: Episode | None, path: Path
    ) -> RawFeatures:
        if readings.subjects is not None and len(people := set(readings.subjects[rows])) > 1:
            if not episode or episode.subject not in people:
                raise InputError(
                    f"{path} holds the readings of several people, such as {min(people)!r}. Give "
                    "the labels a column of the same subjects, or each person a table."
                )
            rows = np.arange(len(readings.times))[rows][readings.subjects[rows] == episode.subject]
        times, values = readings.times[rows], readings.values[rows]
        origin = episode.origin if episode else None
        if episode and origin is not None:
            _check_same_kind(readings, episode, path)
        if readings.dated:
            if origin is None and episode:
                self.notes[f"{self.path}: each first reading is taken as the labels' zero."] = None
            times = np.round(times - (times[0] if origin is None else origin), 6)
        kept = slice(int(times.searchsorted(0.0)), None)
        if episode and origin is not None and without_day(episode.id) != episode.id:
            # One table serves all the days of a recording, and need not cover each.
            kept = slice(kept.start, int(times.searchsorted(episode.duration, side="right")))
        elif episode:
            self.extents[episode.id] = Extent.of(times)
        description = StreamDescription("sensors", columns=readings.columns)
        return RawFeatures(values[kept], times[kept], description)


def _matched(episodes: Iterable[str], paths: list[Path]) -> dict[str, Path]:
    """Each episode's file. A day takes its rows from the table of its whole recording."""
    tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    wholes = {key: without_day(key) for key in episodes}
    of_whole = match_files(wholes.values(), tables)
    of_days = {key: of_whole[whole] for key, whole in wholes.items() if whole in of_whole}
    return of_days | match_files(episodes, paths)


def _rows_of_each(table: Readings, episodes: Mapping[str, Episode]) -> dict[str, Ints] | None:
    """Each episode's rows, if the table says whose they are."""
    if table.episodes is not None:
        rows = grouped(table.episodes)
        wholes = match_names(map(without_day, episodes), rows)
        names = {key: wholes.get(without_day(key)) for key in episodes}
        names |= match_names(episodes, rows)
    elif table.subjects is not None and len(rows := grouped(table.subjects)) > 1:
        names = {key: episode.subject or without_day(key) for key, episode in episodes.items()}
        # Undated rows could be of any of a person's episodes.
        if not table.dated and len(set(names.values())) < len(names):
            return None
    else:
        return None
    return {key: rows[name] for key, name in names.items() if name in rows}


def _check_same_kind(readings: Readings, episode: Episode, path: Path) -> None:
    """Refuse readings whose times cannot be compared with the dates of `episode`."""
    if not readings.dated:
        raise InputError(
            f"{path} counts seconds, but the labels have dates, so the two cannot be lined up. "
            "Use the same kind of time in both."
        )
    clock = episode.clock_at(0)
    bare_labels = readings.local and episode.timezone is None
    if bare_labels or (clock and clock.utcoffset() and not readings.zoned):
        raise InputError(
            f"Only one of {path} and the labels of {episode.id!r} has a time zone, so the two "
            "cannot be lined up. Write the offset, as in +01:00, in both or in neither. "
            f"Labels may be given theirs with {option('timezone', 'Europe/Berlin')}."
        )


def holds_features(path: Path, schema: Schema | None = None) -> bool:
    """Whether a file holds features or sensor readings, and not labels.

    Args:
        path: The file. A feature file is known by its suffix.
        schema: A saved model's. A table counts if it has the columns of one of its streams.
    """
    if path.suffix.lower() in FEATURE_SUFFIXES:
        return True
    specs = schema.streams.values() if schema else ()
    wanted = [spec.description.columns for spec in specs if spec.description.columns]
    if not (wanted and path.is_file() and path.suffix.lower() in TABLE_SUFFIXES):
        return False
    header = set(sensor_table(path).header)
    return any(header.issuperset(names) for names in wanted)
