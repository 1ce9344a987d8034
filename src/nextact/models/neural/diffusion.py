"""Denoising diffusion with a cosine schedule, for networks that predict the clean value."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

# From noisy values, (B, ...), and their noise levels, (B,), to a guess of the clean values.
Denoise = Callable[[Tensor, Tensor], Tensor]


def noised(clean: Tensor) -> tuple[Tensor, Tensor]:
    """Each of (B, ...) values at a random level from 0, which is clean, to 1, and those levels."""
    levels = torch.rand(len(clean), device=clean.device)
    angles = (levels * math.pi / 2).view(-1, *[1] * (clean.ndim - 1))
    return angles.cos() * clean + angles.sin() * torch.randn_like(clean), levels


def denoised(denoise: Denoise, start: Tensor, steps: int) -> Tensor:
    """DDIM without fresh noise: guess the clean values, and noise them again a level lower."""
    values = start
    for level, lower in pairwise(1 - step / steps for step in range(steps + 1)):
        clean = denoise(values, values.new_full((len(values),), level))
        before, after = level * math.pi / 2, lower * math.pi / 2
        noise = (values - math.cos(before) * clean) / math.sin(before)
        values = math.cos(after) * clean + math.sin(after) * noise
    return values


def fixed_noise(seed: int, *shape: int, device: torch.device) -> Tensor:
    """Standard normal values that are the same for every forecast and on every device."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)
