"""Letting what lies beside a stroke stand in for what it hides.

Leaving it out would shift the mix of tissue, and so the fit, whenever the stroke runs through one kind.
"""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask, Packed
from stainsvc.slides.labels import Label, is_tissue
from stainsvc.slides.points import Points, count_points

_REACHES = (1.5, 2, 3, 4)  # blocks, tried in turn; the middle of a wider stroke gets no stand-in
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_DIRECTIONS = _GOLDEN_ANGLE * np.arange(64 * len(_REACHES)).reshape(-1, 64)  # for each try, and each point of a block
_HOPS = [
    np.rint(reach * np.array([np.sin(angles), np.cos(angles)])).astype(np.intp)
    for reach, angles in zip(_REACHES, _DIRECTIONS, strict=True)
]


def with_stand_ins(points: Points, labels: NDArray[np.uint8]) -> tuple[Packed, Mask]:
    """The points' colours, with each one that was left out replaced by a nearby one, and which are then tissue.

    Both are flat. A point that finds no stand-in stays out.
    """
    _, rows, columns, slots = labels.shape
    is_hidden = labels > Label.BLURRED
    # What remains of a doubted band may be ink, which must not be multiplied.
    is_sound = count_points(labels == Label.DOUBTED) <= count_points(labels > Label.GLASS) // 4
    may_stand_in = ((labels != Label.UNSCANNED) & ~is_hidden & is_sound[..., np.newaxis]).ravel()
    words, tissue, hidden = points.words.flatten(), is_tissue(labels).ravel(), np.flatnonzero(is_hidden)
    for hops in _HOPS:
        _, row, column, slot = np.unravel_index(hidden, labels.shape)
        down, right = hops[0, slot].clip(-row, rows - 1 - row), hops[1, slot].clip(-column, columns - 1 - column)
        nearby = hidden + (down * columns + right) * slots
        found = may_stand_in[nearby]
        words[hidden[found]], tissue[hidden[found]] = words[nearby[found]], tissue[nearby[found]]
        hidden = hidden[~found]
    return words, tissue
