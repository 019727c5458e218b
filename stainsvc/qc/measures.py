"""Numbers that describe a slide, and what a transform does to it. All come from the slide's sample."""

from functools import lru_cache

import numpy as np

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple, as_triple, to_levels
from stainsvc.base.records import Record
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density, to_density
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.lab import to_lab
from stainsvc.color.quantiles import percentile
from stainsvc.color.staining import measure_staining
from stainsvc.color.stains import concentrations
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.color.transfer import StainTransfer
from stainsvc.color.transform import Transform
from stainsvc.qc.structure import grey, structure_kept
from stainsvc.slides.blocks import STAINED
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide

_PIXELS = 8192  # enough for every measure to settle within a percent or two
_FEWEST_FOR_STAINS = 2000  # pixels


class Measures(Record):
    """None means not applicable: there is no tissue, or nothing was fitted. docs/qc.md defines each."""

    tissue_fraction: float
    tissue_mm2: float | None
    ink_fraction: float
    left_out_fraction: float
    blur_fraction: float
    stain: Stain | None
    glass: Triple
    glass_seen: bool
    hematoxylin_strength: float | None = None
    hematoxylin_hue: float | None = None
    eosin_strength: float | None = None
    eosin_hue: float | None = None
    dab_hue: float | None = None
    glass_after: Triple | None = None
    stain_vectors: tuple[Triple, Triple] | None = None
    stain_gains: tuple[float, float] | None = None
    color_before: Triple | None = None
    color_after: Triple | None = None
    color_template: Triple | None = None
    distance_before: float | None = None
    distance_after: float | None = None
    nmi_before: float | None = None
    nmi_after: float | None = None
    structure: float | None = None
    clipped_fraction: float | None = None


def measure(slide: Slide, sample: Sample, template: TissueColors, transform: Transform | None = None) -> Measures:
    coverage = sample.coverage
    pixel_area = np.prod(slide.pixel_size) / 1e6 if slide.pixel_size else None  # mm²
    values: dict[str, object] = {
        "tissue_fraction": coverage.tissue,
        "tissue_mm2": pixel_area and coverage.tissue * coverage.scanned * slide.region.area * pixel_area,
        "ink_fraction": coverage.ink,
        "left_out_fraction": coverage.left_out,
        "blur_fraction": coverage.blur,
        "stain": sample.stain,
        "glass": sample.glass,
        "glass_seen": len(sample.glass_pixels) > 0,
    }
    if transform is not None:
        glass = sample.glass_pixels if len(sample.glass_pixels) else to_levels(np.array([sample.glass]))
        values["glass_after"] = transform(np.resize(glass, (64, 64, 3))).mean(axis=(0, 1))
    if sample.has_tissue:
        values |= own_staining(sample)
        values |= _tissue_measures(sample, template, transform)
    return Measures.model_validate({name: _rounded(value) for name, value in values.items()})


def own_staining(sample: TissueColors) -> dict[str, float | None]:
    """From the slide alone, so that slides can be compared whatever was done with them."""
    if sample.stain is Stain.GREY or len(sample.pixels) < _FEWEST_FOR_STAINS:
        return {}
    tissue = TissueColors(pixels=sample.pixels[:_PIXELS], glass=sample.glass)
    staining = measure_staining(tissue, macenko_stains, sample.textbook_stains)
    # Measured for a stain that seems absent too, or the worst fading would go unrecorded.
    hematoxylin, eosin = percentile(concentrations(tissue.measurable, staining.stains), 99)
    _, redness, yellowness = to_lab(to_levels(from_density(staining.stains))).T
    hues = np.degrees(np.arctan2(yellowness, redness))
    first, second = (
        None if np.isnan(strength) else hue for hue, strength in zip(hues, staining.strengths, strict=True)
    )
    others = {"dab_hue": second} if sample.stain is Stain.DAB else {"eosin_strength": eosin, "eosin_hue": second}
    return {"hematoxylin_strength": hematoxylin, "hematoxylin_hue": first, **others}


def _tissue_measures(sample: Sample, template: TissueColors, transform: Transform | None) -> dict[str, object]:
    goal = _template_color(template)
    if transform is None:
        tissue = TissueColors(pixels=sample.pixels[:_PIXELS], glass=sample.glass)
        stains = measure_staining(tissue, macenko_stains, sample.textbook_stains).stains
        return {"color_template": goal, **_color_measures(tissue.pixels, goal, "before"), "stain_vectors": stains}
    patches = transform(np.stack(sample.patches))
    pixels, mapped = _tissue_before_and_after(sample, transform, patches)
    before, after = TissueColors(pixels=pixels, glass=sample.glass), TissueColors(pixels=mapped, glass=template.glass)
    values = {"color_template": goal, **_color_measures(before.pixels, goal, "before")}
    if isinstance(transform, StainTransfer):
        values |= {"stain_vectors": transform.source_stains, "stain_gains": transform.gains}
    else:
        source, result = (
            measure_staining(colors, macenko_stains, sample.textbook_stains) for colors in (before, after)
        )
        values |= {"stain_vectors": source.stains, "stain_gains": source.gains_to(result)}
    return values | {
        **_color_measures(after.pixels, goal, "after"),
        "structure": np.mean(list(map(structure_kept, sample.patches, patches))),
        "clipped_fraction": np.mean(_clipped(after.pixels) & ~_clipped(before.pixels)),
    }


def _tissue_before_and_after(sample: Sample, transform: Transform, mapped_patches: Pixels) -> tuple[Pixels, Pixels]:
    if isinstance(transform, ColorMap):
        return sample.pixels[:_PIXELS], transform(sample.pixels[:_PIXELS])
    before = np.stack(sample.patches).reshape(-1, 3)  # a tile transform cannot be given scattered pixels
    strength = to_density(before, sample.glass).max(axis=1)
    stained = np.flatnonzero(strength >= min(STAINED, strength.max()))
    chosen = np.random.RandomState(0).permutation(stained)[:_PIXELS]
    return before[chosen], mapped_patches.reshape(-1, 3)[chosen]


def _color_measures(pixels: Pixels, goal: Triple, when: str) -> dict[str, object]:
    color = _mean_color(pixels)
    return {
        f"color_{when}": color,
        f"distance_{when}": np.linalg.norm(color - goal),
        f"nmi_{when}": normalized_median_intensity(pixels),
    }


@lru_cache(maxsize=8)
def _template_color(template: TissueColors) -> Triple:
    return as_triple(_mean_color(template.pixels[:_PIXELS]))


def _mean_color(pixels: Pixels) -> Floats:
    """In CIELAB."""
    mean: Floats = to_lab(pixels.astype(np.float32, order="F")).mean(axis=0, dtype=float)
    return mean


def normalized_median_intensity(pixels: Pixels) -> float:
    """NMI of (N, 3) tissue pixels: their median brightness over its 95th percentile."""
    median, high = percentile(grey(pixels), [50, 95])
    return float(median / max(high, 1))


def _clipped(pixels: Pixels) -> Mask:
    red, green, blue = ((pixels == 0) | (pixels == 255)).T
    clipped: Mask = red | green | blue
    return clipped


def _rounded(value: object) -> object:
    if value is None or isinstance(value, bool | str):
        return value
    return np.round(np.asarray(value, float), 4).tolist()
