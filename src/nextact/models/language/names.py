"""Sentence embeddings of action names, which put actions of like meaning close together."""

import json
import weakref
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from nextact.errors import needs_extra
from nextact.models.language.text import as_words
from nextact.utils.arrays import Floats, read_only
from nextact.utils.files import PathLike
from nextact.utils.progress import progress

with needs_extra("language", "Embedding names"):
    import torch
    import transformers

    from nextact.utils import pretrained
    from nextact.utils.torch_runtime import exact_inference

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 64
MOST_TOKENS = 128


def embed_names(names: Iterable[str], encoder: PathLike = DEFAULT_ENCODER) -> Floats:
    """Embed names with a pretrained text encoder. It needs the extra `language`.

    Args:
        names: The texts to embed, such as `data.vocabulary`. `cut_tomato` reads as "cut tomato".
        encoder: Its name on Hugging Face, which is downloaded once, or its folder.

    Returns:
        An array with a unit vector for each name.

    Raises:
        InputError: The encoder cannot be found or opened.
    """
    return NameEncoder(encoder).embed(names)


class NameEncoder:
    """A text encoder that is loaded once and used many times. It is pickled by name."""

    def __init__(self, encoder: PathLike = DEFAULT_ENCODER) -> None:
        folder = pretrained.folder_of(encoder)
        self.tokenizer = pretrained.load_tokenizer(folder)
        network = pretrained.load_network(transformers.AutoModel, folder)
        self.network = network.get_encoder() if network.config.is_encoder_decoder else network
        # Sentence encoders say in this file if they were trained to pool in the first token.
        pooling = folder / "1_Pooling" / "config.json"
        modes = json.loads(pooling.read_bytes()) if pooling.is_file() else {}
        self.name, self.cls_pooling = encoder, modes.get("pooling_mode_cls_token")
        # The first truncation reconfigures the tokenizer, so it comes before any thread shares it.
        self._tokens(["?"])

    def __reduce__(self) -> tuple[type, tuple[PathLike]]:
        return NameEncoder, (self.name,)

    def embed(self, names: Iterable[str]) -> Floats:
        """(names, width): a unit vector for each name."""
        texts = [as_words(name) or "?" for name in names]
        vectors = np.zeros((len(texts), self.network.config.hidden_size), dtype=np.float32)
        if not texts:
            return vectors
        tokens = self._tokens(texts)
        # Batches of one length need no padding.
        lengths = np.array([len(row) for row in tokens])
        alike = (np.flatnonzero(lengths == length) for length in np.unique(lengths))
        batches = [rows[i : i + BATCH] for rows in alike for i in range(0, len(rows), BATCH)]
        for rows in progress(batches, "Embedding names"):
            with exact_inference():
                states = self.network(torch.tensor([tokens[row] for row in rows]))[0]
            pooled = states[:, 0] if self.cls_pooling else states.mean(dim=1)
            vectors[rows] = torch.nn.functional.normalize(pooled.float()).numpy()
        return vectors

    def embed_one(self, name: str) -> Floats:
        """The vector of one name, which does not depend on a batch and so is memoised."""
        return _embedding(weakref.ref(self), name)

    def _tokens(self, texts: list[str]) -> Any:
        return self.tokenizer(texts, truncation=True, max_length=MOST_TOKENS)["input_ids"]


# Successive forecasts read the same names. The memo is kept apart, as a fitted model never changes,
# and its weak reference lets an encoder be freed.
@lru_cache(maxsize=4096)
def _embedding(encoder: Any, name: str) -> Floats:
    return read_only(encoder().embed([name])[0])
