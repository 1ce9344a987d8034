"""Encoding a video once: into the cache, a batch at a time, so that a kill loses one batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from nextact.errors import InputError, needs_extra
from nextact.readers.features.feature_file import (
    SUFFIX,
    DamagedFeaturesError,
    Features,
    read_features,
    write_features,
)
from nextact.utils.files import PathLike, cache_folder
from nextact.utils.progress import progress
from nextact.video.digests import digest
from nextact.video.discovery import frame_files, frame_rate, video_id, video_length
from nextact.video.encoder_spec import EncoderSpec
from nextact.video.journal import Journal
from nextact.video.sampling import samples

if TYPE_CHECKING:
    from nextact.video.decoding import Frame
    from nextact.video.encoder import Encoder


class EncoderError(InputError):
    """The fault lies with the encoder, so that trying the next video is no use."""


class Extractor:
    """Makes features by one recipe. The encoder is loaded only if a video needs it.

    Features are kept in the user's cache by content, or in `folder` by the video's name.
    `weights` says where the recipe's encoder is now, if it has moved.
    """

    def __init__(
        self,
        recipe: EncoderSpec,
        folder: PathLike | None = None,
        *,
        weights: PathLike | None = None,
        device: str | None = None,
    ) -> None:
        self.recipe, self._weights, self._device = recipe, weights, device
        self.cache = cache_folder() / "features" / recipe.key
        self.folder = self.cache if folder is None else Path(folder)

    @cached_property
    def encoder(self) -> Encoder:
        from nextact.video.encoder import Encoder

        try:
            return Encoder(self.recipe.folder(self._weights), self._device)
        except InputError as error:
            raise EncoderError(str(error)) from error

    def features(
        self, video: PathLike, *, fps: float | None = None, until: float = math.inf
    ) -> Features:
        """A video's rows, at least as far as `until`. `fps` is for a folder of frames."""
        video = Path(video)
        content = _content(video, fps)
        cached = self.cache / f"{content}{SUFFIX}"
        path = cached if self.folder == self.cache else self.folder / f"{video_id(video)}{SUFFIX}"
        if found := self._stored(path, content):
            return found
        with needs_extra("video", "Encoding video"):
            from filelock import FileLock

        journal = Journal(self.folder / ".unfinished" / f"{self.recipe.key}-{content}")
        with FileLock(journal.lock):
            # Another process may have done the work while this one waited.
            if found := self._stored(path, content):
                return found
            if not (features := self._stored(cached, content)):
                duration = self._encode(video, fps, until, journal)
                if duration is None:
                    return Features(journal.stream(str(self.recipe)), until, content)
                features = Features(journal.stream(str(self.recipe)), duration, content)
            write_features(path, features)
            del features  # Windows cannot delete a file while it is mapped.
            journal.delete()
        return read_features(path)

    def _stored(self, path: Path, content: str) -> Features | None:
        if not path.exists():
            return None
        with suppress(DamagedFeaturesError):
            stream, duration, video = read_features(path)
            recipe = EncoderSpec.parse(stream.encoder)
            if recipe is None or recipe.key != self.recipe.key:
                raise InputError(f"{path} holds features of {stream.encoder}. Use another folder.")
            if video == content:
                stream.encoder = str(self.recipe)
                return Features(stream, duration, video)
        return None

    def _encode(
        self, video: Path, fps: float | None, until: float, journal: Journal
    ) -> float | None:
        """Add what the journal lacks. Returns the video's length, if it was read to its end."""
        from nextact.video.decoding import read_frames

        done = journal.resume()
        if until < done + 1 / self.recipe.rate and done >= 0:
            return None
        length = min(video_length(video, fps), until)
        encoder, duration = self.encoder, None

        def frames() -> Iterator[Frame]:
            nonlocal duration
            end = 0.0
            for frame in source:
                end = frame.end
                yield frame
            duration = end

        with closing(read_frames(video, fps)) as source:
            chosen = samples(frames(), self.recipe.rate, encoder.prepare, encoder.length)
            new = dropwhile(lambda sample: sample.time <= done, chosen)
            expected = math.ceil((length - max(done, 0)) * self.recipe.rate)
            wanted = progress(takewhile(lambda s: s.time <= until, new), video.name, expected)
            while batch := list(islice(wanted, encoder.batch)):
                rows = encoder.encode([sample.pictures for sample in batch])
                journal.append([sample.time for sample in batch], rows)
            return duration if duration is not None and duration <= until else None


def _content(video: Path, fps: float | None) -> str:
    try:
        if video.is_dir():
            return digest(frame_files(video), frame_rate(video, fps))[:32]
        return digest([video])[:32]
    except OSError as error:
        raise InputError(f"Cannot read {video}: {error.strerror}. Check the path.") from error
