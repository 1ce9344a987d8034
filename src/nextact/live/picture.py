"""Telling when a camera's picture is black, frozen or blurred. It needs no training."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from nextact.errors import needs_extra
from nextact.live.problems import BLACK, BLURRED, FROZEN
from nextact.utils.arrays import Array
from nextact.video.decoding import Frame

with needs_extra("video", "Watching video"):
    import cv2

SIZE = 256, 192
# How often the picture is looked at, and how long each problem lasts before it is one.
LOOK_SECONDS = 0.2
LASTING = {BLACK: 0.5, FROZEN: 2.0, BLURRED: 2.0}
# A black picture is under this level of 255, but for the share that a camera's clock may fill.
OVERLAY, BLACK_LEVEL = 0.02, 12
# A covered camera may raise its gain, up to this level, but shows no more contrast than this.
COVERED_LEVEL, COVERED_CONTRAST = 48, 6
# Of a sharp picture's steepest edges, this much is lost when it is blurred a little.
LEAST_SHARPNESS = 1.45
# Levels by which compression alters a still picture, and the share of one that moves clearly.
COMPRESSION_LEVELS, MOVING_SHARE = 6, 0.02
# Even a compressed picture of a still room changes a little within this many seconds.
IDENTICAL_SECONDS = 30.0
# A camera is noisy once a still picture has differed at so many looks in a row.
NOISY_LOOKS = 8


def is_black(grey: Array) -> bool:
    """Whether a picture is too dark to show anything, but for an overlay."""
    darkest, brightest = np.quantile(cv2.blur(grey, (5, 5))[::4, ::4], [OVERLAY, 1 - OVERLAY])
    is_covered = brightest < COVERED_LEVEL and brightest - darkest < COVERED_CONTRAST
    return bool(brightest < BLACK_LEVEL or is_covered)


def sharpness(grey: Array) -> float:
    """How many times steeper a picture's steepest edges are than after a blur, from 1 up.

    It does not depend on brightness or contrast. A picture with no edge at all has 1.
    """
    slopes = []
    for sigma in (0.7, 2.5):
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)
        steepness = np.abs(smooth[1::2, 1:-1:2] - smooth[:-1:2, 1:-1:2]) + np.abs(
            smooth[1::2, 2::2] - smooth[1::2, 1:-1:2]
        )
        slopes.append(np.quantile(steepness, 0.995) + 0.5)
    return float(slopes[0] / slopes[1])


class PictureCheck:
    """Looks at the frames of one camera, and says what is wrong with them.

    A still room is not frozen. A frozen picture stops dead in the middle of a movement, or loses
    all the noise that its camera has shown, or stays the same to the bit for half a minute.
    """

    def __init__(self) -> None:
        self._time = -math.inf
        self._grey: Array | None = None
        self._moving = [0.0, 0.0, 0.0]
        self._stopped_at: Array | None = None
        self._changed, self._flickers, self._is_noisy = 0.0, 0, False
        self._since: dict[str, float] = {}

    @property
    def problems(self) -> tuple[str, ...]:
        """What is wrong as of the latest frame. A black picture is nothing else besides."""
        found = tuple(p for p, since in self._since.items() if self._time - since >= LASTING[p])
        return (BLACK,) if BLACK in found else found

    def watch(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Pass `frames` on. Each is looked at once the rows up to its time have been made."""
        for frame in frames:
            yield frame
            if frame.time >= self._time + LOOK_SECONDS:
                self._look(frame.time, cv2.cvtColor(frame.picture(SIZE), cv2.COLOR_RGB2GRAY))

    def _look(self, time: float, grey: Array) -> None:
        found = {
            BLACK: is_black(grey),
            FROZEN: self._is_frozen(time, grey),
            BLURRED: sharpness(grey) < LEAST_SHARPNESS,
        }
        self._since = {p: self._since.get(p, time) for p, holds in found.items() if holds}
        self._time, self._grey = time, grey

    def _is_frozen(self, time: float, grey: Array) -> bool:
        before = grey if self._grey is None else self._grey
        moving, differs = _moved(before, grey), not np.array_equal(before, grey)
        self._flickers = (self._flickers + 1) * (differs and not moving)
        self._is_noisy |= (flickers := self._flickers >= NOISY_LOOKS)
        if differs or self._grey is None:
            self._changed = time
        if self._stopped_at is not None and (flickers or _moved(self._stopped_at, grey)):
            self._stopped_at = None
        # The look before this one may have come just after the picture froze.
        stopped_dead = not moving and min(self._moving[:2]) > MOVING_SHARE
        patience = 1.0 if self._is_noisy else IDENTICAL_SECONDS - LASTING[FROZEN]
        if stopped_dead or time - self._changed >= patience:
            self._stopped_at = grey
        self._moving = [*self._moving[1:], moving]
        return self._stopped_at is not None


def _moved(before: Array, now: Array) -> float:
    return float((cv2.blur(cv2.absdiff(before, now), (3, 3)) > COMPRESSION_LEVELS).mean())
