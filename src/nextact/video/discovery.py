"""Which files are videos, and which folders are videos saved as frames."""

import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from nextact.errors import InputError, option
from nextact.utils.files import PathLike
from nextact.utils.media import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from nextact.utils.overwrite_guard import declare_inputs


def is_video(path: PathLike) -> bool:
    """Whether this is named like a video file, or is a folder of frames and nothing more.

    Args:
        path: A file, which is not opened, or a folder.
    """
    path = Path(path)
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES
    entries = _visible(path)
    # Pictures beside videos are thumbnails, not frames.
    return any(entry.suffix.lower() in PICTURE_SUFFIXES for entry in entries) and not any(
        entry.suffix.lower() in VIDEO_SUFFIXES or entry.is_dir() for entry in entries
    )


def find_videos(source: PathLike) -> dict[str, list[Path]]:
    """Find videos and folders of frames, leaving out hidden files.

    Args:
        source: A video, or a folder to search with all those below it.

    Returns:
        The paths by id, which is a file's stem or a folder's name. Several may share an id.

    Raises:
        InputError: There is no video.
    """
    source = Path(source)
    if not source.exists():
        raise InputError(f"There is no {source}. Give a video, or a folder of videos.")
    found: dict[str, list[Path]] = {}
    for video in [source] if source.is_file() else paths_below(source, is_video):
        declare_inputs([video])
        found.setdefault(video_id(video), []).append(video)
    if not found:
        raise InputError(f"{source} holds no video and no folder of frames. Check the path.")
    return found


def video_id(path: Path) -> str:
    """A file's stem, or a folder's name."""
    return Path(os.path.abspath(path)).name if path.is_dir() else path.stem  # noqa: PTH100


def frame_files(folder: Path) -> list[Path]:
    """A folder's pictures in the order of their numbers, so that 2 comes before 10."""
    pictures = [path for path in _visible(folder) if path.suffix.lower() in PICTURE_SUFFIXES]
    declare_inputs(pictures)
    return sorted(pictures, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), p.name))


def frame_rate(folder: Path, fps: float | None) -> float:
    """`fps`, which a folder of frames cannot do without."""
    if fps is None or not 0 < fps < math.inf:
        raise InputError(
            f"{folder} is a folder of frames, which have no times. "
            f"Say how many there are to a second with {option('fps')}."
        )
    return float(fps)


def paths_below(
    path: Path, wanted: Callable[[Path], bool], visited: set[Path] | None = None
) -> Iterator[Path]:
    """The files and folders at or below `path` that are `wanted`, and not hidden."""
    visited = set() if visited is None else visited
    if wanted(path):
        yield path
    elif path.is_dir() and path.resolve() not in visited:
        visited.add(path.resolve())
        for entry in _visible(path):
            yield from paths_below(entry, wanted, visited)


def _visible(folder: Path) -> list[Path]:
    # macOS leaves a "._take.mp4" beside each file on a memory card.
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
