"""The layers that the methods share. B is the batch, T and M are lengths, and W is the width."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nextact.errors import InputError


def mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers with ReLU and dropout between them.

    Args:
        widths: The widths of the input, of each hidden layer, and of the output.
        dropout: The dropout probability after each hidden layer.

    Examples:
        >>> mlp(8, 32, 3)(torch.zeros(5, 8)).shape
        torch.Size([5, 3])
    """
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def learned(count: int, width: int) -> nn.Parameter:
    """(count, width) vectors to learn: queries, positions or a memory."""
    return nn.Parameter(torch.randn(count, width) * 0.5)


def sinusoid(values: Tensor, width: int) -> Tensor:
    """(..., width): sines and cosines of each value, at periods from 2 pi to 20,000 pi."""
    rates = torch.logspace(0, -4, math.ceil(width / 2)).to(values.device)
    angles = values[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1)[..., :width]


class Positions(nn.Module):
    """Adds a positional encoding to each step.

    Args:
        width: W, the width of a token.
        length: The most steps of a learned encoding. Without it, the encoding is sinusoidal.
    """

    def __init__(self, width: int, length: int | None = None) -> None:
        super().__init__()
        self.table = None if length is None else learned(length, width)

    def forward(self, x: Tensor) -> Tensor:
        """`x`, (..., T, W), with its positions added."""
        steps, width = x.shape[-2:]
        if self.table is None:
            return x + sinusoid(torch.arange(steps, device=x.device), width)
        return x + self.table[:steps]


class Attention(nn.Module):
    """Multi-head attention. A query that may see nothing reads zeros.

    Args:
        width: W, the width of a token.
        heads: The number of heads, which must divide the width.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"{heads} heads do not divide a width of {width}. Change either.")
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor | None = None) -> Tensor:
        """(B, T, W): what each query reads.

        Args:
            x: The queries, (B, T, W).
            memory: The keys and values, (B or 1, M, W).
            visible: A mask that broadcasts to (B, T, M), true where a query may attend.
        """
        parts = self.query(x), *self.key_value(memory).chunk(2, dim=-1)
        query, key, value = (p.unflatten(-1, (self.heads, -1)).transpose(1, 2) for p in parts)
        key, value = (part.expand(len(x), -1, -1, -1) for part in (key, value))
        if visible is None:
            read = F.scaled_dot_product_attention(query, key, value)
        else:
            visible = visible.unsqueeze(-3)
            blind = ~visible.any(dim=-1, keepdim=True)
            read = F.scaled_dot_product_attention(query, key, value, visible | blind) * ~blind
        mixed: Tensor = self.out(read.transpose(1, 2).flatten(2))
        return mixed


class _Layer(nn.Module):
    """Self-attention, cross-attention if asked for, then an MLP; each is residual."""

    def __init__(self, width: int, heads: int, dropout: float, post_norm: bool, cross: bool):
        super().__init__()
        self.own = Attention(width, heads)
        self.cross = Attention(width, heads) if cross else None
        self.mlp = mlp(width, 4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + cross))
        self.dropout = nn.Dropout(dropout)
        self.post_norm = post_norm

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None,
        memory: Tensor | None = None,
        visible: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        def with_positions(h: Tensor) -> Tensor:
            return h if positions is None else h + positions

        branches: list[Callable[[Tensor], Tensor]]
        branches = [lambda h: self.own(with_positions(h), with_positions(h), mask), self.mlp]
        if (cross := self.cross) is not None:
            branches.insert(1, lambda h: cross(with_positions(h), memory, visible))
        for branch, norm in zip(branches, self.norms, strict=True):
            if self.post_norm:
                x = norm(x + self.dropout(branch(x)))
            else:
                x = x + self.dropout(branch(norm(x)))
        return x


class _Transformer(nn.Module):
    cross_attends = False

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        dropout: float = 0.0,
        causal: bool = False,
        post_norm: bool = False,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _Layer(width, heads, dropout, post_norm, self.cross_attends) for _ in range(layers)
        )
        self.norm = nn.Identity() if post_norm else nn.LayerNorm(width)
        self.causal = causal

    def _run(self, x: Tensor, real: Tensor | None, *context: Tensor | None) -> Tensor:
        mask = _without_padding(causal_mask(x.shape[1], x.device) if self.causal else None, real)
        for layer in self.layers:
            x = layer(x, mask, *context)
        normed: Tensor = self.norm(x)
        return normed


class Encoder(_Transformer):
    """A transformer encoder.

    Args:
        width: W, the width of a token.
        layers: The number of layers.
        heads: The number of attention heads, which must divide the width.
        dropout: The dropout probability on each residual branch.
        causal: A step sees only itself and earlier ones.
        post_norm: Normalise after each residual sum, and not before each branch.

    Examples:
        >>> Encoder(8, layers=2, heads=2, causal=True)(torch.zeros(1, 5, 8)).shape
        torch.Size([1, 5, 8])
    """

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        """(B, T, W): each step in the context of the others.

        Args:
            x: The steps, (B, T, W).
            real: A padding mask, (B, T), false for the steps that nothing may read.
        """
        return self._run(x, real)


class Decoder(_Transformer):
    """A transformer decoder, whose queries attend to one another and to a memory.

    `width`, `layers`, `heads`, `dropout` and `post_norm` are as for `Encoder`. With `causal`, a
    query sees only itself and earlier ones.
    """

    cross_attends = True

    def forward(
        self,
        queries: Tensor,
        memory: Tensor,
        real: Tensor | None = None,
        visible: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """(B, T, W): what each query has read.

        Args:
            queries: (B, T, W), or (T, W) if they are the same for the whole batch.
            memory: (B, M, W).
            real: A padding mask, (B, M), false for the steps that nothing may read.
            visible: A mask, (T, M) or (B, T, M), true where a query may attend.
            positions: Added to the queries before each attention.
        """
        if queries.ndim == 2:
            queries = queries.expand(len(memory), -1, -1)
        return self._run(queries, None, memory, _without_padding(visible, real), positions)


def causal_mask(steps: int, device: torch.device) -> Tensor:
    """(steps, steps): true where the column is no later than the row."""
    return torch.ones(steps, steps, dtype=torch.bool, device=device).tril()


def _without_padding(visible: Tensor | None, real: Tensor | None) -> Tensor | None:
    if real is None:
        return visible
    return real[:, None] if visible is None else visible & real[:, None]
