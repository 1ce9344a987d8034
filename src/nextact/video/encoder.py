"""A Hugging Face image or clip model, as a function from pictures to one row each."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from nextact.errors import InputError, needs_extra
from nextact.utils.arrays import Array
from nextact.video.encoder_spec import PROCESSOR_FILES

with needs_extra("video", "Encoding video"):
    import torch
    import transformers
    from torch.nn.functional import interpolate

    from nextact.utils.pretrained import load_network
    from nextact.utils.torch_runtime import find_device, is_quick_in_bfloat16

# For clip models that take any number of frames. Cost grows faster than the number does.
CLIP_LENGTH = 16
PICTURES_IN_A_GPU_BATCH = 64
SMALL_MODEL_WEIGHTS = 50_000_000
BILINEAR = 2


class VideoEncoder:
    """The frozen model in `folder`, on `device` or else on a GPU if there is one.

    It sees the whole frame, scaled to the model's input size: a crop would cut off the hands. A row
    holds the model's summary of the picture, if it makes one, then the mean of its patches.

    Attributes:
        size: The height and width of a prepared picture.
        length: The number of pictures in a clip, and 1 for an image model.
        batch: The number of clips that are best encoded at once.
        mixed: Whether it runs in bfloat16.
    """

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.device = find_device(device or "auto")
        self.model = _load(folder)
        self.mixed = is_quick_in_bfloat16(self.device)
        if self.mixed:
            _mix_precision(self.model, self.device)
        self.model.to(self.device)
        config = self.model.config
        takes_any_length = hasattr(config, "frames_per_clip")
        self.length: int = CLIP_LENGTH if takes_any_length else getattr(config, "num_frames", 1)
        # A CPU gains nothing from batches, and without them a live row is the same to the bit.
        # Threads that share a small frame all stall if a core is busy, so each takes its own.
        on_cpu = self.device.type == "cpu"
        self._frame_per_core = on_cpu and self.model.num_parameters() < SMALL_MODEL_WEIGHTS
        self.batch = 1 if on_cpu else max(PICTURES_IN_A_GPU_BATCH // self.length, 1)
        if self._frame_per_core:
            self.batch = torch.get_num_threads()
            self._workers = ThreadPoolExecutor(self.batch, "encoder", torch.set_num_threads, (1,))
        self._options = {"skip_predictor": True} if config.model_type == "vjepa2" else {}
        names = [name for name, _ in self.model.named_parameters()]
        has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
        self._first_patch = has_class_token + getattr(config, "num_register_tokens", 0)

        file = next(filter(Path.exists, (folder / name for name in PROCESSOR_FILES)))
        processor = json.loads(file.read_bytes())
        self.size = _input_size(processor)
        self._resample = "bilinear" if processor.get("resample") == BILINEAR else "bicubic"
        self._gain, self._offset = (
            torch.tensor(values, dtype=torch.float32, device=self.device)
            for values in _normalisation(processor)
        )

    def prepare(self, picture: Array) -> Array:
        """Scale (height, width, 3) bytes to the model's size, as Pillow would but sooner."""
        pixels = torch.from_numpy(np.require(picture, requirements=["C", "W"]))
        batch = pixels[None].permute(0, 3, 1, 2)
        scaled = interpolate(batch, self.size, mode=self._resample, antialias=True)
        return scaled[0].permute(1, 2, 0).numpy()

    def encode(self, clips: Sequence[Sequence[Array]]) -> Array:
        """(clips, width) in float16, from `length` prepared pictures a clip."""
        if not self._frame_per_core:
            return self._encode_batch(clips)
        threads = torch.get_num_threads()
        try:
            return np.concatenate(list(self._workers.map(self._encode_batch, zip(clips))))
        finally:
            torch.set_num_threads(threads)  # A new worker also set the default for later threads.

    @torch.inference_mode()
    def _encode_batch(self, clips: Sequence[Sequence[Array]]) -> Array:
        pixels = torch.from_numpy(np.array(clips)).to(self.device)  # (clips, length, H, W, 3)
        inputs = (pixels * self._gain + self._offset).permute(0, 1, 4, 2, 3)
        with torch.autocast(self.device.type, torch.bfloat16) if self.mixed else nullcontext():
            output = self.model(inputs[:, 0] if self.length == 1 else inputs, **self._options)
        return self._pooled(output).to("cpu", torch.float16).numpy()

    def _pooled(self, output: Any) -> torch.Tensor:
        hidden: torch.Tensor = output.last_hidden_state.float()
        if hidden.ndim == 4:  # A convolutional network: (clips, width, rows, columns).
            return hidden.mean((2, 3))
        patches = hidden[:, self._first_patch :].mean(1)
        summary = hidden[:, 0] if self._first_patch else getattr(output, "pooler_output", None)
        return patches if summary is None else torch.cat([summary.float(), patches], 1)


def _load(folder: Path) -> Any:
    model = load_network(transformers.AutoModel, folder)
    model = getattr(model, "vision_model", model)
    if not model.main_input_name.startswith("pixel_values"):
        raise InputError(f"The encoder in {folder} does not take pictures. Choose another.")
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0
    return model


def _mix_precision(model: torch.nn.Module, device: torch.device) -> None:
    """Convert the weights that autocast would convert at each call, but for the first layer's.

    bfloat16 cannot tell dark pixel values apart, so that layer stays in float32.
    """
    kinds = torch.nn.Linear, torch.nn.Conv2d, torch.nn.Conv3d
    first, *rest = (layer for layer in model.modules() if isinstance(layer, kinds))
    first.forward = torch.autocast(device.type, enabled=False)(first.forward)  # type: ignore[method-assign]
    first.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    for layer in rest:
        layer.bfloat16()


def _input_size(processor: dict[str, Any]) -> tuple[int, int]:
    cropped = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = cropped or processor.get("size") or 224
    if isinstance(size, int):
        return size, size
    edge = size.get("shortest_edge") or size.get("longest_edge")
    return size.get("height") or edge, size.get("width") or edge


def _normalisation(processor: dict[str, Any]) -> tuple[Array, Array]:
    """The gain and offset that turn a byte into what the model was trained on."""
    scale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    normalised = processor.get("do_normalize", True)
    mean = np.array((normalised and processor.get("image_mean")) or 0.0, ndmin=1)
    std = np.array((normalised and processor.get("image_std")) or 1.0, ndmin=1)
    return scale / std, -(mean + bool(processor.get("offset"))) / std
