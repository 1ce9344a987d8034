"""After RED: Gao, Yang and Nevatia, "RED: Reinforced Encoder-Decoder Networks for Action
Anticipation", BMVC 2017.

An LSTM encoder and decoder predict the features to come, which are then classified. Beside
regression and cross-entropy, REINFORCE rewards naming a new action soon after it starts.

The sizes and the schedule are unverified. Ours standardises the features that it predicts.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from nextact.models.neural.blocks import mlp
from nextact.models.neural.training import Losses, Stage
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
    WindowForecaster,
)


def earliness(guesses: Tensor, truth: Tensor) -> Tensor:
    """(B, n) rewards for n guesses, given the (B, 1 + n) classes now and at each of them.

    A right guess k steps after the action starts earns 1 / (k + 1). One that was already under
    way earns nothing.
    """
    steps = torch.arange(guesses.shape[1], device=guesses.device)
    started = torch.where(truth[:, 1:] != truth[:, :-1], steps, -1).cummax(dim=1).values
    return ((guesses == truth[:, 1:]) & (started >= 0)) / (steps - started + 1)


class EncoderDecoder(Architecture):
    """LSTMs that encode the window and decode the features to come, which are classified."""

    def __init__(self, layout: Layout, reward: float) -> None:
        super().__init__(layout)
        width = layout.width
        self.reward = reward
        self.encoder = nn.LSTM(width, width, batch_first=True)
        self.decoder = nn.LSTMCell(layout.features, width)
        self.to_features = nn.Linear(width, layout.features)
        self.classifier = layout.feature_classifier(width)
        self.baseline = mlp(width, width, 1)

    def roll_out(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's (B, T, W) states, and the (B, 1 + ahead, W) for now and each later step."""
        states, (hidden, cell) = self.encoder(tokens)
        future, cell = [hidden[0]], cell[0]
        for _ in range(self.layout.ahead):
            hidden, cell = self.decoder(self.to_features(future[-1]), (future[-1], cell))
            future.append(hidden)
        return states, torch.stack(future, dim=1)

    def forward(self, tokens: Tensor, present: Tensor) -> Anticipation:
        states, future = self.roll_out(tokens)
        codes = future[:, self.layout.slots]
        return Anticipation(self.classifier(self.to_features(codes)), codes, states)

    def learn(self, batch: TrainingBatch) -> tuple[Anticipation, Losses]:
        now, slots = self.layout.seen - 1, self.layout.slots
        states, future = self.roll_out(batch.seen[0])
        features = self.to_features(future)
        logits = self.classifier(features)  # (B, 1 + ahead, C)
        losses = {"future features": batch.errors(features, slice(now, None)).mean()}
        if not batch.pretraining:
            losses["action"] = batch.action_loss(logits[:, slots])
            losses |= self.reinforce(logits[:, 1:], future[:, 1:], batch["labels"][:, now:])
        return Anticipation(logits[:, slots], future[:, slots], states), losses

    def reinforce(self, logits: Tensor, future: Tensor, labels: Tensor) -> Losses:
        """Draw a guess for each later step, and favour those that earn more than expected."""
        log_probabilities = logits.float().log_softmax(dim=-1)
        noise = torch.empty_like(log_probabilities).exponential_().log()
        guesses = (log_probabilities - noise).argmax(dim=-1)  # (B, ahead): the Gumbel-max trick
        rewards = earliness(guesses, labels.argmax(dim=-1)) * labels[:, 1:].any(dim=-1)
        returns = rewards.flip(1).cumsum(dim=1).flip(1)
        advantage = returns - self.baseline(future.detach())[..., 0]
        chosen = log_probabilities.gather(-1, guesses[..., None])[..., 0]
        return {
            "reward": -self.reward * (advantage.detach() * chosen).mean(),
            "baseline": advantage.square().mean(),
        }


class RED(WindowForecaster):
    """The Reinforced Encoder-Decoder.

    Args:
        reward: The weight of the reward for being early.
        pretraining: The epochs of regression alone, as a multiple of `epochs`.
    """

    paper: ClassVar = {
        "width": 4096,
        "step": 0.25,
        "learning_rate": 1e-3,
        "pretraining": 1.0,
    }

    width: int = 128
    reward: float = 1.0
    pretraining: float = 0.25

    def architecture(self, layout: Layout) -> Architecture:
        return EncoderDecoder(layout, self.reward)

    def stages(self) -> list[Stage]:
        return self.with_pretraining("regression", self.pretraining)
