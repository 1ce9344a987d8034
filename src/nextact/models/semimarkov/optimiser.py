"""Fitting small networks in NumPy, so that the default model needs no deep-learning library."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np

from nextact.utils.arrays import Floats, Ints

Weights = dict[str, Floats]

BATCH_SIZE = 256
# How much of Adam's moving averages is kept at each step: of the gradient, and of its square. The
# second is below the customary 0.999, whose memory would be longer than most of these fits.
BETA_1, BETA_2 = 0.9, 0.99
# Bounds the step where the gradient has been near zero.
EPSILON = 1e-7


class Adam:
    """The Adam optimiser, with a learning rate that falls linearly to zero.

    Args:
        weights: The arrays to update, in place.
        l2: The L2 penalty of each array, or of each of its rows.
        rate: The first learning rate, of all the arrays or of each.
        steps: How many updates there will be.
    """

    def __init__(
        self,
        weights: Weights,
        l2: Mapping[str, Floats | float],
        rate: Mapping[str, float] | float,
        steps: int,
    ) -> None:
        self._weights, self._l2 = weights, l2
        self._rates = rate if isinstance(rate, Mapping) else dict.fromkeys(weights, rate)
        self._steps, self._step = steps, 0
        self._moments = {name: np.zeros((2, *w.shape), w.dtype) for name, w in weights.items()}

    def step(self, gradients: Weights) -> None:
        """Make one update. It uses up `gradients` as scratch space."""
        self._step += 1
        bias_correction = math.sqrt(1 - BETA_2**self._step) / (1 - BETA_1**self._step)
        scale = (1 - self._step / (self._steps + 1)) * bias_correction
        for name, gradient in gradients.items():
            weights, (mean, square) = self._weights[name], self._moments[name]
            gradient += self._l2[name] * weights
            # The tiny term keeps unused weights from decaying into slow subnormal numbers.
            gradient += 1e-12
            mean *= BETA_1
            mean += (1 - BETA_1) * gradient
            square *= BETA_2
            square += (1 - BETA_2) * np.square(gradient, out=gradient)
            divisor = np.sqrt(square, out=gradient)
            divisor += EPSILON
            weights -= scale * self._rates[name] * np.divide(mean, divisor, out=divisor)


def minibatches(rows: Ints, steps: int, random: np.random.Generator) -> Iterator[Ints]:
    """`steps` batches, from as many shuffled passes over `rows` as that takes."""
    size = min(BATCH_SIZE, len(rows))
    queue = np.concatenate([random.permutation(rows) for _ in range(steps * size // len(rows) + 1)])
    return iter(queue[: steps * size].reshape(steps, size))


def search_grid(grid: tuple[float, ...], loss: Callable[[float], float], gain: float = 0) -> float:
    """Step from the middle of `grid`, either way, while `loss` falls by over the share `gain`."""
    loss, best = cache(loss), len(grid) // 2
    for step in (-1, 1):
        while 0 <= best + step < len(grid):
            if loss(grid[best + step]) >= (1 - gain) * loss(grid[best]):
                break
            best += step
    return grid[best]


def log_frequencies(labels: Ints, classes: int) -> Floats:
    """(classes, targets): of each column of `labels`."""
    counts = np.column_stack([np.bincount(each, minlength=classes) + 0.5 for each in labels.T])
    return np.asarray(np.log(counts / counts.sum(axis=0)), np.float32)


def softmax(logits: Floats) -> Floats:
    """A softmax of each column, in place. No probability is so small that it rounds to zero."""
    logits -= logits.max(axis=0, initial=-np.inf)
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits
