"""Fixed parts of a picture, each of which shows one person."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextact.errors import InputError, by_interface
from nextact.readers.tracks.placing import Track
from nextact.timeline.description import Box
from nextact.utils.arrays import Array, Floats


@dataclass(frozen=True)
class Region:
    """A `box` in shares of the upright picture. It answers as a `Track` does."""

    box: Box

    @property
    def key(self) -> str:
        """Tells its crops from any other's."""
        return repr(self.box)

    def box_at(self, time: float) -> Box:
        """The same box at any `time`."""
        return self.box


# Where one person is. None is the whole frame.
Place = Region | Track | None
# Whose the whole frame is, where places go by their subjects.
ANYONE = ""
# What a stream's description says of each kind of place.
FRAMINGS = {Region: "region", Track: "track"}


def checked_box(name: str, numbers: Sequence[float | str]) -> Box:
    """The region `name` as four numbers, which are pixels if any is over 1."""
    try:
        left, top, right, bottom = map(float, numbers)
    except (TypeError, ValueError):
        left = top = right = bottom = math.nan
    if not (name and 0 <= left < right < math.inf and 0 <= top < bottom < math.inf):
        example = by_interface(python="{'ann': (0, 0, 0.5, 1)}", command="ann=0,0,0.5,1")
        raise InputError(
            f"The region {name!r} is no box. Give its left, top, right and bottom, as in "
            f"{example}: all in pixels, or all as shares of the picture."
        )
    return left, top, right, bottom


def in_pixels(box: Box) -> bool:
    """Whether a region counts pixels, and not shares of the picture."""
    return max(box) > 1


def as_shares(name: str, box: Box, size: tuple[int, int]) -> Box:
    """The region `name` in shares of a picture of this width and height."""
    if not in_pixels(box):
        return box
    (left, top, right, bottom), (width, height) = box, size
    if right > width or bottom > height or min(right - left, bottom - top) < 2:
        raise InputError(
            f"The region {name!r} is no part of a picture of {width} x {height} pixels. Give its "
            "left, top, right and bottom: all in pixels, or all as shares from 0 to 1."
        )
    return left / width, top / height, right / width, bottom / height


def cropped(picture: Array, box: Box | Floats) -> Array:
    """The part of a `picture` within a `box` of shares: at least a pixel, and none outside it."""
    limits = np.array(picture.shape[1::-1])
    left, top = corner = np.clip(np.round(limits * box[:2]), 0, limits - 1).astype(int)
    right, bottom = np.clip(np.round(limits * box[2:]), corner + 1, limits).astype(int)
    return picture[top:bottom, left:right]
