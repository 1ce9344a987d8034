"""From frames to rows, in two stages that may run on different threads.

The first looks at every frame and says what each row is made of. The second runs the encoder on the
views that are new, and may pass over rows without changing any other. Neither needs torch.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from nextact.timeline import EncoderSpec
from nextact.utils.arrays import Array, Floats
from nextact.video.encoder_spec import MOTION_AND_VIEWS, UNMAPPED_FRAMES
from nextact.video.row_source import RowSource, Tokens, View
from nextact.video.sampling import samples

if TYPE_CHECKING:
    from nextact.video.decoding import Frame


class Network(Protocol):
    """What rows need of an encoder. `VideoEncoder` explains each."""

    size: tuple[int, int]
    part_size: tuple[int, int]
    length: int

    @property
    def widths(self) -> tuple[int, int]: ...
    def prepare(self, picture: Array) -> Array: ...
    def encode(self, clips: Sequence[Array]) -> list[Tokens]: ...


class RowMaker:
    """Makes the rows that `spec` describes, of one video or one region of it, with `network`."""

    def __init__(self, spec: EncoderSpec, network: Network) -> None:
        self.spec, self.network = spec, network
        self._values: dict[View, Floats] = {}

    def sources(self, frames: Iterable[Frame]) -> Iterator[RowSource]:
        """What each row is made of, for every tick that has a new frame."""
        network, rate = self.network, self.spec.rate
        if self.spec.preprocessing == MOTION_AND_VIEWS:
            from nextact.video.views import moving_sources

            yield from moving_sources(frames, rate, network.size, network.part_size)
            return
        if self.spec.preprocessing == UNMAPPED_FRAMES:
            frames = (f._replace(picture=partial(f.picture, tone_map=False)) for f in frames)
        for sample in samples(frames, rate, network.prepare, network.length):
            view = View(np.array(sample.pictures))
            yield RowSource(sample.time, sample.seen, np.zeros(0), (view,))

    def rows(self, sources: Sequence[RowSource]) -> Array:
        """(sources, width) in float16. Sources come in order, but any may be left out."""
        views = dict.fromkeys(view for source in sources for view in source.views)
        new = [view for view in views if view not in self._values]
        tokens = self.network.encode([view.pictures for view in new])
        values = self._values | {v: v.values(t) for v, t in zip(new, tokens, strict=True)}
        self._values = {view: values[view] for view in sources[-1].views}
        rows = [np.concatenate([s.motion, *(values[view] for view in s.views)]) for s in sources]
        return np.array(rows, np.float16)

    def warm_up(self) -> None:
        """Make a row of a black frame, since the first takes far longer than the rest."""
        from nextact.video.decoding import Frame

        def black(size: tuple[int, int] | None = None, *, tone_map: bool = True) -> Array:
            return np.zeros((*(size or (8, 8))[::-1], 3), np.uint8)

        self.rows(list(self.sources([Frame(0.0, 0.0, black)])))

    def parts(self) -> tuple[tuple[str, int], ...]:
        """The name and width of each part of a row, if it has several."""
        if self.spec.preprocessing != MOTION_AND_VIEWS:
            return ()
        from nextact.video.motion_values import MOTION_WIDTH

        summary, patch = self.network.widths
        return ("motion", MOTION_WIDTH), ("moving part", patch), ("scene", summary + 2 * patch)


class PersonRow(NamedTuple):
    """What one person's row is made of, and the maker that keeps that person's latest views."""

    source: RowSource
    maker: RowMaker


class Shot(NamedTuple):
    """A tick's `time`, and the row of each person who is in view then, by subject."""

    time: float
    people: dict[str, PersonRow]
