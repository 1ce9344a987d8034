"""Finding the tracks of each recording, in a file or a folder."""

import configparser
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from nextact.errors import InputError
from nextact.readers.formats import TABLE_SUFFIXES
from nextact.readers.matching import match_names, media_stem
from nextact.readers.settings import FixedSettings
from nextact.readers.tables.cells import clean_name
from nextact.readers.text_files import expecting, finite, read_text, unpacked_name
from nextact.readers.tracks.box_tables import read_box_table
from nextact.readers.tracks.cvat import read_cvat
from nextact.readers.tracks.track import Tracks
from nextact.utils.files import PathLike
from nextact.utils.overwrite_guard import declare_inputs

SUFFIXES = (".xml", *TABLE_SUFFIXES)
# Exports give these names to every recording's file, in a folder that bears its own.
FIXED_NAMES = ("gt", "annotations")


class TrackFiles:
    """The tracks at `path`: one file, or a folder with one for each recording.

    Attributes:
        names: The recordings. A file is read when its own is asked for.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise InputError(f"There is no file or folder {self.path}. Check the name.")
        self._read: dict[str, list[tuple[Path, Callable[[], Tracks]]]] = {}
        read = cache(read_tracks)
        for file in _files_below(self.path) if self.path.is_dir() else [self.path]:
            declare_inputs([file])
            # A table given by itself may name its videos, as AVA's do.
            for video in [""] if self.path.is_dir() else read(file):
                name = media_stem(video) or _recording(file)
                self._read.setdefault(name, []).append((file, partial(_only, read, file, video)))
        if not self._read:
            raise InputError(f"{self.path} holds no tracks ({', '.join(SUFFIXES)}). Check it.")
        self.names = list(self._read)

    def of(self, recordings: Iterable[str], *, alone: bool = False) -> dict[str, Tracks]:
        """The tracks of those `recordings` that have any.

        A recording that is `alone` takes a file that was given by itself, whatever its name.
        """
        recordings = list(recordings)
        names = match_names(recordings, self._read)
        if alone and not names and len(recordings) == len(self.names) == 1 and self.path.is_file():
            names = {recordings[0]: self.names[0]}
        found = {}
        for recording, name in names.items():
            (file, read), *others = self._read[name]
            if others:
                raise InputError(f"Both {file} and {others[0][0]} fit {name!r}. Move one away.")
            found[recording] = read()
        return found


def read_tracks(path: Path) -> dict[str, Tracks]:
    """The tracks of each video that a file names, or of "" if it names none."""
    if (suffix := unpacked_name(path).suffix.lower()) == ".zip":
        raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
    if suffix == ".xml":
        return {"": read_cvat(path)}
    return {video: _with_sequence(tracks) for video, tracks in read_box_table(path).items()}


def _only(read: Callable[[Path], dict[str, Tracks]], file: Path, video: str) -> Tracks:
    found = read(file)
    if video not in found and len(found) > 1:
        raise InputError(f"{file} holds several videos. Give it by itself, and not its folder.")
    return found.get(video) or next(iter(found.values()))


def _files_below(folder: Path) -> list[Path]:
    files = (
        file
        for file in folder.rglob("*")
        if unpacked_name(file).suffix.lower() in SUFFIXES and file.name[0] not in ".~"
    )
    # MOT keeps these beside its tracks.
    return sorted(f for f in files if f.name not in ("det.txt", "labels.txt") and f.is_file())


def _recording(file: Path) -> str:
    stem, folders = unpacked_name(file).stem, (f.name for f in file.absolute().parents)
    return clean_name(next(name for name in (stem, *folders) if name not in FIXED_NAMES))


def _with_sequence(tracks: Tracks) -> Tracks:
    """With the frame rate and size that MOT states for a sequence, above its `gt/gt.txt`."""
    folder = tracks.path.absolute().parent
    if folder.name not in ("gt", "det") or not (file := folder.parent / "seqinfo.ini").is_file():
        return tracks
    declare_inputs([file])
    with expecting("a MOT sequence's settings", file):
        try:
            (settings := configparser.RawConfigParser()).read_string(
                read_text(file, FixedSettings())
            )
        except configparser.Error as error:
            raise ValueError(error) from error
        stated = settings["Sequence"]
        width, height, fps = (finite(stated[key]) for key in ("imWidth", "imHeight", "frameRate"))
        if not min(width, height, fps) > 0:
            raise ValueError("its size and frame rate must be above zero")
    return replace(tracks, size=tracks.size or (width, height), fps=fps)
