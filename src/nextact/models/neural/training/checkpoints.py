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
from nextact.timeline.digest import episode_digest
from nextact.utils.files import PathLike
from nextact.version import __version__


def checkpoint_path(folder: PathLike, model: Model, network: nn.Module, data: Dataset) -> Path:
    """Other data, settings, task or layers give another name, so runs can share a folder."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep checkpoints in {folder}: {error.strerror}. Give another folder."
        ) from None
    facts = __version__, network, _unabridged(model.settings()), model.task, data.vocabulary
    digest = hashlib.sha256(ascii(facts).encode())
    for episode in data.values():
        digest.update(episode_digest(episode, every_row=True))
    return Path(folder) / f"{model.name}-{digest.hexdigest()[:20]}.pt"


def read_checkpoint(path: Path) -> dict[str, Any]:
    """What the trainer saved after its last epoch; nothing if there is no such file."""
    try:
        return dict(torch.load(path, "cpu", weights_only=True)) if path.exists() else {}
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError):
        raise InputError(f"The checkpoint {path} is damaged. Delete it to start again.") from None


def _unabridged(value: object) -> object:
    """With its arrays as lists, since the `repr` of a long array leaves numbers out."""
    if isinstance(value, Mapping):
        return {name: _unabridged(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
