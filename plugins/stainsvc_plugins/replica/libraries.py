"""What the libraries' two algorithms have in common."""

from typing import Literal

import numpy as np

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.base.records import Array, Record

Library = Literal["torchstain", "torchstain-torch", "staintools", "tiatoolbox"]
TORCHSTAIN = ("torchstain", "torchstain-torch")  # its NumPy and torch backends


class Measured(Record):
    """All that a library takes from one image."""

    basis: Array
    """Macenko's stain matrix, or Reinhard's means."""
    scales: Array
    """Macenko's 99th percentiles, or Reinhard's deviations."""


def convert(colors: Pixels | Floats, conversion: Literal["RGB2LAB", "LAB2RGB"]) -> Pixels | Floats:
    """(N, 3) colours through OpenCV, whose 8-bit CIELAB rounds in ways that no formula gives."""
    import cv2  # slow to load, and not needed to list the method

    return np.asarray(cv2.cvtColor(np.ascontiguousarray(colors[np.newaxis]), getattr(cv2, f"COLOR_{conversion}"))[0])
