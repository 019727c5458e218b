"""What several recipes would make of one slide, from the same sample that a job would take."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from stainsvc.base.arrays import Pixels
from stainsvc.base.choices import Verdict
from stainsvc.base.errors import StainsvcError, UnavailableError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.base.threads import available_cores, ordered_map
from stainsvc.catalog import models
from stainsvc.learning.transform import NetworkNormalizer
from stainsvc.methods.registry import list_plugins
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.qc import rules
from stainsvc.qc.measures import Measures
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import freeze
from stainsvc.service.jobs.running import job_for, regions_for
from stainsvc.service.orders import Order
from stainsvc.service.viewing.keeping import Kept
from stainsvc.service.viewing.photographs import refuse_photograph
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.sources import Source

MOST_RECIPES = 7

_DETAILS = 2

_turns = threading.Semaphore(4)  # slides at once, so that threads are left for the API and the pages
_samples = Kept[Sample](most=8, idle_seconds=600)  # a megabyte or two each


@dataclass(frozen=True, kw_only=True)
class Trial:
    order: Order
    pictures: list[Pixels] = field(default_factory=list)
    """The whole slide, then details at full resolution."""
    verdict: Verdict | None = None
    reasons: list[str] = field(default_factory=list)
    measures: Measures | None = None
    error: str | None = None


def try_orders(service: Service, source: Source, orders: Sequence[Order]) -> tuple[list[Pixels], list[Trial]]:
    """The original's pictures, and a trial for each order. The first order's settings say how to sample the slide."""
    if not 0 < len(orders) <= MOST_RECIPES:
        raise UsageError(f"From 1 to {MOST_RECIPES} recipes can be compared at once.")
    first, threads = orders[0], available_cores()
    opening: dict[str, Any] = {name: getattr(first, name) for name in ("crop", "fill_damage", "framing")}
    opening["mpp"] = first.source_mpp
    with _turn(), open_slide(source, **opening) as slide:
        refuse_photograph(source.path, slide.framing, slide.pixel_size)
        regions = choice.for_slide(slide) if (choice := regions_for(service, first)) else None
        key = source.path, source.stamp(), regions and regions.digest, *opening.values()
        sample = _samples.get(key, lambda: sample_slide(slide, threads, regions))
        pictures = [sample.overview.rgb, *sample.patches[:: max(len(sample.patches) // _DETAILS, 1)][:_DETAILS]]
        trials = ordered_map(lambda order: _trial(service, slide, sample, pictures, order), orders, threads)
        return pictures, list(trials)


def expect_trials(service: Service) -> None:
    """If the catalog has a network, import torch while the user is still choosing."""
    if "torch" in sys.modules or not find_spec("torch"):
        return
    with service.catalog.reading() as connection:
        methods = {stored.method for stored in models.versions.where(connection) if not stored.retired_at}
    plugins = (plugin.loaded for plugin in list_plugins() if plugin.name in methods)
    if any(plugin and issubclass(plugin, NetworkNormalizer) for plugin in plugins):
        threading.Thread(target=import_module, args=["torch"], name="stainsvc-torch", daemon=True).start()


@contextmanager
def _turn() -> Iterator[None]:
    if not _turns.acquire(blocking=False):
        raise UnavailableError("Several slides are being tried just now. Reload this page in a few seconds.")
    try:
        yield
    finally:
        _turns.release()


def _trial(service: Service, slide: Slide, sample: Sample, pictures: list[Pixels], order: Order) -> Trial:
    try:
        if not all(map(is_reference, filter(None, (order.template, order.model)))):
            raise UsageError("Only the catalog's templates and models can be tried. Choose one from the list.")
        pinned = freeze(service, order, service.config.output_folder, "service").order
        fit = fit_slide(job_for(service, pinned, force=True, threads=1, device="cpu"), slide, sample)
        after = [fit.transform(picture) for picture in pictures] if fit.transform else []
    except StainsvcError as error:
        return Trial(order=order, error=str(error))
    findings = [*fit.findings, *rules.check_source(slide)]
    reasons = [finding.reason for finding in findings]
    return Trial(
        order=order, pictures=after, verdict=rules.verdict_of(findings), reasons=reasons, measures=fit.measures
    )
