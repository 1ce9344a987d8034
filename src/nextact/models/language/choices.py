"""Constrained decoding: a language model may only spell one of a list of options."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from nextact.utils.arrays import Floats

Tokens = tuple[int, ...]


class Fork(NamedTuple):
    """A place where the model has a say: after `path`, one of `allowed` comes next."""

    path: Tokens
    allowed: Sequence[int]


# For each fork, the logits of its allowed tokens.
Ask = Callable[[Sequence[Fork]], list[Floats]]


class Choices:
    """A prefix tree of the options' spellings, none of which may be the start of another.

    The model is asked only where spellings part, and its answer is normalised over the tokens
    that lead on to an option. Options that are spelled alike share their probability.
    """

    def __init__(self, spellings: Sequence[Tokens]) -> None:
        self.spellings = spellings
        self.longest = max(map(len, spellings), default=0)
        self._options: dict[Tokens, list[int]] = {}
        following: dict[Tokens, set[int]] = {}
        for option, spelling in enumerate(spellings):
            self._options.setdefault(spelling, []).append(option)
            for length, token in enumerate(spelling):
                following.setdefault(spelling[:length], set()).add(token)
        self._next = {prefix: sorted(tokens) for prefix, tokens in following.items()}

    def forks(self, option: int) -> list[tuple[Fork, int]]:
        """The forks on the way to an option, each with the place in `allowed` that it takes."""
        spelling = self.spellings[option]
        steps = ((spelling[:length], token) for length, token in enumerate(spelling))
        return [
            (Fork(prefix, allowed), allowed.index(token))
            for prefix, token in steps
            if len(allowed := self._next[prefix]) > 1
        ]

    def probabilities(self, ask: Ask, lead: Tokens = ()) -> Floats:
        """The exact probability of each option after `lead`."""
        prefixes = sorted(prefix for prefix, allowed in self._next.items() if len(allowed) > 1)
        answers = ask([Fork(lead + prefix, self._next[prefix]) for prefix in prefixes])
        taken: dict[Tokens, float] = {}
        for prefix, logits in zip(prefixes, answers, strict=True):
            paths = ((*prefix, token) for token in self._next[prefix])
            taken.update(zip(paths, log_softmax(logits).tolist(), strict=True))
        logs = [sum(taken.get(s[: n + 1], 0.0) for n in range(len(s))) for s in self.spellings]
        chances: Floats = np.exp(logs) / [len(self._options[s]) for s in self.spellings]
        return chances

    def sample(
        self,
        ask: Ask,
        leads: Sequence[Tokens],
        steps: int,
        *,
        stop: int,
        temperature: float,
        seed: int,
    ) -> list[list[int]]:
        """After each lead, up to `steps` options in a row. The option `stop` ends a row early."""
        rows = [_Row(lead, np.random.default_rng([seed, n])) for n, lead in enumerate(leads)]
        answers: dict[Tokens, Floats] = {}

        def write(row: _Row) -> bool:
            """Go on as far as the answers allow. False once the row is complete."""
            while len(row.chosen) < steps:
                if options := self._options.get(row.begun):
                    if (option := options[row.random.integers(len(options))]) == stop:
                        break
                    row.chosen.append(option)
                    row.written, row.begun = row.written + row.begun, ()
                elif len(allowed := self._next[row.begun]) == 1:
                    row.begun += (allowed[0],)
                elif (logits := answers.get(row.written + row.begun)) is not None:
                    noisy = logits + temperature * row.random.gumbel(size=len(logits))
                    row.begun += (allowed[noisy.argmax()],)
                else:
                    return True
            return False

        waiting = rows
        while waiting := list(filter(write, waiting)):
            forks = [fork for row in waiting for fork in self._wanted(row)]
            answers = dict(zip((fork.path for fork in forks), ask(forks), strict=True))
        return [row.chosen for row in rows]

    def _wanted(self, row: _Row) -> Iterator[Fork]:
        """The row's fork and, if its option could end there, the first fork of the next one.

        A pass takes much the same time with a few more tokens, and the guess often saves one.
        """
        path, allowed = row.written + row.begun, self._next[row.begun]
        yield Fork(path, allowed)
        for token in allowed:
            if (*row.begun, token) in self._options:
                yield Fork((*path, token), self._next[()])


class _Row:
    """One sample: the tokens of its whole options, and those of the option that it has begun."""

    def __init__(self, lead: Tokens, random: np.random.Generator) -> None:
        self.written, self.random = lead, random
        self.begun: Tokens = ()
        self.chosen: list[int] = []
