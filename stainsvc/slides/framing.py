"""Showing a file as a viewer does: one of its images, cropped and turned."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field, PositiveInt

from stainsvc.base.arrays import Pixels, packed, unpacked
from stainsvc.base.records import Record
from stainsvc.slides.geometry import Region
from stainsvc.slides.pixel_size import Microns

MAX_STEPS = 16

Step: TypeAlias = Region | Literal[90, 180, 270]
"""A crop, in the pixels that the step before it shows, or a clockwise turn in degrees."""


class Framing(Record):
    """The geometry of a QuPath entry."""

    series: int | None = Field(default=None, ge=0, description="Which image of the file. By default its largest.")
    bounds: bool = Field(default=True, description="Start from the scanned bounds, where the file states them.")
    steps: tuple[Step, ...] = Field(
        default=(),
        max_length=MAX_STEPS,
        description="Crops as [x, y, width, height] and clockwise turns, first to last.",
    )
    size: tuple[PositiveInt, PositiveInt] | None = Field(
        default=None, description="Before the steps. Any other is refused."
    )
    pixel_size: tuple[Microns, Microns] | None = Field(default=None, description="In µm, after the last step.")

    @property
    def name_suffix(self) -> str:
        """Tells the outputs of one file apart."""
        steps = ("crop{}_{}_{}x{}".format(*step) if isinstance(step, Region) else f"rot{step}" for step in self.steps)
        return "".join(f"-{part}" for part in ([f"series{self.series}"] if self.series else []) + list(steps))


class Window(NamedTuple):
    """What any run of steps comes to: one rectangle of the source, then one turn."""

    crop: Region
    turns: int = 0
    """Clockwise quarter turns, 0 to 3."""

    @property
    def shown(self) -> Region:
        width, height = self.crop[2:]
        return Region(0, 0, height, width) if self.turns % 2 else Region(0, 0, width, height)

    def then(self, step: Step) -> "Window":
        if isinstance(step, Region):
            return Window(self.to_source(step), self.turns)
        return Window(self.crop, (self.turns + step // 90) % 4)

    def to_source(self, region: Region) -> Region:
        return _turned(region, self.shown, -self.turns % 4).shifted(self.crop.x, self.crop.y)

    def from_source(self, region: Region) -> Region:
        return _turned(region.within(self.crop), self.crop, self.turns)

    def turn(self, rgba: Pixels) -> Pixels:
        """The source's pixels as they are shown."""
        return unpacked(np.ascontiguousarray(np.rot90(packed(rgba), -self.turns))) if self.turns else rgba


def _turned(region: Region, picture: Region, turns: int) -> Region:
    """Where a region ends up when a picture of that size is turned."""
    width, height = picture[2:]
    for _ in range(turns):
        region = Region(height - region.y - region.height, region.x, region.height, region.width)
        width, height = height, width
    return region
