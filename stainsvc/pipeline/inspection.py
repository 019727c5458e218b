"""What can be said of a file without normalizing it."""

import json
from contextlib import suppress
from typing import Any

from stainsvc.base.errors import InputError
from stainsvc.base.threads import available_cores
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.methods.template import Template, builtin_template
from stainsvc.outputs.formats import WRITERS
from stainsvc.qc import rules
from stainsvc.qc.measures import measure
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source


def inspect_source(source: Source) -> dict[str, Any]:
    """Facts about a slide or a template, ready for JSON. Findings are against the built-in template."""
    with suppress(InputError):
        return _template_facts(Template.load(source.path))
    template = builtin_template()
    with open_slide(source) as slide:
        sample = sample_slide(slide, available_cores())
    info = slide.info
    facts = {
        "format": info.format,
        "width": slide.region.width,
        "height": slide.region.height,
        "offset": slide.crop[:2],
        "levels": info.levels,
        "pixel_size": slide.pixel_size,
        "magnification": info.magnification,
        "has_profile": info.profile is not None,
        **measure(slide, sample, template).model_dump(mode="json", exclude_none=True, exclude={"color_template"}),
        "findings": [
            finding.reason for finding in (*rules.check_input(slide, sample, template), *rules.check_source(slide))
        ],
    }
    for writer in WRITERS.values():
        with suppress(Exception):  # not one of our results in this format
            facts["made_by"] = json.loads(writer.read_provenance(source.path))
    return facts


def _template_facts(template: Template) -> dict[str, Any]:
    return {
        "format": "template",
        "digest": template.digest,
        "pixels": len(template.pixels),
        "has_profile": template.profile is not None,
        "stain": template.stain,
        "glass": template.glass,
        "stain_vectors": measure_staining(template, macenko_stains, template.textbook_stains).stains.round(4).tolist(),
    }
