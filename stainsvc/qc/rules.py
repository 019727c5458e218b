"""From measures to a verdict, with reasons in a technician's words. docs/qc.md lists the thresholds."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stainsvc.base.arrays import Triple
from stainsvc.base.choices import Verdict
from stainsvc.base.units import counted
from stainsvc.color.stains import angle_between
from stainsvc.color.tissue import Stain, TissueColors, second_stain
from stainsvc.qc.measures import Measures
from stainsvc.slides.geometry import Region
from stainsvc.slides.glass import STRONG_TINT, tint
from stainsvc.slides.pixel_size import is_plausible
from stainsvc.slides.readers.reader import ALL_PARTS
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide

_FEW_PIXELS = 2000
_MUCH_INK = 0.15
_LOOK = "Compare the result with the original."
_OTHER_METHOD = "Try another method or template."


class Finding(NamedTuple):
    verdict: Verdict
    code: str
    """Stable, for programs."""
    reason: str


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return max((finding.verdict for finding in findings), key=list(Verdict).index, default=Verdict.PASS)


def check_source(slide: Slide) -> Iterator[Finding]:
    """Doubts about the file."""
    info = slide.info
    if slide.pixel_size and not is_plausible(slide.pixel_size):
        x, y = slide.pixel_size
        yield _review("pixel_size", f"A pixel size of {x:.4g} x {y:.4g} µm cannot be right. Set it with --source-mpp.")
    if info.focal_planes > 1:
        yield _review("focal_planes", f"The slide has {info.focal_planes} focal planes, and the result has only one.")
    if info.reduced:
        width, height = info.levels[0]
        reason = f"The full resolution seems to be missing: the largest level, {width} x {height}, is a reduced copy."
        yield _review("reduced", f"{reason} {ALL_PARTS}")
    if info.truncation:
        yield _review("truncated", f"The source is truncated: {info.truncation}.")


def check_damage(damage: Collection[Region]) -> Iterator[Finding]:
    if damage:
        first = min(damage, key=lambda tile: (tile.y, tile.x))
        lost = counted(len(damage), "unreadable tile")
        yield _review("damage", f"Glass was filled in for {lost}, the first at {first}. Tissue may be missing.")


def check_input(slide: Slide, sample: Sample, template: TissueColors) -> Iterator[Finding]:
    """Whether there is anything to fit, and whether this template suits it."""
    coverage = sample.coverage
    if coverage.dark_field:
        reason = f"The picture is black, or glows on a dark background as in fluorescence: this is not {template.stain}"
        yield _hold("not_brightfield", f"{reason}. If it has 12 or 14 bits stored as 16, export it with 8.")
        return
    if not sample.has_tissue and not slide.info.plain:
        yield _hold("no_tissue", "No tissue was found. Check that the scan covers the section and is in focus.")
    if is_worth_fitting(slide, sample) and not _suits(sample, template):
        looks = "immunohistochemistry or another blue or brown stain" if sample.stain is Stain.DAB else sample.stain
        reason = f"This is not {template.stain}, as the template is: it looks like {looks}."
        yield _hold("wrong_stain", f"{reason} Leave it out, or use a template made from the same stain.")
    if tint(sample.glass) > STRONG_TINT:
        reason = f"The background is strongly tinted, RGB {_levels(sample.glass)}. It was taken for glass and cleared"
        yield _review("tinted_background", f"{reason}, which is wrong if it is colloid or fluid. {_LOOK}")
    elif sample.doubtful_glass:
        reason = f"The lightest areas are an even pink, RGB {_levels(sample.doubtful_glass)}, and were taken for stain"
        yield _review("tinted_background", f"{reason}. If they are glass, it keeps its tint. {_LOOK}")
    if coverage.ink > _MUCH_INK:
        reason = f"{coverage.ink:.0%} of what is on the glass looks like pen ink. It was left out of the fit"
        yield _review("ink", f"{reason}, and stays in the picture.")


def is_worth_fitting(slide: Slide, sample: Sample) -> bool:
    """False for glass, and for a patch that is glass but for a crumb."""
    is_crumb = slide.info.plain and len(sample.pixels) < _FEW_PIXELS and sample.coverage.tissue < 0.05
    return sample.has_tissue and not is_crumb


def _suits(sample: Sample, template: TissueColors) -> bool:
    """Hematoxylin alone is an ordinary negative for an immunostain, however purple it is."""
    is_negative = template.stain is Stain.DAB and sample.stain is Stain.HE and not sample.has_eosin
    return sample.stain is template.stain or is_negative


def nearly_blank(sample: Sample) -> Finding:
    reason = (
        f"There is too little tissue to fit ({sample.coverage.tissue:.1%} of the area), so only glass was corrected."
    )
    return _review("little_tissue", f"{reason} For patches of one slide, use --shared-fit.")


def check_blank(slide: Slide, sample: Sample) -> Iterator[Finding]:
    """Whether a plain image in which no tissue was found is really empty. Very faint tissue passes for glass."""
    coverage = sample.coverage
    is_covered = not len(sample.glass_pixels) and coverage.left_out + coverage.blur > 0
    if slide.info.plain and (is_covered or coverage.textured > 0.5) and coverage.ink <= _MUCH_INK:
        reason = "No tissue was found, yet the picture is not blank: it may be very faint, out of focus or dirty"
        yield _review("little_tissue", f"{reason}. Only glass was corrected. {_LOOK}")


def check_amount(sample: Sample, measures: Measures) -> Iterator[Finding]:
    """Whether a slide has enough tissue for a fit of its own."""
    is_speck = sample.coverage.tissue < 0.01 and (measures.tissue_mm2 or 0) < 1
    if len(sample.pixels) < _FEW_PIXELS or is_speck:
        share = f"{sample.coverage.tissue:.2%} of the area" if is_speck else f"{len(sample.pixels):,} sampled pixels"
        yield _review("little_tissue", f"There is little tissue ({share}), so its colours may be misjudged. {_LOOK}")


def check_tissue(sample: Sample, template: TissueColors) -> Iterator[Finding]:
    """Doubts about the section and its scan, which stand wherever the transform comes from."""
    if sample.coverage.left_out > 0.35:
        share = f"{sample.coverage.left_out:.0%} of what is on the glass"
        yield _review("artefacts", f"{share} looks like folds, dirt or ink, and was left out of the fit. {_LOOK}")
    elif sample.coverage.dust > 0.012 and template.stain is Stain.HE:  # in an immunostain, pale cytoplasm looks so
        reason = f"{sample.coverage.dust:.0%} of the bare glass is covered in specks, which on tissue can sway the fit"
        yield _review("artefacts", f"{reason}. Consider cleaning the slide and rescanning it.")
    if sample.coverage.blur > 0.35:
        reason = f"{sample.coverage.blur:.0%} of the tissue looks out of focus, or as even as pen ink"
        yield _review("blur", f"{reason}. If it is blurred, consider rescanning.")
    if template.stain is not Stain.HE:
        return
    if not sample.has_hematoxylin:
        yield _review("single_stain", "This may be a single stain: there is eosin but hardly any hematoxylin.")
    elif not sample.has_eosin:
        reason = "This may be a single stain, or an immunostain with few positive cells"
        yield _review("single_stain", f"{reason}: there is hematoxylin but hardly any eosin.")
    if sample.stain is Stain.HE and sample.coverage.brown > 0.02:
        reason = f"{sample.coverage.brown:.0%} of what is on the glass is brown, which H&E is not"
        causes = "It may be an immunostain (DAB), or pigment such as melanin or haemosiderin"
        yield _review("brown", f"{reason}. {causes}, and normalizing can change its colour. Check the stain. {_LOOK}")


def check_output(measures: Measures, template: TissueColors, *, is_shared: bool = False) -> Iterator[Finding]:
    """What the transform does to the sample, which is what it will do to the slide."""
    glass = measures.glass_after if measures.glass_seen else None
    if glass and np.abs(np.subtract(glass, template.glass)).max() > 8:
        remedy = "If it is from another slide than the rest, drop --shared-fit." if is_shared else _OTHER_METHOD
        yield _hold("tinted_glass", f"The method tints bare glass, to RGB {_levels(glass)}. {remedy}")
    if measures.structure is not None and measures.structure < -0.2:
        yield _hold("inverted", f"The result is inverted: dark comes out light. {_OTHER_METHOD}")
    elif measures.structure is not None and measures.structure < 0.8:
        kept = f"{max(measures.structure, 0):.0%}"
        yield _hold("structure_lost", f"The result loses structure: only {kept} of the detail is kept. {_OTHER_METHOD}")
    if (measures.clipped_fraction or 0) > 0.05:
        share = f"{measures.clipped_fraction:.0%}"
        yield _review("clipping", f"{share} of the tissue is clipped: pushed to the end of the colour range. {_LOOK}")


def check_fit(measures: Measures, template: TissueColors) -> Iterator[Finding]:
    """Whether the stains and gains are believable, and the template was reached."""
    if not (measures.stain_vectors and measures.stain_gains and measures.distance_after is not None):
        return
    names = ("hematoxylin", second_stain(template.stain))
    for name, found, usual, gain in zip(
        names, measures.stain_vectors, template.textbook_stains, measures.stain_gains, strict=True
    ):
        if angle_between(np.array(found), usual) > (40 if name == "hematoxylin" else 48):  # eosins differ more
            reason = f"The fit is implausible: what it took for {name} has quite another colour."
            yield _hold("implausible_fit", f"{reason} Look for ink, pigment or a different stain.")
        elif not 1 / 2.9 < gain < 2.9:
            state = "faint" if gain > 1 else "strong"
            yield _review("extreme_gain", f"The {name} is very {state} and needed an extreme gain, {gain:.2f}. {_LOOK}")
    if template.stain is Stain.HE and measures.distance_after > 25:  # an immunostain's colour is its result
        reason = f"The result is still far from the template: a colour distance of {measures.distance_after:.0f}."
        yield _review("far_from_template", f"{reason} {_LOOK}")


def _levels(color: Triple) -> str:
    return ", ".join(f"{level:.0f}" for level in color)


def _hold(code: str, reason: str) -> Finding:
    return Finding(Verdict.HOLD, code, reason)


def _review(code: str, reason: str) -> Finding:
    return Finding(Verdict.REVIEW, code, reason)
