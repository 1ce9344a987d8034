"""From a decoder's Q queries, each of which stands for one future segment, to a timeline."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nextact.models.neural.losses import cross_entropy


def share_error(lengths: Tensor, shares: Tensor) -> Tensor:
    """The squared error of a softmax of (B, Q) lengths over the real pieces, summed over them."""
    predicted = lengths.float().masked_fill(shares == 0, -1e9).softmax(-1)
    return (predicted - shares).square().sum(-1).mean()


def shares_until_stop(logits: Tensor, lengths: Tensor) -> Tensor:
    """(B, Q): each query's share of the horizon, given (B, Q, classes + 1) logits of its label.

    The last before the first stop has an infinite one, which hides those after it.
    """
    goes_on = (logits[:, 1:].argmax(-1) < logits.shape[-1] - 1).cumprod(1).bool()  # (B, Q - 1)
    shares = lengths.float().masked_fill(~F.pad(goes_on, (1, 0), value=True), -torch.inf).softmax(1)
    return shares.masked_fill(~F.pad(goes_on, (0, 1)), torch.inf)


def coverage(starts: Tensor, ends: Tensor, blur: float, cells: int) -> Tensor:
    """(B, cells, Q): the probability that each of (B, Q) segments covers each cell from 0 to 1.

    A boundary's log is taken to be logistic with the scale `blur`, so far ones are the vaguest.
    """
    middles = (torch.arange(cells, device=starts.device)[:, None] + 0.5) / cells

    def passed(bounds: Tensor) -> Tensor:
        beyond = middles.log() - bounds[:, None].clamp(1e-9, 1e9).log()
        return (beyond / max(blur, 1e-6)).sigmoid()

    return passed(starts) - passed(ends)


def timeline_error(probabilities: Tensor, future: Tensor) -> Tensor:
    """The cross-entropy of (B, cells, classes) probabilities against (B, cells) labels."""
    return cross_entropy((probabilities + 1e-4).log(), future)
