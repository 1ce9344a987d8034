"""The cache of features: the digests that name its entries, and the journal of an unfinished one.

Entries go by content, so that a copy of a video or encoder is recognised and an edit is noticed.
Users keep these names and journals between releases, so neither may change.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from nextact.errors import InputError
from nextact.timeline import EncoderSpec, Stream, StreamDescription
from nextact.utils.arrays import Array
from nextact.utils.files import cache_folder, naming_errors, replacing
from nextact.utils.overwrite_guard import declare_inputs

# A larger file is read once; its digest is then kept until the file is touched.
MEMO_BYTES = 32 * 2**20
# For each row of a journal: its time, and how many values have been written up to its end.
ENTRY = np.dtype([("time", "<f8"), ("written", "<i8")])
VALUE = np.dtype("<f2")


def cache_key(spec: EncoderSpec) -> str:
    """Names an encoder's features, wherever its weights are kept."""
    return _text_digest(spec.weights, spec.preprocessing, float(spec.rate))[:16]


def digest(files: Iterable[Path], *details: object) -> str:
    """One SHA-256 of these files' contents, in order, and of any details."""
    declare_inputs(files := list(files))
    return _text_digest(*map(_file_digest, files), *details)


class Journal:
    """The rows of an unfinished video, in files that a kill at any moment leaves usable.

    Values are appended to one file. A row counts once the other file, the index, lists it.
    """

    def __init__(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        self.index, self.values, self.lock = map(stem.with_suffix, (".index", ".values", ".lock"))

    def resume(self) -> float:
        """Drop any row that was half written, and give the time of the last whole one."""
        self.index.touch()
        self.values.touch()
        entries = np.fromfile(self.index, ENTRY)
        written = entries["written"]
        whole = (written > 0) & (written * VALUE.itemsize <= self.values.stat().st_size)
        rows = int(np.logical_and.accumulate(whole).sum())
        os.truncate(self.index, rows * ENTRY.itemsize)
        os.truncate(self.values, int(written[rows - 1]) * VALUE.itemsize if rows else 0)
        return float(entries["time"][rows - 1]) if rows else -math.inf

    def append(self, times: Sequence[float], rows: Array) -> None:
        """Add `rows`, (rows, width), with their times."""
        with naming_errors(self.values), self.values.open("ab") as values:
            ends = values.tell() // VALUE.itemsize + rows.shape[1] * np.arange(1, len(rows) + 1)
            values.write(rows.astype(VALUE).tobytes())
        with naming_errors(self.index), self.index.open("ab") as index:
            index.write(np.array(list(zip(times, ends, strict=True)), ENTRY).tobytes())

    def stream(self, description: StreamDescription) -> Stream:
        """The rows so far, memory-mapped."""
        times = np.fromfile(self.index, ENTRY)["time"].copy()
        if not len(times):
            return Stream(times, np.empty((0, 0), VALUE), description)
        rows = np.memmap(self.values, VALUE, "r").reshape(len(times), -1)
        return Stream(times, rows, description)

    def delete(self) -> None:
        """Remove the rows, once they are in a feature file."""
        self.index.unlink(missing_ok=True)
        self.values.unlink(missing_ok=True)


def _text_digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()


def _file_digest(path: Path) -> str:
    stat = path.stat()
    if stat.st_size < MEMO_BYTES:
        return _read_digest(path)
    state = _text_digest(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = cache_folder() / "digests" / state
    with suppress(OSError):
        return memo.read_text()
    found = _read_digest(path)
    with suppress(OSError, InputError):  # A cache that is read-only or full only costs time.
        memo.parent.mkdir(parents=True, exist_ok=True)
        with replacing(memo) as scratch:
            scratch.write_text(found)
    return found


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
