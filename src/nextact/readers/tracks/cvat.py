"""The tracks in a file of "CVAT for video"."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from nextact.errors import InputError
from nextact.readers.settings import FixedSettings
from nextact.readers.tables.cells import clean_name
from nextact.readers.text_files import expecting, finite, parse_xml, read_text
from nextact.readers.tracks.box_tables import around_points
from nextact.readers.tracks.track import Sightings, Tracks
from nextact.utils.arrays import Floats

# The attributes that may say whose a track is, the likeliest first.
NAMING = ("subject", "person", "name", "id")
SHAPES = ("box", "skeleton", "points")
_BOX = ""  # Its name among a person's keypoints.


def read_cvat(path: Path) -> Tracks:
    """Tracks of boxes, skeletons and points. Those that bear one name are one person."""
    root = parse_xml(read_text(path, FixedSettings()).lstrip(), path)
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path} holds a project of several videos. Export each task by itself.")
    tracks = [t for t in root.findall("track") if any(shape.tag in SHAPES for shape in t)]
    if not tracks:
        raise InputError(f"{path} has no track of boxes or points. Export it as CVAT for video.")
    with expecting("CVAT for video", path):
        grouped: dict[str, list[Element]] = defaultdict(list)
        for number, track in enumerate(tracks):
            grouped[_name(track) or track.get("id", str(number))].append(track)
        stride = int((root.findtext("meta//frame_filter") or "1").removeprefix("step="))
        people = {name: _person(own, stride, f"{path}: {name!r}") for name, own in grouped.items()}
        if (stated := root.find("meta//original_size")) is None:
            return Tracks(path, people)
        width, height = (finite(stated.findtext(side)) for side in ("width", "height"))
        if not min(width, height) > 0:
            raise ValueError("its picture has no size")
        return Tracks(path, people, size=(width, height))


def _name(track: Element) -> str:
    given = {a.get("name", "").lower(): clean_name(a.text or "") for a in track.iter("attribute")}
    names = (given.get(attribute, "") for attribute in NAMING)
    return next((name for name in names if name not in ("", "__undefined__")), "")


def _person(tracks: list[Element], stride: int, who: str) -> Sightings:
    parts: dict[str, dict[int, Floats]] = defaultdict(dict)
    for track in tracks:
        for name, frame, place in _held_places(track):
            # One track may end on the frame where the person's next begins.
            if np.isnan(parts[name].get(frame, np.nan)).all():
                parts[name][frame] = place
            elif not np.isnan(place).all():
                raise InputError(f"{who} has two tracks in frame {frame}. Name each person apart.")
    frames = np.array(sorted({frame for part in parts.values() for frame in part}), dtype=float)
    if frames[0] < 0:
        raise ValueError(f"{frames[0]:g} is no frame")
    filled = {name: _on_frames(part, frames) for name, part in parts.items()}
    boxes = around_points(filled.pop(_BOX, np.full((len(frames), 4), np.nan)), filled)
    # An export lists every frame in which a person is there. A file of keyframes alone does not.
    gaps = np.diff(frames)[~np.isnan(boxes[:-1, 0])]
    lasting = not len(gaps) or np.median(gaps) > stride
    return Sightings(frames, boxes, filled, clean_name(tracks[0].get("label", "")), bool(lasting))


def _held_places(track: Element) -> Iterator[tuple[str, int, Floats]]:
    """Each part in each frame, where its latest keyframe put it.

    CVAT interpolates the frames between towards the next keyframe, which would show the future.
    """
    held: dict[str, Floats] = {}
    shapes = (shape for shape in track if shape.tag in SHAPES)
    for shape in sorted(shapes, key=lambda shape: int(shape.attrib["frame"])):
        for name, element, place in _parts(shape):
            if "1" in (element.get("outside"), shape.get("outside")):
                held[name] = place * np.nan
            elif element.get("keyframe", shape.get("keyframe")) != "0":
                held[name] = place
            yield name, int(shape.attrib["frame"]), held.setdefault(name, place * np.nan)
        # A skeleton may leave out the points that are outside.
        for name in sorted(held.keys() - {name for name, _, _ in _parts(shape)}):
            yield name, int(shape.attrib["frame"]), held[name] * np.nan


def _parts(shape: Element) -> Iterator[tuple[str, Element, Floats]]:
    if shape.tag == "box":
        yield _BOX, shape, _upright_box(shape)
    elif shape.tag == "points":
        yield from ((str(n), shape, point) for n, point in enumerate(_points(shape), 1))
    else:
        for point in shape.findall("points"):
            yield clean_name(point.attrib["label"]), point, _points(point)[0]


def _points(element: Element) -> Floats:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";"))
    return np.array([(finite(x), finite(y)) for x, y in pairs])


def _upright_box(box: Element) -> Floats:
    """The box around one that may be turned about its centre."""
    corners = np.array([finite(box.attrib[side]) for side in ("xtl", "ytl", "xbr", "ybr")])
    centre, half = (corners[:2] + corners[2:]) / 2, np.abs(corners[2:] - corners[:2]) / 2
    angle = math.radians(finite(box.get("rotation", 0)))
    half = abs(math.cos(angle)) * half + abs(math.sin(angle)) * half[::-1]
    return np.concatenate([centre - half, centre + half])


def _on_frames(part: dict[int, Floats], frames: Floats) -> Floats:
    own = sorted(part)
    places = np.array([part[own[0]] * np.nan, *(part[frame] for frame in own)])
    return places[np.searchsorted(own, frames, side="right")]
