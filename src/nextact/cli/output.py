"""Results go to stdout and remarks to stderr."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from nextact.utils.text import printable

OutputPath = Annotated[Path, Parameter(alias="-o")]


def note(message: str) -> None:
    """Say something that is no result, on stderr."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_json(record: object) -> None:
    """One object on one line. NaN and infinity are not JSON, so pass None for them."""
    print(json.dumps(record, allow_nan=False), flush=True)


def print_result(result: Any, as_json: bool) -> None:
    """Print it as text, or its `to_dict()` as JSON."""
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
