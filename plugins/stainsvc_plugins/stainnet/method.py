"""Running a StainNet model, which needs no torch."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stainsvc.base.arrays import Floats, Triple, at_least
from stainsvc.base.records import Array
from stainsvc.color.relative import RelativeMap
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.trainer import Learned
from stainsvc.slides.sample import Sample
from stainsvc_plugins.stainnet.trainer import CHANNELS, StainNetTrainer

# By their places in an nn.Sequential, which has a ReLU between each two.
_SHAPES: Mapping[str, tuple[int, ...]] = {
    f"{2 * layer}.{part}": shape
    for layer, (before, after) in enumerate(pairwise(CHANNELS))
    for part, shape in (("weight", (after, before, 1, 1)), ("bias", (after,)))
}
_PUBLISHED_PREFIX = "rgb_trans."
_PALE = 0.3  # the share of light absorbed, up to which the network's error on glass is taken away, less and less
_ROWS = 128  # of each product, so that it stays in the processor's cache and BLAS starts no threads


class StainNetMap(RelativeMap):
    weights: dict[str, Array] = Field(repr=False)
    lab_glass: Triple
    """The source lab's. The network is shown each slide under that light."""

    def map_light(self, light: Floats) -> Floats:
        paleness = np.clip(1 - (1 - light.min(axis=1, keepdims=True)) / _PALE, 0, 1)
        mapped: Floats = self.forward(light * self.lab_glass) / self.target_glass - paleness * self._error_on_glass
        return mapped

    def forward(self, rgb: Floats) -> Floats:
        """The network alone, from (N, 3) levels to levels."""
        values: Floats = np.ones((len(rgb) + -len(rgb) % _ROWS, 4))
        values[: len(rgb), :3] = rgb / 127.5 - 1
        first, second, third = self._matrices
        for rows in values.reshape(-1, _ROWS, 4):
            rows[:] = at_least(at_least(rows @ first, 0) @ second, 0) @ third
        return (values[: len(rgb), :3] + 1) * 127.5

    @cached_property
    def _matrices(self) -> list[Floats]:
        """Each has its bias as a last row, and hands on a last channel that is always 1."""
        arrays = [self.weights[name].astype(np.float64) for name in _SHAPES]
        return [
            np.block([[weight[:, :, 0, 0].T, np.zeros((weight.shape[1], 1))], [bias, 1]])
            for weight, bias in zip(arrays[::2], arrays[1::2], strict=True)
        ]

    @cached_property
    def _error_on_glass(self) -> Floats:
        error: Floats = self.forward(np.array([self.lab_glass])) / self.target_glass - 1
        return error


class StainNet(ModelNormalizer):
    """A tiny network that imitates another model pixel by pixel. It runs as a colour map, without torch."""

    trainer = StainNetTrainer

    def fit(self, sample: Sample, model: Model) -> StainNetMap:
        return StainNetMap(
            weights={name: model.weight(name, shape) for name, shape in _SHAPES.items()},
            lab_glass=model.source.glass,
            source_glass=model.source.glass_of(sample),
            target_glass=model.target.glass,
        )

    @classmethod
    def import_weights(cls, tensors: Mapping[str, NDArray[Any]]) -> Learned:
        """Those of the authors' network with three layers and 32 channels."""
        weights = {name.removeprefix(_PUBLISHED_PREFIX): value for name, value in tensors.items()}
        for name, shape in _SHAPES.items():
            if name not in weights or weights[name].shape != shape:
                raise ValueError(f"there is no {_PUBLISHED_PREFIX}{name} of the shape {shape}")
        if len(tensors) > len(_SHAPES):
            raise ValueError(f"it has {len(tensors)} tensors, and three layers have {len(_SHAPES)}")
        return Learned({name: weights[name].astype(np.float32) for name in _SHAPES})
