"""The numbers in a row that say how much moves, how and where.

Places are shares of the picture's width and height from its centre, and speeds are such shares a
second. Amounts are square roots, so that a hand's can be told from nothing beside a body's.
"""

import math
from collections.abc import Sequence

import numpy as np

from nextact.errors import needs_extra
from nextact.utils.arrays import Array, Floats
from nextact.video.change import HEIGHT, WIDTH
from nextact.video.motion import Movement

with needs_extra("video", "Encoding video"):
    import cv2

MOTION_WIDTH = 62
SPEED_EDGES = np.array([0.025, 0.05, 0.1, 0.2, 0.4, 0.8])
DIRECTIONS, GRID = 8, 4


def motion_values(movements: Sequence[Movement], recent: Floats) -> Floats:
    """The `movements` since the last row, then where a `MotionTracker`'s `recent` motion lies."""
    places, velocities, weights = (np.concatenate([m[i] for m in movements]) for i in range(3))
    cells = cv2.resize(recent, (GRID, GRID), interpolation=cv2.INTER_AREA).ravel() + 1e-9
    parts = [
        *_flow(places, velocities, weights / len(movements)),
        np.mean([movement.camera for movement in movements], axis=0),
        outline(recent),
        np.sqrt(cells / cells.sum()),
    ]
    return np.concatenate(parts)


def outline(weights: Floats) -> Floats:
    """A map's centre (x, y), its spread across and down, its slant, and its longest and shortest
    spread. An empty map counts as an even one.
    """
    moments = cv2.moments(weights if weights.max() > 1e-6 else np.ones_like(weights))
    total = moments["m00"]
    x, y = (moments["m10"] / total + 0.5) / WIDTH, (moments["m01"] / total + 0.5) / HEIGHT
    xx, yy = abs(moments["mu20"]) / total / WIDTH**2, abs(moments["mu02"]) / total / HEIGHT**2
    xy = moments["mu11"] / total / WIDTH / HEIGHT
    mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    axes = np.sqrt([mean + gap, abs(mean - gap)])
    return np.array([x - 0.5, y - 0.5, xx**0.5, yy**0.5, xy / (xx + yy + 1e-4), *axes])


def _flow(places: Floats, velocities: Floats, weights: Floats) -> list[Array]:
    shares = weights / (weights.sum() + 1e-5)  # A few stray pixels have no speed to speak of.
    speeds = np.hypot(velocities[:, 0], velocities[:, 1])
    centre, mean = shares @ places, shares @ velocities
    offsets, relative = places - centre, velocities - mean
    spread = shares @ offsets**2
    # How the velocity varies from place to place: a body that rises to the camera diverges.
    gradient = (relative.T * shares) @ offsets / (spread.sum() + 1e-3)
    divergence, curl = np.trace(gradient), gradient[1, 0] - gradient[0, 1]
    scatter = math.sqrt((shares @ relative**2).sum())
    effort = weights * speeds
    turns = np.arctan2(velocities[:, 1], velocities[:, 0]) / (2 * np.pi)
    sectors = np.round(turns * DIRECTIONS).astype(int) % DIRECTIONS
    return [
        np.sqrt([weights.sum(), effort.sum()]),
        np.array([shares @ speeds, math.hypot(*mean), scatter, divergence, abs(curl)]),
        np.array([*mean, *(shares @ np.abs(velocities)), mean @ centre, *gradient.ravel()]),
        np.array([*centre, *np.sqrt(spread)]),
        np.sqrt(np.bincount(SPEED_EDGES.searchsorted(speeds), weights, len(SPEED_EDGES) + 1)),
        np.sqrt(np.bincount(sectors, effort, DIRECTIONS)),
    ]
