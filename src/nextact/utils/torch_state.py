"""Guards on torch's process-wide state, so that no thread changes the numbers of another."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import numpy as np
import torch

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
