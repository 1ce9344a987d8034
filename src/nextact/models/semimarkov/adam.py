"""Minibatch descent in NumPy, so that the default model needs no deep-learning library."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np

from nextact.utils.arrays import Floats, Ints

Weights = dict[str, Floats]


class Adam:
    """Updates `weights` in place, at a rate that falls to zero over `steps`.

    `decay` is each array's penalty on its squared size.
    """

    def __init__(
        self,
        weights: Weights,
        decay: Mapping[str, Floats | float],
        rate: Mapping[str, float] | float,
        steps: int,
    ) -> None:
        self._weights, self._decay = weights, decay
        self._rates = rate if isinstance(rate, Mapping) else dict.fromkeys(weights, rate)
        self._steps, self._step = steps, 0
        self._moments = {name: np.zeros((2, *w.shape), w.dtype) for name, w in weights.items()}

    def step(self, gradients: Weights) -> None:
        """Uses up `gradients` as scratch space."""
        self._step += 1
        unbias = math.sqrt(1 - 0.99**self._step) / (1 - 0.9**self._step)
        share = (1 - self._step / (self._steps + 1)) * unbias
        for name, gradient in gradients.items():
            weights, (mean, square) = self._weights[name], self._moments[name]
            gradient += self._decay[name] * weights
            # The tiny term keeps unused weights from decaying into slow subnormal numbers.
            gradient += 1e-12
            mean *= 0.9
            mean += 0.1 * gradient
            square *= 0.99
            square += 0.01 * np.square(gradient, out=gradient)
            divisor = np.sqrt(square, out=gradient)
            divisor += 1e-7
            weights -= share * self._rates[name] * np.divide(mean, divisor, out=divisor)


def batches(rows: Ints, size: int, steps: int, random: np.random.Generator) -> Iterator[Ints]:
    """`steps` batches, from as many shuffled passes over `rows` as that takes."""
    size = min(size, len(rows))
    queue = np.concatenate([random.permutation(rows) for _ in range(steps * size // len(rows) + 1)])
    return iter(queue[: steps * size].reshape(steps, size))


def descend(
    choices: tuple[float, ...], loss: Callable[[float], float], margin: float = 0.0
) -> float:
    """Step from the middle choice, one way or the other, while the loss falls by this share."""
    loss, best = cache(loss), len(choices) // 2
    for step in (-1, 1):
        while 0 <= best + step < len(choices):
            if loss(choices[best + step]) >= (1 - margin) * loss(choices[best]):
                break
            best += step
    return choices[best]
