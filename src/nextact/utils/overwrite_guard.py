"""The guard that keeps a command, or a call, from writing over a file that it reads.

Whatever Python opens is noticed, so a new reader needs nothing. Code that lists a folder of inputs,
or hands a path to a library written in C or Rust, calls `declare_inputs`. Files are compared as
files, so a link or another spelling makes no difference.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from nextact.errors import InputError, NextactError

PathLike = str | os.PathLike[str]
# A regular file's device and inode.
FileId = tuple[int, int]
STDIN = 0


@dataclass
class _Files:
    inputs: dict[FileId, PathLike | int] = field(default_factory=dict)
    # Only those that exist already, since no other can be lost.
    outputs: dict[FileId, PathLike] = field(default_factory=dict)
    refusal: InputError | None = None


_FILES: ContextVar[_Files | None] = ContextVar("files", default=None)


@contextmanager
def guarding(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | int | None] = ()
) -> Iterator[None]:
    """Within this, reading one of the `outputs` is an error, as is writing a declared input.

    Args:
        outputs: What will be written. No two may be one file.
        inputs: The inputs that are known at the outset.
    """
    written = [path for path in outputs if path]
    _check_distinct(written)
    outer = _FILES.get() or _Files()
    existing = {found: path for path in written if (found := _file_id(path))}
    files = _Files(dict(outer.inputs), outer.outputs | existing)
    if existing:
        _notice_opened_files()
    token = _FILES.set(files)
    try:
        declare_inputs(inputs)
        yield
    except (NextactError, OSError):
        # A reader may have taken the refusal for damage to its file.
        if files.refusal:
            raise files.refusal from None
        raise
    finally:
        _FILES.reset(token)


def declare_inputs(paths: Iterable[PathLike | int | None]) -> None:
    """Say that these files, or descriptors, are read. Outside `guarding` it does nothing."""
    if files := _FILES.get():
        for path in paths:
            if path is not None and (found := _file_id(path)):
                files.inputs[found] = path
                _check_not_output(files, found, path)


def check_not_input(path: PathLike) -> None:
    """Refuse to write `path` if it has been declared an input."""
    if (files := _FILES.get()) and (found := _file_id(path)):
        if files.refusal:
            raise files.refusal
        if found in files.inputs:
            raise _refusal(path, files.inputs[found])


@cache
def _notice_opened_files() -> None:
    def notice(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (files := _FILES.get()) and files.outputs:
            path, _, flags = arguments
            if not flags & os.O_WRONLY and not isinstance(path, int) and (found := _file_id(path)):
                _check_not_output(files, found, path)

    sys.addaudithook(notice)


def _check_not_output(files: _Files, found: FileId, path: PathLike | int) -> None:
    # Once an output has been replaced, another file may have its old inode.
    if found in files.outputs and _file_id(files.outputs[found]) == found:
        files.refusal = _refusal(files.outputs[found], path)
        raise files.refusal


def _check_distinct(outputs: list[PathLike]) -> None:
    seen = set()
    for path in outputs:
        if key := _file_id(path) if Path(path).exists() else os.path.realpath(path):
            if key in seen:
                raise InputError(f"Two outputs would be written to {path}. Give each its own name.")
            seen.add(key)


def _refusal(output: PathLike, source: PathLike | int) -> InputError:
    known_as = "stdin" if source == STDIN else str(source)
    alias = "" if known_as == str(output) else f", {known_as}"
    return InputError(f"Writing {output} would replace an input{alias}. Give another name.")


def _file_id(path: PathLike | int) -> FileId | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):  # noqa: PTH116
            return found.st_dev, found.st_ino
    return None
