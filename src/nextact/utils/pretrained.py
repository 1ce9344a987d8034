"""Opening Hugging Face models. A model file names the one that it needs, so that is never code.

Callers import this module inside `needs_extra`. It imports transformers only to load something.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors import SafetensorError

from nextact.errors import InputError
from nextact.utils.files import PathLike
from nextact.utils.overwrite_guard import declare_inputs

WANTED_FILES = ["model*.safetensors", "*.json", "*.txt", "*.model"]
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model")
# Parts of a network that no forecast passes through.
UNUSED_WEIGHTS = ("pooler", "mask_token")


class PretrainedError(InputError):
    """A pretrained model cannot be found or used."""


def lasting_name(name: PathLike) -> str:
    """The name to keep in a model file: a folder's holds from any working directory."""
    folder = Path(name).expanduser()
    return str(folder.resolve() if folder.is_dir() else name)


def folder_of(name: PathLike, companions: Collection[str] = TOKENIZER_FILES) -> Path:
    """A folder as it is, or `owner/model[@revision]`, which is downloaded the first time.

    One of the `companions` must lie beside the weights.
    """
    with _opening(name):
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = _downloaded(str(name), companions)
        whole = _is_whole(folder, companions)
    declare_inputs(file for pattern in WANTED_FILES for file in folder.glob(pattern))
    if not whole:
        raise PretrainedError(
            f"{name} is not a whole model of the right kind: it needs config.json, one of "
            f"{', '.join(companions)}, and all its weights as safetensors, since a pickle can run "
            "code. Choose another, or save it again with save_pretrained()."
        )
    return folder


def load_config(folder: Path) -> Any:
    """The configuration in a folder from `folder_of`."""
    from transformers import AutoConfig

    with _loading(folder):
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def load_tokenizer(folder: Path) -> Any:
    """The tokenizer in a folder from `folder_of`."""
    from transformers import AutoTokenizer

    with _loading(folder):
        # A label that spells a special token stays text.
        return AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, split_special_tokens=True
        )


def load_network(auto_class: Any, folder: Path, dtype: Any = "float32") -> Any:
    """The network in a folder from `folder_of`, frozen and ready to answer."""
    with _loading(folder):
        network, report = auto_class.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            # The library's own choice, since a configuration may name a kernel to download.
            attn_implementation=None,
            output_loading_info=True,
        )
    # Missing weights would be drawn at random, differently in each run.
    missing = [key for key in report["missing_keys"] if not any(p in key for p in UNUSED_WEIGHTS)]
    if missing:
        raise PretrainedError(
            f"The model in {folder} has no weights for {min(missing)}. "
            "Save it whole, or choose one that was trained for this use."
        )
    return network.eval().requires_grad_(False)


def _downloaded(name: str, companions: Collection[str]) -> Path:
    repository, _, revision = name.partition("@")

    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=WANTED_FILES,
                local_files_only=offline,
            )
        )

    with suppress(OSError, ValueError):
        if _is_whole(folder := snapshot(offline=True), companions):
            return folder
    try:
        return snapshot(offline=False)
    except (HfHubHTTPError, LocalEntryNotFoundError, ValueError):
        raise
    except Exception as error:  # Each of the hub's transports has errors of its own.
        raise PretrainedError(
            f"The download of {name} to {constants.HF_HUB_CACHE} stopped: {_reason(error)}. "
            "Check the connection and that folder, and run it again."
        ) from error


def _is_whole(folder: Path, companions: Collection[str]) -> bool:
    config, index = folder / "config.json", folder / "model.safetensors.index.json"
    if not (config.is_file() and any((folder / name).is_file() for name in companions)):
        return False
    # A configuration, an adapter or a list of shards could each point to a pickle.
    redirects = "transformers_weights" in json.loads(config.read_bytes())
    if redirects or (folder / "adapter_config.json").exists():
        return False
    weights = ["model.safetensors"]
    if index.is_file():
        weights = list(json.loads(index.read_bytes())["weight_map"].values())
    return all(name.endswith(".safetensors") and (folder / name).is_file() for name in set(weights))


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


@contextmanager
def _opening(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ImportError, KeyError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise PretrainedError(
            f"Cannot open the model {name}: {_reason(error)}. "
            "Give a name on Hugging Face, or a folder made by save_pretrained()."
        ) from error


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    """Without the library's progress bar, and its list of the weights that go unused.

    It changes torch's default dtype meanwhile, and may draw random numbers, so other threads wait.
    """
    import torch
    import transformers

    from nextact.utils.torch_runtime import FLAGS_LOCK, seeded

    logging: Any = transformers.logging
    with _opening(folder), seeded(torch.device("cpu"), 0), FLAGS_LOCK:
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()
