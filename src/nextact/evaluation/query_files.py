"""Writing a protocol's queries, and scoring anyone's answers to them. See docs/protocols.md."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from nextact.errors import InputError
from nextact.evaluation.folds import Fold, choose_queries, fingerprint
from nextact.evaluation.result import Result
from nextact.evaluation.rows import Row, score_fold
from nextact.tasks import Classes, Protocol, Query
from nextact.utils.files import PathLike, replacing
from nextact.utils.progress import progress

FORMAT_VERSION = 1
QUERIES, PREDICTIONS = "nextact-queries", "nextact-predictions"


class _Heading(msgspec.Struct):
    """The fields that say what a line is. A header has `format`, and a prediction has `id`."""

    id: str | None = None
    fold: str | int | None = None
    format: str | None = None
    version: int = FORMAT_VERSION
    model: str | None = None
    inputs: str | None = None


class _Place(NamedTuple):
    line: int
    offset: int


def write_queries(
    path: PathLike,
    protocol: Protocol,
    folds: Sequence[Fold],
    *,
    title: str = "",
    inputs: str = "labels",
    sample: int | None = None,
    seed: int = 0,
) -> int:
    """Write a header and one query a line, without its answer. Returns how many there are."""
    queries, _ = choose_queries(protocol, folds, sample, seed)
    header = {
        "format": QUERIES,
        "version": FORMAT_VERSION,
        "title": title,
        "task": asdict(protocol.task()),
        "form": protocol.form,
        "question": protocol.describe(),
        "inputs": inputs,
        "sample": sample or None,
        "seed": seed,
        "fingerprint": fingerprint(folds),
        "folds": [_fold_record(fold) for fold in folds],
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(msgspec.json.encode(header) + b"\n")
        for fold, asked in zip(folds, queries, strict=True):
            for query in asked:
                about = {"id": query.id, "fold": fold.name, "episode": query.episode}
                file.write(msgspec.json.encode(about | protocol.question(query, inputs)) + b"\n")
    return sum(map(len, queries))


def score_predictions(
    path: PathLike,
    protocol: Protocol,
    folds: Sequence[Fold],
    *,
    title: str = "",
    inputs: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    favour_rare: bool = False,
) -> Result:
    """Score a predictions file, which must answer every query exactly once.

    Scores are ranked as they are given, unless `favour_rare` asks for the ranking that nextact
    gives to models. `inputs` says what the predictions were made from, if their header does not.
    """
    queries, sampled = choose_queries(protocol, folds, sample, seed)
    if not any(queries):
        raise InputError(
            "The labels of this split are hidden, so it cannot be scored here. Score the "
            "validation split, or send a challenge file (nextact submit) to the challenge's server."
        )
    source = Path(path)
    with source.open("rb") as file:
        header, found = _index(file, source)
        places = _match(source, found, folds, queries)
        scored = []
        for fold, asked in zip(folds, queries, strict=True):
            if asked:
                classes = Classes(fold.train, fold.test, favour_rare=favour_rare)
                answers = (
                    _read(file, source, places[fold.name, query.id], protocol, query, classes)
                    for query in progress(asked, "Scoring")
                )
                scored.append(score_fold(protocol, fold, asked, answers, classes))
    declared = inputs or header.inputs or "not stated"
    name = header.model or source.stem
    row = Row(name, declared, protocol, scored, seed, from_file=True, sample_note=sampled)
    note = "Predictions from a file: what their maker saw cannot be checked here."
    return Result(title, [row], seed, fingerprint(folds), [note])


def read_predictions(
    path: PathLike, protocol: Protocol, classes: Classes
) -> Iterator[tuple[str, Any]]:
    """Each line's id and prediction, for a form whose answers can be read without their query."""
    source = Path(path)
    with source.open("rb") as file:
        for heading, place in progress(_index(file, source)[1], "Reading"):
            query = Query(str(heading.id), episode="", now=0.0, truth=None)
            yield query.id, _read(file, source, place, protocol, query, classes)


def _fold_record(fold: Fold) -> dict[str, Any]:
    classes = Classes(fold.train, fold.test, favour_rare=False)
    return {
        "name": fold.name,
        "train": list(fold.train),
        "actions": classes.actions.names,
        "goals": classes.goals.names,
        "parts": {part: classes.part(part)[0].names for part in classes.actions.parts},
    }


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
        f"  {len(ids):,} {fault}: {', '.join(ids[:10])}{' and more' * (len(ids) > 10)}\n"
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
