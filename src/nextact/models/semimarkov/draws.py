"""Random numbers that repeat from one forecast to the next, and unbiased thinning."""

from functools import lru_cache

import numpy as np

from nextact.utils.arrays import Floats, Ints, read_only

# The blocks of uniform numbers: one for what holds throughout a future, one for what is left of
# the actions under way, and from then on one for each new action.
EPISODE_BLOCK, PRESENT_BLOCK, FIRST_STEP_BLOCK = range(3)


@lru_cache(maxsize=512)
def stratified_uniforms(seed: int, samples: int, block: int) -> Floats:
    """(5, samples): a Latin hypercube, whose every row has one number in each equal part of 0 to 1.

    All forecasts use the same ones (common random numbers), which makes them repeatable, smooth in
    time, and more exact than independent draws.
    """
    bits = np.random.PCG64(seed).advance(block * 6 * samples)
    keys = np.random.Generator(bits).random((6, samples))
    return read_only((keys[1:].argsort(axis=1) + 0.01 + 0.98 * keys[0]) / samples)


def thinned(weights: Floats, count: int, offset: float = 0.5) -> tuple[Ints, Floats]:
    """The places of at most about `count` of `weights`, and their new weights, which sum to 1.

    It is systematic resampling, by the root of each weight so that unlikely ones live on.
    """
    roots = np.sqrt(weights)
    inclusion = np.minimum(roots * (count / roots.sum()), 1)
    kept = np.flatnonzero(np.diff(np.floor(inclusion.cumsum() + offset), prepend=0))
    weights = weights[kept] / inclusion[kept]
    return kept, weights / weights.sum()
