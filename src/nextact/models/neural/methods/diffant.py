"""After Zhong et al., "DiffAnt: Diffusion models for action anticipation", arXiv 2311.15991.

The future actions are embedded and noised. A decoder, given those latents, the noise level, its
queries and the encoded past, predicts the clean latents, and a predictor turns them into actions.
Denoising from noise gives many futures; from zeros, it gives one.

Ours keeps the embeddings at a fixed norm, so that they cannot collapse, and denoises towards the
mean embedding under the predictor's probabilities. Its encoder and lengths are those of our FUTR.
"""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch.nn.functional as F
from torch import Tensor, nn

from nextact.forecasts import Forecast, SampledForecast
from nextact.models.neural.blocks import learned, mlp, sinusoid
from nextact.models.neural.diffusion import denoised, fixed_noise, noised
from nextact.models.neural.losses import cross_entropy
from nextact.models.neural.segments.feature_forecaster import (
    FeatureForecaster,
    PastEncoder,
    share_error,
    shares_until_stop,
)
from nextact.models.neural.segments.forecaster import CutTime
from nextact.models.neural.segments.rollout import to_futures
from nextact.models.neural.training import Batch, Losses

LATENT = 16
# Against unit noise, a longer embedding would give its action away at nearly every level.
NORM = 2.0


class LatentDenoiser(nn.Module):
    """An encoder of the past, and a decoder that cleans a latent for each future segment."""

    def __init__(self, model: "DiffAnt") -> None:
        super().__init__()
        width = model.width
        self.past = PastEncoder(model)
        self.table, self.queries = learned(model.stop + 1, LATENT), learned(model.slots, width)
        self.enter, self.level = nn.Linear(LATENT, width), mlp(width, width, width)
        self.decoder = model.new_decoder()
        self.label, self.length = nn.Linear(width, model.stop + 1), nn.Linear(width, 1)

    def embeddings(self) -> Tensor:
        """(classes + 1, latent): the clean latent of each label."""
        return NORM * F.normalize(self.table, dim=1)

    def forward(self, memory: Tensor, latents: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, Q, latent) to the clean labels' logits (B, Q, classes + 1) and lengths (B, Q)."""
        level = self.level(sinusoid(30 * levels, self.queries.shape[1]))[:, None]
        out = self.decoder(self.enter(latents) + level + self.queries, memory)
        return self.label(out), self.length(out)[..., 0]

    def denoise(self, memory: Tensor, latents: Tensor, levels: Tensor) -> Tensor:
        """(B, Q, latent): the mean embedding under the predicted labels' probabilities."""
        return self.forward(memory, latents, levels)[0].softmax(-1) @ self.embeddings()


class DiffAnt(FeatureForecaster):
    """Samples futures by diffusion over action embeddings.

    Args:
        samples: The futures that it draws.
        denoising: The steps in which it draws each.
        deterministic: Give one future, from zeros in place of noise.
    """

    positive = (*FeatureForecaster.positive, "denoising")

    samples: int = 32
    denoising: int = 8
    deterministic: bool = False

    paper: ClassVar = {
        "rows": 512,
        "width": 256,
        "heads": 8,
        "decoder_layers": 4,
        "denoising": 100,
        "epochs": 100,
        "learning_rate": 5e-4,
        "blending": 0.0,
    }

    def build(self) -> LatentDenoiser:
        return LatentDenoiser(self)

    def losses(self, network: LatentDenoiser, batch: Batch) -> Losses:
        memory, embeddings = network.past(batch), network.embeddings()
        clean = embeddings[batch["labels"].clamp(min=0)]  # (B, Q, latent)
        labels, lengths = network(memory, *noised(clean))
        errors = labels.softmax(-1) @ embeddings - clean
        return {
            "recognition": cross_entropy(network.past.recognise(memory), batch["seen"]),
            "embedding": (errors.square() * (batch["labels"] >= 0)[..., None]).mean(),
            "labels": cross_entropy(labels, batch["labels"]),
            "lengths": share_error(lengths, batch["shares"]),
        }

    def answer(self, network: Any, batch: Batch, times: list[CutTime]) -> list[Forecast]:
        memories = network.past(batch)
        start = fixed_noise(self.seed, self.samples, self.slots, LATENT, device=memories.device)
        if self.deterministic:
            start = 0 * start[:1]
        forecasts: list[Forecast] = []
        for time, memory in zip(times, memories[:, None], strict=True):
            latents = denoised(partial(network.denoise, memory), start, self.denoising)
            logits, lengths = network(memory, latents, latents.new_zeros(len(latents)))
            labels = logits[..., : self.stop].argmax(-1).cpu().numpy()
            units = shares_until_stop(logits, lengths).cpu().numpy() * self.reach
            futures = to_futures(self.schema, time, labels, units)
            futures = replace(futures, reach=self.reach * time.unit)
            forecasts.append(SampledForecast(self.schema, time.now, futures, ends_at=time.ends_at))
        return forecasts
