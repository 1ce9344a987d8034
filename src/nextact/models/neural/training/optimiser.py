"""One stage's optimiser and schedule, its average of the weights, and the best of them so far."""

import math
from collections.abc import Set
from copy import deepcopy
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from nextact.models.neural.settings import TrainingSettings
from nextact.models.neural.training.examples import Batch
from nextact.models.neural.training.stage import Losses, Stage


class Objective(nn.Module):
    """A stage's losses as one forward pass, which is what distributed training synchronises."""

    def __init__(self, network: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.network, self.stage = network, stage

    def wake(self) -> None:
        """Switch dropout on, but not in frozen parts."""
        self.network.train()
        for part in self.network.children():
            weights = list(part.parameters())
            if weights and not any(weight.requires_grad for weight in weights):
                part.eval()
        for part in self.network.modules():
            # cuDNN passes a gradient through a recurrent layer only in training mode.
            if isinstance(part, nn.RNNBase):
                part.train()

    def forward(self, batch: Batch) -> Losses:
        if not self.network.training:
            self.wake()
        return self.stage.losses(self.network, batch)


class Descent:
    """Takes the `steps` of one stage. `waited` counts the epochs since the `best` weights.

    The weights named in `fixed` learn in no stage, so they are never copied.
    """

    def __init__(
        self,
        accelerator: Accelerator,
        settings: TrainingSettings,
        network: nn.Module,
        stage: Stage,
        steps: int,
        fixed: Set[str],
    ) -> None:
        self.accelerator, self.settings, self.network = accelerator, settings, network.eval()
        self.fixed = fixed
        for name, weight in network.named_parameters():
            chosen = any(f"{name}.".startswith(f"{part}.") for part in stage.trains)
            weight.requires_grad_(name not in fixed and (chosen or not stage.trains))
        self.objective = accelerator.prepare_model(Objective(network, stage))
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimiser = _optimiser(self.weights, settings)
        self.averaged = deepcopy(network).to(self.weights[0].device) if settings.average else None
        self.steps, self.taken = steps, 0
        self.best: dict[str, Tensor] | None = None
        self.lowest, self.waited = math.inf, 0

    def step(self, loss: Tensor) -> bool:
        """Descend the loss. If it or its gradient is not finite, change nothing and say so."""
        self.optimiser.zero_grad()
        self.accelerator.backward(loss)
        norm = nn.utils.clip_grad_norm_(self.weights, self.settings.clip or math.inf)
        if not (loss + norm).isfinite():
            return False
        self.taken += 1
        share = schedule(self.taken, self.steps, self.settings.warmup)
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.learning_rate * share
        self.optimiser.step()
        if self.averaged is not None:
            # The decay starts low, so that a short run does not keep its random first weights.
            decay = min(self.settings.average, self.taken / (self.taken + 9))
            with torch.no_grad():
                means, latest = list(self.averaged.parameters()), list(self.network.parameters())
                torch._foreach_lerp_(means, latest, 1 - decay)  # type: ignore[arg-type]
        return True

    def result(self) -> nn.Module:
        """The network as it would be kept now."""
        if self.averaged is None:
            return self.network
        for kept, latest in zip(self.averaged.buffers(), self.network.buffers(), strict=True):
            kept.copy_(latest)
        return self.averaged

    def judge(self, held_out_loss: float) -> None:
        self.waited += 1
        if held_out_loss < self.lowest:
            self.best = deepcopy(self._changing(self.result()))
            self.lowest, self.waited = held_out_loss, 0

    def finish(self) -> None:
        """Leave the best weights in the network, or the last if none was judged."""
        self.network.load_state_dict(self.best or self._changing(self.result()), strict=False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "progress": {key: getattr(self, key) for key in ("taken", "best", "lowest", "waited")},
            "optimiser": self.optimiser.state_dict(),
            "latest": self._changing(self.network),
            "kept": self._changing(self.result()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state["progress"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.network.load_state_dict(state["latest"], strict=False)
        self.result().load_state_dict(state["kept"], strict=False)

    def _changing(self, network: nn.Module) -> dict[str, Tensor]:
        return {name: w for name, w in network.state_dict().items() if name not in self.fixed}


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the full rate at a step, from 1: a straight rise, then half a cosine."""
    rising = warmup * steps
    if step <= rising:
        return step / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps + 1 - rising))) / 2


def _optimiser(weights: list[nn.Parameter], settings: TrainingSettings) -> torch.optim.Optimizer:
    # Biases and the scales of norms are not decayed.
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, nesterov=True)
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)
