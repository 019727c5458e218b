import base64
import io
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from PIL import Image, ImageCms
from pydantic import Field

from stainsvc.base.arrays import Floats
from stainsvc.color.colormap import ColorMap
from stainsvc.color.profiles import srgb_profile
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

Intent = Literal["perceptual", "relative_colorimetric", "saturation", "absolute_colorimetric"]


class ToSrgb(ColorMap):
    profile: str | None = Field(repr=False)
    """In base64. A slide without one is taken to be sRGB already."""
    intent: Intent

    def map_colors(self, rgb: Floats) -> Floats:
        if self.profile is None:
            return rgb
        row = Image.fromarray(np.ascontiguousarray(rgb[np.newaxis], np.uint8))
        converted: Floats = np.asarray(_conversion(self.profile, self.intent).apply(row), float)[0]
        return converted


class Icc(Normalizer):
    """Only converts from the slide's own ICC profile to sRGB. Stains are left as they are."""

    uses_template: ClassVar[bool] = False

    intent: Intent = Field("perceptual", description="The ICC rendering intent.")

    def fit(self, sample: Sample, template: Template) -> ToSrgb:
        return ToSrgb(profile=base64.b64encode(sample.profile).decode() if sample.profile else None, intent=self.intent)


@lru_cache(maxsize=2)
def _conversion(profile: str, intent: Intent) -> ImageCms.ImageCmsTransform:
    source, srgb = (ImageCms.ImageCmsProfile(io.BytesIO(data)) for data in (base64.b64decode(profile), srgb_profile()))
    # Without its one-pixel cache, a Little CMS transform can be shared between threads.
    return ImageCms.buildTransform(source, srgb, "RGB", "RGB", ImageCms.Intent[intent.upper()], ImageCms.Flags.NOCACHE)
