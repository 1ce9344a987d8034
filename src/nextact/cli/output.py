"""Results go to stdout and remarks to stderr."""

import io
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TextIO

from cyclopts import Parameter

from nextact.utils.files import naming_errors
from nextact.utils.text import printable

OutputPath = Annotated[Path, Parameter(alias="-o")]


def prepare_streams() -> None:
    """Let stdout and stderr be absent, and spell out what their encoding lacks, as `\\u6d17`."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, stream := Path(os.devnull).open("w"))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def flush_or_discard(stream: TextIO) -> None:
    """Python flushes as it exits, and would print the error of a closed pipe or a full disk."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def note(message: str) -> None:
    """Say something that is no result, on stderr. If nobody listens, the work goes on."""
    with suppress(OSError):
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    flush_or_discard(sys.stderr)


def print_text(result: object) -> None:
    """Print a result at once, on stdout."""
    with naming_errors("stdout"):
        print(result, flush=True)


def print_json(record: object) -> None:
    """One object on one line. NaN and infinity are not JSON, so pass None for them."""
    print_text(json.dumps(record, allow_nan=False))


def print_result(result: Any, as_json: bool) -> None:
    """Print it as text, or its `to_dict()` as JSON."""
    if as_json:
        print_json(result.to_dict())
    else:
        print_text(result)
