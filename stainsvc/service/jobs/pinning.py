"""From an order to a route, which any machine can run, and from that to what the pipeline runs."""

from functools import lru_cache
from pathlib import Path

from stainsvc.base.errors import NotFoundError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.catalog import models, promotions, templates
from stainsvc.catalog.location import Location
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import Job, SlideSettings, choose_method
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import fetch_model, pin_file
from stainsvc.service.orders import Order, Route
from stainsvc.service.template_shelf import fetch_template


def job_for(service: Service, order: Order, **settings: object) -> Job:
    """The order must name versions, as a route's does. `settings` outweigh its own."""
    own = {name: getattr(order, name) for name in SlideSettings.model_fields}
    template = _template(service, order.template) if order.template else None
    model = _model(service, order.model) if order.model else None
    return Job.create(order.method, template, order.options, own | settings, model)


@lru_cache(maxsize=8)
def _template(service: Service, reference: str) -> Template:
    return fetch_template(service, reference, retired_too=True)[1]


@lru_cache(maxsize=2)  # each may have hundreds of megabytes
def _model(service: Service, reference: str) -> Model:
    return fetch_model(service, reference, retired_too=True)[1]


def freeze(service: Service, order: Order, output: Path, actor: str, *, lab: str | None = None) -> Route:
    """Check an order for a slide from `lab`, and pin its template or model. A file is copied into the catalog."""
    model = _pin_model(service, order, lab, actor)
    implied = model.method if model else None
    name, method = choose_method(order.method, order.options, implied, has_template=bool(order.template))
    template = _pin_template(service, order.template, actor) if order.template else None
    pinned = {"method": name, "template": template and template.reference, "model": model and model.reference}
    return Route(order=order.model_copy(update=pinned), output=locate_output(service, output), uses_gpu=method.uses_gpu)


def locate_output(service: Service, folder: Path) -> Location:
    if (location := service.storage.locate(folder)) is None:
        raise NotFoundError(f"{folder} is not one of the service's output folders.")
    return location


def _pin_template(service: Service, given: str, actor: str) -> StoredTemplate:
    if is_reference(given):
        with service.catalog.reading() as connection:
            return templates.versions.find(connection, given)
    template, provenance = Template.load(given), {"origin": "a file named in an order"}
    with service.catalog.writing() as connection:
        return templates.add(connection, f"file-{template.digest[:12]}", template, provenance, actor)


def _pin_model(service: Service, order: Order, lab: str | None, actor: str) -> StoredModel | None:
    if order.target_lab:
        if order.model:
            raise UsageError("A target lab stands for its current model. Name either the lab or a model.")
        if not lab:
            raise UsageError("A model is from one lab to another. Besides the target lab, name the slide's own lab.")
        with service.catalog.reading() as connection:
            return promotions.current_model(connection, Pair(lab, order.target_lab))
    if order.model and is_reference(order.model):
        with service.catalog.reading() as connection:
            return models.versions.find(connection, order.model)
    return pin_file(service, Path(order.model), actor) if order.model else None
