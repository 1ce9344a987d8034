"""What differs between two small pictures, apart from the camera's motion and exposure."""

import numpy as np

from nextact.errors import needs_extra
from nextact.utils.arrays import Array, Floats

with needs_extra("video", "Encoding video"):
    import cv2

# Every picture is scaled to this, whatever its shape.
SIZE = WIDTH, HEIGHT = 128, 96
PIXELS = np.dstack(np.meshgrid(range(WIDTH), range(HEIGHT))).astype(np.float32)
STILL = np.eye(2, 3, dtype=np.float32)

# A difference counts from this many levels of 255, and from this many times the usual one.
LEAST_DIFFERENCE, NOISE_FACTOR = 3.0, 5.0
# It counts in full from this share of the picture's brightness, so that shadows count for little.
FULL_CONTRAST = 0.25
# The camera is still if it moves no corner by this many pixels.
STILL_PIXELS = 0.15
# Pictures of a moving camera line up to about this many pixels.
MISALIGNMENT = 0.2

_LATTICE = np.s_[4::8, 4::8]
_CORNERS = PIXELS[:: HEIGHT - 1, :: WIDTH - 1]


def camera_motion(before: Array, now: Array, flow: Floats) -> Floats:
    """The affine map, as a 2 x 3 matrix, from where a point is `now` to where it was.

    It is `STILL` unless most of the `flow` agrees on it, and it lines the pictures up better.
    """
    points = PIXELS[_LATTICE].reshape(-1, 2)
    targets = points + flow[_LATTICE].reshape(-1, 2)
    if (usual := _median(np.abs(targets - points))) < STILL_PIXELS / 4:
        return STILL
    found, _ = cv2.estimateAffine2D(points, targets, method=cv2.LMEDS)
    if found is None or np.abs(displacement(found, _CORNERS)).max() < STILL_PIXELS:
        return STILL
    if _median(np.abs(points - displacement(found, points) - targets)) > usual / 2:
        return STILL
    errors = [cv2.norm(p, now, cv2.NORM_L1) for p in (aligned(before, found, now), before)]
    return found.astype(np.float32) if errors[0] < errors[1] else STILL


def displacement(camera: Array, pixels: Array) -> Floats:
    """How far the `camera`'s motion has carried each of these (..., 2) pixels."""
    moved: Floats = pixels - (pixels @ camera[:, :2].T + camera[:, 2])
    return moved


def chained(earlier: Array, later: Array) -> Floats:
    """The camera's motion over two steps."""
    both: Floats = earlier @ np.vstack([later, (0, 0, 1)])
    return both


def aligned(before: Array, camera: Array, beyond: Array, *, sharp: bool = False) -> Array:
    """`before` as the `camera` would see it now, with `beyond` where it has come to see more.

    `sharp` is for a picture that is aligned again and again, and would blur.
    """
    if camera is STILL:
        return before
    flags = (cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(before, camera, SIZE, beyond.copy(), flags, cv2.BORDER_TRANSPARENT)


def change(
    before: Floats, now: Floats, *, misaligned: float = 0.0, exposure: bool = True
) -> Floats:
    """How much each pixel of two RGB pictures differs, from 0 for noise to 1.

    Args:
        before: The earlier picture, as floats.
        now: The later one.
        misaligned: By how many pixels they may be out of line. Edges may differ accordingly.
        exposure: Pass over a change in the brightness of the whole picture.
    """
    if exposure:
        before = before * _median((now[_LATTICE] + 1) / (before[_LATTICE] + 1))
    difference: Array = cv2.blur(_strongest(cv2.absdiff(now, before)), (2, 2))
    noise = NOISE_FACTOR * _median(difference[_LATTICE]) if exposure else 0.0
    full = FULL_CONTRAST * float(now[_LATTICE].mean()) + 1
    # What changes most of the picture by that much is no noise.
    difference -= max(min(noise, full), LEAST_DIFFERENCE)
    if misaligned:
        difference -= misaligned * _strongest(
            cv2.morphologyEx(now, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        )
    return np.clip(difference / full, 0, 1)


def _median(values: Array) -> float:
    """On so few values, `np.median` takes several times as long."""
    ordered = np.sort(values, axis=None)
    return float(ordered[(values.size - 1) // 2] + ordered[values.size // 2]) / 2


def _strongest(colours: Array) -> Floats:
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
