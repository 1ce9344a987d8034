"""One camera's frames as the rows of each of its people. A frame is decoded once for them all."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import needs_extra
from nextact.readers.tracks.placing import LOST_SECONDS
from nextact.utils.arrays import Array, Floats
from nextact.video.decoding import Frame
from nextact.video.encoder_spec import MOTION_AND_VIEWS
from nextact.video.regions import Place, Region, cropped
from nextact.video.row_source import RowSource, View
from nextact.video.rows import PersonRow, RowMaker, Shot
from nextact.video.sampling import CLIP_RATE, recent_frames
from nextact.video.views import FLOW_RATE, ViewChooser

with needs_extra("video", "Encoding video"):
    import cv2

# A tracked person's crop has a margin of between these shares of the box, on each side. Its edges
# move only to keep that, so that a tracker's jitter is not taken for motion.
LEAST_MARGIN, MOST_MARGIN = 0.1, 0.4
# A box counts as at least this share of the picture, since a keypoint alone has no size.
LEAST_SIDE = 0.02


def shots(
    frames: Iterable[Frame], places: Mapping[str, Place], new_maker: Callable[[], RowMaker]
) -> Iterator[Shot]:
    """A shot for every tick that has a new frame, of the people in these `places`."""
    maker = new_maker()
    if whole := [name for name, place in list(places.items()) if place is None]:
        for source in maker.sources(frames):
            yield Shot(source.time, {whole[0]: PersonRow(source, maker)})
        return
    least_rate = FLOW_RATE if maker.spec.preprocessing == MOTION_AND_VIEWS else CLIP_RATE
    followed: dict[str, _Person] = {}
    for time, recent in recent_frames(frames, maker.spec.rate, least_rate):
        shared = [frame._replace(picture=cache(frame.picture)) for frame in recent]
        followed = {s: p for s, p in followed.items() if time - p.time < LOST_SECONDS}
        people = {}
        for subject, place in list(places.items()):
            if place is not None and place.box_at(recent[-1].time) is not None:
                person = followed.get(subject) or _Person(new_maker(), isinstance(place, Region))
                boxes = [place.box_at(frame.time) for frame in shared]
                followed[subject], people[subject] = person, person.row(time, shared, boxes)
        yield Shot(time, people)


def batches(all_shots: Iterable[Shot], views: int) -> Iterator[list[Shot]]:
    """The shots in lists that each bring about so many new `views` for the encoder."""
    batch: list[Shot] = []
    before: set[View] = set()
    count = 0
    for shot in all_shots:
        own = {view for row in shot.people.values() for view in row.source.views}
        batch, before, count = [*batch, shot], own, count + len(own - before)
        if count >= views or not own:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch


class _Person:
    """Crops frames around one person, and makes of the crops what a whole frame would give."""

    def __init__(self, maker: RowMaker, is_fixed: bool) -> None:
        network = maker.network
        self.time = -math.inf
        self._maker, self._is_fixed = maker, is_fixed
        self._chooser = ViewChooser(maker.spec.rate, network.size, network.part_size)
        self._clip: deque[Array] = deque(maxlen=network.length)
        self._window: Floats | None = None

    def row(
        self, time: float, frames: Sequence[Frame], boxes: Sequence[ArrayLike | None]
    ) -> PersonRow:
        crops = [
            frame._replace(picture=partial(_crop, frame, self._window_for(np.array(box))))
            for frame, box in zip(frames, boxes, strict=True)
            if box is not None
        ]
        self.time = time
        if self._maker.spec.preprocessing == MOTION_AND_VIEWS:
            return PersonRow(self._chooser.source(time, crops), self._maker)
        network = self._maker.network
        pictures = [network.prepare(crop.picture()) for crop in crops]
        # The first picture stands in for those before it.
        self._clip.extend(pictures[:1] * (network.length - len(self._clip)) + pictures)
        view = View(np.array(self._clip))
        return PersonRow(RowSource(time, crops[-1].time, np.zeros(0), (view,)), self._maker)

    def _window_for(self, box: Floats) -> Floats:
        if self._is_fixed:
            return box
        sides = np.maximum(box[2:] - box[:2], LEAST_SIDE)
        near, far = (box + np.hstack([-sides, sides]) * m for m in (LEAST_MARGIN, MOST_MARGIN))
        window = (near + far) / 2 if self._window is None else self._window
        self._window = np.clip(window, np.minimum(near, far), np.maximum(near, far))
        return self._window


def _crop(
    frame: Frame, box: Floats, size: tuple[int, int] | None = None, *, tone_map: bool = True
) -> Array:
    crop = cropped(frame.picture(), box)
    if size is None:
        return crop
    shrinks = crop.shape[0] > size[1] or crop.shape[1] > size[0]
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
