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
from nextact.readers.settings import ReadSettings
from nextact.readers.tables.cells import cell_text
from nextact.readers.tables.delimited import first_tabbed_row, tabbed_rows
from nextact.readers.tables.table import Entry, Table, body_table, entries_table
from nextact.readers.text_files import InputFile, expecting, parse_xml, read_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Header properties that list the annotations whose true end the format cannot hold.
RUNNING, INSTANTS = "nextact.running", "nextact.instants"

_TICKS_A_SECOND = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30_000 / 1001}
_TIME = re.compile(r"\d+(?::\d\d){0,2}(?:[.,]\d+)?")
_TIME_HEADER = re.compile("(Begin Time|End Time|Duration) - ")
_NO_TIERS = ("", "File", "File Path")

Span = tuple[float, float]


def read_document(file: InputFile) -> list[Table]:
    """An .eaf file. Rows count the annotations in the order of the file."""
    document = parse_xml(read_bytes(file.path), file.path)
    if document.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{file.path} is not an ELAN document. Save it from ELAN again.")
    with expecting("an ELAN document", file.path):
        entries = list(_entries(document, file.path))
    return [entries_table(file.source, entries or [Entry(1, file.path.stem)])]


def _entries(document: "Element", path: Path) -> Iterator[Entry]:
    header = document.findall("HEADER")[0]
    ticks = _TICKS_A_SECOND[header.get("TIME_UNITS", "milliseconds")]
    # ELAN's zero lies this far into the media file, whose clock is the episode's.
    origin = next((float(m.get("TIME_ORIGIN", 0)) for m in header.iter("MEDIA_DESCRIPTOR")), 0.0)
    listed = {p.get("NAME"): set((p.text or "").split()) for p in header.iter("PROPERTY")}
    tiers = {tier.attrib["TIER_ID"]: tier for tier in document.iter("TIER")}
    lineages = {tier: _lineage(tier, tiers, path) for tier in document.iter("TIER")}
    parents_first = sorted(lineages, key=lambda tier: len(lineages[tier]))
    spans, row = _Spans(_aligned_spans(document, parents_first, path), document, path), 0
    for name, tier in tiers.items():
        subject = next(filter(None, (each.get("PARTICIPANT") for each in lineages[tier])), "")
        for annotation in tier.iterfind("ANNOTATION/*"):
            row, key = row + 1, annotation.attrib["ANNOTATION_ID"]
            start, end = ((time + origin) / ticks for time in spans.of(key))
            end = start if key in listed.get(INSTANTS, ()) else end
            end = math.inf if key in listed.get(RUNNING, ()) else end
            action = annotation.findtext("ANNOTATION_VALUE", "").strip() or name
            yield Entry(row, path.stem, action, start, end, subject, name)


def _lineage(tier: "Element", tiers: Mapping[str, "Element"], path: Path) -> list["Element"]:
    """A tier, the one that it depends on, and so on."""
    lineage = [tier]
    while (parent := lineage[-1].get("PARENT_REF")) and parent in tiers:
        lineage.append(tiers[parent])
        limits.NESTING.check(len(lineage), path)
    return lineage


class _Spans:
    """The times of annotations, as ELAN shows them: those without any share their parent's."""

    def __init__(self, aligned: dict[str, Span], document: "Element", path: Path) -> None:
        self._known, self._path = aligned, path
        self._subdivisions: dict[str, tuple[str, int, int]] = {}
        for tier in document.iter("TIER"):
            siblings: dict[str, list[Element]] = {}
            for annotation in tier.iter("REF_ANNOTATION"):
                siblings.setdefault(annotation.attrib["ANNOTATION_REF"], []).append(annotation)
            for parent, children in siblings.items():
                for position, key in enumerate(_in_order(children)):
                    self._subdivisions[key] = parent, position, len(children)

    def of(self, key: str, depth: int = 0) -> Span:
        limits.NESTING.check(depth, self._path)
        if key not in self._known:
            parent, position, count = self._subdivisions[key]
            start, end = self.of(parent, depth + 1)
            step = (end - start) / count
            self._known[key] = start + position * step, start + (position + 1) * step
        return self._known[key]


def _in_order(children: list["Element"]) -> list[str]:
    keys = [child.attrib["ANNOTATION_ID"] for child in children]
    after = {child.get("PREVIOUS_ANNOTATION"): child.attrib["ANNOTATION_ID"] for child in children}
    chain: list[str] = []
    while (key := after.pop(chain[-1] if chain else None, None)) is not None:
        chain.append(key)
    return chain if len(chain) == len(keys) else keys


def _aligned_spans(document: "Element", tiers: list["Element"], path: Path) -> dict[str, Span]:
    """Slots without a time are spread evenly between the timed ones of their chain."""
    slots = (slot.attrib for slot in document.iter("TIME_SLOT") if "TIME_VALUE" in slot.attrib)
    times, spans = {slot["TIME_SLOT_ID"]: float(slot["TIME_VALUE"]) for slot in slots}, {}
    for tier in tiers:
        aligned = (annotation.attrib for annotation in tier.iter("ALIGNABLE_ANNOTATION"))
        links = {a["ANNOTATION_ID"]: (a["TIME_SLOT_REF1"], a["TIME_SLOT_REF2"]) for a in aligned}
        following = dict(links.values())
        for first in [slot for slot in following if slot in times]:
            chain = [first, following.pop(first)]
            while chain[-1] not in times and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if len(chain) > 2 and chain[-1] in times:
                spread = np.linspace(times[first], times[chain[-1]], len(chain))
                times.update(zip(chain, spread.tolist(), strict=True))
        for key, (first, last) in links.items():
            if first not in times or last not in times:
                raise InputError(f"{path}: the annotation {key!r} has no time. Align it in ELAN.")
            spans[key] = times[first], times[last]
    return spans


def read_headerless(file: InputFile) -> list[Table]:
    """An export of tier, participant, begin, end, duration and text, with a header for them.

    The participant and duration are optional, and each time may come in several formats.
    """
    first, settings = first_tabbed_row(file.text), file.settings
    filled = max((i + 1 for i, cell in enumerate(first) if cell), default=0)
    # An empty last cell is an empty annotation, or only a tab that ends the line.
    header = _header(first[: filled + 1], settings) or _header(first[:filled], settings)
    if header is None:
        return []
    rows, last = list(tabbed_rows(file.text, file.source)), len(header) - 1
    for row in rows:
        if len(row) >= last and not "".join(row[last:]).strip():
            row[last:] = row[:1]
    return [body_table(header, rows, file.source)]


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


def tidied(table: Table, settings: ReadSettings) -> Table:
    """An export with a column for each tier as a row for each annotation; other tables as given."""
    exported = table.header and table.header[0].startswith("Begin Time - ")
    if not exported or settings.columns or "Annotation" in table.header:
        return table
    times = [i for i, name in enumerate(table.header) if _TIME_HEADER.match(name)]
    tiers = [i for i, name in enumerate(table.header) if i not in times and name not in _NO_TIERS]
    cells = [
        (position, table.header[tier], cell)
        for position in range(len(table.rows))
        for tier in tiers
        if (cell := cell_text(table.column(tier)[position]))
    ]
    table = table.take([position for position, _, _ in cells])
    columns = [*map(table.column, times), [c[1] for c in cells], [c[2] for c in cells]]
    header = [*(table.header[i] for i in times), "tier", "action"]
    return replace(table, header=header, column=columns.__getitem__)
