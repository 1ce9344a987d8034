"""The names of actions, their numbers, and their parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nextact.errors import InputError, unknown
from nextact.utils.arrays import Floats, Ints
from nextact.utils.storable import storable


@storable("Vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """Names in a fixed order, which is the order of every array of scores.

    Attributes:
        names: The actions or goals.
        parts: Each name's verb, noun or parent in a hierarchy, in the same order:
            `{"verb": ("cut", "cut"), "noun": ("onion", "bread")}`.
        index: Each name's number.
    """

    names: tuple[str, ...]
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    # Derived from those, and so neither arguments nor saved.
    index: ClassVar[Mapping[str, int]]
    _numbered_parts: ClassVar[Mapping[str, tuple[Vocabulary, Ints]]]

    def __post_init__(self) -> None:
        index = {name: number for number, name in enumerate(self.names)}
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
        number = self.index.get
        return np.array([number(name, -1) for name in names], dtype=np.intp)

    def number(self, name: str, kind: str = "action") -> int:
        """The number of a `name` that a user typed. An error for it names its `kind`."""
        if name not in self.index:
            raise unknown(kind, name, self.names)
        return self.index[name]

    def dense(self, scores: Mapping[str, float], kind: str = "action") -> Floats:
        """`scores` by name as an array in this order. A name that is left out has zero.

        An unknown name is refused, and the message calls it a `kind`.
        """
        array = np.zeros(len(self))
        array[[self.number(name, kind) for name in scores]] = list(scores.values())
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
