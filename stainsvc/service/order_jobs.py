"""From an order, which names its template or model, to what the pipeline runs."""

from functools import lru_cache

from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import Job, SlideSettings
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import fetch_model
from stainsvc.service.orders import Order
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
