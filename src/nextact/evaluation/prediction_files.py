"""Files of answers to a protocol's queries, written and read.

The format is in docs/reference/protocols.md.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import msgspec
import numpy as np

from nextact.errors import InputError, first_few
from nextact.evaluation.folds import Fold
from nextact.evaluation.rows import Row
from nextact.tasks import Classes, Protocol, Query
from nextact.utils.files import PathLike, naming_errors, replacing
from nextact.utils.progress import progress

FORMAT_VERSION = 1
QUERIES, PREDICTIONS = "nextact-queries", "nextact-predictions"


_encode = msgspec.json.Encoder(enc_hook=lambda array: np.asarray(array).tolist()).encode


class _Heading(msgspec.Struct):
    """The fields that say what a line is. A header has `format`, and a prediction has `id`."""

    id: str | None = None
    fold: str | int | None = None
    format: str | None = None
    version: int = FORMAT_VERSION
    model: str | None = None
    inputs: str | None = None
    context: tuple[str, ...] = ()
    seed: int | None = None
    favour_rare: bool = False
    streams: tuple[str, ...] = ()
    settings: Any = {}
    question: str | None = None
    # The inputs that the queries were made for, which need not be what the model had.
    query_inputs: str | None = None
    # These only tell one run from another.
    fingerprint: Any = None
    queries: Any = None
    seeds: Any = 1

    @property
    def named_settings(self) -> dict[str, Any]:
        """Its `settings` by name. Those that are given in another way are kept as one."""
        return self.settings if isinstance(self.settings, dict) else {"settings": self.settings}

    def is_reseeded(self, other: Self) -> bool:
        """Whether both are headers of one named model, with different seeds."""
        named = None not in (self.model, self.seed, other.seed) and self.seed != other.seed
        return named and msgspec.structs.replace(other, seed=self.seed) == self


class _Place(NamedTuple):
    line: int
    offset: int


def write_predictions(folder: PathLike, rows: Sequence[Row], fingerprint: str) -> list[Path]:
    """Write a file in `folder` for each seed of each of the `rows`, and return their paths.

    Their headers say all that tells one run from another, such as the `fingerprint` of its folds.
    Only a file with the very same header is replaced.
    """
    if any(part.predictions is None for row in rows for part in row.folds):
        raise InputError("This result does not hold its predictions. Score again with keep=True.")
    folder, paths = output_folder(folder), list[Path]()
    for whole in rows:
        several_inputs = any(r.model == whole.model and r.inputs != whole.inputs for r in rows)
        seeds = whole.by_seed or [whole]
        headers = [_header_of(row, fingerprint, len(seeds)) for row in seeds]
        name = " ".join([whole.model, *[whole.inputs] * several_inputs])
        for row, header, path in zip(seeds, headers, _paths(folder, name, headers), strict=True):
            fields = msgspec.structs.asdict(header)
            del fields["id"], fields["fold"]  # They mark a prediction.
            with replacing(path) as scratch, scratch.open("wb") as file:
                file.writelines(_encode(line) + b"\n" for line in chain([fields], _records(row)))
            paths.append(path)
    return paths


def _header_of(row: Row, fingerprint: str, seeds: int) -> _Heading:
    return _Heading(
        format=PREDICTIONS,
        version=FORMAT_VERSION,
        model=row.model,
        inputs=row.inputs,
        context=row.context,
        seed=row.settings.get("seed"),
        favour_rare=row.folds[0].classes.counts is not None,
        streams=row.streams,
        settings={name: value for name, value in row.plain_settings.items() if name != "seed"},
        question=row.protocol.describe(),
        query_inputs=row.inputs,
        fingerprint=fingerprint,
        queries=row.queries,
        seeds=seeds,
    )


def _paths(folder: Path, name: str, headers: Sequence[_Heading]) -> list[Path]:
    """A file for each of one model's `headers`, numbered past any that other runs have taken."""

    def numbered(number: int) -> list[Path]:
        run = f"{name} {number}" if number > 1 else name
        names = (f"{run} seed {header.seed}" if len(headers) > 1 else run for header in headers)
        return [folder / ("-".join(re.findall(r"\w+", each)) + ".jsonl") for each in names]

    def is_free(path: Path, header: _Heading) -> bool:
        return not path.exists() or read_header(path) == header

    return next(paths for paths in map(numbered, count(1)) if all(map(is_free, paths, headers)))


def read_header(path: Path) -> _Heading:
    """What the first line of the file at `path` says. If that is no header, it says nothing."""
    with path.open("rb") as file, suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        for _, line in islice(_lines(file), 1):
            if (heading := msgspec.json.decode(line, type=_Heading)).format == PREDICTIONS:
                return heading
    return _Heading()


def output_folder(folder: PathLike) -> Path:
    """Make the `folder` for predictions. Call it before long work, to refuse a bad one at once."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder, for one file a model.")
    with naming_errors(folder):
        folder.mkdir(exist_ok=True)
    return folder


def _records(row: Row) -> Iterator[dict[str, Any]]:
    for part in row.folds:
        for query, prediction in zip(part.queries, part.predictions or (), strict=True):
            yield {"id": query.id, "fold": part.fold.name, **row.protocol.write(prediction, query)}


class PredictionsFile:
    """The `header` of the file at `path`, and its predictions, which are read as they are used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.header, self._found = _index(file, path)

    def answering(
        self, protocol: Protocol, folds: Sequence[Fold], queries: Sequence[Sequence[Query]]
    ) -> Self:
        """The file itself, if it answers each of a `protocol`'s `queries` of the `folds` once."""
        if self.header.question not in (None, asked := protocol.describe()):
            raise InputError(
                f"{self.path} answers another question.\n"
                f"  It answers: {self.header.question}\n  This asks: {asked}\n"
                "Give the same options as to the run that wrote it."
            )
        self._places = _match(self.path, self._found, folds, queries)
        return self

    def predictions(
        self, protocol: Protocol, fold: str, queries: Sequence[Query], classes: Classes
    ) -> Iterator[Any]:
        """The prediction for each of a `fold`'s `queries`, once `answering` has found them."""
        with self.path.open("rb") as file:
            for query in progress(queries, "Scoring"):
                place = self._places[fold, query.id]
                yield _read(file, self.path, place, protocol, query, classes)


def read_predictions(
    path: PathLike, protocol: Protocol, classes: Classes
) -> Iterator[tuple[str, Any]]:
    """Each line's id and prediction, for a form whose answers can be read without their query."""
    source = Path(path)
    with source.open("rb") as file:
        for heading, place in progress(_index(file, source)[1], "Reading"):
            query = Query(str(heading.id), episode="", now=0.0, truth=None)
            yield query.id, _read(file, source, place, protocol, query, classes)


def _index(file: BinaryIO, path: Path) -> tuple[_Heading, list[tuple[_Heading, _Place]]]:
    """Find each prediction, so that they can be scored in order without all being in memory."""
    header, found = _Heading(), []
    for place, line in _lines(file):
        try:
            heading = msgspec.json.decode(line, type=_Heading)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(
                f"{path}, line {place.line}: {error}. Give one JSON object a line, in UTF-8, with "
                "a text id and no NaN."
            ) from error
        if heading.id is not None:
            found.append((heading, place))
        elif heading.format == QUERIES:
            raise InputError(f"{path} holds queries. Give the file of your answers to them.")
        elif heading.format != PREDICTIONS:
            raise InputError(f"{path}, line {place.line} has no id. Copy it from the query file.")
        elif heading.version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {heading.version}. Upgrade nextact.")
        else:
            header = heading
    return header, found


def _lines(file: BinaryIO) -> Iterator[tuple[_Place, bytes]]:
    offset = file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
    for number, line in enumerate(file, 1):
        if not line.isspace():
            yield _Place(number, offset), line
        offset += len(line)


def _match(
    path: Path,
    found: Sequence[tuple[_Heading, _Place]],
    folds: Sequence[Fold],
    queries: Sequence[Sequence[Query]],
) -> dict[tuple[str, str], _Place]:
    """Where each fold's each query is answered. `fold` is needed only if an id is in several."""
    wanted = [
        (f.name, query.id) for f, asked in zip(folds, queries, strict=True) for query in asked
    ]
    known, uses = set(wanted), Counter(name for _, name in wanted)
    only_fold = {name: fold for fold, name in wanted if uses[name] == 1}
    places: dict[tuple[str, str], _Place] = {}
    extra, repeated = [], []
    for heading, place in found:
        name = str(heading.id)
        if heading.fold is None and uses[name] > 1:
            raise InputError(
                f"{path}, line {place.line}: {name!r} is in several folds. Give 'fold'."
            )
        key = only_fold.get(name, "") if heading.fold is None else str(heading.fold), name
        if key not in known:
            extra.append(f"{name!r} (line {place.line})")
        elif places.setdefault(key, place) != place:
            repeated.append(f"{name!r} (line {place.line})")
    missing = [repr(name) for fold, name in wanted if (fold, name) not in places]
    faults = [
        f"  {len(ids):,} {fault}: {first_few(ids, 10, str)}\n"
        for fault, ids in (("missing", missing), ("extra", extra), ("repeated", repeated))
        if ids
    ]
    if faults:
        raise InputError(
            f"{path} does not answer each of the {len(wanted):,} queries once.\n{''.join(faults)}"
            "Give the same options as when the queries were written, and one line for each."
        )
    return places


def _read(
    file: BinaryIO, path: Path, place: _Place, protocol: Protocol, query: Query, classes: Classes
) -> Any:
    file.seek(place.offset)
    try:
        return protocol.read(msgspec.json.decode(file.readline()), query, classes)
    except (InputError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}, line {place.line}: {error}") from error
