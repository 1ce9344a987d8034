"""A run's progress on disk, in a file named after everything that decides its result."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from nextact.errors import InputError
from nextact.models.base import Model
from nextact.timeline import Dataset
from nextact.utils.files import PathLike, replacing
from nextact.version import __version__

ROWS_HASHED_AT_ONCE = 4096


def checkpoint_path(folder: PathLike, model: Model, network: nn.Module, data: Dataset) -> Path:
    """Other data, settings, task or layers give another name, so runs can share a folder."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep checkpoints in {folder}: {error.strerror}. Give another folder."
        ) from None
    digest = hashlib.sha256()

    def add(*facts: object) -> None:
        digest.update("\n".join(map(_plain, facts)).encode())

    add(__version__, network, model.settings(), model.task, data.vocabulary)
    for episode in data.values():
        add({**vars(episode), "segments": episode.segments and list(episode.segments)})
        for stream in episode.streams.values():
            for rows in (stream.times, stream.values):
                for first in range(0, len(rows), ROWS_HASHED_AT_ONCE):
                    digest.update(rows[first : first + ROWS_HASHED_AT_ONCE].tobytes())
    return Path(folder) / f"{model.name}-{digest.hexdigest()[:20]}.pt"


def write_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        torch.save(content, scratch)


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError):
        raise InputError(f"The checkpoint {path} is damaged. Delete it to start again.") from None


def _plain(fact: object) -> str:
    """Text that tells values apart, which the abridged `repr` of a long array does not."""
    if isinstance(fact, np.ndarray):
        return repr(fact.tolist())
    if isinstance(fact, Mapping):
        return repr({name: _plain(value) for name, value in fact.items()})
    return repr(fact)
