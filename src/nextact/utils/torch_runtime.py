"""Where torch runs, and guards on its process-wide state. It needs torch, so import it on use."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import numpy as np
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


# There are two, so that forecasts need not wait for an epoch of training. Code that needs both
# takes the generator's first.
GENERATOR_LOCK, FLAGS_LOCK = RLock(), RLock()


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[np.random.Generator]:
    """Seed torch from `key`, and yield a NumPy generator. The caller's state comes back after.

    Layers draw their first weights and their dropout from one generator for the whole process, so
    threads take turns here.
    """
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**62))
    others, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
    with GENERATOR_LOCK, torch.random.fork_rng(others, device_type=kind):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            getattr(torch, other.type).set_rng_state(state, other)
        yield rng


@contextmanager
def exact_inference() -> Iterator[None]:
    """No gradients, and none of the rounding by which cuDNN would differ from a CPU.

    cuDNN's flags and torch's default dtype hold for the whole process, so threads take turns here.
    """
    with FLAGS_LOCK, torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
