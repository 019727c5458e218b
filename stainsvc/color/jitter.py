"""Colour maps that run where the pixels are: one formula for NumPy, and for batches of tensors on any device."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np

from stainsvc.base.arrays import copy_rgb, is_tensor, namespace, reuse_freed_memory
from stainsvc.color.colormap import ColorMap
from stainsvc.color.pictures import Picture, cast, has_levels

_CPU_PIXELS = 1 << 14  # at a time, which keeps the formula's temporaries in the processor's cache
_GPU_PIXELS = 1 << 23  # 100 MB for each temporary


class Jitter(ColorMap):
    """A ColorMap whose fields are all numbers, and whose `map_colors` also takes float32 arrays and tensors.

    Write it with `namespace`, `like` and `mix` of `stainsvc.base.arrays`, and with channels as axis -1. For a batch,
    `rgb` is (B, N, 3), and each field is an array that broadcasts against it: (B, 1, 1), (B, 1, 3) or (B, rows, 3).
    """

    @classmethod
    def stacked(cls, jitters: Sequence[Self]) -> Self:
        fields = {name: [np.atleast_2d(getattr(each, name)) for each in jitters] for name in cls.model_fields}
        return cls.model_construct(None, **{name: np.stack(values) for name, values in fields.items()})


def apply_jitters(jitters: Sequence[Jitter], rgb: Picture) -> Picture:
    """Map (B, N, 3) pixels, each row by its own jitter, in float32."""
    mapped = namespace(rgb).empty_like(rgb)
    reuse_freed_memory()
    if not is_tensor(rgb):
        for jitter, source, target in zip(jitters, rgb, mapped, strict=True):
            for start in range(0, len(source), _CPU_PIXELS):
                run = slice(start, start + _CPU_PIXELS)
                copy_rgb(_map(jitter, np.asfortranarray(source[run])), target[run])
        return mapped
    kinds: dict[type[Jitter], list[int]] = defaultdict(list)
    for index, jitter in enumerate(jitters):
        kinds[type(jitter)].append(index)
    step = max((_CPU_PIXELS if rgb.device.type == "cpu" else _GPU_PIXELS) // rgb.shape[1], 1)
    for kind, indices in kinds.items():
        for start in range(0, len(indices), step):
            chosen = indices[start : start + step]
            planes = rgb.mT[chosen].contiguous()
            mapped.mT[chosen] = _map(kind.stacked([jitters[index] for index in chosen]), planes.mT).mT
    return mapped


def _map(jitter: Jitter, rgb: Picture) -> Picture:
    xp = namespace(rgb)
    if has_levels(rgb):
        return cast(jitter.map_colors(cast(rgb, xp.float32)).clip(0, 255).round(), rgb.dtype)
    return cast(jitter.map_colors((cast(rgb, xp.float32) * 255).clip(0, 255)).clip(0, 255) / 255, rgb.dtype)
