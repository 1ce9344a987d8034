"""From a file's bytes to text, JSON or XML, with one error for each way of failing."""

import csv
import gzip
import io
import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO

from nextact.errors import InputError, NextactError, NextactWarning, option
from nextact.limits import Limit
from nextact.readers.settings import ReadSettings

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

FILE_BYTES = Limit(2**30, "bytes in a file of labels")
HUGE = 1e30

_EXPORT_AGAIN = "Export it again."
_OF_UNEXPECTED_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
_UNPARSABLE = (csv.Error, EOFError, SyntaxError)  # XML's ParseError is a SyntaxError.
_SEVERAL_OBJECTS = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S")

HeaderScore = Callable[[Sequence[str]], int]


class InputFile:
    """What the reader of a format is handed. It is decoded once, when a reader first asks.

    `header_score` says how much a row looks like the header that is sought.
    """

    def __init__(self, path: Path, settings: ReadSettings, header_score: HeaderScore) -> None:
        self.path, self.source = path, str(path)
        self.stem, self.suffix = unpacked_name(path).stem, unpacked_name(path).suffix.lower()
        self.settings, self.header_score = settings, header_score

    @cached_property
    def text(self) -> str:
        """The whole file, decoded."""
        return read_text(self.path, self.settings)

    def open(self) -> BinaryIO:
        """The file's bytes, for a library that reads them itself."""
        packed = self.path.suffix.lower() == ".gz"
        return io.BytesIO(read_bytes(self.path)) if packed else self.path.open("rb")

    @property
    def is_json_lines(self) -> bool:
        """Whether more follows a first line that is a JSON object, or that should be one."""
        named = self.suffix in (".jsonl", ".ndjson") and not self.text.lstrip().startswith("[")
        return bool(_SEVERAL_OBJECTS.match(self.text) or (named and "\n{" in self.text))

    @cached_property
    def json(self) -> Any:
        """The file's one JSON document; None if it has one on each line."""
        return None if self.is_json_lines else parse_json(self.text, self.source)


def unpacked_name(path: PurePath) -> PurePath:
    """`log.xes` for `log.xes.gz`."""
    return PurePath(path.stem if path.suffix.lower() == ".gz" else path.name)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped, unless it is over the limit."""
    FILE_BYTES.check(path.stat().st_size, path)
    if not (data := path.read_bytes()).startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as packed:
            while unpacked.write(packed.read(2**24)):
                FILE_BYTES.check(unpacked.tell(), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}. Compress it again.") from None
    return unpacked.getvalue()


def read_text(path: Path, settings: ReadSettings, remedy: str = "Save it as UTF-8.") -> str:
    """UTF-8, UTF-16 or Windows-1252, unless `settings` names another encoding.

    Messages offer that option if it reaches this file, and otherwise `remedy`.
    """
    from ftfy import guess_bytes

    data, encoding = read_bytes(path), settings.encoding
    hint = f"If that is wrong, give its encoding, as in {option('encoding', 'cp1250')}."
    hint = settings.remedy(by_option=hint, by_editing=remedy)
    named = f"Save it as UTF-8, or name its encoding with {option('encoding')}."
    remedy = settings.remedy(by_option=named, by_editing=remedy)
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
        words = dict.fromkeys(re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", text[:100_000]))
        shown = "".join(f", as in {word!r}" for word in sorted(words, key=len)[-1:])
        warning = f"{path} is not Unicode, and was read as Western European text{shown}. {hint}"
        warnings.warn(warning, NextactWarning, stacklevel=2)
    return text.removeprefix("\ufeff")


def parse_json(text: str, where: object, remedy: str = _EXPORT_AGAIN, **options: Any) -> Any:
    """`json.loads` with these `options`, whose errors name `where` the text is from."""
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise InputError(f"{where} is nested too deeply to be labels. {remedy}") from None
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}. {remedy}") from None


def parse_xml(document: bytes | str, where: object, target: Any = None) -> "Element":
    """The root element. Entities are refused, as they can expand without bound or name files.

    A `target`, as for `xml.etree`'s parser, is told of each element, and no tree is built.
    """
    from defusedxml import DefusedXmlException, ElementTree

    try:
        parser = ElementTree.XMLParser(target=target)
        parser.feed(document)
        return parser.close()
    except NextactError:
        raise
    except DefusedXmlException:
        raise InputError(f"{where} declares XML entities. Remove its DOCTYPE.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{where} is not valid XML: {error}. Export it again.") from None


@contextmanager
def expecting(kind: str, where: object, remedy: str = _EXPORT_AGAIN) -> Iterator[None]:
    """Turn the faults of walking a document of another shape into one error."""
    try:
        yield
    except NextactError:
        raise
    except _OF_UNEXPECTED_SHAPE + _UNPARSABLE as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{where} is not valid as {kind}: {fault}. {remedy}") from error


def finite(number: Any) -> float:
    """Raises ValueError for NaN and infinity, and for numbers that arithmetic would make so."""
    if not abs(value := float(number)) < HUGE:
        raise ValueError(f"{number} is not a finite time")
    return value
