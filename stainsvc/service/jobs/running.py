"""From a job in the catalog to what the pipeline takes, for a worker or for a preview."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from stainsvc.base.errors import NotFoundError
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import Job, SlideSettings
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import fetch_model
from stainsvc.service.orders import Order
from stainsvc.service.storage import Storage, check_source
from stainsvc.service.template_shelf import fetch_template
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source, source_at


def source_of(service: Service, job: JobRecord) -> tuple[Source, str]:
    """With its stamp. Its place is checked again, since a link may have been changed since it was submitted."""
    if job.slide is None or job.name is None:
        raise NotFoundError(f"Job {job.id} has no slide.")
    source = source_at(service.storage.path_of(job.slide))
    stamp = check_source(service.storage, job.slide.root, source)
    return replace(source, name=PurePosixPath(job.name)), stamp  # by which its annotations are found


def job_for(service: Service, order: Order, regions: RegionChoice | None = None, **settings: object) -> Job:
    """For a route's order, whose settings `settings` outweigh. A job that is to fit needs `regions_for` it."""
    own = {name: getattr(order, name) for name in SlideSettings.model_fields}
    template = _template(service, order.template) if order.template else None
    model = _model(service, order.model) if order.model else None
    return Job.create(order.method, template, order.options, own | settings, model, regions)


def regions_for(service: Service, order: Order) -> RegionChoice | None:
    """For a route's order. Raises UnavailableError if their share is away."""
    if order.regions is None:
        return None
    root, _, path = order.regions.partition("/")
    service.storage.check_present(root)
    service.storage.check_inside(root, place := service.storage.path_of(Location(root, path)))
    return _RegionsInARoot(place, order.include, order.exclude, storage=service.storage, root=root)


@dataclass(frozen=True, kw_only=True)
class _RegionsInARoot(RegionChoice):
    storage: Storage
    root: str

    def file_for(self, slide: Slide) -> Path | None:
        if file := super().file_for(slide):
            self.storage.check_inside(self.root, file)
        return file


@lru_cache(maxsize=8)
def _template(service: Service, reference: str) -> Template:
    return fetch_template(service, reference, retired_too=True)[1]


@lru_cache(maxsize=2)  # each may have hundreds of megabytes
def _model(service: Service, reference: str) -> Model:
    return fetch_model(service, reference, retired_too=True)[1]
