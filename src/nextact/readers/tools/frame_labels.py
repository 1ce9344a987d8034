"""A text file for each episode, with one label a line and frame, or spans such as `1-30 cut`."""

import re

import numpy as np

from nextact.errors import InputError
from nextact.readers.tables.table import Table
from nextact.readers.text_files import InputFile
from nextact.utils.arrays import Array, Ints

# A line and its repeats. Matching whole runs spares making a string for each frame.
_RUN = re.compile(r"([^\n]*+\n)\1*+")
_SPAN = re.compile(r"(\d+)-(\d+) +([^\s,;][^\r\n]*)")
_RECOGNISED = "### Frame level recognition: ###"


def read_labels(file: InputFile) -> list[Table]:
    """A row for each span, or for each run of one label."""
    if _SPAN.match(file.text):
        rows, labels, starts, ends = _spans(file.text, file.source)
    elif file.text.startswith(_RECOGNISED) or _is_one_label_a_line(file.text):
        labels, edges = label_runs(file.text, file.source)
        rows, starts, ends = edges[:-1] + 1, edges[:-1], edges[1:]
    else:
        return []
    fps = file.settings.needed_fps(file.source, "labels frames")
    columns = [[file.stem] * len(rows), labels, list(starts / fps), list(ends / fps)]
    header = ["recording", "action", "start", "end"]
    return [Table(file.source, header, columns.__getitem__, rows, parsed=True)]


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


def label_runs(text: str, source: object) -> tuple[list[str], Ints]:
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
