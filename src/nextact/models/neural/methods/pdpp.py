"""Wang et al., "PDPP: Projected diffusion for procedure planning in instructional videos",
CVPR 2023.

A plan is T rows of (goal, action, observation). A U-Net along the rows denoises the actions, and
before every call the rest is projected back to what is known: the goal, the two ends, and zeros
between them. An MLP predicts the goal where it is not given.

Ours outputs only the actions, as softmaxes fitted by cross-entropy, whose optimum is the same mean
as that of squared error. Its MLP trains alongside, and each sample draws its own goal.
"""

from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp, sinusoid
from nextact.models.neural.diffusion import denoised, fixed_noise, noised
from nextact.models.neural.planning import NeuralPlanner, PlanRequest
from nextact.models.neural.training import Batch, Losses

LEVELS = 3


class Residual(nn.Module):
    """Two convolutions along the rows, with the noise level added between them."""

    def __init__(self, width: int, code: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(1, width), nn.Mish(), nn.Conv1d(width, width, 3, padding=1))
            for _ in range(2)
        )
        self.level = nn.Linear(code, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        change: Tensor = self.dropout(self.second(self.first(x) + self.level(level)[..., None]))
        return x + change


class UNet(nn.Module):
    """Each descent drops one row and widens by `growth`; each ascent undoes it."""

    def __init__(self, row: int, actions: int, width: int, growth: int, dropout: float) -> None:
        super().__init__()
        widths = [width * growth**level for level in range(LEVELS)]
        self.enter, self.level = nn.Linear(row, width), mlp(width, width, width)
        self.blocks = nn.ModuleList(Residual(w, width, dropout) for w in widths)
        self.descents = nn.ModuleList(nn.Conv1d(a, b, 2) for a, b in pairwise(widths))
        self.ascents = nn.ModuleList(nn.ConvTranspose1d(b, a, 2) for a, b in pairwise(widths))
        self.last = Residual(width, width, dropout)
        self.leave = nn.Linear(width, actions)

    def forward(self, rows: Tensor, levels: Tensor) -> Tensor:
        """(B, T, row) at (B,) noise levels to the logits of the clean actions, (B, T, actions)."""
        level = self.level(sinusoid(30 * levels, self.enter.out_features))
        steps = rows.shape[1]
        x = F.pad(self.enter(rows).transpose(1, 2), (0, max(LEVELS - steps, 0)))  # (B, W, T)
        skips = []
        for block, descend in zip(self.blocks, self.descents, strict=False):
            skips.append(block(x, level))
            x = descend(skips[-1])
        x = self.blocks[-1](x, level)
        for ascend in reversed(self.ascents):
            x = ascend(x) + skips.pop()
        logits: Tensor = self.leave(self.last(x, level)[..., :steps].transpose(1, 2))
        return logits


def projected(actions: Tensor, goal: Tensor, ends: Tensor) -> Tensor:
    """(B, T, row) from actions (B, T, actions), a one-hot goal (B, goals) and ends (B, 2, ends)."""
    seen = ends.new_zeros(len(actions), actions.shape[1], ends.shape[2])
    seen[:, [0, -1]] = ends
    return torch.cat([goal[:, None].expand(-1, actions.shape[1], -1), actions, seen], dim=2)


class PDPP(NeuralPlanner):
    """Plans by projected diffusion.

    Args:
        width: The width of the U-Net's first level.
        growth: How many times as wide each further level is.
        samples: The plans that it draws.
        denoising: The steps in which it draws each.
        end_weight: How many times the two ends count in the loss.
    """

    positive = (*NeuralPlanner.positive, "growth", "denoising")

    width: int = 64
    growth: int = 1
    samples: int = 32
    denoising: int = 10
    end_weight: float = 1.0
    learning_rate: float = 4e-3

    paper: ClassVar = {
        "width": 256,
        "growth": 2,
        "end_weight": 10.0,
        "dropout": 0.0,
        "average": 0.995,
        "epochs": 120,
        "epoch_size": 51200,
        "batch_size": 256,
        "learning_rate": 5e-4,
        "warmup": 1 / 6,
    }

    @property
    def goals(self) -> int:
        """The width of the one-hot goal, which is 1 where the data has no goals."""
        return max(len(self.schema.goals), 1)

    def build(self) -> nn.ModuleDict:
        actions, ends = self.codec.actions, self.codec.width
        unet = UNet(self.goals + actions + ends, actions, self.width, self.growth, self.dropout)
        return nn.ModuleDict({"unet": unet, "goal": mlp(2 * ends, self.width, self.goals)})

    def losses(self, network: Any, batch: Batch) -> Losses:
        actions, ends, known = batch["actions"], batch["states"], batch["goal"] >= 0
        guess = network.goal(ends.flatten(1))
        goal = torch.where(known, batch["goal"], guess.argmax(1))
        noisy, levels = noised(F.one_hot(actions, self.codec.actions).float())
        logits = network.unet(projected(noisy, F.one_hot(goal, self.goals), ends), levels)
        errors = F.cross_entropy(logits.transpose(1, 2), actions, reduction="none")  # (B, T)
        extra = (self.end_weight - 1) * errors[:, [0, -1]].sum(1)
        return {
            "actions": (errors.sum(1) + extra).mean(),
            "goal": (F.cross_entropy(guess, goal, reduction="none") * known).mean(),
        }

    def propose(self, network: Any, request: PlanRequest) -> tuple[Tensor, Tensor]:
        ends, count = request.ends.expand(self.samples, -1, -1), self.samples
        slices = (torch.arange(count, device=ends.device) + 0.5) / count
        below = network.goal(request.ends.flatten(1)).softmax(1).cumsum(1)[:, :-1]
        goals = (below < slices[:, None]).sum(1)
        if request.goal is not None:
            goals[:] = request.goal
        goal = F.one_hot(goals, self.goals)

        def denoise(noisy: Tensor, levels: Tensor) -> Tensor:
            clean: Tensor = network.unet(projected(noisy, goal, ends), levels).softmax(2)
            return clean

        noise = fixed_noise(self.seed, count, request.steps, self.codec.actions, device=ends.device)
        plans = denoised(denoise, noise, self.denoising).argmax(2)
        for step in (0, request.steps - 1):
            if (label := request.label(step)) is not None:
                plans[:, step] = label
        return plans, torch.full((count,), 1 / count, dtype=torch.float64)
