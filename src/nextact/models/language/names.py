"""Sentence embeddings of action names, which put actions of like meaning close together."""

import json
from collections.abc import Iterable

import numpy as np

from nextact.errors import needs_extra
from nextact.models.language.wording import spoken
from nextact.utils.arrays import Floats
from nextact.utils.files import PathLike
from nextact.utils.progress import progress

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 64
MOST_TOKENS = 128


def embed_names(names: Iterable[str], encoder: PathLike = DEFAULT_ENCODER) -> Floats:
    """(names, width): a unit vector for each name, from a Hugging Face name or folder."""
    return NameEncoder(encoder).embed(names)


class NameEncoder:
    """A text encoder that is loaded once and used many times."""

    def __init__(self, encoder: PathLike = DEFAULT_ENCODER) -> None:
        with needs_extra("language", "Embedding names"):
            from transformers import AutoModel

            from nextact.utils import pretrained

        folder = pretrained.folder_of(encoder)
        self.tokenizer = pretrained.load_tokenizer(folder)
        network = pretrained.load_network(AutoModel, folder)
        self.network = network.get_encoder() if network.config.is_encoder_decoder else network
        # Sentence encoders say in this file if they were trained to sum up in the first token.
        pooling = folder / "1_Pooling" / "config.json"
        self.first_token = pooling.is_file() and json.loads(pooling.read_bytes()).get(
            "pooling_mode_cls_token"
        )

    def embed(self, names: Iterable[str]) -> Floats:
        import torch

        texts = [spoken(name) or "?" for name in names]
        vectors = np.zeros((len(texts), self.network.config.hidden_size), dtype=np.float32)
        if not texts:
            return vectors
        tokens = self.tokenizer(texts, truncation=True, max_length=MOST_TOKENS)["input_ids"]
        # Batches of one length need no padding.
        lengths = np.array([len(row) for row in tokens])
        alike = (np.flatnonzero(lengths == length) for length in np.unique(lengths))
        batches = [rows[i : i + BATCH] for rows in alike for i in range(0, len(rows), BATCH)]
        for rows in progress(batches, "Embedding names"):
            with torch.no_grad():
                states = self.network(torch.tensor([tokens[row] for row in rows]))[0]
            pooled = states[:, 0] if self.first_token else states.mean(dim=1)
            vectors[rows] = torch.nn.functional.normalize(pooled.float()).numpy()
        return vectors
