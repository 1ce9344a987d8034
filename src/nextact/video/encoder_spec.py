"""Everything that decides a row of features, as one line that a saved model keeps."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from nextact.errors import InputError, needs_extra
from nextact.utils.files import PathLike
from nextact.video.digests import digest, text_digest

DEFAULT_ENCODER = "facebook/dinov2-small"
DEFAULT_RATE = 4.0
HIGHEST_RATE = 240.0
# Raise this with any change to sampling, resizing or pooling: it alters what a row means.
PREPROCESSING = 1

PROCESSOR_FILES = ("video_preprocessor_config.json", "preprocessor_config.json")
_LINE = re.compile(r"(.+) \(weights ([0-9a-f]+), preprocessing (\d+), (\d[\d.e-]*) Hz\)", re.DOTALL)


@dataclass(frozen=True)
class EncoderSpec:
    """An encoder's name or folder, a digest of its weights and settings, and rows a second."""

    encoder: str
    weights: str
    rate: float

    def __post_init__(self) -> None:
        _check_rate(self.rate)

    @classmethod
    def of(cls, encoder: PathLike | None = None, rate: float | None = None) -> EncoderSpec:
        """From a Hugging Face name, a folder, or the line that a stream or saved model keeps."""
        name = DEFAULT_ENCODER if encoder is None else str(encoder)
        if kept := cls.parse(name):
            if rate is not None and rate != kept.rate:
                raise InputError(f"The model was fitted on {kept}. Leave out --rate {rate:g}.")
            return kept
        rate = _check_rate(DEFAULT_RATE if rate is None else rate)
        name, _, weights = _locate(name)
        return cls(name, weights, rate)

    @classmethod
    def parse(cls, line: str | None) -> EncoderSpec | None:
        """The recipe that `str` wrote as this line; None for any other text."""
        if not (match := _LINE.fullmatch(line or "")):
            return None
        encoder, weights, preprocessing, rate = match.groups()
        if int(preprocessing) != PREPROCESSING:
            raise InputError(f"Features of {line} need a newer nextact. Upgrade it.")
        return cls(encoder, weights, float(rate))

    @property
    def key(self) -> str:
        """Names these features in the cache, wherever the weights are kept."""
        return text_digest(self.weights, PREPROCESSING, float(self.rate))[:16]

    def folder(self, moved_to: PathLike | None = None) -> Path:
        """Where the weights are, having made sure that they are the same ones."""
        name, folder, found = _locate(self.encoder if moved_to is None else moved_to)
        if found != self.weights:
            raise InputError(
                f"The model was fitted on {self}, but {name} has the weights {found}. "
                "Name the original with --encoder, or fit the model again."
            )
        return folder

    def __str__(self) -> str:
        rate = repr(float(self.rate)).removesuffix(".0")
        return f"{self.encoder} (weights {self.weights}, preprocessing {PREPROCESSING}, {rate} Hz)"


def _locate(name: PathLike) -> tuple[str, Path, str]:
    """An encoder's lasting name, its folder, and a digest of its settings and weights."""
    with needs_extra("video", "Encoding video"):
        from nextact.utils.pretrained import folder_of, lasting_name

    folder = folder_of(name, PROCESSOR_FILES)
    settings = filter(Path.exists, (folder / file for file in ("config.json", *PROCESSOR_FILES)))
    weights = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors"))
    return lasting_name(name), folder, digest([*settings, *weights])[:12]


def _check_rate(rate: float) -> float:
    if not 0 < rate <= HIGHEST_RATE:
        raise InputError(
            f"Cannot take {rate:g} rows a second. Give a --rate above 0, up to {HIGHEST_RATE:g}."
        )
    return float(rate)
