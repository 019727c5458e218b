"""What OME metadata says of stored channels: which is which colour, and how many of their bits are used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import to_levels

_NAMES = {"red": 0, "r": 0, "green": 1, "g": 1, "blue": 2, "b": 2}
_COLORS = {"FF0000": 0, "00FF00": 1, "0000FF": 2}
_OVERSHOOT = 1.1  # of full scale, which lossy compression can cause


@dataclass(frozen=True)
class Channels:
    order: tuple[int, ...] = ()
    """Where red, green and blue are stored. Empty if that is not stated."""
    bits: int = 16
    """The low bits of a 16-bit value that are used."""

    def arranged(self, samples: NDArray[Any]) -> NDArray[Any]:
        """(H, W, channels) in RGB order, and scaled to 8 bits unless all 16 are used."""
        if self.order not in ((), (0, 1, 2)) and samples.shape[-1] >= 3:
            samples = samples[..., [*self.order, *range(3, samples.shape[-1])]]
        if samples.dtype.itemsize != 2 or not 8 <= self.bits < 16:
            return samples
        full = 2**self.bits - 1
        if samples[..., :3].max() > _OVERSHOOT * full:  # clipping them would give blank white
            raise ValueError(f"it has values beyond the {self.bits} SignificantBits that its OME-XML states")
        return to_levels(samples * np.float32(255 / full))


def rgb_order(names: Sequence[str], colors: Sequence[str]) -> tuple[int, ...]:
    """From the first three channels' names, or else their colours as RRGGBB, which are often only a default."""
    named = [next((_NAMES[w] for w in re.findall("[a-z]+", name.lower()) if w in _NAMES), None) for name in names[:3]]
    for found in named, [_COLORS.get(color.upper().lstrip("#")) for color in colors[:3]]:
        if set(found) == {0, 1, 2}:
            return tuple(found.index(channel) for channel in range(3))
    return ()
