"""Shen et al., RandStainNA: learning stain-agnostic features from histology slides, 2022."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, as_floats, as_triple, like
from stainsvc.color.jitter import Jitter
from stainsvc.color.lab import from_lab, to_lab
from stainsvc.methods.augmenter import Augmenter, FromText, named_paths
from stainsvc.methods.lab import Lab
from stainsvc.methods.presets import Presets
from stainsvc.slides.glance import glance, scattered
from stainsvc_plugins.augmenters.spaces import from_hed, from_hsv, to_hed, to_hsv

Space = Literal["lab", "hsv", "hed"]
Statistics = Annotated[tuple[float, ...], FromText, Field(min_length=12, max_length=12)]

_MAX_GAIN = 3  # a flat patch would otherwise have its noise stretched into texture
_TILES, _TILE_SIDE = 1000, 256
# Measured on 384 patches of 24 H&E images from 12 hospitals, of the public MoNuSeg training set.
_USUAL = {
    "lab": (58.0, 27.1, -11.5, 11.0, 7.6, 4.5, 16.9, 8.6, 7.4, 4.1, 2.4, 1.2),
    "hsv": (0.534, 0.353, 0.71, 0.042, 0.114, 0.098, 0.059, 0.131, 0.157, 0.017, 0.036, 0.033),
    "hed": (0.443, 0.305, 0.44, 0.282, 0.177, 0.171, 0.437, 0.143, 0.194, 0.161, 0.049, 0.066),
}
_ORDER = "three channels each of the mean of patches' means, their spread, the mean of their SDs, and its spread"


class MomentJitter(Jitter):
    into: ClassVar[Callable[[Floats], Floats]]
    back: ClassVar[Callable[[Floats], Floats]]

    gains: Triple
    shifts: Triple

    def map_colors(self, rgb: Floats) -> Floats:
        space = type(self)
        return space.back(space.into(rgb) * like(rgb, self.gains) + like(rgb, self.shifts))

    @classmethod
    def moments(cls, pixels: Pixels) -> Floats:
        """(2, 3) the mean and the SD of each channel."""
        values = cls.into(as_floats(pixels))
        return np.array([values.mean(axis=0), values.std(axis=0)])


class LabMoments(MomentJitter):
    into, back = to_lab, from_lab


class HsvMoments(MomentJitter):
    into, back = to_hsv, from_hsv


class HedMoments(MomentJitter):
    into, back = to_hed, from_hed


_JITTERS: dict[Space, type[MomentJitter]] = {"lab": LabMoments, "hsv": HsvMoments, "hed": HedMoments}


class RandStainNa(Augmenter):
    """Gives each patch the mean and spread of colour of a random patch of a data set (RandStainNA, Shen 2022).

    The option `images` names slides, images or folders, from which `lab`, `hsv` and `hed` are then measured.
    """

    presets: ClassVar[Presets] = {
        "light": {"widen": -0.5},
        "medium": {"widen": 0.0},
        "strong": {"widen": 0.5},
    }

    widen: float = Field(0.0, ge=-1, le=3, description="The data set's spreads are multiplied by 1 plus this.")
    distribution: Literal["normal", "laplace", "uniform"] = Field(
        "normal", description="Of the draws. Uniform ones reach three spreads either way."
    )
    spaces: Annotated[tuple[Space, ...], FromText] = Field(
        ("lab", "hsv", "hed"), min_length=1, max_length=3, description="One of these is picked for each patch."
    )
    lab: Statistics = Field(_USUAL["lab"], description=f"In CIELAB: {_ORDER}. `images=FOLDER` measures all three.")
    hsv: Statistics = Field(_USUAL["hsv"], description="The same in HSV.")
    hed: Statistics = Field(_USUAL["hed"], description="The same in amounts of hematoxylin, eosin and DAB.")

    @classmethod
    def read_files(cls, options: dict[str, Any]) -> dict[str, Any]:
        if "images" not in options:
            return options
        lab = Lab.gather(named_paths(options["images"]))
        tiles = lab.tiles(min(_TILES, 32 * len(lab.members)), _TILE_SIDE, pixel_size=None, seed=0)
        return measure_statistics(tiles) | {name: value for name, value in options.items() if name != "images"}

    def for_dataset(self, patches: Pixels) -> Self:
        return self.model_validate(measure_statistics(patches) | self.model_dump(exclude_unset=True))

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: None) -> MomentJitter | None:
        if not glance(pixels).has_tissue:
            return None
        space = self.spaces[random.integers(len(self.spaces))]
        usual, spread = np.reshape(getattr(self, space), (2, 2, 3)).swapaxes(0, 1)
        target_mean, target_sd = usual + (1 + self.widen) * spread * self._noise(random)
        mean, sd = _JITTERS[space].moments(pixels)
        gains = np.clip(target_sd / np.maximum(sd, 1e-6), 1 / _MAX_GAIN, _MAX_GAIN)
        return _JITTERS[space](gains=as_triple(gains), shifts=as_triple(target_mean - gains * mean))

    def _noise(self, random: np.random.Generator) -> Floats:
        if self.distribution == "uniform":
            return random.uniform(-3, 3, (2, 3))
        return random.laplace(size=(2, 3)) if self.distribution == "laplace" else random.normal(size=(2, 3))


def measure_statistics(tiles: Pixels) -> dict[str, Any]:
    """The options `lab`, `hsv` and `hed` for (N, H, W, 3) patches."""
    rows = tiles.reshape(len(tiles), -1, 3)
    thinned = rows.take(scattered(rows.shape[1]), axis=1)
    moments = {space: np.array([jitter.moments(each) for each in thinned]) for space, jitter in _JITTERS.items()}
    return {
        space: np.stack([each.mean(axis=0), each.std(axis=0)], axis=1).round(3).ravel().tolist()
        for space, each in moments.items()
    }
