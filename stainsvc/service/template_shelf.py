"""Making templates for the catalog, and taking them from it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stainsvc.base.errors import InputError, describe
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import templates
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.methods.template import Template
from stainsvc.service.context import Service
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source, find_sources


def make_template(
    inputs: Sequence[Path], threads: int | None, *, force: bool = False, hashing: bool = True
) -> tuple[Template, dict[str, Any]]:
    """From one template file, or from slides. Its provenance outlives any purge, so it names no file.

    Without `hashing`, no slide is read in full, and their fingerprints are None until `add_fingerprints`.
    """
    if len(inputs) == 1 and _is_safetensors(inputs[0]):
        return Template.load(inputs[0]), {"origin": "file", "software": SOFTWARE}
    template = Template.create(inputs, threads=threads, force=force)
    sources = [source for given in inputs for source in find_sources([given])]  # as it counts them
    return template, {
        "origin": "slides",
        "software": SOFTWARE,
        "sources": [_facts_of(source, hashing) for source in sources],
    }


def add_fingerprints(service: Service, stored: StoredTemplate, stamps: Mapping[Source, str]) -> None:
    """Of the slides that it was made from, except those that have changed or gone since their `stamps` were taken."""
    sources = [dict(facts) for facts in stored.provenance.get("sources", ())]
    for facts, (source, stamp) in zip(sources, stamps.items(), strict=False):
        with suppress(OSError):
            if not facts["fingerprint"] and (fingerprint := source.fingerprint()) and source.stamp() == stamp:
                facts["fingerprint"] = fingerprint
    if sources:
        with service.catalog.writing() as connection:
            templates.set_provenance(connection, stored, stored.provenance | {"sources": sources})


def fetch_template(service: Service, reference: str, *, retired_too: bool = False) -> tuple[StoredTemplate, Template]:
    with service.catalog.reading() as connection:
        stored = templates.versions.find(connection, reference, retired_too=retired_too)
        return stored, templates.load(connection, stored)


def _is_safetensors(path: Path) -> bool:
    """By its start, so that a damaged template is not blamed for being a bad slide."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(10)[8:] == b'{"'
    except OSError:  # opening it as a slide says why
        return False


def _facts_of(source: Source, hashing: bool) -> dict[str, Any]:
    try:
        fingerprint = source.fingerprint() if hashing else None
    except OSError as error:
        raise InputError(source.path, describe(error), "Check the file, then run again.") from error
    with open_slide(source) as slide:
        return {
            "fingerprint": fingerprint,
            "format": slide.info.format,
            "width": slide.region.width,
            "height": slide.region.height,
            "pixel_size": slide.pixel_size,
        }
