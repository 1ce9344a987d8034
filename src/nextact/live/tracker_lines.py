"""A running tracker's boxes, which are timed by their arrival."""

import re
import warnings
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import replace

import numpy as np

from nextact.errors import NextactWarning
from nextact.readers.tables.cells import cell_text
from nextact.readers.text_files import finite
from nextact.readers.tracks.box_tables import LARGEST_SHARE
from nextact.readers.tracks.placing import GRACE_SECONDS, LONGEST_INTERVAL, LOST_SECONDS, Track
from nextact.video.regions import Place

# So many of each person's boxes are kept, which covers the frames that a row is made of.
KEPT = 64


def keep_tracks(
    lines: Iterable[str],
    places: MutableMapping[str, Place],
    clock: Callable[[], float],
    size: tuple[int, int] | None,
) -> None:
    """Keep `places` up to date with MOT's `lines`, for a picture of this `size` if it is known."""
    frame, began, interval, warned = None, -LONGEST_INTERVAL, LONGEST_INTERVAL, False
    for line in filter(str.strip, lines):
        try:
            number, person, left, top, width, height = map(
                finite, re.split(r"[,\s]+", line.strip())[:6]
            )
            if min(width, height) < 0:
                raise ValueError(line)
        except ValueError:
            if not warned:
                remedy = "Give each as frame,id,left,top,width,height."
                message = f"Lines such as {line.strip()[:60]!r} are left out. {remedy}"
                warnings.warn(message, NextactWarning, stacklevel=2)
            warned = True
            continue
        now, box = clock(), np.array([[left, top, left + width, top + height]])
        if number != frame:
            frame, began, interval = number, now, min(now - began, LONGEST_INTERVAL)
            for name, place in list(places.items()):
                if isinstance(place, Track) and place.unseen_for(now) >= LOST_SECONDS:
                    del places[name]
        if person >= 0:
            in_pixels = bool(box.max() > LARGEST_SHARE)
            box /= np.tile(size, 2) if size and in_pixels else 1
            end = now + interval + GRACE_SECONDS
            new = Track(np.array([now]), np.array([end]), box, {}, in_pixels and not size)
            places[cell_text(person)] = _extended(places.get(cell_text(person)), new)


def _extended(old: Place, new: Track) -> Track:
    if not isinstance(old, Track):
        return new
    old = replace(old, ends=np.minimum(old.ends, new.times))
    times, ends, boxes = (
        np.concatenate([getattr(old, name)[-KEPT:], getattr(new, name)])
        for name in ("times", "ends", "boxes")
    )
    return replace(new, times=times, ends=ends, boxes=boxes)
