"""Extracting many videos, shared among the processes that `torchrun` starts."""

import os
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from nextact.errors import InputError, needs_extra
from nextact.utils.progress import progress
from nextact.video.discovery import only_one, video_id
from nextact.video.extraction import EncoderError, Extractor

# A process that is done waits for the rest, since torchrun stops them all when one fails.
PATIENCE = timedelta(days=30)


class Outcome(NamedTuple):
    """What became of one video: its rows and seconds, or the reason that it has none."""

    id: str
    process: int
    rows: int = 0
    seconds: float = 0.0
    error: str | None = None


class Team:
    """This process's place among those of `torchrun`. Without that, it is a team of one."""

    def __init__(self, device: str | None = None) -> None:
        self.rank, self.size, self.device = 0, 1, device
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            with needs_extra("video", "Sharing videos among processes"):
                import torch
                from accelerate import PartialState

            on_cpu = device == "cpu" or not torch.cuda.is_available()
            self._state = PartialState(cpu=on_cpu, timeout=PATIENCE)
            self.rank, self.size = self._state.process_index, self._state.num_processes
            self.device = "cpu" if on_cpu else str(self._state.device)

    def extract(
        self, extractor: Extractor, videos: Sequence[list[Path]], fps: float | None = None
    ) -> list[Outcome]:
        """Do this process's share. Returns everyone's outcomes, once all have finished."""
        # Dealing the largest first evens out the shares.
        ordered = sorted(videos, key=lambda same: -_size(same[0])) if self.size > 1 else videos
        share = progress(ordered[self.rank :: self.size], "Videos")
        outcomes = [_attempt(extractor, same, fps, self.rank) for same in share]
        if self.size > 1:
            from accelerate.utils import gather_object

            outcomes = gather_object(outcomes)
        return sorted(outcomes, key=lambda outcome: outcome.id)

    def disband(self) -> None:
        """Wait for every process, so that none exits before the first has reported."""
        if self.size > 1:
            self._state.wait_for_everyone()
            self._state.destroy_process_group()


def _attempt(extractor: Extractor, same: list[Path], fps: float | None, rank: int) -> Outcome:
    name = video_id(same[0])
    try:
        features = extractor.features(only_one(same), fps=fps)
    except EncoderError:
        raise
    except InputError as error:
        return Outcome(name, rank, error=str(error))
    return Outcome(name, rank, len(features.stream), features.duration)


def _size(video: Path) -> int:
    return video.stat().st_size if video.exists() else 0
