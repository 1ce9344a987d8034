"""Finding each episode's features, in whichever kind of store."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextact.errors import InputError, by_interface
from nextact.readers.features import arrays, feature_file, rulstm
from nextact.readers.features.arrays import RawFeatures
from nextact.readers.features.sensors import Readings, read_sensors, sensor_table
from nextact.readers.formats import TABLE_SUFFIXES
from nextact.readers.log import grouped
from nextact.readers.matching import match_files, match_names
from nextact.timeline import Episode, Schema, StreamDescription
from nextact.utils.arrays import Ints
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
        notes: What the user should know of the reading, each said once.
    """

    path: Path
    rate: float | None = None
    columns: tuple[str, ...] = ()
    fps: float | None = None
    places: dict[str, Path] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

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
        if (self.path / "data.mdb").is_file():
            return rulstm.read_lmdb(self.path, episodes, self.rate)
        if self.path.is_file():
            return self._read_shared(episodes)
        self.places = match_files(episodes, self.files())
        return {
            episode_id: self.read_file(path, episodes[episode_id])
            for episode_id, path in progress(self.places.items(), "Reading features")
        }

    def read_file(self, path: Path, episode: Episode | None = None) -> RawFeatures:
        """One episode's file. Dated readings are put on the clock of `episode`."""
        suffix = path.suffix.lower()
        if suffix in _ARRAY_READERS:
            return _ARRAY_READERS[suffix](path)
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
        if suffix in TABLE_SUFFIXES and (table := self._readings(self.path)).episodes is not None:
            rows = grouped(table.episodes)
            return {
                episode_id: self._on_clock(table, rows[key], episodes[episode_id], self.path)
                for episode_id, key in match_names(episodes, rows).items()
            }
        owners = episodes if len(episodes) == 1 else match_files(episodes, [self.path])
        return {
            episode_id: self.read_file(self.path, episodes[episode_id]) for episode_id in owners
        }

    def _readings(self, path: Path) -> Readings:
        readings = read_sensors(path, self.columns, self.fps)
        self.columns = readings.columns
        if left_out := ", ".join(repr(name) for name in readings.left_out if name):
            self.notes[f"{self.path}: not read as features: {left_out}."] = None
        return readings

    def _on_clock(
        self, readings: Readings, rows: slice | Ints, episode: Episode | None, path: Path
    ) -> RawFeatures:
        times, values = readings.times[rows], readings.values[rows]
        origin = episode.origin if episode else None
        if origin is not None and not readings.dated:
            raise InputError(
                f"{path} counts seconds, but the labels have dates, so the two cannot be lined up. "
                "Use the same kind of time in both."
            )
        if readings.dated:
            if origin is None and episode:
                self.notes[f"{self.path}: each first reading is taken as the labels' zero."] = None
            times = np.round(times - (times[0] if origin is None else origin), 6)
        begun = int(times.searchsorted(0.0))
        description = StreamDescription("sensors", columns=readings.columns)
        return RawFeatures(values[begun:], times[begun:], description)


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
