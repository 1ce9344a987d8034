"""Following what moves from one small picture to the next, apart from the camera's own motion."""

import math
from typing import NamedTuple

import numpy as np

from nextact.errors import needs_extra
from nextact.utils.arrays import Array, Bools, Floats
from nextact.video.change import (
    HEIGHT,
    MISALIGNMENT,
    PIXELS,
    SIZE,
    STILL,
    WIDTH,
    aligned,
    camera_motion,
    change,
    displacement,
)

with needs_extra("video", "Encoding video"):
    import cv2

# Pictures further apart than this show no motion that can be followed.
LONGEST_STEP = 2.0
# The seconds in which recent motion fades, while this share of the picture moves.
FADING_SECONDS, FADING_SHARE = 0.6, 0.01
# A camera that turns by this share of the picture a second is itself what moves.
TURNING_SPEED = 0.3
# The background follows the picture by this share of its brightness a second.
BACKGROUND_PACE = 0.01
# It follows faster for this long, since the first picture may be a poor guess.
SETTLING_SECONDS = 20.0
# And this many times faster behind a moving camera, which it cannot stay in line with for long.
UNSTEADY_HASTE = 30.0
# What differs from the background by less than this is light or shadow.
FOREGROUND_CHANGE = 0.6
# A change of this share of the picture is a cut.
CUT = 0.5
# A change of this much, from 0 to 1, is the onset of something.
ONSET_CHANGE = 0.2
# Less will do behind a moving camera, where the allowance for misalignment has taken some of it.
UNSTEADY_ONSET_CHANGE = 0.1

_NEARBY = np.ones((15, 15), np.uint8)
_INTERIOR = np.pad(np.ones((HEIGHT - 8, WIDTH - 8), bool), 4)
_NOTHING = np.zeros((HEIGHT, WIDTH), np.float32)
_SCALE = np.array(SIZE, np.float32)
_PLACES = (PIXELS + 0.5) / _SCALE - 0.5


class Movement(NamedTuple):
    """What moved between two pictures, in shares of the picture's width and height.

    Attributes:
        places: (pixels, 2), those that changed, from the centre.
        velocities: (pixels, 2), a second, without the camera's.
        weights: (pixels,), how much each changed, as a share of the whole picture.
        camera: How fast the scene slides across and down, grows and turns.
        seconds: The time between the pictures.
    """

    places: Floats
    velocities: Floats
    weights: Floats
    camera: Floats
    seconds: float


NO_MOVEMENT = Movement(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0), np.zeros(4), 0.0)


class MotionTracker:
    """Takes RGB pictures of `SIZE` in order. Its maps are (HEIGHT, WIDTH), and never edited.

    Attributes:
        recent: How much each pixel moved lately. It fades only while something moves, so it stays
            on a person who has come to rest.
        onset: Where the latest picture changed, though nothing nearby has just been moving.
        camera: How the camera moved to the latest picture, as `camera_motion` gives it.
        is_cut: Whether the latest picture is another altogether, as when a light goes on.
        unsteady: The share of the last seconds in which the camera moved.
    """

    def __init__(self) -> None:
        self.recent: Floats = _NOTHING
        self.onset: Bools = _NOTHING > 0
        self.camera, self.is_cut = STILL, False
        self._stirred: Floats = _NOTHING
        self._has_followed = False
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._time = -math.inf
        self.unsteady = self._unlearnt = 0.0

    def add(self, time: float, picture: Array) -> Movement:
        """What moved since the picture before."""
        picture = cv2.GaussianBlur(picture, (3, 3), 0)  # Or fine detail flickers as it slides.
        now, grey = picture.astype(np.float32), cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        movement, self.camera = NO_MOVEMENT, STILL
        if self._time == -math.inf:
            self._background, self._start = now, time
        elif 0 < (seconds := time - self._time) <= LONGEST_STEP:
            movement = self._follow(now, grey, seconds)
        self._time, self._picture, self._grey = time, now, grey
        return movement

    def foreground(self) -> Floats:
        """Where the latest picture differs from the scene as it usually is, which it updates."""
        now, usual = self._picture, self._background
        found = change(usual, now, misaligned=min(self.unsteady, 1.0)) > FOREGROUND_CHANGE
        # Steps of a bounded size make it a running median, which a passer-by leaves no mark on.
        haste = max(SETTLING_SECONDS / (self._time - self._start + 0.25), 1.0)
        haste += UNSTEADY_HASTE * self.unsteady**2
        step = BACKGROUND_PACE * haste * self._unlearnt * (cv2.mean(self._grey)[0] + 1)
        self._background, self._unlearnt = usual + np.clip(now - usual, -step, step), 0.0
        return found.astype(np.float32)

    def _follow(self, now: Floats, grey: Array, seconds: float) -> Movement:
        # From now to before, so that the flow is known at the pixels as they lie now.
        flow = self._flow.calc(grey, self._grey, None)  # type: ignore[call-overload]
        self.camera = camera = camera_motion(self._grey, grey, flow)
        before = aligned(self._picture, camera, now)
        changed = change(before, now, misaligned=0.0 if camera is STILL else MISALIGNMENT)
        self.is_cut = bool(changed.mean() > CUT)
        if self.is_cut:  # Nothing can be followed across it, so all is as at the start.
            self.recent, self._stirred, self._background = _NOTHING, _NOTHING, now
            self._has_followed = False
            return NO_MOVEMENT
        where = np.flatnonzero(changed)
        pixels, places, back = (a.reshape(-1, 2)[where] for a in (PIXELS, _PLACES, flow))
        velocities = (-back - displacement(camera, pixels)) / _SCALE / seconds
        slide = displacement(camera, _SCALE / 2) / _SCALE
        own = np.array([*slide, 1 - camera[0, 0], camera[0, 1]]) / seconds

        stirred = aligned(self._stirred, camera, _NOTHING)
        least = ONSET_CHANGE if camera is STILL else UNSTEADY_ONSET_CHANGE
        # What moves in the very first step may well have been moving before it.
        self.onset = (changed > least + 2 * stirred) & self._has_followed
        self._has_followed = True
        if camera is not STILL:
            self.onset &= _INTERIOR  # The edge has nothing sure to be compared with.
        self._stirred = np.maximum(stirred * math.exp(-seconds), cv2.dilate(changed, _NEARBY))

        turning = min(math.hypot(*own[:2]) / TURNING_SPEED, 1.0) ** 4
        pace = max(math.sqrt(min(changed.mean() / FADING_SHARE, 1.0)), turning)
        kept = aligned(self.recent, camera, _NOTHING) * math.exp(-pace * seconds / FADING_SECONDS)
        self.recent = kept + (changed + 0.1 * max(2 * turning - 1, 0.0)) * seconds
        self._background = aligned(self._background, camera, now, sharp=True)
        self.unsteady += (1 - math.exp(-seconds)) * ((camera is not STILL) - self.unsteady)
        self._unlearnt += seconds
        return Movement(places, velocities, changed.ravel()[where] / changed.size, own, seconds)
