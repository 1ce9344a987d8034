"""Asking a Hugging Face language model what comes next, on many paths from one prompt."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, DynamicCache

from nextact.errors import InputError
from nextact.models.language.choices import Ask, Fork, Tokens
from nextact.utils import pretrained
from nextact.utils.arrays import Floats

# These bound the memory that one pass takes.
FORKS_A_PASS = 256
PATHS_A_PASS = 16
PHRASE_END = re.compile(r"[\n.,]")


class LanguageModel:
    """A decoder such as Llama, or an encoder-decoder such as T5, which encodes the prompt."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        folder = pretrained.folder_of(name)
        config = pretrained.load_config(folder)
        self.name, self.dtype = name, dtype
        self.has_encoder: bool = config.is_encoder_decoder
        if any("MaskedLM" in kind or "BertModel" in kind for kind in config.architectures or ()):
            raise InputError(f"{name} cannot continue a text. Choose a model that generates text.")
        kind = AutoModelForSeq2SeqLM if self.has_encoder else AutoModelForCausalLM
        self.tokenizer = pretrained.load_tokenizer(folder)
        self.network = pretrained.load_network(kind, folder, dtype)
        self.most_tokens: int = getattr(config, "max_position_embeddings", None) or 2**20
        self._window: int = getattr(config, "sliding_window", None) or self.most_tokens
        # Releases of transformers differ in this name.
        arguments = inspect.signature(self.network.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self._trunk: Trunk | None = None

    @property
    def device(self) -> torch.device:
        return torch.device(self.network.device)

    def move(self, device: torch.device) -> None:
        self.network.to(device)
        self._trunk = None

    def tokens(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    @cached_property
    def opening(self) -> Tokens:
        """What the model is used to at the start of a text."""
        start = self.tokenizer.bos_token_id
        return () if start is None else (start,)

    def read(self, prompt: Tokens, paths: Sequence[Tokens]) -> Tensor:
        """(paths, tokens, vocabulary): the logits after each token of each path, with no cache."""
        longest = max(map(len, paths))
        self.check_length(len(prompt) + longest)
        # No token sees those after it, so padding at the end needs no mask.
        padded = [path + path[-1:] * (longest - len(path)) for path in paths]
        if not self.has_encoder:
            ids = self._tensor([prompt + path for path in padded])
            return torch.as_tensor(self.network(ids, use_cache=False).logits[:, -longest:])
        encoded = self.network.get_encoder()(self._tensor([prompt]))[0]
        start = self.network.config.decoder_start_token_id
        output = self.network(
            encoder_outputs=(encoded.expand(len(paths), -1, -1),),
            decoder_input_ids=self._tensor([(start, *path) for path in padded]),
            use_cache=False,
        )
        return torch.as_tensor(output.logits[:, 1:])

    def extend(self, cache: DynamicCache, tokens: Sequence[int], **options: Any) -> Tensor:
        """Read more tokens into a cache, and give the logits that `logits_to_keep` asks for."""
        options[self._cache_argument] = cache
        output = self.network(self._tensor([tokens]), use_cache=True, **options)
        return torch.as_tensor(output.logits[0])

    def asker(self, prompt: Tokens, lead: Tokens, reach: int) -> Ask:
        """A fresh way to ask about paths of up to `reach` tokens after `prompt` and `lead`.

        Rounding depends on what else is in a pass, so each question takes an asker of its own.
        """
        text = prompt + lead
        self.check_length(len(text) + reach)
        if not self.reads_trees or len(text) + reach > self._window:
            return lambda forks: self._ask_plainly(prompt, lead, forks)
        trunk = self._trunk
        if trunk is None or trunk.tokens != text:
            trunk = self._trunk = Trunk(self, text)
        tree = Tree(self, trunk)

        def ask(forks: Sequence[Fork]) -> list[Floats]:
            if len(forks) <= FORKS_A_PASS:
                return tree.ask(forks)
            parts = _chunks(forks, FORKS_A_PASS)
            return [answer for part in parts for answer in Tree(self, trunk).ask(part)]

        return ask

    def complete(self, prompt: Tokens, lead: Tokens, most: int) -> str:
        """The likeliest free text after `lead`, up to `most` tokens or the end of a phrase."""
        ask, anything = self.asker(prompt, lead, most), range(len(self.tokenizer))
        path: Tokens = ()
        for _ in range(most):
            token = int(ask([Fork(path, anything)])[0].argmax())
            if token in self.tokenizer.all_special_ids:
                break
            path += (token,)
            if PHRASE_END.search(self.tokenizer.decode(path)):
                break
        return PHRASE_END.split(self.tokenizer.decode(path))[0].strip()

    def check_length(self, tokens: int) -> None:
        if tokens > self.most_tokens:
            raise InputError(
                f"{self.name} reads {self.most_tokens:,} tokens, and this could take {tokens:,}. "
                "Use fewer examples, a shorter history or fewer steps."
            )

    @cached_property
    def reads_trees(self) -> bool:
        """Whether every layer takes its positions and mask from the caller."""
        config = self.network.config
        kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", ())
        return (
            not self.has_encoder
            and self.network.is_backend_compatible()
            and set(kinds) <= {"full_attention", "sliding_attention"}
        )

    @torch.inference_mode()
    def _ask_plainly(self, prompt: Tokens, lead: Tokens, forks: Sequence[Fork]) -> list[Floats]:
        answers = []
        for part in _chunks(forks, PATHS_A_PASS):
            logits = self.read(prompt, [lead + fork.path for fork in part])
            for row, fork in zip(logits, part, strict=True):
                answers.append(_allowed(row[len(lead) + len(fork.path) - 1], fork))
        return answers

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.device)


class Trunk:
    """A prompt, read once: the keys and values of its tokens, and the logits after it."""

    @torch.inference_mode()
    def __init__(self, model: LanguageModel, tokens: Tokens) -> None:
        self.tokens, self.cache = tokens, DynamicCache()
        self.logits = model.extend(self.cache, tokens, logits_to_keep=1)[-1]


class Tree:
    """Paths that branch from a trunk, held in one cache, in which a token sees only its ancestors.

    A token that several paths share is read once, and the prompt is never copied for a sample.
    """

    @torch.inference_mode()
    def __init__(self, model: LanguageModel, trunk: Trunk) -> None:
        self.model, self.trunk, self.cache = model, trunk, copy.deepcopy(trunk.cache)
        # For each path that has been read, where in the cache its tokens lie.
        self.places: dict[Tokens, list[int]] = {(): []}
        self.logits: dict[Tokens, Tensor] = {(): trunk.logits}

    @torch.inference_mode()
    def ask(self, forks: Sequence[Fork]) -> list[Floats]:
        paths = list(dict.fromkeys(fork.path for fork in forks))
        known = {path: self.logits[path] for path in paths if path in self.logits}
        self.logits = {(): self.trunk.logits} | known
        if unread := [path for path in paths if path not in self.logits]:
            self.logits |= zip(unread, self._read(unread), strict=True)
        return [_allowed(self.logits[fork.path], fork) for fork in forks]

    def _read(self, paths: list[Tokens]) -> Tensor:
        trunk, cached = len(self.trunk.tokens), self.cache.get_seq_length()
        rows: dict[Tokens, int] = {}
        for path in sorted(paths, key=len):
            # Logits are not kept, so a path's last token is read even if it has been before.
            known = len(path) - 1
            while path[:known] not in self.places:
                known -= 1
            for node in (path[: length + 1] for length in range(known, len(path))):
                self.places[node] = [*self.places[node[:-1]], cached + len(rows)]
                rows[node] = len(rows)
        dtype, device = self.model.dtype, self.model.device
        mask = torch.full((len(rows), cached + len(rows)), torch.finfo(dtype).min, dtype=dtype)
        mask[:, :trunk] = 0
        for node, row in rows.items():
            mask[row, self.places[node]] = 0
        return self.model.extend(
            self.cache,
            [node[-1] for node in rows],
            position_ids=torch.tensor([[trunk + len(node) - 1 for node in rows]], device=device),
            attention_mask=mask[None, None].to(device),
            logits_to_keep=torch.tensor([rows[path] for path in paths], device=device),
        )


def _allowed(logits: Tensor, fork: Fork) -> Floats:
    return logits[list(fork.allowed)].cpu().double().numpy()


def _chunks(forks: Sequence[Fork], size: int) -> Iterator[Sequence[Fork]]:
    return (forks[first : first + size] for first in range(0, len(forks), size))
