"""Constrained decoding: a language model may only spell one of a list of options."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from nextact.utils.arrays import Floats

Tokens = tuple[int, ...]


class Branch(NamedTuple):
    """A point at which the model chooses: after `path`, one of `allowed` comes next."""

    path: Tokens
    allowed: Sequence[int]


# For each branch, the logits of its allowed tokens.
Scorer = Callable[[Sequence[Branch]], list[Floats]]


class TokenTrie:
    """A trie of the options' `spellings`, none of which may be a prefix of another.

    The model is run only where the trie branches, and its logits are normalised over the tokens
    that lead on to an option. Options that are spelled alike share their probability.
    """

    def __init__(self, spellings: Sequence[Tokens]) -> None:
        self.spellings = spellings
        self.depth = max(map(len, spellings), default=0)
        self._leaves: dict[Tokens, list[int]] = {}
        children: dict[Tokens, set[int]] = {}
        for option, spelling in enumerate(spellings):
            self._leaves.setdefault(spelling, []).append(option)
            for length, token in enumerate(spelling):
                children.setdefault(spelling[:length], set()).add(token)
        self.children = {prefix: sorted(tokens) for prefix, tokens in children.items()}

    def branches(self, option: int) -> Iterator[tuple[Branch, int]]:
        """The branches on the way to an option, each with the index in `allowed` that it takes."""
        spelling = self.spellings[option]
        for length, token in enumerate(spelling):
            if len(allowed := self.children[spelling[:length]]) > 1:
                yield Branch(spelling[:length], allowed), allowed.index(token)

    def probabilities(self, score: Scorer, start: Tokens = ()) -> Floats:
        """The exact probability of each option after the tokens `start`."""
        prefixes = sorted(prefix for prefix, allowed in self.children.items() if len(allowed) > 1)
        scores = score([Branch(start + prefix, self.children[prefix]) for prefix in prefixes])
        logs = {p: log_softmax(logits).tolist() for p, logits in zip(prefixes, scores, strict=True)}
        options = range(len(self.spellings))
        totals = [sum(logs[path][taken] for (path, _), taken in self.branches(n)) for n in options]
        return np.asarray(np.exp(totals) / [len(self._leaves[s]) for s in self.spellings])

    def sample(
        self, score: Scorer, starts: Sequence[Tokens], steps: int, temperature: float, seed: int
    ) -> list[list[int]]:
        """After each of `starts`, up to `steps` options. The last option ends a sample early."""
        samples: list[list[int]] = [[] for _ in starts]
        known: dict[Tokens, Floats] = {}

        def decode(sample: int) -> Iterator[list[Branch]]:
            """Fill in one sample, pausing whenever it needs logits that are not `known`."""
            path, rng = starts[sample], np.random.default_rng([seed, sample])
            for _ in range(steps):
                node: Tokens = ()
                while allowed := self.children.get(node):
                    if len(allowed) == 1:
                        node += (allowed[0],)
                    elif (logits := known.get(path + node)) is None:
                        yield self._with_lookahead(path, node)
                    else:
                        noisy = logits + temperature * rng.gumbel(size=len(logits))
                        node += (allowed[noisy.argmax()],)
                options = self._leaves[node]
                if (option := options[rng.integers(len(options))]) == len(self.spellings) - 1:
                    return
                samples[sample].append(option)
                path += node

        # The samples advance in step, so that one forward pass serves them all.
        decoders = [decode(sample) for sample in range(len(starts))]
        while branches := [branch for decoder in decoders for branch in next(decoder, [])]:
            known = dict(zip((branch.path for branch in branches), score(branches), strict=True))
        return samples

    def _with_lookahead(self, path: Tokens, node: Tokens) -> list[Branch]:
        """The branch at `node` and, if an option could end there, the first of the next option.

        A pass takes much the same time with a few more tokens, and the guess often saves one.
        """
        allowed = self.children[node]
        leaves = [(*node, token) for token in allowed if (*node, token) in self._leaves]
        ahead = [Branch(path + leaf, self.children[()]) for leaf in leaves]
        return [Branch(path + node, allowed), *ahead]
