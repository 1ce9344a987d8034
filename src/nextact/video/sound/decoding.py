"""The samples of a sound track, on the clock of the picture if there is one."""

import warnings
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from nextact.errors import InputError, NextactWarning, needs_extra
from nextact.utils.arrays import Array
from nextact.video.sound.rows import Samples

with needs_extra("sound", "Reading sound"):
    import av
    from av.container import InputContainer
    from av.stream import Disposition

    from nextact.video.decoding import Clock, clock_zero, opened, packets, video_track

# Below this many samples a second, a track holds no sound worth the name.
LOWEST_RATE = 1000


class SoundDecoder:
    """Turns the packets of one track into samples. Damaged ones are left out, with a warning.

    Times count from the timestamp `zero`, in seconds, or else from the first sample. Those before
    it are negative. Messages call the source `name`.
    """

    def __init__(self, name: object, zero: float | None = None) -> None:
        self._name, self._zero, self._offset = name, zero, 0.0
        self._clock, self._warned = Clock(None), False

    def samples(self, packet: "av.Packet[av.AudioStream]") -> Iterator[Samples]:
        """What `packet` holds."""
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames = []
            if not self._warned:
                message = f"The sound of {self._name} is damaged near {self._clock.time:.1f} s."
                warnings.warn(f"{message} Some is left out.", NextactWarning, stacklevel=2)
            self._warned = True
        for frame in frames:
            if not frame.samples or frame.sample_rate < LOWEST_RATE:
                continue
            if self._clock.zero is None:
                first = float((frame.pts or 0) * (frame.time_base or 0))
                self._clock.zero = first
                self._offset = 0.0 if self._zero is None else first - self._zero
            time, _ = self._clock.stamp(frame, frame.samples / frame.sample_rate)
            yield Samples(time + self._offset, frame.sample_rate, _values(frame))


def read_sound(path: Path) -> Generator[Samples, None, None]:
    """All of the sound of a file. A video with no sound track gives none."""
    if path.is_dir():
        return
    with opened(path) as container:
        if track := sound_track(container):
            zero = clock_zero(container, path) if has_picture(container) else None
            yield from decode_sound(container, track, SoundDecoder(path, zero))


def decode_sound(
    container: InputContainer, track: av.AudioStream, decoder: SoundDecoder
) -> Iterator[Samples]:
    """The samples of one `track` of an open file, stream or microphone."""
    for packet in packets(container, track):
        yield from decoder.samples(packet)


def sound_track(container: InputContainer) -> av.AudioStream | None:
    """Of the tracks that can be decoded, the one marked default, or else the first."""
    tracks = [track for track in container.streams.audio if track.codec_context]
    return min(tracks, key=lambda t: not Disposition.default & t.disposition, default=None)


def has_picture(source: InputContainer | Path) -> bool:
    """Whether a container, file or folder of frames has a picture. Cover art is none."""
    if isinstance(source, Path):
        if source.is_dir():
            return True
        with opened(source) as container:
            return has_picture(container)
    try:
        video_track(source, "")
    except InputError:
        return False
    return True


def _values(frame: av.AudioFrame) -> Array:
    stored = frame.to_ndarray()
    if not frame.format.is_planar:
        stored = stored.reshape(frame.samples, -1).T
    if stored.dtype.kind == "f":
        return stored
    # Unsigned samples rest at the middle of their range.
    return np.asarray(stored / 2.0 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u"))
