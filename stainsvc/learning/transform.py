"""A trained network as a tile transform. Importing this, or loading a stored one, does not import torch."""

import threading
from abc import abstractmethod
from collections import OrderedDict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.records import Array
from stainsvc.learning.devices import find_device, require_torch
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.tiling import TileTransform, Tiling
from stainsvc.slides.sample import Sample

if TYPE_CHECKING:
    from torch import nn

    from stainsvc.learning.running import Runner

MASK_REACH = 2
"""The least halo, in pixels: so far does the mask of glass look."""

_KEPT_NETWORKS = 2  # ready on their devices, so that a folder of patches does not load one for each

_runners: OrderedDict[tuple[object, ...], "Runner"] = OrderedDict()
_loading = threading.Lock()


class NetworkNormalizer(ModelNormalizer):
    """The options of every method that runs a network over tiles."""

    uses_gpu = True

    precision: Literal["half", "full"] = Field("half", description="Half uses 16 bits wherever that is faster.")


class NetworkTransform(TileTransform):
    """A subclass writes `network`, and declares as fields whatever that needs."""

    weights: dict[str, Array] = Field(repr=False)
    model_digest: str
    source_glass: Triple
    target_glass: Triple
    grid: Tiling
    precision: Literal["half", "full"] = "half"
    statistics: Literal["frozen", "tile"] = "frozen"
    """Of instance normalization: those among the weights, or each tile's own, which leaves seams."""

    @classmethod
    def of(cls, sample: Sample, model: Model, **fields: Any) -> Self:
        """For one slide. `fields` are `grid`, the options and those of the subclass."""
        require_torch()
        return cls(
            weights=model.weights,
            model_digest=model.digest,
            source_glass=model.source.glass_of(sample),
            target_glass=model.target.glass,
            **fields,
        )

    @abstractmethod
    def network(self) -> "nn.Module":
        """From NCHW images in -1..1 to the like. Import its module in here.

        It is made on the `meta` device, and then takes all its parameters and buffers from `weights`.
        """

    @property
    def tiling(self) -> Tiling:
        return self.grid

    def map_tiles(self, tiles: Pixels) -> Pixels:
        return self._runner.run(tiles, self.source_glass, self.target_glass)

    @cached_property
    def _runner(self) -> "Runner":
        device = find_device(self.device)
        from stainsvc.learning.running import Runner

        # The digest stands for the weights, so whatever differs between slides must be in other fields.
        key = type(self), device, self.model_dump_json(exclude={"weights", "source_glass", "target_glass"})
        with _loading:
            if key not in _runners:
                _runners[key] = Runner(
                    self.network, self.weights, device, half=self.precision == "half", fold=self.statistics == "frozen"
                )
            _runners.move_to_end(key)
            if len(_runners) > _KEPT_NETWORKS:
                _runners.popitem(last=False)
            return _runners[key]
