"""Square pieces of a slide at a chosen scale, and where to take them."""

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Floats, Pixels, Triple, over_glass
from stainsvc.slides.geometry import Region
from stainsvc.slides.labels import is_tissue
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide

_SAME_SCALE = 0.02  # scanners that differ by less are taken as they are, since resampling would soften them


def tissue_centres(sample: Sample) -> Floats:
    """(N, 2) x and y of the sample's blocks of tissue, as shares of the slide's size. Its middle, if there are none."""
    marks = sample.overview.marks[is_tissue(sample.overview.marks[:, 0].astype(np.uint8))]
    return marks[:, 1:3] + marks[:, 3:] / 2 if len(marks) else np.full((1, 2), 0.5, np.float32)


def read_excerpt(slide: Slide, centre: tuple[float, float], side: int, scale: float, glass: Triple) -> Pixels:
    """(side, side, 3) RGB whose pixels are `scale` times the slide's.

    It is moved to lie inside the slide. A slide that is too small for that is mirrored at its far edges.
    """
    extent = side if abs(scale - 1) < _SAME_SCALE else round(side * scale)
    x, y = (
        max(min(round(middle - extent / 2), length - extent), 0)
        for middle, length in zip(centre, slide.region[2:], strict=True)
    )
    wanted = Region(x, y, extent, extent)
    present = wanted.overlap(slide.region)
    rgb = np.pad(over_glass(slide.read(present), glass), [*present.margins_in(wanted), (0, 0)], "reflect")
    return rgb if extent == side else np.asarray(Image.fromarray(rgb).resize((side, side), Image.Resampling.BICUBIC))
