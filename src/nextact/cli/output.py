"""Results go to stdout and remarks to stderr."""

import json
import sys

from nextact.utils.text import printable


def note(message: str) -> None:
    """Say something that is no result, on stderr."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_json(record: object) -> None:
    """One object on one line. NaN and infinity are not JSON, so pass None for them."""
    print(json.dumps(record, allow_nan=False), flush=True)
