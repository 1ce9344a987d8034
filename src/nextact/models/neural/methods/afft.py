"""AFFT: Zhong et al., "Anticipative Feature Fusion Transformer for Multi-Modal Action
Anticipation", WACV 2023; its SA-Fuser.

Modalities are fused before anything is anticipated: at each step, a learned token reads them all
in a transformer. Its output goes to AVT's head, which is trained with mixup and smoothed labels.

Ours forecasts the streams' own features rather than the fused ones, which are still being learnt,
and has one width throughout. It smooths labels by 0.1, not 0.4, to keep its probabilities honest.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from nextact.models.neural.methods.avt import AVT
from nextact.models.neural.windows.fusion import Fusion, SelfAttention


class AFFT(AVT):
    """The fuser has `fuser_layers`, and the head has `layers`."""

    own_objectives: ClassVar[Mapping[str, float]] = {"smooth": 0.1, "mixup": 0.1}
    positive = (*AVT.positive, "fuser_layers")
    paper: ClassVar[Mapping[str, Any]] = {
        **AVT.paper,
        "steps": 16,
        "fuser_layers": 6,
        "objectives": "smooth:0.4",
    }

    fusion: str = "attention"
    fuser_layers: int = 1

    def new_fusion(self, widths: Sequence[int]) -> Fusion:
        if self.fusion != "attention":
            return super().new_fusion(widths)
        return SelfAttention(widths, self.width, self.dropout, self.fuser_layers, self.heads)
