"""After Chang et al., "Procedure planning in instructional videos", arXiv 1907.01172.

Two dynamics share a latent space. The forward one maps a state and an action to the next state.
The conjugate one, a GRU, maps a state and the actions before it to the next action. A beam search
takes its proposals from the second, follows them through the first, and ends near the goal.

Ours ranks a plan by its likelihood as well as by its distance from the goal, counted in the forward
model's usual errors. It trains on the states that it predicts, as the search will meet them. A
state that is a label shows the action just done, and a goal that is a label ends every plan.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.planning import NeuralPlanner, PlanRequest
from nextact.models.neural.training import Batch, Losses


class DualDynamics(nn.Module):
    """An encoder of states, the forward dynamics and the conjugate dynamics."""

    usual_error: Tensor  # of the forward model

    def __init__(self, ends: int, actions: int, width: int, dropout: float) -> None:
        super().__init__()
        # States have a fixed norm, so that shrinking them cannot make them easy to predict.
        norm = nn.LayerNorm(width, elementwise_affine=False)
        self.encode = nn.Sequential(mlp(ends, width, width, dropout=dropout), norm)
        self.register_buffer("usual_error", torch.tensor(1.0))
        self.action = nn.Embedding(actions, width)
        self.dynamics = nn.Sequential(mlp(2 * width, width, width), norm)
        self.conjugate = nn.GRUCell(2 * width, width)
        self.choose = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, actions))

    def suggest(self, state: Tensor, previous: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The next action's logits (B, actions) and the new memory, from three (B, W) inputs."""
        memory = self.conjugate(torch.cat([state, previous], 1), memory)
        return self.choose(memory), memory

    def advance(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The state after an action, and that action's code; each (B, W)."""
        code = self.action(action)
        return self.dynamics(torch.cat([state, code], 1)), code


class DDN(NeuralPlanner):
    """The Dual Dynamics Network.

    Args:
        width: The width of a state.
        beam: The plans that the search keeps.
        pull: The weight of the distance from the goal in a plan's rank.
        state_weight: The weight of the forward model's loss.
    """

    intermediate = True
    positive = (*NeuralPlanner.positive, "beam")

    width: int = 96
    beam: int = 128
    pull: float = 1.5
    state_weight: float = 1.0
    learning_rate: float = 4e-3

    paper: ClassVar = {"width": 128, "learning_rate": 1e-4, "epochs": 200}

    def build(self) -> DualDynamics:
        return DualDynamics(self.codec.width, self.codec.actions, self.width, self.dropout)

    def losses(self, network: DualDynamics, batch: Batch) -> Losses:
        actions, seen = batch["actions"], network.encode(batch["states"])  # (B, T), (B, T + 1, W)
        state = seen[:, 0]
        previous = memory = torch.zeros_like(state)
        choices, states = [], []
        for action in actions.unbind(1):
            logits, memory = network.suggest(state, previous, memory)
            state, previous = network.advance(state, action)
            choices.append(logits)
            states.append(state)
        error = F.mse_loss(torch.stack(states, 1), seen[:, 1:].detach())
        if network.training:
            network.usual_error.lerp_(error.detach() + 1e-4, 0.1)
        return {
            "actions": F.cross_entropy(torch.stack(choices, 2), actions),
            "states": self.state_weight * error,
        }

    def propose(self, network: DualDynamics, request: PlanRequest) -> tuple[Tensor, Tensor]:
        state, goal = network.encode(request.ends).unbind(1)  # each (1, W)
        previous = memory = torch.zeros_like(state)
        scores, plans = state.new_zeros(1), state.new_zeros(1, 0, dtype=torch.long)
        for _ in range(request.steps):
            logits, memory = network.suggest(state, previous, memory)
            totals = scores[:, None] + logits.log_softmax(1)
            plans, scores, kept = request.beam_step(plans, totals, self.beam)
            (state, previous), memory = network.advance(state[kept], plans[:, -1]), memory[kept]
        if request.last is None:
            scores = scores - self.pull * (state - goal).square().mean(1) / network.usual_error
        return plans, scores.softmax(0)
