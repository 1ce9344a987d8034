"""RULSTM's LMDB stores: raw float32 under `{video}_frame_{n:010d}.jpg`, n from 1 at 30 fps."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nextact.errors import InputError, needs_extra
from nextact.readers.features.arrays import RawFeatures
from nextact.readers.matching import recording_names
from nextact.utils.files import cache_folder, naming_errors, writable_or_temporary
from nextact.utils.progress import progress

FPS = 30
DEFAULT_RATE = 4.0


def read_lmdb(folder: Path, ids: Iterable[str], rate: float | None) -> dict[str, RawFeatures]:
    """The newest stored frame in each 1 / rate seconds, for each episode that has any."""
    with needs_extra("formats", "Reading an LMDB store"):
        import lmdb

    found = {}
    try:
        with lmdb.open(str(folder), readonly=True, lock=False) as store, store.begin() as reader:
            for episode_id in progress(list(ids), "Reading features"):
                for video in recording_names(episode_id):
                    if keys := _sampled_keys(reader, video, rate or DEFAULT_RATE):
                        found[episode_id] = _gather(reader, keys, folder)
                        break
    except lmdb.Error as error:
        raise InputError(
            f"{folder} is not a readable LMDB store: {error}. Copy it again."
        ) from None
    return found


def _sampled_keys(reader: Any, video: str, rate: float) -> dict[int, bytes]:
    newest = {math.ceil(frame * rate / FPS): (frame, key) for frame, key in _frames(reader, video)}
    return dict(newest.values())


def _frames(reader: Any, video: str) -> Iterator[tuple[int, bytes]]:
    prefix, cursor = f"{video}_frame_".encode(), reader.cursor()
    if cursor.set_range(prefix):
        for key in cursor.iternext(values=False):
            if not key.startswith(prefix):
                return
            if (number := key[len(prefix) :].removesuffix(b".jpg")).isdigit():
                yield int(number), key


def _gather(reader: Any, keys: dict[int, bytes], folder: Path) -> RawFeatures:
    """Rows lie scattered in the store, so they are copied to a nameless file and mapped."""
    size = len(reader.get(next(iter(keys.values()))))
    (scratch := writable_or_temporary(cache_folder())).mkdir(parents=True, exist_ok=True)
    with naming_errors(scratch), tempfile.TemporaryFile(dir=scratch) as file:
        for key in keys.values():
            if file.write(reader.get(key)) != size or not size or size % 4:
                raise InputError(
                    f"{folder}: {key.decode()} is not a row of float32 like the others. "
                    "Copy the store again."
                )
        file.flush()
        values = np.memmap(file, "<f4", "r", shape=(len(keys), size // 4))
    return RawFeatures(values, np.array(list(keys)) / FPS)
