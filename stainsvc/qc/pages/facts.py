"""A QC report's numbers as labelled text."""

import json
import math

from markupsafe import Markup

from stainsvc.base.arrays import Triple
from stainsvc.base.text import readable
from stainsvc.color.tissue import Stain
from stainsvc.qc.measures import Measures
from stainsvc.qc.pages.plots import hex_color, swatch
from stainsvc.qc.report import Report

Facts = dict[str, str]

_SWATCH_DENSITY = 1.6  # OD along a stain vector; about that of a well-stained nucleus


def fact_groups(report: Report) -> dict[str, Facts]:
    """Facts by heading. What does not apply is left out, and so is a heading with nothing under it."""
    groups = {
        "Fit": _fit(report.measures),
        "Result": result_facts(report.measures),
        "On the glass": _coverage(report.measures),
    }
    return {heading: facts for heading, found in groups.items() if (facts := _known(found))}


def recipe_facts(report: Report) -> Facts:
    recipe, source = report.recipe, report.source
    options = ", ".join(f"{name}={json.dumps(value)}" for name, value in recipe.options.items())
    storage = "lossless" if recipe.quality is None else f"JPEG quality {recipe.quality}"
    resampled = f", resampled to {recipe.target_mpp:g} µm" if recipe.target_mpp else ""
    facts = {
        "Method": f"{recipe.method} ({options})" if options else recipe.method,
        "Template": recipe.template and recipe.template[:12],
        "Model": recipe.model and recipe.model[:12],
        "Shared fit": recipe.shared_fit and recipe.shared_fit[:12],
        "Output": report.output and f"{report.output} ({storage}{resampled})",
        "Cropped at": "x={}, y={}".format(*source.offset) if any(source.offset) else None,
        "Made by": f"{report.software} in {sum(report.timings.values()):.2f} s",
    }
    return {label: readable(text) for label, text in _known(facts).items()}


def source_line(report: Report) -> str:
    source = report.source
    scale = f" · {source.pixel_size[0]:.3g} µm/px" if source.pixel_size else ""
    return readable(f"{source.format} · {source.width:,} \N{MULTIPLICATION SIGN} {source.height:,} px{scale}")


def _fit(measures: Measures) -> dict[str, str | None]:
    facts: dict[str, str | None] = {}
    if measures.stain_vectors and measures.stain_gains:
        names = ("Hematoxylin", "DAB" if measures.stain is Stain.DAB else "Eosin")
        for name, vector, gain in zip(names, measures.stain_vectors, measures.stain_gains, strict=True):
            color = hex_color([255 * math.exp(-_SWATCH_DENSITY * max(part, 0)) for part in vector])
            facts[f"{name} gain"] = Markup("{} {}").format(f"{gain:.2f}", swatch(color))
    return facts | {"Glass" if measures.glass_seen else "Glass (est.)": _glass(measures.glass)}


def _glass(rgb: Triple) -> Markup:
    return Markup("{} {}").format(" ".join(f"{level:.0f}" for level in rgb), swatch(hex_color(rgb)))


def result_facts(measures: Measures) -> dict[str, str | None]:
    return {
        "Distance to template": _change(measures.distance_before, measures.distance_after, ".1f"),
        "NMI": _change(measures.nmi_before, measures.nmi_after, ".2f"),
        "Structure kept": _percent(measures.structure),
        "Clipped": _percent(measures.clipped_fraction),
    }


def _coverage(measures: Measures) -> dict[str, str | None]:
    area = f" · {measures.tissue_mm2:,.2f} mm²" if measures.tissue_mm2 else ""
    return {
        "Stain": measures.stain,
        "Tissue": f"{_percent(measures.tissue_fraction)}{area}",
        "Ink": _percent(measures.ink_fraction),
        "Out of focus": _percent(measures.blur_fraction),
    }


def _change(before: float | None, after: float | None, style: str) -> str | None:
    return None if before is None or after is None else f"{before:{style}} → {after:{style}}"


def _percent(share: float | None) -> str | None:
    return None if share is None else format(share, ".1%" if 0.0005 <= share < 0.1 else ".0%")


def _known(facts: dict[str, str | None]) -> Facts:
    return {label: text for label, text in facts.items() if text}
