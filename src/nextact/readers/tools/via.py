"""The VGG Image Annotator, version 3. Each attribute is a tier."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nextact.errors import InputError
from nextact.readers.log import Entry, Log
from nextact.readers.matching import media_stem
from nextact.readers.tables import loaders
from nextact.readers.text_files import expecting, finite, parse_json

_HEADER = re.compile(r"# CSV_HEADER = ([^\r\n]*)")
_ATTRIBUTES = re.compile(r"# ATTRIBUTE = ([^\r\n]*)")
_CHECKBOX = 2

Record = Mapping[str, Any]


def is_project(document: Any) -> bool:
    return isinstance(document, dict) and {"attribute", "file", "metadata"} <= document.keys()


def read_project(project: Record, source: str) -> Log:
    """Rows count the project's metadata."""
    entries: list[Entry] = []
    with expecting("a VIA 3 project", source):
        for row, mark in enumerate(project["metadata"].values(), start=1):
            file = project["file"][str(project["view"][str(mark["vid"])]["fid_list"][0])]
            entries += _entries(row, file["fname"], mark["z"], mark["av"], project["attribute"])
    return _log(source, entries)


def is_export(text: str) -> bool:
    return text.lstrip('"').startswith("# Exported using VGG") and bool(_HEADER.search(text))


def read_export(text: str, source: str) -> Log:
    header = re.findall(r"\w+", next(_HEADER.finditer(text))[1])
    attributes = parse_json(found[1], source) if (found := _ATTRIBUTES.search(text)) else {}
    uncommented = re.sub(r"(?<![^\r\n])\"?#[^\r\n]*", "", text)
    entries: list[Entry] = []
    for row, cells in enumerate(loaders.text_rows(uncommented, ",", source), start=1):
        if not any(cells):
            continue
        with expecting("a VIA 3 export", place := f"{source}, row {row}"):
            mark = dict(zip(header, cells, strict=False))
            if "temporal_coordinates" in mark:
                times = parse_json(mark["temporal_coordinates"], place)
            else:
                times = [t for edge in ("start", "end") if (t := mark[f"temporal_segment_{edge}"])]
            file, values = (
                parse_json(mark["file_list"], place)[0],
                parse_json(mark["metadata"], place),
            )
            entries += _entries(row, file, times, values, attributes)
    return _log(source, entries)


def _entries(
    row: int, file: str, times: Sequence[Any], values: Record, attributes: Record
) -> Iterator[Entry]:
    if len(times) < 2:  # A shape drawn on one frame, or a fact about the whole file.
        return
    start, end = finite(times[0]), finite(times[-1])
    for key, value in values.items():
        attribute = attributes.get(key, {})
        options, tier = attribute.get("options") or {}, attribute.get("aname", key)
        choices = str(value).split(",") if attribute.get("type") == _CHECKBOX else [str(value)]
        for choice in filter(None, choices):
            yield Entry(row, media_stem(file), options.get(choice, choice), start, end, tier=tier)


def _log(source: str, entries: list[Entry]) -> Log:
    if not entries:
        raise InputError(f"{source} has no labelled temporal segment. Mark some, and export again.")
    return Log.of_entries(source, entries)
