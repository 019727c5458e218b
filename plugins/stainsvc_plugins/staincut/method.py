"""Running a trained StainCUT model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Pixels
from stainsvc.color.transport import TransportMap
from stainsvc.learning.transform import NetworkNormalizer, NetworkTransform
from stainsvc.methods.model import Model
from stainsvc.methods.tiling import Tiling
from stainsvc.slides.sample import Sample
from stainsvc_plugins.staincut.trainer import TRANSPORT, GeneratorName, StainCutTrainer

if TYPE_CHECKING:
    from torch import nn

# A halo of twice the alignment is all that a U-Net can see, so such tiles join exactly and need no overlap.
# For 8B that would be four times the work, and training leaves it little use for what is far, so it is blended.
TILINGS: Mapping[GeneratorName, Tiling] = {
    "correction": Tiling(size=1032, overlap=0, halo=4),
    "4B": Tiling(size=1152, overlap=0, halo=64, alignment=32),
    "6B": Tiling(size=1536, overlap=0, halo=256, alignment=128),
    "8B": Tiling(size=3072, overlap=512, halo=256, alignment=512),
}
PAPER_TILING = Tiling(size=512, overlap=128)


class StainCutTransform(NetworkTransform):
    generator: GeneratorName
    width: int = Field(ge=2, le=128)
    transport: TransportMap | None
    """What the `correction` generator corrects."""

    def network(self) -> "nn.Module":
        from stainsvc_plugins.staincut.generators import make_generator

        return make_generator(self.generator, self.width, self.grid.halo if self.statistics == "frozen" else 0)

    def map_tiles(self, tiles: Pixels) -> Pixels:
        if self.transport:
            return self._runner.run(self.transport(tiles), self.target_glass, self.target_glass)
        height, width = tiles.shape[1:3]
        if self.statistics == "tile":  # at a slide's far edges too, from as many pixels as in training
            margins = (0, PAPER_TILING.size - height), (0, PAPER_TILING.size - width)
            tiles = np.pad(tiles, [(0, 0), *margins, (0, 0)], "reflect")
        return super().map_tiles(tiles)[:, :height, :width]


class StainCut(NetworkNormalizer):
    """A network that learns one lab's colours and texture from another's, on unpaired slides."""

    trainer = StainCutTrainer

    statistics: Literal["frozen", "tile"] = Field(
        "frozen", description="Tile normalizes each 512-pixel tile by itself, as the paper does, and leaves seams."
    )

    def fit(self, sample: Sample, model: Model) -> StainCutTransform:
        options = StainCutTrainer.from_user("The model", model.options)
        fields = {"width": options.width, **self.model_dump()}
        if options.generator == "correction":
            return correction_of(sample, model, **fields)
        grid = PAPER_TILING if self.statistics == "tile" else TILINGS[options.generator]
        return StainCutTransform.of(sample, model, grid=grid, generator=options.generator, transport=None, **fields)


def correction_of(sample: Sample, model: Model, **fields: Any) -> StainCutTransform:
    """The transport map and the small network after it, however that was trained."""
    glass, matrix = model.source.glass_of(sample), model.weight(TRANSPORT, (3, 3))
    fields["transport"] = TransportMap(source_glass=glass, target_glass=model.target.glass, matrix=matrix)
    return StainCutTransform.of(sample, model, grid=TILINGS["correction"], generator="correction", **fields)
