"""From an order to a route, which any machine can run."""

from pathlib import Path

from stainsvc.base.errors import NotFoundError, StainsvcError, UnavailableError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.catalog import models, promotions, templates
from stainsvc.catalog.location import Location
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template, resolve_template
from stainsvc.pipeline.job import choose_method
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import pin_file
from stainsvc.service.orders import Order, Route
from stainsvc.slides.regions import RegionChoice


def freeze(service: Service, order: Order, output: Path, actor: str, *, lab: str | None = None) -> Route:
    """Check an order for a slide from `lab`, and pin what it names. A template or model file enters the catalog."""
    model = _pin_model(service, order, lab, actor)
    implied = model.method if model else None
    name, method = choose_method(order.method, order.options, implied, has_template=bool(order.template))
    if isinstance(method, Normalizer) and not order.template:
        method.check_template(resolve_template(None))
    template = _pin_template(service, order.template, actor) if order.template else None
    pinned = {"method": name, "template": template and template.reference, "model": model and model.reference}
    pinned["regions"] = _pin_regions(service, order)
    return Route(order=order.model_copy(update=pinned), output=locate_output(service, output), uses_gpu=method.uses_gpu)


def check_setting(service: Service, subject: str, order: Order, output: Path, actor: str, lab: str | None) -> None:
    """Raises a UsageError that starts with `subject`, unless an order from the settings could be submitted now."""
    try:
        freeze(service, order, output, actor, lab=lab)
    except UnavailableError:
        raise
    except StainsvcError as error:
        raise UsageError(f"{subject}: {error}") from error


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


def _pin_regions(service: Service, order: Order) -> str | None:
    """Unlike a template, they are not copied: they belong to a slide, and workers read them where they lie."""
    location = service.storage.locate_source(order.regions) if order.regions else None
    RegionChoice.create(location and service.storage.path_of(location), order.include, order.exclude)
    return location and str(location)
