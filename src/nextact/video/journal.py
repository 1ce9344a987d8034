"""The rows of a video that is not finished, in files that a kill at any moment leaves usable."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nextact.timeline import Stream
from nextact.utils.arrays import Array

# For each row: its time, and how many values have been written up to its end.
ENTRY = np.dtype([("time", "<f8"), ("written", "<i8")])
VALUE = np.dtype("<f2")


class Journal:
    """Values are appended to one file. A row counts once the other file, the index, lists it."""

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
        with self.values.open("ab") as values:
            ends = values.tell() // VALUE.itemsize + rows.shape[1] * np.arange(1, len(rows) + 1)
            values.write(rows.astype(VALUE).tobytes())
        with self.index.open("ab") as index:
            index.write(np.array(list(zip(times, ends, strict=True)), ENTRY).tobytes())

    def stream(self, encoder: str) -> Stream:
        times = np.fromfile(self.index, ENTRY)["time"].copy()
        if not len(times):
            return Stream(times, np.empty((0, 0), VALUE), encoder)
        return Stream(times, np.memmap(self.values, VALUE, "r").reshape(len(times), -1), encoder)

    def delete(self) -> None:
        self.index.unlink(missing_ok=True)
        self.values.unlink(missing_ok=True)
