"""ELAN's documents, and its tab-delimited export."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nextact import limits
from nextact.errors import InputError
from nextact.readers.columns.to_log import read_table
from nextact.readers.log import Entry, Log
from nextact.readers.settings import ReadSettings
from nextact.readers.tables import loaders
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.loaders import Table
from nextact.readers.text_files import expecting, parse_xml, read_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Header properties that list the annotations whose true end the format cannot hold.
RUNNING, INSTANTS = "nextact.running", "nextact.instants"

_TICKS_A_SECOND = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30_000 / 1001}
_TIME = re.compile(r"\d+(?::\d\d){0,2}(?:[.,]\d+)?")
_TIME_HEADER = re.compile("(Begin Time|End Time|Duration) - ")
_NO_TIERS = ("", "File", "File Path")

Span = tuple[float, float]


def read_eaf(path: Path) -> Log:
    """Rows count the annotations in the order of the file."""
    document = parse_xml(read_bytes(path), path)
    if document.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{path} is not an ELAN document. Save it from ELAN again.")
    with expecting("an ELAN document", path):
        return Log.of_entries(str(path), list(_entries(document, path)))


def _entries(document: "Element", path: Path) -> Iterator[Entry]:
    header = document.findall("HEADER")[0]
    ticks = _TICKS_A_SECOND[header.get("TIME_UNITS", "milliseconds")]
    # ELAN's zero lies this far into the media file, whose clock is the episode's.
    origin = next((float(m.get("TIME_ORIGIN", 0)) for m in header.iter("MEDIA_DESCRIPTOR")), 0.0)
    listed = {p.get("NAME"): set((p.text or "").split()) for p in header.iter("PROPERTY")}
    tiers = {tier.attrib["TIER_ID"]: tier for tier in document.iter("TIER")}
    spans, row = _Spans(document, path), 0
    for name, tier in tiers.items():
        subject = _participant(tier, tiers, path)
        for annotation in tier.iterfind("ANNOTATION/*"):
            row, key = row + 1, annotation.attrib["ANNOTATION_ID"]
            start, end = ((time + origin) / ticks for time in spans.of(key))
            end = start if key in listed.get(INSTANTS, ()) else end
            end = math.inf if key in listed.get(RUNNING, ()) else end
            action = annotation.findtext("ANNOTATION_VALUE", "").strip() or name
            yield Entry(row, path.stem, action, start, end, subject, name)
    if not row:
        yield Entry(1, path.stem, "", math.nan, math.nan)


def _participant(tier: "Element", tiers: Mapping[str, "Element"], path: Path) -> str:
    """A tier's own, or else that of the tier that it depends on."""
    depth = 0
    while not tier.get("PARTICIPANT") and tier.get("PARENT_REF") in tiers:
        tier, depth = tiers[tier.attrib["PARENT_REF"]], depth + 1
        limits.NESTING.check(depth, path)
    return tier.get("PARTICIPANT", "")


class _Spans:
    """The times of annotations, as ELAN shows them: those without any share their parent's."""

    def __init__(self, document: "Element", path: Path) -> None:
        self._path = path
        self._known = dict(_aligned_spans(document, path))
        self._shares: dict[str, tuple[str, int, int]] = {}
        for tier in document.iter("TIER"):
            siblings: dict[str, list[Element]] = {}
            for annotation in tier.iter("REF_ANNOTATION"):
                siblings.setdefault(annotation.attrib["ANNOTATION_REF"], []).append(annotation)
            for parent, children in siblings.items():
                for position, key in enumerate(_in_order(children)):
                    self._shares[key] = parent, position, len(children)

    def of(self, key: str, depth: int = 0) -> Span:
        limits.NESTING.check(depth, self._path)
        if key not in self._known:
            parent, position, count = self._shares[key]
            start, end = self.of(parent, depth + 1)
            step = (end - start) / count
            self._known[key] = start + position * step, start + (position + 1) * step
        return self._known[key]


def _in_order(children: list["Element"]) -> list[str]:
    keys = [child.attrib["ANNOTATION_ID"] for child in children]
    after = {
        child.get("PREVIOUS_ANNOTATION"): key for child, key in zip(children, keys, strict=True)
    }
    chain: list[str] = []
    while (key := after.pop(chain[-1] if chain else None, None)) is not None:
        chain.append(key)
    return chain if len(chain) == len(keys) else keys


def _aligned_spans(document: "Element", path: Path) -> Iterator[tuple[str, Span]]:
    """Slots without a time are spread evenly between the timed ones of their chain."""
    times = {
        slot.attrib["TIME_SLOT_ID"]: float(slot.attrib["TIME_VALUE"])
        for slot in document.iter("TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    links = [
        {
            annotation.attrib["ANNOTATION_ID"]: (
                annotation.attrib["TIME_SLOT_REF1"],
                annotation.attrib["TIME_SLOT_REF2"],
            )
            for annotation in tier.iter("ALIGNABLE_ANNOTATION")
        }
        for tier in _parents_first(document, path)
    ]
    for tier in links:
        following = dict(tier.values())
        for first in [slot for slot in following if slot in times]:
            chain = [first, following.pop(first)]
            while chain[-1] not in times and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if len(chain) > 2 and chain[-1] in times:
                spread = np.linspace(times[first], times[chain[-1]], len(chain))
                times.update(zip(chain, spread.tolist(), strict=True))
        for key, (first, last) in tier.items():
            if first not in times or last not in times:
                raise InputError(f"{path}: the annotation {key!r} has no time. Align it in ELAN.")
            yield key, (times[first], times[last])


def _parents_first(document: "Element", path: Path) -> list["Element"]:
    parents = {tier.get("TIER_ID"): tier.get("PARENT_REF") for tier in document.iter("TIER")}

    def depth(name: str | None, below: int = 0) -> int:
        limits.NESTING.check(below, path)
        return depth(parents[name], below + 1) if name and name in parents else below

    return sorted(document.iter("TIER"), key=lambda tier: depth(tier.get("TIER_ID")))


def read_headerless(text: str, source: str, settings: ReadSettings) -> Log | None:
    """Tier, participant, begin, end, duration and text; None if the text is no such export.

    The participant and duration are optional, and each time may come in several formats.
    """
    first = loaders.first_tabbed_row(text)
    filled = max((i + 1 for i, cell in enumerate(first) if cell), default=0)
    # An empty last cell is an empty annotation, or only a tab that ends the line.
    header = _header(first[: filled + 1], settings) or _header(first[:filled], settings)
    if header is None:
        return None
    rows, last = list(loaders.tabbed_rows(text, source)), len(header) - 1
    for row in rows:
        if len(row) >= last and not "".join(row[last:]).strip():
            row[last:] = row[:1]
    return read_table(loaders.body_table(header, rows, source), settings)


def _header(first: list[str], settings: ReadSettings) -> list[str] | None:
    if len(first) < 4 or _TIME.fullmatch(first[0]):
        return None
    begin = 1 if _TIME.fullmatch(first[1]) and len(first) < 6 else 2
    cells = first[begin:-1]
    if not all(map(_TIME.fullmatch, cells)):
        return None
    formats = len({(":" in cell, cell.isdigit()) for cell in cells})
    if (len(cells) < 3 * formats and begin == 1) or len(cells) not in (2 * formats, 3 * formats):
        return None  # As likely a table of episode, start, end and action that lacks its header.
    unit = " ms" if cells[0].isdigit() and not settings.unit else ""
    header = [""] * len(first)
    header[: begin + 1] = [*("tier", "subject")[:begin], f"start{unit}"]
    header[begin + formats], header[-1] = f"end{unit}", "action"
    return header


def has_tier_columns(table: Table, settings: ReadSettings) -> bool:
    """Whether this is an export with a column for each tier."""
    exported = bool(table.header) and table.header[0].startswith("Begin Time - ")
    return exported and not settings.columns and "Annotation" not in table.header


def one_row_an_annotation(table: Table) -> Table:
    times = [i for i, name in enumerate(table.header) if _TIME_HEADER.match(name)]
    tiers = [i for i, name in enumerate(table.header) if i not in times and name not in _NO_TIERS]
    cells = [
        (position, table.header[tier], cell)
        for position in range(len(table.rows))
        for tier in tiers
        if (cell := cell_text(table.column(tier)[position]))
    ]
    positions = [position for position, _, _ in cells]
    columns = [[table.column(i)[position] for position in positions] for i in times]
    columns += [[tier for _, tier, _ in cells], [action for _, _, action in cells]]
    header = [*(table.header[i] for i in times), "tier", "action"]
    return replace(table, header=header, column=columns.__getitem__, rows=table.rows[positions])
