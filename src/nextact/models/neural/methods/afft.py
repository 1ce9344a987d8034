"""AFFT: Zhong et al., "Anticipative Feature Fusion Transformer for Multi-Modal Action
Anticipation", WACV 2023; its SA-Fuser.

Modalities are fused before anything is anticipated: at each step, a learned token reads them all
in a transformer. Its output goes to AVT's head, which is trained with mixup and smoothed labels.

Ours forecasts the streams' own features rather than the fused ones, which are still being learnt,
and has one width throughout. It smooths labels by 0.1, not 0.4, to keep its probabilities honest.
"""

from collections.abc import Sequence
from typing import ClassVar

from nextact.models.neural.fusion import Fusion, SelfAttention
from nextact.models.neural.methods.avt import AVT


class AFFT(AVT):
    """AVT after a transformer that fuses the modalities. `layers` counts the head's layers.

    Args:
        fuser_layers: The layers of the fuser.
    """

    own_objectives: ClassVar = {"smooth": 0.1, "mixup": 0.1}
    positive = (*AVT.positive, "fuser_layers")
    paper: ClassVar = {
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
