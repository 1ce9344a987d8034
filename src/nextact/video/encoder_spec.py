"""From an encoder's name to its `EncoderSpec`, and from that back to the very same weights."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextact.errors import InputError, needs_extra, option
from nextact.timeline import EncoderSpec
from nextact.utils.files import PathLike
from nextact.video.cache import digest

DEFAULT_ENCODER = "facebook/dinov2-small"
DEFAULT_RATE = 4.0
HIGHEST_RATE = 240.0
# Versions of preprocessing. Any change to sampling, resizing or pooling alters what a row means,
# and so is a new one. A saved model's spec names its own, which `RowMaker` must go on making.
UNMAPPED_FRAMES = 1  # The whole frame, with HDR left as it is.
WHOLE_FRAMES = 2  # The whole frame, for clip models, which see motion themselves.
MOTION_AND_VIEWS = 5
PREPROCESSINGS = UNMAPPED_FRAMES, WHOLE_FRAMES, MOTION_AND_VIEWS
# For clip models that take any number of frames. Cost grows faster than the number does.
CLIP_LENGTH = 16

PROCESSOR_FILES = ("video_preprocessor_config.json", "preprocessor_config.json")


@dataclass(frozen=True, eq=False)
class ExportedSpec(EncoderSpec):
    """A spec whose network is at hand as the ONNX file `graph`.

    It makes the same rows, so it equals the `original`, shares its cache and is saved as that.
    """

    graph: Path

    @classmethod
    def of(cls, spec: EncoderSpec, graph: Path) -> "ExportedSpec":
        return cls(spec.name, spec.weights, spec.preprocessing, spec.rate, graph)

    @property
    def original(self) -> EncoderSpec:
        return EncoderSpec(self.name, self.weights, self.preprocessing, self.rate)

    def __eq__(self, other: object) -> bool:
        return other == self.original

    def __hash__(self) -> int:
        return hash(self.original)


def encoder_spec(encoder: PathLike | None = None, rate: float | None = None) -> EncoderSpec:
    """The spec for new features, from a Hugging Face name or a folder. It may download that."""
    rate = check_sampling_rate(DEFAULT_RATE if rate is None else rate)
    name, folder, weights = _locate(DEFAULT_ENCODER if encoder is None else encoder)
    is_clip = clip_length(read_config(folder)) > 1
    return EncoderSpec(name, weights, WHOLE_FRAMES if is_clip else MOTION_AND_VIEWS, rate)


def read_config(folder: Path) -> dict[str, Any]:
    """The settings of the encoder in `folder`."""
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read {folder / 'config.json'}. Save the encoder again."
        ) from error


def clip_length(config: Mapping[str, Any]) -> int:
    """The number of pictures that an encoder with this `config` takes at once."""
    config = config.get("vision_config") or config
    return CLIP_LENGTH if "frames_per_clip" in config else int(config.get("num_frames", 1))


def weights_folder(spec: EncoderSpec, moved_to: PathLike | None = None) -> Path:
    """Where the weights of `spec` are, having made sure that they are the same ones."""
    name, folder, found = _locate(spec.name if moved_to is None else moved_to)
    if found != spec.weights:
        raise InputError(
            f"The model was fitted on {spec}, but {name} has the weights {found}. "
            f"Name the original with {option('encoder')}, or fit the model again."
        )
    return folder


def check_spec(spec: EncoderSpec) -> None:
    """Refuse a `spec` whose rows this version cannot make."""
    if spec.preprocessing not in PREPROCESSINGS:
        raise InputError(f"Features of {spec} need a newer nextact. Upgrade it.")
    check_sampling_rate(spec.rate)


def check_sampling_rate(rate: float) -> float:
    """`rate`, if so many rows a second can be taken from video."""
    if not 0 < rate <= HIGHEST_RATE:
        remedy = f"Give a {option('rate')} above 0, up to {HIGHEST_RATE:g}."
        raise InputError(f"Cannot take {rate:g} rows a second. {remedy}")
    return float(rate)


def _locate(name: PathLike) -> tuple[str, Path, str]:
    """The name to keep for an encoder, its folder, and a digest of its settings and weights."""
    with needs_extra("video", "Encoding video"):
        from nextact.utils.pretrained import folder_of, lasting_name

    folder = folder_of(name, PROCESSOR_FILES)
    settings = filter(Path.exists, (folder / file for file in ("config.json", *PROCESSOR_FILES)))
    weights = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors"))
    return lasting_name(name), folder, digest([*settings, *weights])[:12]
