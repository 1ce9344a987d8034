"""From HDR (HLG or PQ, in BT.2020 colours) to the ordinary pictures that encoders know.

The transfer functions are those of ITU-R BT.2100. Diffuse white is 203 cd/m2, as in BT.2408.
"""

from functools import cache

import numpy as np

from nextact.utils.arrays import Array, Floats

# The numbers of these transfer functions in a video's header.
PQ, HLG = 16, 18
WHITE_NITS, HLG_PEAK_NITS = 203.0, 1000.0
# Light up to this share of white is kept as it is. All that is brighter is eased into the rest.
KNEE = 0.8
DISPLAY_GAMMA = 2.4
LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_mapped(signal: Array, transfer: int) -> Array:
    """(height, width, 3) bytes, from as many 16-bit values whose `transfer` is `PQ` or `HLG`."""
    light = _linear(transfer)[signal]
    if transfer == HLG:
        light *= (light @ LUMINANCE)[..., None] ** 0.2 * (HLG_PEAK_NITS / WHITE_NITS)
    light = np.maximum(light @ TO_BT709.T, 0)
    # One factor for the three colours keeps a highlight's hue.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], KNEE))
    eased = KNEE + (1 - KNEE) * (peak - KNEE) / (peak - KNEE + 1 - KNEE)
    light *= (eased / peak)[..., None]
    picture: Array = (255 * light ** (1 / DISPLAY_GAMMA) + 0.5).astype(np.uint8)
    return picture


@cache
def _linear(transfer: int) -> Floats:
    """For each 16-bit value: HLG's scene light from 0 to 1, or PQ's light as a share of white."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        root = signal ** (1 / 78.84375)
        share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        light = share * 10_000 / WHITE_NITS
    return light.astype(np.float32)
