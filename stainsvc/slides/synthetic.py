"""Made-up tissue whose stains are known exactly, for the demo, the tests and the benchmarks."""

from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image

from stainsvc.base.arrays import Floats, Pixels, Triple, to_levels
from stainsvc.color.density import from_density
from stainsvc.color.stains import unit
from stainsvc.slides.geometry import Size


def generate_section(size: Size, seed: int = 0, tissue_share: float = 0.5) -> Floats:
    """(H, W, 2) hematoxylin and eosin concentrations of a section at about 0.5 µm a pixel.

    It has fibrous stroma, glands with lumens, and nuclei. Some pixels hold each stain alone.
    """
    random = np.random.RandomState(seed)
    width, height = size

    def noise(grain_x: float, grain_y: float | None = None) -> Floats:
        """A smooth random field with a spread near 1 and features of about the grain, in pixels."""
        cells = random.standard_normal((int(height / (grain_y or grain_x)) + 2, int(width / grain_x) + 2))
        return np.asarray(Image.fromarray(cells.astype(np.float32)).resize(size, Image.Resampling.BICUBIC))

    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    outline = (x * x + y * y).astype(np.float32) + 0.12 * noise(min(size) / 5) + 0.01 * noise(20)
    inside = _step(np.quantile(outline[::4, ::4], tissue_share) - outline, 0.004) if tissue_share < 1 else 1.0
    glands = noise(110) + 0.08 * noise(12)
    epithelium, lumen = _step(glands - 0.45, 0.06), _step(glands - 1.15, 0.04)
    fibres = _step(noise(16, 5) + 0.4 * noise(3) + 0.8, 3.0)
    eosin = (1 - epithelium) * 0.8 * fibres * np.exp(0.3 * noise(9, 6)) + epithelium * (0.55 + 0.1 * noise(4))
    hematoxylin = epithelium * (0.28 + 0.07 * noise(5)) + 0.1 * _step(noise(30), 1.0) * fibres
    nuclei = _draw_nuclei(0.12 + 0.8 * epithelium, random)
    hematoxylin += nuclei * (1.35 + 0.3 * noise(2.5) + 0.2 * noise(25))
    amounts: Floats = np.stack([hematoxylin, eosin * (1 - nuclei)], axis=-1)
    return np.maximum(amounts * (inside * (1 - lumen))[..., np.newaxis], 0)


def apply_stains(
    amounts: Floats,
    stains: tuple[Triple, Triple],
    gains: tuple[float, float] = (1, 1),
    glass: Triple = (243, 243, 243),
    noise: float = 1.0,
) -> Pixels:
    """The (H, W, 3) scan of a section, with sensor noise of `noise` levels."""
    density = amounts.reshape(-1, 2) @ (unit(np.array(stains)) * np.array(gains)[:, np.newaxis])
    levels = from_density(density, glass)
    levels += noise * np.random.RandomState(1).standard_normal(levels.shape)
    return to_levels(levels).reshape(*amounts.shape[:-1], 3)


def write_slide(file: Path | IO[bytes], rgb: Pixels, mpp: float = 0.5, tile: int = 256, **codec: Any) -> None:
    """Save a scan as an Aperio slide with levels 1 and 4. `codec` goes to tifffile; the default is JPEG."""
    codec = codec or {"compression": "jpeg", "compressionargs": {"level": 90}}
    description = f"Aperio Image Library (compatible), generated\n|AppMag = {round(10 / mpp)}|MPP = {mpp}"
    quarter = np.asarray(Image.fromarray(rgb).reduce(4))
    with tifffile.TiffWriter(file) as tiff:
        for pixels, tiles in [(rgb, (tile, tile)), (quarter[::4, ::4], None), (quarter, (tile, tile))]:
            tiff.write(
                pixels,
                photometric="rgb",
                tile=tiles,
                description=description,
                metadata=None,
                **(codec if tiles else {}),
            )


def _step(values: Floats, softness: float) -> Floats:
    """0 below zero and 1 above, with a ramp `softness` wide."""
    stepped: Floats = np.clip(values / softness + 0.5, 0, 1)
    return stepped


def _draw_nuclei(likelihood: Floats, random: np.random.RandomState) -> Floats:
    """Ellipses, at most one in each cell of a grid, with the given chance."""
    cell = 18
    height, width = likelihood.shape
    present = random.random_sample(likelihood[::cell, ::cell].shape) < likelihood[::cell, ::cell]
    per_cell = random.random_sample((5, *present.shape)).astype(np.float32)[:, :, np.newaxis, :, np.newaxis]
    shift_x, shift_y, length, breadth, turn = per_cell
    offsets = np.arange(cell, dtype=np.float32) - cell / 2
    x, y = offsets - 6 * (shift_x - 0.5), offsets[:, np.newaxis, np.newaxis] - 6 * (shift_y - 0.5)
    cosine, sine = np.cos(np.pi * turn), np.sin(np.pi * turn)
    radius = np.hypot((x * cosine + y * sine) / (4.5 + 2.5 * length), (y * cosine - x * sine) / (3.2 + 1.8 * breadth))
    nuclei = _step(1 - radius, 0.35) * present[:, np.newaxis, :, np.newaxis]
    return nuclei.reshape(len(present) * cell, -1)[:height, :width]
