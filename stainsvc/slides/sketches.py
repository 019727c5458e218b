"""Knowing a picture again after it was converted, shrunk, recoloured or scanned anew, without keeping it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainsvc.base.arrays import Pixels

SKETCH_BYTES = 32

_SIDE, _WAVES = 48, 16
_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(_WAVES), np.arange(_SIDE) + 0.5))
_MOST_UNLIKE = 40  # bits of 256; copies differ by up to 5, other scanners' scans by 14 to 31, other tissue by over 100


def sketch_of(rgb: Pixels) -> NDArray[np.uint8]:
    """The signs of the 256 longest waves in a picture's brightness, packed."""
    grey = np.asarray(Image.fromarray(rgb).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), float)
    return np.packbits(_COSINES @ grey @ _COSINES.T > 0)


def is_among(sketch: NDArray[np.uint8], sketches: NDArray[np.uint8]) -> bool:
    """Whether any row of `sketches` shows the same tissue, in the same place and turned the same way."""
    return bool((np.bitwise_count(sketches ^ sketch).sum(axis=1) <= _MOST_UNLIKE).any())
