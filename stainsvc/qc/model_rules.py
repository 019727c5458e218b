"""Findings that only a lab-to-lab model or a tile transform can give. docs/models.md lists the thresholds."""

from collections.abc import Collection, Iterator

import numpy as np

from stainsvc.base.choices import Verdict
from stainsvc.base.units import counted
from stainsvc.color.traits import USUAL_SPREAD, traits
from stainsvc.color.transform import Transform
from stainsvc.methods.model import Look, Model, is_same_pixel_size, mean_density
from stainsvc.methods.tiling import TileTransform
from stainsvc.qc.rules import Finding
from stainsvc.slides.geometry import Region
from stainsvc.slides.pixel_size import is_plausible
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide

_UNLIKE = 4.5  # spreads; a scanner's own frames reach about 4, and patches from another start at 5
_MOST_LOST = 0.05  # of the tissue's area


def check_model_suits(slide: Slide, sample: Sample, model: Model) -> Iterator[Finding]:
    known = slide.pixel_size[0] if slide.pixel_size and is_plausible(slide.pixel_size) else None
    if model.pixel_size and known and not is_same_pixel_size(known, model.pixel_size):
        reason = f"The model is for {model.pixel_size:.3g} µm a pixel, and would misread this slide's {known:.3g}."
        remedy = "Train one at this pixel size, or distil it to a colour map, which suits any."
        yield Finding(Verdict.HOLD, "model_pixel_size", f"{reason} {remedy}")
    elif model.pixel_size and not known:
        reason = f"The model is for {model.pixel_size:.3g} µm a pixel, and this slide's pixel size is unknown."
        yield Finding(Verdict.REVIEW, "model_pixel_size", f"{reason} Give it with --source-mpp.")
    if failed := [check.name for check in model.gate if not check.passed]:
        reason = f"The model failed its gate ({', '.join(failed)})."
        yield Finding(Verdict.REVIEW, "model_failed_gate", f"{reason} Compare the result with the original.")
    if sample.has_tissue and is_unlike(sample, model.source):
        reason = "The slide's colours are unlike those of the lab that the model was trained on."
        yield Finding(Verdict.REVIEW, "unlike_source_lab", f"{reason} Check that this is the right model for it.")


def check_texture_scale(slide: Slide, model: Model, transform: Transform) -> Iterator[Finding]:
    """A model that learned texture from plain images may be for any pixel size."""
    if isinstance(transform, TileTransform) and not model.pixel_size and slide.pixel_size:
        reason = "The model acts on texture, but learned from images of unknown pixel size, perhaps not this one."
        yield Finding(Verdict.REVIEW, "model_pixel_size", f"{reason} Train it with --source-mpp.")


def is_unlike(sample: Sample, lab: Look) -> bool:
    return unlikeness(sample, lab) > _UNLIKE


def unlikeness(sample: Sample, lab: Look) -> float:
    """How far a slide's tissue is from a lab's, in units of how far that lab's slides are from each other."""
    usual = traits(lab.slide_colors)
    # A few slides say little about a lab's range, so they are pooled with two of the usual spread.
    spread = np.sqrt((len(usual) * usual.var(axis=0) + 2 * USUAL_SPREAD**2) / (len(usual) + 1))
    return float(np.linalg.norm((traits(mean_density(sample, lab.glass_of(sample))) - usual.mean(axis=0)) / spread))


def check_structure(lost: Collection[Region], tissue_pixels: float) -> Iterator[Finding]:
    if lost:
        first, share = min(lost, key=lambda cell: (cell.y, cell.x)), sum(cell.area for cell in lost) / tissue_pixels
        where = f"{counted(len(lost), 'place')} ({min(share, 1):.1%} of the tissue), the first at {first}"
        verdict = Verdict.HOLD if share > _MOST_LOST else Verdict.REVIEW
        yield Finding(verdict, "structure_changed", f"Detail was lost or made up in {where}. Look there.")
