"""A slide seen through a frozen transform."""

from stainsvc.base.arrays import OPAQUE, Pixels, Triple, over_glass, packed
from stainsvc.color.colormap import ColorMap
from stainsvc.color.transform import Transform
from stainsvc.methods.tiling import Blender, TileTransform
from stainsvc.qc.structure import lost_cells
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import Slide


class NormalizedSlide:
    """`glass` is the slide's own, which stands in for what was never scanned."""

    def __init__(
        self, slide: Slide, transform: Transform, glass: Triple, threads: int = 1, *, checked: bool = True
    ) -> None:
        self._slide, self._transform, self._glass = slide, transform, glass
        self.changed: set[Region] = set()
        """Where a tile transform has lost or made up detail, in what was read so far. Empty unless `checked`."""
        if isinstance(transform, TileTransform):
            inspect = self._check_structure if checked else None
            self._blender = Blender(transform, self._read_source, slide.region[2:], inspect, threads)

    def read(self, region: Region) -> Pixels:
        """Opaque RGBA for a region inside the slide. Thread-safe, and the same pixels in whatever region."""
        if not isinstance(self._transform, ColorMap):
            return self._blender.read(region)
        rgba = self._slide.read(region)
        self._transform.apply_in_place(rgba, self._glass)
        return rgba

    def read_ahead(self, region: Region) -> None:
        """Say that all of a region is about to be read, piece by piece."""
        if isinstance(self._transform, TileTransform):
            self._blender.read_ahead(region)

    def _read_source(self, region: Region) -> Pixels:
        rgba = self._slide.read(region)
        return rgba if packed(rgba).min() >= OPAQUE else over_glass(rgba, self._glass)

    def _check_structure(self, region: Region, before: Pixels, after: Pixels) -> None:
        self.changed.update(lost_cells(region, before, after))
