"""The `groundTruth` layout: a text file for each episode, with one label a line and frame."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from nextact.errors import InputError
from nextact.readers.log import Log
from nextact.readers.settings import ReadSettings, check_rate
from nextact.readers.text_files import read_text
from nextact.timeline import Dataset, Episode, Segments
from nextact.utils.arrays import Array, Ints
from nextact.utils.files import PathLike

# A line and its repeats. Matching whole runs spares making a string for each frame.
_RUN = re.compile(r"([^\n]*+\n)\1*+")
_SPAN = re.compile(r"(\d+)-(\d+) +([^\s,;][^\r\n]*)")
_RECOGNISED = "### Frame level recognition: ###"


def read_frames(folder: PathLike, fps: float, *, actions: Sequence[str] | None = None) -> Dataset:
    """Read each `*.txt` of a folder as the episode named by its stem."""
    paths = sorted(path for path in Path(folder).glob("*.txt") if not path.name.startswith("."))
    if not paths:
        raise InputError(f"{folder} holds no .txt file. Give the folder of per-frame labels.")
    return Dataset((Episode(p.stem, read_frame_file(p, fps)) for p in paths), actions=actions)


def read_frame_file(path: PathLike, fps: float) -> Segments:
    """Read one label a line, or a recogniser's labels on one line. Frame i starts at i / fps."""
    check_rate(fps, "--fps")
    labels, edges = _runs(read_text(Path(path)), path)
    return Segments.from_columns(labels, edges[:-1] / fps, edges[1:] / fps)


def frame_log(text: str, source: str, settings: ReadSettings) -> Log | None:
    """The log of a file with one label a line, or `1-30 label` spans; None if it is neither."""
    stem = PurePath(source).stem
    if _SPAN.match(text):
        rows, labels, firsts, lasts = _spans(text, source)
    elif text.startswith(_RECOGNISED) or _is_one_label_a_line(text):
        labels, edges = _runs(text, source)
        rows, firsts, lasts = edges[:-1] + 1, edges[:-1], edges[1:]
    else:
        return None
    fps = settings.needed_fps(source, "labels frames")
    return Log.of(source, rows, recording=stem, action=labels, start=firsts / fps, end=lasts / fps)


def _is_one_label_a_line(text: str) -> bool:
    """A table's header differs from its first row, and has at least two cells."""
    lines = [line.strip() for line in text[:1000].splitlines()[:20]]
    return lines[1:2] == lines[:1] != [""] or not any(
        re.search(r"[,;\t| ]", line) for line in lines
    )


def _spans(text: str, source: str) -> tuple[Ints, list[str], Array, Array]:
    """Frames count from 1, and the last is included."""
    spans = {row: line for row, line in enumerate(text.splitlines(), start=1) if line.strip()}
    matches = []
    for row, line in spans.items():
        if not (match := _SPAN.fullmatch(line.strip())):
            raise InputError(f"{source}, row {row}: write frames and a label, as in '1-30 cut'.")
        matches.append(match)
    firsts, lasts = (np.array([float(match[i]) for match in matches]) for i in (1, 2))
    return np.array(list(spans)), [match[3] for match in matches], firsts - 1, lasts


def _runs(text: str, source: object) -> tuple[list[str], Ints]:
    """The label of each run of equal lines, and the frame numbers between the runs."""
    if text.startswith(_RECOGNISED):
        text = "\n".join(text.removeprefix(_RECOGNISED).split())
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    labels: list[str] = []
    edges = [0]
    for run in _RUN.finditer(text.rstrip() + "\n"):
        label = run[1].strip()
        if not label:
            raise InputError(f"{source}, row {edges[-1] + 1} is empty. Give each frame a label.")
        end = edges[-1] + (run.end() - run.start()) // len(run[1])
        if labels and labels[-1] == label:
            edges[-1] = end
        else:
            labels.append(label)
            edges.append(end)
    return labels, np.array(edges)


def read_mapping(path: PathLike) -> list[str]:
    """The names of a `mapping.txt`, whose lines are `id name`, in order of id."""
    names = {}
    for row, line in enumerate(read_text(Path(path)).splitlines(), start=1):
        if entry := re.fullmatch(r"(\d{1,9})\s+(.+)", line.strip()):
            names[int(entry[1])] = entry[2]
        elif line.strip():
            raise InputError(f"{path}, row {row}: write an id and a name, as in '0 cut_bread'.")
    return [names[number] for number in sorted(names)]
