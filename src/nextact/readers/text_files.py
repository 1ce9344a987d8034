"""From a file's bytes to text, JSON or XML, with one error for each way of failing."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextact.errors import InputError, NextactError, NextactWarning
from nextact.limits import Limit

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

FILE_BYTES = Limit(2**30, "bytes in a file of labels")
HUGE = 1e30

_OF_UNEXPECTED_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def read_bytes(path: Path) -> bytes:
    FILE_BYTES.check(path.stat().st_size, path)
    return path.read_bytes()


def read_text(path: Path, encoding: str | None = None) -> str:
    """UTF-8, UTF-16 or Windows-1252, unless another encoding is named."""
    from ftfy import guess_bytes

    data = read_bytes(path)
    remedy = "Save it as UTF-8, or name its encoding with --encoding."
    try:
        text, used = (data.decode(encoding), encoding) if encoding else guess_bytes(data)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as text: {error}. {remedy}") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file that nextact can read. {remedy}")
    if not (encoding or used.startswith("utf")):
        # Western European words never have three accented letters in a row.
        if re.search(rb"[\x80-\xff]{3}", data):
            raise InputError(f"{path} is neither Unicode nor Western European text. {remedy}")
        warnings.warn(
            f"{path} is not Unicode, and was read as Western European text. If names look "
            "wrong, give its encoding, as in --encoding cp1250.",
            NextactWarning,
            stacklevel=2,
        )
    return text.removeprefix("\ufeff")


def parse_json(text: str, where: object, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise InputError(f"{where} is nested too deeply to be labels. Export it again.") from None
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}. Export it again.") from None


def parse_xml(document: bytes | str, where: object) -> "Element":
    """Entities are refused, since they can expand without bound or name other files."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        return ElementTree.fromstring(document)
    except DefusedXmlException:
        raise InputError(f"{where} declares XML entities. Remove its DOCTYPE.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{where} is not valid XML: {error}. Export it again.") from None


@contextmanager
def expecting(kind: str, where: object) -> Iterator[None]:
    """Turn the faults of walking a document of another shape into one error."""
    try:
        yield
    except NextactError:
        raise
    except _OF_UNEXPECTED_SHAPE as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{where} is not valid as {kind}: {fault}. Export it again.") from error


def finite(number: Any) -> float:
    """Raises ValueError for NaN and infinity, and for numbers that arithmetic would make so."""
    if not abs(value := float(number)) < HUGE:
        raise ValueError(f"{number} is not a finite time")
    return value
