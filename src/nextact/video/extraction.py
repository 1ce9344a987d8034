"""Encoding a video once: into the cache, a batch at a time, so that a kill loses one batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from nextact.errors import InputError, needs_extra
from nextact.readers.features import feature_file
from nextact.readers.features.feature_file import SUFFIX, VideoFeatures
from nextact.readers.features.feature_file import read_features as read_features
from nextact.timeline import EncoderSpec, StreamDescription
from nextact.utils.files import PathLike, cache_folder, writable_or_temporary
from nextact.utils.progress import progress
from nextact.video.cache import Journal, cache_key, digest
from nextact.video.discovery import frame_files, frame_rate, video_id
from nextact.video.encoder_spec import PREPROCESSINGS, check_sampling_rate, weights_folder
from nextact.video.rows import RowMaker

if TYPE_CHECKING:
    from nextact.video.decoding import Frame
    from nextact.video.encoder import VideoEncoder


class EncoderError(InputError):
    """The fault lies with the encoder, so that trying the next video is no use."""


class Extractor:
    """Makes the features that an `EncoderSpec` describes, loading the encoder only if need be.

    Args:
        spec: The encoder, preprocessing and rate.
        folder: Where to keep features by the video's name. Without it they are kept in the user's
            cache, by the video's content.
        weights: Where the encoder is, if it has moved.
        device: "cpu", "cuda" or "mps". The default is a GPU if there is one.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        folder: PathLike | None = None,
        *,
        weights: PathLike | None = None,
        device: str | None = None,
    ) -> None:
        if spec.preprocessing not in PREPROCESSINGS:
            raise InputError(f"Features of {spec} need a newer nextact. Upgrade it.")
        check_sampling_rate(spec.rate)
        self.spec, self._weights, self._device = spec, weights, device
        self._by_name = folder is not None
        self.cache = cache_folder() / "features" / cache_key(spec)
        self.folder = writable_or_temporary(self.cache) if folder is None else Path(folder)

    @cached_property
    def encoder(self) -> VideoEncoder:
        """The network, loaded on first use."""
        from nextact.video.encoder import VideoEncoder

        try:
            return VideoEncoder(weights_folder(self.spec, self._weights), self._device)
        except InputError as error:
            raise EncoderError(str(error)) from error

    @cached_property
    def description(self) -> StreamDescription:
        """What the rows hold. It loads the network, which alone knows their widths."""
        return StreamDescription("video", encoder=self.spec, parts=self.row_maker().parts())

    def row_maker(self) -> RowMaker:
        """What makes the rows of one video or camera."""
        return RowMaker(self.spec, self.encoder)

    def features(
        self, video: PathLike, *, fps: float | None = None, until: float = math.inf
    ) -> VideoFeatures:
        """A video's rows, at least as far as `until`. `fps` is for a folder of frames."""
        video = Path(video)
        content = content_digest(video, fps)
        cached = self.cache / f"{content}{SUFFIX}"
        path = self.folder / f"{video_id(video) if self._by_name else content}{SUFFIX}"
        if found := self._stored(path, content):
            return found
        with needs_extra("video", "Encoding video"):
            from filelock import FileLock

        journal = Journal(self.folder / ".unfinished" / f"{cache_key(self.spec)}-{content}")
        with FileLock(journal.lock):
            # Another process may have done the work while this one waited.
            if found := self._stored(path, content):
                return found
            if not (features := self._stored(cached, content)):
                duration = self._encode(video, fps, until, journal)
                if duration is None:
                    return VideoFeatures(journal.stream(self.description), until, content)
                features = VideoFeatures(journal.stream(self.description), duration, content)
            feature_file.write_features(path, features)
            del features  # Windows cannot delete a file while it is mapped.
            journal.delete()
        return read_features(path)

    def _stored(self, path: Path, content: str) -> VideoFeatures | None:
        if not path.exists():
            return None
        with suppress(feature_file.DamagedFeaturesError):
            stream, duration, video = read_features(path)
            spec = stream.description.encoder
            if not isinstance(spec, EncoderSpec) or cache_key(spec) != cache_key(self.spec):
                raise InputError(f"{path} holds features of {stream.encoder}. Use another folder.")
            if video == content:
                # The file may know the same weights by another name.
                description = replace(stream.description, encoder=self.spec)
                return VideoFeatures(stream.replace(description=description), duration, video)
        return None

    def _encode(
        self, video: Path, fps: float | None, until: float, journal: Journal
    ) -> float | None:
        """Add what the journal lacks. Returns the video's length, if it was read to its end."""
        from nextact.video.decoding import read_frames

        done = journal.resume()
        if until < done + 1 / self.spec.rate and done >= 0:
            return None
        length = min(video_length(video, fps), until)
        maker, duration = self.row_maker(), None

        def frames() -> Iterator[Frame]:
            nonlocal duration
            end = 0.0
            for frame in source:
                end = frame.end
                yield frame
            duration = end

        with closing(read_frames(video, fps)) as source:
            # Earlier frames are looked at again, without the encoder, since rows build on them.
            new = dropwhile(lambda row: row.time <= done, maker.sources(frames()))
            expected = math.ceil((length - max(done, 0)) * self.spec.rate)
            wanted = progress(takewhile(lambda row: row.time <= until, new), video.name, expected)
            for batch in maker.batches(wanted, self.encoder.batch):
                journal.append([row.time for row in batch], maker.rows(batch))
            return duration if duration is not None and duration <= until else None


def video_length(path: PathLike, fps: float | None = None) -> float:
    """A video's seconds, found without decoding it. A folder of frames needs no extra.

    Args:
        path: A video file, or a folder of frames.
        fps: Pictures a second, in a folder of frames.
    """
    path = Path(path)
    if path.is_dir():
        return len(frame_files(path)) / frame_rate(path, fps)
    from nextact.video.decoding import packet_length

    return packet_length(path)


def content_digest(video: Path, fps: float | None) -> str:
    """What the cache knows a file by, or a folder of frames with its `fps`."""
    try:
        if video.is_dir():
            return digest(frame_files(video), frame_rate(video, fps))[:32]
        return digest([video])[:32]
    except OSError as error:
        raise InputError(f"Cannot read {video}: {error.strerror}. Check the path.") from error
