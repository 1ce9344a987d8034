"""The fields of a line in a predictions file."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from nextact.errors import InputError
from nextact.timeline import Vocabulary
from nextact.utils.arrays import Floats

# Probabilities by name, or for every class in the order of the query file's header.
Scores = dict[str, float] | list[float]


def field_of(record: Mapping[str, Any], name: str, kind: Any) -> Any:
    """The field as `kind`. One that is absent counts as null."""
    try:
        return msgspec.convert(record.get(name), kind)
    except msgspec.ValidationError as error:
        fault = f"is wrong: {error}" if name in record else "is missing"
        raise InputError(f"The field {name!r} {fault}. See docs/protocols.md.") from error


def probabilities(scores: Scores, vocabulary: Vocabulary, *, exclusive: bool = False) -> Floats:
    """Scores in vocabulary order. `exclusive` ones are scaled down if they sum to over 1."""
    if isinstance(scores, dict):
        array = np.zeros(len(vocabulary))
        array[[vocabulary.number(name, "class") for name in scores]] = list(scores.values())
    else:
        array = np.array(scores)
    if len(array) != len(vocabulary):
        raise InputError(
            f"{len(array):,} scores are given for {len(vocabulary):,} classes. "
            "Give one for each class in the header of the query file, or give them by name."
        )
    if not ((array >= 0) & (array <= 1 + 1e-4)).all():
        raise InputError("Scores must be probabilities, from 0 to 1. Apply a softmax to logits.")
    return array / max(array.sum(), 1) if exclusive else array


def check_actions(names: list[str], vocabulary: Vocabulary) -> list[str]:
    for name in names:
        vocabulary.number(name)
    return names
