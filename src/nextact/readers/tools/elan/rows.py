"""The rows of an export: which document each is from, and the clock that its times are on."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nextact.errors import InputError
from nextact.readers.matching import media_stem
from nextact.readers.tables.table import Entry, Table, entries_table
from nextact.readers.tools.elan.media import Media, main_media
from nextact.readers.tools.elan.times import Cells, time_of
from nextact.readers.tools.exports import is_totals, note_on, with_columns

_MEDIA = re.compile(r"#(.+) -- offset: (-?\d{1,15})(?:, ?duration: \S+ / \S+ / (\d{1,15}))?")


@dataclass(eq=False)
class Document:
    """One of the files that were exported. Its `path` is empty if the export names none."""

    path: str = ""
    media: list[Media] = field(default_factory=list)


class ExportRow(NamedTuple):
    """A row, without the cells that name its `document`."""

    number: int
    cells: Cells
    document: Document

    def cell(self, column: int) -> str:
        """The text in a column; empty if the row ends before it."""
        return self.cells[column] if column < len(self.cells) else ""

    def time(self, column: int, time_format: str, fps: float) -> float:
        """The seconds in a column; NaN if it holds none, which makes this a bad row."""
        try:
            return time_of(self.cell(column), time_format, fps)
        except ValueError:
            return math.nan


def document_rows(numbered: Iterable[tuple[int, Cells]]) -> list[ExportRow]:
    """The rows that are no remarks. A document is named in its rows, or above them."""
    rows: list[ExportRow] = []
    above, in_remarks = Document(), True
    for number, cells in numbered:
        filled = max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
        if not filled:
            continue
        media = _MEDIA.match(",".join(cells[:2]))
        if media or (filled == 1 and _is_document(cells[0])):
            # A name may follow the remarks on a document that had no annotations.
            if not in_remarks or (above.media and not media):
                above = Document()
            if media:
                length = int(media[3] or 0) / 1000
                above.media.append(Media(media[1], int(media[2]) / 1000, length or None))
            else:
                above.path = cells[0].removeprefix("#")
            in_remarks = True
            continue
        in_remarks = False
        rows.append(ExportRow(number, cells, above))
    return _with_named_documents(rows)


def _with_named_documents(rows: list[ExportRow]) -> list[ExportRow]:
    """Take out the cells with a document's name and path, if most rows have any."""
    paths = [[cell for cell in row.cells if _is_document(cell)] for row in rows]
    timed = (row for row in rows if any(cell[:1].isdigit() for cell in row.cells))
    if sum(map(bool, paths)) * 2 <= sum(not is_totals(row.cell(0)) for row in timed):
        return rows
    named: dict[str, Document] = {}
    for position, (row, found) in enumerate(zip(rows, paths, strict=True)):
        if path := max(found, key=len, default=""):
            document = named.setdefault(path, Document(path, row.document.media))
            cells = ["" if cell in found else cell for cell in row.cells]
            rows[position] = ExportRow(row.number, cells, document)
    return rows


def without_totals(rows: Sequence[ExportRow], source: str) -> tuple[Sequence[ExportRow], list[str]]:
    """The rows before any last one of totals, and a note on that."""
    totals = [row.number for row in rows[-1:] if is_totals(row.cell(0))]
    return rows[: len(rows) - len(totals)], note_on(source, totals, "totals, left out")


def _is_document(cell: str) -> bool:
    return cell.lower().endswith(".eaf")


def documents_table(
    source: str, stem: str, found: Sequence[tuple[Document, Entry]], *notes: str
) -> Table:
    """These entries, each under its document's name and on the clock of its video."""
    earliest: dict[Document, float] = {}
    for document, entry in found:
        earliest[document] = min(earliest.get(document, math.inf), entry.start)
    names = _names(list(earliest), stem)
    media = {document: main_media(document.media, name) for document, name in names.items()}
    shifts = {each: _shift(each, media[each], first, source) for each, first in earliest.items()}
    entries = [
        entry._replace(
            recording=names[document],
            start=round(entry.start + shifts[document], 9),
            end=round(entry.end + shifts[document], 9),
        )
        for document, entry in found
    ]
    # It is not stated whether the length of media with an offset counts from there.
    lengths = {
        each: m.length if m.length and not m.origin else math.nan for each, m in media.items()
    }
    table = entries_table(source, entries, *notes)
    return with_columns(table, length=[lengths[document] for document, _ in found])


def _names(documents: Sequence[Document], stem: str) -> dict[Document, str]:
    """A document's stem, or its whole path if stems recur. Unnamed ones go by their video."""
    several = len(documents) > 1
    paths = {
        each: each.path[:-4] or (several and main_media(each.media, "").stem) or stem
        for each in documents
    }
    stems = Counter(map(media_stem, set(paths.values())))
    return {
        d: media_stem(path) if stems[media_stem(path)] == 1 else path for d, path in paths.items()
    }


def _shift(document: Document, video: Media, earliest: float, source: str) -> float:
    """ELAN adds the first media's offset to the times if it is asked to, and does not say so."""
    if document.media and 0 < (offset := document.media[0].origin) <= earliest:
        raise InputError(
            f"{source} does not say whether its times include the media's offset of {offset:g} s. "
            "Read the .eaf file, or export again with the offset added and no media information."
        )
    return video.origin
