"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nextact.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, sources: Iterable[PathLike | None] = ()) -> Path:
    """Refuse an output path that cannot work, or is among the inputs, before any long work."""
    path = Path(path)
    if path.resolve() in [Path(source).resolve() for source in sources if source]:
        raise InputError(f"Writing {path} would replace an input. Give another name.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds."""
    target = check_writable(path).resolve()
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where downloads and extracted features are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nextact"
