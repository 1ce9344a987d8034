"""A fusion, an architecture for each of its branches, and objectives, as one network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from nextact.models.neural.fusion import Fusion
from nextact.models.neural.training import Batch, Losses
from nextact.models.neural.windows.architecture import (
    Anticipation,
    Architecture,
    Layout,
    TrainingBatch,
)
from nextact.models.neural.windows.objectives import Objective


class WindowNetwork(nn.Module):
    """The network of every window method.

    Args:
        architecture: Makes one branch, from a layout with that branch's features.
        objectives: Each one's class and weight, by name.
    """

    def __init__(
        self,
        layout: Layout,
        fusion: Fusion,
        architecture: Callable[[Layout], Architecture],
        objectives: Mapping[str, tuple[type[Objective], float]],
    ) -> None:
        super().__init__()
        self.layout, self.fusion = layout, fusion
        self.weights = {name: weight for name, (_, weight) in objectives.items()}
        self.answering = [name for name, (kind, _) in objectives.items() if kind.answers]
        layouts = [
            replace(layout, features=sum(fusion.widths[modality] for modality in group))
            for group in fusion.groups
        ]
        self.branches: Any = nn.ModuleList(map(architecture, layouts))
        self.objectives: Any = nn.ModuleList(
            nn.ModuleDict({name: kind(own) for name, (kind, _) in objectives.items()})
            for own in layouts
        )

    def forward(self, rows: Tensor, present: Tensor) -> dict[str, Tensor]:
        """The (B, Q, C) logits as "action", and the prediction of each objective that answers."""
        inputs = self.fusion(rows, present)
        anticipations = [branch(*own) for branch, own in zip(self.branches, inputs, strict=True)]
        return self.combine(anticipations, [there for _, there in inputs])

    def combine(
        self, anticipations: Sequence[Anticipation], present: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Weigh the branches' answers. `present` is each one's (B, T)."""
        answers = [
            {"action": anticipation.logits} | {n: heads[n](anticipation) for n in self.answering}
            for anticipation, heads in zip(anticipations, self.objectives, strict=True)
        ]
        if len(answers) == 1:
            return answers[0]
        weights = self.fusion.weigh(
            torch.stack([anticipation.states[:, -1] for anticipation in anticipations], dim=1),
            torch.stack([there.any(dim=1) for there in present], dim=1),
        )
        return {
            name: torch.einsum("bm,mb...->b...", weights, torch.stack([a[name] for a in answers]))
            for name in answers[0]
        }

    def losses(self, batch: Batch, pretraining: bool) -> Losses:
        """Every loss, averaged over the branches."""
        batches = self._branch_batches(batch, pretraining)
        anticipations, terms = [], []
        for branch, heads, own in zip(self.branches, self.objectives, batches, strict=True):
            anticipation, losses = branch.learn(own)
            if not pretraining:
                for name, head in heads.items():
                    losses[name] = self.weights[name] * head.loss(head(anticipation), own)
            anticipations.append(Anticipation(*(part.detach() for part in anticipation)))
            terms.append(losses)
        losses = {name: torch.stack([own[name] for own in terms]).mean() for name in terms[0]}
        if len(terms) > 1 and not pretraining:
            # Each branch learns to answer alone, and only the weights learn from the mixture.
            fused = self.combine(anticipations, [own.seen[1] for own in batches])
            losses["fusion"] = batches[0].action_loss(fused["action"])
        return losses

    def validation_losses(self, batch: Batch) -> Losses:
        """The losses of the answers alone, made as they are in a forecast."""
        batches = self._branch_batches(batch, pretraining=False)
        anticipations = [b(*own.seen) for b, own in zip(self.branches, batches, strict=True)]
        answers = self.combine(anticipations, [own.seen[1] for own in batches])
        heads, own = self.objectives[0], batches[0]
        others = {name: heads[name].loss(answers[name], own) for name in self.answering}
        return {"action": own.action_loss(answers["action"])} | others

    def _branch_batches(self, batch: Batch, pretraining: bool) -> list[TrainingBatch]:
        rows, present = batch["rows"], batch["present"]
        parts = torch.split(rows, self.fusion.widths, dim=-1)
        batches = []
        inputs = self.fusion(rows, present)
        for group, (tokens, there) in zip(self.fusion.groups, inputs, strict=True):
            features = torch.cat([parts[m] for m in group], dim=-1)
            known = torch.cat([present[..., m, None].expand_as(parts[m]) for m in group], dim=-1)
            own = TrainingBatch(self.layout, batch, tokens, there, features, known, pretraining)
            batches.append(own)
        return batches
