"""What the service is asked to do with a slide."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.records import Record
from stainsvc.catalog.places import Location
from stainsvc.pipeline.job import SlideSettings

Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
]
"""A user's name for something."""

Priority = Annotated[int, Field(ge=-1000, le=1000, description="Higher goes first.")]

StainName = Literal["H&E", "H-DAB", "greyscale", "fluorescence", "none"]


class Order(SlideSettings):
    """The options of `stainsvc normalize` that make sense for one queued slide."""

    method: Label = DEFAULT_METHOD
    template: str | None = Field(None, max_length=4096, description="NAME or NAME@VERSION in the catalog, or a file.")
    options: dict[Label, bool | int | float | Label] = Field(default_factory=dict, max_length=100)


class Route(Record):
    """An order that is ready for any machine: its template is NAME@VERSION, and it has an output folder."""

    order: Order
    output: Location


class Request(Record):
    """What a job stores."""

    route: Route
    by_stain: dict[StainName, Route | None] = Field(default_factory=dict)
    """Other routes, for a slide that turns out to have such a stain. None skips it."""
    released: bool = False
