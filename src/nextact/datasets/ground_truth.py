"""The `groundTruth` folder and `mapping.txt` of a published dataset, read exactly as they are."""

import re
from collections.abc import Sequence
from pathlib import Path

from nextact.errors import InputError, option
from nextact.readers.settings import check_rate
from nextact.readers.text_files import read_text
from nextact.readers.tools.frame_labels import label_runs
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.files import PathLike


def read_frames(folder: PathLike, fps: float, *, actions: Sequence[str] | None = None) -> Dataset:
    """Read each `*.txt` of a folder as the episode named by its stem."""
    paths = sorted(path for path in Path(folder).glob("*.txt") if not path.name.startswith("."))
    if not paths:
        raise InputError(f"{folder} holds no .txt file. Give the folder of per-frame labels.")
    return Dataset((Episode(p.stem, read_frame_file(p, fps)) for p in paths), actions=actions)


def read_frame_file(path: PathLike, fps: float) -> Segments:
    """Read one label a line, or a recogniser's labels on one line. Frame i starts at i / fps."""
    check_rate(fps, option("fps"))
    labels, edges = label_runs(read_text(Path(path)), path)
    return Segments.from_columns(labels, edges[:-1] / fps, edges[1:] / fps)


def read_mapping(path: PathLike) -> list[str]:
    """The names of a `mapping.txt`, whose lines are `id name`, in order of id."""
    names = {}
    for row, line in enumerate(read_text(Path(path)).splitlines(), start=1):
        if entry := re.fullmatch(r"(\d{1,9})\s+(.+)", line.strip()):
            names[int(entry[1])] = entry[2]
        elif line.strip():
            raise InputError(f"{path}, row {row}: write an id and a name, as in '0 cut_bread'.")
    return [names[number] for number in sorted(names)]
