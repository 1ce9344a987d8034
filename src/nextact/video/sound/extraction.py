"""Making the sound rows of a file once, into the cache."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from nextact.errors import InputError
from nextact.readers.features.feature_file import (
    SUFFIX,
    DamagedFeaturesError,
    VideoFeatures,
    read_features,
    write_features,
)
from nextact.timeline import Stream
from nextact.utils.files import PathLike, cache_folder, writable_or_temporary
from nextact.video.cache import digest
from nextact.video.discovery import video_id
from nextact.video.extraction import content_digest, video_length
from nextact.video.sound.rows import DESCRIPTION, WIDTH, SoundRowMaker


class SoundExtractor:
    """Makes the rows of a file's sound, as `Extractor` makes those of its picture.

    Args:
        folder: Where to keep rows by the file's name. Without it they are kept in the user's cache,
            by the file's content.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        self._by_name = folder is not None
        self.cache = cache_folder() / "features" / digest([], DESCRIPTION)[:16]
        self.folder = writable_or_temporary(self.cache) if folder is None else Path(folder)

    def features(self, recording: PathLike) -> VideoFeatures:
        """The rows of a sound file or video, if any, and its length."""
        recording = Path(recording)
        content = content_digest(recording, None)
        path = self.folder / f"{video_id(recording) if self._by_name else content}{SUFFIX}"
        if found := _stored(path, content):
            return found
        features = _stored(self.cache / f"{content}{SUFFIX}", content)
        features = features or VideoFeatures(*_extracted(recording), content)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_features(path, features)
        return features


def _stored(path: Path, content: str) -> VideoFeatures | None:
    if path.exists():
        with suppress(DamagedFeaturesError):
            features = read_features(path)
            if features.stream.description != DESCRIPTION:
                kind = features.stream.encoder
                raise InputError(f"{path} holds features of {kind}. Use another folder.")
            if features.video == content:
                return features
    return None


def _extracted(recording: Path) -> tuple[Stream, float]:
    from nextact.video.sound.decoding import has_picture, read_sound

    maker, times, values, end = SoundRowMaker(), [], [], 0.0
    for piece in read_sound(recording):
        end = piece.end
        for row in maker.rows([piece]):
            if row.values is not None:
                times.append(row.time)
                values.append(row.values)
    stream = Stream(times, np.array(values, np.float16).reshape(-1, WIDTH), DESCRIPTION)
    length = video_length(recording, None) if has_picture(recording) else 0.0
    # Sound that begins only after the picture has ended is on a clock of its own.
    if length and not len(stream.until(length)):
        return stream[:0], length
    return stream, max(length, round(end, 6))
