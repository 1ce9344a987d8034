"""Choosing what the encoder is shown, and when: it is spent where the picture changes.

The budget is about a quarter of what encoding every whole frame costs. A changing part is encoded
for every row or every other one, and the view stays on a person who has come to rest. The scene is
encoded when something begins to move outside the part, after the camera turns or the picture cuts,
and at least every 4 s. In between, rows repeat those values.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from nextact.errors import needs_extra
from nextact.utils.arrays import Array, Floats
from nextact.video.change import HEIGHT, SIZE, STILL, WIDTH, aligned, chained, change
from nextact.video.decoding import Frame
from nextact.video.motion import TURNING_SPEED, MotionTracker
from nextact.video.motion_values import motion_values, outline
from nextact.video.row_source import RowSource, View
from nextact.video.sampling import RESOLUTION, recent_frames

with needs_extra("video", "Encoding video"):
    import cv2

# Motion is followed at least this often a second.
FLOW_RATE = 12.0
# The part is the smallest of these shares of the frame's sides that holds so much of the attention,
# with a margin.
PART_SIDES, PART_ATTENTION, PART_MARGIN = (0.2, 0.25, 0.32, 0.4, 0.5, 0.64), 0.8, 1.25
SMALLEST_PART = PART_SIDES[0] * PART_MARGIN
# The encoder's work, counted in parts: what the scene costs, what a row earns, and the most that
# may be saved. Below this rate, a second earns what it does at this rate.
SCENE_COST, EARNED, MOST_CREDIT, USUAL_RATE = 3.5, 0.85, 7.0, 4.0
# The most that may be owed: enough to show a change just after a routine renewal of both views.
MOST_DEBT = 2 * (SCENE_COST + 1)
# The part is renewed this often, in rows, even while work is owed.
PART_ROWS = 2
# A pixel has changed notably from this much, on a scale from 0 to 1.
NOTABLE_CHANGE = 0.15
# With each new change beside the moving part, those before it keep this share of their weight.
EARLIER_CHANGES = 0.7
# The camera faces elsewhere once the scene has slid by this share of the frame.
TURN = 0.25
# Any view is renewed after this long, since a change may be too fine for the small picture.
OLDEST_SECONDS = 4.0


def moving_sources(
    frames: Iterable[Frame], rate: float, size: tuple[int, int], part_size: tuple[int, int]
) -> Iterator[RowSource]:
    """For each tick that has a new frame, its motion and its two views."""
    chooser = ViewChooser(rate, size, part_size)
    for time, recent in recent_frames(frames, rate, FLOW_RATE):
        yield chooser.source(time, recent)


class ViewChooser:
    """Keeps two views of one picture up to date: the part that moves, and the whole scene.

    It uses nothing of a frame but its `time` and `picture`, so a region of one serves as well.

    Args:
        rate: Rows a second.
        size: The height and width of the scene's view.
        part_size: Those of the part's.
    """

    def __init__(self, rate: float, size: tuple[int, int], part_size: tuple[int, int]) -> None:
        self._size, self._part_size = size, part_size
        self._tracker = MotionTracker()
        self._row_seconds = 1 / max(rate, USUAL_RATE)
        self._part, self._scene = _Held(), _Held()
        self._time = self._credit = 0.0
        # Since the scene was renewed: onsets that no part has shown, the camera's turn, any cut.
        self._unseen, self._slide = np.zeros((HEIGHT, WIDTH), bool), np.zeros(2)
        self._is_cut = False
        # Where such onsets had been by then, and the camera's motion since.
        self._changes, self._camera = np.zeros((HEIGHT, WIDTH), np.float32), STILL

    def source(self, time: float, frames: Iterable[Frame]) -> RowSource:
        """What the row at `time` is made of, given the `frames` since the row before."""
        tracker, movements = self._tracker, []
        for frame in frames:
            small = frame.picture(SIZE)
            movements.append(movement := tracker.add(frame.time, small))
            self._unseen |= tracker.onset
            self._is_cut |= tracker.is_cut
            self._camera = chained(self._camera, tracker.camera)
            self._slide += movement.camera[:2] * movement.seconds
        now, foreground = small.astype(np.float32), tracker.foreground()
        attention = _attention(tracker.recent, foreground * (1 - tracker.unsteady) ** 2)
        box = _box(attention)
        inside = _within(box, HEIGHT, WIDTH)
        renew_part, renew_scene = self._plan(time, now, inside, math.hypot(*movement.camera[:2]))
        if renew_part or renew_scene:
            height, width = (round(side / SMALLEST_PART) for side in self._part_size)
            picture = frame.picture((width, height))
        if renew_part:
            crop = _scaled(picture[_within(box, height, width)], self._part_size)
            self._part.renew(time, now, View(crop[None], attention[inside], is_crop=True))
        if renew_scene:
            whole = _scaled(picture, self._size)
            self._scene.renew(time, now, View(whole[None], self._updated_changes()))
            self._unseen[:], self._slide[:], self._is_cut = False, 0, False
        motion = motion_values(movements, tracker.recent)
        return RowSource(time, frame.time, motion, (self._part.view, self._scene.view))

    def _updated_changes(self) -> Floats:
        """Where things have changed beside the moving part, as the camera faces now.

        A small thing is lost in the mean of a whole scene, but not in that of its own patches.
        """
        nothing = np.zeros_like(self._changes)
        changes = nothing if self._is_cut else aligned(self._changes, self._camera, nothing)
        if self._unseen.any():
            changes = EARLIER_CHANGES * changes + self._unseen
        self._changes, self._camera = changes, STILL
        return changes

    def _plan(
        self, time: float, now: Floats, inside: tuple[slice, slice], camera_speed: float
    ) -> tuple[bool, bool]:
        """Whether to renew the part, which lies `inside` these slices, and whether the scene."""
        earned = EARNED * (time - self._time) / self._row_seconds
        credit, part, scene = min(self._credit + earned, MOST_CREDIT), self._part, self._scene
        # The picture is another, or something has begun to move that the part does not show.
        has_turned = math.hypot(*self._slide) > TURN
        is_new = self._is_cut or has_turned
        self._unseen[inside] = False
        is_urgent = is_new or bool(self._unseen.any()) or scene.is_old(time)
        renew_scene = (is_urgent and credit - SCENE_COST >= -MOST_DEBT) or (
            credit == MOST_CREDIT and bool(scene.changed(now).any())
        )
        # A view taken in the middle of a turn would be out of date at once.
        if has_turned and camera_speed > TURNING_SPEED and not scene.is_old(time):
            renew_scene = False
        is_late = time - part.time + RESOLUTION >= PART_ROWS * self._row_seconds
        is_due = credit >= 0 or is_late or renew_scene
        renew_part = is_due and (part.is_old(time) or bool(part.changed(now)[inside].any()))
        self._time, self._credit = time, credit - renew_part - SCENE_COST * renew_scene
        return renew_part, renew_scene


class _Held:
    """A view, with its time and the small picture of that moment."""

    view: View
    time = -math.inf

    def renew(self, time: float, now: Floats, view: View) -> None:
        self.time, self._picture, self.view = time, now, view

    def is_old(self, time: float) -> bool:
        return time - self.time + RESOLUTION >= OLDEST_SECONDS

    def changed(self, now: Floats) -> Array:
        return change(self._picture, now, exposure=False) > NOTABLE_CHANGE


def _attention(recent: Floats, foreground: Floats) -> Floats:
    """What moved lately, with the foreground near it: a whole body, when only an arm moves."""
    moving = recent / (recent.max() + 1e-6)
    near = cv2.blur(moving, (WIDTH // 3, HEIGHT // 3))
    attention: Floats = foreground * np.sqrt(np.abs(near) / (near.max() + 1e-6)) + 0.3 * moving**2
    return attention


def _box(attention: Floats) -> tuple[float, float, float]:
    """The top, left and side of the part, as shares of the frame."""
    enough = PART_ATTENTION * attention.sum()
    for side in PART_SIDES:
        window = round(side * WIDTH), round(side * HEIGHT)
        held = cv2.boxFilter(attention, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
        if (most := held.max()) > enough:
            # Many windows may hold about as much; the middle one has the part in its centre.
            x, y = outline((held > 0.95 * most).astype(np.float32))[:2]
            side *= PART_MARGIN
            top, left = np.clip(np.array([y, x]) + (1 - side) / 2, 0, 1 - side)
            return top, left, side
    return 0.0, 0.0, 1.0


def _within(box: tuple[float, float, float], height: int, width: int) -> tuple[slice, slice]:
    top, left, side = box
    rows = slice(round(top * height), round((top + side) * height))
    return rows, slice(round(left * width), round((left + side) * width))


def _scaled(picture: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)
