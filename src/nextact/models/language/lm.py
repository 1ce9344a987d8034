"""The next-token logits of a Hugging Face language model, on many paths from one prompt."""

import copy
import inspect
import re
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, DynamicCache

from nextact.errors import InputError
from nextact.models.language.constrained_decoding import Branch, Scorer, Tokens
from nextact.utils import pretrained
from nextact.utils.arrays import Floats
from nextact.utils.torch_runtime import exact_inference

# These bound the memory that one forward pass takes, with a key/value cache and without.
BRANCHES_A_PASS = 256
PATHS_A_PASS = 16
PHRASE_END = re.compile(r"[\n.,]")

# Each thread's latest prompt and its key/value cache, which successive forecasts often share.
# Kept on a model, threads would evict one another's; on forecasts, a list would fill the memory.
_PREFIX_CACHE = threading.local()


class LanguageModel:
    """A decoder such as Llama, or an encoder-decoder such as T5, which encodes the prompt.

    Attributes:
        bos: The token that starts a text, if the model has one.
        most_tokens: The length of its context.
        has_tree_attention: Every layer takes its positions and mask from the caller, so that many
            paths can share one key/value cache.
    """

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        folder = pretrained.folder_of(name)
        config = pretrained.load_config(folder)
        if any("MaskedLM" in kind or "BertModel" in kind for kind in config.architectures or ()):
            raise InputError(f"{name} cannot continue a text. Choose a model that generates text.")
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        self.tokenizer = pretrained.load_tokenizer(folder)
        self.network = pretrained.load_network(kind, folder, dtype)
        self.name, self.dtype, self.has_encoder = name, dtype, config.is_encoder_decoder
        start = self.tokenizer.bos_token_id
        self.bos: Tokens = () if start is None else (start,)
        self.most_tokens: int = getattr(config, "max_position_embeddings", None) or 2**20
        self._window: int = getattr(config, "sliding_window", None) or self.most_tokens
        own = self.network.config
        layers = getattr(own, "layer_types", None) or getattr(own, "layers_block_type", ())
        self.has_tree_attention: bool = (
            not self.has_encoder
            and self.network.is_backend_compatible()
            and set(layers) <= {"full_attention", "sliding_attention"}
        )
        # Releases of transformers differ in this name.
        arguments = inspect.signature(self.network.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def encode(self, text: str) -> Tokens:
        """The tokens of a text, with no special ones added."""
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def logits(self, prompt: Tokens, paths: Sequence[Tokens]) -> Tensor:
        """(paths, tokens, vocabulary): the logits after each token of each path, with no cache."""
        longest = max(map(len, paths))
        self._check_length(len(prompt) + longest)
        # No token sees those after it, so padding at the end needs no mask.
        padded = [path + path[-1:] * (longest - len(path)) for path in paths]
        if not self.has_encoder:
            ids = self.tensor([prompt + path for path in padded])
            return torch.as_tensor(self.network(ids, use_cache=False).logits[:, -longest:])
        encoded = self.network.get_encoder()(self.tensor([prompt]))[0]
        start = self.network.config.decoder_start_token_id
        output = self.network(
            encoder_outputs=(encoded.expand(len(paths), -1, -1),),
            decoder_input_ids=self.tensor([(start, *path) for path in padded]),
            use_cache=False,
        )
        return torch.as_tensor(output.logits[:, 1:])

    @exact_inference()
    @torch.inference_mode()
    def extend(self, cache: DynamicCache, tokens: Sequence[int], **options: Any) -> Tensor:
        """Add tokens to a key/value cache, and give the logits that `logits_to_keep` asks for."""
        options[self._cache_argument] = cache
        output = self.network(self.tensor([tokens]), use_cache=True, **options)
        return torch.as_tensor(output.logits[0])

    def scorer(self, prompt: Tokens, query: Tokens, longest: int) -> Scorer:
        """A new scorer of paths of up to `longest` tokens that follow `prompt` and `query`.

        Rounding depends on what else is in a pass, so each question takes a scorer of its own.
        """
        text = prompt + query
        self._check_length(len(text) + longest)
        if not self.has_tree_attention or len(text) + longest > self._window:
            return lambda branches: self._score_uncached(prompt, query, branches)
        key = weakref.ref(self), self.network.device, text
        if getattr(_PREFIX_CACHE, "key", None) != key:
            cache = DynamicCache()
            logits = self.extend(cache, text, logits_to_keep=1)[-1]
            _PREFIX_CACHE.key, _PREFIX_CACHE.prefix = key, (cache, logits)
        prefix = _PREFIX_CACHE.prefix
        tree = _TreeCache(self, *prefix)

        def score(branches: Sequence[Branch]) -> list[Floats]:
            if len(branches) <= BRANCHES_A_PASS:
                return tree.score(branches)
            parts = _chunks(branches, BRANCHES_A_PASS)
            return [row for part in parts for row in _TreeCache(self, *prefix).score(part)]

        return score

    def complete(self, prompt: Tokens, query: Tokens, most: int) -> str:
        """The free text after `query`, decoded greedily for `most` tokens or to a phrase's end."""
        score, anything = self.scorer(prompt, query, most), range(len(self.tokenizer))
        path: Tokens = ()
        while len(path) < most and not PHRASE_END.search(self.tokenizer.decode(path)):
            token = int(score([Branch(path, anything)])[0].argmax())
            if token in self.tokenizer.all_special_ids:
                break
            path += (token,)
        return PHRASE_END.split(self.tokenizer.decode(path))[0].strip()

    def tensor(self, values: Any) -> Tensor:
        """Nested lists of numbers, on the network's device."""
        return torch.tensor(values, device=self.network.device)

    def _check_length(self, tokens: int) -> None:
        if tokens > self.most_tokens:
            raise InputError(
                f"{self.name} reads {self.most_tokens:,} tokens, and this could take {tokens:,}. "
                "Use fewer examples, a shorter history or fewer steps."
            )

    @exact_inference()
    @torch.inference_mode()
    def _score_uncached(
        self, prompt: Tokens, query: Tokens, branches: Sequence[Branch]
    ) -> list[Floats]:
        scores = []
        for part in _chunks(branches, PATHS_A_PASS):
            logits = self.logits(prompt, [query + branch.path for branch in part])
            for row, (path, allowed) in zip(logits, part, strict=True):
                scores.append(_select(row[len(query) + len(path) - 1], allowed))
        return scores


class _TreeCache:
    """Paths that follow one prefix, in one key/value cache where a token sees only its ancestors.

    A token that several paths share is read once, and the prefix is never copied for a sample.
    """

    @torch.inference_mode()
    def __init__(self, lm: LanguageModel, prefix: DynamicCache, logits: Tensor) -> None:
        self.lm, self.cache, self.prefix_length = lm, copy.deepcopy(prefix), prefix.get_seq_length()
        # For each path that has been read, where in the cache its tokens lie.
        self.indices: dict[Tokens, list[int]] = {(): []}
        # Those after the prefix, and after the paths of the latest call.
        self.logits: dict[Tokens, Tensor] = {(): logits}

    def score(self, branches: Sequence[Branch]) -> list[Floats]:
        paths = dict.fromkeys([(), *(branch.path for branch in branches)])
        self.logits = {path: self.logits[path] for path in paths if path in self.logits}
        if unread := [path for path in paths if path not in self.logits]:
            self.logits |= zip(unread, self._read(unread), strict=True)
        return [_select(self.logits[path], allowed) for path, allowed in branches]

    def _read(self, paths: list[Tokens]) -> Tensor:
        lm, cached = self.lm, self.cache.get_seq_length()
        rows: dict[Tokens, int] = {}
        for path in sorted(paths, key=len):
            # Logits are not kept, so a path's last token is read even if it has been before.
            known = next(n for n in reversed(range(len(path))) if path[:n] in self.indices)
            for node in (path[: length + 1] for length in range(known, len(path))):
                self.indices[node] = [*self.indices[node[:-1]], cached + len(rows)]
                rows[node] = len(rows)
        shape = len(rows), cached + len(rows)
        mask = torch.full(shape, torch.finfo(lm.dtype).min, dtype=lm.dtype)
        mask[:, : self.prefix_length] = 0
        for node, row in rows.items():
            mask[row, self.indices[node]] = 0
        return lm.extend(
            self.cache,
            [node[-1] for node in rows],
            position_ids=lm.tensor([[self.prefix_length + len(node) - 1 for node in rows]]),
            attention_mask=mask[None, None].to(lm.network.device),
            logits_to_keep=lm.tensor([rows[path] for path in paths]),
        )


def _select(logits: Tensor, tokens: Sequence[int]) -> Floats:
    return logits[list(tokens)].cpu().double().numpy()


def _chunks(branches: Sequence[Branch], size: int) -> Iterator[Sequence[Branch]]:
    return (branches[first : first + size] for first in range(0, len(branches), size))
