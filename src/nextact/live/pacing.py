"""Ticks from video: every one of a replayed file, and the newest of a camera or stream."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nextact.errors import InputError
from nextact.live.background import Background
from nextact.live.session import Session, Tick
from nextact.utils.files import PathLike, check_writable
from nextact.video import video_stream
from nextact.video.sampling import Sample, first_tick, samples

if TYPE_CHECKING:
    from nextact.live.sources import Clock

# Long enough for a source to finish the frame in hand, and short enough for Ctrl-C.
CLOSING_SECONDS = 1.0


def follow_video(
    session: Session,
    source: PathLike | int,
    *,
    realtime: bool = False,
    render: PathLike | None = None,
    give_up: float = math.inf,
    fps: float | None = None,
    encoder: PathLike | None = None,
    device: str | None = None,
) -> Generator[Tick, None, None]:
    """A tick for each row that the model takes, from a file, a camera's number or a URL.

    A file is replayed as fast as it can be, or with `realtime` as a camera would deliver it. A lost
    camera or stream is tried again for `give_up` seconds. `render` names a video to draw on.
    """
    from nextact.live.render import Renderer
    from nextact.live.sources import Clock, is_camera, is_stream, realtime_frames
    from nextact.video.decoding import read_frames

    source = str(source)
    if (is_camera(source) and not Path(source).is_dir()) or is_stream(source):
        realtime = True
    else:
        source = _existing(source, render)
    name, extractor = video_stream(session.schema, encoder=encoder, device=device)
    with ExitStack() as stack:
        renderer = None if render is None else stack.enter_context(Renderer(render))
        network, rate = extractor.encoder, extractor.recipe.rate

        def see(sample: Sample) -> None:
            row = network.encode([sample.pictures])[0]
            session.see(row, sample.time, stream=name, seen=sample.seen)

        clock, stop = Clock(), threading.Event()
        if realtime:
            # The first picture takes far longer than the rest; spend that before the clock starts.
            network.encode([[np.zeros((*network.size, 3), np.uint8)] * network.length])
            frames = realtime_frames(source, clock, stop, fps=fps, give_up=give_up)
        else:
            frames = read_frames(source, fps)
        shown = frames if renderer is None else renderer.draw_on(frames)
        chosen = samples(shown, rate, network.prepare, network.length)
        if realtime:
            reader = Background(chosen, stop, drop=True)
            stack.callback(reader.close, CLOSING_SECONDS)
            ticks = _keep_up(session, reader, see, rate, clock)
        else:
            stack.enter_context(closing(frames))
            ticks = _replay(session, chosen, see, rate)
        for tick in ticks:
            if renderer:
                renderer.show(tick)
            yield tick


def _replay(
    session: Session, chosen: Iterable[Sample], see: Callable[[Sample], None], rate: float
) -> Iterator[Tick]:
    due = None
    for sample in chosen:
        tick = first_tick(sample.time, rate)
        for empty in range(tick if due is None else due, tick):
            yield session.tick(empty / rate)
        see(sample)
        yield session.tick(sample.time)
        due = tick + 1


def _keep_up(
    session: Session,
    reader: Background[Sample],
    see: Callable[[Sample], None],
    rate: float,
    clock: Clock,
) -> Iterator[Tick]:
    """Tick on the newest sample. A tick whose sample is a whole interval late goes without."""
    due = None
    while True:
        try:
            sample = reader.take(None if due is None else (due + 1) / rate - clock())
        except EOFError:
            return
        session.dropped = reader.dropped
        if sample is None:
            tick = max(math.floor(clock() * rate) - 1, due or 0)
        else:
            see(sample)
            tick = first_tick(sample.time, rate)
        if due is None or tick >= due:
            yield session.tick(tick / rate, clock)
            due = tick + 1


def _existing(source: str, render: PathLike | None) -> str:
    path = Path(source)
    if not path.exists():
        # It may be a mistyped URL, with a password in it.
        shown = "such file" if any(mark in source for mark in "@?=") or ":/" in source else source
        raise InputError(
            f"There is no {shown}. Give a video, a camera's number, a URL such as "
            "rtsp://camera/stream, or - for events on stdin."
        )
    if render is not None:
        check_writable(render, sources=[path])
    return str(path.absolute())
