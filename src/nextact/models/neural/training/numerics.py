"""In what precision a network runs, and with which random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from nextact.utils.devices import is_quick_in_bfloat16

# Below this many weights, converting them at each step costs more than bfloat16 saves.
FEWEST_WEIGHTS_TO_MIX = {"cpu": 1_500_000, "cuda": 16_000_000}


def mixes_precision(precision: str, device: torch.device, network: nn.Module) -> bool:
    """Whether to train in bfloat16, which needs no loss scaling."""
    if precision != "auto":
        return precision == "bf16"
    weights = sum(weight.numel() for weight in network.parameters())
    return is_quick_in_bfloat16(device) and weights >= FEWEST_WEIGHTS_TO_MIX[device.type]


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[np.random.Generator]:
    """Seed torch from `key`, and yield a NumPy generator. The caller's state comes back after."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**62))
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            getattr(torch, other.type).set_rng_state(state, other)
        yield rng


@contextmanager
def exact_inference() -> Iterator[None]:
    """No gradients, and none of the rounding by which cuDNN would differ from a CPU."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
