"""Files that hold an array of features: .npy, .npz and .pt."""

import math
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from nextact.errors import InputError, NextactError, needs_extra
from nextact.limits import Limit
from nextact.readers.features.pickles import pickled_arrays
from nextact.timeline.description import UNDESCRIBED, StreamDescription
from nextact.utils.arrays import Array

UNPACKED_BYTES = Limit(2**34, "bytes in an unpacked .npz file")

_MAPPED_FROM = 2**18  # Bytes. A mapping holds a file open, which a small file is not worth.
_VALUE_KEYS = ("frames_features", "features", "feats", "values", "data")
_TIME_KEYS = ("times", "timestamps", "time", "t")
_DAMAGE = (ValueError, TypeError, EOFError, SyntaxError, OverflowError, MemoryError, RuntimeError)


class RawFeatures(NamedTuple):
    """One episode's values as they were saved, with what their format says of them.

    Attributes:
        values: The array, whose time axis may be either.
        times: Each row's time in seconds, if the file has them.
        description: What the file says of its rows.
        duration: The recording's length in seconds, if the file has it.
        rate: The rows a second that are usual in this format.
        lookahead: How many later rows each has seen, at that rate.
    """

    values: Array
    times: Array | None = None
    description: StreamDescription = UNDESCRIBED
    duration: float = 0.0
    rate: float | None = None
    lookahead: int = 0


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except NextactError:
        raise
    except (*_DAMAGE, OSError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise InputError(f"{path} is damaged or no array: {error}. Save it again.") from None


def read_npy(path: Path) -> RawFeatures:
    """An array, memory-mapped if it is large, or a pickled dict of arrays."""
    with _reporting_damage(path), path.open("rb") as file:
        major, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            return _features_among(pickled_arrays(file, path), path)
        size = math.prod(shape) * dtype.itemsize
        if size > path.stat().st_size - file.tell():
            raise ValueError(f"it is too short for its shape {shape}")
        return RawFeatures(np.load(path, mmap_mode="r" if size >= _MAPPED_FROM else None))


def npz_arrays(path: Path) -> dict[str, Array]:
    """Every array of an .npz archive, by name."""
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:
        UNPACKED_BYTES.check(sum(part.file_size for part in archive.infolist()), path)
        return {
            name.removesuffix(".npy"): npy.read_array(archive.open(name))
            for name in archive.namelist()
            if name.endswith(".npy")
        }


def read_npz(path: Path) -> RawFeatures:
    """An archive of one episode's features, with or without their times."""
    return _features_among(npz_arrays(path), path)


def read_pt(path: Path) -> RawFeatures:
    """One tensor, timed as Ego4D's: row i covers frames [16 i, 16 i + 32) at 30 a second."""
    with needs_extra("torch", "Reading a .pt file"):
        import torch

    try:
        # Mapping admits only the zip format, for which `weights_only` is sound in every release.
        tensor = torch.load(path, map_location="cpu", weights_only=True, mmap=True).detach()
        values = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    except Exception as error:  # As any pickle, a damaged one can raise nearly anything.
        raise InputError(f"{path} is not one plain tensor. Save one with torch.save.") from error
    return RawFeatures(values, rate=30 / 16, lookahead=1)


def _features_among(arrays: Mapping[str, Array], path: Path) -> RawFeatures:
    """The features among several named arrays, and their times if those are there."""
    times = next((key for key in _TIME_KEYS if key in arrays), None)
    others = [key for key in arrays if key != times]
    key = next((key for key in _VALUE_KEYS if key in arrays), others[0] if len(others) == 1 else "")
    if not key:
        raise InputError(
            f"{path} holds the arrays {', '.join(map(repr, arrays)) or 'none'}. "
            "Name the one to use 'features'."
        )
    rate = 1.0 if key == "frames_features" else None  # The planning sets have a row a second.
    return RawFeatures(arrays[key], arrays[times] if times else None, rate=rate)


def allow_open_files(count: int) -> None:
    """Make room to map `count` more files; the usual allowance is less than one dataset."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
        if soft != resource.RLIM_INFINITY:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
