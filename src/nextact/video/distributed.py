"""Extracting many videos, shared among the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from nextact.errors import InputError, needs_extra
from nextact.readers.features.feature_file import VideoFeatures
from nextact.utils.progress import progress
from nextact.video.discovery import video_id
from nextact.video.extraction import EncoderError

# A process that is done waits for the rest, since torchrun stops them all when one fails.
TIMEOUT = timedelta(days=30)
# Extracts one video, and gives the features by the id of each episode that they are for.
Features = Callable[[Path], Mapping[str, VideoFeatures]]


class ExtractionResult(NamedTuple):
    """What became of one video: its rows and seconds, or the reason that it has none."""

    id: str
    process: int
    rows: int = 0
    seconds: float = 0.0
    error: str | None = None


class ProcessGroup:
    """This process's `rank` and `device` among the `size` processes of `torchrun`, or alone."""

    def __init__(self, device: str | None = None) -> None:
        self.rank, self.size, self.device = 0, 1, device
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            with needs_extra("video", "Sharing videos among processes"):
                import torch
                from accelerate import PartialState

            on_cpu = device == "cpu" or not torch.cuda.is_available()
            self._state = PartialState(cpu=on_cpu, timeout=TIMEOUT)
            self.rank, self.size = self._state.process_index, self._state.num_processes
            self.device = "cpu" if on_cpu else str(self._state.device)

    def extract(self, features: Features, videos: Sequence[list[Path]]) -> list[ExtractionResult]:
        """Take the `features` of this process's part of `videos`, each the paths with one id.

        Returns every process's results, once all have finished.
        """
        # Dealing the largest first evens out the work.
        ordered = sorted(videos, key=lambda each: -_size(each[0])) if self.size > 1 else videos
        own = progress(ordered[self.rank :: self.size], "Videos")
        results = [result for paths in own for result in _attempt(features, paths, self.rank)]
        if self.size > 1:
            from accelerate.utils import gather_object

            results = gather_object(results)
        return sorted(results, key=lambda result: result.id)

    def close(self) -> None:
        """Wait for every process, so that none exits before the first has reported."""
        if self.size > 1:
            self._state.wait_for_everyone()
            self._state.destroy_process_group()


def _attempt(features: Features, paths: list[Path], rank: int) -> list[ExtractionResult]:
    try:
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} have the same name. Rename or move one.")
        found = features(paths[0])
    except EncoderError:
        raise
    except InputError as error:
        return [ExtractionResult(video_id(paths[0]), rank, error=str(error))]
    return [ExtractionResult(name, rank, len(f.stream), f.duration) for name, f in found.items()]


def _size(video: Path) -> int:
    return video.stat().st_size if video.exists() else 0
