"""Choosing where torch runs. This module needs torch, so import it on use."""

import torch

from nextact.errors import InputError


def find_device(name: str = "auto") -> torch.device:
    """The device of that name; for "auto", CUDA, else MPS, else the CPU."""
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"Cannot use the device {name!r}: {str(error).splitlines()[0].rstrip('.')}. "
            'Choose "auto", "cpu", or a "cuda" or "mps" device that this machine has.'
        ) from None


def is_quick_in_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
