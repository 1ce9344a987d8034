"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import atexit
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from nextact.errors import InputError
from nextact.utils import overwrite_guard
from nextact.utils.overwrite_guard import PathLike as PathLike

STDOUT, STDERR = 1, 2
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_writable(path: PathLike, sources: Iterable[PathLike | None] = ()) -> Path:
    """Refuse an output path that cannot work, or is among the inputs, before any long work."""
    path = Path(path)
    with overwrite_guard.guarding((), sources):
        overwrite_guard.check_not_input(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if is_special_file(path):
        return path
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {folder}. Create it first.")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITE_BITS):
        raise InputError(f"{path} is read-only. Make it writable, or give another name.")
    if not can_write_in(folder):
        raise InputError(f"Cannot write {path}: the folder is read-only. Choose another.")
    return path


def is_special_file(path: PathLike) -> bool:
    """Whether this is a pipe, a device or where stdout or stderr goes: written to, not replaced."""
    path = Path(path)
    return path.exists() and not path.is_dir() and (not path.is_file() or bool(descriptor_of(path)))


def descriptor_of(path: PathLike) -> int | None:
    """`STDOUT` or `STDERR`, if it goes to this file."""
    for descriptor in (STDOUT, STDERR):
        with suppress(OSError):
            if os.path.samestat(Path(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds.

    A file keeps its permissions, and a link stays a link. A pipe or a device is sent the content.
    """
    path = check_writable(path)
    with (_sending if is_special_file(path) else _renaming)(path) as scratch:
        yield scratch


@contextmanager
def naming_errors(path: PathLike, scratch: Path | None = None) -> Iterator[None]:
    """Name `path` in an error that names no file, as a full disk's does, or only `scratch`."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or str(error.filename) == str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def cache_folder() -> Path:
    """Where downloads and extracted features are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nextact"


def can_write_in(folder: Path) -> bool:
    """Whether files can be made in this folder, once it has been created if need be."""
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def writable_or_temporary(folder: Path) -> Path:
    """A folder of the cache or, if it is read-only, one that lasts as long as this process."""
    return folder if can_write_in(folder) else _temporary_folder() / folder.name


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="nextact-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial{path.suffix}")
    try:
        with naming_errors(path, scratch):
            scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            mode = scratch.stat().st_mode
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            # Memory cards and some shares keep no permissions, and refuse to set any.
            with suppress(OSError):
                if target.exists():
                    _copy_permissions(target, scratch)
                else:
                    scratch.chmod(mode)  # A library may have put a private file in its place.
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _sending(path: Path) -> Iterator[Path]:
    """By way of a file, since writers seek, and a reader should get all or nothing."""
    with tempfile.TemporaryDirectory(prefix="nextact-") as folder:
        scratch = Path(folder) / path.name
        with naming_errors(scratch):
            yield scratch
        # Opening /dev/stdout afresh would empty a file that the shell appends to.
        descriptor = descriptor_of(path)
        with (
            naming_errors(path),
            scratch.open("rb") as content,
            open(os.dup(descriptor) if descriptor else path, "wb") as sink,  # noqa: PTH123
        ):
            shutil.copyfileobj(content, sink)


def _copy_permissions(source: Path, copy: Path) -> None:
    wanted = source.stat()
    if hasattr(os, "chown"):
        # Anyone may set a group of their own, but only root an owner.
        for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
            with suppress(OSError):
                os.chown(copy, owner, group)
    if copy.stat().st_gid == wanted.st_gid:
        shutil.copystat(source, copy)  # With any access control list, but also the times.
        os.utime(copy)
    else:
        # Another group gets only what everyone had.
        copy.chmod(wanted.st_mode & ~stat.S_IRWXG | (wanted.st_mode & stat.S_IRWXO) << 3)
