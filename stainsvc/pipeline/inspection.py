"""What can be said of a file without normalizing it."""

import json
from contextlib import suppress
from typing import Any

from stainsvc.base.errors import InputError
from stainsvc.base.threads import available_cores
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template, builtin_template
from stainsvc.outputs.formats import WRITERS
from stainsvc.qc import rules
from stainsvc.qc.measures import measure
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source


def inspect_source(source: Source) -> dict[str, Any]:
    """Facts about a slide, template or model, ready for JSON. Findings are against the built-in template."""
    with suppress(InputError):
        return _template_facts(Template.load(source.path))
    try:
        return _slide_facts(source)
    except InputError:  # only now, since a slide would be read whole to see whether it is a model
        try:
            return _model_facts(Model.load(source.path))
        except InputError:
            if source.path.suffix == ".model":
                raise
        raise


def _slide_facts(source: Source) -> dict[str, Any]:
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


def _model_facts(model: Model) -> dict[str, Any]:
    return {
        "format": "model",
        "digest": model.digest,
        **model.model_dump(mode="json", include={"method", "pixel_size", "scores", "gate"}),
        "passes_gate": model.passes_gate,
        "provenance": model.provenance,
    }
