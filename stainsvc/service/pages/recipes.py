"""Choosing a method, a template or a model in a form. `recipe_fields` in html/parts.html shows the choices."""

from typing import Any, NamedTuple

from stainsvc.base.errors import UsageError
from stainsvc.catalog import models, templates
from stainsvc.methods import registry
from stainsvc.methods.normalizer import Normalizer
from stainsvc.service.context import Service
from stainsvc.service.orders import Order

MODEL = "model:"
"""Begins a choice of method that is a model."""


class Choices(NamedTuple):
    methods: list[str]
    templates: list[str]
    models: list[str]


class Chosen(NamedTuple):
    """As the two fields have it."""

    method: str
    template: str = ""

    @classmethod
    def of(cls, order: Order) -> "Chosen":
        return cls(MODEL + order.model if order.model else order.method or "", order.template or "")

    def values(self, options: str = "") -> dict[str, Any]:
        """For an order. `options` are NAME=VALUE, between spaces. A template is dropped where none is taken."""
        if not all("=" in option for option in options.split()):
            raise UsageError("Write each option as NAME=VALUE, with spaces between them.")
        values = {"options": dict(option.split("=", 1) for option in options.split())}
        if self.method.startswith(MODEL):
            return values | {"method": None, "template": None, "model": self.method.removeprefix(MODEL)}
        return values | {"method": self.method or None, "template": self.template or None, "model": None}


def choices(service: Service) -> Choices:
    with service.catalog.reading() as connection:
        stored = templates.versions.where(connection), models.versions.where(connection)
    usable = ([version.reference for version in versions if not version.retired_at] for versions in stored)
    plugins = registry.list_plugins()
    return Choices([each.name for each in plugins if each.loaded and issubclass(each.loaded, Normalizer)], *usable)
