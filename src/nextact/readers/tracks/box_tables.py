"""Tables with a row for each person at each moment: MOT, AVA, or any with a header."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.times import Column, read_times
from nextact.readers.formats import tables_in
from nextact.readers.log import grouped
from nextact.readers.settings import FixedSettings
from nextact.readers.tables.cells import cell_text, header_key
from nextact.readers.tables.table import Table
from nextact.readers.tracks.linking import linked_ids
from nextact.readers.tracks.track import Sightings, Tracks
from nextact.utils.arrays import Array, Floats

# The headers of each role, the likeliest first.
HEADERS = {
    "video": "video videoid episode recording",
    "frame": "frame frameid frameidx frameindex framenumber",
    "time": "time times timestamp seconds middleframetimestamp frametimestamp",
    "id": "subject person personid trackid trackerid track entityid objectid id",
    "left": "left bbleft x0 xmin xtl x1 x",
    "top": "top bbtop y0 ymin ytl y1 y",
    "right": "right xmax xbr x2 x1",
    "bottom": "bottom ymax ybr y2 y1",
    "width": "width bbwidth w",
    "height": "height bbheight h",
}
MOT = ("frame", "id", "left", "top", "width", "height", "flag")
AVA = ("video", "time", "left", "top", "right", "bottom", "action", "id")
# Relative boxes may reach this far, since trackers let them leave the picture.
LARGEST_SHARE = 2.0
# Boxes without ids are linked over so many frames, or seconds.
LINK_FRAMES, LINK_SECONDS = 15, 1.0

_KEYPOINT = re.compile(r"(.+?)[ _.]([xy])", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_SIGNED_OR_DECIMAL = re.compile(r"-\d+|-?\d+[.,]\d*(e[-+]?\d+)?", re.IGNORECASE)
_NAME_THEM = "Give it a header such as frame,id,left,top,width,height."
_A_NUMBER = "a number. Correct it, or delete the row"


def read_box_table(path: Path) -> dict[str, Tracks]:
    """The tracks of each video that the table names, or of "" if it names none."""
    table = max(tables_in(path, FixedSettings(), _score), key=lambda t: _score(t.header))
    if sum(map(_is_number, table.header)) >= 3:
        word = next(cell for cell in reversed(table.header) if cell and not _is_number(cell))
        raise InputError(f"{path}, row {len(table.above) + 1}: {word!r} is not {_A_NUMBER}.")
    table = _filled_rows(table)
    roles = _by_header(table.header) if any(table.header) else _by_position(table)
    clock = "frame" if "frame" in roles else "time"
    points = _keypoint_columns(table.header)
    extent = ("right", "bottom") if {"right", "bottom"} <= roles.keys() else ("width", "height")
    edges = ("left", "top", *extent) if {"left", "top", *extent} <= roles.keys() else ()
    if clock not in roles or not (edges or points):
        raise InputError(f"{path} has no columns for a frame or time, and a box. {_NAME_THEM}")
    steps, *sides = _numbers(table, [roles[role] for role in (clock, *edges)])
    if (wrong := ~(steps >= 0) | ((steps % 1 > 0) & (clock == "frame"))).any():
        what = "a frame's number" if clock == "frame" else "a time from zero on"
        raise table.error(wrong, f": {table.title(roles[clock])} is not {what}", "Correct it.")
    places = {name: np.column_stack(_numbers(table, xy)) for name, xy in points.items()}
    boxes = np.column_stack(sides) if edges else np.full((len(steps), 4), np.nan)
    if "width" in edges:
        boxes[:, 2:] += boxes[:, :2]
    wrong = (boxes[:, 2:] < boxes[:, :2]).any(1) | (np.isnan(boxes).sum(1) % 4 > 0)
    if wrong.any():
        raise table.error(wrong, ": its box lacks a side, or is inside out", "Correct it.")
    boxes = around_points(boxes, places)
    is_relative = not (boxes > LARGEST_SHARE).any()
    # MOT counts frames from 1, but some trackers count from 0.
    steps = steps - (clock == "frame" and steps.min() > 0)
    ids, kept = _ids(table, roles.get("id")), _not_ignored(table, roles)
    videos = table.names(roles["video"]) if "video" in roles else np.full(len(steps), "", object)

    def tracks_of(rows: Array) -> Tracks:
        if linked := bool((ids[rows] == "").all()):
            rows = rows[~np.isnan(boxes[rows, 0])]
            gap = LINK_FRAMES if clock == "frame" else LINK_SECONDS
            ids[rows] = linked_ids(steps[rows], boxes[rows], gap).astype(str)
        people = {}
        for name, own in grouped(ids[rows := rows[ids[rows] != ""]]).items():
            own = _one_at_a_time(table, rows[own], steps, boxes)
            people[name] = Sightings(steps[own], boxes[own], {n: p[own] for n, p in places.items()})
        return Tracks(path, people, clock == "frame", (1, 1) if is_relative else None, None, linked)

    return {video: tracks_of(rows[kept[rows]]) for video, rows in grouped(videos).items()}


def around_points(boxes: Floats, points: Mapping[str, Floats]) -> Floats:
    """`boxes`, with that around the keypoints in place of any that is missing."""
    if not points:
        return boxes
    stacked = np.array(list(points.values()))
    around = np.hstack([np.fmin.reduce(stacked), np.fmax.reduce(stacked)])
    return np.where(np.isnan(boxes), around, boxes)


def _score(row: Sequence[str]) -> int:
    """Rows of numbers count too, so that a table with no header has its delimiter found."""
    known = len(_by_header(row)) + len(_keypoint_columns(row))
    return 2 * known if known > 1 else 2 * (sum(map(_is_number, row)) >= 5)


def _is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(cell_text(cell)))


def _filled_rows(table: Table) -> Table:
    """Without blank rows, titles, repeated headers, and AVA's rows for a moment with no person."""
    cells = zip(*map(table.column, range(len(table.header))), strict=True)
    filled = [
        at
        for at, row in enumerate(cells)
        if any(cell not in ("", None) for cell in row[2:]) and list(row) != table.header
    ]
    if not filled:
        raise InputError(f"{table.source} has no box. Give a row for each person in each frame.")
    return table.take(filled)


def _by_header(header: Sequence[str]) -> dict[str, int]:
    keys = [re.sub("^(entitybox|bbox|box)", "", header_key(cell)) for cell in header]
    roles: dict[str, int] = {}
    for role, names in HEADERS.items():
        found = (keys.index(name) for name in names.split() if name in keys)
        if (column := next((c for c in found if c not in roles.values()), None)) is not None:
            roles[role] = column
    return roles


def _keypoint_columns(header: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each pair such as nose_x and nose_y."""
    matches = enumerate(map(_KEYPOINT.fullmatch, header))
    found = {(match[1].lower(), match[2].lower()): at for at, match in matches if match}
    names = (name for name, axis in found if axis == "x" and (name, "y") in found)
    return {
        n: [found[n, "x"], found[n, "y"]] for n in names if header_key(n) not in ("box", "bbox")
    }


def _by_position(table: Table) -> dict[str, int]:
    width = max(at for at in range(len(table.header)) if any(table.names(at))) + 1
    if width < 6:
        raise InputError(f"{table.source} has too few columns for MOT or AVA. {_NAME_THEM}")
    is_ava = not _is_number(table.column(0)[0])
    if not is_ava and width in (7, 8):
        left, top, right, bottom = _numbers(table, range(2, 6))
        if ((left < right) & (right <= 1) & (top < bottom) & (bottom <= 1)).all():
            raise InputError(
                f"{table.source} may be AVA, or MOT with relative boxes. Give it a header such as "
                "video,time,left,top,right,bottom,action,id or frame,id,left,top,width,height."
            )
    # Only MOT's ground truth, with nine columns, has a flag where results have a confidence.
    roles = AVA if is_ava else MOT if width == 9 else MOT[:-1]
    return {role: at for at, role in enumerate(roles[:width])}


def _numbers(table: Table, positions: Sequence[int]) -> list[Floats]:
    """Columns of numbers, with NaN for a blank."""
    columns = {
        f" {at}": Column(
            table.header[at] or f"column {at + 1}", _blank_nans(table, at), "s", _A_NUMBER
        )
        for at in positions
    }
    read = [column.seconds for column in read_times(table, columns, FixedSettings()).values()]
    if (wrong := np.isinf(read).sum(0) > 0).any():
        raise table.error(wrong, " has a number that is not finite", "Correct it.")
    return read


def _blank_nans(table: Table, column: int) -> list[object]:
    return ["" if cell in ("nan", "NaN") else cell for cell in table.column(column)]


def _ids(table: Table, column: int | None) -> Array:
    """Each row's person, or "" for a detection that no track has taken."""
    if column is None:
        return np.full(len(table.rows), "", object)
    names = table.names(column)
    numbers = {n: float(n.replace(",", ".")) for n in set(names) if _SIGNED_OR_DECIMAL.fullmatch(n)}
    if not any(table.header) and any(number % 1 for number in numbers.values()):
        if column == AVA.index("id"):  # AVA's results have a score there.
            return _ids(table, None)
        raise InputError(f"{table.source} has no whole ids in its second column. {_NAME_THEM}")
    plain = {name: "" if n < 0 else cell_text(n) for name, n in numbers.items()}
    return np.array([plain.get(name, name) for name in names], object)


def _not_ignored(table: Table, roles: Mapping[str, int]) -> Array:
    if "flag" in roles:
        (flags,) = _numbers(table, [roles["flag"]])
        if set(flags.tolist()) == {0, 1}:
            return flags > 0
    return np.ones(len(table.rows), dtype=bool)


def _one_at_a_time(table: Table, rows: Array, steps: Floats, boxes: Floats) -> Array:
    """A person's rows in order, with one for each moment."""
    rows = rows[np.argsort(steps[rows], kind="stable")]
    again = np.flatnonzero(np.diff(steps[rows]) == 0) + 1
    if (differs := (np.abs(boxes[rows[again]] - boxes[rows[again - 1]]) > 0).any(1)).any():
        fault = ": the same id has another box at that moment"
        raise table.error(rows[again[differs]], fault, "Give each person an id of their own.")
    return np.delete(rows, again)
