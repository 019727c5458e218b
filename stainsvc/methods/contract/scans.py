"""What the contract's tests run on: generated sections, as two labs would scan them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stainsvc.base.arrays import Floats, Pixels, Triple
from stainsvc.methods.lab import Lab
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section, write_slide

PIXEL_SIZE = 0.5  # µm

_TRAINING_SEEDS = (1, 2, 3)  # the section that is tested on has seed 0


@dataclass(frozen=True)
class Scanner:
    stains: tuple[Triple, Triple]
    gains: tuple[float, float]
    glass: Triple

    def scan(self, amounts: Floats, noise: float = 1.0) -> Pixels:
        """Read-only, so that whatever writes to its input fails."""
        rgb = apply_stains(amounts, self.stains, self.gains, self.glass, noise)
        rgb.setflags(write=False)
        return rgb

    def lab(self, folder: Path) -> Lab:
        """Slides in a new folder. Every scanner's show the same sections under the same names."""
        folder.mkdir()
        for seed in _TRAINING_SEEDS:
            write_slide(folder / f"case-{seed}.svs", self.scan(section(seed)), PIXEL_SIZE, compression="adobe_deflate")
        return Lab.gather([folder])


SOURCE = Scanner(((0.55, 0.75, 0.37), (0.14, 0.82, 0.55)), (0.8, 1.1), (232, 228, 230))
TARGET = Scanner(((0.68, 0.68, 0.27), (0.15, 0.93, 0.33)), (1.1, 0.9), (244, 244, 246))


@cache
def section(seed: int = 0) -> Floats:
    """Tissue with glass around it, at odd sizes."""
    return generate_section((411, 389), seed, tissue_share=0.6)


@cache
def picture() -> Pixels:
    return SOURCE.scan(section())


def sample_of(rgb: Pixels) -> Sample:
    with open_slide(rgb, mpp=PIXEL_SIZE) as slide:
        return sample_slide(slide)
