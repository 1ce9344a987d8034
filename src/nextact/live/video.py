"""Ticks from video: every one of a replayed file, and the newest of a camera or stream."""

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from nextact.errors import InputError, by_interface, option_name
from nextact.live.reader_thread import ReaderThread
from nextact.live.session import Session
from nextact.live.sound import Listener, follow_sound
from nextact.live.tick import Tick
from nextact.utils.files import PathLike, check_writable
from nextact.video import video_stream
from nextact.video.row_source import RowSource
from nextact.video.sampling import first_tick
from nextact.video.sound.episodes import by_sound_alone
from nextact.video.sound.rows import is_sound_only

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
    """Feed a session video, and give a tick for each row that its model takes.

    Ticks go on through a gap, and turn stale. They list a black, frozen or blurred picture as a
    problem. From a camera or stream, only the newest frame is used, so that a slow machine drops
    rows and does not lag.

    Args:
        session: The session to feed. Its model must have been fitted on video or sound.
        source: A file, a folder of frames, a camera's number or a stream's URL. If the model takes
            sound, that comes from the same source, which may also be a sound file or "microphone".
        realtime: Play a file as a camera would deliver it, and not as fast as it can be.
        render: A video to write, such as "out.mp4", with the latest tick drawn over each frame.
        give_up: For how many seconds a lost camera or stream is tried again.
        fps: Pictures a second, in a folder of frames.
        encoder: Where the model's encoder is, if it has moved.
        device: Where the encoder runs: "cpu", "cuda" or "mps". The default is a GPU, if any.

    Raises:
        InputError: The source cannot be opened or is lost for good, or the model takes no video.

    Examples:
        This needs a camera, and a model that was fitted on video::

            session = Session(nextact.load("station.nextact"))
            for tick in follow_video(session, 0):
                print(tick["time"], tick["next"])
    """
    from nextact.live.sources import Stopwatch, is_camera, is_microphone, is_stream, realtime_frames
    from nextact.video.decoding import read_frames

    source = str(source)
    if is_live := (is_camera(source) and not Path(source).is_dir()) or is_stream(source):
        realtime, unseen = True, is_sound_only(session.schema)
    elif is_microphone(source):
        is_live = unseen = True
    else:
        source = _video_path(source, render)
        unseen = by_sound_alone(Path(source), session.schema)
    if unseen:
        if render is not None:
            raise InputError(f"No picture is read here. Leave out {option_name('render')}.")
        heard = source if is_live else Path(source)
        yield from follow_sound(session, heard, realtime=realtime, give_up=give_up)
        return
    from nextact.live.picture import PictureCheck
    from nextact.live.render import Renderer

    name, extractor = video_stream(session.schema, encoder=encoder, device=device)
    with ExitStack() as stack:
        renderer = None if render is None else stack.enter_context(Renderer(render))
        maker, rate = extractor.row_maker(), extractor.spec.rate

        check = PictureCheck()

        def see(row: RowSource) -> None:
            session.source_problems = check.problems
            if is_live:
                session.local_time.set_by_wall_clock(clock())
            listener.feed(row.time)
            session.see(maker.rows([row])[0], row.time, stream=name, seen=row.seen)

        clock, stop = Stopwatch(), threading.Event()
        listener = Listener(session, clock, None if is_live else Path(source))
        stack.callback(listener.close)
        if realtime:
            maker.warm_up()
            frames = realtime_frames(
                source, clock, stop, fps=fps, give_up=give_up, read=listener.frames
            )
        else:
            frames = read_frames(source, fps)
        shown = frames if renderer is None else renderer.draw_on(frames)
        chosen = maker.sources(check.watch(shown))
        if realtime:
            reader = ReaderThread(chosen, stop, drop=True)
            stack.callback(reader.close, CLOSING_SECONDS)
            ticks = _realtime_ticks(session, reader, see, listener.feed, rate, clock)
        else:
            stack.enter_context(closing(frames))
            ticks = _replayed_ticks(session, chosen, see, listener.feed, rate)
        for tick in ticks:
            if renderer:
                renderer.show(tick)
            yield tick


def _replayed_ticks(
    session: Session,
    chosen: Iterable[RowSource],
    see: Callable[[RowSource], None],
    listen: Callable[[float], None],
    rate: float,
) -> Iterator[Tick]:
    due = None
    for sample in chosen:
        tick = first_tick(sample.time, rate)
        for empty in range(tick if due is None else due, tick):
            listen(empty / rate)
            yield session.tick(empty / rate)
        see(sample)
        yield session.tick(sample.time)
        due = tick + 1


def _realtime_ticks(
    session: Session,
    reader: ReaderThread[RowSource],
    see: Callable[[RowSource], None],
    listen: Callable[[float], None],
    rate: float,
    clock: Callable[[], float],
) -> Iterator[Tick]:
    """Tick on the newest sample. A tick whose sample is a whole interval late goes without."""
    due = None
    while True:
        try:
            sample = reader.take(None if due is None else (due + 1) / rate - clock())
        except EOFError:
            return
        dropped = reader.dropped
        if sample is None:
            tick = max(math.floor(clock() * rate) - 1, due or 0)
        else:
            see(sample)
            tick = first_tick(sample.time, rate)
        if due is None or tick >= due:
            listen(tick / rate)
            yield session.tick(tick / rate, clock) | {"dropped": dropped}
            due = tick + 1


def _video_path(source: str, render: PathLike | None) -> str:
    path = Path(source)
    if not path.exists():
        # It may be a mistyped URL, with a password in it.
        shown = "such file" if any(mark in source for mark in "@?=") or ":/" in source else source
        url = "a URL such as rtsp://camera/stream"
        rest = by_interface(python=f"or {url}", command=f"{url}, or - for events on stdin")
        raise InputError(f"There is no {shown}. Give a video, a camera's number, {rest}.")
    if render is not None:
        check_writable(render, sources=[path])
    return str(path.absolute())
