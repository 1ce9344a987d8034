"""Writing a protocol's queries, and scoring anyone's answers to them.

The format is in docs/reference/protocols.md.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from nextact.errors import InputError
from nextact.evaluation.folds import Fold, choose_queries, fingerprint
from nextact.evaluation.prediction_files import FORMAT_VERSION, QUERIES, PredictionsFile
from nextact.evaluation.result import Result
from nextact.evaluation.rows import Row, numbered, score_fold
from nextact.tasks import Classes, Protocol
from nextact.utils.files import PathLike, replacing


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
    paths: PathLike | Sequence[PathLike],
    protocol: Protocol,
    folds: Sequence[Fold],
    *,
    title: str = "",
    inputs: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    favour_rare: bool = False,
) -> Result:
    """Score predictions files, each of which must answer every query exactly once.

    Scores are ranked as they are given, unless `favour_rare` or a file's header asks for the
    ranking that nextact gives to models. `inputs` says what the predictions were made from, if
    their header does not. Files whose headers differ only in their seed make one row.
    """
    queries, sampled = choose_queries(protocol, folds, sample, seed)
    if not any(queries):
        raise InputError(
            "The labels of this split are hidden, so it cannot be scored here. Score the "
            "validation split, or send a challenge file (nextact submit) to the challenge's server."
        )
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    # Every file is matched with the queries before the first is scored.
    files = [PredictionsFile(Path(path)).answering(protocol, folds, queries) for path in listed]
    groups = _by_model(files)
    about = [
        (first.header.model or first.path.stem, first.header.inputs or inputs or "not stated")
        for first, *_ in groups
    ]

    def row(file: PredictionsFile, name: str, declared: str) -> Row:
        scored, favours = [], favour_rare or file.header.favour_rare
        for fold, asked in zip(folds, queries, strict=True):
            if asked:
                classes = Classes(fold.train, fold.test, favour_rare=favours)
                answers = file.predictions(protocol, fold.name, asked, classes)
                scored.append(score_fold(protocol, fold, asked, answers, classes))
        return Row(
            name, declared, protocol, scored, seed,
            from_file=True, sample_note=sampled, context=file.header.context,
            streams=file.header.streams, settings=file.header.named_settings,
        )  # fmt: skip

    rows = [
        Row.over_seeds([row(file, name, declared) for file in group])
        for group, name, (_, declared) in zip(groups, numbered(about), about, strict=True)
    ]
    notes = ["Predictions from a file: what their maker saw cannot be checked here."]
    if len({each.inputs for each in rows}) > 1:
        notes.append("The first file is compared only with those that name the same inputs.")
    return Result(title, rows, seed, fingerprint(folds), notes)


def _by_model(files: Sequence[PredictionsFile]) -> list[list[PredictionsFile]]:
    """The files in groups, each of one model with different seeds."""
    groups: list[list[PredictionsFile]] = []
    for file in files:
        same = (g for g in groups if all(file.header.is_reseeded(other.header) for other in g))
        if group := next(same, None):
            group.append(file)
        else:
            groups.append([file])
    return groups


def _fold_record(fold: Fold) -> dict[str, Any]:
    classes = Classes(fold.train, fold.test, favour_rare=False)
    return {
        "name": fold.name,
        "train": list(fold.train),
        "actions": classes.actions.names,
        "goals": classes.goals.names,
        "parts": {part: classes.part(part)[0].names for part in classes.actions.parts},
    }
