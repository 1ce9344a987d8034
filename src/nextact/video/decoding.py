"""Frames in order, upright and in RGB, on a clock that starts at zero and never steps back."""

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError, NextactWarning, needs_extra
from nextact.utils.arrays import Array
from nextact.utils.files import PathLike
from nextact.video.discovery import frame_files, frame_rate

with needs_extra("video", "Reading video"):
    import av
    from av.container import InputContainer
    from av.format import Flags
    from av.stream import Disposition
    from av.video.reformatter import VideoReformatter
    from PIL import Image, ImageOps

# A timestamp that steps back by more than this is a clock that restarted, not a reordered frame.
RESTART_SECONDS = 0.5
# Packets come in the order of decoding, up to this many frames from their place.
PACKET_REORDERING = 16
USUAL_FRAME_SECONDS = 1 / 25


class Frame(NamedTuple):
    """Shown from `time` to `end`. `picture()` makes its (height, width, 3) bytes, when wanted."""

    time: float
    end: float
    picture: Callable[[], Array]


def read_frames(path: PathLike, fps: float | None = None) -> Generator[Frame, None, None]:
    """Every frame of a video file, or of a folder of pictures taken `fps` to a second."""
    path = Path(path)
    if path.is_dir():
        rate = frame_rate(path, fps)
        for number, file in enumerate(frame_files(path)):
            yield Frame(number / rate, (number + 1) / rate, partial(_read_picture, file))
        return
    with _opened(path) as container:
        stream = video_track(container, path)
        stream.thread_type = "AUTO"
        last = None
        for last in decode(container, path):
            yield last
        if last is None:
            raise InputError(f"{path} has no frame that can be decoded. Copy or export it again.")
        declared = _declared_seconds(container, stream)
        if last.end < 0.9 * declared - 1:
            _warn(f"{path} stops at {last.end:.1f} s of {declared:.1f} s. Was it copied whole?")


def decode(container: InputContainer, name: object) -> Iterator[Frame]:
    """The frames of an open file, camera or stream. Damaged ones are left out, with a warning."""
    stream = video_track(container, name)
    clock, reformatter, matrix, damaged = _Clock(container), VideoReformatter(), None, False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if not damaged:
                _warn(f"{name} is damaged near {clock.time:.1f} s. Some frames are left out.")
            damaged = True
            continue
        for frame in frames:
            matrix = matrix or _display_matrix(frame)
            time, end = clock.stamp(frame)
            yield Frame(time, end, partial(_upright, reformatter, frame, matrix))


def video_track(container: InputContainer, name: object) -> av.VideoStream:
    """The first video track that is not cover art. Messages call the container `name`."""
    for stream in container.streams.video:
        if Disposition.attached_pic not in Disposition(stream.disposition):
            return stream
    raise InputError(f"{name} has no video track. Give a video, not a sound recording.")


def packet_length(path: Path) -> float:
    """A video file's seconds, from its packets' timestamps. Nothing is decoded."""
    with _opened(path) as container:
        clock, end = _Clock(container, PACKET_REORDERING), 0.0
        for packet in container.demux(video_track(container, path)):
            if packet.size and not packet.is_discard:
                end = max(end, clock.stamp(packet)[1])
        return end


class _Clock:
    """Turns timestamps into seconds as a player shows them, using none that comes later."""

    def __init__(self, container: InputContainer, reordering: int = 2) -> None:
        self.reordering = reordering
        start = container.start_time
        self.zero = None if start is None else start / av.time_base
        self.time = self.end = 0.0
        self.step = USUAL_FRAME_SECONDS

    def stamp(self, item: "av.VideoFrame | av.Packet[av.VideoStream]") -> tuple[float, float]:
        """When the next frame or packet is first shown, and until when."""
        unit = float(item.time_base or 0)
        length = (item.duration or 0) * unit or self.step
        earliest = self.time - max(RESTART_SECONDS, self.reordering * length)
        if item.pts is None:
            seconds = self.end
        else:
            if self.zero is None or item.pts * unit - self.zero < earliest:
                self.zero = item.pts * unit - self.end
            seconds = item.pts * unit - self.zero
        if 0 < round(seconds - self.time, 6) <= 1:
            self.step = seconds - self.time
        self.time = max(self.time, round(seconds, 6))
        self.end = self.time + length
        return self.time, round(self.end, 6)


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    # A playlist saved under a video's name must not make FFmpeg fetch anything.
    local = {"protocol_whitelist": "file"}
    try:
        with av.open(str(path.absolute()), "r", options=local, metadata_errors="replace") as opened:
            if Flags.no_timestamps in Flags(opened.format.flags):
                raise InputError(
                    f"{path} is a raw stream, whose frames have no times. Give it some: "
                    "ffmpeg -r FRAMES_A_SECOND -i RAW -c copy video.mp4"
                )
            yield opened
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot read {path} as a video: {error.strerror}. Check that it plays."
        ) from error


def _declared_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The least that the header says there is. Some count it from timestamp zero."""
    if container.start_time is None:
        return 0.0
    own = float((stream.duration or 0) * (stream.time_base or 0))
    return (own or (container.duration or 0) / av.time_base) - container.start_time / av.time_base


def _display_matrix(frame: av.VideoFrame) -> tuple[int, ...]:
    """(a, b, c, d): the pixel stored at (x, y) is shown at (ax + cy, bx + dy)."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    if stored is None:
        return 1, 0, 0, 1
    return tuple(np.frombuffer(bytes(stored), np.int32)[[0, 1, 3, 4]].tolist())


def _upright(reformatter: VideoReformatter, frame: av.VideoFrame, matrix: tuple[int, ...]) -> Array:
    picture = reformatter.reformat(frame, format="rgb24").to_ndarray()
    across, b, c, down = matrix
    if abs(b) > abs(across):
        picture, across, down = picture.swapaxes(0, 1), c, b
    return picture[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _read_picture(path: Path) -> Array:
    try:
        with Image.open(path) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as a picture. Replace it.") from error


def _warn(message: str) -> None:
    warnings.warn(message, NextactWarning, stacklevel=3)
