"""Every public dataset by name, and where its files are looked for."""

import os
from collections.abc import Sequence
from pathlib import Path

from nextact.datasets.activitynet import ActivityNet, YouCook2
from nextact.datasets.base import Source, Split
from nextact.datasets.charades import Charades
from nextact.datasets.ego4d import Ego4D, GoalStep
from nextact.datasets.egtea import EGTEA
from nextact.datasets.epic import EK55, EK100
from nextact.datasets.finegym import FineGym
from nextact.datasets.framewise import GTEA, Breakfast, Salads, SaladsCNN
from nextact.datasets.instructional import COIN, NIV, CrossTask
from nextact.datasets.jaad import JAAD
from nextact.datasets.thumos import THUMOS14, MultiTHUMOS, TVSeries
from nextact.errors import unknown
from nextact.timeline import Dataset
from nextact.utils.files import PathLike, cache_folder

_SOURCES: tuple[type[Source], ...] = (
    Breakfast, Salads, SaladsCNN, GTEA, EK55, EK100, EGTEA, Ego4D, GoalStep, CrossTask, COIN, NIV,
    THUMOS14, TVSeries, MultiTHUMOS, Charades, ActivityNet, YouCook2, FineGym, JAAD,
)  # fmt: skip
DATASETS = {reader.name: reader for reader in _SOURCES}


def default_folder(name: str) -> Path:
    """`$NEXTACT_DATA/<name>`, or else a folder of that name in the user's cache."""
    root = os.environ.get("NEXTACT_DATA")
    return (Path(root).expanduser() if root else cache_folder() / "datasets") / name


def source(name: str, folder: PathLike | None = None, *, variant: str | None = None) -> Source:
    """The reader of a dataset, which also knows what only that dataset has."""
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    place = default_folder(name) if folder is None else Path(folder).expanduser()
    return DATASETS[name](place, variant)


def load(name: str, folder: PathLike | None = None, *, variant: str | None = None) -> Dataset:
    """Every labelled episode of a public dataset. Its `notes` count the oddities in the files."""
    return source(name, folder, variant=variant).data


def splits(
    name: str,
    folder: PathLike | None = None,
    *,
    variant: str | None = None,
    features: bool | PathLike = False,
    streams: Sequence[str] = (),
) -> list[Split]:
    """A dataset's published folds, each with `train` and `test`.

    `features=True` adds the published features from the dataset's folder, and a path adds them
    from there. `streams` chooses among them, and defaults to the first.
    """
    reader = source(name, folder, variant=variant)
    if not (features or streams):
        return reader.splits()
    place = None if isinstance(features, bool) else Path(features)
    return reader.with_features(reader.splits(), place, streams)
