"""What a challenge is: the ids that it asks about, its file format and its scores."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
import numpy as np

from nextact.datasets.clips import Clip, VerbNounSource, Video
from nextact.errors import InputError, unknown
from nextact.tasks import Classes, Protocol, Query
from nextact.utils.arrays import Array, Ints

VALIDATION = "val"
ONE_A_LINE = "If it answers a query file, one object a line, name it .jsonl."

Decoded = TypeVar("Decoded")
# Arrays by name, with one row an id.
Predictions = dict[str, Array]


class JsonKey:
    """A key of a JSON object that equals no other, so that a repeated one is not lost."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


Entries = dict[JsonKey, msgspec.Raw]


class ChallengeQuery(NamedTuple):
    """One id of a split: the rows that a model is shown, if fixed, and those that it is asked."""

    id: str
    video: str
    seen: Sequence[Clip]
    asked: Sequence[Clip]


class Challenge(ABC):
    """A dataset's public leaderboard, as far as its files go.

    Attributes:
        source: The dataset's reader.
        protocol: What a model is asked.
        measure: What the scores are, in words.
        headline: The score that stands for the rest.
    """

    protocol: ClassVar[Protocol]
    measure: ClassVar[str]
    headline: ClassVar[str]

    source: VerbNounSource

    def __init__(self, source: Any) -> None:
        self.source = source
        self.pairs_of = cache(self._look_up_pairs)

    def videos(self, split: str) -> Mapping[str, Video]:
        """The rows of a split, by video."""
        if split == VALIDATION:
            return {name: self.source.videos[name] for name in self.source.in_subset(split)}
        if split not in (hidden := self.source.hidden_splits):
            raise unknown(f"split of {self.source.name}", split, (VALIDATION, *hidden))
        return self.source.hidden_videos(split)

    def expected(
        self, queries: list[ChallengeQuery], given: Collection[str]
    ) -> list[ChallengeQuery]:
        """The queries that a file with these ids must answer."""
        return queries

    def header(self, split: str, sls: Sequence[int] | None) -> dict[str, object]:
        """What a file declares beside its rows."""
        return {}

    def classes(self, *, favour_rare: bool) -> Classes:
        """Those of the validation split's query file."""
        _, train, validation = self.source.splits()[0]
        return Classes(train, validation, favour_rare=favour_rare)

    def gathered(self, answers: Iterable[tuple[str, Any]], classes: Classes) -> Predictions:
        """The rows of ids and their predictions, which are as `protocol` asks or reads them."""
        columns: dict[str, list[Any]] = defaultdict(list, ids=[])
        for name, prediction in answers:
            for column, value in {"ids": name, **self.row(prediction, classes)}.items():
                columns[column].append(value)
        return {column: np.array(values) for column, values in columns.items()}

    @abstractmethod
    def queries(self, split: str) -> list[ChallengeQuery]:
        """Every id of a split."""

    @abstractmethod
    def model_query(self, query: ChallengeQuery) -> Query:
        """Where a model's past is cut, and which labels it holds."""

    @abstractmethod
    def row(self, prediction: Any, classes: Classes) -> Predictions:
        """One prediction in the challenge's ids."""

    @abstractmethod
    def document(self, rows: Predictions, header: Mapping[str, object]) -> object:
        """The JSON value of a file."""

    @abstractmethod
    def entries(self, content: bytes, path: Path) -> Entries:
        """Check all of a file but its rows, and return those unread."""

    @abstractmethod
    def read(self, rows: Mapping[str, msgspec.Raw], path: Path) -> Predictions:
        """Check the rows, and gather them in order."""

    @abstractmethod
    def score(self, queries: list[ChallengeQuery], rows: Predictions) -> dict[str, float]:
        """The scores by name, from 0 to 1."""

    def _look_up_pairs(self, actions: tuple[str, ...]) -> Ints:
        """(actions, 2): the id of each one's verb and noun."""
        try:
            return np.array([self.source.pair_of[action] for action in actions])
        except KeyError as error:
            raise InputError(
                f"The model's action {error} is not one of {self.source.name}. Fit it on that."
            ) from None


def decode(content: bytes | msgspec.Raw, kind: type[Decoded], place: object, rule: str) -> Decoded:
    """JSON as a value of `kind`. If it is something else, the error gives `place` and `rule`."""
    try:
        return msgspec.json.decode(content, type=kind, dec_hook=_key)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}. {rule}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"{place}: {error}. Give plain JSON: unzipped, in UTF-8 with no byte order mark, and "
            f"with no NaN or Infinity. {ONE_A_LINE}"
        ) from None


def array_of(rows: Predictions, name: str, shape: tuple[int | None, ...], kinds: str) -> Array:
    """The array `name` of a user's predictions, checked.

    `shape` is that of a row, with None for any length. `kinds` lists the kinds of dtype allowed.
    """
    wanted = (len(rows["ids"]), *shape)
    array = rows.get(name)
    if (
        array is None
        or array.dtype.kind not in kinds
        or array.ndim != len(wanted)
        or any(size not in (None, found) for size, found in zip(wanted, array.shape, strict=True))
    ):
        found = "is missing" if array is None else f"is {array.dtype} of shape {array.shape}"
        sizes = " x ".join(str(size or "any") for size in wanted)
        numbers = "numbers" if "f" in kinds else "integers"
        raise InputError(f"The predictions' {name!r} {found}. Give {sizes} {numbers}.")
    return array


def _key(kind: type, text: Any) -> JsonKey:
    return JsonKey(text)
