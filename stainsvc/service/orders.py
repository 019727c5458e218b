"""What the service is asked to do with a slide."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from stainsvc.base.records import Record
from stainsvc.catalog.location import Location
from stainsvc.pipeline.job import SlideSettings

Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
]
"""A user's name for something."""

Priority = Annotated[int, Field(ge=-1000, le=1000, description="Higher goes first.")]

Options = Annotated[dict[Label, bool | int | float | Label], Field(max_length=100)]

StainName = Literal["H&E", "H-DAB", "greyscale", "fluorescence", "none"]

_Classes = Annotated[
    tuple[Label, ...],
    Field(max_length=100),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]

_LOOKS = ("template", "model", "target_lab")  # the ways to say what a slide should come to look like


class Order(SlideSettings):
    """The options of `stainsvc normalize` that make sense for one queued slide."""

    method: Label | None = Field(None, description="By default the model's, or else that of `stainsvc normalize`.")
    template: str | None = Field(None, max_length=4096, description="NAME or NAME@VERSION in the catalog, or a file.")
    model: str | None = Field(None, max_length=4096, description="Likewise, of a lab-to-lab model.")
    target_lab: Label | None = Field(None, description="Use the model that is current from `lab` to this lab.")
    options: Options = Field(default_factory=dict)
    regions: str | None = Field(
        None, min_length=1, max_length=4096, description="GeoJSON to fit on, or a folder of it, in a storage root."
    )
    include: _Classes = Field((), description="Use only annotations of these classes.")
    exclude: _Classes = Field((), description="Leave out annotations of these classes.")

    def overridden(self, subject: str, own: Mapping[str, Any]) -> "Order":
        """With a rule's `own` values, and without those of this order that they stand in for."""
        values = dict(self)
        has_model, gets_model = self.model or self.target_lab, own.get("model") or own.get("target_lab")
        if own.keys() & _LOOKS or (has_model and "method" in own):
            values |= dict.fromkeys(_LOOKS)
            if has_model or gets_model:
                values |= {"method": None, "options": {}}
        if own.get("lossless") or own.get("format", self.format) != self.format:
            values["quality"] = None
        if own.get("quality"):
            values["lossless"] = False
        return Order.from_user(subject, values | dict(own))


class Ticket(Record):
    """What any job may be submitted with."""

    priority: Priority = 0
    reference: Label | None = Field(None, description="Your own id, which is kept with the job.")
    idempotency_key: Label | None = Field(None, description="Sending the same key again gives the same job.")


class Submission(Order, Ticket):
    slide: str = Field(min_length=1, max_length=4096, description="An absolute path in a storage root, or ROOT/PATH.")
    lab: Label | None = None
    scanner: Label | None = Field(None, description="Of that lab.")
    remake: bool = Field(False, description="Go ahead although the slide's results were purged.")


class Route(Record):
    """An order that is ready for any machine: it has a method, and names only versions and ROOT/PATH."""

    order: Order
    output: Location
    uses_gpu: bool = False


class Request(Record):
    """What a job stores."""

    route: Route
    by_stain: dict[StainName, Route | None] = Field(default_factory=dict)
    """Other routes, for a slide that turns out to have such a stain. None skips it."""
    stain: StainName | None = None
    """What a worker found it to have, if that matters."""
    released: str | None = None
    """The fingerprint of the scan that someone accepted, which is published whatever its verdict."""

    @property
    def routes(self) -> list[Route]:
        """Each that the job may take."""
        return [self.route, *filter(None, self.by_stain.values())]

    @property
    def taken(self) -> Route:
        """The one for its stain, once that is known."""
        return (self.by_stain.get(self.stain) if self.stain else None) or self.route

    @property
    def uses_gpu(self) -> bool:
        return any(route.uses_gpu for route in self.routes)


def order_of(holder: Order) -> Order:
    """Just the order, from a record that has more."""
    return Order.model_validate({name: getattr(holder, name) for name in Order.model_fields})


def order_taken(request: Mapping[str, Any]) -> Order:
    """Of the stored request of a slide's job."""
    return Request.model_validate(request).taken.order


def canonical(record: Record) -> str:
    """For a hash that is stored. It stays the same when a later release adds a field with a default."""
    return json.dumps(record.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
