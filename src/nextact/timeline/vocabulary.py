"""The names of actions, their numbers, and their parts."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nextact.errors import InputError, unknown
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable

# Between two digits a space counts: "1 2" is not "12".
_SPACING = re.compile(r"(?<!\d) | (?!\d)")


def _plain(name: object) -> str:
    """What is left of a name when case, spacing and Unicode form do not matter."""
    words = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return _SPACING.sub("", " ".join(words))


class _Index(dict[str, int]):
    """Each name's number. Looking up another spelling of exactly one name finds that name."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        super().__init__((name, number) for number, name in enumerate(names))
        self._by_plain: dict[str, int] = {}
        for name, number in self.items():
            plain = _plain(name)
            self._by_plain[plain] = -1 if plain in self._by_plain else number

    def find(self, name: str) -> int:
        """The number of `name`, or -1."""
        number = self.get(name)
        if number is not None:
            return number
        return self._by_plain.get(_plain(name), -1) if isinstance(name, str) else -1

    def __missing__(self, name: str) -> int:
        if (number := self.find(name)) < 0:
            raise KeyError(name)
        return number


@storable("Vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """Names in a fixed order, which is the order of every array of scores.

    A name that differs from exactly one of these only in case, spacing (underscores too) or Unicode
    form is taken for that one. Only `in` asks for the exact spelling.

    Attributes:
        names: The actions or goals.
        parts: Each name's verb, noun or parent in a hierarchy, in the same order:
            `{"verb": ("cut", "cut"), "noun": ("onion", "bread")}`.
        index: Each name's number.
    """

    names: tuple[str, ...]
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    # Derived from those, and so neither arguments nor saved.
    index: ClassVar[_Index]
    _numbered_parts: ClassVar[Mapping[str, tuple[Vocabulary, Ints]]]

    def __post_init__(self) -> None:
        index = _Index(self.names)
        if len(index) != len(self.names):
            raise InputError("A vocabulary lists a name twice. List each once.")
        numbered = {}
        for part, values in self.parts.items():
            if len(values) != len(self.names):
                raise InputError(f"The part {part!r} needs one value for each action.")
            own = Vocabulary(tuple(sorted(set(values))))
            numbered[part] = own, own.encode(values)
        vars(self).update(index=index, _numbered_parts=numbered)

    def encode(self, names: Iterable[str]) -> Ints:
        """The number of each of `names`; -1 for one that is not here."""
        exact, find = self.index.get, self.index.find
        numbers = [find(name) if (number := exact(name)) is None else number for name in names]
        return np.array(numbers, dtype=np.intp)

    def spelling(self, name: str) -> str:
        """`name` as it is spelled here. One that is not here comes back as it is."""
        return name if (number := self.index.find(name)) < 0 else self.names[number]

    def known(self, name: str, kind: str = "action") -> str:
        """A `name` that a user typed, as it is spelled here. An error for it names its `kind`."""
        return self.names[self.number(name, kind)]

    def number(self, name: str, kind: str = "action") -> int:
        """The number of a `name` that a user typed. An error for it names its `kind`."""
        if (number := self.index.find(name)) < 0:
            raise unknown(kind, name, self.names)
        return number

    def dense(self, scores: Mapping[str, float], kind: str = "action") -> Floats:
        """`scores` by name as an array in this order. A name that is left out has zero.

        An unknown name is refused, and the message calls it a `kind`.
        """
        array = np.zeros(len(self))
        numbers = np.array([self.number(name, kind) for name in scores], dtype=np.intp)
        np.add.at(array, numbers, list(scores.values()))
        return array

    def part(self, part: str) -> tuple[Vocabulary, Ints]:
        """A part's own vocabulary, and for each action the number of its value there."""
        if part not in self.parts:
            raise unknown("part of an action", part, self.parts)
        return self._numbered_parts[part]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.index
