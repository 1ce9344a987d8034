"""Which files a source of labels names."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from nextact.errors import InputError
from nextact.utils.progress import progress


def label_files(source: object, suffixes: Collection[str]) -> Iterator[Path]:
    """Each file that `source` names, and in each folder that it names, those with `suffixes`."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Iterable):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a data frame.")
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the name.")
        yield from _files_in(path, suffixes) if path.is_dir() else [path]


def _files_in(path: Path, suffixes: Collection[str]) -> Iterable[Path]:
    folder = path / "groundTruth" if (path / "groundTruth").is_dir() else path
    listed = (file for file in folder.iterdir() if file.suffix.lower() in suffixes)
    if not (files := sorted(filter(_holds_labels, listed))):
        raise InputError(f"{folder} holds no file of labels ({', '.join(suffixes)}).")
    return progress(files, "Reading labels")


def _holds_labels(path: Path) -> bool:
    hidden = path.name.startswith((".", "~$")) or path.stem.lower() in ("readme", "mapping")
    return not hidden and path.is_file()
